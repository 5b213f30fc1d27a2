import { Cron } from 'croner';
import { checkDelay, checkDuration, dueAtAfter, shown, type DelayOptions } from '../protocol/delays';
import type { Repeat } from '../protocol/message';
import { InvalidMessage } from '../protocol/outgoing';

/** When a named timer fires: exactly one of `afterMs`, `at`, `everyMs` and `cron`. */
export interface Schedule extends DelayOptions {
  /** It fires this many milliseconds from now, and then at each multiple of that. */
  readonly everyMs?: number;
  /** It fires whenever this matches: minute, hour, day, month and weekday, with the second in front if there are six. */
  readonly cron?: string;
  /** The IANA time zone of `cron`, such as `Europe/Paris`. @default UTC */
  readonly timeZone?: string;
}

const KINDS = ['afterMs', 'at', 'everyMs', 'cron'] as const;
export const SCHEDULE_OPTIONS = [...KINDS, 'timeZone'];

/** When a timer is first due, and how it repeats. Throws InvalidMessage. */
export function checkSchedule(schedule: Schedule, now: number): { dueAt: number; repeat?: Repeat } {
  const given = KINDS.filter((kind) => schedule[kind] !== undefined);
  if (given.length !== 1) {
    const found = given.length > 0 ? given.join(' and ') : 'no time';
    throw new InvalidMessage(
      `the timer has ${found}; give it one of ${KINDS.join(', ')}, as in ctx.schedule(name, type, body, { afterMs })`,
    );
  }
  if (schedule.timeZone !== undefined && schedule.cron === undefined)
    throw new InvalidMessage(`timeZone has no effect on ${given[0]}; leave it out, or use cron`);
  const delay = checkDelay(schedule, now);
  if (delay) return { dueAt: dueAtAfter(delay, now) };

  const { everyMs, cron, timeZone = 'UTC' } = schedule;
  const repeat = cron === undefined ? { everyMs: checkDuration('everyMs', everyMs, 1) } : checkCron(cron, timeZone);
  const dueAt = nextDueAt(repeat, Math.ceil(now), now);
  if (dueAt !== undefined) return { dueAt, repeat };
  throw new InvalidMessage(`cron is ${shown(cron)}, which matches no time to come; check its day and month`);
}

function checkCron(cron: string, timeZone: string): Repeat {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
  } catch (cause) {
    throw new InvalidMessage(`timeZone is ${shown(timeZone)}; give an IANA name, such as "Europe/Paris"`, { cause });
  }
  try {
    // Croner would take a Date, or text with a colon, for a single time.
    if (typeof cron !== 'string' || cron.includes(':')) throw new Error('it is not a cron expression');
    if (isEventBridgeCron(cron))
      throw new Error("it is in EventBridge's form, but here there is no year, and Sunday is 0 and not 1");
    parseCron(cron, timeZone);
  } catch (cause) {
    const why = (cause as Error).message.replace(/^CronPattern: |\.$/g, '');
    throw new InvalidMessage(`cron is ${shown(cron)}: ${why}; write it as in "0 2 * * *"`, { cause });
  }
  return { cron, timeZone };
}

/**
 * EventBridge's six fields end with the year, where ours begin with the second, so its daily `0 12 * * ? *` would run every
 * hour. It always has a `?` for the day or the weekday, in places that would be our hour and month.
 */
function isEventBridgeCron(cron: string): boolean {
  const fields = cron.trim().split(/\s+/);
  return fields.length === 6 && (fields[2] === '?' || fields[4] === '?');
}

/**
 * Given no function to run, Croner only calculates. Its rule makes `30 2,14 * * *` run twice on the days when clocks
 * change, as on any other day, while an expression with a wildcard or a step in its time keeps its rhythm.
 */
function parseCron(cron: string, timezone: string): Cron {
  return new Cron(cron, { timezone, mode: '5-or-6-parts', fixedTimeRule: 'no-wildcard' });
}

/**
 * The first time of a repeating timer that is after both its last tick and now. So ticks that were missed become one, and
 * a clock that is behind repeats none.
 */
export function nextDueAt(repeat: Repeat, lastDueAt: number, now: number): number | undefined {
  const after = Math.max(lastDueAt, now);
  if ('cron' in repeat) return parseCron(repeat.cron, repeat.timeZone).nextRun(new Date(after))?.getTime();
  return lastDueAt + (Math.floor((after - lastDueAt) / repeat.everyMs) + 1) * repeat.everyMs;
}
