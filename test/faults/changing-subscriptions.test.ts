// An event is published twice, since its publisher dies, and its subscriptions change between the two copies.
import { retry } from '../../lib/admin/retry';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, MINUTE_MS, skip } from './kit';

const config = { name: 'faults', endpoints: { a: {}, b: {}, c: {}, d: {} } };
const routes = [
  { type: 'Pay', to: 'a' },
  { type: 'Count', to: 'd' },
];
const publisher = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: (_c, ctx) => ctx.publish('Paid', {}) } };
const shop = (endpoint) => ({ endpoint, aggregate: { name: 'shop' }, handlers: { Paid: Count, Count } });
const relay = (endpoint) => ({ endpoint, handlers: { Paid: ({ key }, ctx) => ctx.send('Count', key, {}) } });

const start = (nodes, Paid) =>
  defaultWorld([publisher, ...nodes], { config: { ...config, routes, subscriptions: { Paid } } });

async function deploy(world, steps) {
  for (const subscriptions of steps) {
    await world.deploy({ ...config, routes, subscriptions });
    await world.advance(20_000);
  }
}

/** Returns how often the shop has counted the event. */
async function publishAround(world, steps) {
  world.hold({ process: world.nodes[0], where: ({ operation }) => /delete/i.test(operation) });
  await world.send('Pay', 'k');
  await world.advance(2000);
  world.nodes[0].crash();
  await deploy(world, steps);
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(publisher);
  await world.advance(MINUTE_MS);
  return world.inspect.state('shop', 'k');
}

const HANDOVERS = [
  ['added to the new endpoint, then removed from the old', [{ Paid: ['b', 'c'] }, { Paid: ['c'] }]],
  ['removed from the old endpoint, then added to the new', [{}, { Paid: ['c'] }]],
  ['moved, removed by mistake, and restored', [{ Paid: ['c'] }, {}, { Paid: ['c'] }]],
  ['removed, then added under a prefix', [{}, { 'Pai*': ['c'] }]],
];

it.each(HANDOVERS)('it changes a shared aggregate once if its subscription is %s', async (_name, steps) => {
  expect(await publishAround(await start([shop('b'), shop('c')], ['b']), steps)).toBe(1);
});

it('what subscribers with no aggregate send is applied once, if one takes over from the other', async () => {
  const world = await start([relay('b'), relay('c'), shop('d')], ['b']);
  expect(await publishAround(world, HANDOVERS[0][1])).toBe(1);
});

it('it is applied once if the old subscriber had parked its copy, and that is retried', async () => {
  let isFixed = false;
  const failing = { ...shop('b'), handlers: { Paid: (...args) => (isFixed ? Count(...args) : JSON.parse('')) } };
  const world = await start([failing, shop('c')], ['b']);
  expect(await publishAround(world, HANDOVERS[0][1])).toBe(1);
  isFixed = true;
  expect(await world.run(retry(world.ports, OPERATOR, {}))).toMatchObject({ failed: 1 });
  await world.advance(MINUTE_MS);
  expect([world.inspect.state('shop', 'k'), world.inspect.parked()]).toEqual([1, []]);
});

it('subscribers that were given one copy each apply it, although one ends before the other has run', async () => {
  const world = await start([shop('b'), shop('c')], ['b', 'c']);
  await world.nodes[2].stop();
  await world.send('Pay', 'k');
  await world.until(() => world.inspect.state('shop', 'k'));
  await deploy(world, [{ Paid: ['c'] }]);
  await world.startNode(shop('c'));
  await world.advance(MINUTE_MS);
  expect(world.inspect.state('shop', 'k')).toBe(2);
});

it.each([
  ['share an aggregate', [shop('b'), shop('c')]],
  ['send to one', [relay('b'), relay('c'), shop('d')]],
])('subscribers that %s both count, if a router dies between the two and the first then ends', async (_what, nodes) => {
  const world = await start(nodes, ['b', 'c']);
  const [first, second] = [world.leader(), world.routers.find((router) => router !== world.leader())];
  second.crash();
  const { url } = world.inspect.laneOf('c', 'k');
  world.intercept({ process: first, operation: 'send', target: url }, { fails: 'refused' });
  await world.send('Pay', 'k');
  await world.untilCall({ operation: 'send', target: world.inspect.laneOf('b', 'k').url });
  first.crash();
  const { length } = world.routers;
  await world.deploy({ ...config, routes, subscriptions: { Paid: ['c'] } });
  // The next router has the new rules before it has the event.
  const held = world.hold({ operation: 'receive', target: world.deployment.entryQueueUrl });
  world.startRouter(length);
  await world.until(() => world.inspect.table.formerSubscriptions);
  held.release();
  await world.advance(MINUTE_MS);
  expect(world.inspect.state('shop', 'k')).toBe(2);
});
