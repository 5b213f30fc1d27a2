import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { Unavailable } from '../../lib/node/errors';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore } from './kit';

/** With no lanes, `a` is dropped and `c` takes its types. */
const configWith = (lanes) => ({
  name: 'faults',
  endpoints: { ...(lanes && { a: { lanes } }), b: { lanes: 1 }, c: { lanes: 1 } },
  routes: ['Pay', 'Count'].map((type) => ({ type, to: lanes ? 'a' : 'c' })),
  subscriptions: { Paid: ['b'] },
});

/** Longer than a leader waits for a node that it has never heard. */
const PUT_BACK_SECONDS = 170;

/** A node dies with waiting keys hidden, the routers restart, the lanes change, and later commands come for those keys. */
async function changeLanesBehindDeadNode({ waitsFor, laneCounts, isPutBack, store = undefined }) {
  let isDown = waitsFor === 'handler';
  function Pay(command, ctx) {
    if (isDown) throw new Unavailable('the bank is down');
    ctx.publish('Paid', { n: Count(command, ctx) });
  }
  const payer = { endpoint: 'a', aggregate: store?.aggregate ?? { name: 'payer' }, handlers: { Pay, Count } };
  const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Paid: Count } };
  const world = await defaultWorld([payer, shop], { config: configWith(1) });
  const keys = range(6).map((n) => `k${n}`);
  const target = world.deployment.eventsTopicArn;
  world.intercept({ process: world.nodes[0], operation: 'publish', target }, { fails: 'refused' });
  const lane = world.queue(world.deployment.laneUrls.a[0]);
  const handles = [];
  world.network.observers.add(({ operation, target: url }, messages) => {
    if (operation === 'receive' && url === lane.url) handles.push(...messages.map(({ handle }) => handle));
  });
  for (const key of keys) enqueue(world, 'Pay', key);
  await world.advance(125_000);
  if (isPutBack) lane.setVisibility(handles.map((handle) => ({ handle, seconds: PUT_BACK_SECONDS })));
  for (const process of [world.nodes[0], ...world.routers]) process.crash();
  isDown = false;
  await world.advance(2500);
  world.startRouter(1);
  await world.startNode({ ...payer, endpoint: laneCounts[0] ? 'a' : 'c' });
  for (const lanes of laneCounts) {
    await world.deploy(configWith(lanes));
    await world.until(() => world.inspect.table.generations.length === 2);
    if (lanes !== 1) for (const key of keys) enqueue(world, 'Count', key);
    await world.until(() => world.inspect.table.generations.length === 1);
    await world.advance(1000);
  }
  const paid = (key) => (store ? store.stored.get(key).state : world.inspect.state('payer', key));
  const counts = () => keys.map((key) => [paid(key), world.inspect.state('shop', key)]);
  return { world, keys, counts };
}

it("a leader that has never heard a dead node keeps the order of that node's waiting keys", async () => {
  const { world, keys, counts } = await changeLanesBehindDeadNode({
    waitsFor: 'handler',
    laneCounts: [4],
    isPutBack: false,
  });
  await world.untilIdle();
  expect([world.inspect.parked(), counts()]).toEqual([[], keys.map(() => [2, 1])]);
});

describe('when such a node had put keys back for minutes, and later commands overtake them in new lanes', () => {
  it.each([
    ['that had yet to run', 'handler', [4]],
    ['whose events had yet to go out', 'outbox', [4]],
    ['whose events had yet to go out of an endpoint that is dropped', 'outbox', [0]],
    ['whose keys have come back to their lane', 'handler', [4, 1]],
  ])('the commands %s count once, and so do their events', async (_which, waitsFor, laneCounts) => {
    const { world, keys, counts } = await changeLanesBehindDeadNode({ waitsFor, laneCounts, isPutBack: true });
    await world.advance(2 * MINUTE_MS);
    if (waitsFor === 'handler') expect(world.inspect.parked()).not.toEqual([]);
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.untilIdle();
    expect(counts()).toEqual(keys.map(() => [2, 1]));
  });
});

it.each([retry, discard])(
  "the events of strays in a store of the user's own, which the leader cannot read, go out after a %p",
  async (operate) => {
    const options = { waitsFor: 'outbox', laneCounts: [0], isPutBack: true, store: ownStore() };
    const { world, keys, counts } = await changeLanesBehindDeadNode(options);
    await world.advance(2 * MINUTE_MS);
    expect(world.inspect.parked().map(({ error }) => error)).toEqual(keys.map(() => expect.stringMatching(/^Stray/)));
    await world.run(operate(world.ports, OPERATOR, {}));
    await world.untilIdle();
    expect([world.inspect.parked(), counts()]).toEqual([[], keys.map(() => [2, 1])]);
  },
);
