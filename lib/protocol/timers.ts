// A timer is a stored command that waits for a time. A delayed command is just that. A named timer's command is a tick,
// whose token is also in its aggregate's bookkeeping.
import * as z from 'zod/mini';
import { Format, type Shape } from './format';
import { messageSchema, type Message } from './message';

const TIME_DIGITS = 15;

/** Milliseconds, as a time or a delay. The sum of the two still fits in a slot. */
const msSchema = z.int().check(z.gte(0), z.lt(10 ** (TIME_DIGITS - 1)));

/**
 * A slot names a timer among its key's. It is the due time followed by an order, which is unique and breaks ties, so
 * slots sort as their timers fire.
 */
export const slotSchema = z.string().check(z.regex(/^\d{15}-[\w.-]{1,128}$/));

export function slotOf(dueAt: number, order: string): string {
  return `${String(dueAt).padStart(TIME_DIGITS, '0')}-${order}`;
}

export const dueAtOf = (slot: string) => Number(slot.slice(0, TIME_DIGITS));

const commandSchema = z.pick(messageSchema, {
  id: true,
  branch: true,
  senders: true,
  unshiftedStem: true,
  formerIds: true,
  laterId: true,
  type: true,
  key: true,
  raw: true,
  attributes: true,
  cause: true,
  causeSentAt: true,
  delayedMs: true,
  excusedMs: true,
  repeatMs: true,
  depth: true,
  traceHeader: true,
  tick: true,
});

/** A command that has no place in its key's order yet. */
export type TimedCommand = Shape<typeof commandSchema>;

/** Leaves out every other field, such as a position, or whatever a sender has added to a signal. A tick's correction is left out too. */
export function timedCommandOf(message: TimedCommand & Pick<Message, 'scheduledRaw'>): TimedCommand {
  const { type, key, attributes, cause, depth, traceHeader, tick } = message;
  const { id, branch, senders, unshiftedStem, formerIds, laterId } = message;
  const ids = { id, branch, senders, unshiftedStem, formerIds, laterId };
  const raw = message.scheduledRaw ?? message.raw;
  const { causeSentAt, delayedMs, excusedMs, repeatMs } = message;
  const times = { causeSentAt, delayedMs, excusedMs, repeatMs };
  return { ...ids, type, key, raw, attributes, cause, ...times, depth, traceHeader, tick };
}

const delaySchema = z.union([z.object({ at: msSchema }), z.object({ afterMs: msSchema })]);

/** A time since 1970, or a time from now. */
export type Delay = Shape<typeof delaySchema>;

export const newTimerSchema = z.object({
  command: commandSchema,
  /**
   * A handler names the slot, so that an outbox which is sent again sets the same timer. A client gives a delay, which
   * counts from when SQS accepted the signal, since a client's own clock is the likeliest to be wrong.
   */
  when: z.union([slotSchema, delaySchema]),
});

/** A timer as its sender asks for it. */
export type NewTimer = Shape<typeof newTimerSchema>;

const timerSchema = z.object({
  command: commandSchema,
  /**
   * A router and an operator each leave `pending` on condition of the record's revision, so only one of them wins.
   * It is `cancelling` until the operator has also told its aggregate, or marked it against second copies.
   */
  status: z.enum(['pending', 'firing', 'cancelling', 'cancelled']),
});

export type TimerRecord = Shape<typeof timerSchema>;
export const isCancelled = ({ status }: TimerRecord) => status === 'cancelling' || status === 'cancelled';
export const TIMER = new Format<TimerRecord>({ name: 'a timer', schema: timerSchema });

const indexEntrySchema = z.object({
  group: z.string(),
  /** When it was set, by SQS's clock. A timer that is set for a time in the past is overdue only from then on. */
  setAt: z.number(),
});

/** What the index holds of a timer, beside its slot. */
export const TIMER_INDEX_ENTRY = new Format<Shape<typeof indexEntrySchema>>({
  name: 'an entry of the index of timers',
  schema: indexEntrySchema,
});
