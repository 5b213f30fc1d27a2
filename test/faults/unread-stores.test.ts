// A discard cannot read a store of the user's own, so a node finishes what that store may hold.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { DAY_MS } from '../../lib/protocol/timing';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, MINUTE_MS, ownStore, routing, skip } from './kit';

/** The payer's store can be down, and can take a save that is to land later. */
async function start(retryOptions = { attempts: 1 }) {
  const { stored, aggregate } = ownStore();
  const store = { isDown: false, savesLate: false, land: () => {} };
  const unlessDown = () => store.isDown && JSON.parse('');
  const load = (key) => unlessDown() || aggregate.load(key);
  function save(key, commit) {
    if (!store.savesLate) return aggregate.save(key, commit);
    store.land = () => aggregate.save(key, commit);
    throw new Error('the save has timed out');
  }
  const Pay = jest.fn((command, ctx) => ctx.send('Count', 'shop', Count(command, ctx)));
  const payer = { endpoint: 'a', aggregate: { load, save }, handlers: { Pay }, retry: retryOptions };
  const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };
  const world = await defaultWorld([payer, shop], routing({ Count: 'b' }));
  async function operate(action) {
    const summary = await world.run(action(world.ports, OPERATOR, {}));
    await world.advance(10_000);
    return summary;
  }
  const outcome = async () => ({
    calls: Pay.mock.calls.length,
    paid: stored.get('k')?.state,
    credited: world.inspect.state('shop', 'shop'),
    parked: world.inspect.parked().map(({ status }) => status),
    result: (await world.withClient((client) => client.result('k', 'x'))).status,
  });
  /** The node dies after its commit and before its send, and the next one cannot load the state. */
  async function parkAfterCommit() {
    world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.until(() => stored.has('k'));
    world.nodes[0].crash();
    store.isDown = true;
    await world.startNode(payer);
    await world.until(() => world.inspect.parked().length, MINUTE_MS);
    await world.untilIdle();
  }
  return { world, store, payer, operate, outcome, parkAfterCommit };
}

const KEPT = { discarded: 1, mayHaveApplied: 1, tooLate: 0, awaitingNode: 1 };
const FINISHED = { calls: 1, paid: 1, credited: 1, parked: [], result: 'applied' };

describe('discarding a command that was committed just before its node died', () => {
  it('has its sends made', async () => {
    const { store, operate, outcome, parkAfterCommit } = await start();
    await parkAfterCommit();
    store.isDown = false;
    expect([await operate(discard), await outcome()]).toEqual([KEPT, FINISHED]);
  });

  it('has them made before the next commit replaces them', async () => {
    const { world, store, operate, outcome, parkAfterCommit } = await start();
    await parkAfterCommit();
    await world.request('Pay', 'k');
    store.isDown = false;
    await operate((ports, actor) => discard(ports, actor, { status: 'failed' }));
    expect(await outcome()).toEqual({ ...FINISHED, calls: 2, paid: 2, credited: 2 });
  });

  it('keeps its record while the store is down, for any time, and a retry then makes the sends', async () => {
    const { world, store, operate, outcome, parkAfterCommit } = await start();
    await parkAfterCommit();
    await operate(discard);
    expect(await outcome()).toEqual({ ...FINISHED, credited: undefined, parked: ['failed'], result: 'discarded' });
    for (const days of [2, 20]) await skip(world, days * DAY_MS);
    store.isDown = false;
    await operate(retry);
    expect(await outcome()).toMatchObject({ calls: 1, credited: 1, parked: [] });
  });

  it('gives the sends up only if it is told to', async () => {
    const { operate, outcome, parkAfterCommit } = await start();
    await parkAfterCommit();
    expect([await operate(discard), await operate(discard)]).toEqual([KEPT, KEPT]);
    expect(await operate((...all) => discard(...all, { dropSends: true }))).toEqual({
      discarded: 1,
      mayHaveApplied: 1,
      tooLate: 0,
    });
    expect(await outcome()).toMatchObject({ credited: undefined, parked: [], result: 'discarded' });
  });

  async function handOver({ world, store, payer, parkAfterCommit }, aggregate) {
    await parkAfterCommit();
    world.nodes.at(-1).crash();
    store.isDown = false;
    await world.startNode({ ...payer, aggregate, endpoint: 'c' });
    await world.deploy({ name: 'faults', ...routing({ Count: 'b', Pay: 'c' }).config });
    await world.advance(20_000);
  }

  it('leaves them to the endpoint that has taken over its type, if its own has no node', async () => {
    const story = await start();
    await handOver(story, story.payer.aggregate);
    expect([await story.operate(discard), await story.outcome()]).toEqual([KEPT, FINISHED]);
  });

  it('keeps them for its own endpoint, if the other has another store and neither has a name', async () => {
    const story = await start();
    const { world, payer, operate, outcome } = story;
    await handOver(story, ownStore().aggregate);
    await operate(discard);
    expect(await outcome()).toMatchObject({ credited: undefined, parked: [expect.any(String)] });
    await world.startNode(payer);
    await operate(retry);
    expect(await outcome()).toEqual(FINISHED);
  });
});

it('a discarded command whose save is still on its way does not run, is not saved, and can be sent again', async () => {
  const { world, store, operate, outcome } = await start();
  store.savesLate = true;
  expect(await world.request('Pay', 'k', {}, { id: 'x' })).toMatchObject({ status: 'parked' });
  store.savesLate = false;
  expect(await operate(discard)).toEqual(KEPT);
  expect(store.land).toThrow(expect.objectContaining({ name: 'Conflict' }));
  expect(await outcome()).toEqual({ calls: 1, parked: [], result: 'discarded' });
  await skip(world, 6 * MINUTE_MS);
  await world.request('Pay', 'k', {}, { id: 'x' });
  await world.untilIdle();
  expect(await outcome()).toEqual({ ...FINISHED, calls: 2, result: 'handled' });
});

it.each([
  [
    'had no route',
    (world) => world.deploy({ name: 'faults', ...routing().config, routes: [{ type: 'Count', to: 'b' }] }),
  ],
  ['came while the store was down', (_world, store) => (store.isDown = true)],
])('a discarded repeat that %s is said to be perhaps applied', async (_which, spoil) => {
  const { world, store, payer, operate } = await start();
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.untilIdle();
  await world.nodes[0].stop();
  await spoil(world, store);
  await world.startNode(payer);
  await skip(world, 6 * MINUTE_MS);
  expect(await world.request('Pay', 'k', {}, { id: 'x' })).toMatchObject({ status: 'parked' });
  expect(await operate(discard)).toEqual({ discarded: 1, mayHaveApplied: 1, tooLate: 0 });
  const answer = await world.withClient((client) => client.result('k', 'x'));
  expect(answer).toMatchObject({ status: 'discarded', mayHaveApplied: true });
});
