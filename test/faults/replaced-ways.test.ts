// A deploy replaces several subscribers between two copies, and only some of them had sent.
import { changeRedirects } from '../../lib/parking/redirect-store';
import { enqueue } from './kit';
import {
  callsOf,
  configOf,
  counter,
  deploy,
  idle,
  outcomeOf,
  publish,
  retryAll,
  sender,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const configWith = (subscriptions, names = 'abcdefgpqrsz') =>
  configOf(names, { Count: 'z', Noise: 'z' }, { subscriptions });
const subscribed = (Paid, names?) => configWith({ Paid: [...Paid] }, names);
const shop = { ...counter('z', 'shop'), handlers: { ...counter('z', 'shop').handlers, Noise() {} } };

/** How often the shop has counted once an operator has retried whatever is parked as a possible copy, and how many those were. */
async function retryPossibleCopies(world) {
  let retried = 0;
  for (let parked = world.inspect.parked(); parked.length > 0; parked = world.inspect.parked(), retried++) {
    expect(parked[0].error).toMatch(/^PossibleCopy/);
    await retryAll(world);
    await settle(world);
  }
  return { count: stateOf(world, 'shop'), retried };
}

it.each([300])('three subscribers replace three, of which one had sent, at a key with %i earlier ids', async (ids) => {
  const world = await start([sender('b', 'Paid'), idle('c', 'Paid'), idle('g', 'Paid'), shop], subscribed('bcg'));
  for (let n = 0; n < ids; n++) enqueue(world, 'Noise', 'k');
  await settle(world);
  await publish(world);
  await deploy(world, subscribed('def'));
  await publish(world, { isRepeat: true });
  for (const endpoint of 'def') {
    await world.startNode(sender(endpoint, 'Paid'));
    await world.advance(20_000);
  }
  expect(callsOf(world, 'Paid').toSorted()).toEqual([...'bcdefg']);
  expect(await retryPossibleCopies(world)).toEqual({ count: 3, retried: 1 });
});

it('two levels of two subscribers are replaced, and only one of the four ways had sent', async () => {
  const publisher = (endpoint) => ({ endpoint, handlers: { Paid: (_c, ctx) => ctx.publish('Billed', {}) } });
  const billed = [sender('p', 'Billed'), idle('q', 'Billed'), sender('r', 'Billed'), sender('s', 'Billed')];
  const nodes = [...[...'bde'].map(publisher), idle('c', 'Paid'), ...billed, shop];
  const world = await start(nodes, configWith({ Paid: ['b', 'c'], Billed: ['p', 'q'] }));
  await publish(world);
  await deploy(world, configWith({ Paid: ['d', 'e'], Billed: ['r', 's'] }));
  await publish(world, { isRepeat: true });
  expect(callsOf(world, 'Billed').toSorted()).toEqual([...'pqrrss']);
  expect((await retryPossibleCopies(world)).count).toBe(4);
});

it.each(['redirected'])("a copy that stands for b's run is %s, and its sibling still counts", async (how) => {
  let isFixed = false;
  const Noise = () => (isFixed ? undefined : JSON.parse(''));
  const [atZ, atS] = [counter('z', 'shop'), counter('s', 'other')].map((node) => ({
    ...node,
    handlers: { ...node.handlers, Noise },
  }));
  const world = await start([sender('b', 'Paid'), idle('c', 'Paid'), sender('d', 'Paid'), atZ, atS], subscribed('bc'));
  await publish(world);
  enqueue(world, 'Noise', 'k');
  await untilFailed(world);
  await deploy(world, subscribed('de'));
  await publish(world, { isRepeat: true });
  expect(world.inspect.parked().length).toBe(2);
  isFixed = true;
  if (how === 'redirected') await world.run(changeRedirects(world.ports, () => [{ from: 'z', to: 's' }]));
  await retryAll(world);
  await world.advance(20_000);
  expect([...outcomeOf(world), stateOf(world, 'other')]).toEqual([1, [], undefined]);
  await world.startNode(sender('e', 'Paid'));
  await world.advance(30_000);
  expect(callsOf(world, 'Paid').toSorted()).toEqual([...'bcde']);
  expect(outcomeOf(world)).toEqual([2, []]);
});

it.each([300])('two subscribers replace two that had both run, at a key with %i ids', async (ids) => {
  const world = await start([...[...'bcde'].map((one) => sender(one, 'Paid')), shop], subscribed('bc'));
  await publish(world);
  for (let n = 0; n < ids; n++) enqueue(world, 'Noise', 'k');
  await settle(world);
  await deploy(world, subscribed('de'));
  await publish(world, { isRepeat: true });
  await publish(world, { isRepeat: true });
  expect(outcomeOf(world)).toEqual([2, []]);
});

it.each([
  ['had sent', sender, []],
  ['had not sent', idle, [expect.stringMatching(/^PossibleCopy/)]],
])('bc become de, where c %s, and e then becomes f and g, which add nothing', async (_had, atC, parked) => {
  const world = await start(
    [atC('c', 'Paid'), ...[...'bdfg'].map((one) => sender(one, 'Paid')), shop],
    subscribed('bc'),
  );
  await publish(world);
  await deploy(world, subscribed('de'));
  await publish(world, { isRepeat: true });
  await world.startNode(sender('e', 'Paid'));
  await world.advance(20_000);
  expect(outcomeOf(world)).toEqual([2, []]);
  await deploy(world, subscribed('dfg'));
  await publish(world, { isRepeat: true });
  expect(outcomeOf(world)).toEqual([2, parked]);
});
