// One copy of a command has run, and another is redirected, retried or delayed.
import { retry } from '../../lib/admin/retry';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, skip } from './kit';
import { callsOf, configOf, counter, credit, isDelete, settle, start } from './small-contexts';

const Pay = (command, ctx) => (Count(command, ctx), credit(command, ctx));
const Fail = () => JSON.parse('');
const Pass = () => {};
const shop = counter('s', 'shop');
const parked = (world) => world.inspect.parked().map(({ message, status }) => `${message.type} ${status}`);
const untilFailed = (world, type) => world.until(() => parked(world).includes(`${type} failed`), 10 * MINUTE_MS);
const pay = (world) => world.send('Pay', 'k', {}, { id: 'pay-1' });
const ONCE = { applied: 1, credited: 1, parked: [] };

function outcome(world) {
  const applied = ['accounts', 'ledger', 'journal'].reduce((sum, one) => sum + (world.inspect.state(one, 'k') ?? 0), 0);
  return { applied, credited: world.inspect.state('shop', 'k'), parked: parked(world) };
}

async function repeat(world) {
  await skip(world, 6 * MINUTE_MS);
  await pay(world);
  await settle(world);
}

async function retryAt(world, to) {
  await world.run(changeRedirects(world.ports, () => (to === 'a' ? [] : [{ from: 'a', to }])));
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.advance(5000);
}

describe.each(['accounts', 'ledger'])('a redirect from accounts to %s', (name) => {
  const target = { endpoint: 'b', aggregate: { name }, handlers: { Pay, Other: Pass } };
  const source = (handlers) => ({ endpoint: 'a', aggregate: { name: 'accounts' }, handlers });
  const config = configOf('abcfs', { Count: 's', Order: 'f', '*': 'a' });

  it.each(['a sender', "a dead node's outbox"])(
    'takes a copy from %s whose twin has run at the source',
    async (from) => {
      let isFixed = false;
      const front = {
        endpoint: 'f',
        aggregate: { name: 'front' },
        handlers: { Order: (_, ctx) => ctx.send('Pay', 'k') },
      };
      const handlers = { Pay: (command, ctx) => (isFixed ? Pay(command, ctx) : Fail()), Other: Fail };
      const world = await start([front, source(handlers), target, shop], config);
      if (from === 'a sender') await pay(world);
      else {
        const deletes = world.hold({ process: world.nodes[0], where: isDelete });
        await world.send('Order', 'k');
        await world.until(() => deletes.calls.length > 0);
        world.nodes[0].crash();
      }
      await untilFailed(world, 'Pay');
      await world.send('Other', 'k');
      await world.advance(2000);
      if (from === 'a sender') await repeat(world);
      else {
        await skip(world, 6 * MINUTE_MS);
        await world.startNode(front);
        await settle(world);
      }
      expect(parked(world)).toEqual(['Pay failed', 'Other waiting', 'Pay waiting']);
      isFixed = true;
      await retryAt(world, 'a');
      await untilFailed(world, 'Other');
      expect(outcome(world)).toEqual({ ...ONCE, parked: ['Other failed', 'Pay waiting'] });
      await retryAt(world, 'b');
      await settle(world);
      expect(outcome(world)).toEqual(ONCE);
    },
  );

  it('takes a repeat of a command that the source has applied and forwarded', async () => {
    const Forward = (command, ctx) => (Count(command, ctx), ctx.forward('s'));
    const world = await start(
      [
        source({ Pay: Forward, Other: Fail }),
        { ...target, handlers: { Pay: Forward, Other: Pass } },
        counter('s', 'shop', 'Pay'),
      ],
      config,
    );
    await pay(world);
    await settle(world);
    expect(outcome(world)).toEqual(ONCE);
    await world.send('Other', 'k');
    await untilFailed(world, 'Other');
    await repeat(world);
    expect(parked(world)).toEqual(['Other failed', 'Pay waiting']);
    await retryAt(world, 'b');
    await settle(world);
    expect(outcome(world)).toEqual(ONCE);
  });

  it.each(['the target starts again', 'the redirect is removed'])(
    'has its node die at the commit, and %s',
    async (then) => {
      let isFixed = false;
      const handlers = { Pay: (command, ctx) => (isFixed ? Pay(command, ctx) : Fail()) };
      const world = await start([target, source(handlers), shop], config);
      await pay(world);
      await untilFailed(world, 'Pay');
      await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
      await world.run(retry(world.ports, OPERATOR, {}));
      await world.untilCall({ process: world.nodes[0], operation: 'put', target: PARTITIONS.state });
      world.nodes[0].crash();
      expect(world.inspect.state(name, 'k')).toBe(1);
      isFixed = true;
      await world.advance(MINUTE_MS);
      if (then === 'the target starts again') await world.startNode(target);
      else await retryAt(world, 'a');
      await world.advance(MINUTE_MS);
      expect({ before: outcome(world) }).toEqual({ before: ONCE });
      await skip(world, 6 * MINUTE_MS);
      await pay(world);
      await world.advance(10_000);
      expect(outcome(world)).toEqual(ONCE);
    },
  );

  it('is changed to a third endpoint between two parked copies', async () => {
    const third = { ...target, endpoint: 'c', aggregate: { name: name === 'accounts' ? name : 'journal' } };
    const world = await start(
      [source({ Pay: Fail, Other: Fail }), { ...target, handlers: { Pay, Other: Fail } }, third, shop],
      config,
    );
    await pay(world);
    await untilFailed(world, 'Pay');
    await world.send('Other', 'k');
    await world.advance(2000);
    await repeat(world);
    await retryAt(world, 'b');
    await untilFailed(world, 'Other');
    expect(outcome(world)).toEqual({ ...ONCE, parked: ['Other failed', 'Pay waiting'] });
    await retryAt(world, 'c');
    await settle(world);
    expect(outcome(world)).toEqual(ONCE);
  });

  it('serves a source that has been removed, and whose aggregate goes on elsewhere', async () => {
    const heir = { endpoint: 'c', aggregate: { name: 'accounts' }, handlers: { Pay } };
    const world = await start([source({ Pay: Fail }), target, heir, shop], config);
    await pay(world);
    await untilFailed(world, 'Pay');
    await world.deploy(configOf('bcfs', { Count: 's', '*': 'c' }));
    await world.advance(MINUTE_MS);
    world.nodes[0].crash();
    await world.advance(MINUTE_MS);
    await retryAt(world, 'b');
    expect([callsOf(world, 'Pay').at(-1), outcome(world)]).toEqual(['b', ONCE]);
    await repeat(world);
    expect(outcome(world)).toEqual(ONCE);
  });

  it('takes a repeat that the leader has drained into parking', async () => {
    const world = await start([source({ Pay }), target, shop], config);
    await pay(world);
    await settle(world);
    world.nodes[0].crash();
    await skip(world, 6 * MINUTE_MS);
    await pay(world);
    await world.advance(2000);
    const lanes = { ...config.endpoints, a: { lanes: 2 } };
    await world.deploy({ ...config, endpoints: lanes });
    await world.until(() => parked(world).length === 1, 10 * MINUTE_MS);
    await retryAt(world, 'b');
    await world.advance(MINUTE_MS);
    expect(outcome(world)).toEqual(ONCE);
  });
});

it.each([0, 1000])(
  'an unroutable command (delay %i) is retried two days after its repeat ran on a busy key',
  async (afterMs) => {
    const node = { endpoint: 'a', aggregate: { name: 'accounts' }, handlers: { Pay, Other: Pass } };
    const world = await start([node, shop], configOf('as', { Count: 's', Other: 'a' }));
    await world.send('Pay', 'k', {}, { id: 'pay-1', ...(afterMs && { afterMs }) });
    await untilFailed(world, 'Pay');
    await world.deploy(configOf('as', { Count: 's', '*': 'a' }));
    await repeat(world);
    for (let count = 0; count < 2; count++) {
      await skip(world, 25 * HOUR_MS);
      for (const n of range(200)) enqueue(world, 'Other', 'k', { n });
      await settle(world);
    }
    await retryAt(world, 'a');
    await settle(world);
    expect(outcome(world)).toEqual(ONCE);
  },
);

it.each(['first', 'second'])('the %s of two copies is delayed for three days on a busy key', async (delayed) => {
  const node = { endpoint: 'a', aggregate: { name: 'accounts' }, handlers: { Pay, Other: Pass } };
  const world = await start([node, shop], configOf('as', { Count: 's', '*': 'a' }));
  for (const copy of ['first', 'second']) {
    await world.send('Pay', 'k', {}, { id: 'pay-1', ...(copy === delayed && { afterMs: 72 * HOUR_MS }) });
    await world.advance(2000);
    await skip(world, 20 * HOUR_MS);
  }
  for (let count = 0; count < 3; count++) {
    for (const n of range(200)) enqueue(world, 'Other', 'k', { n });
    await world.advance(20_000);
    await skip(world, 25 * HOUR_MS);
  }
  await world.advance(30_000);
  expect(outcome(world)).toEqual(ONCE);
});
