// Which of a key's parked messages a correction is for, besides the one that an operator has named.
import { lineageOf, scopeOf } from '../protocol/id-lineage';
import { digest } from '../protocol/json';
import { sendingAt } from '../protocol/lateness';
import type { Message } from '../protocol/message';
import { kinshipAt } from '../protocol/senders';
import { areSiblings } from '../protocol/siblings';
import { branchOf, placesOf } from './discard-marks';

export const firstBodyOf = ({ firstBody, raw }: Message) => firstBody ?? digest(raw);

/** Goes by what a record holds of a large message, which spares the read of each body that the key has parked. */
export function mayBeCopyOf(one: Message, summary: Message): boolean {
  return lineageOf(one.id).stem === lineageOf(summary.id).stem || sendingAt(one) === sendingAt(summary);
}

/**
 * Whether `other` is a copy of `one`, whichever way it has come by. Branches that have met are, and siblings are not.
 * A client's repeat with another body is one `to an aggregate`, and may be a command of its own elsewhere.
 */
export function isCopyOf(one: Message, other: Message, idWindowMs: number): boolean | 'to an aggregate' {
  if (one.type !== other.type || scopeOf(one) !== scopeOf(other) || isOfOtherRun(one, other, idWindowMs)) return false;
  const kinships = placed(one).flatMap((theirs) =>
    placed(other)
      .filter((mine) => mine.stem === theirs.stem && !areSiblings(theirs.branch, mine.branch))
      .map((mine) => kinshipAt(theirs, mine)),
  );
  if (firstBodyOf(one) === firstBodyOf(other)) return kinships.some((kinship) => kinship && kinship !== 'forwarder');
  // A deploy may have put another handler's send in its place.
  if (!kinships.includes('same')) return false;
  return one.cause !== undefined || 'to an aggregate';
}

/** An id that is used again once it has been forgotten is a new command. */
function isOfOtherRun(one: Message, other: Message, idWindowMs: number): boolean {
  const [mine, theirs] = [lineageOf(one.id).origin, lineageOf(other.id).origin];
  return mine && theirs
    ? Math.abs(mine.sentAt - theirs.sentAt) >= Math.min(mine.spanMs, theirs.spanMs)
    : Math.abs(sendingAt(one) - sendingAt(other)) >= idWindowMs;
}

function placed(message: Message) {
  const { senders, hops = '' } = message;
  return placesOf(message).map((place) => ({ ...place, senders, branch: branchOf(message, place) + hops }));
}
