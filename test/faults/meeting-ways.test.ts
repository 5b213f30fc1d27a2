// Branches meet, or share endpoints with subscriptions, and subscribers leave and come back.
import { discard } from '../../lib/admin/discard';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, skip } from './kit';
import {
  callsOf,
  configOf,
  counter,
  credit,
  deploy,
  forwarder,
  idle,
  isSend,
  outcomeOf,
  publish,
  retryAll,
  sender,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const configWith = (subscriptions) => configOf('abcdefz', { Pay: 'a', Hop: 'e', Count: 'z' }, { subscriptions });
const subscribed = (Paid) => configWith({ Paid: [...Paid] });
const shop = counter('z', 'shop');

it.each(['bc', 'bcd'])(
  'with no deploy, the branches of a fork to %s meet at d, whose send counts once',
  async (targets) => {
    const nodes = [forwarder('a', targets), forwarder('b', 'd'), forwarder('c', 'd'), sender('d', 'Pay'), shop];
    const world = await start(nodes, subscribed('e'));
    enqueue(world, 'Pay', 'k');
    await settle(world);
    expect(outcomeOf(world)).toEqual([1, []]);
  },
);

it('with no deploy, two branches meet at an endpoint that the fork names too, which hands on to a sender', async () => {
  const forwardsOnce = ({ body }, ctx) => (body ? ['b', 'c', 'd'].forEach((to) => ctx.forward(to)) : undefined);
  const nodes = [
    { endpoint: 'a', handlers: { Pay: forwardsOnce } },
    forwarder('b', 'd'),
    forwarder('c', 'd'),
    forwarder('d', 'e'),
    sender('e', 'Pay'),
    shop,
  ];
  const world = await start(nodes, subscribed('e'));
  enqueue(world, 'Pay', 'k');
  await settle(world);
  expect(outcomeOf(world)).toEqual([1, []]);
});

it.each([9])('with no deploy, two branches meet, and their send passes %i handlers', async (hops) => {
  const Hop = ({ body: { left } }, ctx) =>
    left > 1 ? ctx.send('Hop', 'k', { left: left - 1 }) : ctx.send('Count', 'k');
  const meeting = { endpoint: 'd', handlers: { Pay: (_c, ctx) => ctx.send('Hop', 'k', { left: hops }) } };
  const nodes = [forwarder('a', 'bc'), forwarder('b', 'd'), forwarder('c', 'd'), meeting, shop];
  const world = await start([...nodes, { endpoint: 'e', handlers: { Hop } }], subscribed('e'));
  enqueue(world, 'Pay', 'k');
  await settle(world);
  expect(outcomeOf(world)).toEqual([1, []]);
});

it.each(['d'])(
  'b hands an event on and subscribes again, where %s was the first subscriber ever, and does not apply a repeat',
  async (first) => {
    const nodes = [counter('b', 'billing', 'Paid'), counter('c', 'mail', 'Paid'), counter('d', 'old', 'Paid')];
    const world = await start(nodes, subscribed(first));
    await deploy(world, subscribed('b'));
    await publish(world);
    await deploy(world, subscribed('c'), subscribed('bc'));
    await publish(world, { isRepeat: true });
    expect(outcomeOf(world, 'billing')).toEqual([1, []]);
  },
);

it('a subscriber leaves, comes back in place of the other, and does not apply a repeat', async () => {
  const world = await start([counter('b', 'billing', 'Paid'), counter('c', 'mail', 'Paid')], subscribed('bc'));
  await publish(world);
  await deploy(world, subscribed('b'), subscribed('c'));
  await publish(world, { isRepeat: true });
  expect(outcomeOf(world, 'mail')).toEqual([1, []]);
});

it.each(['ec'])('a subscriber forks to another subscriber, and the repeat goes to %s', async (later) => {
  const nodes = [
    forwarder('b', 'cd', 'Paid'),
    forwarder('e', 'cd', 'Paid'),
    sender('c', 'Paid'),
    idle('d', 'Paid'),
    shop,
  ];
  const world = await start(nodes, subscribed('bc'));
  await publish(world);
  expect(outcomeOf(world)).toEqual([2, []]);
  await deploy(world, subscribed(later));
  await publish(world, { isRepeat: true });
  expect(outcomeOf(world)).toEqual([2, []]);
});

it.each(['bd', 'de'])(
  "a gateway dies halfway through a fork to bc, b's send is discarded, and its successor forks to %s",
  async (later) => {
    let isFixed = false;
    const flaky = (command, ctx) => (isFixed ? Count(command, ctx) : JSON.parse(''));
    const senders = [...'bcde'].map((endpoint) => sender(endpoint, 'Pay'));
    const gateway = {
      endpoint: 'a',
      handlers: { Pay: (_c, ctx) => [...'bc'].forEach((to) => ctx.forward(to)) },
    };
    const world = await start([gateway, ...senders, { ...shop, handlers: { Count: flaky } }], subscribed('e'));
    await world.send('Pay', 'k');
    await world.untilCall({
      process: world.nodes[0],
      where: isSend,
    });
    world.nodes[0].crash();
    await untilFailed(world);
    expect([callsOf(world, 'Pay'), world.inspect.parked().length]).toEqual([['a', 'b'], 1]);
    await world.run(discard(world.ports, OPERATOR, {}));
    isFixed = true;
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(forwarder('a', later));
    await settle(world);
    if (later === 'de') {
      // Either may have come in the place of b.
      expect(outcomeOf(world)).toEqual([undefined, [expect.stringMatching(/^PossibleCopy/), undefined]]);
      await retryAll(world);
      await settle(world);
      expect(outcomeOf(world)).toEqual([1, [expect.stringMatching(/^PossibleCopy/)]]);
    } else expect(outcomeOf(world)).toEqual([1, []]);
  },
);

it('with no deploy, three branches meet at d, and the direct one comes last', async () => {
  const nodes = [forwarder('a', 'bcd'), forwarder('b', 'd'), forwarder('c', 'd'), sender('d', 'Pay'), shop];
  const world = await start(nodes, subscribed('e'));
  await world.send('Pay', 'k');
  for (let sent = 0; sent < 2; sent++)
    await world.untilCall({
      process: world.nodes[0],
      where: isSend,
    });
  world.nodes[0].crash();
  await world.advance(5000);
  expect(callsOf(world, 'Pay').toSorted()).toEqual([...'abcdd']);
  await world.startNode(nodes[0]);
  await settle(world);
  expect(outcomeOf(world)).toEqual([1, []]);
});

it.each(['a'])('one subscriber becomes two, and an earlier event of the chain goes from ac to %s', async (later) => {
  const publisher = { endpoint: 'a', handlers: { Paid: (_c, ctx) => ctx.publish('Billed', {}) } };
  const audit = { endpoint: 'c', handlers: { Paid() {} } };
  const nodes = [publisher, audit, ...[...'bde'].map((one) => sender(one, 'Billed')), shop];
  const world = await start(nodes, configWith({ Paid: ['a', 'c'], Billed: ['b'] }));
  await publish(world);
  expect(outcomeOf(world)).toEqual([1, []]);
  await deploy(world, configWith({ Paid: [...later], Billed: ['d', 'e'] }));
  await publish(world, { isRepeat: true });
  expect(outcomeOf(world)).toEqual([1, []]);
});

it('three subscribers replace two, of which one had sent, and only one run was left', async () => {
  const world = await start(
    [idle('c', 'Paid'), ...[...'bdef'].map((one) => sender(one, 'Paid')), shop],
    subscribed('bc'),
  );
  await publish(world);
  await deploy(world, subscribed('def'));
  await publish(world, { isRepeat: true });
  expect(stateOf(world, 'shop')).toBe(2);
});

it("a subscriber leaves, an operator moves the other's subscription to it, and it does not apply a repeat", async () => {
  const world = await start(
    [{ endpoint: 'b', handlers: { Paid() {} } }, counter('c', 'mail', 'Paid')],
    subscribed('bc'),
  );
  await publish(world);
  await deploy(world, subscribed('b'));
  await world.ask({ kind: 'move', types: ['Paid'], from: 'b', to: 'c' });
  await world.advance(20_000);
  await publish(world, { isRepeat: true });
  expect(outcomeOf(world, 'mail')).toEqual([1, []]);
});

it('a command is discarded where two branches meet, and the slower branch does not run it', async () => {
  let isFixed = false;
  const Pay = (command, ctx) => (isFixed ? Count(command, ctx) : JSON.parse(''));
  const meeting = { endpoint: 'd', aggregate: { name: 'shop' }, handlers: { Pay } };
  const world = await start([forwarder('a', 'bc'), forwarder('b', 'd'), meeting], subscribed('e'));
  enqueue(world, 'Pay', 'k');
  await untilFailed(world);
  await world.run(discard(world.ports, OPERATOR, {}));
  isFixed = true;
  await world.startNode(forwarder('c', 'd'));
  await settle(world);
  expect(outcomeOf(world)).toEqual([undefined, []]);
});

it("a client's command goes to subscribers, and its event has the same id", async () => {
  const node = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Paid: Count, Charge: Count } };
  const world = await start([node], configWith({ Paid: ['b'], Charge: ['b'] }));
  await world.send('Charge', 'k', {}, { id: 'x' });
  await settle(world);
  expect(outcomeOf(world)).toEqual([1, []]);
  await publish(world);
  expect(outcomeOf(world)).toEqual([2, []]);
});

/** A node whose handler can be swapped, as by a deploy of its code. */
const changing = (endpoint, now) => {
  const Pay = Object.assign((command, ctx) => Pay.now(command, ctx), { now });
  return { endpoint, handlers: { Pay } };
};
const change = (node, Pay) => (node.handlers.Pay.now = Pay);
const to = (targets) => (_command, ctx) => [...targets].forEach((one) => ctx.forward(one));

it('two branches meet at d, one is parked on its way, and d forwards to e by the time of its retry', async () => {
  const [b, c, d] = [changing('b', to('d')), changing('c', () => JSON.parse('')), changing('d', credit)];
  const world = await start([forwarder('a', 'bc'), b, c, d, sender('e', 'Pay'), shop], subscribed('f'));
  enqueue(world, 'Pay', 'k');
  await untilFailed(world);
  expect(outcomeOf(world)[0]).toBe(1);
  change(c, to('d'));
  change(d, to('e'));
  await retryAll(world);
  await settle(world);
  expect(outcomeOf(world)[0]).toBe(1);
});

it.each(['c forwards to d', 'd replaces c'])(
  'a parked branch is redirected to its gateway, and the change to the branch that has run is: %s',
  async (what) => {
    const [a, b, c] = [changing('a', to('bc')), changing('b', () => JSON.parse('')), changing('c', credit)];
    const world = await start([a, b, c, sender('d', 'Pay'), shop], subscribed('f'));
    enqueue(world, 'Pay', 'k');
    await untilFailed(world);
    expect(outcomeOf(world)[0]).toBe(1);
    change(b, credit);
    if (what === 'c forwards to d') change(c, to('d'));
    if (what === 'd replaces c') change(a, to('bd'));
    await world.run(changeRedirects(world.ports, () => [{ from: 'b', to: 'a' }]));
    await retryAll(world);
    await settle(world);
    expect(outcomeOf(world)).toEqual([1, [expect.stringMatching(/^BroughtBack/)]]);
    // A second run of the gateway would be a further step, to which d is new. The operator sends the branch onward instead.
    if (what === 'd replaces c') await world.run(changeRedirects(world.ports, () => []));
    await retryAll(world);
    await settle(world);
    expect(outcomeOf(world)).toEqual([2, []]);
  },
);
