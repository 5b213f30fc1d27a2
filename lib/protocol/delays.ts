// The senders' side of timers: checking a delay, and making the signals that set and unset a timer.
import { readEntry, readSignal, signalMessage } from './entry';
import { digest, toJson } from './json';
import { sendingDeduplicationId, toSqsId } from './key';
import { LIMITS } from './limits';
import type { Message, Tick } from './message';
import { InvalidMessage, readBody, type Prepared } from './outgoing';
import { dueAtOf, timedCommandOf, type Delay, type NewTimer, type TimedCommand } from './timers';
import { DAY_MS } from './timing';

/** At most one of the two. With neither, the command is sent at once. */
export interface DelayOptions {
  /** How many milliseconds from now the command is due. @default none */
  readonly afterMs?: number;
  /** When it is due, as a Date or in milliseconds since 1970. A time that has passed is due at once. @default none */
  readonly at?: number | Date;
}

export const DELAY_OPTIONS = ['afterMs', 'at'];

const LONGEST_DELAY_MS = LIMITS.delayYears * 365.25 * DAY_MS;

/** A time in seconds, or a length of time, falls before this if it is read as milliseconds since 1970. */
export const EARLIEST_LIKELY_TIME = Date.UTC(1971, 0);

/** A value as an error message shows it. */
export const shown = (value: unknown) => (typeof value === 'string' ? JSON.stringify(value) : String(value));

/** A length of time in whole milliseconds, rounded up so that nothing is early. Throws InvalidMessage. */
export function checkDuration(name: string, ms: unknown, leastMs: number): number {
  if (typeof ms === 'number' && ms >= leastMs && ms <= LONGEST_DELAY_MS) return Math.ceil(ms);
  throw new InvalidMessage(
    `${name} is ${shown(ms)}; give a number of milliseconds from ${leastMs} up to ${LIMITS.delayYears} years`,
  );
}

/** The delay that the options ask for, if they ask for one. Throws InvalidMessage. */
export function checkDelay({ afterMs, at }: DelayOptions, now: number): Delay | undefined {
  if (afterMs !== undefined && at !== undefined) throw new InvalidMessage('both afterMs and at are given; keep one');
  if (afterMs !== undefined) return { afterMs: checkDuration('afterMs', afterMs, 0) };
  if (at === undefined) return undefined;
  // A test runner can give a Date of another realm, which `instanceof` would not know.
  const time: unknown = typeof at === 'object' ? at?.valueOf() : at;
  // Such a mistake would fire at once. Zero is no mistake, and a test's clock may really show 1970.
  if (typeof time === 'number' && time > 0 && time < EARLIEST_LIKELY_TIME && now >= EARLIEST_LIKELY_TIME)
    throw new InvalidMessage(`at is ${time}, which is in 1970; give milliseconds and not seconds, or use afterMs`);
  if (typeof time === 'number' && time >= 0 && time <= now + LONGEST_DELAY_MS) return { at: Math.ceil(time) };
  throw new InvalidMessage(
    `at is ${shown(at)}; give a Date or the milliseconds since 1970, at most ${LIMITS.delayYears} years from now`,
  );
}

export const dueAtAfter = (delay: Delay, now: number) => ('at' in delay ? delay.at : Math.ceil(now) + delay.afterMs);

/** Why a command cannot be stored as a timer, if it is too large. */
export function whyTooLarge(command: TimedCommand, mostBytes: number = LIMITS.timerBytes): string | undefined {
  const bytes = Buffer.byteLength(toJson(command));
  if (bytes <= mostBytes) return undefined;
  return `the timer's command is ${bytes} bytes as it is stored, and ${mostBytes} fit; keep the bulk elsewhere`;
}

/** A prepared command, as a router would read it from the entry queue. Throws InvalidMessage if it is too large. */
export function toTimedCommand<T extends Tick | undefined>(prepared: Prepared, tick: T): TimedCommand & { tick: T } {
  const entry = readEntry({ ...prepared, sequence: '0', sentAt: 0 }, '') as { message: Message };
  const command = { ...timedCommandOf(entry.message), tick };
  const problem = whyTooLarge(command);
  if (problem) throw new InvalidMessage(problem);
  return command;
}

/** The signal that sets one of a key's timers, unsets one, or both. SQS drops a repeat of it for five minutes. */
export function timerSignal(key: string, { set, unset }: { set?: NewTimer; unset?: string }): Prepared {
  const id = digest(JSON.stringify(['timer', set?.command.id, set?.command.tick?.token, unset]));
  return signalMessage({ kind: 'timer', set, unset }, toSqsId(key), id);
}

/** What to send so that a command is delayed. For `sending`, see `sendingDeduplicationId`. Throws InvalidMessage. */
export function delayed(prepared: Prepared, when: NewTimer['when'], sending?: number): Prepared {
  const command = toTimedCommand(prepared, undefined);
  const signal = timerSignal(command.key, { set: { command, when } });
  if (sending === undefined) return signal;
  return { ...signal, deduplicationId: sendingDeduplicationId(signal.deduplicationId, sending) };
}

/**
 * For a tick that an operator keeps from running, the signal that tells its aggregate so. Without it the name would stay
 * taken, and a repeating timer would not go on after a discard. Undefined for any other command.
 */
export function inPlaceOfTick(message: TimedCommand, instead: NonNullable<Tick['instead']>): Prepared | undefined {
  if (!message.tick) return undefined;
  const tick = { ...message.tick, instead: message.tick.instead === 'cancel' ? 'cancel' : instead } as const;
  // Under either of the tick's own stems it would be taken for a copy of what has been discarded.
  const renamed = (stem: string) => digest(`${instead} ${stem}`);
  const ids = { id: renamed(message.id), unshiftedStem: message.unshiftedStem && renamed(message.unshiftedStem) };
  const command = { ...timedCommandOf(message), ...ids, tick };
  return timerSignal(command.key, { set: { command, when: { afterMs: 0 } } });
}

/** As `readPrepared`, with the due time, if this is a handler's signal that sets a timer. */
export function readDelayed(prepared: Prepared) {
  const signal = readSignal(prepared);
  if (signal?.kind !== 'timer' || typeof signal.set?.when !== 'string') return undefined;
  const { id, type, key, raw } = signal.set.command;
  return { id, type, key, ...readBody(raw), dueAt: dueAtOf(signal.set.when) };
}
