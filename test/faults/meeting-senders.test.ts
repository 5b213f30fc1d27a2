// Branches of a fork meet at a handler with no aggregate, and the handlers on their ways all send the same to one key. Nothing is deployed.
import { discard } from '../../lib/admin/discard';
import { Random } from '../model/random';
import { OPERATOR, range } from '../stories/kit';
import { configOf, errorsOf, notesOf, settle, start, untilFailed } from './small-contexts';

const NAMES = [...'abcde'];

/** Each send's label is in an attribute, which is not compared, so that the bodies can be alike. */
function handlerOf({ endpoint, sends, to, sleepMs }, type, bodyOf) {
  return async ({ attributes: { by = '' } }, ctx, process) => {
    await process.sleep(sleepMs);
    for (const label of range(sends).map((n) => by + endpoint + n))
      ctx.send(type, 'k', bodyOf(label), { attributes: { by: label } });
    for (const next of to) ctx.forward(next);
  };
}

const Note = ({ attributes }, ctx) => void (ctx.state = [...(ctx.state ?? []), attributes.by]);

/** A graph of forwards for each of two types. The first sends the second, and the second sends the notes. */
function startGraphs([first, second], bodyOf, { note = Note, seed = 1 } = {}) {
  const nodes = NAMES.map((endpoint, at) => ({
    endpoint,
    handlers: { First: handlerOf(first[at], 'Second', bodyOf), Second: handlerOf(second[at], 'Note', bodyOf) },
  }));
  const shop = { endpoint: 'z', aggregate: { name: 'shop' }, handlers: { Note: note } };
  return start([...nodes, shop], configOf('abcdez', { First: 'a', Second: 'a', Note: 'z' }), {
    seed,
    recordCalls: false,
  });
}

const graphOf = (steps) => NAMES.map((endpoint) => ({ endpoint, sends: 0, to: '', sleepMs: 0, ...steps[endpoint] }));

function labelsOf(graph) {
  const reached = new Set('a');
  for (const endpoint of reached) for (const next of graph[NAMES.indexOf(endpoint)].to) reached.add(next);
  return graph.flatMap(({ endpoint, sends }) => (reached.has(endpoint) ? range(sends).map((n) => endpoint + n) : []));
}

const MEETING = graphOf({ a: { to: 'bc' }, b: { sends: 1, to: 'c' }, c: { sends: 1, to: 'd' }, d: { sends: 1 } });
const BODIES = { alike: () => ({}), different: (label) => ({ label }) };

describe.each(Object.keys(BODIES))('with %s bodies', (bodies) => {
  it('the send of a handler past the meeting is not taken for that of the handler at it', async () => {
    const world = await startGraphs([MEETING, MEETING], BODIES[bodies]);
    await world.send('Second', 'k');
    await settle(world);
    expect(notesOf(world)).toEqual([['b0', 'c0', 'd0'], []]);
  });

  it.each(range(10, 30))('each send counts once in random graphs, seed %i', async (seed) => {
    const random = new Random(seed);
    const stepAt = (endpoint, at) => ({
      endpoint,
      sends: random.pick([0, 1, 1, 2]),
      to: NAMES.slice(at + 1).filter(() => random.chance(0.55)),
      sleepMs: random.pick([0, 0, 100]),
    });
    const graphs = [NAMES.map(stepAt), NAMES.map(stepAt)];
    const world = await startGraphs(graphs, BODIES[bodies], { seed });
    await world.send('First', 'k');
    await settle(world);
    const [first, second] = graphs.map(labelsOf);
    const [notes = [], errors] = notesOf(world);
    expect([notes, errors]).toEqual([first.flatMap((one) => second.map((other) => one + other)).sort(), []]);
  });
});

it('a discarded send stays so when the other branch brings it in another place', async () => {
  let isBroken = true;
  const note = (command, ctx) => (isBroken ? JSON.parse('') : Note(command, ctx));
  const graph = graphOf({ a: { to: 'bc' }, b: { sends: 1, to: 'c' }, c: { sends: 1 } });
  const world = await startGraphs([graph, graph], BODIES.alike, { note });
  await world.ask({ kind: 'pause', endpoint: 'b' });
  await world.advance(2000);
  await world.send('Second', 'k');
  await untilFailed(world);
  expect(errorsOf(world)).toHaveLength(1);
  await world.run(discard(world.ports, OPERATOR, {}));
  isBroken = false;
  await world.ask({ kind: 'resume', endpoint: 'b' });
  await settle(world);
  expect(notesOf(world)).toEqual([['b0'], []]);
});
