import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { retry } from '../../lib/admin/retry';
import { Rejected } from '../../lib/node/errors';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, ownStore, routing, skip } from './kit';

const aggregate = { name: 'n' };
const Fail = () => JSON.parse('');
const ask = (world, type = 'Count', options = {}) => world.request(type, 'k', {}, { id: 'x', ...options });
const resultOf = async (world, options?) => (await world.withClient((one) => one.result('k', 'x', options))).status;
const discardIn = (world, selection = {}) => world.run(discard(world.ports, OPERATOR, selection));

/** A node whose handler fails until it is fixed. */
async function broken(more) {
  let isFixed = false;
  const handlers = { Count: (command, ctx) => (isFixed ? more.aggregate && Count(command, ctx) : Fail()) };
  return { world: await defaultWorld([{ handlers, ...more }]), fix: () => (isFixed = true) };
}

describe('a discard', () => {
  it('is too late for an unroutable command that a router has begun to send on', async () => {
    const config = { name: 'faults', endpoints: { a: {} }, routes: [{ type: 'Other', to: 'a' }] };
    const world = await defaultWorld([{ aggregate, handlers: { Count } }], { config });
    expect(await ask(world)).toMatchObject({ status: 'parked' });
    await world.deploy({ ...config, routes: [{ type: '*', to: 'a' }] });
    await world.advance(20_000);
    const slow = world.hold({ operation: 'send', target: world.inspect.laneOf('a', 'k').url });
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.until(() => slow.calls.length);

    expect(await discardIn(world)).toEqual({ discarded: 0, mayHaveApplied: 0, tooLate: 1 });
    slow.release();
    await world.untilIdle();
    expect([await resultOf(world), world.inspect.state('n', 'k')]).toEqual(['handled', 1]);
  });

  /** A command has committed, its node has died before sending its outbox, and the leader has parked it. */
  async function parkedAfterItsCommit() {
    const handlers = { Count, Transfer: (command, ctx) => ctx.send('Count', 'shop', Count(command, ctx)) };
    const { config } = routing();
    const nodes = ['a', 'b'].map((endpoint) => ({ endpoint, aggregate, handlers }));
    const world = await defaultWorld(nodes, { config });
    world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
    await world.send('Transfer', 'k', {}, { id: 'x' });
    await world.until(() => world.inspect.state('n', 'k'));
    world.nodes[0].crash();
    await world.deploy({ name: 'faults', ...config, routes: [{ type: '*', to: 'b' }] });
    await world.until(() => world.inspect.parked().length, 10 * MINUTE_MS);
    expect(world.inspect.state('n', 'shop')).toBeUndefined();
    return world;
  }

  it('that is part of erasing a key sends what the key had committed for another', async () => {
    const world = await parkedAfterItsCommit();
    expect(await world.run(eraseKeys(world.ports, OPERATOR, ['k']))).toMatchObject({ parked: 1, states: 1 });
    await world.untilIdle();
    expect([world.inspect.state('n', 'k'), world.inspect.state('n', 'shop')]).toEqual([undefined, 1]);
  });

  it('sends what a command had committed before its node died and the leader parked it', async () => {
    const world = await parkedAfterItsCommit();
    expect(await discardIn(world)).toEqual({ discarded: 1, mayHaveApplied: 1, tooLate: 0 });
    await world.untilIdle();
    expect([await resultOf(world), world.inspect.state('n', 'shop')]).toEqual(['applied', 1]);
  });

  it('of one copy of a command leaves it parked, and of the last discards it', async () => {
    const { world } = await broken({ aggregate });
    await ask(world);
    await skip(world, 6 * MINUTE_MS);
    await ask(world);

    await discardIn(world, { status: 'waiting' });
    expect(await resultOf(world)).toBe('parked');
    await discardIn(world);
    expect(await resultOf(world)).toBe('discarded');
  });

  it('is told to a sender whose requests have timed out', async () => {
    const { world } = await broken({ aggregate });
    for (const timeoutMs of [2000, 2000]) await ask(world, 'Count', { timeoutMs });
    await world.untilIdle();
    await discardIn(world);

    expect(await resultOf(world, { timeoutMs: 5000 })).toBe('discarded');
  });
});

describe('a result does not go stale', () => {
  it('when an unroutable request is retried, and goes to an external queue', async () => {
    const config = {
      name: 'faults',
      endpoints: { a: {}, out: { external: true } },
      routes: [{ type: 'Other', to: 'a' }],
    };
    const world = await defaultWorld([{ handlers: { Other() {} } }], { config });
    expect(await ask(world)).toMatchObject({ status: 'parked' });
    await world.deploy({ ...config, routes: [{ type: '*', to: 'out' }] });
    await world.advance(20_000);
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(10_000);

    expect([world.inspect.parked(), await resultOf(world)]).toEqual([[], 'unknown']);
  });

  it('when a discarded command is sent again with no request', async () => {
    const { world, fix } = await broken({ aggregate });
    await ask(world);
    await discardIn(world);
    fix();
    await skip(world, 6 * MINUTE_MS);
    await world.send('Count', 'k', {}, { id: 'x' });

    expect(await resultOf(world)).toBe('applied');
  });

  it('when a parked command that was only sent is retried, on an endpoint with no aggregate', async () => {
    const { world, fix } = await broken({});
    await world.send('Count', 'k', {}, { id: 'x' });
    expect(await ask(world)).toMatchObject({ status: 'parked' });
    fix();
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.untilIdle();

    expect(await resultOf(world)).toBe('applied');
  });

  it('when a rejected command is applied after its id has been forgotten', async () => {
    let refuses = true;
    const Pay = () => (refuses ? Promise.reject(new Rejected('no money')) : undefined);
    const world = await defaultWorld([{ aggregate, handlers: { Pay, Count } }]);
    expect(await ask(world, 'Pay')).toMatchObject({ status: 'rejected' });
    range(300).forEach(() => enqueue(world, 'Count', 'k'));
    await world.untilIdle();
    await skip(world, 25 * HOUR_MS);
    refuses = false;
    await world.send('Pay', 'k', {}, { id: 'x' });

    expect(await ask(world, 'Pay')).toMatchObject({ status: 'applied' });
  });
});

it.each([
  ['the built-in', () => aggregate],
  ["the user's own", () => ownStore().aggregate],
])('a repeat of an applied command is not parked behind a later failure, in %s store', async (_which, store) => {
  const world = await defaultWorld([{ aggregate: store(), handlers: { Count, Fail } }]);
  await world.send('Count', 'k', {}, { id: 'x' });
  await world.request('Fail', 'k');
  await skip(world, 6 * MINUTE_MS);

  expect(await ask(world)).toMatchObject({ status: 'applied' });
  expect(world.inspect.parked()).toHaveLength(1);
});

it.each([
  ['handled', { handlers: { Work: (_command, _ctx, process) => process.sleep(2000) } }],
  ['parked', { aggregate, handlers: { Work: Fail } }],
])('clients that make the same request at once all hear that it is %s', async (status, node) => {
  const world = await defaultWorld([node]);
  const clients = [await world.startClient('one'), await world.startClient('two'), await world.startClient('three')];
  const answers = await world.run(Promise.all(clients.map((one) => one.request('Work', 'k', {}, { id: 'x' }))));

  expect(answers.map((answer) => answer.status)).toEqual([status, status, status]);
});
