import type { Received } from '../platform/ports';
import type { StorePorts } from '../platform/store/items';
import { dueAtAfter, whyTooLarge } from '../protocol/delays';
import type { Signal } from '../protocol/entry';
import { toSqsId } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import { isSqsText } from '../protocol/message';
import { sortablePosition } from '../protocol/position';
import { dueAtOf, slotOf, timedCommandOf, type NewTimer } from '../protocol/timers';
import { deleteTimer, storeTimer } from './store';

/** A little more than senders are allowed, since a tick grows by a few fields when it is skipped or cancelled. */
const STORED_BYTES = LIMITS.timerBytes + 1024;

type TimerSignal = Extract<Signal, { kind: 'timer' }>;

/** What a `timer` signal asks of a router, and how the entry queue has carried it. */
export interface TimerOrder extends TimerSignal, Pick<Received, 'group' | 'sequence' | 'sentAt'> {
  /** A router has had it before. */
  readonly resent?: true;
}

/** Anyone who may send can write a signal. A timer that could never be stored or sent on must not block its key. */
export function whyUnstorable({ command }: NewTimer, group: string): string | undefined {
  if (toSqsId(command.key) !== group) return "the timer's command is for another key than its message group";
  return isSqsText(command.raw)
    ? whyTooLarge(command, STORED_BYTES)
    : "the timer's command has a character that SQS refuses";
}

/** Stores and deletes what an order names. Doing so twice does no more. Returns when the new timer is due, if any. */
export async function applyTimerOrder(
  ports: StorePorts,
  order: TimerOrder,
  mayBeRepeat: boolean,
): Promise<number | undefined> {
  const { set, unset, group, sentAt } = order;
  if (unset) await deleteTimer(ports, { group, slot: unset });
  if (!set) return undefined;
  const { when, command } = set;
  const slot = typeof when === 'string' ? when : slotOf(dueAtAfter(when, sentAt), sortablePosition(order));
  // No copy of the command can be older than this, so a node looks this far back for its id.
  const causeSentAt = command.causeSentAt ?? sentAt;
  const delayedMs = (command.delayedMs ?? 0) + Math.max(0, dueAtOf(slot) - sentAt);
  // Its first copy may have fired by now, so an operator must not be told that it has been cancelled.
  const status = mayBeRepeat && dueAtOf(slot) <= ports.clock.wall() ? 'firing' : 'pending';
  await storeTimer(ports, { group, slot }, { ...timedCommandOf(command), causeSentAt, delayedMs }, sentAt, status);
  return dueAtOf(slot);
}
