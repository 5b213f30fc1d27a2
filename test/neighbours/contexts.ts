// Two shops run the same code, and a hub follows both. The hub takes orders of its own too, and has the sources. Each
// message has a name in its body, and an aggregate's state is the list of the names that it has applied.
import { startWorld } from '../model/world';

const SHOPS = ['north', 'south'];
export const CONTEXTS = [...SHOPS, 'hub'];
const SOURCE_TYPES = ['Paid', 'Scan', 'Index', 'Job', 'ObjectCreated:Put'];

/** The name of what the handler of `name` sends. */
const after = (name, step) => `${name} > ${step}`;

/** The aggregates in which an event must end up, as [context, aggregate, name]. */
export const outcomesOfEvent = (name, type = 'Ordered') => [
  ['hub', 'billing', name],
  ['hub', 'shipping', name],
  ...(type === 'Ordered' ? [['hub', 'billing', after(name, 'relayed')]] : []),
];

export const outcomesOfOrder = (context, { name, hasTimers }, hasAggregate) => [
  ...(hasAggregate ? [[context, 'orders', name]] : []),
  ...(hasTimers ? [[context, 'notes', after(name, 'delayed')]] : []),
  ...(hasTimers && hasAggregate ? [[context, 'orders', after(name, 'timer')]] : []),
  ...outcomesOfEvent(after(name, 'published')),
];

const apply = ({ body }, ctx) => void (ctx.state = [...(ctx.state ?? []), body.name]);
const next = ({ name, fate }, step) => ({ name: after(name, step), sender: name, fate });

function order(hasAggregate) {
  return (command, ctx) => {
    const { key, body } = command;
    if (hasAggregate) apply(command, ctx);
    ctx.publish('Ordered', next(body, 'published'));
    if (!body.hasTimers) return;
    ctx.send('Note', key, next(body, 'delayed'), { afterMs: 700 });
    if (hasAggregate) ctx.schedule(body.name, 'Remind', next(body, 'timer'), { afterMs: 1500 });
  };
}

/** By endpoint, the options of a context's nodes. */
export function nodesOf(context, hasAggregate) {
  const keeping = (name, types, more = {}) => ({
    aggregate: { name },
    handlers: { ...Object.fromEntries(types.map((type) => [type, apply])), ...more },
  });
  const Order = order(hasAggregate);
  const ofShop = {
    orders: hasAggregate ? keeping('orders', ['Remind'], { Order }) : { handlers: { Order } },
    notes: keeping('notes', ['Note']),
  };
  if (context !== 'hub') return ofShop;
  return {
    ...ofShop,
    billing: keeping('billing', ['Ordered', 'Viewed', 'Relayed', ...SOURCE_TYPES]),
    shipping: keeping('shipping', ['Ordered', 'Viewed']),
    // It runs for every copy, so only the ids of what it sends keep that exact.
    relay: { handlers: { Ordered: ({ key, body }, ctx) => ctx.send('Relayed', key, next(body, 'relayed')) } },
  };
}

function configOf(name, forwarding) {
  const to = (endpoint, ...types) => types.map((type) => ({ type, to: endpoint }));
  const isHub = name === 'hub';
  return {
    ...{ name, routers: 2, forwarding },
    endpoints: Object.fromEntries(Object.keys(nodesOf(name, true)).map((endpoint) => [endpoint, { lanes: 2 }])),
    routes: [
      ...to('orders', 'Order', 'Remind'),
      ...to('notes', 'Note'),
      ...(isHub ? to('billing', 'Relayed', ...SOURCE_TYPES) : []),
    ],
    // Only aggregates get the second event, so it may be packed.
    subscriptions: isHub ? { Ordered: ['billing', 'shipping', 'relay'], Viewed: ['billing', 'shipping'] } : {},
  };
}

/** The three contexts by name, on one clock, with no nodes yet. */
export async function startContexts(random) {
  const worlds = {};
  for (const [index, name] of CONTEXTS.entries()) {
    const forwarding = random.chance(0.3) ? 'parallel' : 'leader';
    const world = await startWorld({
      ...{ config: configOf(name, forwarding), seed: random.int(1, 2 ** 30), latencyMs: [1, 20], recordCalls: false },
      ...{ time: worlds.north?.time, account: String(index).repeat(12) },
      // A short window lets repeats through to the aggregates.
      queues: { deduplicationMs: random.pick([2000, 300_000]) },
      follows: name === 'hub' ? SHOPS.map((shop) => worlds[shop]) : undefined,
    });
    if (forwarding === 'parallel') world.startForwarder();
    worlds[name] = world;
  }
  return worlds;
}
