// A deploy comes between two copies of a message, and the second copy may arrive before the first.
import { Unavailable } from '../../lib/node/errors';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { Count, enqueue, HOUR_MS, MINUTE_MS, ownStore, skip } from './kit';
import { discardAll } from './payers';
import {
  callsOf,
  configOf,
  counter,
  credit,
  deploy,
  isDelete,
  publish,
  retryAll,
  start,
  stateOf,
} from './small-contexts';

const subscribed = (Paid) => configOf('abcdefgz', { Pay: 'a', Count: 'z' }, { subscriptions: { Paid: [...Paid] } });

describe("an event has reached b's lane and not c's, when both subscriptions change", () => {
  const nodes = [
    ...[...'bd'].map((endpoint) => counter(endpoint, 'billing', 'Paid')),
    ...[...'ce'].map((endpoint) => counter(endpoint, 'mail', 'Paid')),
  ];
  const move = (world, from, to) => world.ask({ kind: 'move', types: ['Paid'], from, to });

  it.each([
    ['only c is moved', (world) => move(world, 'c', 'e')],
    ['one deploy replaces both', (world) => world.deploy(subscribed('de'))],
    ['one deploy drops b and replaces c', (world) => world.deploy(subscribed('e'))],
    ['an operator moves b and then c', (world) => move(world, 'b', 'd').then(() => move(world, 'c', 'e'))],
  ])("SQS refuses sends to c's lane for a while: %s", async (_name, change) => {
    const world = await start(nodes, subscribed('bc'));
    const { url } = world.inspect.laneOf('c', 'k');
    const mend = world.intercept({ operation: 'send', target: url }, { fails: 'refused' });
    await publish(world);
    expect([stateOf(world, 'billing'), stateOf(world, 'mail')]).toEqual([1, undefined]);
    await change(world);
    await world.until(() => world.inspect.table.generations.length > 1);
    mend();
    await world.untilIdle();
    expect(world.inspect.parked()).toEqual([]);
    expect([stateOf(world, 'billing'), stateOf(world, 'mail')]).toEqual([1, 1]);
  });

  it('the leader dies between its two sends, during the deploy', async () => {
    const world = await start(nodes, subscribed('bc'));
    const leader = world.leader();
    const { url } = world.inspect.laneOf('c', 'k');
    world.intercept({ process: leader, operation: 'send', target: url }, { fails: 'refused' });
    await world.publish('Paid', 'k', {});
    await world.untilCall({ operation: 'send', target: world.inspect.laneOf('b', 'k').url });
    leader.crash();
    await world.deploy(subscribed('de'));
    await world.untilIdle();
    expect(world.inspect.parked()).toEqual([]);
    expect([stateOf(world, 'billing'), stateOf(world, 'mail')]).toEqual([1, 1]);
  });
});

describe('c takes over from b, each gets a copy of an event, and both send the same', () => {
  const later = (afterMs) => ({ Paid: (_command, ctx) => ctx.send('Count', 'k', {}, { afterMs }) });

  it.each([
    ["b's send comes first", HOUR_MS],
    ["c's send comes first, since its delay is shorter", MINUTE_MS],
  ])('%s', async (_name, afterMs) => {
    const nodes = [
      { endpoint: 'b', handlers: later(HOUR_MS) },
      { endpoint: 'c', handlers: later(afterMs) },
    ];
    const world = await start([counter('z', 'shop'), ...nodes], subscribed('b'));
    await publish(world);
    await deploy(world, subscribed('bc'), subscribed('c'));
    await publish(world, { isRepeat: true });
    await world.advance(2 * MINUTE_MS);
    await skip(world, 2 * HOUR_MS);
    await world.advance(MINUTE_MS);
    expect(callsOf(world, 'Paid')).toEqual(['b', 'c']);
    expect(stateOf(world, 'shop')).toBe(1);
  });

  it("c's send comes first, since b's node died between its commit and its send", async () => {
    const relay = (endpoint, name) => ({ endpoint, aggregate: { name }, handlers: { Paid: credit } });
    const world = await start([relay('b', 'old'), relay('c', 'new'), counter('z', 'shop')], subscribed('b'));
    await world.publish('Paid', 'k', {}, { id: 'x' });
    (await world.untilCall({ operation: 'put', target: 'state#' })).process.crash();
    await deploy(world, subscribed('bc'), subscribed('c'));
    await publish(world, { isRepeat: true });
    expect(stateOf(world, 'shop')).toBe(1);
    await world.startNode(relay('b', 'old'));
    await world.untilPlaced();
    await retryAll(world);
    await world.advance(MINUTE_MS);
    expect([callsOf(world, 'Paid'), world.inspect.parked()]).toEqual([['b', 'c'], []]);
    expect(stateOf(world, 'shop')).toBe(1);
  });
});

describe("b's copy of an event waits in its node, while c takes over b's subscription and applies a repeat", () => {
  it.each([
    ['the node is replaced before the outage ends', true],
    ['the node lives on', false],
  ])('%s', async (_name, isReplaced) => {
    let isDown = true;
    function Paid(command, ctx) {
      if (isDown) throw new Unavailable('what b needs is down');
      Count(command, ctx);
    }
    const old = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Paid } };
    const world = await start([old, counter('c', 'shop', 'Paid')], subscribed('b'));
    await publish(world);
    await deploy(world, subscribed('bc'), subscribed('c'));
    await world.advance(5 * MINUTE_MS);
    await publish(world);
    expect([callsOf(world, 'Paid').includes('b'), stateOf(world, 'shop')]).toEqual([true, 1]);
    if (isReplaced) {
      await world.nodes[0].stop();
      await world.startNode(old);
    }
    isDown = false;
    await world.untilIdle(5 * MINUTE_MS);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([1, []]);
  });
});

describe("a client's event and its command have one id, and different types", () => {
  const node = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { OrderPlaced: Count, OrderShip: Count } };
  const config = (types, names) =>
    configOf('b', types, { subscriptions: Object.fromEntries(names.map((name) => [name, ['b']])) });
  const final = config({ OrderShip: 'b' }, ['OrderPlaced']);

  it.each([
    ['the config has never changed', final],
    ['the subscription was to a prefix two days ago', config({ OrderShip: 'b' }, ['Order*'])],
    ["the command's type had a subscription and no route two days ago", config({}, ['OrderPlaced', 'OrderShip'])],
  ])('%s', async (_name, first) => {
    const world = await start([node], first);
    await deploy(world, final);
    await skip(world, 48 * HOUR_MS);
    await world.publish('OrderPlaced', 'k', {}, { id: 'x' });
    await world.untilIdle();
    const { status } = await world.request('OrderShip', 'k', {}, { id: 'x' });
    expect([stateOf(world, 'shop'), status, world.inspect.parked()]).toEqual([2, 'handled', []]);
  });
});

describe("d has taken over b's subscription and aggregate, and an event is repeated", () => {
  it.each([
    ['f is added', 'def'],
    ['b subscribes again, for another aggregate', 'deb'],
  ])('%s', async (_name, last) => {
    const nodes = [counter('b', 'billing', 'Paid'), counter('d', 'billing', 'Paid'), counter('e', 'mail', 'Paid')];
    const world = await start([...nodes, counter('f', 'audit', 'Paid')], subscribed('b'));
    await publish(world);
    await deploy(world, subscribed('de'));
    await world.nodes[0].stop();
    await world.startNode(counter('b', 'audit', 'Paid'));
    await deploy(world, subscribed(last));
    await publish(world, { isRepeat: true });
    expect(stateOf(world, 'audit')).toBe(1);
    expect(stateOf(world, 'billing')).toBe(1);
  });
});

describe("b has parked an event, five subscribers replace it, and the one with b's aggregate applies a repeat", () => {
  it.each([
    ['it is listed first', 'gcdef'],
    ['it is listed last', 'cdefg'],
  ])('%s', async (_name, list) => {
    let isFixed = false;
    const Paid = (command, ctx) => (isFixed ? Count(command, ctx) : JSON.parse(''));
    const old = { endpoint: 'b', aggregate: { name: 'billing' }, handlers: { Paid } };
    const others = [...'cdef'].map((endpoint) => counter(endpoint, endpoint, 'Paid'));
    const world = await start([old, counter('g', 'billing', 'Paid'), ...others], subscribed('b'));
    await publish(world);
    await world.until(() => world.inspect.parked().length);
    await deploy(world, subscribed(`b${list}`), subscribed(list));
    await publish(world, { isRepeat: true });
    expect(stateOf(world, 'billing')).toBe(1);
    isFixed = true;
    await retryAll(world);
    await world.advance(MINUTE_MS);
    expect([stateOf(world, 'billing'), world.inspect.parked()]).toEqual([1, []]);
  });
});

describe('an aggregate has forwarded a command to an endpoint that a deploy then removes', () => {
  it('a retry of the unroutable forward does not apply the forwarding handler again', async () => {
    let to = 'b';
    function Pay(command, ctx) {
      Count(command, ctx);
      credit(command, ctx);
      ctx.forward(to);
    }
    const front = { endpoint: 'a', aggregate: { name: 'front' }, handlers: { Pay } };
    const nodes = [front, counter('c', 'back', 'Pay'), counter('z', 'shop')];
    const world = await start(nodes, configOf('abcz', { Pay: 'a', Count: 'z' }));
    await world.send('Pay', 'k');
    (await world.untilCall({ operation: 'put', target: 'state#' })).process.crash();
    await world.deploy(configOf('acz', { Pay: 'a', Count: 'z' }));
    to = 'c';
    await world.startNode(front);
    await world.untilIdle();
    expect(world.inspect.parked().map(({ error }) => error)).toContainEqual(expect.stringMatching(/^Unroutable/));
    await retryAll(world);
    await world.untilIdle();
    expect(world.inspect.parked().map(({ error }) => error)).toEqual([expect.stringMatching(/^Unroutable/)]);
    await world.run(changeRedirects(world.ports, () => [{ from: 'b', to: 'c' }]));
    await retryAll(world);
    await world.untilIdle();
    expect(world.inspect.parked()).toEqual([]);
    expect(['front', 'shop', 'back'].map((name) => stateOf(world, name))).toEqual([1, 1, 1]);
  });
});

describe("an aggregate forwards a sender's delayed repeat again, to a handler that has gained an aggregate", () => {
  it.each([
    ['the delay is 12 hours', 12 * HOUR_MS],
    ['the delay is two days', 48 * HOUR_MS],
  ])('%s', async (_name, afterMs) => {
    const front = { endpoint: 'a', aggregate: { name: 'front' }, handlers: { Pay: (_c, ctx) => ctx.forward('b') } };
    const back = { endpoint: 'b', handlers: { Pay: credit } };
    const world = await start([back, front, counter('z', 'shop')], configOf('abz', { Pay: 'a', Count: 'z' }));
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.untilIdle();
    await world.send('Pay', 'k', {}, { id: 'x', afterMs });
    await world.nodes[0].stop();
    await world.startNode({ ...back, aggregate: { name: 'back' } });
    await world.untilPlaced();
    await skip(world, afterMs);
    await world.advance(MINUTE_MS);
    expect(callsOf(world, 'Pay')).toEqual(['a', 'b', 'b']);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([1, []]);
  });
});

describe("a command's send has no route, and is retried after its repeat's send has been applied", () => {
  it.each([
    ['the context is new', false],
    ['the first copy was routed under protocol 1', true],
  ])('%s', async (_name, isUpgraded) => {
    const world = await start([], configOf('az', { Pay: 'a' }), { isUpgraded });
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.advance(5000);
    expect(world.inspect.table.protocol === 2).toBe(!isUpgraded);
    await world.startNode({ endpoint: 'a', handlers: { Pay: credit } });
    await world.startNode(counter('z', 'shop'));
    await world.until(() => world.inspect.parked().length);
    await deploy(world, configOf('az', { Pay: 'a', Count: 'z' }));
    await skip(world, 6 * MINUTE_MS);
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.untilIdle();
    expect([world.inspect.table.protocol, stateOf(world, 'shop')]).toEqual([2, 1]);
    await retryAll(world);
    await world.untilIdle();
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([1, []]);
  });
});

describe('a node dies after its commit, and its successor comes six minutes later', () => {
  const stores = [
    ['built-in', () => ({ name: 'a' })],
    ['own', () => ownStore().aggregate],
  ];
  const types = { Pay: 'a', Tick: 'a', Count: 'z' };

  /** The outbox has gone out, and the command is not acknowledged. */
  async function dieBeforeDelete(world, node, begin) {
    const { calls } = world.hold({ process: world.nodes[0], where: isDelete });
    await begin();
    await world.until(() => calls.length > 0);
    world.nodes[0].crash();
    await world.advance(10_000);
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(node);
    await world.advance(MINUTE_MS);
  }

  it.each(stores)('a timer, a delayed command and an event each count once (%s)', async (_name, store) => {
    function Pay(_command, ctx) {
      ctx.schedule('t', 'Tick', {}, { afterMs: 1000 });
      ctx.send('Count', 'k', {}, { afterMs: 1000 });
      ctx.publish('Paid', {});
    }
    const node = { endpoint: 'a', aggregate: store(), handlers: { Pay, Tick: credit } };
    const shop = { ...counter('z', 'shop'), handlers: { Count, Paid: Count } };
    const world = await start([node, shop], configOf('az', types, { subscriptions: { Paid: ['z'] } }));
    await dieBeforeDelete(world, node, () => world.send('Pay', 'k'));
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([3, []]);
  });

  it.each(stores)('a tick that is forwarded to two endpoints credits once by each (%s)', async (_name, store) => {
    const Pay = (_command, ctx) => ctx.schedule('t', 'Tick', {}, { afterMs: 5000 });
    const Tick = (_command, ctx) => [...'bc'].forEach(ctx.forward);
    const node = { endpoint: 'a', aggregate: store(), handlers: { Pay, Tick } };
    const branches = [...'bc'].map((endpoint) => ({ endpoint, handlers: { Tick: credit } }));
    const world = await start([node, ...branches, counter('z', 'shop')], configOf('abcz', types));
    await world.send('Pay', 'k');
    await world.untilIdle();
    await dieBeforeDelete(world, node, () => undefined);
    expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([2, []]);
  });
});

it("a discard of one branch's delayed send leaves its sibling's, also when both are sent again", async () => {
  let failures = 5;
  const fork = { endpoint: 'a', handlers: { Pay: (_command, ctx) => [...'bc'].forEach(ctx.forward) } };
  const branch = (endpoint, afterMs) => ({
    endpoint,
    handlers: { Pay: (_command, ctx) => ctx.send('Count', 'k', {}, { afterMs }) },
  });
  const failing = (command, ctx) => (failures-- > 0 ? JSON.parse('') : Count(command, ctx));
  const shop = { ...counter('z', 'shop'), handlers: { Count: failing } };
  const nodes = [fork, branch('b', 1000), branch('c', 20 * MINUTE_MS), shop];
  const world = await start(nodes, configOf('abcz', { Pay: 'a', Count: 'z' }));
  const { calls } = world.hold({ process: world.nodes[0], where: isDelete });
  enqueue(world, 'Pay', 'k');
  await world.until(() => calls.length > 0);
  world.nodes[0].crash();
  await world.until(() => world.inspect.parked().length);
  expect(await discardAll(world)).toMatchObject({ discarded: 1 });
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(fork);
  await world.advance(MINUTE_MS);
  await skip(world, HOUR_MS);
  await world.advance(MINUTE_MS);
  expect(callsOf(world, 'Pay')).toHaveLength(6);
  expect([stateOf(world, 'shop'), world.inspect.parked()]).toEqual([1, []]);
});
