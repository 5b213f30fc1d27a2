// A node dies before it has finished a command, and a deploy comes before the command comes again.
import { discard } from '../../lib/admin/discard';
import { Rejected } from '../../lib/node/errors';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, MINUTE_MS, ownStore, routing, skip } from './kit';

const Fail = () => JSON.parse('');
const Relay = (_command, ctx) => ctx.send('Count', 'shop', {});
const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };
const deletes = ({ operation }) => /delete/i.test(operation);
const untilParked = (world) => world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
const endpoints = { a: {}, b: {}, c: {} };

async function operate(world, action, selection = {}) {
  const summary = await world.run(action(world.ports, OPERATOR, selection));
  await world.advance(30_000);
  return summary;
}

it.each(['handles it itself', 'gains a second forward', 'forwards to one more endpoint'])(
  'a send that was forwarded and discarded stays discarded when its forwarder %s',
  async (change) => {
    let [isFixed, isChanged] = [false, false];
    const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Relay } };
    const changed = {
      'handles it itself': Count,
      'gains a second forward': (_c, ctx) => ctx.forward('d'),
      'forwards to one more endpoint': (_c, ctx) => void ['b', 'e'].forEach((to) => ctx.forward(to)),
    }[change];
    const nodes = [
      front,
      { ...shop, handlers: { Count: (...args) => (isFixed ? Count(...args) : Fail()) } },
      { endpoint: 'c', handlers: { Count: (c, ctx) => (isChanged ? changed(c, ctx) : ctx.forward('b')) } },
      { endpoint: 'd', handlers: { Count: (_c, ctx) => ctx.forward('b') } },
      { endpoint: 'e', handlers: { Count() {} } },
    ];
    const { config } = routing({ Count: 'c' });
    const world = await defaultWorld(nodes, { config: { ...config, endpoints: { ...endpoints, d: {}, e: {} } } });
    world.hold({ process: world.nodes[0], where: deletes });
    await world.send('Relay', 'k');
    await world.advance(1000);
    world.nodes[0].crash();
    await untilParked(world);
    expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
    isFixed = isChanged = true;
    if (change === 'handles it itself') {
      await world.nodes[2].stop();
      await world.startNode({ ...shop, endpoint: 'c' });
    }
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(front);
    await world.advance(MINUTE_MS);
    expect(world.inspect.state('shop', 'shop')).toBeUndefined();
  },
);

it.each([
  ['renames its aggregate', { name: 'customer' }],
  ['removes its aggregate', undefined],
  ["gives it a store of the user's own", ownStore().aggregate],
])('a committed send goes out although a deploy %s before the command comes again', async (_name, aggregate) => {
  const calls = [];
  const Pay = (_c, ctx) => {
    calls.push(ctx.state);
    if (!(ctx.state > 0)) throw new Rejected('there is not enough money');
    ctx.state -= 1;
    ctx.send('Count', 'shop', {});
  };
  const payer = { endpoint: 'a', aggregate: { name: 'old' }, handlers: { Pay, Fund: Count } };
  const world = await defaultWorld([payer, shop], routing({ Count: 'b' }));
  await world.request('Fund', 'k');
  world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.state('old', 'k') === 0);
  await world.send('Pay', 'k', {}, { id: 'y' });
  world.nodes[0].crash();
  await world.startNode({ ...payer, aggregate });
  await world.advance(2 * MINUTE_MS);
  expect(world.inspect.state('shop', 'shop')).toBe(1);
  // The second command had not been committed, so it runs, on no state.
  expect(calls).toEqual([1, undefined]);
});
