// A deploy has changed the ways of a message, and its copies also meet a redirect, a long wait, a router's death or each other.
import { changeRedirects } from '../../lib/parking/redirect-store';
import { DAY_MS } from '../../lib/protocol/timing';
import { Count, enqueue, MINUTE_MS, skip } from './kit';
import {
  callsOf,
  configOf,
  counter,
  credit,
  decide,
  deploy,
  errorsOf,
  forwarder,
  idle,
  isSend,
  publish,
  retryAll,
  sender,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const subscribed = (Paid) =>
  configOf('abcdexyz', { Pay: 'a', Count: 'z', Block: 'z' }, { subscriptions: { Paid: [...Paid] } });

describe('two subscribers replace two of which one had sent, and their sends wait behind a failure', () => {
  it.each(['after two days', 'by a redirect'])('one of them is applied when retried %s', async (how) => {
    let isFixed = false;
    const handlers = { Count, Block: () => void (isFixed || JSON.parse('')) };
    const nodes = [
      { endpoint: 'c', handlers: { Paid() {} } },
      ...[...'bde'].map((one) => sender(one, 'Paid')),
      { endpoint: 'z', aggregate: { name: 'shop' }, handlers },
      { endpoint: 'y', aggregate: { name: 'ledger' }, handlers },
    ];
    const world = await start(nodes, subscribed('bc'));
    await publish(world);
    enqueue(world, 'Block', 'k');
    await untilFailed(world);
    await deploy(world, subscribed('de'));
    await publish(world, { isRepeat: true });
    expect([stateOf(world, 'shop'), errorsOf(world).length]).toEqual([1, 3]);
    if (how === 'after two days') {
      await skip(world, 2 * DAY_MS);
      await world.advance(3 * MINUTE_MS);
    }
    if (how === 'by a redirect') await world.run(changeRedirects(world.ports, () => [{ from: 'z', to: 'y' }]));
    isFixed = true;
    await retryAll(world);
    await settle(world);
    expect([stateOf(world, 'shop') + (stateOf(world, 'ledger') ?? 0), errorsOf(world)]).toEqual([2, []]);
  });
});

describe('two branches have met at one sender, and a deploy parts them', () => {
  it.each([
    ['each sends for itself', [sender('b', 'Pay'), sender('c', 'Pay')]],
    ['both get a new sender', [forwarder('b', 'd'), forwarder('c', 'e')]],
  ])("%s, and a sender's repeat changes nothing", async (_name, later) => {
    const senders = [...'xde'].map((one) => sender(one, 'Pay'));
    const nodes = [forwarder('b', 'x'), forwarder('c', 'x'), forwarder('a', 'bc'), ...senders, counter('z', 'shop')];
    const world = await start(nodes, subscribed('y'));
    enqueue(world, 'Pay', 'k', {}, 'x');
    await settle(world);
    expect(stateOf(world, 'shop')).toBe(1);
    for (const node of world.nodes.slice(0, 2)) await node.stop();
    for (const node of later) await world.startNode(node);
    await skip(world, 6 * MINUTE_MS);
    enqueue(world, 'Pay', 'k', {}, 'x');
    await settle(world);
    expect(stateOf(world, 'shop')).toBe(1);
  });
});

it('a subscriber that stays takes over the aggregate of one that ends, and a router dies with the repeat', async () => {
  const nodes = [idle('c', 'Paid'), counter('b', 'shop', 'Paid')];
  const world = await start(nodes, subscribed('bc'));
  await publish(world);
  await deploy(world, subscribed('c'));
  await world.nodes[0].stop();
  await world.startNode(counter('c', 'shop', 'Paid'));
  await skip(world, 6 * MINUTE_MS);
  for (const process of world.routers) world.hold({ process, where: isSend });
  await world.publish('Paid', 'k', {}, { id: 'x' });
  await world.advance(2000);
  for (const router of [...world.routers]) router.crash();
  world.startRouter(1);
  await world.advance(20_000);
  await settle(world);
  expect([stateOf(world, 'shop'), errorsOf(world)]).toEqual([1, [expect.stringMatching(/^PossibleCopy/)]]);
});

it.each([
  ['b', 'c'],
  ['c', 'b'],
])('two branches have met, %s first, and the sender is replaced on the branch of c alone', async (_first, slow) => {
  const senders = [...'xd'].map((one) => sender(one, 'Pay'));
  const nodes = [forwarder('c', 'x'), forwarder('b', 'x'), forwarder('a', 'bc'), ...senders, counter('z', 'shop')];
  const world = await start(nodes, subscribed('y'));
  await world.ask({ kind: 'pause', endpoint: slow });
  await world.advance(3000);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.advance(5000);
  await world.ask({ kind: 'resume', endpoint: slow });
  await settle(world);
  await world.nodes[0].stop();
  await world.startNode(forwarder('c', 'd'));
  await skip(world, 6 * MINUTE_MS);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await settle(world);
  expect([callsOf(world, 'Pay').includes('d'), stateOf(world, 'shop')]).toEqual([true, 1]);
});

describe('a subscriber that applies an event beside one that stands for the earlier run', () => {
  const biller = (endpoint) => ({
    endpoint,
    aggregate: { name: 'billing' },
    handlers: { Paid: (command, ctx) => (Count(command, ctx), credit(command, ctx)) },
  });

  it('has its send applied', async () => {
    const world = await start([idle('c', 'Paid'), ...[...'bde'].map(biller), counter('z', 'shop')], subscribed('bc'));
    await publish(world);
    await deploy(world, subscribed('de'));
    await publish(world, { isRepeat: true });
    await decide(world, { d: 'applied', e: 'new' });
    expect([stateOf(world, 'billing'), errorsOf(world)]).toEqual([2, []]);
    expect(stateOf(world, 'shop')).toBe(2);
  });

  it('has its send applied after an operator has retried it as a possible copy', async () => {
    const world = await start([...[...'bde'].map(biller), counter('z', 'shop')], subscribed('b'));
    await publish(world);
    await deploy(world, subscribed('de'));
    await publish(world, { isRepeat: true });
    expect(errorsOf(world)).toEqual([expect.stringMatching(/^PossibleCopy/)]);
    await retryAll(world);
    await settle(world);
    expect([stateOf(world, 'billing'), errorsOf(world)]).toEqual([2, []]);
    expect(stateOf(world, 'shop')).toBe(2);
  });
});

it.each([['had once handed the event on', ['b', 'c', 'bc']]])(
  'two subscribers replace one that %s, and a repeat is a copy to each',
  async (_name, [first, ...later]) => {
    const world = await start(
      [idle('c', 'Paid'), ...[...'bde'].map((one) => sender(one, 'Paid')), counter('z', 'shop')],
      subscribed(first),
    );
    await deploy(world, ...later.map(subscribed));
    await publish(world);
    expect(stateOf(world, 'shop')).toBe(1);
    await deploy(world, subscribed('cde'));
    await publish(world, { isRepeat: true });
    expect([stateOf(world, 'shop'), errorsOf(world)]).toEqual([1, []]);
  },
);
