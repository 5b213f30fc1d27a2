// What a discard, a cancelling or a redirect says and does stays true when stores, routes and handlers change around it.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { cancelTimers } from '../../lib/admin/timers';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { DAY_MS } from '../../lib/protocol/timing';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore, routing, skip } from './kit';

const Fail = () => JSON.parse('');
const Relay = (_command, ctx) => ctx.send('Count', 'shop', {});
const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };
const answer = (world) => world.withClient((client) => client.result('k', 'x'));
const deletes = ({ operation }) => /delete/i.test(operation);
const untilParked = (world) => world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);

async function operate(world, action, selection = {}) {
  const summary = await world.run(action(world.ports, OPERATOR, selection));
  await world.advance(30_000);
  return summary;
}

function broken(fixed = Count) {
  const state = { isFixed: false, handler: (...args) => (state.isFixed ? fixed(...args) : Fail()) };
  return state;
}

async function busyThenQuiet(world) {
  for (let round = 0; round < 6; round++) {
    range(40).forEach(() => enqueue(world, 'Count', 'k'));
    await world.untilIdle();
  }
  await skip(world, 2 * DAY_MS);
}

it('the result is not "discarded" two days after a repeat has been applied', async () => {
  const bug = broken();
  const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count: bug.handler } }]);
  await world.request('Count', 'k', {}, { id: 'x' });
  await operate(world, discard);
  bug.isFixed = true;
  await skip(world, 6 * MINUTE_MS);
  await world.send('Count', 'k', {}, { id: 'x' });
  await world.untilIdle();
  await busyThenQuiet(world);
  expect(world.inspect.state('n', 'k')).toBe(241);
  expect(await answer(world)).not.toEqual({ id: 'x', status: 'discarded' });
});

async function repeatedElsewhere(aggregate) {
  const nodes = [
    { aggregate: { name: 'n' }, handlers: { Count: Fail } },
    { endpoint: 'c', aggregate, handlers: { Count, Fail } },
  ];
  const world = await defaultWorld(nodes, routing({ Count: 'a', Fail: 'c' }));
  await world.send('Count', 'k', {}, { id: 'x' });
  await untilParked(world);
  await world.ask({ kind: 'move', types: ['Count'], to: 'c', unordered: true, split: true });
  await skip(world, 6 * MINUTE_MS);
  await world.send('Count', 'k', {}, { id: 'x' });
  await world.untilIdle();
  return world;
}

it.each([true, false])(
  'a new command under a forgotten id, which fails, is not "applied" (discard: %s)',
  async (discards) => {
    const world = await repeatedElsewhere({ name: 'n' });
    if (discards) await operate(world, discard);
    await busyThenQuiet(world);
    const { status } = await world.request('Fail', 'k', {}, { id: 'x' });
    await world.untilIdle();
    expect(world.inspect.parked().filter(({ chain }) => chain === 'c')).toHaveLength(1);
    expect([status, (await answer(world)).status]).toEqual(['parked', 'parked']);
  },
);

it("a discard says that a repeat may have been applied in the user's store of the type's new endpoint", async () => {
  const { stored, aggregate } = ownStore();
  const world = await repeatedElsewhere(aggregate);
  expect(stored.get('k').state).toBe(1);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
});

it("a discard of a router's second copy is not certain after a deploy has added an aggregate", async () => {
  const world = await defaultWorld([{ handlers: { Relay } }, shop], routing({ Count: 'b' }));
  world.hold({ process: world.leader(), where: deletes });
  await world.send('Relay', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.state('shop', 'shop'));
  await world.advance(1000);
  for (const router of world.routers) router.crash();
  await world.nodes[0].stop();
  await skip(world, 6 * MINUTE_MS);
  world.startRouter(1);
  await world.startNode({ endpoint: 'a', aggregate: { name: 'n' }, handlers: { Relay: Fail } });
  await untilParked(world);
  const { mayHaveApplied } = await operate(world, discard);
  expect([mayHaveApplied, await answer(world)]).toMatchObject([1, { mayHaveApplied: true }]);
});

it('a discard of an unroutable send says that its second copy may have run', async () => {
  const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: (_c, ctx) => ctx.send('Relay', 'r') } };
  const endpoints = { a: {}, b: {}, c: {} };
  const routes = [
    { type: 'Pay', to: 'a' },
    { type: 'Count', to: 'b' },
  ];
  const world = await defaultWorld([front, shop, { endpoint: 'c', handlers: { Relay } }], {
    config: { endpoints, routes },
  });
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Pay', 'k');
  await untilParked(world);
  world.nodes[0].crash();
  await world.deploy({ name: 'faults', endpoints, routes: [...routes, { type: 'Relay', to: 'c' }] });
  await world.advance(30_000);
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(front);
  await world.until(() => world.inspect.state('shop', 'shop'), 5 * MINUTE_MS);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
});

it.each([undefined, { name: 'n' }])(
  "a delayed command's discarded send stays discarded when its sender comes back with %j",
  async (aggregate) => {
    const bug = broken();
    const nodes = [{ handlers: { Relay } }, { ...shop, handlers: { Count: bug.handler } }];
    const world = await defaultWorld(nodes, routing({ Count: 'b' }));
    world.hold({ process: world.nodes[0], where: deletes });
    await world.send('Relay', 'k', {}, { id: 'x', afterMs: 5000 });
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    world.nodes[0].crash();
    expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
    bug.isFixed = true;
    await skip(world, 6 * MINUTE_MS);
    await world.startNode({ endpoint: 'a', aggregate, handlers: { Relay } });
    await world.advance(2 * MINUTE_MS);
    expect(world.inspect.state('shop', 'shop')).toBeUndefined();
  },
);

it.each([false, true])(
  'a send that was forwarded and discarded stays discarded (its type is moved: %s)',
  async (moves) => {
    const bug = broken();
    const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Relay } };
    const nodes = [
      front,
      { ...shop, handlers: { Count: bug.handler } },
      { endpoint: 'c', handlers: { Count: (_c, ctx) => ctx.forward('b') } },
    ];
    const world = await defaultWorld(nodes, routing({ Count: 'c' }));
    world.hold({ process: world.nodes[0], where: deletes });
    await world.send('Relay', 'k');
    await world.advance(1000);
    world.nodes[0].crash();
    await untilParked(world);
    expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
    bug.isFixed = true;
    if (moves) await world.ask({ kind: 'move', types: ['Count'], to: 'b' });
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(front);
    await world.advance(2 * MINUTE_MS);
    expect(world.inspect.state('shop', 'shop')).toBeUndefined();
  },
);

it.each([20, 3])(
  'a cancelled send, due in %d minutes, stays cancelled when its handler runs again',
  async (minutes) => {
    const front = {
      endpoint: 'a',
      handlers: { Plan: (_c, ctx) => ctx.send('Count', 'shop', {}, { at: new Date(at) }) },
    };
    const world = await defaultWorld([front, shop], routing({ Count: 'b' }));
    const at = world.ports.clock.wall() + minutes * MINUTE_MS;
    world.hold({ process: world.nodes[0], where: deletes });
    await world.send('Plan', 'k');
    await world.advance(3000);
    world.nodes[0].crash();
    expect(await operate(world, cancelTimers)).toMatchObject({ cancelled: 1 });
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(front);
    await world.advance(MINUTE_MS);
    await skip(world, 15 * MINUTE_MS);
    await world.advance(MINUTE_MS);
    expect(world.inspect.state('shop', 'shop')).toBeUndefined();
  },
);

describe('a retried command, whose node stops as it commits, is redirected:', () => {
  async function parked() {
    const bug = broken((command, ctx) => ctx.send('Count', 'shop', Count(command, ctx)));
    const payer = { aggregate: { name: 'n' }, handlers: { Pay: bug.handler } };
    const other = { endpoint: 'c', aggregate: { name: 'other' }, handlers: { Pay: Count } };
    const world = await defaultWorld([payer, shop, other], routing({ Count: 'b' }));
    await world.send('Pay', 'k', {}, { id: 'x' });
    await untilParked(world);
    bug.isFixed = true;
    return world;
  }
  async function redirect(world) {
    await world.advance(2 * MINUTE_MS);
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'c' }]));
    await operate(world, retry);
    await world.until(() => world.inspect.parked().length === 0, 5 * MINUTE_MS);
  }

  it('a commit that lands late does not lose its send', async () => {
    const world = await parked();
    const slow = world.hold({ process: world.nodes[0], operation: 'put', target: `${PARTITIONS.state}k` });
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.until(() => slow.calls.length);
    world.nodes[0].freeze();
    await redirect(world);
    slow.release();
    world.nodes[0].thaw();
    await world.advance(1);
    world.nodes[0].crash();
    await world.startNode({ endpoint: 'a', aggregate: { name: 'n' }, handlers: { Pay: Count } });
    await world.advance(2 * MINUTE_MS);
    const [n, other, sent] = [
      ['n', 'k'],
      ['other', 'k'],
      ['shop', 'shop'],
    ].map((at) => world.inspect.state(...at));
    expect({ n, other, sent }).toEqual({ n: sent, other: 1, sent });
  });

  it('a command that is known to have committed does not run again', async () => {
    const world = await parked();
    world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.until(() => world.inspect.state('n', 'k'));
    world.nodes[0].crash();
    await redirect(world);
    expect(world.inspect.state('shop', 'shop')).toBe(1);
    expect([world.inspect.state('n', 'k'), world.inspect.state('other', 'k')]).toEqual([1, undefined]);
  });
});

it('a cancelled send stays cancelled when its handler runs again and sends it with no delay', async () => {
  const Plan = (_c, ctx) => ctx.send('Count', 'shop', {}, at > world.ports.clock.wall() ? { at } : {});
  const front = { endpoint: 'a', handlers: { Plan } };
  const world = await defaultWorld([front, shop], routing({ Count: 'b' }));
  const at = world.ports.clock.wall() + 3 * MINUTE_MS;
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Plan', 'k');
  await world.advance(3000);
  world.nodes[0].crash();
  expect(await operate(world, cancelTimers)).toMatchObject({ cancelled: 1 });
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(front);
  await world.advance(2 * MINUTE_MS);
  expect(world.inspect.state('shop', 'shop')).toBeUndefined();
});

it.each([1, 30])(
  "a client's cancelled command stays cancelled when a frozen router stores it %d minutes later",
  async (minutes) => {
    const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count } }]);
    const leader = world.leader();
    const slow = world.hold({ process: leader, operation: 'put', target: `${PARTITIONS.timer}k` });
    await world.send('Count', 'k', {}, { id: 'x', afterMs: 4 * MINUTE_MS });
    await world.until(() => slow.calls.length);
    leader.freeze();
    await world.advance(2 * MINUTE_MS);
    expect(await operate(world, cancelTimers)).toMatchObject({ cancelled: 1 });
    await world.advance(minutes * MINUTE_MS);
    slow.release();
    leader.thaw();
    await world.advance(5 * MINUTE_MS);
    expect(world.inspect.state('n', 'k')).toBeUndefined();
  },
);

it("a command that was committed to the user's store is not called discarded after a deploy to the built-in store", async () => {
  const { stored, aggregate } = ownStore();
  const Pay = (command, ctx) => ctx.send('Count', 'shop', Count(command, ctx));
  const payer = { endpoint: 'a', aggregate: { ...aggregate, name: 'payments' }, handlers: { Pay } };
  const world = await defaultWorld([payer, shop], routing({ Count: 'b' }));
  world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.until(() => stored.has('k'));
  world.nodes[0].crash();
  await world.startNode({ endpoint: 'a', aggregate: { name: 'n' }, handlers: { Pay: Fail } });
  await untilParked(world);
  const { mayHaveApplied } = await operate(world, discard);
  expect(mayHaveApplied).toBe(1);
});

it('a discard is not certain where a handler with no aggregate has sent, died, and been given an aggregate', async () => {
  const world = await defaultWorld([{ handlers: { Relay } }, shop], routing({ Count: 'b' }));
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Relay', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.state('shop', 'shop'));
  world.nodes[0].crash();
  await world.startNode({ endpoint: 'a', aggregate: { name: 'n' }, handlers: { Relay: Fail } });
  await untilParked(world);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
});
