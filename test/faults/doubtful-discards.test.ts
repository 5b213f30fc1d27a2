// A discard loses no committed send, and says when it cannot know whether a command was applied.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { park } from '../../lib/admin/park';
import { retry } from '../../lib/admin/retry';
import { Unavailable } from '../../lib/node/errors';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { DAY_MS } from '../../lib/protocol/timing';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, every, MINUTE_MS, ownStore, routing, skip } from './kit';

const Fail = () => JSON.parse('');
const Pay = (command, ctx) => ctx.send('Count', 'shop', Count(command, ctx));
const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };
const credited = (world) => world.inspect.state('shop', 'shop');
const answer = (world) => world.withClient((client) => client.result('k', 'x'));
const deploy = (world, types) => world.deploy({ name: 'faults', ...routing({ Count: 'b', ...types }).config });
const isCertainDiscard = ({ status, mayHaveApplied }) => status === 'discarded' && !mayHaveApplied;

async function operate(world, action, selection = {}) {
  const summary = await world.run(action(world.ports, OPERATOR, selection));
  await world.advance(30_000);
  return summary;
}

/** A payment has committed to a store of the user's own, its node has died before the send, and the store is down. */
async function parkedAfterCommit() {
  const { stored, aggregate } = ownStore();
  const store = { isDown: false };
  const load = (key) => (store.isDown ? Fail() : aggregate.load(key));
  const payer = { endpoint: 'a', aggregate: { ...aggregate, name: 'payments', load }, handlers: { Pay, Mail: Count } };
  const world = await defaultWorld([payer, shop], routing({ Count: 'b' }));
  world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.until(() => stored.has('k'));
  world.nodes[0].crash();
  store.isDown = true;
  const node = await world.startNode(payer);
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  await world.untilIdle();
  expect([stored.get('k').state, credited(world)]).toEqual([1, undefined]);
  return { world, store, payer, node };
}

/** Runs a discard whose process dies just before a call that fits. */
async function interruptDiscard(world, where) {
  const process = world.spawn('operator');
  const stop = world.intercept(
    { process, where: (call) => where(call) && (process.crash(), true) },
    { heldBy: new Promise(() => {}) },
  );
  process.resume(() => void discard(process.ports, OPERATOR, {}).catch(() => {}));
  await world.until(() => !process.alive);
  stop();
}
const keepsRecord = ({ operation, input }) => operation === 'put' && JSON.stringify(input).includes('isDiscarded');
const writesResult = ({ operation, target }) => operation === 'put' && target.startsWith(PARTITIONS.result);

describe('an heir', () => {
  it.each([
    ['is not needed where no type has moved', false],
    ['of another type, with another store, does not drop the sends of a discarded command', true],
  ])('%s', async (_name, moves) => {
    const { world, store, payer, node } = await parkedAfterCommit();
    await world.startNode({
      endpoint: 'c',
      aggregate: { ...ownStore().aggregate, name: 'mail' },
      handlers: { Mail: Count },
    });
    if (moves) await deploy(world, { Mail: 'c' });
    await world.advance(30_000);
    await node.stop();
    await world.advance(30_000);
    expect(await operate(world, discard)).toMatchObject({ awaitingNode: 1 });
    store.isDown = false;
    await world.startNode(payer);
    await world.advance(2 * MINUTE_MS);
    await operate(world, retry);
    expect([credited(world), world.inspect.parked().length]).toEqual([1, 0]);
  });
});

describe('an interrupted discard', () => {
  it("does not have the routers' daily round delete a record whose sends are owed", async () => {
    const { world, store } = await parkedAfterCommit();
    await interruptDiscard(world, keepsRecord);
    await skip(world, 2 * DAY_MS);
    await world.advance(3 * MINUTE_MS);
    store.isDown = false;
    await operate(world, discard);
    expect(credited(world)).toBe(1);
  });

  it('does not give the sends up when it is run again', async () => {
    const { world, store } = await parkedAfterCommit();
    store.isDown = false;
    await interruptDiscard(world, writesResult);
    await operate(world, discard);
    expect(credited(world)).toBe(1);
  });

  it('does not leave the answer parked, with the built-in store', async () => {
    const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Fail } }]);
    expect(await world.request('Fail', 'k', {}, { id: 'x' })).toMatchObject({ status: 'parked' });
    await interruptDiscard(world, writesResult);
    await operate(world, discard);
    expect([world.inspect.parked().length, (await answer(world)).status]).toEqual([0, 'discarded']);
  });
});

describe('a redirect to an endpoint without the store', () => {
  it('does not drop the sends of a discarded command at its retry', async () => {
    const { world, store } = await parkedAfterCommit();
    await world.startNode({ endpoint: 'c', handlers: { Pay: () => {} } });
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'c' }]));
    await operate(world, discard);
    store.isDown = false;
    await operate(world, retry);
    expect(credited(world)).toBe(1);
  });

  it('does not clear the doubt when the retry fails there', async () => {
    const { world, store } = await parkedAfterCommit();
    await world.startNode({ endpoint: 'c', handlers: { Pay: Fail } });
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'c' }]));
    await operate(world, retry);
    await world.untilIdle();
    store.isDown = false;
    await operate(world, discard);
    expect(credited(world)).toBe(1);
  });
});

it("a frozen node's commit that lands after the leader has parked its command, and a discard, has its sends made", async () => {
  const payer = { endpoint: 'a', aggregate: { name: 'n' }, handlers: { Pay } };
  const world = await defaultWorld([payer, shop], routing({ Count: 'b' }));
  await world.startNode({ ...payer, endpoint: 'c' });
  const [node] = world.nodes;
  const slow = world.hold({ process: node, operation: 'put', target: `${PARTITIONS.state}k` });
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.until(() => slow.calls.length);
  node.freeze();
  await deploy(world, { Pay: 'c', '*': 'c' });
  await world.until(() => world.inspect.parked().length, 10 * MINUTE_MS);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1 });
  slow.release();
  node.thaw();
  await world.advance(3 * MINUTE_MS);
  expect({ credited: credited(world) }).toEqual({ credited: world.inspect.state('n', 'k') });
});

it("a dead node's commit of a retried command that lands after a discard has its sends made", async () => {
  let isFixed = false;
  const payer = {
    endpoint: 'a',
    aggregate: { name: 'n' },
    handlers: { Pay: (...args) => (isFixed ? Pay(...args) : Fail()) },
  };
  const world = await defaultWorld([payer, shop], routing({ Count: 'b' }));
  const [node] = world.nodes;
  await world.request('Pay', 'k', {}, { id: 'x' });
  isFixed = true;
  const slow = world.hold({ process: node, operation: 'put', target: `${PARTITIONS.state}k` });
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.until(() => slow.calls.length);
  node.crash();
  await world.advance(30_000);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1 });
  slow.release();
  await world.startNode(payer);
  await world.advance(3 * MINUTE_MS);
  expect({ credited: credited(world) }).toEqual({ credited: world.inspect.state('n', 'k') });
});

it('a discard says that a handler with no aggregate may have run, if its node died after its sends', async () => {
  const Relay = (_command, ctx) => ctx.send('Count', 'shop', {});
  const world = await defaultWorld([{ handlers: { Relay } }, shop], routing({ Count: 'b' }));
  world.hold({ process: world.nodes[0], where: ({ operation }) => /delete/i.test(operation) });
  await world.send('Relay', 'k', {}, { id: 'x' });
  await world.until(() => credited(world));
  world.nodes[0].crash();
  await world.startNode({ endpoint: 'a', handlers: { Relay: Fail } });
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  const summary = await operate(world, discard);
  expect([summary.mayHaveApplied, isCertainDiscard(await answer(world))]).toEqual([1, false]);
});

describe.each([
  ['the built-in store', () => ({ name: 'n' })],
  ["the user's store", () => ownStore().aggregate],
])('a discarded repeat of an applied command is not called unapplied, with %s,', (_which, store) => {
  it('if its first copy was retried after it was parked', async () => {
    let isFixed = false;
    const handlers = { Count: (...args) => (isFixed ? Count(...args) : Fail()), Fail };
    const world = await defaultWorld([{ aggregate: store(), handlers }]);
    await world.send('Count', 'k', {}, { id: 'x' });
    await world.send('Fail', 'k');
    await world.untilIdle();
    await skip(world, 6 * MINUTE_MS);
    await world.send('Count', 'k', {}, { id: 'x' });
    await world.untilIdle();
    isFixed = true;
    await operate(world, retry);
    await world.untilIdle();
    expect(world.inspect.parked().map(({ message }) => message.type)).toEqual(['Fail', 'Count']);
    const summary = await operate(world, discard);
    expect([summary.mayHaveApplied > 0, isCertainDiscard(await answer(world))]).toEqual([true, false]);
  });

  it('if an operator parked it in an outage', async () => {
    let isDown = false;
    const handlers = { Count: (...args) => (isDown ? Promise.reject(new Unavailable('down')) : Count(...args)) };
    const world = await defaultWorld([{ aggregate: store(), handlers }]);
    await world.send('Count', 'k', {}, { id: 'x' });
    await world.untilIdle();
    await skip(world, 6 * MINUTE_MS);
    isDown = true;
    for (const n of range(20)) enqueue(world, 'Count', `other${n}`);
    await world.advance(MINUTE_MS);
    const stop = every(world, 20, (n) => enqueue(world, 'Count', `busy${n}`));
    await world.advance(1000);
    await world.send('Count', 'k', {}, { id: 'x' });
    await world.advance(1000);
    await world.run(park(world.ports, OPERATOR, { key: 'k' }));
    stop();
    await world.advance(5000);
    expect(world.inspect.parked('k')).toHaveLength(1);
    const summary = await operate(world, discard, { key: 'k' });
    expect([summary.mayHaveApplied, isCertainDiscard(await answer(world))]).toEqual([1, false]);
  });
});

it('an erasure counts a record once', async () => {
  const { world } = await parkedAfterCommit();
  expect(await world.run(eraseKeys(world.ports, OPERATOR, ['k']))).toMatchObject({ parked: 1 });
});

it("a discard of a router's unroutable second copy says that the first, which is running, may be applied", async () => {
  const Slow = async (command, ctx, process) => {
    await new Promise((resolve) => world.time.after(25_000, () => process.resume(resolve)));
    return Count(command, ctx);
  };
  const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Slow } }]);
  const leader = world.leader();
  world.hold({ process: leader, where: ({ operation }) => /delete/i.test(operation) });
  await world.send('Slow', 'k', {}, { id: 'x' });
  await world.advance(1000);
  leader.crash();
  await world.deploy({ name: 'faults', endpoints: { a: {} }, routes: [{ type: 'Other', to: 'a' }] });
  await world.until(() => world.inspect.parked().length, MINUTE_MS);
  expect(world.inspect.state('n', 'k')).toBeUndefined();
  const { mayHaveApplied } = await operate(world, discard);
  expect(world.inspect.state('n', 'k') ?? 0).toBeLessThanOrEqual(mayHaveApplied);
});

it('a second discard of all failures does not give up sends that no node has yet tried to make', async () => {
  const { world, store, payer, node } = await parkedAfterCommit();
  await node.stop();
  store.isDown = false;
  await operate(world, discard);
  await operate(world, discard, { status: 'failed' });
  await world.startNode(payer);
  await world.advance(2 * MINUTE_MS);
  expect(credited(world)).toBe(1);
});
