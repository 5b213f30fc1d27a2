import { openAdmin } from '../../lib/admin';
import { Jobs } from '../../lib/console/jobs';
import { reads } from '../../lib/console/reads';
import { withSample } from '../../lib/console/samples';
import { concernsOf } from '../../lib/console/ui/overview/concerns';
import { indentJson } from '../../lib/text/json';
import { enqueue } from '../faults/kit';
import { deployed, MINUTE } from '../serverless/kit';
import { nothing, story } from '../stories/kit';

it('an open tab lets a context fall asleep on time, and never wakes it', async () => {
  const world = await deployed();
  const api = reads({ admin: openAdmin(world.ports), clock: world.ports.clock }, new Jobs(String));
  const inputs = { watch: {}, overview: {}, heldBack: {}, routes: {}, tally: { selection: {} }, key: { key: 'k' } };
  const lookFor = async (ms) => {
    let seen;
    for (const until = world.now + ms; world.now < until; await world.advance(2000))
      seen = await world.run(Promise.all(Object.entries(inputs).map(([name, input]) => api[name].run(input))));
    return seen;
  };
  await world.timeCommand('a');
  expect((await lookFor(5000))[1].nodes).toHaveLength(1);
  await lookFor(20_000);
  expect(world.isAsleep()).toBe(true);

  const [shifts, { leaderTerm }] = [world.nodes.length, world.inspect.lease];
  const [watch, overview] = await lookFor(5 * MINUTE);
  expect([world.nodes.length, world.inspect.lease.leaderTerm]).toEqual([shifts, leaderTerm]);
  expect([watch.isAsleep, watch.samples.at(-1).commandsPerSecond, concernsOf(overview)]).toEqual([true, 0, []]);
});

it('among many lanes, a quick overview counts only those that nobody works', async () => {
  const config = { endpoints: { a: { lanes: 40 }, b: { lanes: 2 } }, routes: [{ type: 'Work', to: 'b' }] };
  const world = await story([{ handlers: { Work: nothing } }], { config });
  enqueue(world, 'Work', 'k');
  await world.advance(1000);
  const look = (isQuick) => world.run(openAdmin(world.ports).overview(isQuick));
  const [quick, full] = [await look(true), await look()];
  const uncounted = ({ lanes }) => lanes.filter(({ backlog }) => backlog === null).length;
  expect([uncounted(quick), uncounted(full)]).toEqual([40, 0]);
  for (const overview of [quick, full])
    expect(concernsOf(overview)).toMatchObject([{ what: 'b has no node, and 1 message in its lanes.' }]);
});

describe('the charts', () => {
  const seen = (seenAt, counts) => ({
    ...{ seenAt, isAsleep: false, commandsPerSecond: 5, oldestMs: 0 },
    progress: new Map(
      Object.entries(counts).map(([id, [handled, delayMs]]) => [id, { handled, rejected: 0, delayMs }]),
    ),
  });
  const delays = (...looks) =>
    looks
      .reduce((history, look) => withSample(history, look, look.seenAt), { samples: [] })
      .samples.map((one) => one.delayMs);

  it('have the delay of the commands since the last view, through a change of nodes', () => {
    const first = seen(0, { a: [100, 9000], b: [7, 70] });
    expect(delays(first, first, seen(2000, { a: [110, 9200], c: [10, 600] }))).toEqual([null, 40]);
  });

  it('have a gap where nobody looked', () => {
    expect(delays(seen(0, { a: [1, 5] }), seen(1000, { a: [2, 10] }), seen(MINUTE, { a: [9, 99] }))).toEqual([
      null,
      5,
      null,
      null,
    ]);
  });

  it('keep their beginning and a bounded length for a day', () => {
    let history = { samples: [] };
    for (let at = 0; at < 24 * 60 * MINUTE; at += 20_000) history = withSample(history, seen(at, {}), at);
    expect(history.samples[0].at).toBe(0);
    expect(history.samples.length).toBeLessThanOrEqual(900);
  });
});

describe('what needs attention', () => {
  const endpoint = (name, more) => ({ name, state: 'awake', nodes: 1, unownedLanes: 0, backlog: 0, ...more });
  const well = { leader: 'router-1', endpoints: [], nodes: [], heldBack: [], backloggedKeys: [], parked: { count: 0 } };

  it('has the worst first, and leaves out an endpoint that has neither nodes nor work', () => {
    const endpoints = [
      endpoint('paused', { paused: true }),
      endpoint('unused', { nodes: 0, unownedLanes: 4 }),
      endpoint('dead', { nodes: 0, backlog: 3 }),
    ];
    expect(concernsOf({ ...well, leader: null, endpoints }).map(({ what }) => what)).toEqual([
      'No router leads.',
      'dead has no node, and 3 messages in its lanes.',
      'paused is paused, with 0 messages in its lanes.',
    ]);
  });

  it('is one line for any number of nodes with one trouble', () => {
    const nodes = Array.from({ length: 200 }, (_, index) => ({ name: `n${index}`, conditions: ['stalled: stuck'] }));
    expect(concernsOf({ ...well, nodes }).map(({ what }) => what)).toEqual(['Stalled: n0, n1, n2, n3 and 196 more.']);
  });

  it('keeps the advice on an outage within the 400 characters that are shown, however long its error', () => {
    const heldBack = [{ endpoint: 'a', type: 'A', keys: 1, reason: 'outage', error: 'long'.repeat(200) }];
    const [{ advice }] = concernsOf({ ...well, heldBack });
    expect(advice.slice(0, 400)).toMatch(/^long.*once the cause is gone\.$/);
  });
});

it('long changes are bounded, and one that fails says so', async () => {
  const jobs = new Jobs((error) => error);
  const ends = [];
  const start = () => jobs.start('Retry', 1, () => new Promise((_, reject) => ends.push(reject)));
  for (let count = 0; count < 4; count++) start();
  expect(start).toThrow('4 long changes are under way');
  ends[0](new Error('throttled'));
  await Promise.resolve();
  expect(jobs.list()[0]).toMatchObject({
    status: 'failed',
    lines: [expect.stringContaining('throttled'), expect.any(String)],
  });
  expect(start()).toEqual({ job: 5 });
});

it('indenting changes only the white space of JSON, and leaves other text and deep nesting alone', () => {
  expect(indentJson('{"a":1.10,"a":[12345678901234567890," x"]}')).toBe(
    '{\n  "a": 1.10,\n  "a": [\n    12345678901234567890,\n    " x"\n  ]\n}',
  );
  for (const text of ['{"a":', '<a> </a>', '['.repeat(33) + '1' + ']'.repeat(33), '['.repeat(500_000)])
    expect(indentJson(text)).toBe(text);
});
