// Faults that are known and not fixed: see docs/nodes.md. Each asserts the right value, and is expected to fail until it is fixed.
import { discard } from '../../lib/admin/discard';
import { Rejected } from '../../lib/node/errors';
import { withOperator } from '../state/kit';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, routing, skip } from './kit';

const Fail = () => JSON.parse('');
const Relay = (_command, ctx) => ctx.send('Count', 'shop', {});
const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };
const deletes = ({ operation }) => /delete/i.test(operation);
const untilParked = (world) => world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
const endpoints = { a: {}, b: {}, c: {} };
const toA = [{ type: 'Pay', to: 'a' }];

async function operate(world, action, selection = {}) {
  const summary = await world.run(action(world.ports, OPERATOR, selection));
  await world.advance(30_000);
  return summary;
}

async function busy(world, key) {
  for (let round = 0; round < 8; round++) {
    range(40).forEach(() => enqueue(world, 'Count', key));
    await world.advance(5000);
  }
}

describe('an event is published twice, and changes a shared aggregate once:', () => {
  const sub = (endpoint) => ({ endpoint, aggregate: { name: 'shop' }, handlers: { Paid: Count } });
  const deploy = async (world, subscriptions) => {
    await world.deploy({ name: 'faults', endpoints, routes: toA, subscriptions });
    await world.advance(MINUTE_MS);
  };
  it.failing.each([
    ['added to the new endpoint, then removed from the old', [{ Paid: ['b', 'c'] }, { Paid: ['c'] }]],
    ['removed from the old endpoint, then added to the new', [{}, { Paid: ['c'] }]],
    ['moved, removed by mistake, and restored', [{ Paid: ['c'] }, {}, { Paid: ['c'] }]],
  ])('%s', async (_name, steps) => {
    const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: (_c, ctx) => ctx.publish('Paid', {}) } };
    const config = { endpoints, routes: toA, subscriptions: { Paid: ['b'] } };
    const world = await defaultWorld([front, sub('b'), sub('c')], { config });
    world.hold({ process: world.nodes[0], where: deletes });
    await world.send('Pay', 'k');
    await world.until(() => world.inspect.state('shop', 'k'));
    world.nodes[0].crash();
    for (const step of steps) await deploy(world, step);
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(front);
    await world.advance(MINUTE_MS);
    expect(world.inspect.state('shop', 'k')).toBe(1);
  });
});

it.failing.each(['handles it itself', 'gains a second forward', 'forwards to one more endpoint'])(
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

it.failing(
  'a committed send goes out although a deploy renames its aggregate before the command comes again',
  async () => {
    const Pay = (_c, ctx) => {
      if (!(ctx.state > 0)) throw new Rejected('there is not enough money');
      ctx.state -= 1;
      ctx.send('Count', 'shop', {});
    };
    const payer = (name) => ({ endpoint: 'a', aggregate: { name }, handlers: { Pay, Fund: Count } });
    const world = withOperator(await defaultWorld([payer('old'), shop], routing({ Count: 'b' })));
    await world.request('Fund', 'k');
    world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.until(() => world.inspect.state('old', 'k') === 0);
    world.nodes[0].crash();
    await world.import([{ key: 'k', version: 1, state: '0' }]);
    await world.startNode(payer('customer'));
    await world.advance(2 * MINUTE_MS);
    const { status } = await world.request('Pay', 'k', {}, { id: 'x' });
    expect({ sent: world.inspect.state('shop', 'shop'), isRejected: status === 'rejected' }).toEqual({
      sent: 1,
      isRejected: false,
    });
  },
);

it.failing('a command that has been applied is not answered "rejected" after an erasure', async () => {
  const world = withOperator(await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count } }]));
  await world.send('Count', 'k', {}, { id: 'x', afterMs: HOUR_MS });
  await world.request('Count', 'k', {}, { id: 'x' });
  await busy(world, 'k');
  await world.erase('k');
  await skip(world, 6 * MINUTE_MS);
  expect((await world.request('Count', 'k', {}, { id: 'x' })).status).toBe('applied');
});

it.failing('with no aggregate, a request is not answered "discarded" just after a send of its id has run', async () => {
  let isFixed = false;
  const world = await defaultWorld([{ handlers: { Work: () => isFixed || Fail() } }]);
  await world.request('Work', 'k', {}, { id: 'x' });
  await operate(world, discard);
  isFixed = true;
  await skip(world, 6 * MINUTE_MS);
  await world.send('Work', 'k', {}, { id: 'x' });
  expect((await world.request('Work', 'k', {}, { id: 'x' })).status).not.toBe('discarded');
});
