import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { looseChain } from '../../lib/parking/chain';
import { saveParked, waitingRecord } from '../../lib/parking/store';
import { DAY_MS } from '../../lib/protocol/timing';
import { deployed } from '../serverless/kit';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, routing, skip } from './kit';

/** The routers run for a moment on the second day, and then rows, pages and outboxes expire. */
async function outlastExpiry(world) {
  await skip(world, 2 * DAY_MS);
  await skip(world, 46 * DAY_MS);
}

async function retryAll(world) {
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.advance(10_000);
  expect(world.inspect.parked()).toEqual([]);
}

describe('a command whose node died after committing it, and that then stays parked for 48 days,', () => {
  async function parkedAfterCommit(aggregate, { padding = '', hasSent = false } = {}) {
    const Transfer = jest.fn((command, ctx) => ctx.send('Count', 'shop', { padding, n: Count(command, ctx) }));
    const source = { endpoint: 'a', aggregate, handlers: { Transfer } };
    const shop = { endpoint: 'b', aggregate: { name: 'shop', ttlMs: HOUR_MS }, handlers: { Count: jest.fn(Count) } };
    const { config } = routing({ Count: 'b' });
    const world = await defaultWorld([source, shop], { config });
    const stalled = world.hold({ process: world.nodes[0], operation: hasSent ? 'delete' : 'send' });
    enqueue(world, 'Transfer', 'k');
    await world.until(() => stalled.calls.length);
    world.nodes[0].crash();
    await world.deploy({ name: 'faults', ...config, routes: [{ type: '*', to: 'b' }] });
    await world.until(() => world.inspect.parked().length, 10 * MINUTE_MS);
    await outlastExpiry(world);
    return { world, source, calls: () => [Transfer, shop.handlers.Count].map(({ mock }) => mock.calls.length) };
  }

  it.each([
    ['its row has expired', { name: 'n', ttlMs: HOUR_MS }, {}],
    ['its large outbox has expired unsent', { name: 'n' }, { padding: 'x'.repeat(9000) }],
    ["its receiver's row has expired", { name: 'n' }, { hasSent: true }],
  ])('counts once when it is retried, and so does its send, although %s', async (_what, aggregate, options) => {
    const { world, source, calls } = await parkedAfterCommit(aggregate, options);
    await world.startNode(source);
    await retryAll(world);

    expect(calls()).toEqual([1, 1]);
  });

  it('is not made to send twice by a discard', async () => {
    const { world, calls } = await parkedAfterCommit({ name: 'n' }, { hasSent: true });
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ mayHaveApplied: 1 });
    await world.advance(10_000);

    expect(calls()).toEqual([1, 1]);
  });
});

describe('of the unroutable commands that stay parked for 48 days', () => {
  it.each([
    ['a repeat does not run', 'x', HOUR_MS, 0],
    ['a new one runs', 'y', HOUR_MS, 1],
    ['one that uses a forgotten id runs', 'x', 2 * DAY_MS, 1],
  ])('%s', async (_what, id, afterMs, runs) => {
    const handlers = { Count: jest.fn(Count), Other: Count };
    const world = await defaultWorld([{ aggregate: { name: 'n', ttlMs: HOUR_MS }, handlers }]);
    const route = async (type) => {
      await world.deploy({ name: 'faults', endpoints: { a: {} }, routes: [{ type, to: 'a' }] });
      await world.advance(20_000);
    };
    enqueue(world, 'Count', 'k', {}, 'x');
    range(300).forEach(() => enqueue(world, 'Other', 'k'));
    await world.untilIdle();
    await route('Other');
    await skip(world, afterMs);
    enqueue(world, 'Count', 'k', { padding: 'x'.repeat(9000) }, id);
    await world.until(() => world.inspect.parked().length);
    await outlastExpiry(world);
    await route('*');
    await retryAll(world);

    expect(handlers.Count).toHaveBeenCalledTimes(1 + runs);
  });
});

it('a sleeping context keeps the proof too, also behind a page of other records', async () => {
  const world = await deployed({ nodes: { a: { aggregate: { name: 'n' } } } });
  const { ports } = world;
  enqueue(world, 'a', 'k', {}, 'x');
  await world.until(() => world.calls.length, MINUTE_MS);
  await world.untilAsleep();
  for (const key of [...range(250).map(String), 'k']) {
    const message = { id: 'x', type: 'a', key, raw: '{}', sentAt: ports.clock.wall(), sequence: '1' };
    const record = waitingRecord(ports, { group: key, chain: looseChain(), source: 'other', generation: 1, message });
    await world.run(saveParked(ports, { ...record, status: 'failed', parkedAt: record.parkedAt - 2 * DAY_MS }));
  }
  await world.advance(3 * MINUTE_MS);

  expect(world.inspect.parked().filter(({ message }) => message.proofs)).toMatchObject([
    { group: 'k', message: { proofs: { n: { ending: 'handled' } } } },
  ]);
  expect(world.isAsleep()).toBe(true);
});

it('a discarded record that a late write has brought back does not run once its mark has expired', async () => {
  let isBroken = true;
  const Work = (command, ctx) => (isBroken ? Promise.reject(new Error('broken')) : Count(command, ctx));
  const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Work } }]);
  enqueue(world, 'Work', 'k');
  await world.until(() => world.inspect.parked().length);
  const [record] = world.inspect.parked();
  await world.run(discard(world.ports, OPERATOR, {}));
  await world.untilIdle();
  await world.run(saveParked(world.ports, record));
  isBroken = false;
  await outlastExpiry(world);
  await retryAll(world);
  expect(world.inspect.state('n', 'k')).toBeUndefined();
});
