// A deploy changes a fork, or several subscribers, between two copies.
import { discard } from '../../lib/admin/discard';
import { OPERATOR } from '../stories/kit';
import { enqueue, HOUR_MS, MINUTE_MS, skip } from './kit';
import { callsOf, configOf, counter, credit, isDelete, start } from './small-contexts';

const shop = counter('z', 'shop');
const forker = (targets: string, aggregate?) => ({
  endpoint: 'a',
  aggregate,
  handlers: { Pay: (_command, ctx) => [...targets].forEach((to) => ctx.forward(to)) },
});
/** Its second send goes to a key of its own, which shows that its outbox has gone out. */
const payAs = (endpoint) => (command, ctx) => {
  credit(command, ctx);
  ctx.send('Count', endpoint);
};
const payer = (endpoint, Pay = payAs(endpoint)) => ({ endpoint, aggregate: { name: endpoint }, handlers: { Pay } });
const bystander = { endpoint: 'd', handlers: { Pay() {} } };
const types = { Pay: 'a', Count: 'z' };

async function forkAgain(later) {
  const world = await start([forker('bc'), payer('b'), payer('c'), bystander, shop], configOf('abcdz', types));
  const [gateway] = world.nodes;
  await world.send('Pay', 'k');
  await world.untilCall({
    process: gateway,
    where: ({ service, operation }) => service === 'SQS' && /send/i.test(operation),
  });
  gateway.crash();
  await world.advance(5000);
  expect(callsOf(world, 'Pay')).toEqual(['a', 'b']);
  await world.startNode(forker(later));
  await world.untilIdle();
  expect(callsOf(world, 'Pay').filter((at) => 'bc'.includes(at))).toEqual(['b', 'c']);
  expect(world.inspect.state('shop', 'c')).toBe(1);
  expect(world.inspect.parked()).toEqual([]);
  expect(world.inspect.state('shop', 'k')).toBe(2);
}

it.each(['bc', 'bcd', 'cd'])('a gateway dies halfway through a fork to bc, and its successor forks to %s', forkAgain);

it.each(['abcdz', 'abcz'])('a discarded branch of a fork to bcd is sent again among the endpoints %s', async (left) => {
  let isFixed = false;
  const flaky = payer('c', (command, ctx) => (isFixed ? payAs('c')(command, ctx) : JSON.parse('')));
  const nodes = [forker('bcd', { name: 'a' }), payer('b'), flaky, bystander, shop];
  const world = await start(nodes, configOf('abcdz', types));
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.until(() => world.inspect.parked().length === 1, 5 * MINUTE_MS);
  expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1 });
  expect(world.inspect.state('shop', 'k')).toBe(1);
  isFixed = true;
  await world.deploy(configOf(left, types));
  await world.advance(20_000);
  await skip(world, 6 * MINUTE_MS);
  const before = world.calls.length;
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.untilIdle();
  expect(world.calls.slice(before).map(({ endpoint }) => endpoint)).toContain('c');
  expect(world.inspect.state('shop', 'c')).toBe(1);
  expect(world.inspect.parked()).toEqual([]);
  expect(world.inspect.state('shop', 'k')).toBe(2);
});

async function replaceBoth(_name, repeats, afterMs) {
  const relay = (endpoint, delay) => ({
    endpoint,
    aggregate: { name: endpoint },
    handlers: { Paid: (_command, ctx) => ctx.send('Count', 'k', {}, { afterMs: delay }) },
  });
  const subscribed = (Paid) => configOf('bcdz', { Count: 'z' }, { subscriptions: { Paid } });
  const nodes = [relay('b', HOUR_MS), relay('c', HOUR_MS), relay('d', afterMs), shop];
  const world = await start(nodes, subscribed(['b', 'c']));
  await world.publish('Paid', 'k', {}, { id: 'x' });
  await world.advance(3000);
  await world.deploy(subscribed(['d']));
  await world.advance(20_000);
  await skip(world, 6 * MINUTE_MS);
  if (repeats) await world.publish('Paid', 'k', {}, { id: 'x' });
  await world.advance(10_000);
  await skip(world, 2 * HOUR_MS);
  await world.advance(30_000);
  expect(callsOf(world, 'Paid').sort()).toEqual(repeats ? ['b', 'c', 'd'] : ['b', 'c']);
  expect(world.inspect.parked()).toEqual([]);
  expect(world.inspect.state('shop', 'k')).toBe(2);
}

it.each([
  ['no repeat', false, 0],
  ['a repeat whose send comes last', true, HOUR_MS],
  ['a repeat whose send comes first', true, 0],
])('two subscribers have delayed a send each, and one replaces both (%s)', replaceBoth);

async function leadFrom(later) {
  const branches = (leading) =>
    [...'bc'].map((endpoint) => ({
      endpoint,
      handlers: { Pay: (_command, ctx) => void (endpoint === leading && ctx.forward('d')) },
    }));
  const last = { endpoint: 'd', handlers: { Pay: credit } };
  const world = await start([forker('bc'), ...branches('b'), last, shop], configOf('abcdz', types));
  const [gateway, b, c] = world.nodes;
  const { calls } = world.hold({ process: gateway, where: isDelete });
  await world.send('Pay', 'k');
  await world.advance(3000);
  expect(calls).not.toEqual([]);
  expect(world.inspect.state('shop', 'k')).toBe(1);
  for (const node of [gateway, b, c]) node.crash();
  await skip(world, 6 * MINUTE_MS);
  for (const node of [...branches(later), forker('bc')]) await world.startNode(node);
  await world.untilIdle();
  expect(callsOf(world, 'Pay').filter((at) => at === 'd')).toHaveLength(2);
  expect(world.inspect.parked()).toEqual([]);
  expect(world.inspect.state('shop', 'k')).toBe(1);
}

it.each(['b', 'c'])('of the branches b and c, b leads to a handler, and after a deploy %s does', leadFrom);

it.each(['delays', 'schedules'])(
  'a handler %s a command, which fires before its outbox goes out again',
  async (how) => {
    const Pay = (_command, ctx) =>
      how === 'delays'
        ? ctx.send('Count', 'k', {}, { afterMs: 500 })
        : ctx.schedule('t', 'Count', {}, { afterMs: 500 });
    const setter = { endpoint: 'a', aggregate: { name: 'shop' }, handlers: { Pay } };
    const world = await start([setter, shop], configOf('az', types));
    const { calls } = world.hold({ process: world.nodes[0], where: isDelete });
    await world.send('Pay', 'k');
    await world.advance(3000);
    world.nodes[0].crash();
    expect(calls).not.toEqual([]);
    expect(world.inspect.state('shop', 'k')).toBe(1);
    await skip(world, 30 * HOUR_MS);
    await world.startNode(setter);
    await world.untilIdle();
    await world.advance(30_000);
    expect(world.inspect.state('shop', 'k')).toBe(1);
  },
);
