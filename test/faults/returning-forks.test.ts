// A command is forked and comes back. From its first fork on it comes to each endpoint at most once, so that no outcome depends on
// which branch is faster.
import { discard } from '../../lib/admin/discard';
import { Random } from '../model/random';
import { OPERATOR, range } from '../stories/kit';
import { Count, HOUR_MS, skip } from './kit';
import { configOf, counter, credit, errorsOf, outcomeOf, retryAll, settle, start, stateOf } from './small-contexts';

/** Its run of each number forwards to the endpoints at that place in `plan`, and credits the shop. With no state, each run is its first. */
const planned = (endpoint, plan, { hasState = true, sleepMs = 0, credits = 1 } = {}) => ({
  endpoint,
  aggregate: hasState ? { name: endpoint } : undefined,
  handlers: {
    async Pay(command, ctx, process) {
      await process.sleep(sleepMs);
      range(credits).forEach(() => credit(command, ctx));
      for (const to of plan[hasState ? Count(command, ctx) - 1 : 0] ?? '') ctx.forward(to);
    },
  },
});

async function play(nodes, seed = 1) {
  const names = nodes.map(({ endpoint }) => endpoint).join('');
  const world = await start([...nodes, counter('z', 'shop')], configOf(`${names}z`, { Pay: 'a', Count: 'z' }), {
    seed,
  });
  await send(world);
  return world;
}

async function send(world) {
  await world.send('Pay', 'k', {}, { id: 'x' });
  await world.advance(5000);
  await settle(world);
}

const runsOf = (world, names) => [...names].map((name) => stateOf(world, name));
const failuresOf = (world) => errorsOf(world).filter(Boolean);

describe.each([
  ['b', [2000, 0]],
  ['c', [0, 2000]],
])('with %s the slower branch', (_slower, [bMs, cMs]) => {
  const workers = (hasState) => [
    planned('b', ['a'], { hasState, sleepMs: bMs }),
    planned('c', ['a'], { hasState, sleepMs: cMs }),
  ];

  it.each([true, false])(
    'the forker gets it back once, and passes it on (workers with state: %s)',
    async (hasState) => {
      const world = await play([planned('a', ['bc', 'd']), ...workers(hasState), planned('d', [])]);
      expect([runsOf(world, 'ad'), outcomeOf(world)]).toEqual([
        [2, 1],
        [5, []],
      ]);
      await skip(world, HOUR_MS);
      await send(world);
      expect([runsOf(world, 'ad'), outcomeOf(world)]).toEqual([
        [2, 1],
        [5, []],
      ]);
    },
  );

  it.each([true, false])('a second round is parked, and runs once its handler is mended (%s)', async (hasState) => {
    const plan = ['bc', 'bc'];
    const world = await play([planned('a', plan), ...workers(hasState), planned('d', [])]);
    expect(failuresOf(world)).toEqual([expect.stringMatching(/^BadForward: cannot forward to "[bc]".*ctx\.send/)]);
    expect(runsOf(world, ['a', 'shop'])).toEqual([1, 3]);
    plan[1] = 'd';
    await retryAll(world);
    await settle(world);
    expect([runsOf(world, 'ad'), outcomeOf(world)]).toEqual([
      [2, 1],
      [5, []],
    ]);
  });

  it.each([true, false])('a forward back into one branch is parked (%s)', async (hasState) => {
    const world = await play([planned('a', ['bc', 'c']), ...workers(hasState)]);
    expect(failuresOf(world)).not.toEqual([]);
    while (errorsOf(world).length > 0) {
      for (const error of failuresOf(world)) expect(error).toMatch(/^BadForward/);
      await world.run(discard(world.ports, OPERATOR, { status: 'failed' }));
      await settle(world);
    }
    expect([stateOf(world, 'c'), stateOf(world, 'shop')]).toEqual([hasState ? 1 : undefined, stateOf(world, 'a') + 2]);
  });

  it('branches that forward to each other are parked, and neither runs twice', async () => {
    const crossing = [planned('b', ['c'], { sleepMs: bMs }), planned('c', ['b'], { sleepMs: cMs })];
    const world = await play([planned('a', ['bc']), ...crossing]);
    expect(failuresOf(world)).toEqual(range(2).map(() => expect.stringMatching(/^BadForward: .* forwarded it back/)));
    expect(runsOf(world, ['b', 'c', 'shop'])).toEqual([1, 1, 3]);
  });
});

const NAMES = [...'abcdef'];

/** Each endpoint's number of runs, found by going down every way. It is undefined if one of them must be refused. */
function expectedRuns(steps) {
  const runs = Object.fromEntries(NAMES.map((name) => [name, 0]));
  const walk = (name, path, sinceFork) => {
    if (path.length > 8 || sinceFork?.includes(name)) return false;
    const pass = path.filter((one) => one === name).length;
    runs[name] = Math.max(runs[name], pass + 1);
    const targets = steps[name].plan[steps[name].hasState ? pass : 0] ?? [];
    const since = sinceFork ? [...sinceFork, name] : targets.length > 1 ? [] : undefined;
    return targets.every((to) => walk(to, [...path, name], since));
  };
  return walk('a', [], undefined) ? runs : undefined;
}

/** Draws until there is a fork, and a command comes to some endpoint twice. */
function drawSteps(random) {
  const stepOf = () => ({
    plan: range(3).map(() => NAMES.filter(() => random.chance(0.25))),
    hasState: random.chance(0.6),
    sleepMs: random.pick([0, 0, 100, 300]),
    credits: random.pick([0, 1, 1, 2]),
  });
  for (;;) {
    const steps = Object.fromEntries(NAMES.map((name) => [name, stepOf()]));
    const runs = expectedRuns(steps);
    const forks = (name) => steps[name].plan.slice(0, steps[name].hasState ? runs[name] : Math.min(runs[name], 1));
    if (runs && NAMES.some((name) => runs[name] > 1) && NAMES.flatMap(forks).some((targets) => targets.length > 1))
      return { steps, runs };
  }
}

const SEEDS = range(Number(process.env.SEEDS ?? 20), Number(process.env.FROM ?? 0));

it.each(SEEDS)('each run and each send counts once in a random graph, and not for a repeat, seed %i', async (seed) => {
  const { steps, runs } = drawSteps(new Random(seed));
  const world = await play(
    NAMES.map((name) => planned(name, steps[name].plan, steps[name])),
    seed,
  );
  const credits = NAMES.reduce((sum, name) => sum + runs[name] * steps[name].credits, 0);
  const right = [NAMES.map((name) => (steps[name].hasState && runs[name]) || undefined), [credits || undefined, []]];
  expect([runsOf(world, NAMES), outcomeOf(world)]).toEqual(right);
  await skip(world, HOUR_MS);
  await send(world);
  expect([runsOf(world, NAMES), outcomeOf(world)]).toEqual(right);
});
