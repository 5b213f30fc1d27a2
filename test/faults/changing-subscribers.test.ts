// A message comes twice, and between the copies a deploy changes several subscribers, or a route for a subscription.
import { enqueue, MINUTE_MS, skip } from './kit';
import { configOf, counter, credit, isDelete, start } from './small-contexts';

/** The first node sends its outbox and dies. Its successor sends that again, after these deploys and SQS's five minutes. */
async function sendTwice(world, sender, configs) {
  const { calls } = world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k');
  await world.advance(3000);
  world.nodes[0].crash();
  expect(calls).not.toEqual([]);
  for (const config of configs) {
    await world.deploy(config);
    await world.advance(20_000);
  }
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(sender);
  await world.untilIdle();
  expect(world.inspect.parked()).toEqual([]);
}

describe('an event that is published twice', () => {
  const publisher = { aggregate: { name: 'a' }, handlers: { Pay: (_command, ctx) => ctx.publish('Paid', {}) } };
  const types = { Pay: 'a', Count: 'z', Hop1: 'y', Hop2: 'y', Hop3: 'y' };
  const subscribed = (Paid) => configOf('abcdeyz', types, { subscriptions: { Paid } });
  async function publishAround(nodes, [first, ...later], aggregate) {
    const world = await start([publisher, counter('z', 'shop'), ...nodes], subscribed(first));
    await sendTwice(world, { ...publisher, endpoint: 'a' }, later.map(subscribed));
    return world.inspect.state(aggregate, 'k');
  }

  // The endpoint d takes over the aggregate of b, and e that of c.
  const billing = ['b', 'd'].map((endpoint) => counter(endpoint, 'billing', 'Paid'));
  const mail = ['c', 'e'].map((endpoint) => counter(endpoint, 'mail', 'Paid'));
  it.each([
    ['b to d,e', 'b de'],
    ['b to e,d', 'b ed'],
    ['b,c to d,e', 'bc de'],
    ['b,c to e,d', 'bc ed'],
    ['b to b,d to d,e', 'b bd de'],
  ])('changes an aggregate once whose subscriber is replaced beside another change (%s)', async (_name, steps) => {
    const lists = steps.split(' ').map((list) => [...list]);
    expect(await publishAround([...billing, ...mail], lists, 'billing')).toBe(1);
  });

  const HANDOVER = [['b'], ['b', 'c'], ['c']];
  const relay = (endpoint, name?, Paid = credit) => ({ endpoint, aggregate: name && { name }, handlers: { Paid } });
  it.each([
    ['none, none', undefined, undefined, HANDOVER],
    ['old, new, in one deploy', 'old', 'new', [['b'], ['c']]],
    ['none, new', undefined, 'new', HANDOVER],
    ['old, new', 'old', 'new', HANDOVER],
  ])('has what its old and new subscriber both send applied once (aggregates: %s)', async (_name, was, is, lists) => {
    expect(await publishAround([relay('b', was), relay('c', is)], lists, 'shop')).toBe(1);
  });

  it.each([2, 3])('has it applied once also past %i more handlers with no aggregate', async (hops) => {
    const hop = (left) => (_command, ctx) => ctx.send(left > 0 ? `Hop${left}` : 'Count', 'k');
    const hopper = { endpoint: 'y', handlers: { Hop1: hop(0), Hop2: hop(1), Hop3: hop(2) } };
    const nodes = [relay('b', undefined, hop(hops)), relay('c', undefined, hop(hops)), hopper];
    expect(await publishAround(nodes, HANDOVER, 'shop')).toBe(1);
  });
});

describe.each([
  ['a route becomes a subscription', 0, 1],
  ['a subscription becomes a route', 1, 0],
  ['a subscription stays', 1, 1],
])('where %s between two copies', (_name, from, to) => {
  const configs = [
    configOf('ab', { Pay: 'a', Count: 'b' }),
    configOf('ab', { Pay: 'a' }, { subscriptions: { Count: ['b'] } }),
  ];
  const sender = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: credit } };

  it("a sender's repeat is applied once", async () => {
    const world = await start([counter('b', 'shop')], configs[from]);
    enqueue(world, 'Count', 'k', {}, 'x');
    await world.untilIdle();
    await world.deploy(configs[to]);
    await skip(world, 6 * MINUTE_MS);
    enqueue(world, 'Count', 'k', {}, 'x');
    await world.untilIdle();
    expect(world.inspect.state('shop', 'k')).toBe(1);
  });

  it("a handler's send is applied once", async () => {
    const world = await start([sender, counter('b', 'shop')], configs[from]);
    await sendTwice(world, sender, [configs[to]]);
    expect(world.inspect.state('shop', 'k')).toBe(1);
  });
});

it('a command and its event both count, in the days after their type has gained a route', async () => {
  const configWith = (types) => configOf('b', types, { subscriptions: { Count: ['b'] } });
  const world = await start([counter('b', 'shop')], configWith({}));
  enqueue(world, 'Count', 'k', {}, 'before');
  await world.untilIdle();
  await world.deploy(configWith({ Count: 'b' }));
  await skip(world, 6 * MINUTE_MS);
  await world.publish('Count', 'k', {}, { id: 'after' });
  await world.untilIdle();
  for (const id of ['before', 'after']) enqueue(world, 'Count', 'k', {}, id);
  await world.untilIdle();
  expect(world.inspect.state('shop', 'k')).toBe(3);
});

it('an event that is routed again is applied once, if its new subscription ends too before it runs', async () => {
  const subscribed = (Paid) => configOf('abz', {}, { subscriptions: { Paid: [...Paid] } });
  const world = await start([counter('a', 'shop', 'Paid'), counter('z', 'audit', 'Paid')], subscribed('az'));
  const leader = world.leader();
  world.hold({ process: leader, where: isDelete });
  await world.publish('Paid', 'k');
  await world.until(() => world.inspect.state('shop', 'k'));
  const receives = world.hold({ operation: 'receive', target: world.deployment.entryQueueUrl });
  leader.crash();
  await world.deploy(subscribed('bz'));
  await world.until(() => world.inspect.table.formerSubscriptions);
  receives.release();
  await world.untilCall({ operation: 'send', target: world.inspect.laneOf('b', 'k').url });
  await world.advance(1000);
  await world.deploy(subscribed('az'));
  await world.advance(8000);
  await world.startNode(counter('b', 'shop', 'Paid'));
  await world.untilIdle();
  expect([world.inspect.state('shop', 'k'), world.inspect.parked()]).toEqual([1, []]);
});
