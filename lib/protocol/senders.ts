// A stem names a place among a command's sends, and not the handler that fills it, so that a handler can move or be split between two
// copies. Where a handler forwards its command, the next one's sends are numbered on in the same row: they are shifted. A deploy can
// then put another handler's send in a place, and that must not be dropped as a copy. So each message also says who has led to it.
//
// As text that is a hash of the endpoints of all the handlers in its chain of sends, and then a digit in base 36 for their part in rows.
import { countHopsTo } from './branch';
import { digest } from './json';
import type { Message } from './message';
import { tookOtherForks } from './siblings';

const HASH_LENGTH = 4;
export const SENDERS_LENGTH = HASH_LENGTH + 1;

/** The digit's lowest bit: a handler has forwarded its command too, so a later one may go on in its row. */
const FORWARDING = 1;
/** Its other bits count the places by which sends have been shifted, up to this many. */
const MOST_SHIFT = 17;

/** How the senders of two messages with one stem stand to each other. `other` means that they may have two sends for one place. */
export type Kinship = 'same' | 'moved' | 'other';

const hashIn = (senders: string) => senders.slice(0, HASH_LENGTH);
const flagsIn = (senders: string) => parseInt(senders.charAt(HASH_LENGTH), 36) || 0;
const shiftIn = (senders: string) => flagsIn(senders) >> 1;
const withFlags = (senders: string, flags: number) => hashIn(senders) + flags.toString(36);

/** The senders of what a handler sends. A command that comes back to an endpoint meets it as another handler. */
export function sendersAfter(message: Pick<Message, 'senders' | 'cameThrough' | 'hops'>, endpoint: string): string {
  const { senders = '', cameThrough, hops = '' } = message;
  // Branches of different lengths may bring it back, so the forwards to other endpoints must not count.
  const pass = Math.max(0, countHopsTo(hops, endpoint) - (cameThrough?.[0] === endpoint ? 0 : 1));
  return withFlags(digest(`${hashIn(senders)} ${endpoint} ${pass}`), flagsIn(senders));
}

export function shiftedBy(senders: string, places: number): string {
  return withFlags(senders, (Math.min(shiftIn(senders) + places, MOST_SHIFT) << 1) | (flagsIn(senders) & FORWARDING));
}

export const asForwarding = (senders: string) => withFlags(senders, flagsIn(senders) | FORWARDING);

/** A client's message has no senders, nor has one that was sent under protocol 1. */
function kinshipOf(one: string | undefined, other: string | undefined): Kinship {
  if (!one || !other || one === other) return 'same';
  return flagsIn(one) === 0 && flagsIn(other) === 0 ? 'moved' : 'other';
}

/** A message, under its own stem or its `unshiftedStem`. */
interface Placed {
  readonly senders?: string;
  readonly isUnshifted?: boolean;
  readonly branch: string;
}

/**
 * The same where either may stand under its unshifted stem. That place belongs to the send of a `forwarder`, so there a message is compared
 * only with what has been numbered from the start, by the same handlers or by the last on a command's way.
 */
export function kinshipAt(theirs: Placed, mine: Placed): Kinship | 'forwarder' | undefined {
  const [{ senders: one = '' }, { senders: other = '' }] = [theirs, mine];
  const hasOwnNumber = ({ senders = '', isUnshifted = false }: Placed) => isUnshifted || shiftIn(senders) === 0;
  const haveOwnNumbers = hasOwnNumber(theirs) && hasOwnNumber(mine);
  // Each branch of a fork has a row of its own, also past a handler at which two meet. A shifted place in one says nothing of the other.
  if (!haveOwnNumbers && tookOtherForks(theirs.branch, mine.branch)) return undefined;
  if (!theirs.isUnshifted && !mine.isUnshifted) return kinshipOf(one, other);
  if (one && other && haveOwnNumbers) {
    const flags = [flagsIn(one), flagsIn(other)].map((all) => all & FORWARDING);
    if (hashIn(one) === hashIn(other) && flags[0] === flags[1]) return 'same';
    if (!flags.includes(FORWARDING)) return 'other';
  }
  return !theirs.isUnshifted && flagsIn(one) & FORWARDING ? 'forwarder' : undefined;
}
