// Whether a message is a copy of one that an aggregate remembers under the same stem.
//
// One that has come the same way is. One whose branch is a sibling of the other's is not. Any other has had its way changed by a deploy,
// as when one subscriber has replaced another, and may stand for the earlier one. But a run stands for only one message among siblings: if two
// subscribers are replaced and only one had run, one of the new ones still has to. So such a copy claims the run, and the aggregate
// remembers that. Where nothing shows that the run is the message's own, it is in doubt, since a wrong guess would lose a send or double one.
import { lastLegs } from '../protocol/branch';
import type { Kinship } from '../protocol/senders';
import { areSiblings, hasHandedOn, hasOutlived, hasWayLeft, isSameWay, likeness } from '../protocol/siblings';

export type Ending = 'handled' | 'rejected' | 'forwarded';

/** What is remembered of a command. The lists are of short hashes, and are empty unless it was forwarded. */
export interface Remembered {
  readonly ending: Ending;
  readonly forwardedTo: readonly string[];
  /** The `sent` of the message as it was forwarded. */
  readonly sent: readonly string[];
  /** When the entry queue accepted a command that was forwarded. */
  readonly sentAt?: number;
  /** When the command that began its chain was sent, if it is not that command itself. */
  readonly originAt?: number;
  /** The `hops` that such a command came by. */
  readonly hops?: string;
  /** Who has forwarded it in this aggregate's place, after a redirect, with the name in that one's bookkeeping or else none. */
  readonly forwarder?: { readonly endpoint: string; readonly name: string };
  /** The message that was looked for has come another way, and has yet to claim this run. */
  readonly claims?: string;
}

/** An entry with the stem of a message that is looked for. */
export interface Sighting {
  readonly remembered: Remembered;
  /** Names the run of a handler that the entry is for, or has claimed. */
  readonly run: string;
  readonly isClaim: boolean;
  /** The entry's, and the message's. */
  readonly branches: readonly [theirs: string, mine: string];
  /** How the entry's senders stand to the message's. `forwarder` is for a claim by a handler that the message's command has come through. */
  readonly senders: Kinship | 'forwarder';
  readonly hasSameBody: boolean;
  /** How much later the message's chain began than the entry's. It is 0 where that is not known. */
  readonly laterByMs: number;
}

/** `copy` is what is remembered of the earlier copy. With neither field, the message is new. */
export interface Verdict {
  readonly copy?: Remembered;
  readonly isInDoubt?: boolean;
}

const NEW: Verdict = {};

export const hasComeSameWay = ({ branches, remembered, senders }: Sighting) =>
  !remembered.claims && (senders === 'same' || senders === 'moved') && isSameWay(...branches);

export const isSibling = ({ branches, senders }: Sighting) => senders === 'forwarder' || areSiblings(...branches);

/** `sightings` has the oldest first. `mayBeFirst` says that the message can be the rest of a half-delivered event, which is owed. */
export function judge(sightings: readonly Sighting[], mayBeFirst = false): Verdict {
  if (sightings.length === 0) return NEW;
  const same = sightings.findLast(hasComeSameWay);
  if (same) return { copy: same.remembered };

  const all = withoutRunsOf(sightings, ({ senders }) => senders === 'forwarder');
  const free = withoutRunsOf(all, isSibling);
  const best = free
    .filter((one) => isOwnRun(one, all))
    .sort((one, other) => fitOf(one) - fitOf(other))
    .at(-1);
  if (best) return { copy: { ...best.remembered, claims: best.run } };
  if (free.length > 0) return { isInDoubt: true };

  // One way has become several. Any may be the one that continues it, and a sender's repeat owes nothing to the others.
  const contested = contestedRuns(all);
  const isSurplus = contested.every((run) => run.laterByMs > 0 && !hasSiblingLeft(run, all));
  if (contested[0]) return isSurplus ? { copy: contested[0].remembered } : { isInDoubt: true };
  return { isInDoubt: all.some((one) => mayContinue(one, mayBeFirst)) };
}

function withoutRunsOf(sightings: readonly Sighting[], isTaken: (one: Sighting) => boolean): Sighting[] {
  const taken = new Set(sightings.filter(isTaken).map(({ run }) => run));
  return sightings.filter(({ run }) => !taken.has(run));
}

/** Whether it is safe to drop the message for a run that no sibling has claimed. */
function isOwnRun(one: Sighting, all: readonly Sighting[]): boolean {
  const hasRival = hasSiblingLeft(one, all);
  // A repeat has overtaken it by more ways than it had, or two endpoints have had its name.
  if ((hasRival && one.laterByMs < 0) || hasHandedOn(...one.branches)) return false;
  if (isOneOfSeveralHeirs(one, all)) return false;
  return one.senders === 'same' || one.hasSameBody || (one.senders === 'moved' && !hasRival);
}

/**
 * Whether several subscribers have replaced several, of which not all have run here. An event is the same for each of them, so nothing in it
 * says which continues which.
 */
function isOneOfSeveralHeirs({ branches }: Sighting, all: readonly Sighting[]): boolean {
  const [theirs, mine] = [lastLegs(branches[0], 1), lastLegs(branches[1], 1)];
  const taken = all.map(({ branches: [other] }) => lastLegs(other, 1));
  return hasWayLeft(theirs, mine, taken) && hasWayLeft(mine, theirs, taken);
}

/** A like body outweighs any number of like choices. */
const fitOf = ({ hasSameBody, branches }: Sighting) => (hasSameBody ? 1000 : 0) + likeness(...branches);

/**
 * The runs that a message could have claimed before its siblings. It is owed one of its own if it is a first copy that a repeat has
 * overtaken, or if only one way has run and another was left. With more runs, nothing shows how many ways are still left.
 */
function contestedRuns(sightings: readonly Sighting[]): Sighting[] {
  const runs = sightings.filter(({ isClaim }) => !isClaim);
  const contested = runs.filter((run) => !isSibling(run));
  const isOnly = new Set(runs.map(({ run }) => run)).size === 1;
  return contested.some((run) => run.laterByMs < 0 || (isOnly && hasSiblingLeft(run, sightings))) ? [] : contested;
}

/**
 * Whether a message may continue a way whose run is a sibling's: its subscription has taken over the aggregate of one beside it,
 * or that way has claimed the run, as where two branches had met.
 */
function mayContinue(one: Sighting, mayBeFirst: boolean): boolean {
  if (isSibling(one)) return !mayBeFirst && !one.isClaim && hasOutlived(...one.branches);
  return one.isClaim && one.laterByMs >= 0;
}

function hasSiblingLeft({ branches }: Sighting, all: readonly Sighting[]): boolean {
  return hasWayLeft(
    ...branches,
    all.map(({ branches: [theirs] }) => theirs),
  );
}

/** The sighting that stands for a copy which a parked record has the proof of. */
export function sightingOf(remembered: Remembered): Sighting {
  const run = remembered.claims ?? '';
  return { remembered, run, isClaim: true, branches: ['', ''], senders: 'same', hasSameBody: true, laterByMs: 0 };
}
