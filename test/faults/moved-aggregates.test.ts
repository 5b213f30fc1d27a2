// Laneway's own second copy comes after a deploy has routed its type to another aggregate.
import { enqueue, MINUTE_MS, skip } from './kit';
import { configOf, counter, deploy, errorsOf, isDelete, settle, start, stateOf } from './small-contexts';

const config = (Pay = 'a') => configOf('abc', { Pay, Count: 'b' });

describe('a type goes to an endpoint with another aggregate', () => {
  const nodes = [counter('a', 'old', 'Pay'), counter('c', 'new', 'Pay')];
  const total = (world) => (stateOf(world, 'old') ?? 0) + (stateOf(world, 'new') ?? 0);

  it("a dead forwarder's second copy is applied once", async () => {
    const parallel = (to) => ({ ...config(to), forwarding: 'parallel' });
    const world = await start(nodes, parallel('a'));
    const forwarder = world.startForwarder();
    world.network.observers.add(({ operation, target }) => {
      if (/send/i.test(operation) && target === world.deployment.laneUrls.a[0]) forwarder.crash();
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
    expect([total(world), errorsOf(world)]).toEqual([1, []]);
  });

  it("a send that a dead node's successor makes again is applied once", async () => {
    const sender = { endpoint: 'b', aggregate: { name: 'b' }, handlers: { Count: (_c, ctx) => ctx.send('Pay', 'k') } };
    const world = await start([sender, ...nodes], config());
    world.hold({ process: world.nodes[0], where: isDelete });
    await world.send('Count', 'k');
    await world.until(() => stateOf(world, 'old'));
    world.nodes[0].crash();
    await deploy(world, config('c'));
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(sender);
    await settle(world);
    expect([total(world), errorsOf(world)]).toEqual([1, []]);
  });
});
