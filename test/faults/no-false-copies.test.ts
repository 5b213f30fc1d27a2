// What guards against copies must not drop or park a message that is none.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, ownStore, skip } from './kit';
import { callsOf, configOf, counter, credit, isDelete, settle, start } from './small-contexts';

const subscribed = (Paid, names = 'abcdez') =>
  configOf(names, { Pay: 'a', Count: 'z' }, { subscriptions: { Paid: [...Paid] } });
const relay = (endpoint, name?) => ({ endpoint, aggregate: name && { name }, handlers: { Paid: credit } });

it.each([
  ['no aggregates', undefined, undefined],
  ['an aggregate each', 'billing', 'mail'],
])(
  'both sends count if a router dies between two subscribers that are then replaced (%s)',
  async (_name, one, other) => {
    const nodes = [relay('b', one), relay('c', other), relay('d', one), relay('e', other), counter('z', 'shop')];
    const world = await start(nodes, subscribed('bc'));
    const [first, second] = [world.leader(), world.routers.find((router) => router !== world.leader())];
    second.crash();
    world.intercept(
      { process: first, operation: 'send', target: world.inspect.laneOf('c', 'k').url },
      { fails: 'refused' },
    );
    await world.publish('Paid', 'k');
    await world.untilCall({ operation: 'send', target: world.inspect.laneOf('b', 'k').url });
    first.crash();
    await world.deploy(subscribed('de'));
    const held = world.hold({ operation: 'receive', target: world.deployment.entryQueueUrl });
    world.startRouter(world.routers.length);
    await world.until(() => world.inspect.table.generations.at(-1).rules.subscriptions.Paid.includes('d'));
    held.release();
    await world.advance(2 * MINUTE_MS);
    expect(callsOf(world, 'Paid')).toEqual(expect.arrayContaining(['b', 'e']));
    expect([world.inspect.state('shop', 'k'), world.inspect.parked()]).toEqual([2, []]);
  },
);

it('a discarded event that is published again counts, after both subscribers are replaced', async () => {
  const broken = { ...relay('c', 'mail'), handlers: { Paid: () => JSON.parse('') } };
  const nodes = [relay('b', 'billing'), broken, relay('d', 'billing'), relay('e', 'mail'), counter('z', 'shop')];
  const world = await start(nodes, subscribed('bc'));
  await world.publish('Paid', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.parked().length === 1, 10 * MINUTE_MS);
  await world.run(discard(world.ports, OPERATOR, {}));
  await world.deploy(subscribed('de'));
  await world.advance(MINUTE_MS);
  await skip(world, 6 * MINUTE_MS);
  await world.publish('Paid', 'k', {}, { id: 'x' });
  await settle(world);
  expect(callsOf(world, 'Paid').at(-1)).toBe('e');
  expect(world.inspect.state('shop', 'k')).toBe(2);
});

it.each([
  ['stays', []],
  ['is removed and restored', ['c', 'bc']],
])('a parked copy with no lane can be retried if its subscription %s', async (_name, steps) => {
  const world = await start([counter('b', 'billing', 'Paid'), counter('c', 'mail', 'Paid')], subscribed('bc'));
  await world.nodes[0].stop();
  const forwarding = { endpoint: 'b', aggregate: { name: 'billing' } };
  let to = 'e';
  await world.startNode({ ...forwarding, handlers: { Paid: (_command, ctx) => ctx.forward(to) } });
  await world.untilPlaced();
  const sends = world.hold({ process: world.nodes.at(-1), operation: 'send', target: world.deployment.entryQueueUrl });
  await world.publish('Paid', 'k');
  await world.until(() => sends.calls.length > 0);
  await world.deploy(subscribed('bc', 'abcdz'));
  await world.advance(8000);
  sends.release();
  await world.until(() => world.inspect.parked().length === 1, 10 * MINUTE_MS);
  for (const step of steps) {
    await world.deploy(subscribed(step, 'abcdz'));
    await world.advance(MINUTE_MS);
  }
  to = 'd';
  await world.startNode(counter('d', 'ledger', 'Paid'));
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.advance(MINUTE_MS);
  expect([world.inspect.state('ledger', 'k'), world.inspect.parked().map(({ error }) => error)]).toEqual([1, []]);
});

async function redirected(more = {}) {
  const world = await start(
    [
      { endpoint: 'a', aggregate: { name: 'accounts' }, handlers: { Count, Pay: () => JSON.parse('') } },
      { endpoint: 'b', aggregate: { name: 'ledger' }, handlers: { Pay: Count }, ...more },
    ],
    configOf('ab', { '*': 'a' }),
  );
  return world;
}
async function redirectAndRetry(world) {
  await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
  await world.run(retry(world.ports, OPERATOR, {}));
}

it('the command after a redirect is handled once', async () => {
  const world = await redirected();
  await world.send('Count', 'k');
  await world.send('Pay', 'k');
  await world.until(() => world.inspect.parked().length === 1, 10 * MINUTE_MS);
  await redirectAndRetry(world);
  await settle(world);
  await world.send('Count', 'k');
  await settle(world);
  expect([world.inspect.state('accounts', 'k'), callsOf(world, 'Count').length]).toEqual([2, 2]);
});

it('a redirected request reads as applied after its lane has delivered it again', async () => {
  const world = await redirected();
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.parked().length === 1, 10 * MINUTE_MS);
  world.nodes[0].crash();
  await redirectAndRetry(world);
  await world.until(() => world.inspect.parked().length === 0);
  await world.startNode(counter('a', 'accounts', 'Pay'));
  await world.advance(2 * MINUTE_MS);
  const answer = await world.request('Pay', 'k', {}, { id: 'x' });
  expect([world.inspect.state('accounts', 'k'), world.inspect.parked(), answer]).toMatchObject([
    undefined,
    [],
    { status: 'applied' },
  ]);
});

it.each([
  [3, false],
  [400, false],
  [400, true],
])('%i commands that come again across a deploy are not parked (own store: %s)', async (count, isOwn) => {
  const node = { ...counter('a', 'shop'), ...(isOwn && { aggregate: { ...ownStore().aggregate, name: 'shop' } }) };
  const world = await start([node], configOf('ab', { Count: 'a' }));
  const [first] = world.nodes;
  const receives = world.hold({ process: first, operation: 'receive' });
  world.hold({ process: first, where: isDelete });
  await world.advance(25_000);
  const client = await world.startClient('bulk');
  await world.run(Promise.all(Array.from({ length: count }, () => client.send('Count', 'k'))));
  await world.advance(2000);
  await world.deploy(configOf('ab', { Count: 'a', Other: 'b' }));
  await world.advance(8000);
  await world.send('Count', 'k');
  await world.advance(2000);
  receives.release();
  await world.advance(5000);
  expect(callsOf(world, 'Count').length).toBeGreaterThan(0);
  first.crash();
  await world.startNode(node);
  await world.advance(3 * MINUTE_MS);
  expect([callsOf(world, 'Count').length, world.inspect.parked().length]).toEqual([count + 1, 0]);
});

it('two subscribers of one aggregate each apply what is sent straight to the entry queue', async () => {
  const both = (endpoint) => ({
    ...relay(endpoint, 'one'),
    handlers: { Paid: (c, ctx) => (Count(c, ctx), credit(c, ctx)) },
  });
  const world = await start([both('b'), both('c'), counter('z', 'shop')], subscribed('bc'));
  enqueue(world, 'Paid', 'k');
  await settle(world);
  expect([world.inspect.state('one', 'k'), world.inspect.state('shop', 'k')]).toEqual([2, 2]);
});

it('an event that is sent straight to the entry queue shares its ids with commands', async () => {
  const node = { endpoint: 'a', aggregate: { name: 'shop' }, handlers: { Pay: Count, Paid: Count } };
  const world = await start([node], subscribed('a'));
  enqueue(world, 'Pay', 'k', {}, 'order-1');
  await skip(world, 6 * MINUTE_MS);
  enqueue(world, 'Paid', 'k', {}, 'order-1');
  await settle(world);
  expect(world.inspect.state('shop', 'k')).toBe(1);
});

it.each([
  ['dropped by an aggregate', { name: 'shop' }, []],
  // Nothing there tells it from a backlog that a dead node has kept hidden.
  ['parked where there is none', undefined, [expect.stringMatching(/^Stray/)]],
])("after a deploy, a deposed router's late copy is %s", async (_name, aggregate, parked) => {
  const world = await start(
    [{ endpoint: 'a', aggregate, handlers: { Count: () => {} } }],
    configOf('ab', { Count: 'a', Other: 'a' }),
  );
  const first = world.leader();
  const sends = world.hold({ process: first, operation: 'send', target: world.inspect.laneOf('a', 'k').url });
  await world.send('Count', 'k');
  await world.until(() => sends.calls.length > 0);
  first.freeze();
  await world.until(() => callsOf(world, 'Count').length === 1, 5 * MINUTE_MS);
  await world.deploy(configOf('ab', { Count: 'a', Other: 'b' }));
  await world.advance(6 * MINUTE_MS);
  await world.send('Count', 'k');
  await world.advance(3000);
  sends.release();
  await world.advance(MINUTE_MS);
  expect([callsOf(world, 'Count').length, world.inspect.parked().map(({ error }) => error)]).toEqual([2, parked]);
});
