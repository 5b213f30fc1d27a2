import { Unavailable } from '../../lib/node/errors';
import { SOURCES, steadyKey } from '../state/steady-key';
import { range } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, ownStore, routing, skip } from './kit';

describe('when 400 payers each send a deposit to one shop, and their next commands wait out a long outage', () => {
  const changes = {
    'a node joins': (world, node) => world.startNode(node),
    async 'the nodes restart'(world, node) {
      for (const old of [...world.nodes]) {
        await world.startNode(node);
        await world.advance(5000);
        await old.stop();
      }
    },
  };

  it.each(Object.keys(changes))('the shop is credited 400 times although %s', async (change) => {
    let down = true;
    const node = {
      endpoint: 'a',
      aggregate: { name: 'account' },
      handlers: {
        Transfer: (_command, ctx) => ctx.send('Deposit', 'shop'),
        Deposit: Count,
        Notify() {
          if (down) throw new Unavailable('mail is down');
        },
      },
    };
    const world = await defaultWorld([node, node]);
    for (const payer of range(400)) {
      for (const type of ['Transfer', 'Notify']) enqueue(world, type, `payer-${payer}`);
      await world.advance(50);
    }
    await world.advance(6 * MINUTE_MS);
    await changes[change](world, node);
    await world.advance(100_000);
    down = false;
    await world.untilIdle();

    expect(world.inspect.state('account', 'shop')).toBe(400);
  });
});

async function enqueueMany(world, key, ids) {
  // The model is slow to delete from a very long group.
  for (let start = 0; start < ids.length; start += 1000) {
    for (const id of ids.slice(start, start + 1000)) enqueue(world, 'Count', key, {}, id);
    await world.untilIdle(HOUR_MS);
  }
}

const idsOf = (count, prefix = 'id') => range(count).map((n) => `${prefix}-${n}`);

async function replaceNode(world, node) {
  world.nodes.at(-1).crash();
  await world.startNode({ endpoint: 'a', ...node });
}

describe.each(['the built-in', "the user's own"])('with %s store', (which) => {
  async function counting(options = {}, handlers = {}) {
    const own = which === "the user's own" && ownStore();
    const node = { aggregate: own ? own.aggregate : { name: 'count' }, handlers: { Count, ...handlers }, ...options };
    const world = await defaultWorld([node]);
    return { world, node, count: (key) => (own ? own.stored.get(key)?.state : world.inspect.state('count', key)) };
  }

  it.each([130, 5000])(
    '%i commands that are sent again 23 hours later, to a new node, are applied once',
    async (total) => {
      const { world, node, count } = await counting();
      await enqueueMany(world, 'k', idsOf(total));
      await skip(world, 23 * HOUR_MS);
      await replaceNode(world, node);
      await enqueueMany(world, 'k', idsOf(total + 1));

      expect(count('k')).toBe(total + 1);
    },
  );

  it.each(['send', 'publish', 'forward'])(
    'what a handler has sent by ctx.%s is applied once, although its node dies and stays dead for longer than the window',
    async (how) => {
      const Cause = (_command, ctx) =>
        how === 'send' ? ctx.send('Count', 'k') : how === 'publish' ? ctx.publish('Count') : ctx.forward('a');
      const own = which === "the user's own" && ownStore();
      const target = {
        aggregate: own ? own.aggregate : { name: 'count' },
        idWindowHours: 1,
        handlers: { Count, Cause: Count },
      };
      const source = { endpoint: 'b', aggregate: { name: 'cause' }, handlers: { Cause } };
      const routes = [
        { type: 'Cause', to: 'b' },
        { type: 'Count', to: 'a' },
      ];
      const config = { endpoints: { a: {}, b: {} }, routes, subscriptions: { Count: ['a'] } };
      const world = await defaultWorld([target, source], { config });
      const count = () => (own ? own.stored.get('k')?.state : world.inspect.state('count', 'k'));
      world.hold({ process: world.nodes[1], operation: 'delete' });
      enqueue(world, 'Cause', 'k');
      await world.until(count);
      world.nodes[1].crash();
      for (const id of idsOf(5000)) enqueue(world, 'Count', 'k', {}, id);
      await world.until(() => count() === 5001);
      await skip(world, 13 * 24 * HOUR_MS);
      world.nodes[0].crash();
      for (const node of [target, source]) await world.startNode({ endpoint: 'a', ...node });
      await world.untilIdle();

      expect(count()).toBe(5001);
    },
  );

  it("a key's last 128 ids are recognised after any time, and older ones are free again after the window", async () => {
    const { world, node, count } = await counting({ idWindowHours: 1 });
    await enqueueMany(world, 'k', idsOf(1000));
    await skip(world, 60 * 24 * HOUR_MS);
    await replaceNode(world, node);
    await enqueueMany(world, 'k', idsOf(1000).slice(-128));
    expect(count('k')).toBe(1000);

    await enqueueMany(world, 'k', idsOf(1));
    expect(count('k')).toBe(1001);
  });
});

it('a repeat that is sent after 23 hours, and then waits two more for a relay, is applied once', async () => {
  const Relay = jest.fn((_command, ctx) => ctx.send('Count', 'k'));
  const relay = { endpoint: 'b', handlers: { Relay } };
  const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count } }, relay], routing({ Relay: 'b' }));
  enqueue(world, 'Relay', 'k', {}, 'x');
  await world.untilIdle();
  await enqueueMany(world, 'k', idsOf(200));
  await skip(world, 23 * HOUR_MS);
  await world.nodes[1].stop();
  enqueue(world, 'Relay', 'k', {}, 'x');
  await skip(world, 2 * HOUR_MS);
  await world.startNode(relay);
  await world.untilIdle();

  expect([Relay.mock.calls.length, world.inspect.state('n', 'k')]).toEqual([2, 201]);
});

describe('remembering ids', () => {
  const padded = (_command, ctx) => void (ctx.state = { n: (ctx.state?.n ?? 0) + 1, padding: 'x'.repeat(180) });
  const NODE = { aggregate: { name: 'account' }, handlers: { Count: padded } };
  const reads = (world) =>
    ['get', 'query'].reduce(
      (sum, operation) => sum + world.meter.total({ operation, target: /^(state|ids)#/ }).requests,
      0,
    );

  it('costs a warm key with 200 bytes of state no read, and at most 1.2 write units a commit', async () => {
    const world = await defaultWorld([NODE]);
    const key = crypto.randomUUID();
    await enqueueMany(world, key, ['first']);
    world.meter.reset();
    for (const id of idsOf(4400)) await enqueueMany(world, key, [id]);

    expect(world.meter.total({ operation: 'put', target: 'state#' }).requests).toBe(4400);
    expect(world.meter.total({ target: /^(state|ids)#/ }).writeUnits / 4400).toBeLessThanOrEqual(1.2);
    expect(reads(world)).toBe(0);
  });

  it.each(Object.keys(SOURCES).slice(1))('costs at most 1.2 write units a commit also from: %s', async (source) => {
    const { state, ids } = await steadyKey(source, 150);

    expect(state.writeUnits).toBe(150);
    // Archiving the pages adds one delete for each, and at most three units for each 64 ids.
    expect((state.writeUnits + 2 * ids.writeUnits) / 150 + 3 / 64).toBeLessThanOrEqual(1.2);
  });

  it('costs a cold key that has had few commands one read', async () => {
    const world = await defaultWorld([NODE]);
    await enqueueMany(world, 'k', idsOf(20));
    await world.nodes[0].stop();
    await world.startNode({ endpoint: 'a', ...NODE });
    world.meter.reset();
    await enqueueMany(world, 'k', ['later']);

    expect(reads(world)).toBe(1);
  });

  it('lets a key with 100,000 of them fail over within 7 s, reading few, and recognise the oldest', async () => {
    const world = await defaultWorld([NODE, NODE]);
    const applied = () => world.inspect.state('account', 'k').n;
    await enqueueMany(world, 'k', idsOf(100_000));
    await skip(world, 6 * MINUTE_MS);
    world.ownerOf('a', 'k').crash();
    world.meter.reset();
    for (const id of ['id-0', 'new']) enqueue(world, 'Count', 'k', {}, id);

    expect(await world.untilIdle()).toBeLessThan(7000);
    expect(applied()).toBe(100_001);
    expect(world.meter.total({ target: 'ids#' }).readUnits).toBeLessThan(50);
  });

  it('is as exact on a node that has room to cache none', async () => {
    const world = await defaultWorld([{ ...NODE, cacheBytes: 1 }]);
    await enqueueMany(world, 'k', idsOf(4500));
    await skip(world, 6 * MINUTE_MS);
    await enqueueMany(
      world,
      'k',
      idsOf(4500).filter((_, n) => n % 50 === 0),
    );

    expect(world.inspect.state('account', 'k').n).toBe(4500);
  });
});
