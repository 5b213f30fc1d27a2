import { testNode } from '../../lib/testing';
import { checkSchedule, nextDueAt } from '../../lib/timers/schedule';
import { range } from '../stories/kit';
import { CLOCK, set } from './kit';

/** The first ticks of a timer that is set at `from`, each computed as the one before it runs. */
function ticks(schedule, from, count) {
  const { dueAt: first, repeat } = checkSchedule(schedule, Date.parse(from));
  let dueAt = first;
  return range(count).map(() => {
    const at = dueAt;
    dueAt = nextDueAt(repeat, at, at + 40);
    return new Date(at).toISOString().slice(5, 16);
  });
}

// In 2027 Paris goes from 02:00 to 03:00 on 28 March, at 01:00 UTC, and from 03:00 back to 02:00 on 31 October, at 01:00 UTC.
describe('a cron timer in Paris', () => {
  const inParis = (cron, from, count) => ticks({ cron, timeZone: 'Europe/Paris' }, from, count);

  it('runs at the end of the gap when clocks go forward over its time', () => {
    expect(inParis('30 2 * * *', '2027-03-27T00:00Z', 3)).toEqual(['03-27T01:30', '03-28T01:00', '03-29T00:30']);
  });

  it('runs once when clocks go back over its time', () => {
    expect(inParis('30 2 * * *', '2027-10-30T00:00Z', 3)).toEqual(['10-30T00:30', '10-31T00:30', '11-01T01:30']);
    expect(inParis('30 2,14 * * *', '2027-10-31T00:00Z', 2)).toEqual(['10-31T00:30', '10-31T13:30']);
  });

  it('does not run again when its tick is handled in the repeated hour', () => {
    const repeat = { cron: '30 2 * * *', timeZone: 'Europe/Paris' };
    const next = nextDueAt(repeat, Date.parse('2027-10-31T00:30Z'), Date.parse('2027-10-31T01:10Z'));
    expect(next).toBe(Date.parse('2027-11-01T01:30Z'));
  });

  it.each(['03-28', '10-31'])('keeps an hourly rhythm on %s', (day) => {
    expect(inParis('30 * * * *', `2027-${day}T00:00Z`, 3)).toEqual(range(3).map((hour) => `${day}T0${hour}:30`));
  });
});

describe('a repeating timer', () => {
  it('goes by UTC where it names no zone', () => {
    expect(ticks({ cron: '0 9 * * MON' }, '2027-01-01T00:00Z', 2)).toEqual(['01-04T09:00', '01-11T09:00']);
  });

  it.each(['0 0 9 * * ?', '0 0 9 ? * *', '0 9 * * ?'])('takes the question mark in %s for any day', (cron) => {
    expect(ticks({ cron }, '2027-01-01T00:00Z', 2)).toEqual(['01-01T09:00', '01-02T09:00']);
  });

  it('runs on both the day and the weekday where it names both', () => {
    expect(ticks({ cron: '0 9 1 * MON' }, '2027-01-01T00:00Z', 2)).toEqual(['01-01T09:00', '01-04T09:00']);
  });

  it('leaves out the months that do not have its day', () => {
    expect(ticks({ cron: '0 9 31 * *' }, '2027-01-01T00:00Z', 2)).toEqual(['01-31T09:00', '03-31T09:00']);
  });

  it('repeats no tick on a node whose clock is behind', () => {
    expect(nextDueAt({ everyMs: 1000 }, 60_000, 0)).toBe(61_000);
    expect(nextDueAt({ cron: '* * * * *', timeZone: 'UTC' }, 60_000, 0)).toBe(120_000);
  });
});

it('takes a time in 1970 from a test whose clock shows that year', () => {
  expect(checkSchedule({ at: 5000 }, 0)).toEqual({ dueAt: 5000 });
});

describe('a handler fails at once, and with the cause, for', () => {
  const perform = (call, options = CLOCK) => testNode(options).handle('Do', 'key', { calls: [call] });

  it.each([
    [undefined, /has no time; give it one of afterMs, at, everyMs, cron/],
    [{ afterMs: 1, everyMs: 1 }, /has afterMs and everyMs/],
    [{ afterMS: 1 }, /"afterMS" is not an option of ctx.schedule.*afterMs/],
    [{ afterMs: -1 }, /afterMs is -1; give a number of milliseconds from 0/],
    [{ afterMs: '15m' }, /afterMs is "15m"/],
    [{ afterMs: 1e13 }, /up to 100 years/],
    [{ at: '2030-01-01' }, /at is "2030-01-01"; give a Date/],
    [{ at: 1_900_000_000 }, /at is 1900000000, which is in 1970; give milliseconds and not seconds/],
    [{ at: 900_000 }, /in 1970.*use afterMs/],
    [{ cron: '0 12 * * ? *' }, /EventBridge's form/],
    [{ cron: 'cron(0 9 ? * MON *)' }, /EventBridge's form/],
    [{ at: null }, /at is null/],
    [{ at: 1e15 }, /at most 100 years from now/],
    [{ everyMs: 0 }, /everyMs is 0/],
    [{ everyMs: 1000, timeZone: 'UTC' }, /timeZone has no effect on everyMs/],
    [{ cron: '0 2 * * *', timeZone: 'Paris' }, /timeZone is "Paris"; give an IANA name/],
    [{ cron: '0 2 * * *', timeZone: null }, /timeZone is null/],
    [{ cron: '0 25 * * *' }, /cron is "0 25 \* \* \*": .*hour.*25/],
    [{ cron: 'nightly' }, /cron is "nightly"/],
    [{ cron: '' }, /cron is ""/],
    [{ cron: '2030-01-01T00:00:00' }, /not a cron expression/],
    [{ cron: '0 0 30 2 *' }, /matches no time to come/],
  ])('the schedule %j', async (when, error) => {
    await expect(perform(set('bell', when).filter((part) => part !== undefined))).rejects.toThrow(error);
  });

  it.each([
    ['an empty name', set('', { afterMs: 1 }), /timer's name is empty/],
    ['a long name', ['cancel', 'x'.repeat(129)], /timer's name is 129 bytes long/],
    ['a large body', set('bell', { afterMs: 1 }, 'x'.repeat(262_144)), /262144 fit/],
    ['a delayed command that repeats', ['send', 'Ring', 'key', {}, { everyMs: 1 }], /not an option of ctx.send/],
    ['a delayed event', ['publish', 'Rung', {}, { afterMs: 1 }], /not an option of ctx.publish/],
  ])('%s', (_what, call, error) => expect(perform(call)).rejects.toThrow(error));

  it.each([[set('bell', { afterMs: 1 })], [['cancel', 'bell']]])('%j with no aggregate', (call) =>
    expect(perform(call, { handlers: CLOCK.handlers })).rejects.toThrow(/"bell" cannot be kept.*add aggregate/),
  );
});
