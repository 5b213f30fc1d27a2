import * as z from 'zod';
import { retry } from '../../lib/admin/retry';
import { Rejected } from '../../lib/node/errors';
import { query } from '../../lib/protocol/declarations';
import { decodeEnvelope } from '../../lib/protocol/envelope';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { testContext, testNode } from '../../lib/testing';
import { ownStore } from '../faults/kit';
import { startWorld } from '../model/world';
import { deployed } from '../serverless/kit';
import { withOperator } from '../state/kit';
import { configWith, log, LOGGING, OPERATOR, range, sendEach, story } from '../stories/kit';

const Read = (_query, ctx) => ctx.state;
const READING = { ...LOGGING, queries: { Read }, retry: { attempts: 1 } };
const ask = (world, type, key, options) => world.withClient((client) => client.query(type, key, {}, options));
const contextOf = (node, config) =>
  testContext({ config: configWith(config), nodes: [{ endpoint: 'a', ...READING, ...node }] });

describe('a query', () => {
  it('sees every command that its caller sent before it, and none that came after', async () => {
    const world = await story([READING]);
    const answers = await world.withClient((client) =>
      Promise.all(range(12).map((n) => (void client.send('Work', 'k', { n }), client.query('Read', 'k')))),
    );
    expect(answers).toMatchObject(range(12).map((n) => ({ status: 'handled', value: range(n + 1), held: false })));
  });

  it('of an unknown key makes no row, and leaves only an answer that expires', async () => {
    const world = await story([READING]);
    expect(await ask(world, 'Read', 'nobody')).toEqual({ id: expect.any(String), status: 'handled', held: false });
    const left = world.table.scan().filter(({ pk, data }) => (pk + data).includes('nobody'));
    expect(left).toMatchObject([{ pk: expect.stringContaining(PARTITIONS.mailbox), expiresAt: expect.any(Number) }]);
  });

  it('of a held key is not parked, sees the last commit and says so', async () => {
    let isBroken = true;
    const Work = (command, ctx) => {
      if (isBroken && command.body.n === 1) throw new Error('a bug');
      log(command, ctx);
    };
    const world = await story([{ ...READING, handlers: { Work } }]);
    await sendEach(world, ['k'], 3);
    for (let left = 2; left > 0; left--)
      expect(await ask(world, 'Read', 'k')).toMatchObject({ value: [0], held: true });
    expect(world.inspect.parked()).toHaveLength(2);
    isBroken = false;
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.untilIdle();
    expect(await ask(world, 'Read', 'k')).toMatchObject({ value: [0, 1, 2], held: false });
  });

  it.each([
    ['throws', () => JSON.parse('{'), /^SyntaxError/],
    ['assigns the state', (_, ctx) => void (ctx.state = []), /^ReadOnly: a query cannot change ctx.state/],
    ['changes it in place', (_, ctx) => ctx.state.push(7), /^ReadOnly: a query cannot change ctx.state/],
    ...['send', 'publish', 'schedule', 'cancel', 'forward'].map((name) => [
      `calls ctx.${name}`,
      (_, ctx) => ctx[name]('Work', 'k', { n: 9 }),
      new RegExp(`^ReadOnly: a query cannot call ctx.${name}`),
    ]),
    ['returns a Map', () => new Map(), /^Unstorable: the result is a Map/],
    ['returns too much', () => 'x'.repeat(400_000), /^Unstorable: the result is too large/],
    ['has no handler', undefined, /^NoHandler/],
  ])('that %s fails to its caller, and the key goes on untouched', async (_, Bad, reason) => {
    const context = await contextOf({ queries: { Read, Bad } });
    await context.send('Work', 'k', { n: 0 });
    const startedAt = context.now();
    expect(await context.query('Bad', 'k')).toMatchObject({ status: 'failed', reason: expect.stringMatching(reason) });
    await context.send('Work', 'k', { n: 1 });
    expect(await context.query('Read', 'k')).toMatchObject({ value: [0, 1], held: false });
    expect([await context.failures(), context.now() - startedAt]).toEqual([[], 0]);
  });

  it('that is rejected tells its caller, and leaves no record', async () => {
    const Secret = () => Promise.reject(new Rejected('not yours'));
    const context = await contextOf({ queries: { Secret } });
    expect(await context.query('Secret', 'k')).toMatchObject({ status: 'rejected', reason: 'not yours', held: false });
    expect(await context.rejections()).toEqual([]);
  });

  it('has its body checked by its schema, and gets its attributes', async () => {
    const messages = { Page: query(z.object({ size: z.number().default(10) })) };
    const Page = ({ body, attributes, key }) => [key, body.size, attributes.tenant];
    const context = await contextOf({ messages, queries: { Page } });
    const answer = await context.query('Page', 'a key', {}, { attributes: { tenant: 't' } });
    expect(answer.value).toEqual(['a key', 10, 't']);
    expect((await context.query('Page', 'k', { size: 'all' })).reason).toMatch(/^InvalidBody: .*body.size/);
  });

  it.each([
    ['no route', { routes: [], subscriptions: { Read: ['a'] } }, /no route matches/],
    ['an endpoint with no nodes', { routes: [{ type: '*', to: 'b' }] }, /routed to b, which has no nodes/],
  ])('with %s fails at the router, and is not parked', async (_, config, reason) => {
    const context = await contextOf({}, config);
    expect(await context.query('Read', 'k')).toMatchObject({ status: 'failed', reason: expect.stringMatching(reason) });
    expect([await context.failures(), context.delivered('b')]).toEqual([[], []]);
  });

  it.each([
    [{}, { timeoutMs: 0 }, /timeoutMs is 0; give a number of milliseconds from 1 to 900000/],
    [{}, { id: 'mine' }, /id/],
    [{ bulk: 'x'.repeat(270_000) }, {}, /the query is \d+ bytes/],
  ])('is refused before it is sent if it cannot work (%#)', async (body, options, error) => {
    await expect((await contextOf()).query('Read', 'k', body, options)).rejects.toThrow(error);
  });

  it('that is sent as a command parks with the way out', async () => {
    const context = await contextOf();
    expect((await context.request('Read', 'k')).reason).toMatch(/is a query on a, .* use client.query/);
  });

  it.each([-120_000, 120_000])(
    'is dropped once nobody waits, and only then, with a clock %d ms out',
    async (skewMs) => {
      const calls = [];
      const handlers = { Work: (_command, _ctx, process) => process.sleep(2000) };
      const world = await story([{ handlers, queries: { Read: ({ body }) => calls.push(body) }, process: { skewMs } }]);
      await world.send('Work', 'k');
      const answers = await world.withClient((client) =>
        Promise.all([1000, 5000].map((timeoutMs) => client.query('Read', 'k', timeoutMs, { timeoutMs }))),
      );
      expect([answers.map(({ status }) => status), calls]).toEqual([['unknown', 'handled'], [5000]]);
    },
  );

  it('that has outlived its caller in the entry queue goes to no lane', async () => {
    const world = await startWorld({ config: configWith(), routers: 0 });
    expect(await ask(world, 'Read', 'k', { timeoutMs: 500 })).toMatchObject({ status: 'unknown' });
    world.startRouter(1);
    // With no node, whatever reached a lane would stay there.
    await world.untilIdle(15_000);
    expect(world.inspect.parked()).toEqual([]);
  });

  it('shows at once what an operator has set or erased, beside a warm cache', async () => {
    const world = withOperator(await story([{ ...READING, aggregate: { name: 'customer' } }]));
    await world.request('Work', 'k', { n: 0 });
    await world.set('k', '[7]');
    expect((await ask(world, 'Read', 'k')).value).toEqual([7]);
    await world.erase('k');
    expect(await ask(world, 'Read', 'k')).toEqual({ id: expect.any(String), status: 'handled', held: false });
  });

  it('that never returns has its signal aborted, and keeps neither its key nor its slot', async () => {
    let signal;
    const Hang = (_query, ctx) => ((signal = ctx.signal), new Promise(() => {}));
    const world = await story([{ ...READING, queries: { Hang }, concurrency: 1, handlerTimeoutMs: 2000 }]);
    expect(await ask(world, 'Hang', 'k', { timeoutMs: 500 })).toMatchObject({ status: 'unknown' });
    expect(await world.request('Work', 'k', { n: 0 }, { timeoutMs: 500 })).toMatchObject({ status: 'handled' });
    expect(signal.aborted).toBe(true);
    expect((await ask(world, 'Hang', 'k')).reason).toMatch(/^TimeoutError: the handler took over 2000 ms/);
  });

  it('that crashes its node is failed after a few deliveries, and parks nothing', async () => {
    const world = await story([]);
    for (const index of range(5))
      await world.startNode({
        endpoint: 'a',
        ...READING,
        queries: { Crash: () => (world.nodes[index].crash(), new Promise(() => {})) },
      });
    await world.untilPlaced();
    expect((await ask(world, 'Crash', 'k', { timeoutMs: 90_000 })).reason).toMatch(/^Crash/);
    expect(await world.request('Work', 'k', { n: 0 })).toMatchObject({ status: 'handled' });
  });

  it('finds the one node that has its handler, as in a rolling deploy', async () => {
    const world = await story([LOGGING, READING]);
    const key = range(20)
      .map(String)
      .find((one) => world.ownerOf('a', one) === world.nodes[0]);
    await sendEach(world, [key], 1);
    expect(await ask(world, 'Read', key)).toMatchObject({ value: [0] });
  });

  it('waits for the backlog that a move has left at the old endpoint', async () => {
    const Work = (command, ctx, process) => process.sleep(300).then(() => log(command, ctx));
    const world = await story(['a', 'b'].map((endpoint) => ({ ...READING, handlers: { Work }, endpoint })));
    await expect(world.ask({ kind: 'move', types: ['Work'], to: 'b' })).rejects.toThrow();
    await sendEach(world, ['a key'], 15);
    await world.ask({ kind: 'move', types: ['Work', 'Read'], to: 'b' });
    expect(world.handled().length).toBeLessThan(15);
    expect(await ask(world, 'Read', 'a key')).toMatchObject({ value: range(15), held: false });
  });

  it('wakes a sleeping endpoint, which client.state does not', async () => {
    const world = await deployed({ nodes: { a: { ...LOGGING, handlers: { a: log }, queries: { aRead: Read } } } });
    await world.request('a', 'k', { n: 0 });
    await world.untilAsleep();
    expect((await world.withClient((client) => client.state('log', 'k'))).state).toEqual([0]);
    await world.advance(5000);
    expect(world.isAsleep()).toBe(true);
    expect(await ask(world, 'aRead', 'k', { timeoutMs: 5000 })).toMatchObject({ value: [0] });
  });

  it('is nothing that a router or a node of the first release could run as a command', async () => {
    const world = await story([]);
    const seen = [];
    for (const url of [world.deployment.entryQueueUrl, world.inspect.laneOf('a', 'k').url])
      world.queue(url).onAccept = ({ message }) => seen.push(message);
    await world.withClient((client) => client.query('Work', 'k', { type: 'Work' }, { timeoutMs: 500 }));
    const [entry, lane] = seen;
    // That release takes a type from the attribute, or else from the top of the body.
    expect([Object.keys(entry.attributes), Object.keys(JSON.parse(entry.body))]).toEqual([
      ['laneway'],
      ['v', 'kind', 'query'],
    ]);
    expect(JSON.parse(lane.body)).toMatchObject({ v: 1, kind: 'wake' });
    expect(decodeEnvelope(lane.body)).toMatchObject({ kind: 'query', query: { type: 'Work' } });
  });
});

describe("a query on a store of the user's own", () => {
  function countingStore() {
    const { aggregate } = ownStore();
    const load = jest.fn(aggregate.load);
    return { ...aggregate, load };
  }

  it('is answered from the warm state', async () => {
    const aggregate = countingStore();
    const context = await contextOf({ aggregate });
    await context.send('Work', 'k', { n: 0 });
    for (let left = 3; left > 0; left--) expect((await context.query('Read', 'k')).value).toEqual([0]);
    expect(aggregate.load).toHaveBeenCalledTimes(1);
  });

  it('fails to its caller if the store does', async () => {
    const aggregate = countingStore();
    aggregate.load.mockRejectedValueOnce(new Error('no connection'));
    const context = await contextOf({ aggregate });
    expect(await context.query('Read', 'k')).toMatchObject({ status: 'failed', reason: 'Error: no connection' });
    expect(await context.query('Read', 'k')).toMatchObject({ status: 'handled' });
  });
});

it.each([
  ["Laneway's store", () => ({ name: 'log' })],
  ["a store of the user's own", () => ownStore().aggregate],
])('a query sees what another endpoint has committed to %s', async (_, aggregateOf) => {
  const aggregate = aggregateOf();
  const config = configWith({
    routes: [
      { type: 'Read', to: 'b' },
      { type: 'Work', to: 'a' },
    ],
  });
  const context = await testContext({
    config,
    nodes: ['a', 'b'].map((endpoint) => ({ ...READING, aggregate, endpoint })),
  });
  for (const n of range(3)) {
    await context.request('Work', 'k', { n });
    expect((await context.query('Read', 'k')).value).toEqual(range(n + 1));
  }
});

it('testNode runs a query by the same rules', async () => {
  const node = testNode({ ...READING, queries: { Read, Bad: (_query, ctx) => ctx.state.pop() } });
  void node.handle('Work', 'k', { n: 0 });
  expect(await node.query('Read', 'k')).toEqual({ status: 'handled', value: [0] });
  await expect(node.query('Bad', 'k')).rejects.toThrow('a query cannot change ctx.state');
  expect(node.state('k')).toEqual([0]);
});
