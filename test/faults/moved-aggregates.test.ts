// Laneway's own second copy of a send meets another aggregate than the first did.
import { range } from '../stories/kit';
import { enqueue, MINUTE_MS, skip } from './kit';
import {
  configOf,
  counter,
  deploy,
  errorsOf,
  forwarder,
  idle,
  isDelete,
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
