// Between two copies a fork becomes a forward or a route, or the reverse, or a subscriber loses the one beside it.
import { discard } from '../../lib/admin/discard';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, skip } from './kit';
import {
  callsOf,
  configOf,
  counter,
  deploy,
  errorsOf,
  forwarder,
  idle,
  isSend,
  notesOf,
  publish,
  retryAll,
  settle,
  start,
  stateOf,
} from './small-contexts';

const subscribed = (Paid) => configOf('abcdez', { Pay: 'a', Note: 'z' }, { subscriptions: { Paid: [...Paid] } });
const shop = {
  endpoint: 'z',
  aggregate: { name: 'shop' },
  handlers: { Note: ({ body }, ctx) => (ctx.state = [...(ctx.state ?? []), body]) },
};
const noter = (endpoint, type = 'Pay') => ({
  endpoint,
  handlers: { [type]: (_c, ctx) => ctx.send('Note', 'k', `from ${endpoint}`) },
});
const BOTH = [['from b', 'from c'], []];

it.each([['c']])('a gateway dies halfway through a fork to bc, and its successor forwards to %s', async (later) => {
  const world = await start([forwarder('a', 'bc'), noter('b'), noter('c'), idle('d', 'Pay'), shop], subscribed('e'));
  await world.send('Pay', 'k');
  await world.untilCall({
    process: world.nodes[0],
    where: isSend,
  });
  world.nodes[0].crash();
  await world.advance(3000);
  expect(callsOf(world, 'Pay')).toEqual(['a', 'b']);
  await world.startNode(forwarder('a', later));
  await settle(world);
  expect(callsOf(world, 'Pay')).toContain('c');
  expect(notesOf(world)).toEqual(BOTH);
});

it.each([['b']])('a forward to %s gains the branch c, whose repeat overtakes the first copy at b', async (first) => {
  const b = { ...noter('b'), aggregate: { name: 'billing' } };
  const world = await start([forwarder('a', first), b, noter('c'), idle('d', 'Pay'), shop], subscribed('e'));
  await world.ask({ kind: 'pause', endpoint: 'b' });
  await world.advance(3000);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.advance(5000);
  await world.nodes[0].stop();
  await world.startNode(forwarder('a', `${first}c`));
  await skip(world, 6 * MINUTE_MS);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.advance(20_000);
  expect(notesOf(world)).toEqual([['from c'], []]);
  await world.ask({ kind: 'resume', endpoint: 'b' });
  await settle(world);
  expect(callsOf(world, 'Pay').filter((one) => one === 'b')).toEqual(['b']);
  expect(notesOf(world)).toEqual(BOTH);
});

it.each([['b']])('the subscriber c of bc now gets the event by a forward from %s, and has a repeat', async (front) => {
  const world = await start([idle('b', 'Paid'), counter('c', 'mail', 'Paid')], subscribed('bc'));
  await publish(world);
  expect(stateOf(world, 'mail')).toBe(1);
  await world.nodes[0].stop();
  await world.startNode(forwarder(front, 'c', 'Paid'));
  await deploy(world, subscribed(front));
  await publish(world, { isRepeat: true });
  await settle(world);
  expect([stateOf(world, 'mail'), errorsOf(world)]).toEqual([1, [expect.stringMatching(/^PossibleCopy/)]]);
});

it.each([[['b', 'c', 'bc']]])(
  "after %j, c's copy is discarded, b leaves, and the event is published again",
  async ([first, ...later]) => {
    let isFixed = false;
    const flaky = (command, ctx) => (isFixed ? Count(command, ctx) : JSON.parse(''));
    const c = { ...counter('c', 'shop'), handlers: { Paid: flaky } };
    const world = await start([counter('b', 'shop', 'Paid'), c], subscribed(first));
    await deploy(world, ...later.map(subscribed));
    await publish(world);
    await world.until(() => world.inspect.parked().some(({ status }) => status === 'failed'), 10 * MINUTE_MS);
    await world.run(discard(world.ports, OPERATOR, {}));
    expect(stateOf(world, 'shop')).toBe(1);
    isFixed = true;
    await deploy(world, subscribed('c'));
    await publish(world, { isRepeat: true });
    // The same would be seen if c had taken over b's aggregate.
    expect(errorsOf(world)).toEqual([expect.stringMatching(/^PossibleCopy/)]);
    await retryAll(world);
    await settle(world);
    expect([stateOf(world, 'shop'), errorsOf(world)]).toEqual([2, []]);
  },
);

it("a route to b becomes a fork to bc, whose repeat overtakes the first copy at b: b's send is parked", async () => {
  const b = { ...noter('b'), aggregate: { name: 'billing' } };
  const world = await start([forwarder('a', 'bc'), b, noter('c'), shop], configOf('abcdez', { Pay: 'b', Note: 'z' }));
  let isDown = true;
  const target = world.deployment.entryQueueUrl;
  world.intercept({ process: world.nodes[1], operation: 'send', target, where: () => isDown }, { fails: 'refused' });
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.advance(3000);
  await world.ask({ kind: 'move', types: ['Pay'], to: 'a', split: true, unordered: true });
  await skip(world, 6 * MINUTE_MS);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.advance(10_000);
  isDown = false;
  await settle(world);
  expect(notesOf(world)).toEqual([['from c'], [expect.stringMatching(/^PossibleCopy/)]]);
});
