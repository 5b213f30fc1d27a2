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

/** Of a message with another body: a client's repeat is a copy only `to an aggregate`, and one from beyond the window `perhaps`. */
type Likeness = boolean | 'to an aggregate' | 'perhaps';

/** Whether `other` is a copy of `one`, whichever way it has come by. Branches that have met are, and siblings are not. */
export function isCopyOf(one: Message, other: Message, idWindowMs: number): Likeness {
  if (one.type !== other.type || scopeOf(one) !== scopeOf(other) || isOfOtherRun(one, other)) return false;
  const kinships = placed(one).flatMap((theirs) =>
    placed(other)
      .filter((mine) => mine.stem === theirs.stem && !areSiblings(theirs.branch, mine.branch))
      .map((mine) => kinshipAt(theirs, mine)),
  );
  // No window applies to this, since an aggregate remembers its latest ids however old they are.
  if (firstBodyOf(one) === firstBodyOf(other)) return kinships.some((kinship) => kinship && kinship !== 'forwarder');
  // A deploy may have put another handler's send in its place.
  if (!kinships.includes('same')) return false;
  if (Math.abs(sendingAt(one) - sendingAt(other)) >= idWindowMs) return 'perhaps';
  return one.cause !== undefined || 'to an aggregate';
}

/** An aggregate that had forgotten an id has run it again as a new command, and these are what the two runs have sent. */
function isOfOtherRun(one: Message, other: Message): boolean {
  const [mine, theirs] = [lineageOf(one.id).origin, lineageOf(other.id).origin];
  if (!mine || !theirs) return false;
  return Math.abs(mine.sentAt - theirs.sentAt) >= Math.min(mine.spanMs, theirs.spanMs);
}

function placed(message: Message) {
  const { senders, hops = '' } = message;
  return placesOf(message).map((place) => ({ ...place, senders, branch: branchOf(message, place) + hops }));
}
