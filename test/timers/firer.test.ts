import { Ingress } from '../../lib/messaging/ingress';
import { fireDue, POLL_MS } from '../../lib/timers/firer';
import { earliestDueAt } from '../../lib/timers/store';
import { HOUR_MS, MINUTE_MS } from '../faults/kit';
import { keysOf } from '../stories/kit';
import { CLOCK, set, timerWorld } from './kit';
import { burst, idleCost, lateness, storeTimers } from './measures';

describe('the leader', () => {
  it.each(['leader', 'parallel'])(
    'fires timers at most 250 ms late, and none early, with %s forwarding',
    async (mode) => {
      const { leastMs, p99Ms } = await lateness(mode, { count: 150, perSecond: 10 });
      expect(leastMs).toBeGreaterThanOrEqual(0);
      expect(p99Ms).toBeLessThanOrEqual(250);
    },
  );

  it('reads as much for 2,000 pending timers as for 200, and under a request a second', async () => {
    const [few, many] = [await idleCost(200), await idleCost(2000)];
    expect(many).toEqual(few);
    expect(many.requests).toBeLessThan(60);
  });

  it('fires a burst with no call throttled, while other keys go on', async () => {
    const { throttled, othersP99Ms } = await burst(1500, { tableWriteUnits: 2600 });
    expect(throttled).toBe(0);
    expect(othersP99Ms).toBeLessThan(250);
  });

  it('goes by its own clock, also when that jumps', async () => {
    const world = await timerWorld();
    for (const router of world.routers) router.skew(-30_000);
    const at = world.wall() + 1000;
    await world.perform('key', set('behind', { at }), set('jumped', { at: at + HOUR_MS }));
    await world.until(() => world.rung().length === 1);
    expect(Math.floor((world.rings()[0] - at) / 1000)).toBe(30);
    for (const router of world.routers) router.skew(HOUR_MS);
    await world.until(() => world.rung().length === 2, POLL_MS);
  });

  it('finds a timer by polling when the notice of it is lost', async () => {
    const world = await timerWorld([CLOCK], { config: { forwarding: 'parallel' } });
    const forwarder = world.startForwarder();
    forwarder.partition('SNS', 'blackhole');
    await world.send('Ring', 'key', { label: 'delayed' }, { afterMs: 100 });
    await world.send('Ring', 'key', { label: 'next' });
    await world.until(() => world.rung().length > 0, 1000);
    await world.until(() => world.rung().length === 2, POLL_MS);
  });

  it('hears of a flood of timers in a few notices', async () => {
    const world = await timerWorld([CLOCK], { config: { forwarding: 'parallel' } });
    world.startForwarder();
    await world.withClient((client) =>
      Promise.all(keysOf(200).map((key) => client.send('Ring', key, {}, { afterMs: 5000 }))),
    );
    await world.until(() => world.rings().length === 200, 7000);
    expect(world.meter.total({ process: 'forwarder', operation: 'publish' }).requests).toBeLessThan(4);
  });

  it('reports for how long a timer has been overdue, from when it was set', async () => {
    const world = await timerWorld();
    const reports = [];
    for (const router of world.routers) await router.stop();
    world.startRouter(1, { onReport: ({ overdueTimerMs }) => reports.push(overdueTimerMs) });
    await world.advance(MINUTE_MS / 2);
    expect(new Set(reports)).toEqual(new Set([undefined]));
    const recover = world.intercept({ operation: 'deleteItem', target: 'due#' }, { fails: 'refused' });
    await world.send('Do', 'key', { calls: [set('past', { at: 0 }), set('far', { afterMs: HOUR_MS })] });
    await world.advance(MINUTE_MS);
    expect(reports.at(-1)).toBeGreaterThan(MINUTE_MS / 2);
    expect(reports.at(-1)).toBeLessThan(MINUTE_MS);
    recover();
    await world.advance(MINUTE_MS / 2);
    expect([reports.at(-1), world.rung()]).toEqual([0, ['past']]);
  });
});

it('with no leader, one call gives the earliest time, and one fires all that is due', async () => {
  const world = await timerWorld([], { routers: 0 });
  const { ports } = world;
  expect(await world.run(earliestDueAt(ports))).toBeUndefined();
  await storeTimers(world, 400, (n) => 1000 + n);
  expect(await world.run(earliestDueAt(ports))).toBe(1000);
  expect(await world.run(fireDue(ports, new Ingress(ports, world.deployment), 1299))).toBe(300);
  expect(await world.run(earliestDueAt(ports))).toBe(1300);
});
