// An aggregate in the middle of a chain takes a claim, of which the receiver further on never hears.
import { Count, MINUTE_MS, skip } from './kit';
import {
  configOf,
  counter,
  credit,
  decide,
  deploy,
  errorsOf,
  idle,
  isDelete,
  outcomeOf,
  publish,
  retryAll,
  sender,
  settle,
  start,
  stateOf,
} from './small-contexts';

const subscribed = (Paid) =>
  configOf('abcdefz', { Pay: 'a', Count: 'z', Bad: 'z' }, { subscriptions: { Paid: [...Paid] } });
const shop = counter('z', 'shop');
const counting = (endpoint, then, name = 'mid') => ({
  endpoint,
  aggregate: { name },
  handlers: { Paid: (command, ctx) => (Count(command, ctx), then(command, ctx)) },
});
const toF = (_command, ctx) => ctx.forward('f');
const publisher = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: (_c, ctx) => ctx.publish('Paid') } };

/** The publisher dies before it has acknowledged its command, and its successor publishes again after a deploy. */
async function publishAcross(world, later) {
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k');
  await world.advance(3000);
  world.nodes[0].crash();
  await deploy(world, subscribed(later));
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(publisher);
  await settle(world);
}

describe.each([['forwards to a sender', toF]])('a subscriber that %s', (_name, then) => {
  const nodes = [
    publisher,
    ...[...'bde'].map((one) => counting(one, then)),
    idle('c', 'Paid'),
    sender('f', 'Paid'),
    shop,
  ];

  it('applies the event as the second of two replacements, and the send counts', async () => {
    const world = await start(nodes, subscribed('bc'));
    await publishAcross(world, 'de');
    await decide(world, { d: 'applied', e: 'new' });
    expect([stateOf(world, 'mid'), ...outcomeOf(world)]).toEqual([2, 2, []]);
  });

  it('is retried as a possible copy, and the send counts', async () => {
    const world = await start(nodes, subscribed('b'));
    await publishAcross(world, 'de');
    expect(errorsOf(world)).toEqual([expect.stringMatching(/^PossibleCopy/)]);
    await retryAll(world);
    await settle(world);
    expect([stateOf(world, 'mid'), ...outcomeOf(world)]).toEqual([2, 2, []]);
  });
});

it("two replace two, d has b's aggregate at the deploy, and the send of e counts", async () => {
  const nodes = [counting('b', credit), idle('c', 'Paid'), counting('e', credit, 'other'), shop];
  const world = await start(nodes, subscribed('bc'));
  await publish(world);
  await world.startNode(counting('d', credit));
  await world.advance(5000);
  await deploy(world, subscribed('de'));
  await publish(world, { isRepeat: true });
  await settle(world);
  expect([stateOf(world, 'mid'), stateOf(world, 'other'), ...outcomeOf(world)]).toEqual([1, 1, 2, []]);
});

it('two replace two, and then lose their aggregate, and a third copy changes nothing', async () => {
  const nodes = [counting('d', credit), counting('e', credit), counting('b', credit), idle('c', 'Paid'), shop];
  const world = await start(nodes, subscribed('bc'));
  await publish(world);
  await deploy(world, subscribed('de'));
  await publish(world, { isRepeat: true });
  await decide(world, { d: 'applied', e: 'new' });
  expect(outcomeOf(world)).toEqual([2, []]);
  for (const node of world.nodes.slice(0, 2)) node.crash();
  for (const one of 'de') await world.startNode(sender(one, 'Paid'));
  await world.advance(20_000);
  await publish(world, { isRepeat: true });
  await settle(world);
  expect(outcomeOf(world)).toEqual([2, []]);
});

it.each([['the aggregate of d', 'mid']])(
  'two that have both sent are replaced, e has %s, and a repeat adds no send',
  async (_name, name) => {
    const nodes = [
      counting('b', credit),
      sender('c', 'Paid'),
      counting('d', credit),
      counting('e', credit, name),
      shop,
    ];
    const world = await start(nodes, subscribed('bc'));
    await publish(world);
    expect(outcomeOf(world)).toEqual([2, []]);
    await deploy(world, subscribed('de'));
    await publish(world, { isRepeat: true });
    await decide(world, { d: 'applied', e: 'applied' });
    expect(outcomeOf(world)).toEqual([2, []]);
  },
);
