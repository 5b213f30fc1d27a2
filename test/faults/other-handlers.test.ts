// Two handlers can fill one place among a command's sends. Each note names its sender, so the shop shows which is lost or doubled.
import { discard } from '../../lib/admin/discard';
import { OPERATOR } from '../stories/kit';
import { enqueue, MINUTE_MS, skip } from './kit';
import { configOf, decide, deploy, forwarder, notesOf, publish, settle, start, untilFailed } from './small-contexts';

const config = (Pay, Paid = 'e') => configOf('abcdez', { Pay, Note: 'z' }, { subscriptions: { Paid: [...Paid] } });
const shop = {
  endpoint: 'z',
  aggregate: { name: 'shop' },
  handlers: { Note: ({ body }, ctx) => (ctx.state = [...(ctx.state ?? []), body]) },
};

/** A handler with no aggregate. It sends each of its notes, and then forwards to `next`. */
function writer(endpoint, notes, { next = '', type = 'Pay', isBroken = () => false } = {}) {
  function handler(_command, ctx) {
    if (isBroken()) throw new Error('broken');
    for (const note of notes) ctx.send('Note', 'k', typeof note === 'function' ? note() : note);
    [...next].forEach(ctx.forward);
  }
  return { endpoint, handlers: { [type]: handler }, retry: { attempts: 1 } };
}

async function pay(world, { isRepeat = false } = {}) {
  if (isRepeat) await skip(world, 6 * MINUTE_MS);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await settle(world);
}

async function paused(world, endpoint, action) {
  await world.ask({ kind: 'pause', endpoint });
  await world.advance(3000);
  await action();
  await world.advance(5000);
  await world.ask({ kind: 'resume', endpoint });
  await settle(world);
}

describe('two branches meet at d, and only b has sent alike on the way', () => {
  const meet = async (notes, last) => {
    const nodes = [forwarder('a', 'bc'), writer('b', ['fee'], { next: 'd' }), forwarder('c', 'd'), writer('d', notes)];
    const world = await start([...nodes, shop], config('a'));
    await paused(world, last, () => enqueue(world, 'Pay', 'k', {}, 'x'));
    return notesOf(world);
  };

  it.each(['b', 'c'])("d's sends count once if the branch of %s comes last", async (last) => {
    expect(await meet(['bill', 'mail'], last)).toEqual([['bill', 'fee', 'mail'], []]);
  });

  it.each(['b', 'c'])('so they do if their bodies differ from call to call, with %s last', async (last) => {
    let calls = 0;
    expect(await meet([() => `bill ${++calls}`], last)).toEqual([['bill 1', 'fee'], []]);
  });
});

describe('a forwarder that sends alike is skipped', () => {
  it('a repeat adds nothing to a first copy that has come through', async () => {
    const world = await start([writer('a', ['fee'], { next: 'b' }), writer('b', ['bill']), shop], config('a'));
    await pay(world);
    await deploy(world, config('b'));
    await pay(world, { isRepeat: true });
    expect(notesOf(world)).toEqual([['bill', 'fee'], []]);
  });

  it.each([
    ['the shop', []],
    ['a relay with no aggregate', [{}]],
    ['a relay with an aggregate', [{ aggregate: { name: 'relay' } }]],
  ])('a discarded command is sent again, and its send to %s is parked and not lost', async (_name, relays) => {
    let isBroken = true;
    const relay = (more) => ({
      endpoint: 'c',
      handlers: { Note: ({ body }, ctx) => ctx.send('Pass', 'k', body) },
      ...more,
    });
    const routed = (Pay) => (relays.length > 0 ? configOf('abcz', { Pay, Note: 'c', Pass: 'z' }) : config(Pay));
    const nodes = [writer('a', ['fee'], { next: 'b' }), writer('b', ['bill'], { isBroken: () => isBroken })];
    const receiver = { ...shop, handlers: { ...shop.handlers, Pass: shop.handlers.Note } };
    const world = await start([...nodes, ...relays.map(relay), receiver], routed('a'));
    await pay(world);
    await untilFailed(world);
    await world.run(discard(world.ports, OPERATOR, {}));
    isBroken = false;
    await deploy(world, routed('b'));
    await pay(world, { isRepeat: true });
    await decide(world, { [relays[0]?.aggregate ? 'c' : 'z']: 'new' });
    await pay(world, { isRepeat: true });
    expect(notesOf(world)).toEqual([['bill', 'fee'], []]);
  });
});

it("a forwarder that sends alike is put in front, and a repeat does not double the next handler's send", async () => {
  const world = await start([writer('a', ['fee'], { next: 'b' }), writer('b', ['bill']), shop], config('b'));
  await pay(world);
  await deploy(world, config('a'));
  await pay(world, { isRepeat: true });
  await decide(world, { z: 'new' });
  expect(notesOf(world)).toEqual([['bill', 'fee'], []]);
});

it('a handler that moves, and sends another body each time, is not parked', async () => {
  let calls = 0;
  const stamped = [() => `bill ${++calls}`];
  const world = await start([writer('a', stamped), writer('b', stamped), shop], config('a'));
  await pay(world);
  await deploy(world, config('b'));
  await pay(world, { isRepeat: true });
  expect([calls, ...notesOf(world)]).toEqual([2, ['bill 1'], []]);
});

it.each([
  ['d', {}],
  ['e', { z: 'new' }],
])('d and e replace b and c, of which only b had sent, and the send of %s comes first', async (first, verdicts) => {
  const subscriber = (endpoint, note, isBroken?) => writer(endpoint, [note], { type: 'Paid', isBroken });
  const old = [subscriber('b', 'bill'), subscriber('c', 'mail', () => true)];
  const world = await start([...old, subscriber('d', 'bill'), subscriber('e', 'mail'), shop], config('a', 'bc'));
  await publish(world);
  await world.run(discard(world.ports, OPERATOR, {}));
  await deploy(world, config('a', 'de'));
  await paused(world, first === 'd' ? 'e' : 'd', () => publish(world, { isRepeat: true }));
  await decide(world, verdicts);
  expect(notesOf(world)).toEqual([['bill', 'mail'], []]);
});
