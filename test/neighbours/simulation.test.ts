import { range } from '../stories/kit';
import { simulate } from './simulation';

/** `SEEDS=500 npx jest test/neighbours` runs more, and `-t 'seed 7$'` then replays one. */
const SEEDS = range(Number(process.env.SEEDS ?? 8), 1);

describe('with sources, followed contexts and traces under faults', () => {
  const met = new Set();

  it.each(SEEDS)('each message is applied once in its own trace, or parked with its reason: seed %i', async (seed) => {
    const run = await simulate(seed);
    for (const what of run.met) met.add(what);
    expect(run.problems).toEqual([]);
  });

  it('the seeds meet all that they are meant to', () => {
    const types = [
      'Order',
      'Ordered',
      'Viewed',
      'Relayed',
      'Note',
      'Remind',
      'Paid',
      'Scan',
      'Index',
      'Job',
      'ObjectCreated:Put',
    ];
    const expected = [
      ...types.map((type) => `${type} handled`),
      ...['node crashes', 'router crashes', 'source crashes', 'long waits', 'repeats'],
      ...['packs of commands', 'packs of events', 'second attempts', 'retries by an operator'],
    ];
    expect([...met].sort()).toEqual(expected.sort());
  });
});
