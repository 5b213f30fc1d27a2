import { discard } from '../../lib/admin/discard';
import { LIMITS } from '../../lib/protocol/limits';
import { prepare } from '../../lib/protocol/outgoing';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, ownStore, routing, skip } from './kit';

const SHOP = { endpoint: 'shop', aggregate: { name: 'shop' }, handlers: { Count, Other() {} } };
const routes = (types = {}) => ({
  name: 'faults',
  endpoints: Object.fromEntries(['a', 'b', 'c', 'd', 'e', 'shop'].map((name) => [name, { lanes: 1 }])),
  routes: routing({ Count: 'shop', Other: 'shop', ...types }).config.routes,
});
const start = (nodes, types?) => defaultWorld([SHOP, ...nodes], { config: routes(types) });
const credited = (world) => world.inspect.state('shop', 'shop');

/** A node that takes these steps for `Pay`: it credits the shop, or forwards to the endpoint of that name. */
function payer(endpoint, steps, name?) {
  function Pay(command, ctx) {
    if (name) Count(command, ctx);
    for (const step of steps) void (step === 'credit' ? ctx.send('Count', 'shop') : ctx.forward(step));
  }
  return { endpoint, aggregate: name && { name }, handlers: { Pay } };
}

async function pay(world, afterMs = 0) {
  if (afterMs > 0) await skip(world, afterMs);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.untilIdle();
}

/** Replaces the nodes of these endpoints. */
async function deploy(world, ...nodes) {
  for (const node of nodes) {
    for (const old of world.nodes) if (old.alive && old.endpoint === node.endpoint) await old.stop();
    await world.startNode(node);
  }
}

/** Has a key's aggregate move its earlier ids into pages. */
async function crowd(world, type, key) {
  range(200).forEach(() => enqueue(world, type, key));
  await world.advance(20_000);
}

describe('what a repeated command sends is applied once, although a deploy between its copies', () => {
  const credit = (endpoint, name?) => payer(endpoint, ['credit'], name);

  it.each([
    ['adds the aggregate', [credit('a')], [credit('a', 'n')], 1],
    ['removes the aggregate', [credit('a', 'n')], [credit('a')], 1],
    ['renames the aggregate', [credit('a', 'n')], [credit('a', 'm')], 1],
    ['adds a forward', [credit('a')], [payer('a', ['b']), credit('b')], 1],
    ['removes a forward', [payer('a', ['b']), credit('b')], [credit('a')], 1],
    ['lengthens the path', [payer('a', ['c']), credit('c')], [payer('a', ['b']), payer('b', ['c'])], 1],
    [
      'lengthens a path along which two handlers send the same',
      [payer('a', ['c', 'credit']), credit('c')],
      [payer('a', ['b', 'credit']), payer('b', ['c'])],
      2,
    ],
    ['adds a second forward', [payer('a', ['c']), credit('c')], [payer('a', ['b', 'c']), payer('b', [])], 1],
    [
      'replaces one of two forwards',
      [payer('a', ['b', 'c']), credit('b'), credit('c')],
      [payer('a', ['d', 'b']), credit('d')],
      2,
    ],
    [
      'adds a second forward below a forward to two',
      [payer('a', ['b', 'c']), payer('b', ['d']), credit('c'), credit('d')],
      [payer('b', ['d', 'e']), payer('e', [])],
      2,
    ],
    [
      'removes one of two forwards below a forward to two',
      [payer('a', ['b', 'c']), payer('b', ['d', 'e']), credit('c'), credit('d'), credit('e')],
      [payer('b', ['d'])],
      3,
    ],
  ])('%s', async (_change, before, after, expected) => {
    const world = await start(before);
    await pay(world);
    expect(credited(world)).toBe(expected);
    await deploy(world, ...after);
    await pay(world, 6 * MINUTE_MS);

    expect(credited(world)).toBe(expected);
  });

  const relay = (name?) => ({
    ...{ endpoint: 'b', aggregate: name && { name } },
    handlers: { Relay: (_command, ctx) => ctx.send('Count', 'shop') },
  });
  const source = (name?) => ({
    ...{ endpoint: 'a', aggregate: name && { name } },
    handlers: { Pay: (_command, ctx) => ctx.send('Relay', 'k') },
  });

  it('moves the aggregate from one handler to the next', async () => {
    const world = await start([source('n'), relay()], { Relay: 'b' });
    await pay(world);
    await deploy(world, source(), relay('n'));
    await pay(world, 6 * MINUTE_MS);

    expect(credited(world)).toBe(1);
  });

  const delayedSource = (name?) => ({
    ...source(name),
    handlers: { Pay: (_command, ctx) => ctx.send('Relay', 'k', {}, { afterMs: 1000 }) },
  });

  it.each([
    ["an outbox's", source('n'), 0],
    ["an outbox's delayed command", delayedSource('n'), 0],
    ['the delayed command of a handler that runs again', delayedSource(), 0],
    ['far into a chain of sends', source('n'), LIMITS.chainDepth],
  ])('adds the aggregate, and the second copy comes after the window and is %s', async (_what, sender, depth) => {
    const world = await start([sender, relay()], { Relay: 'b' });
    world.hold({ process: world.nodes[1], operation: 'delete' });
    const cause = { id: 'w', type: 'Pay', key: 'k' };
    world.queue(world.deployment.entryQueueUrl).send([prepare({ ...cause, id: 'x', cause, depth }, 'command')]);
    await world.until(() => credited(world));
    world.nodes[1].crash();
    await crowd(world, 'Other', 'shop');
    await skip(world, 25 * HOUR_MS);
    await deploy(world, relay('m'), sender);
    await world.untilIdle();
    await world.advance(5000);

    expect(credited(world)).toBe(1);
  });
});

describe("a delayed command's sends are applied once, although its second copy has a far longer delay and a new aggregate", () => {
  const nodes = (afterMs, sender, relay) => [
    {
      ...{ endpoint: 'a', aggregate: sender && { name: sender } },
      handlers: { Pay: (_command, ctx) => ctx.send('Relay', 'k', {}, { afterMs }) },
    },
    {
      ...{ endpoint: 'b', aggregate: relay && { name: relay } },
      handlers: { Relay: (_command, ctx) => ctx.send('Count', 'shop') },
    },
  ];

  it.each([
    ['after a short delay, at any rate', 1000, undefined, undefined, 10],
    ['after no delay, at any rate', undefined, undefined, undefined, 10],
    ['where its sender has a new aggregate too', 1000, 'n', 'm', LIMITS.rememberedIds],
  ])('%s', async (_when, afterMs, senderBefore, senderAfter, rememberedIds) => {
    const limit = jest.replaceProperty(LIMITS as { rememberedIds: number }, 'rememberedIds', rememberedIds);
    try {
      const world = await start(nodes(afterMs, senderBefore, undefined), { Relay: 'b' });
      world.hold({ process: world.nodes[1], operation: 'delete' });
      enqueue(world, 'Pay', 'k');
      await world.until(() => credited(world));
      world.nodes[1].crash();
      await crowd(world, 'Other', 'shop');
      await skip(world, 6 * MINUTE_MS);
      await deploy(world, ...nodes(26 * HOUR_MS, senderAfter, 'relay'));
      await world.advance(20_000);
      await skip(world, 26 * HOUR_MS);
      await world.advance(30_000);

      expect(world.table.scan('state#k').map(({ sk }) => sk)).toContain('relay');
      expect(credited(world)).toBe(1);
    } finally {
      limit.restore();
    }
  });
});

it('a chain of delayed commands does not look ever further back for copies', async () => {
  const Poll = (_command, ctx) => ctx.send('Relay', 'k', {}, { afterMs: HOUR_MS });
  const Relay = (_command, ctx) => ctx.send('Poll', 'k', {}, { afterMs: HOUR_MS });
  const nodes = [
    { aggregate: { name: 'n' }, handlers: { Poll } },
    { endpoint: 'b', handlers: { Relay } },
  ];
  const world = await start(nodes, { Relay: 'b' });
  const ages: number[] = [];
  world.queue(world.deployment.laneUrls.b[0]).onAccept = ({ message }) => {
    const [, causeSentAt] = /"causeSentAt":(\d+)/.exec(message.body) ?? [];
    if (causeSentAt) ages.push(world.ports.clock.wall() - Number(causeSentAt));
  };
  enqueue(world, 'Poll', 'k');
  await world.advance(5000);
  for (let hour = 0; hour < 5; hour++) await skip(world, HOUR_MS);

  expect(ages.map((ms) => Math.round(ms / HOUR_MS))).toEqual([1, 1, 1]);
});

describe('what a repeated command sends is applied once, although protocol 2 comes into force between its copies', () => {
  const relay = (endpoint, type, next, key) => ({
    endpoint,
    handlers: { [type]: (_command, ctx) => ctx.send(next, key) },
  });

  it.each([
    ['directly', [payer('a', ['credit', 'credit'])], 2],
    ['around a forward', [payer('a', ['credit', 'b', 'credit']), payer('b', ['credit'])], 3],
    ['through a second handler', [relay('a', 'Pay', 'Relay', 'k'), relay('b', 'Relay', 'Count', 'shop')], 1],
  ])('%s', async (_how, nodes, expected) => {
    const world = await defaultWorld([], { config: routes({ Relay: 'b' }), isUpgraded: true });
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.advance(5000);
    expect(world.inspect.table?.protocol).toBe(undefined);
    await deploy(world, SHOP, ...nodes);
    await world.untilIdle();
    expect([world.inspect.table?.protocol, credited(world)]).toEqual([2, expected]);
    await crowd(world, 'Other', 'shop');
    await pay(world, 6 * MINUTE_MS);

    expect(credited(world)).toBe(expected);
  });
});

it("a command that comes before a new context's first node has its sends applied once, across a deploy", async () => {
  const world = await defaultWorld([], { config: routes() });
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.advance(5000);
  // Its successor cannot read this store, and so runs the repeat.
  await deploy(world, SHOP, { ...payer('a', ['credit'], 'n'), aggregate: ownStore().aggregate });
  await world.untilIdle();
  await deploy(world, payer('a', ['credit'], 'm'));
  await pay(world, 6 * MINUTE_MS);

  expect([world.inspect.state('m', 'k'), credited(world)]).toEqual([1, 1]);
});

describe('an id that is used again after its window is a new command, whose sends count', () => {
  const forgetful = (handlers) => ({
    aggregate: { name: 'n' },
    idWindowHours: 1,
    handlers: { Fill() {}, ...handlers },
  });
  const Pay = (_command, ctx) => ctx.send('Count', 'shop');

  it.each([
    ['directly', Pay],
    ['through a handler with no aggregate', (_command, ctx) => ctx.send('Relay', 'k')],
  ])('%s, although their receiver remembers the earlier ones', async (_how, Pay_) => {
    const relay = { endpoint: 'b', handlers: { Relay: Pay } };
    const world = await start([forgetful({ Pay: Pay_ }), relay], { Relay: 'b' });
    await pay(world);
    await crowd(world, 'Fill', 'k');
    await pay(world, 2 * HOUR_MS);

    expect(credited(world)).toBe(2);
  });

  it('also where the window has been cut short by the number of ids', async () => {
    const limit = jest.replaceProperty(LIMITS as { rememberedIds: number }, 'rememberedIds', 10);
    try {
      const world = await start([forgetful({ Pay })]);
      await pay(world);
      await crowd(world, 'Fill', 'k');
      await pay(world, 6 * MINUTE_MS);

      expect(credited(world)).toBe(2);
    } finally {
      limit.restore();
    }
  });

  it('although the handler had no aggregate the first time', async () => {
    const world = await start([{ handlers: { Pay } }]);
    await pay(world);
    await deploy(world, { endpoint: 'a', ...forgetful({ Pay }) });
    await pay(world, 2 * HOUR_MS);

    expect(credited(world)).toBe(2);
  });
});

it('commands of two types under one key and id, at two aggregates, each have their sends applied', async () => {
  const other = { ...payer('b', ['credit'], 'm'), handlers: { Tip: payer('b', ['credit']).handlers.Pay } };
  const world = await start([payer('a', ['credit'], 'n'), other], { Tip: 'b' });
  await pay(world);
  await skip(world, 6 * MINUTE_MS);
  enqueue(world, 'Tip', 'k', {}, 'x');
  await world.untilIdle();

  expect(credited(world)).toBe(2);
});

describe('a handler with an aggregate that forwards', () => {
  it.each([
    ['no aggregate', undefined],
    ['an aggregate', 'other'],
  ])('runs once, although the repeat comes by a longer path, through an endpoint with %s', async (_with, name) => {
    const world = await start([payer('b', ['credit', 'c'], 'n'), payer('c', ['credit'])], { Pay: 'b' });
    await pay(world);
    await deploy(world, payer('a', ['b'], name));
    await world.deploy(routes());
    await world.advance(20_000);
    await pay(world, 6 * MINUTE_MS);

    expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([1, 2]);
  });

  it('runs again each time that the command comes back to it, and not for a repeat', async () => {
    function Pay(command, ctx) {
      ctx.send('Count', 'shop');
      if (Count(command, ctx) < 3) ctx.forward('b');
    }
    const world = await start([{ aggregate: { name: 'n' }, handlers: { Pay } }, payer('b', ['a'])]);
    await pay(world);
    await pay(world, 6 * MINUTE_MS);

    expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([3, 3]);
  });

  it('does not hide what the next handler sends, when that runs only for the repeat', async () => {
    const broken = { endpoint: 'b', handlers: { Pay: () => JSON.parse('') } };
    const world = await start([payer('a', ['credit', 'b'], 'n'), broken]);
    await pay(world);
    await world.run(discard(world.ports, OPERATOR, {}));
    await deploy(world, payer('b', ['credit']));
    await pay(world, 6 * MINUTE_MS);

    expect(credited(world)).toBe(2);
  });
});
