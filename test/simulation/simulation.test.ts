import { fileOf, runSeeds, withProgram } from './bundle';
import { hunt, MUTATIONS } from './mutations';

jest.setTimeout(600_000);

const seeds = (count) => Array.from({ length: count }, (_, index) => index + 1);

describe('the simulation', () => {
  it('keeps every promise for 200 seeds, and meets every feature in them', async () => {
    const summary = await withProgram([], (program) => runSeeds(program, seeds(200)));
    // `npm run simulate -- --seed N` replays a failure.
    expect(summary).toMatchObject({ failures: [], seeds: 200 });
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
        'pages of ids',
        'archived pages',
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

describe('without the rule that', () => {
  it.each(MUTATIONS.filter(({ rare }) => !rare))('$rule, a seed fails', async (mutation) => {
    expect(mutation.breaks).toContain((await hunt(mutation)).failure?.promise);
  });

  it.each(MUTATIONS.filter(({ rare }) => rare))(
    '$rule, a function is replaced, for `npm run mutate`',
    ({ overrides }) => {
      for (const override of overrides) expect(fileOf(override)).toMatch(/\.ts$/);
    },
  );
});
