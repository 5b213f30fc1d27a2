// What test/bench measures at full size, and the tests at a small one.
import assert from 'node:assert/strict';
import type { Store } from '../../lib/platform/ports';
import { slotOf } from '../../lib/protocol/timers';
import { storeTimer } from '../../lib/timers/store';
import { Delays, every, HOUR_MS, MINUTE_MS } from '../faults/kit';
import { range } from '../stories/kit';
import { CLOCK, set, timerWorld, withHandlers } from './kit';

const DELAYS_MS = [0, 50, 200, 1000, 3000];
const FORWARDERS = 5;

const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];

/** Stores a delayed command for each of `count` keys, at no cost and in no time. */
export async function storeTimers(world, count, dueAtOf) {
  const store = { put: async (item) => world.table.put(item) } as Store;
  for (let n = 0; n < count; n++) {
    const command = { id: `id-${n}`, type: 'Ring', key: `key-${n}`, raw: '{}' };
    await storeTimer(
      { ...world.ports, store },
      { group: command.key, slot: slotOf(dueAtOf(n), '0') },
      command,
      world.wall(),
    );
  }
}

/** From when each named timer is due to the start of its handler. With `failover`, the leader is killed on the way. */
export async function lateness(forwarding, { count, perSecond, failover = false }) {
  const lateMs = [];
  const Ring = ({ timer }) => void lateMs.push(world.wall() - timer.dueAt);
  const world = await timerWorld([withHandlers({ Ring })], { config: { forwarding }, recordCalls: false });
  if (forwarding === 'parallel') for (const n of range(FORWARDERS)) world.startForwarder(`forwarder-${n}`);
  if (failover) world.time.after((500 * count) / perSecond, () => world.leader().crash());
  const client = await world.startClient('client');
  for (const n of range(count)) {
    const calls = [set('bell', { afterMs: world.random.pick(DELAYS_MS) })];
    world.time.after(world.random.between(0, (1000 * count) / perSecond), () =>
      client.send('Do', `key-${n}`, { calls }),
    );
  }
  await world.until(() => lateMs.length >= count, (1000 * count) / perSecond + MINUTE_MS);
  return {
    leastMs: Math.min(...lateMs),
    medianMs: percentile(lateMs, 0.5),
    p99Ms: percentile(lateMs, 0.99),
    mostMs: Math.max(...lateMs),
  };
}

/** A world with this many timers, none of which is near. */
export async function worldWithPending(count) {
  const world = await timerWorld([], { routers: 0, recordCalls: false });
  await storeTimers(world, count, (n) => world.wall() + 24 * HOUR_MS + n);
  return world;
}

/** Starts a router, and counts what it spends on timers in a minute. */
export async function minuteOfPolling(world) {
  world.startRouter(1);
  await world.advance(10_000);
  world.meter.reset();
  await world.advance(MINUTE_MS);
  const { requests, readUnits } = world.meter.total({ target: /^(due|timer)#/ });
  return { requests, readUnits };
}

export const idleCost = async (count) => minuteOfPolling(await worldWithPending(count));

/** Has `count` timers fall due within one second, each with a commit, while other keys get 20 commands a second. */
export async function burst(count, quotas = {}) {
  const delays = new Delays();
  let rings = 0;
  const Ring = (command, ctx) => (rings++, CLOCK.handlers.Ring(command, ctx));
  const Other = (command, ctx) => (delays.called(command), (ctx.state = command.body.n));
  const world = await timerWorld([withHandlers({ Ring, Other })], { quotas, recordCalls: false });
  const from = world.wall() + 21_000;
  await storeTimers(world, count, (n) => from + Math.floor((1000 * n) / count));
  await world.advance(21_000);
  const stop = every(world, 50, (n) => delays.send(world, 'Other', `other-${n % 100}`));
  const seconds = (await world.until(() => rings >= count, HOUR_MS)) / 1000;
  stop();
  await world.untilIdle();
  assert.equal(rings, count, 'a timer ran twice');
  assert.deepEqual(world.storedItems(), []);
  return { seconds, throttled: world.meter.total().throttled, othersP99Ms: delays.percentileMs(0.99) };
}
