// A command is forked to two workers, comes back, and is forked again. Only the branch that is back first begins the next round.
import { discard } from '../../lib/admin/discard';
import { OPERATOR } from '../stories/kit';
import { Count, HOUR_MS, skip } from './kit';
import {
  configOf,
  counter,
  credit,
  forwarder,
  idle,
  outcomeOf,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const fork = (ctx) => [...'bc'].forEach((to) => ctx.forward(to));
const gatherer = (rounds, goOn) => ({
  endpoint: 'a',
  aggregate: { name: 'a' },
  handlers: { Pay: (command, ctx) => Count(command, ctx) <= rounds && goOn(ctx) },
});

/** How many rounds there are, where the command is routed, and the nodes beside the workers. */
const SHAPES = {
  'by an aggregate': [3, 'a', [gatherer(3, fork)]],
  'by an aggregate behind another fork': [3, 'd', [forwarder('d', 'ae'), idle('e', 'Pay'), gatherer(3, fork)]],
  'by a dispatcher with no aggregate': [2, 'd', [forwarder('d', 'bc'), gatherer(1, (ctx) => ctx.forward('d'))]],
};

describe.each(Object.keys(SHAPES))('forked %s', (shape) => {
  it.each([
    ['aggregates', 0],
    ['aggregates', 100],
    ['aggregates', 2000],
    ['no aggregates', 0],
    ['no aggregates', 2000],
  ])('each round counts once for workers with %s, of which one takes %i ms', async (kind, slowMs) => {
    const [rounds, entry, others] = SHAPES[shape];
    const haveState = kind === 'aggregates';
    let calls = 0;
    const workerOf = (endpoint, ms) => ({
      endpoint,
      aggregate: haveState ? { name: endpoint } : undefined,
      handlers: {
        async Pay(command, ctx, process) {
          await process.sleep(ms);
          if (haveState) Count(command, ctx);
          ctx.send('Count', 'k', { call: calls++ });
          ctx.forward('a');
        },
      },
    });
    const nodes = [...others, workerOf('b', 0), workerOf('c', slowMs), counter('z', 'shop')];
    const world = await start(nodes, configOf('abcdez', { Pay: entry, Count: 'z' }));
    for (let copies = 2; copies > 0; copies--) {
      await world.send('Pay', 'k', {}, { id: 'x' });
      await settle(world);
      expect([outcomeOf(world), stateOf(world, 'c')]).toEqual([[2 * rounds, []], haveState ? rounds : undefined]);
      await skip(world, HOUR_MS);
    }
  });
});

const worker = (endpoint, before = (_ctx, _process) => {}) => ({
  endpoint,
  aggregate: { name: endpoint },
  handlers: {
    async Pay(command, ctx, process) {
      await before(ctx, process);
      Count(command, ctx);
      credit(command, ctx);
      ctx.forward('a');
    },
  },
});
const CONFIG = configOf('abcz', { Pay: 'a', Count: 'z' });

it.each([0, 300, 2000])(
  'a worker that has had a pass before the first fork misses no round, if it takes %i ms',
  async (ms) => {
    const goOn = (ctx) => (ctx.state === 1 ? ctx.forward('b') : fork(ctx));
    const slow = worker('b', (_ctx, process) => process.sleep(ms));
    const world = await start([gatherer(3, goOn), slow, worker('c'), counter('z', 'shop')], CONFIG);
    await world.send('Pay', 'k');
    await settle(world);
    expect([stateOf(world, 'b'), stateOf(world, 'c'), outcomeOf(world)]).toEqual([3, 2, [5, []]]);
  },
);

it('a discard of one round at a worker leaves the next', async () => {
  let isBroken = true;
  const failing = worker('c', () => isBroken && JSON.parse(''));
  const world = await start([gatherer(2, fork), worker('b'), failing, counter('z', 'shop')], CONFIG);
  await world.ask({ kind: 'pause', endpoint: 'b' });
  await world.advance(2000);
  await world.send('Pay', 'k');
  await untilFailed(world);
  isBroken = false;
  await world.run(discard(world.ports, OPERATOR, {}));
  await world.ask({ kind: 'resume', endpoint: 'b' });
  await settle(world);
  expect([stateOf(world, 'c'), outcomeOf(world)]).toEqual([1, [3, []]]);
});

/** Its run of each number forwards to the endpoints at that place in `plan`, and credits the shop. */
const planned = (endpoint, ...plan) => ({
  endpoint,
  aggregate: { name: endpoint },
  handlers: {
    Pay(command, ctx) {
      credit(command, ctx);
      for (const to of plan[Count(command, ctx) - 1] ?? '') ctx.forward(to);
    },
  },
});

it.each([
  ['two branches forward to each other', [planned('a', 'bc'), planned('b', 'c'), planned('c', 'b')], { b: 2, c: 2 }],
  [
    'one branch gathers a fork of its own, and then meets the other',
    [
      planned('a', 'bc'),
      planned('b', 'de', 'g'),
      planned('c', 'g'),
      planned('d', 'b'),
      planned('e'),
      planned('g', 'e', 'e'),
    ],
    { b: 2, g: 1 },
  ],
])('where %s, each commit has its send applied once', async (_shape, nodes, runs) => {
  const world = await start([...nodes, counter('z', 'shop')], configOf('abcdegz', { Pay: 'a', Count: 'z' }));
  await world.send('Pay', 'k');
  await settle(world);
  const states = Object.fromEntries(nodes.map(({ endpoint }) => [endpoint, stateOf(world, endpoint)]));
  expect(states).toMatchObject(runs);
  expect(outcomeOf(world)).toEqual([Object.values(states).reduce((sum, count) => sum + count), []]);
});

it('the rounds of an inner fork and of an outer one each count', async () => {
  const slow = {
    endpoint: 'c',
    handlers: { Pay: (_command, ctx, process) => process.sleep(1500).then(() => ctx.forward('a')) },
  };
  const nodes = [
    planned('a', 'bc', 'bc'),
    planned('b', 'de', 'de', 'de'),
    slow,
    planned('d', 'b', 'g', 'g'),
    idle('e', 'Pay'),
    idle('g', 'Pay'),
  ];
  const world = await start([...nodes, counter('z', 'shop')], configOf('abcdegz', { Pay: 'a', Count: 'z' }));
  await world.send('Pay', 'k');
  await world.advance(10_000);
  expect(['b', 'd'].map((name) => stateOf(world, name))).toEqual([3, 3]);
});
