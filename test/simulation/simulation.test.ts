import { fileOf, runSeeds, withProgram } from './bundle';
import { MUTATIONS } from './mutations';
import { firstSeeds } from './plan';

jest.setTimeout(600_000);

/** A request that is repeated is answered as discarded only if no retry gets there first, and SQS drops the repeat. */
const repeatsDiscarded = ({ actions, odds, queues, store, lambda }) =>
  actions.includes('discard') &&
  !actions.includes('retry') &&
  odds.poison > 0.06 &&
  !queues.deduplicationMs &&
  store === 'built-in' &&
  !lambda;

/** Beside the first 200, some whose plans can meet the features that those may miss. */
const SEEDS = new Set([
  ...firstSeeds(200, () => true),
  ...firstSeeds(4, ({ lambda }) => lambda?.losesCalls && lambda.isGentle && !lambda.hasContainers),
  ...firstSeeds(12, ({ edits, odds, lambda }) => edits === 'erase' && odds.poison > 0.06 && !lambda),
  ...firstSeeds(12, repeatsDiscarded),
]);

describe('the simulation', () => {
  it('keeps every promise for over 200 seeds, and meets every feature in them', async () => {
    const summary = await withProgram([], (program) => runSeeds(program, [...SEEDS]));
    // `npm run simulate -- --seed N` replays a failure.
    expect(summary).toMatchObject({ failures: [], seeds: SEEDS.size });
    expect(Object.keys(summary.met)).toEqual(
      expect.arrayContaining([
        'leader changes',
        'lanes taken from silent nodes',
        'handovers',
        'overlapping generations',
        'lanes added',
        'lanes removed',
        'keys moved by pins',
        'parked by a caretaker',
        'releases',
        'parallel sends',
        'parked as failed',
        'parked as waiting',
        'redirected retries',
        'rejections',
        'stored payloads',
        'stored outboxes',
        'outages past five minutes',
        'outages past the id window',
        'commands parked for 48 days',
        'pages of ids',
        'archived pages',
        'packs of commands from clients',
        'packs of commands from handlers',
        'packs of events from clients',
        'packs of events from handlers',
        'packs forwarded in part',
        'fan-ins',
        'fan-outs',
        'forwards',
        'relays that run again',
        'migrations',
        'external sends',
        'turns',
        "events with a command's id",
        'answered as handled',
        'answered as applied',
        'answered as rejected',
        'answered as parked',
        'answered as discarded',
        'discards with discarded',
        'holds explained',
        'stalled outboxes',
        'mode asleep',
        'mode steady',
        'mode overloaded',
        'endpoints woken while drowsy',
        'endpoints woken while asleep',
        'wakes with every call lost',
        'scale-outs',
        'calls of onExhausted',
        'named waits',
        'queries handled',
        'queries failed',
        'queries of held keys',
        'expired accounts',
        'states set',
        'states erased',
        'held keys erased',
        'delayed commands',
        'repeated ticks',
        'ticks to cancel',
        'timers cancelled by an operator',
        'messages received beside waiting keys',
        'polls checked beside a prefetch of waiting keys',
      ]),
    );
  });

  it('runs a seed the same way each time, whatever ran before it', async () => {
    const fingerprints = await withProgram([], (program) =>
      Promise.all(
        [
          [1, 2, 3],
          [3, 1, 2],
          [1, 2, 4],
        ].map(async (order) => (await runSeeds(program, order)).fingerprint),
      ),
    );
    expect(fingerprints[1]).toBe(fingerprints[0]);
    expect(fingerprints[2]).not.toBe(fingerprints[0]);
  });
});

it.each(MUTATIONS)('the mutation of the rule that $rule names a function that exists', ({ overrides }) => {
  for (const override of overrides) expect(fileOf(override)).toMatch(/\.ts$/);
});
