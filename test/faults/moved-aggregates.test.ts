// A second copy meets another aggregate than the first did.
import { discard } from '../../lib/admin/discard';
import { Rejected, Unavailable } from '../../lib/node/errors';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, skip } from './kit';
import {
  configOf,
  counter,
  decide,
  deploy,
  errorsOf,
  forwarder,
  idle,
  isDelete,
  isSend,
  publish,
  retryAll,
  settle,
  start,
  stateOf,
} from './small-contexts';

const config = (Pay = 'a') => configOf('abcd', { ...(Pay && { Pay }), Count: 'b', Other: 'a' });
const [before, after] = [counter('a', 'old', 'Pay'), counter('c', 'new', 'Pay')];
const senderOf = (handler) => ({ endpoint: 'b', aggregate: { name: 'b' }, handlers: { Count: handler } });
const outcome = (world) => ({ old: stateOf(world, 'old'), new: stateOf(world, 'new') ?? 0, parked: errorsOf(world) });
const ONCE = { old: 1, new: 0, parked: [] };

/** The sender's node dies before it acknowledges. After `change`, its successor sends the outbox again. */
async function sendTwice(change, { nodes = [before, after], first = config() } = {}) {
  const sender = senderOf((_command, ctx) => ctx.send('Pay', 'k'));
  const world = await start([sender, ...nodes], first);
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Count', 'k');
  await world.until(() => stateOf(world, 'old'));
  world.nodes[0].crash();
  await world.advance(2000);
  await change(world);
  await skip(world, 6 * MINUTE_MS);
  expect(outcome(world)).toEqual(ONCE);
  await world.startNode(sender);
  await world.advance(10_000);
  await settle(world);
  return outcome(world);
}

it('the old endpoint drops its aggregate once the type has left', async () => {
  async function change(world) {
    await deploy(world, config('c'));
    await world.run(world.nodes[1].stop());
    await world.startNode(idle('a', 'Other'));
    await world.advance(8000);
  }
  expect(await sendTwice(change)).toEqual(ONCE);
});

it('the aggregate is renamed at its endpoint', async () => {
  async function change(world) {
    await world.run(world.nodes[1].stop());
    await world.startNode(counter('a', 'new', 'Pay'));
    await world.advance(8000);
  }
  expect(await sendTwice(change, { nodes: [before] })).toEqual(ONCE);
});

it('the type is moved unordered', async () => {
  async function change(world) {
    await world.ask({ kind: 'move', types: ['Pay'], to: 'c', split: true, unordered: true });
    await world.advance(8000);
  }
  expect(await sendTwice(change)).toEqual(ONCE);
});

it('one deploy removes the route, and the next gives it to another aggregate', async () => {
  expect(await sendTwice((world) => deploy(world, config(''), config('c')))).toEqual(ONCE);
});

it('the type goes to a gateway, which forwards to another aggregate', async () => {
  const nodes = [before, after, forwarder('d', 'c')];
  expect(await sendTwice((world) => deploy(world, config('d')), { nodes })).toEqual(ONCE);
});

it('the type had come through a gateway, and goes straight to another aggregate', async () => {
  const nodes = [before, after, forwarder('d', 'a')];
  expect(await sendTwice((world) => deploy(world, config('c')), { nodes, first: config('d') })).toEqual(ONCE);
});

it('packed sends go out again within five minutes, after their type has been rerouted', async () => {
  const sender = senderOf(({ body }, ctx) => range(10).forEach(() => ctx.send('Pay', body.to)));
  const world = await start([sender, before, after], config());
  await world.advance(8000);
  // The node learns that it may pack.
  await world.send('Count', 'warm', { to: 'warm' });
  await settle(world);
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Count', 'k', { to: 'k' });
  await world.until(() => stateOf(world, 'old') === 10);
  world.nodes[0].crash();
  await deploy(world, config('c'));
  await skip(world, MINUTE_MS);
  await world.startNode(sender);
  await world.advance(10_000);
  await settle(world);
  expect(outcome(world)).toEqual({ ...ONCE, old: 10 });
});

it("a dead forwarder's second copy is applied once", async () => {
  const parallel = (to) => ({ ...config(to), forwarding: 'parallel' });
  const world = await start([before, after], parallel('a'));
  const doomed = world.startForwarder();
  world.network.observers.add(({ operation, target }) => {
    if (/send/i.test(operation) && target === world.deployment.laneUrls.a[0]) doomed.crash();
  });
  // As in a sleeping context, the mapping forwards, and hides what it has received for 30 s.
  for (const router of world.routers) await router.stop();
  await world.advance(3000);
  enqueue(world, 'Pay', 'k');
  await world.until(() => stateOf(world, 'old'));
  await world.advance(500);
  expect(world.queue(world.deployment.entryQueueUrl).depth).toBe(1);
  world.startForwarder('next');
  world.startRouter(1);
  await deploy(world, parallel('c'));
  await world.advance(MINUTE_MS);
  await settle(world);
  expect(outcome(world)).toEqual(ONCE);
});

const rename = async (world) => {
  await world.run(world.nodes[0].stop());
  await world.startNode(counter('a', 'new', 'Pay'));
  await world.advance(8000);
};

describe.each([
  ['is renamed', rename],
  ['loses its type to another', (world) => deploy(world, config('c'))],
])('an aggregate %s', (_name, change) => {
  async function changed() {
    const world = await start([before, after], config());
    await world.request('Pay', 'k', {}, { id: 'x' });
    await change(world);
    await skip(world, 6 * MINUTE_MS);
    return world;
  }

  it("a sender's repeat is not applied, and gets the first copy's answer", async () => {
    const world = await changed();
    expect(await world.request('Pay', 'k', {}, { id: 'x' })).toMatchObject({ status: 'handled', value: 1 });
    expect(outcome(world)).toEqual(ONCE);
  });

  it('a cold key costs one more read until the window of ids has passed, and a warm key none', async () => {
    const world = await changed();
    let reads = 0;
    world.network.observers.add(
      ({ operation, target }) => (reads += +(operation === 'get' && target.startsWith('state#'))),
    );
    const readsFor = async (key) => {
      reads = 0;
      await world.request('Pay', key);
      return reads;
    };
    expect([await readsFor('k'), await readsFor('k')]).toEqual([2, 0]);
    await skip(world, 25 * HOUR_MS);
    expect(await readsFor('another')).toBe(1);
  });
});

const pay = (world) => world.send('Pay', 'k', {}, { id: 'x' }).then(() => world.advance(5000));

it("a publisher's repeat is not applied by the subscriber that has taken over", async () => {
  const subscribed = (to) => configOf('ac', {}, { subscriptions: { Paid: [to] } });
  const world = await start([counter('a', 'old', 'Paid'), counter('c', 'new', 'Paid')], subscribed('a'));
  await publish(world);
  await deploy(world, subscribed('c'));
  await publish(world, { isRepeat: true });
  expect(outcome(world)).toEqual(ONCE);
});

describe('a first copy has come through a gateway, and its type is rerouted', () => {
  const heir = (Pay) => ({ ...after, handlers: { Pay } });
  const reject = () => {
    throw new Rejected('it is paid already');
  };

  it.each([
    ['applies', Count],
    ['rejects', reject],
    ['applies and forwards', (command, ctx) => (Count(command, ctx), ctx.forward('b'))],
  ])("a sender's repeat is parked if its handler %s it", async (_name, Pay) => {
    const world = await start([before, heir(Pay), forwarder('d', 'a'), idle('b', 'Pay')], config('d'));
    await pay(world);
    await deploy(world, config('c'));
    await skip(world, 6 * MINUTE_MS);
    await pay(world);
    await decide(world, { c: 'applied' });
    expect(outcome(world)).toEqual(ONCE);
  });

  it('it is not parked at a handler that only forwards it', async () => {
    const world = await start([before, heir((_c, ctx) => ctx.forward('a')), forwarder('d', 'a')], config('d'));
    await pay(world);
    await deploy(world, config('c'));
    await skip(world, 6 * MINUTE_MS);
    await pay(world);
    expect(outcome(world)).toEqual(ONCE);
  });

  it('it waits out an outage, and is not applied after its repeat', async () => {
    let isDown = true;
    function Pay(command, ctx) {
      if (isDown) throw new Unavailable('down');
      Count(command, ctx);
    }
    const world = await start([{ ...before, handlers: { Pay } }, after, forwarder('d', 'a')], config('d'));
    await pay(world);
    await deploy(world, config('c'));
    await world.advance(5 * MINUTE_MS);
    await pay(world);
    isDown = false;
    await world.advance(15_000);
    expect(outcome(world)).toEqual({ old: undefined, new: 1, parked: [] });
  });
});

it('a gateway is bypassed, and the forwarder behind it does not lose a discarded command that is sent again', async () => {
  let isFixed = false;
  const gateway = { ...before, handlers: { Pay: (_command, ctx) => ctx.forward('c') } };
  const Pay = (command, ctx) => (isFixed ? [Count(command, ctx), ctx.forward('b')] : JSON.parse(''));
  const world = await start(
    [gateway, { ...after, handlers: { Pay }, retry: { attempts: 1 } }, idle('b', 'Pay')],
    config(),
  );
  await pay(world);
  await world.run(discard(world.ports, OPERATOR, {}));
  isFixed = true;
  await deploy(world, config('c'));
  await skip(world, 6 * MINUTE_MS);
  await pay(world);
  await decide(world, { c: 'new' });
  expect(outcome(world)).toEqual({ old: undefined, new: 1, parked: [] });
});

it('a repeat is parked at a renamed aggregate whose handler changes the state and forwards', async () => {
  const node = (name) => ({ ...counter('a', name), handlers: { Pay: (c, ctx) => (Count(c, ctx), ctx.forward('b')) } });
  const world = await start([node('old'), idle('b', 'Pay')], config());
  await pay(world);
  await world.run(world.nodes[0].stop());
  await world.startNode(node('new'));
  await skip(world, 6 * MINUTE_MS);
  await pay(world);
  await decide(world, { a: 'applied' });
  expect(outcome(world)).toEqual(ONCE);
});

describe('a type is moved unordered while a first copy waits', () => {
  async function moved() {
    const world = await start([before, after], config());
    await world.ask({ kind: 'pause', endpoint: 'a' });
    await world.advance(3000);
    await pay(world);
    await world.ask({ kind: 'move', types: ['Pay'], to: 'c', split: true, unordered: true });
    await skip(world, 6 * MINUTE_MS);
    return world;
  }
  const resume = (world) => world.ask({ kind: 'resume', endpoint: 'a' }).then(() => settle(world));

  it('its repeat overtakes it', async () => {
    const world = await moved();
    await pay(world);
    await resume(world);
    expect(outcome(world)).toEqual({ old: undefined, new: 1, parked: [] });
  });

  it('it runs after the new node has read the old aggregate, and before its repeat', async () => {
    const world = await moved();
    await world.request('Pay', 'k');
    await world.ask({ kind: 'resume', endpoint: 'a' });
    await world.until(() => stateOf(world, 'old'));
    await pay(world);
    expect(outcome(world)).toEqual({ ...ONCE, new: 1 });
  });
});

it('a repeat that is held after a rename is not applied by the endpoint that it is redirected to', async () => {
  const world = await start([before, after], config());
  await pay(world);
  await world.run(world.nodes[0].stop());
  await world.startNode({
    ...counter('a', 'renamed'),
    handlers: { Pay: () => JSON.parse('') },
    retry: { attempts: 1 },
  });
  await skip(world, 6 * MINUTE_MS);
  await world.send('Pay', 'k');
  await pay(world);
  await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'c' }]));
  await retryAll(world);
  await settle(world);
  expect(outcome(world)).toEqual({ ...ONCE, new: 1 });
});

it.each([
  ['a', rename],
  ['c', (world) => deploy(world, config('c'))],
])("a repeat is parked at a forwarder's successor at %s, which does not forward it", async (endpoint, change) => {
  const old = { ...before, handlers: { Pay: (command, ctx) => (Count(command, ctx), ctx.forward('b')) } };
  const world = await start([old, after, idle('b', 'Pay')], config());
  await pay(world);
  await change(world);
  await skip(world, 6 * MINUTE_MS);
  await pay(world);
  await decide(world, { [endpoint]: 'applied' });
  expect(outcome(world)).toEqual(ONCE);
});

it("a dead node's outbox goes out after a rename, although the leader's clock is minutes behind", async () => {
  const node = (name) => ({ ...counter('a', name), handlers: { Pay: (_command, ctx) => ctx.send('Count', 'k') } });
  const world = await start([node('old'), counter('b', 'shop')], config());
  for (const router of world.routers) router.skew(-5 * MINUTE_MS);
  await world.advance(10_000);
  const sends = world.hold({ process: world.nodes[0], where: isSend });
  await world.send('Pay', 'k');
  await world.until(() => sends.calls.length > 0);
  await world.ask({ kind: 'pause', endpoint: 'a' });
  world.nodes[0].crash();
  await world.startNode(node('new'));
  await world.advance(10_000);
  await world.ask({ kind: 'resume', endpoint: 'a' });
  await settle(world);
  expect([stateOf(world, 'shop'), errorsOf(world)]).toEqual([1, []]);
});
