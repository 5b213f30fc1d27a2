// Copies that meet a discard by another way: forwards, timers, redirects, deploys, and ids that are used again.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { DAY_MS } from '../../lib/protocol/timing';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore, routing, skip } from './kit';

const Fail = () => JSON.parse('');
const Relay = (_command, ctx) => ctx.send('Count', 'shop', {});
const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };
const answer = (world) => world.withClient((client) => client.result('k', 'x'));
const isCertainDiscard = (result) => result?.status === 'discarded' && !result.mayHaveApplied;
const deletes = ({ operation }) => /delete/i.test(operation);

async function operate(world, action, selection = {}) {
  const summary = await world.run(action(world.ports, OPERATOR, selection));
  await world.advance(30_000);
  return summary;
}

/** A handler that counts once it has been fixed. */
function broken() {
  const state = { isFixed: false, handler: (...args) => (state.isFixed ? Count(...args) : Fail()) };
  return state;
}

it.each([[['b']], [['b', 'c']]])('a command forwarded to %j and discarded stays discarded', async (targets) => {
  const bug = broken();
  const Pay = (_command, ctx) => targets.forEach((to) => ctx.forward(to));
  const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay } };
  const backs = targets.map((name) => ({ endpoint: name, aggregate: { name }, handlers: { Pay: bug.handler } }));
  const world = await defaultWorld([front, ...backs], routing());
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.advance(1000);
  world.nodes[0].crash();
  await world.until(() => world.inspect.parked().length === targets.length, 5 * MINUTE_MS);
  expect(await operate(world, discard)).toMatchObject({ discarded: targets.length });
  bug.isFixed = true;
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(front);
  await world.advance(2 * MINUTE_MS);
  expect(targets.map((name) => world.inspect.state(name, 'k'))).toEqual(targets.map(() => undefined));
});

it.each([
  ['as it was', undefined],
  ['with an aggregate', { name: 'n' }],
])('a discarded send stays discarded when its sender comes back %s', async (_name, aggregate) => {
  const bug = broken();
  const nodes = [{ handlers: { Relay } }, { ...shop, handlers: { Count: bug.handler } }];
  const world = await defaultWorld(nodes, routing({ Count: 'b' }));
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Relay', 'k', {}, { id: 'x' });
  await world.advance(1000);
  world.nodes[0].crash();
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
  bug.isFixed = true;
  await skip(world, 6 * MINUTE_MS);
  await world.startNode({ endpoint: 'a', aggregate, handlers: { Relay } });
  await world.advance(2 * MINUTE_MS);
  expect(world.inspect.state('shop', 'shop')).toBeUndefined();
});

it("a discard of a router's second copy, with no aggregate, says that the first may have run", async () => {
  const world = await defaultWorld([{ handlers: { Relay } }, shop], routing({ Count: 'b' }));
  world.hold({ process: world.leader(), where: deletes });
  await world.send('Relay', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.state('shop', 'shop'));
  await world.advance(1000);
  for (const router of world.routers) router.crash();
  await world.nodes[0].stop();
  await skip(world, 6 * MINUTE_MS);
  world.startRouter(1);
  await world.startNode({ endpoint: 'a', handlers: { Relay: Fail } });
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  const summary = await operate(world, discard);
  expect([summary.mayHaveApplied, isCertainDiscard(await answer(world))]).toEqual([1, false]);
});

it("a discard of a handler's second copy, with no aggregate, says that the first may have run", async () => {
  let isDown = false;
  const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: (_c, ctx) => ctx.send('Relay', 'r') } };
  const relay = { endpoint: 'c', handlers: { Relay: (...args) => (isDown ? Fail() : Relay(...args)) } };
  const world = await defaultWorld([front, shop, relay], routing({ Count: 'b', Relay: 'c' }));
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Pay', 'k');
  await world.until(() => world.inspect.state('shop', 'shop'));
  world.nodes[0].crash();
  await skip(world, 6 * MINUTE_MS);
  isDown = true;
  await world.startNode(front);
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
});

describe('a new command under a forgotten id, which fails,', () => {
  async function forgotten() {
    const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count, Fail } }]);
    await world.request('Count', 'k', {}, { id: 'x' });
    for (let round = 0; round < 6; round++) {
      range(40).forEach(() => enqueue(world, 'Count', 'k'));
      await world.untilIdle();
    }
    await skip(world, 2 * DAY_MS);
    return world;
  }

  it('is not answered as applied', async () => {
    const world = await forgotten();
    const { status } = await world.request('Fail', 'k', {}, { id: 'x' });
    await world.untilIdle();
    expect([world.inspect.parked().length, status, (await answer(world)).status]).toEqual([1, 'parked', 'parked']);
  });

  it('is not called applied by its discard', async () => {
    const world = await forgotten();
    await world.send('Fail', 'k', {}, { id: 'x' });
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    const { mayHaveApplied } = await operate(world, discard);
    expect([mayHaveApplied, (await answer(world)).status]).toEqual([0, 'discarded']);
  });
});

describe.each([
  ['the built-in store', () => ({ name: 'n' })],
  ["the user's store", () => ownStore().aggregate],
])('with %s', (_which, store) => {
  it('a discard says that a repeat has been applied by another endpoint of the same state', async () => {
    const aggregate = store();
    const nodes = [
      { aggregate, handlers: { Count: Fail } },
      { endpoint: 'c', aggregate, handlers: { Count } },
    ];
    const world = await defaultWorld(nodes, routing({ Count: 'a' }));
    await world.send('Count', 'k', {}, { id: 'x' });
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    await world.ask({ kind: 'move', types: ['Count'], to: 'c', unordered: true });
    await skip(world, 6 * MINUTE_MS);
    await world.send('Count', 'k', {}, { id: 'x' });
    await world.untilIdle();
    expect(aggregate.load?.('k')?.state ?? world.inspect.state('n', 'k')).toBe(1);
    const summary = await operate(world, discard);
    expect([summary.mayHaveApplied, isCertainDiscard(await answer(world))]).toEqual([1, false]);
  });
});

it('the result is not "discarded" once a repeat by send has been applied', async () => {
  const bug = broken();
  const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count: bug.handler } }]);
  await world.request('Count', 'k', {}, { id: 'x' });
  await operate(world, discard);
  bug.isFixed = true;
  await skip(world, 6 * MINUTE_MS);
  await world.send('Count', 'k', {}, { id: 'x' });
  await world.untilIdle();
  expect([world.inspect.state('n', 'k'), isCertainDiscard(await answer(world))]).toEqual([1, false]);
});

it("a client's delayed command stays discarded when a frozen router stores it again", async () => {
  const bug = broken();
  const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count: bug.handler } }]);
  const leader = world.leader();
  const slow = world.hold({ process: leader, operation: 'put', target: `${PARTITIONS.timer}k` });
  await world.send('Count', 'k', {}, { id: 'x', afterMs: 1000 });
  await world.until(() => slow.calls.length);
  leader.freeze();
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
  bug.isFixed = true;
  await world.advance(5 * MINUTE_MS);
  slow.release();
  leader.thaw();
  await world.advance(2 * MINUTE_MS);
  expect(world.inspect.state('n', 'k')).toBeUndefined();
});

it('a discard of one branch of a forward is not certain while the other is on its way', async () => {
  const Pay = (_command, ctx) => ['b', 'c'].forEach((to) => ctx.forward(to));
  const nodes = [{ handlers: { Pay } }, { endpoint: 'b', aggregate: { name: 'n' }, handlers: { Pay: Fail } }];
  const world = await defaultWorld(nodes, routing());
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  await operate(world, discard);
  await world.startNode({ endpoint: 'c', aggregate: { name: 'n' }, handlers: { Pay: Count } });
  await world.advance(MINUTE_MS);
  expect([world.inspect.state('n', 'k'), isCertainDiscard(await answer(world))]).toEqual([1, false]);
});

it('a discard of a forwarded command is not certain if the forwarding handler has changed state', async () => {
  const Pay = (command, ctx) => (Count(command, ctx), ctx.forward('b'));
  const nodes = [
    { aggregate: { name: 'n' }, handlers: { Pay } },
    { endpoint: 'b', aggregate: { name: 'n' }, handlers: { Pay: Fail } },
  ];
  const world = await defaultWorld(nodes, routing());
  await world.request('Pay', 'k', {}, { id: 'x' });
  await operate(world, discard);
  expect([world.inspect.state('n', 'k'), isCertainDiscard(await answer(world))]).toEqual([1, false]);
});

describe("a command has committed to a store of the user's own, and its node has died before the send:", () => {
  async function committed() {
    const { stored, aggregate } = ownStore();
    const store = { isDown: false };
    const load = (key) => (store.isDown ? Fail() : aggregate.load(key));
    const Pay = (command, ctx) => ctx.send('Count', 'shop', Count(command, ctx));
    const payer = { endpoint: 'a', aggregate: { ...aggregate, name: 'payments', load }, handlers: { Pay } };
    const world = await defaultWorld([payer, shop], routing({ Count: 'b' }));
    world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.until(() => stored.has('k'));
    world.nodes[0].crash();
    return { world, store, stored, payer };
  }

  it('a plain retry makes the send', async () => {
    const { world, store, payer } = await committed();
    store.isDown = true;
    await world.startNode(payer);
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    store.isDown = false;
    await operate(world, retry);
    expect(world.inspect.state('shop', 'shop')).toBe(1);
  });

  it.each([
    ['no aggregate', undefined],
    ['another aggregate', { name: 'other' }],
  ])('a retry that is redirected to an endpoint with %s does not lose the send', async (_name, aggregate) => {
    const { world, store, stored, payer } = await committed();
    store.isDown = true;
    await world.startNode(payer);
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    await world.startNode({ endpoint: 'c', aggregate, handlers: { Pay: aggregate ? Count : () => {} } });
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'c' }]));
    store.isDown = false;
    await operate(world, retry);
    await world.send('Pay', 'k');
    await world.advance(MINUTE_MS);
    const { state } = stored.get('k');
    expect({ credited: world.inspect.state('shop', 'shop'), parked: world.inspect.parked().length }).toEqual({
      credited: state,
      parked: 0,
    });
  });
});

it.each([
  ['together', [{}]],
  ['the forward first', [{ endpoint: 'b' }, { endpoint: 'a' }]],
  ['the forward last', [{ endpoint: 'a' }, { endpoint: 'b' }]],
])("a sender is told when a forwarder's record and its forward are discarded: %s", async (_order, selections) => {
  let Pay = Fail;
  const front = { aggregate: { name: 'a' }, handlers: { Pay: (command, ctx) => Pay(command, ctx) } };
  const world = await defaultWorld([front, { ...shop, handlers: { Pay: Fail } }], routing());
  await world.request('Pay', 'k', {}, { id: 'x', timeoutMs: 500 });
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  Pay = (_command, ctx) => ctx.forward('b');
  const { calls } = world.hold({ process: world.nodes[0], service: 'DynamoDB', where: deletes });
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.until(() => calls.length > 0);
  world.nodes[0].crash();
  await world.until(() => world.inspect.parked().length === 2, 5 * MINUTE_MS);
  await world.advance(MINUTE_MS);
  for (const selection of selections) {
    expect(await answer(world)).toMatchObject({ status: 'parked' });
    await operate(world, discard, selection);
  }
  expect([world.inspect.parked(), await answer(world)]).toMatchObject([[], { status: 'discarded' }]);
});

it.each([0, 6])(
  'a copy that is left at a gateway runs although its forward was discarded %i minutes ago',
  async (minutes) => {
    const bug = broken();
    const gateway = (Pay) => ({ endpoint: 'a', handlers: { Pay } });
    const forward = (_command, ctx) => ctx.forward('b');
    const world = await defaultWorld([gateway(forward), { ...shop, handlers: { Pay: bug.handler } }], routing());
    world.hold({ process: world.nodes[0], where: deletes });
    await world.request('Pay', 'k', {}, { id: 'x', timeoutMs: 500 });
    world.nodes[0].crash();
    await world.startNode(gateway((command, ctx) => (bug.isFixed ? forward(command, ctx) : Fail())));
    await world.until(() => world.inspect.parked().length === 2, 5 * MINUTE_MS);
    await operate(world, discard, { endpoint: 'b' });
    await skip(world, minutes * MINUTE_MS);
    bug.isFixed = true;
    await operate(world, retry);
    expect([world.inspect.state('shop', 'k'), await answer(world)]).toMatchObject([1, { status: 'handled' }]);
  },
);

it('a further copy stays discarded once the one that was left at its gateway has been discarded too', async () => {
  const bug = broken();
  const front = {
    endpoint: 'c',
    aggregate: { name: 'front' },
    handlers: { Order: (_command, ctx) => ctx.send('Pay', 'k') },
  };
  const gateway = (Pay) => ({ endpoint: 'a', handlers: { Pay } });
  const nodes = [front, gateway((_command, ctx) => ctx.forward('b')), { ...shop, handlers: { Pay: bug.handler } }];
  const world = await defaultWorld(nodes, routing({ Order: 'c' }));
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Order', 'k');
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  world.nodes[0].crash();
  await world.ask({ kind: 'pause', endpoint: 'b' });
  await skip(world, 6 * MINUTE_MS);
  const { calls } = world.hold({ process: world.nodes[1], service: 'SQS', where: deletes });
  await world.startNode(front);
  await world.until(() => calls.length, 5 * MINUTE_MS);
  world.nodes[1].crash();
  await world.startNode(gateway(Fail));
  await world.until(() => world.inspect.parked().length === 2, 5 * MINUTE_MS);
  for (const endpoint of 'ba') await operate(world, discard, { endpoint });
  bug.isFixed = true;
  await world.ask({ kind: 'resume', endpoint: 'b' });
  await world.advance(MINUTE_MS);
  expect([world.inspect.state('shop', 'k'), world.inspect.parked()]).toEqual([undefined, []]);
});
