// A message is hidden, half delivered or repeated, while more than one thing changes around it.
import { Unavailable } from '../../lib/node/errors';
import { laneOf } from '../../lib/protocol/key';
import { range } from '../stories/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, skip } from './kit';
import {
  callsOf,
  configOf,
  counter,
  decide,
  credit,
  deploy,
  isDelete,
  outcomeOf,
  publish,
  retryAll,
  start,
  stateOf,
} from './small-contexts';

const subscribed = (Paid) => configOf('bcdexyz', { Count: 'z' }, { subscriptions: { Paid: [...Paid] } });

describe('a dead node has put a key back with a backlog behind it, and later commands overtake that in a new lane', () => {
  const configWith = (lanes) => ({ ...configOf('a', { '*': 'a' }), endpoints: { a: { lanes } } });

  it.each([
    ['10 wait, and a later command fails twice', 10, 2],
    ['15 wait, and no later command fails', 15, 0],
    ['15 wait, and a later command fails twice', 15, 2],
    ['15 wait, and a later command is parked', 15, 5],
  ])('%s', async (_name, backlog, failures) => {
    let isDown = true;
    const handlers = {
      Pay(command, ctx) {
        if (isDown) throw new Unavailable('the bank is down');
        Count(command, ctx);
      },
      Note() {},
      Flaky: () => failures-- > 0 && JSON.parse(''),
    };
    const payer = { endpoint: 'a', aggregate: { name: 'payer' }, handlers };
    const world = await start([payer], configWith(1));
    const key = range(20)
      .map((n) => `k${n}`)
      .find((one) => laneOf(one, 4) > 0);
    const lane = world.queue(world.deployment.laneUrls.a[0]);
    const handles = [];
    world.network.observers.add(({ operation, target }, messages) => {
      if (operation === 'receive' && target === lane.url) handles.push(...messages.map(({ handle }) => handle));
    });
    for (let n = 0; n < backlog; n++) {
      enqueue(world, 'Pay', key);
      await world.advance(1000);
    }
    await world.advance(110_000);
    // This stands for a node that puts the key back, as in overtaken.test.ts.
    lane.setVisibility(handles.map((handle) => ({ handle, seconds: 170 })));
    for (const process of [world.nodes[0], ...world.routers]) process.crash();
    isDown = false;
    await world.advance(2500);
    world.startRouter(1);
    await world.startNode(payer);
    await world.deploy(configWith(4));
    await world.until(() => world.inspect.table.generations.length === 2);
    await world.until(() => world.inspect.table.generations.length === 1);
    expect(world.inspect.laneOf('a', key).url).not.toBe(lane.url);
    for (const type of ['Note', 'Flaky']) {
      enqueue(world, type, key);
      await world.advance(1000);
    }
    await world.advance(20_000);
    expect([callsOf(world, 'Note'), world.inspect.state('payer', key)]).toEqual([['a'], undefined]);
    await world.advance(2 * MINUTE_MS);
    await world.untilIdle();
    const strays = world.inspect.parked().filter(({ error }) => error?.startsWith('Stray')).length;
    await retryAll(world);
    await world.untilIdle();
    expect([strays, world.inspect.state('payer', key), world.inspect.parked()]).toEqual([backlog, backlog, []]);
  });
});

describe('an event leads to another, and is repeated after subscribers have been replaced', () => {
  const relay = (endpoint) => ({ endpoint, handlers: { Paid: (_command, ctx) => ctx.publish('Shipped', {}) } });
  const config = (Paid, Shipped) => configOf('bcde', {}, { subscriptions: { Paid: [...Paid], Shipped: [...Shipped] } });

  it.each([
    ["only the first event's", config('bc', 'd'), config('c', 'd')],
    ["only the second event's", config('b', 'de'), config('b', 'e')],
    ['those of both', config('bc', 'de'), config('c', 'e')],
  ])('%s', async (_name, during, after) => {
    const shops = [...'de'].map((endpoint) => counter(endpoint, 'shop', 'Shipped'));
    const world = await start([relay('b'), relay('c'), ...shops], config('b', 'd'));
    await publish(world);
    expect(stateOf(world, 'shop')).toBe(1);
    await deploy(world, during, after);
    await publish(world, { isRepeat: true });
    expect(callsOf(world, 'Paid')).toHaveLength(2);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([1, []]);
  });
});

describe("b and c share an aggregate, and an event has reached b's lane and not c's", () => {
  const config = (subscriptions) => configOf('bcde', {}, { subscriptions });
  const move = (world, from, to) => world.ask({ kind: 'move', types: ['Paid'], from, to });
  const both = { Paid: ['b', 'c'] };

  it.each([
    ['b ends', both, (world) => world.deploy(config({ Paid: ['c'] }))],
    ['b, which subscribes by prefix, ends', { 'Pai*': ['b'], Paid: ['c'] }, (w) => w.deploy(config({ Paid: ['c'] }))],
    ['b is moved to d, and c to e', both, (world) => move(world, 'b', 'd').then(() => move(world, 'c', 'e'))],
  ])('%s', countsBoth);

  it('one deploy replaces both, and only an operator can say which continues b', async () => {
    const world = await changeMidway(both, (w) => w.deploy(config({ Paid: ['d', 'e'] })));
    await decide(world, { d: 'new', e: 'applied' });
    expect([callsOf(world, 'Paid'), ...outcomeOf(world)]).toEqual([['b', 'd'], 2, []]);
  });

  it('b is moved to d, and c to b, which has had that position: the event is parked, and a retry applies it', async () => {
    const world = await changeMidway(both, (w) => move(w, 'b', 'd').then(() => move(w, 'c', 'b')));
    const errors = world.inspect.parked().map(({ error }) => error);
    expect([stateOf(world, 'shop'), errors]).toEqual([
      1,
      [expect.stringMatching(/^Stray: its subscription has moved/)],
    ]);
    await retryAll(world);
    await world.untilIdle();
    expect([callsOf(world, 'Paid'), stateOf(world, 'shop'), world.inspect.parked()]).toEqual([['b', 'b'], 2, []]);
  });

  async function countsBoth(_name, first, change) {
    const world = await changeMidway(first, change);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([2, []]);
  }

  async function changeMidway(first, change) {
    const nodes = [...'bcde'].map((endpoint) => counter(endpoint, 'shop', 'Paid'));
    const world = await start(nodes, config(first));
    const { url } = world.inspect.laneOf('c', 'k');
    const mend = world.intercept({ operation: 'send', target: url }, { fails: 'refused' });
    await publish(world);
    expect([callsOf(world, 'Paid'), stateOf(world, 'shop')]).toEqual([['b'], 1]);
    await change(world);
    await world.until(() => world.inspect.table.generations.length > 1);
    mend();
    await world.untilIdle();
    return world;
  }
});

describe('c takes over from b, both forward an event to x and y, and b dies between its two forwards', () => {
  it.each([
    ["y's send comes first", false],
    ["x's send comes first, since y is paused", true],
  ])('%s', async (_name, isPaused) => {
    const fork = (endpoint) => ({ endpoint, handlers: { Paid: (_command, ctx) => [...'yx'].forEach(ctx.forward) } });
    const branch = (endpoint) => ({ endpoint, aggregate: { name: endpoint }, handlers: { Paid: credit } });
    const world = await start([fork('b'), fork('c'), branch('x'), branch('y'), counter('z', 'shop')], subscribed('b'));
    if (isPaused) await world.ask({ kind: 'pause', endpoint: 'y' });
    await world.advance(5000);
    await world.publish('Paid', 'k', {}, { id: 'x' });
    const target = world.deployment.entryQueueUrl;
    (await world.untilCall({ process: world.nodes[0], operation: 'send', target })).process.crash();
    await deploy(world, subscribed('bc'), subscribed('c'));
    expect(callsOf(world, 'Paid')).toEqual(isPaused ? ['b'] : ['b', 'y']);
    await publish(world, { isRepeat: true });
    if (isPaused) await world.ask({ kind: 'resume', endpoint: 'y' });
    await world.startNode(fork('b'));
    await world.untilPlaced();
    await retryAll(world);
    await world.untilIdle();
    expect(callsOf(world, 'Paid').filter((endpoint) => 'xy'.includes(endpoint))).toHaveLength(2);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([2, []]);
  });
});

describe('b and c each credit after a delay, b ends, and c gets a repeat with a shorter delay', () => {
  it.each([
    ['b stays', 'bc'],
    ['b ends', 'c'],
  ])('%s', async (_name, last) => {
    let afterMs = HOUR_MS;
    const later = (endpoint) => ({
      endpoint,
      handlers: { Paid: (_c, ctx) => ctx.send('Count', 'k', {}, { afterMs }) },
    });
    const world = await start([later('b'), later('c'), counter('z', 'shop')], subscribed('bc'));
    await publish(world);
    expect(callsOf(world, 'Paid').sort()).toEqual(['b', 'c']);
    await deploy(world, subscribed(last));
    afterMs = 1000;
    await publish(world, { isRepeat: true });
    await skip(world, 2 * HOUR_MS);
    await world.advance(MINUTE_MS);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([2, []]);
  });
});

describe('an id that its aggregate has forgotten is used again, and what its handler sends counts again', () => {
  const routed = configOf('az', { Pay: 'a', Note: 'a', Count: 'z' });

  it.each([
    ['its type has always had a route', routed],
    [
      'its type had a subscription the first time',
      configOf('az', { Note: 'a', Count: 'z' }, { subscriptions: { Pay: ['a'] } }),
    ],
  ])('%s', async (_name, first) => {
    const payer = { endpoint: 'a', aggregate: { name: 'payer' }, handlers: { Pay: credit, Note() {} } };
    const world = await start([payer, counter('z', 'shop')], first);
    enqueue(world, 'Pay', 'k', {}, 'x');
    for (let n = 0; n < 300; n++) enqueue(world, 'Note', 'k');
    await world.untilIdle();
    await deploy(world, routed);
    await skip(world, 48 * HOUR_MS);
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.untilIdle();
    expect(callsOf(world, 'Pay')).toHaveLength(2);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([2, []]);
  });
});

describe('a command has committed, and comes again after a deploy has renamed its aggregate', () => {
  it.each([
    ['its node died before the delete', false],
    ['its router died before the delete', true],
  ])('%s', async (_name, isRouter) => {
    const world = await start([counter('a', 'old')], configOf('a', { Count: 'a' }));
    const { calls } = world.hold({ process: isRouter ? world.leader() : world.nodes[0], where: isDelete });
    enqueue(world, 'Count', 'k');
    await world.until(() => calls.length > 0 && stateOf(world, 'old'));
    for (const router of world.routers) router.crash();
    if (isRouter) await world.nodes[0].stop();
    else world.nodes[0].crash();
    await world.startNode(counter('a', 'new'));
    enqueue(world, 'Count', 'k');
    world.startRouter(1);
    await world.advance(MINUTE_MS);
    await world.untilIdle();
    expect([stateOf(world, 'old'), stateOf(world, 'new'), world.inspect.parked()]).toEqual([1, 1, []]);
  });
});

it('an aggregate applies a repeated event once, if a deploy has dropped its subscription and the next has restored it', async () => {
  const world = await start([counter('b', 'billing', 'Paid'), counter('c', 'mail', 'Paid')], subscribed('b'));
  await publish(world);
  await deploy(world, configOf('bcdexyz', { Count: 'z' }), subscribed('bc'));
  await publish(world, { isRepeat: true });
  expect([stateOf(world, 'billing'), stateOf(world, 'mail')]).toEqual([1, 1]);
});
