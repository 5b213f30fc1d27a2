import { openAdmin } from '../../lib/admin';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { defaultWorld } from '../faults/kit';
import { START_OF_TIME } from '../model/time';

/** `Do` makes the calls on `ctx` that its body lists. `Ring` is what timers send, and keeps its label in the state. */
export const CLOCK = {
  aggregate: { name: 'clock' },
  handlers: {
    Do({ body: { calls, thenThrow } }, ctx) {
      for (const [method, ...args] of calls) ctx[method](...args);
      if (thenThrow) throw new Error('it fails');
    },
    Ring({ body }, ctx) {
      ctx.state = [...(ctx.state ?? []), body.label];
    },
  },
};

export const withHandlers = (handlers, more = {}) => ({
  ...CLOCK,
  ...more,
  handlers: { ...CLOCK.handlers, ...handlers },
});

export const set = (name, when, label = name) => ['schedule', name, 'Ring', { label }, when];
export const cancel = (name) => ['cancel', name];

export async function timerWorld(nodes = [CLOCK], options = {}) {
  const world = await defaultWorld(nodes, { recordCalls: true, ...options });
  const admin = openAdmin(world.ports);
  return Object.assign(world, {
    admin,
    wall: () => START_OF_TIME + Math.floor(world.now),
    /** Has a handler of the key make these calls, and waits until the routers have seen to them. */
    async perform(key, ...calls) {
      await world.send('Do', key, { calls });
      await world.untilIdle();
    },
    rung: (key = 'key') => world.inspect.state('clock', key) ?? [],
    /** By the true wall clock, when each call of `Ring` began. */
    rings: () => world.calls.filter(({ type }) => type === 'Ring').map(({ startedAt }) => START_OF_TIME + startedAt),
    timers: (selection = {}) => world.run(collect(admin.timers(selection))),
    storedItems: () => [...world.table.scan(PARTITIONS.timer), ...world.table.scan(PARTITIONS.due)],
  });
}

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
