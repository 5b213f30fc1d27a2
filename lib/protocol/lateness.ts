// Ids are not kept for ever, so a receiver must know how long ago another copy of a message can have been applied. That is
// the message's lateness: the time since the command that led to it was sent, without the waits in which no copy can have
// gone ahead. Those are the delays that were asked for, and the time that a command was parked before it ever sent anything.
import { lineageOf } from './id-lineage';
import { AWS_LIMITS } from './limits';
import type { Message } from './message';
import { DAY_MS, TIMING } from './timing';

/** A message that comes this long after its first copy could have is one that SQS may no longer drop as a repeat. */
export const LATE_MS = AWS_LIMITS.deduplicationMs - 5000;

/** A message that lands sooner than this has been hidden all the while, as has its cause, so no other router or node has had either. */
export const OVERTAKEN_MS = TIMING.visibilitySeconds * 1000 - 500;

/**
 * A copy of what a handler sent can be late by as long as three queues keep a message, which is 14 days each: its cause's
 * lane, the entry queue and its own lane. Marks and ids are kept for longer than that.
 */
export const OUTLIVES_COPIES_MS = 45 * DAY_MS;

export type Times = Pick<Message, 'sentAt' | 'causeSentAt' | 'delayedMs' | 'excusedMs'>;

export function latenessMs({ sentAt, causeSentAt = sentAt, delayedMs = 0, excusedMs = 0 }: Times, at: number): number {
  return at - causeSentAt - delayedMs - excusedMs;
}

export type Sending = Pick<Message, 'id' | 'cause' | 'sentAt' | 'causeSentAt' | 'repeatMs'>;

/**
 * When a sender sent the command that began a message's chain. All the copies that Laneway makes have the same time, and a sender's own
 * repeat has another. An aggregate moves the time of a cause on after a delay, and keeps that of the chain's first command in the id.
 * A client can send a command under such an id too, and that is a sending of its own.
 */
export function sendingAt({ id, cause, sentAt, causeSentAt = sentAt, repeatMs = 0 }: Sending): number {
  return ((cause && lineageOf(id).origin?.sentAt) ?? causeSentAt) + repeatMs;
}

export function isFromHandler({ cause, forwards }: Pick<Message, 'cause' | 'forwards'>): boolean {
  return cause !== undefined || forwards !== undefined;
}

/** What is known of a message that has been parked. */
interface Doubts {
  /** Its sender may have sent it before, and the ids that would show that have expired. */
  readonly lacksProof?: boolean;
  /** An operator has retried it as a possible copy, and so has said that its sender did not. */
  readonly wasPossibleCopy?: boolean;
}

/** How long ago a copy can have been applied that the message must not follow. A sender's own repeat counts only within its window. */
export function oldestCopyMs(message: Message, now: number, { lacksProof, wasPossibleCopy }: Doubts): number {
  const isOursToRepeat = isFromHandler(message) || message.strayedFrom !== undefined;
  const doubtedSince = Math.min(lacksProof ? message.sentAt : now, message.firstSentAt ?? now);
  return Math.max(isOursToRepeat ? latenessMs(message, now) : 0, wasPossibleCopy ? 0 : now - doubtedSince);
}
