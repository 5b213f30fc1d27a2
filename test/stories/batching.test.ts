import { Delays } from '../faults/kit';
import { startWorld } from '../model/world';
import { configWith, keysOf, PLAIN, range, steadyTraffic, story, text } from './kit';

/** A command for each key has waited five seconds when a router starts. */
async function backlog(keys, { lanes = 16, body = '{}' } = {}) {
  const world = await startWorld({ config: configWith({ endpoints: { a: { lanes } } }), routers: 0, latencyMs: 40 });
  const entry = world.queue(world.deployment.entryQueueUrl);
  for (const group of keys) entry.send([{ body, group, deduplicationId: '1', attributes: { type: text('Work') } }]);
  await world.advance(5000);
  world.startRouter(1);
  return { world, entry, inHand: () => entry.peek().filter(({ receiveCount }) => receiveCount > 0).length };
}

describe('when the router meets a backlog', () => {
  it('fills its batches, also for many lanes', async () => {
    const { world, entry } = await backlog(keysOf(10_000), { lanes: 100 });
    await world.until(() => entry.depth === 0);
    expect(10_000 / world.meter.total({ operation: 'send' }).requests).toBeGreaterThan(8);
  });

  it('does not keep the last commands waiting for batches that cannot fill', async () => {
    const { world, entry, inHand } = await backlog(keysOf(200));
    await world.until(() => inHand() === entry.depth);
    expect(await world.until(() => entry.depth === 0)).toBeLessThan(200);
  });

  it.each([100_000, 1_000_000])('holds only a few megabytes of commands of %i bytes', async (bytes) => {
    const { world, entry, inHand } = await backlog(keysOf(100), { body: 'x'.repeat(bytes) });
    // The first receive cannot know their size.
    await world.until(() => entry.depth <= 90);
    let most = 0;
    await world.until(() => ((most = Math.max(most, inHand())), entry.depth === 0));
    expect(most * bytes).toBeLessThanOrEqual(8_000_000);
  });
});

describe('at a steady 200 commands a second', () => {
  async function steady(handlers = {}) {
    const world = await story([{ handlers: { ...PLAIN.handlers, ...handlers } }], { latencyMs: 8, recordCalls: false });
    await steadyTraffic(world, keysOf(1000), { everyMs: 5 });
    await world.advance(1000);
    world.meter.reset();
    return world;
  }

  it('deletes of quiet keys fill their batches', async () => {
    const world = await steady();
    await world.advance(2000);
    const deletes = (target) => world.meter.total({ operation: 'delete', target }).requests / 400;
    expect(deletes(/entry/)).toBeLessThan(0.15);
    expect(deletes(/lane/)).toBeLessThan(0.3);
  });

  it("a busy key's commands wait for no such delete", async () => {
    const delays = new Delays();
    const world = await steady({ Busy: delays.called });
    for (let left = 40; left > 0; left--) await world.advance(40).then(() => delays.send(world, 'Busy', 'busy'));
    await world.advance(200);
    expect(delays.percentileMs(0.9)).toBeLessThan(25);
  });

  it("nor does a new key's second request", async () => {
    const world = await steady();
    for (const key of range(10).map((n) => `new-${n}`)) {
      await world.request('Work', key);
      await world.withClient((client) => client.request('Work', key), 60);
    }
  });
});
