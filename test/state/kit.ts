import { inflateRawSync } from 'node:zlib';
import { openAdmin } from '../../lib/admin';
import { Rejected } from '../../lib/node/errors';
import { defaultWorld } from '../faults/kit';
import { OPERATOR } from '../stories/kit';

/** Keeps every body in the state, and does what the body says. */
export function Keep({ body }, ctx) {
  if (body.fails) throw new Error(`cannot keep ${body.email}`);
  if (body.rejects) throw new Rejected(`will not keep ${body.email}`);
  if (body.forwardTo && ctx.endpoint !== body.forwardTo) return ctx.forward(body.forwardTo);
  if (body.tells) return ctx.send('Keep', body.tells, body.told);
  if (body.reminds) ctx.schedule('reminder', 'Keep', { email: body.email }, { afterMs: body.reminds });
  return (ctx.state = [...(ctx.state ?? []), body.email]);
}

export const customers = (endpoint = 'a', more = {}) => ({
  endpoint,
  aggregate: { name: 'customer' },
  retry: { attempts: 1 },
  handlers: { Keep: (command, ctx) => Keep(command, Object.assign(ctx, { endpoint })) },
  ...more,
});

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The names and revisions of the items of both tables that have the text in them, compressed or not. */
export function itemsWith(world, text) {
  const has = ({ pk, sk, data, blob }) => {
    const bytes = blob && (['table', 'snapshot'].includes(pk) ? inflateRawSync(blob) : Buffer.from(blob.buffer));
    return (pk + sk + data).includes(text) || bytes?.includes(text);
  };
  return [...world.table.scan(), ...world.controlTable.scan()].filter(has).map(({ pk, sk, rev }) => ({ pk, sk, rev }));
}

/** Adds an operator, in a process that faults and quotas apply to. */
export function withOperator(world) {
  const operator = world.spawn('operator');
  const admin = openAdmin(operator.ports);
  return Object.assign(world, {
    ...{ operator, admin },
    erase: (...keys) => world.run(admin.erase(OPERATOR, keys)),
    set: (key, state, more = {}) => world.run(admin.setState(OPERATOR, 'customer', { key, state, ...more })),
    get: (key) => world.run(admin.state('customer', key)),
    list: () => world.run(collect(admin.states('customer'))),
    import: (entries, options = {}) => world.run(admin.importStates(OPERATOR, 'customer', entries, options), 3_600_000),
    audit: () => world.run(collect(admin.audit())),
    stateOf: (key) => world.inspect.state('customer', key),
    async keep(key, body, options = {}) {
      await world.send('Keep', key, body, options);
      await world.untilIdle();
    },
  });
}

export async function customerWorld(nodes = [customers()], { config = {}, ...options } = {}) {
  const endpoints = { a: { lanes: 2 }, b: { lanes: 1 } };
  return withOperator(await defaultWorld(nodes, { config: { endpoints, ...config }, recordCalls: true, ...options }));
}
