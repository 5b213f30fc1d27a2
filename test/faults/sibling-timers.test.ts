// The subscribers of an event share its position, and their sends share a stem.
import { Count, MINUTE_MS } from './kit';
import { callsOf, configOf, counter, start, stateOf } from './small-contexts';

/** Each subscriber's node is given the time that its timer is to be due. */
async function publishTo(nodeAt, types) {
  const nodes = [...[...'ac'].map((endpoint) => nodeAt(endpoint, () => at)), counter('b', 'shop')];
  const world = await start(nodes, configOf('abc', types, { subscriptions: { Paid: ['a', 'c'] } }));
  const at = world.ports.clock.wall() + 20_000;
  await world.publish('Paid', 'k');
  await world.advance(MINUTE_MS / 2);
  expect([callsOf(world, 'Paid').sort(), world.inspect.parked()]).toEqual([['a', 'c'], []]);
  return world;
}

it.each([false, true])('two subscribers delay a send until one time, and both count (aggregates: %s)', async (has) => {
  const nodeAt = (endpoint, at) => ({
    endpoint,
    aggregate: has ? { name: endpoint } : undefined,
    handlers: { Paid: (_c, ctx) => ctx.send('Count', 'k', {}, { at: at() }) },
  });
  expect(stateOf(await publishTo(nodeAt, { Count: 'b' }), 'shop')).toBe(2);
});

it('two subscribers set timers of one name and time in their own aggregates, and both fire', async () => {
  const nodeAt = (endpoint, at) => ({
    endpoint,
    aggregate: { name: endpoint },
    handlers: {
      Paid: (_c, ctx) => ctx.schedule('end', `End-${endpoint}`, {}, { at: at() }),
      [`End-${endpoint}`]: Count,
    },
  });
  const world = await publishTo(nodeAt, { 'End-a': 'a', 'End-c': 'c' });
  expect([stateOf(world, 'a'), stateOf(world, 'c')]).toEqual([1, 1]);
});
