// A context of five endpoints that pay, or forward to each other, and a shop that they credit.
import { discard } from '../../lib/admin/discard';
import { Rejected } from '../../lib/node/errors';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore, skip } from './kit';

const SHOP = { endpoint: 'shop', aggregate: { name: 'shop' }, handlers: { Count, Other() {} } };
export const configWith = (routes = [], more = {}) => ({
  name: 'faults',
  endpoints: Object.fromEntries(['a', 'b', 'c', 'd', 'e', 'shop'].map((name) => [name, { lanes: 1 }])),
  routes: [...routes, { type: 'Count', to: 'shop' }, { type: 'Other', to: 'shop' }, { type: '*', to: 'a' }],
  ...more,
});
export const start = (nodes, routes?, more?) => defaultWorld([SHOP, ...nodes], { config: configWith(routes, more) });
export const credited = (world) => world.inspect.state('shop', 'shop');
export const resultOf = (world, id) => world.withClient((client) => client.result('k', id));
export const request = (world) => world.request('Pay', 'k', {}, { id: 'x' });
export const Fill = () => undefined;

/** A node that takes these steps for `Pay`: it credits the shop, or forwards to the endpoint of that name. */
export function payer(endpoint, steps, name?) {
  function Pay(command, ctx) {
    if (name) Count(command, ctx);
    for (const step of steps) void (step === 'credit' ? ctx.send('Count', 'shop') : ctx.forward(step));
  }
  return { endpoint, aggregate: name && { name }, handlers: { Pay, Fill } };
}

/** A node with the aggregate `n`, whose `Pay` does what `mode.is` says. */
export function switchable(endpoint, mode, name = 'n') {
  function Pay(command, ctx) {
    if (mode.is === 'rejecting') throw new Rejected('no money');
    return mode.is === 'broken' ? JSON.parse('') : Count(command, ctx);
  }
  return { endpoint, aggregate: { name }, handlers: { Pay, Fill } };
}

export async function pay(world, afterMs = 0) {
  if (afterMs > 0) await skip(world, afterMs);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.untilIdle();
}

export async function crowd(world, type, key) {
  for (let round = 0; round < 8; round++) {
    range(40).forEach(() => enqueue(world, type, key));
    await world.advance(3000);
  }
}

export const failIfBroken = (mode) => mode.is === 'broken' && JSON.parse('');
export const discardAll = (world) => world.run(discard(world.ports, OPERATOR, {}));

export async function untilParked(world) {
  await world.until(() => world.inspect.parked().length, 20 * MINUTE_MS);
  await world.advance(2000);
}

export const store = (kind, name) => (kind === 'own' ? ownStore().aggregate : kind === 'none' ? undefined : { name });

/** A forwarder with no aggregate has had a request rejected at one shard, and has chosen another for six minutes. */
export async function rejectedThenResharded() {
  let to = 'b';
  const a = { endpoint: 'a', handlers: { Pay: (_c, ctx) => ctx.forward(to) } };
  const world = await start([a, switchable('b', { is: 'rejecting' }, 'm'), switchable('c', { is: 'fixed' })]);
  await request(world);
  to = 'c';
  await skip(world, 6 * MINUTE_MS);
  return world;
}
