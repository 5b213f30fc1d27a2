// A forwarded command fails at its destination, and a retry brings it back to a handler that has forwarded it.
import { discard } from '../../lib/admin/discard';
import { listRedirects } from '../../lib/admin/redirects';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { Rejected } from '../../lib/node';
import { OPERATOR } from '../stories/kit';
import { Count, HOUR_MS, skip } from './kit';
import {
  configOf,
  counter,
  credit,
  deploy,
  errorsOf,
  forwarder,
  isSend,
  retryAll,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const Fail = () => JSON.parse('');
const nodeOf = (endpoint, name, Pay) => ({ endpoint, aggregate: name && { name }, handlers: { Pay } });
const kindsOf = (world) => errorsOf(world).map((error) => error.split(':')[0]);
const countsOf = (world) => [...['order', 'shop', 'ledger'].map((name) => stateOf(world, name)), ...kindsOf(world)];

/** The command is routed to `a`, and fails somewhere. `d` is where it should end. */
async function untilParked(nodes, paused) {
  const all = [...nodes, counter('d', 'ledger', 'Pay'), counter('z', 'shop')];
  const world = await start(all, configOf(all.map(({ endpoint }) => endpoint).join(''), { Pay: 'a', Count: 'z' }));
  if (paused) await world.ask({ kind: 'pause', endpoint: paused }).then(() => world.advance(10_000));
  await world.request('Pay', 'k', {}, { id: 'x', timeoutMs: 500 });
  await untilFailed(world);
  return world;
}

async function retryAt(world, from, to) {
  await world.run(changeRedirects(world.ports, () => [{ from, to }]));
  await retryAll(world);
  await world.advance(40_000);
  await settle(world);
}

/** What a handler that has forwarded the command to `c` does once that is known to be broken. */
const MENDED = {
  'forwards it elsewhere': (work) => (command, ctx) => (work(command, ctx), ctx.forward('d')),
  'finishes it': (work) => work,
  'rejects it': () => () => {
    throw new Rejected('this order has been placed already');
  },
  'drops it': () => () => {},
};

describe.each([
  ['the same endpoint', 'a', false],
  ['the endpoint that it has been moved to', 'b', true],
])('back to a forwarder at %s', (_where, at, isMoved) => {
  it.each([
    ...Object.keys(MENDED).map((how) => [how, 'order']),
    ['forwards it elsewhere', undefined],
    ['finishes it', undefined],
  ])('which %s: it is parked, and a redirect onward applies nothing twice (aggregate: %s)', async (how, name) => {
    const work = (command, ctx) => (name && Count(command, ctx), credit(command, ctx));
    let Pay = (command, ctx) => (work(command, ctx), ctx.forward('c'));
    const twins = [...'ab'].map((endpoint) => nodeOf(endpoint, name, (command, ctx) => Pay(command, ctx)));
    const world = await untilParked([...twins, nodeOf('c', undefined, Fail)]);
    Pay = MENDED[how](work);
    if (isMoved) await world.ask({ kind: 'move', types: ['Pay'], to: 'b' });
    await retryAt(world, 'c', at);
    expect(countsOf(world)).toEqual([name && 1, 1, undefined, 'BroughtBack']);
    await retryAt(world, 'c', 'd');
    expect(countsOf(world)).toEqual([name && 1, 1, 1]);
    expect(await world.withClient((client) => client.result('k', 'x'))).toMatchObject({ status: 'handled' });
  });
});

it('a twin of a forwarder in the middle of its way is asked about too', async () => {
  const passingTo = (to) => (command, ctx) => (Count(command, ctx), ctx.forward(to));
  const twins = [nodeOf('b', 'order', passingTo('c')), nodeOf('e', 'order', passingTo('d'))];
  const world = await untilParked([forwarder('a', 'b'), ...twins, nodeOf('c', undefined, Fail)]);
  await retryAt(world, 'c', 'e');
  expect(countsOf(world)).toEqual([1, undefined, undefined, 'BroughtBack']);
});

it.each([undefined, 'gate'])('so is a forwarder behind a gateway that it is brought back to (%s)', async (name) => {
  const gateway = nodeOf('a', name, (_command, ctx) => ctx.forward('b'));
  const b = nodeOf('b', 'order', (command, ctx) => (Count(command, ctx), ctx.forward('c')));
  const world = await untilParked([gateway, b, nodeOf('c', undefined, Fail)]);
  await retryAt(world, 'c', 'a');
  expect(countsOf(world)).toEqual([1, undefined, undefined, 'BroughtBack']);
});

it.each(['order', undefined])('a handler that has only failed runs in full after two redirects (%s)', async (name) => {
  let isBroken = true;
  const b = nodeOf('b', name, (command, ctx) => {
    if (isBroken) Fail();
    if (name) Count(command, ctx);
    credit(command, ctx);
    ctx.forward('d');
  });
  const world = await untilParked([forwarder('a', 'b'), b]);
  await retryAt(world, 'b', 'a');
  isBroken = false;
  await retryAt(world, 'b', 'a');
  expect(countsOf(world)).toEqual([name && 1, 1, 1]);
});

it('a gateway that has only read its state applies the command itself, unasked', async () => {
  let hasMoved = true;
  const a = nodeOf('a', 'order', (command, ctx) => (!ctx.state && hasMoved ? ctx.forward('b') : Count(command, ctx)));
  const world = await untilParked([a, nodeOf('b', 'order', Fail)]);
  hasMoved = false;
  await retryAt(world, 'b', 'a');
  expect(countsOf(world)).toEqual([1, undefined, undefined]);
});

it.each(['a', 'b'])('a further step counts once it is retried, after a redirect to %s', async (to) => {
  let checker = 'c';
  const a = nodeOf('a', 'order', (command, ctx) => {
    credit(command, ctx);
    ctx.forward(Count(command, ctx) === 1 ? 'b' : 'd');
  });
  const b = nodeOf('b', undefined, (_command, ctx) => ctx.forward(checker));
  const world = await untilParked([a, b, nodeOf('c', undefined, Fail), forwarder('e', 'a')]);
  checker = 'e';
  await retryAt(world, 'c', to);
  expect(countsOf(world)).toEqual([1, 1, undefined, 'BroughtBack']);
  await retryAt(world, 'c', to);
  expect(countsOf(world)).toEqual([2, 2, 1]);
  await skip(world, HOUR_MS);
  await world.send('Pay', 'k', {}, { id: 'x' });
  await settle(world);
  expect(countsOf(world)).toEqual([2, 2, 1]);
});

it("a branch that is redirected to its forker does not use up the other branch's return", async () => {
  const a = nodeOf('a', 'order', (command, ctx) => {
    credit(command, ctx);
    for (const to of Count(command, ctx) === 1 ? 'bc' : 'd') ctx.forward(to);
  });
  let isHeld = true;
  const c = nodeOf('c', undefined, async (_command, ctx, process) => {
    while (isHeld && !ctx.signal.aborted) await process.sleep(500);
    ctx.forward('a');
  });
  const world = await untilParked([a, nodeOf('b', undefined, Fail), c, nodeOf('e', undefined, () => {})]);
  await world.run(changeRedirects(world.ports, () => [{ from: 'b', to: 'a' }]));
  await retryAll(world);
  await world.until(() => kindsOf(world).includes('BroughtBack'));
  await world.run(changeRedirects(world.ports, () => [{ from: 'b', to: 'e' }]));
  await retryAll(world);
  await world.until(() => errorsOf(world).length === 0);
  isHeld = false;
  await settle(world);
  expect(countsOf(world)).toEqual([2, 2, 1]);
});

it('the redirect onward does not take a new command past its forwarders', async () => {
  let next = 'c';
  const b = nodeOf('b', 'order', (command, ctx) => (Count(command, ctx), ctx.forward(next)));
  const world = await untilParked([forwarder('a', 'b'), b, nodeOf('c', undefined, Fail)]);
  await world.send('Pay', 'k', {}, { id: 'waits behind it' });
  await settle(world);
  next = 'd';
  await retryAt(world, 'c', 'a');
  await world.send('Pay', 'k', {}, { id: 'new' });
  await settle(world);
  await retryAt(world, 'c', 'd');
  expect(countsOf(world)).toEqual([3, undefined, 3]);
});

it('so is another gateway that leads back to a forwarder', async () => {
  const b = nodeOf('b', 'order', (command, ctx) => (Count(command, ctx), ctx.forward('c')));
  const world = await untilParked([forwarder('a', 'b'), forwarder('e', 'b'), b, nodeOf('c', undefined, Fail)]);
  await retryAt(world, 'c', 'e');
  expect(countsOf(world)).toEqual([1, undefined, undefined, 'BroughtBack']);
});

it('it is asked about again once it has failed elsewhere', async () => {
  const a = nodeOf('a', 'order', (command, ctx) => (Count(command, ctx), ctx.forward('c')));
  const world = await untilParked([a, nodeOf('c', undefined, Fail), nodeOf('e', undefined, Fail)]);
  for (const to of 'aea') await retryAt(world, 'c', to);
  expect(countsOf(world)).toEqual([1, undefined, undefined, 'BroughtBack']);
});

it('it is asked about although its forwarder has another aggregate by now', async () => {
  const a = (name, to) => nodeOf('a', name, (command, ctx) => (Count(command, ctx), ctx.forward(to)));
  const world = await untilParked([a('former', 'c'), nodeOf('c', undefined, Fail)]);
  await world.nodes[0].stop();
  await world.startNode(a('order', 'd'));
  await retryAt(world, 'c', 'a');
  expect(countsOf(world)).toEqual([undefined, undefined, undefined, 'BroughtBack']);
});

describe('its destination has been removed', () => {
  /** The forward reaches the router only once `c` is gone. */
  async function untilUnroutable(work) {
    let next = 'c';
    const a = nodeOf('a', 'order', (command, ctx) => (work(command, ctx), ctx.forward(next)));
    const types = { Pay: 'a', Count: 'z' };
    const world = await start([a, counter('d', 'ledger', 'Pay'), counter('z', 'shop')], configOf('acdz', types));
    const forward = world.hold({ process: world.nodes[0], where: isSend });
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.until(() => forward.calls.length);
    await deploy(world, configOf('adz', types));
    next = 'd';
    forward.release();
    await untilFailed(world);
    return world;
  }

  it('a forwarder that has changed its state does not get it again, and a redirect takes it onward', async () => {
    const world = await untilUnroutable(Count);
    for (const [from, to] of ['zd', 'ca']) {
      await retryAt(world, from, to);
      expect(countsOf(world)).toEqual([1, undefined, undefined, 'Unroutable']);
    }
    expect(await world.run(listRedirects(world.ports))).toMatchObject([{ from: 'c', parked: 1, removable: false }]);
    await retryAt(world, 'c', 'd');
    expect(countsOf(world)).toEqual([1, undefined, 1]);
  });

  it('one that has only passed it on chooses again', async () => {
    const world = await untilUnroutable(() => {});
    await retryAt(world, 'z', 'd');
    expect(countsOf(world)).toEqual([undefined, undefined, 1]);
  });
});

describe('one branch of a fork', () => {
  const forker = (name, ways) => nodeOf('a', name, (_command, ctx) => [...ways()].forEach((to) => ctx.forward(to)));
  const broken = nodeOf('c', undefined, Fail);

  it('sends beside its sibling from an endpoint to which its type has been routed since', async () => {
    const senders = [...'be'].map((endpoint) => nodeOf(endpoint, undefined, credit));
    const world = await untilParked([forwarder('a', 'bc'), broken, ...senders]);
    await deploy(world, configOf('acbedz', { Pay: 'e', Count: 'z' }));
    await retryAt(world, 'c', 'e');
    expect(countsOf(world)).toEqual([undefined, 1, undefined, 'BroughtBack']);
    await retryAt(world, 'c', 'e');
    expect(countsOf(world)).toEqual([undefined, 2, undefined]);
  });

  it("is not taken for a repeat by a forker that shares its sibling's aggregate", async () => {
    const world = await untilParked([forker('order', () => 'bc'), counter('b', 'order', 'Pay'), broken]);
    await retryAt(world, 'c', 'a');
    expect(countsOf(world)).toEqual([1, undefined, undefined, 'BroughtBack']);
    await retryAt(world, 'c', 'd');
    expect(countsOf(world)).toEqual([1, undefined, 1]);
  });

  it('is discarded alone after it has gone back through its forker', async () => {
    let ways = 'dc';
    const world = await untilParked([forker(undefined, () => ways), broken, nodeOf('e', undefined, Fail)], 'd');
    ways = 'e';
    await world.run(changeRedirects(world.ports, () => [{ from: 'c', to: 'a' }]));
    for (const error of ['BroughtBack', 'SyntaxError']) {
      await retryAll(world);
      await world.advance(40_000);
      expect(kindsOf(world)).toEqual([error]);
    }
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
    await skip(world, HOUR_MS);
    await world.ask({ kind: 'resume', endpoint: 'd' });
    await world.advance(20_000);
    expect(countsOf(world)).toEqual([undefined, undefined, 1]);
  });
});
