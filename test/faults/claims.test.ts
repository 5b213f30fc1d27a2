// A deploy changes the ways by which a message comes, so that its second copy must claim the run of its first.
import { discard } from '../../lib/admin/discard';
import { OPERATOR, range } from '../stories/kit';
import { enqueue, MINUTE_MS, skip } from './kit';
import {
  configOf,
  counter,
  deploy,
  errorsOf,
  forwarder,
  isDelete,
  notesOf,
  publish,
  retryAll,
  settle,
  start,
  stateOf,
} from './small-contexts';

const subscribed = (Paid) =>
  configOf('abcdez', { Pay: 'a', Note: 'z', Other: 'z' }, { subscriptions: { Paid: [...Paid] } });
const shop = {
  endpoint: 'z',
  aggregate: { name: 'shop' },
  handlers: { Note: ({ body }, ctx) => (ctx.state = [...(ctx.state ?? []), body]), Other() {} },
};
const notes = (text) => (_command, ctx) => ctx.send('Note', 'k', text);
const relay = (endpoint, text) => ({ endpoint, handlers: { Paid: notes(text) } });

describe('one subscriber becomes two, which send the same type to the same key', () => {
  const relays = [relay('b', 'bill'), relay('d', 'bill'), relay('e', 'mail'), shop];

  it.each([
    ['de', 0],
    ['ed', 0],
    ['ed', 5000],
  ])("a sender's repeat to %s, after %i other commands, changes nothing", async (later, others) => {
    const world = await start(relays, subscribed('b'));
    await publish(world);
    range(others).forEach(() => enqueue(world, 'Other', 'k'));
    await world.untilIdle();
    await deploy(world, subscribed(later));
    await publish(world, { isRepeat: true });
    expect(notesOf(world)).toEqual([['bill'], []]);
  });

  it.each([
    ['discard', (world) => world.run(discard(world.ports, OPERATOR, {})), 1],
    ['retry', retryAll, 2],
  ])(
    'nothing shows which copy of a publisher was first, so one is parked for an operator to %s',
    async (_name, decide, count) => {
      const publisher = {
        endpoint: 'a',
        aggregate: { name: 'a' },
        handlers: { Pay: (_c, ctx) => ctx.publish('Paid') },
      };
      const world = await start([publisher, ...relays], subscribed('b'));
      world.hold({ process: world.nodes[0], where: isDelete });
      await world.send('Pay', 'k');
      await world.advance(3000);
      world.nodes[0].crash();
      await deploy(world, subscribed('ed'));
      await skip(world, 6 * MINUTE_MS);
      await world.startNode(publisher);
      await settle(world);
      expect(notesOf(world)).toEqual([['bill'], [expect.stringMatching(/^PossibleCopy: a deploy has changed/)]]);
      await decide(world);
      await settle(world);
      expect([stateOf(world, 'shop').length, world.inspect.parked()]).toEqual([count, []]);
    },
  );
});

it('a subscriber that has handed an event on, and subscribes again, does not apply its repeat, nor does its heir', async () => {
  const world = await start([counter('b', 'billing', 'Paid'), counter('c', 'mail', 'Paid')], subscribed('b'));
  await publish(world);
  await deploy(world, subscribed('c'), subscribed('bc'));
  await publish(world, { isRepeat: true });
  expect([stateOf(world, 'billing'), stateOf(world, 'mail'), errorsOf(world)]).toEqual([1, undefined, []]);
});

it('a subscriber that has come back shares an aggregate with its heir, and each applies a new event', async () => {
  const world = await start([counter('b', 'shop', 'Paid'), counter('c', 'shop', 'Paid')], subscribed('b'));
  await deploy(world, subscribed('c'), subscribed('bc'));
  await publish(world);
  expect(stateOf(world, 'shop')).toBe(2);
});

it('a repeat is recognised after any number of handovers', async () => {
  const world = await start([counter('b', 'shop', 'Paid'), counter('c', 'shop', 'Paid')], subscribed('b'));
  await publish(world);
  await deploy(world, ...range(4).flatMap(() => ['bc', 'c', 'bc', 'b'].map(subscribed)));
  await publish(world, { isRepeat: true });
  expect(stateOf(world, 'shop')).toBe(1);
});

describe('two branches of a fork meet at one handler', () => {
  const meeting = (name?) => ({ endpoint: 'd', aggregate: name && { name }, handlers: { Pay: notes('met') } });

  it.each([
    ['no aggregate', undefined, undefined],
    ['an aggregate that is renamed', 'old', 'new'],
    ['an aggregate that is removed', 'old', undefined],
  ])('with %s, its send counts once, whichever branch a repeat takes first', async (_name, first, later) => {
    const nodes = [meeting(first), forwarder('a', 'bc'), forwarder('b', 'd'), forwarder('c', 'd'), shop];
    const world = await start(nodes, subscribed('e'));
    const sendWithout = async (endpoint) => {
      await world.ask({ kind: 'pause', endpoint });
      await world.advance(3000);
      enqueue(world, 'Pay', 'k', {}, 'x');
      await world.advance(5000);
      await world.ask({ kind: 'resume', endpoint });
      await settle(world);
    };
    await sendWithout('c');
    await world.nodes[0].stop();
    await world.startNode(meeting(later));
    await skip(world, 6 * MINUTE_MS);
    await sendWithout('b');
    expect(notesOf(world)).toEqual([['met'], []]);
  });
});
