// A send is discarded or parked, and its other copy comes another way.
import { discard } from '../../lib/admin/discard';
import { idOf } from '../../lib/parking/chain';
import { write } from '../../lib/platform/store/items';
import { DEPLOYMENT } from '../../lib/protocol/deployment';
import { DEPLOYMENT_KEY } from '../../lib/routing/deployment-store';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, skip } from './kit';
import { discardAll } from './payers';
import {
  callsOf,
  configOf,
  counter,
  deploy,
  errorsOf,
  forwarder,
  idle,
  isDelete,
  outcomeOf,
  publish,
  retryAll,
  sender,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const shop = counter('z', 'shop');
function flakyShop() {
  let isFixed = false;
  const handlers = { Count: (command, ctx) => (isFixed ? Count(command, ctx) : JSON.parse('')) };
  return { node: { ...shop, handlers }, fix: () => (isFixed = true) };
}

it('b hands an event on and comes back, and its first send is retried after a repeat: it is parked', async () => {
  const config = (Paid, routes = {}) =>
    configOf('bcz', { Other: 'z', ...routes }, { subscriptions: { Paid: [...Paid] } });
  const world = await start([sender('b', 'Paid'), { endpoint: 'c', handlers: { Paid() {} } }, shop], config('b'));
  await publish(world);
  expect(world.inspect.parked().length).toBe(1);
  await deploy(world, config('c'), config('bc', { Count: 'z' }));
  await publish(world, { isRepeat: true });
  await retryAll(world);
  await settle(world);
  expect(callsOf(world, 'Paid').toSorted()).toEqual([...'bbc']);
  expect(outcomeOf(world)).toEqual([1, [expect.stringMatching(/^PossibleCopy/)]]);
});

it('a discarded send stays discarded when a handler further up runs again, after protocol 2 has come into force', async () => {
  const world = await start([], configOf('abz', { Pay: 'a', Relay: 'b', Count: 'z' }), { isUpgraded: true });
  const deployment = { ...world.deployment, protocol: 2, rollbackUntil: world.ports.clock.wall() + 5 * MINUTE_MS };
  await world.run(write(world.ports, DEPLOYMENT, DEPLOYMENT_KEY, deployment));
  // This has the leader read the deployment. Such a request gets no outcome, so the wait for one times out.
  await world.ask({ kind: 'deployed' }).catch(() => {});
  const first = { endpoint: 'a', handlers: { Pay: (_c, ctx) => ctx.send('Relay', 'k') } };
  const flaky = flakyShop();
  for (const node of [first, sender('b', 'Relay'), flaky.node]) await world.startNode(node);
  await world.untilPlaced();
  world.hold({ process: world.nodes[0], where: isDelete });
  enqueue(world, 'Pay', 'k');
  await world.advance(3000);
  world.nodes[0].crash();
  await untilFailed(world);
  expect(world.inspect.table.protocol).toBeUndefined();
  await discardAll(world);
  flaky.fix();
  await skip(world, 10 * MINUTE_MS);
  await world.until(() => world.inspect.table.protocol === 2);
  await world.startNode(first);
  await settle(world);
  expect(callsOf(world, 'Relay').length).toBe(2);
  expect(outcomeOf(world)).toEqual([undefined, []]);
});

it('with no deploy, a send is discarded where nested branches meet, and its other copy is dropped', async () => {
  const flaky = flakyShop();
  const nodes = [
    forwarder('a', 'bc'),
    forwarder('b', 'fg'),
    forwarder('f', 'd'),
    idle('g', 'Pay'),
    sender('d', 'Pay'),
    flaky.node,
  ];
  const world = await start(nodes, configOf('abcdfgz', { Pay: 'a', Count: 'z' }));
  enqueue(world, 'Pay', 'k');
  await untilFailed(world);
  await discardAll(world);
  flaky.fix();
  await world.startNode(forwarder('c', 'd'));
  await settle(world);
  expect(outcomeOf(world)).toEqual([undefined, []]);
});

const configWith = (Paid, types = {}) =>
  configOf('abcdz', { Pay: 'a', ...types }, { subscriptions: { Paid: [...Paid] } });
const UNROUTABLE = expect.stringMatching(/^Unroutable/);
const ROUTED = { Count: 'z' };
const publisher = { endpoint: 'a', handlers: { Pay: (_c, ctx) => ctx.publish('Paid', {}) } };

/** The publisher dies before it has acknowledged its command, and runs again after a deploy. */
async function publishTwice(world, config) {
  const deletes = world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k');
  await world.until(() => deletes.calls.length > 0);
  world.nodes[0].crash();
  await world.advance(10_000);
  await deploy(world, config);
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(publisher);
  await world.advance(10_000);
}

async function discardOneAndRetry(world, config) {
  expect(errorsOf(world)).toEqual([UNROUTABLE, UNROUTABLE]);
  const { discarded } = await world.run(discard(world.ports, OPERATOR, { record: idOf(world.inspect.parked()[1]) }));
  expect([discarded, errorsOf(world)]).toEqual([1, [UNROUTABLE]]);
  await deploy(world, config);
  await retryAll(world);
  await world.advance(10_000);
  await settle(world);
  expect([stateOf(world, 'shop'), errorsOf(world)]).toEqual([1, []]);
}

describe('one of two unroutable copies is discarded, and the other is applied by its retry', () => {
  it.each(['bc'])('where the subscribers have gone from b to %s', async (later) => {
    const world = await start([publisher, sender('b', 'Paid'), idle('c', 'Paid'), shop], configWith('b'));
    await publishTwice(world, configWith(later));
    await discardOneAndRetry(world, configWith(later, ROUTED));
  });

  it('where two branches have met, with no deploy between them', async () => {
    const nodes = [forwarder('a', 'bc'), forwarder('b', 'd'), forwarder('c', 'd'), sender('d', 'Pay'), shop];
    const world = await start(nodes, configWith('c'));
    enqueue(world, 'Pay', 'k');
    await world.advance(10_000);
    await skip(world, 6 * MINUTE_MS);
    await discardOneAndRetry(world, configWith('c', ROUTED));
  });
});

it.each(['bc'])("a send's id is its idempotency key, when the subscribers go from b to %s", async (later) => {
  const charged = new Set();
  const gateway = { endpoint: 'z', handlers: { Count: ({ id }) => void charged.add(id) } };
  const world = await start([publisher, sender('b', 'Paid'), idle('c', 'Paid'), gateway], configWith('b', ROUTED));
  await publishTwice(world, configWith(later, ROUTED));
  expect([...charged]).toHaveLength(1);
});
