// Whether a message is a copy of one that an aggregate remembers under the same stem.
//
// One that has come the same way is. One whose branch is a sibling of the other's is not. Any other has had its way changed by a deploy,
// as when one subscriber has replaced another, and is a copy too. But a run stands for only one message among siblings: if two subscribers
// are replaced and only one had run, one of the new ones may still have to run. So such a copy claims the run, and the aggregate remembers that.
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
  /** How much later the message's chain began than the entry's. It is 0 where that is not known. */
  readonly laterByMs: number;
}

export const hasComeSameWay = ({ branches, remembered }: Sighting) => !remembered.claims && isSameWay(...branches);
export const isSibling = ({ branches }: Sighting) => areSiblings(...branches);

/** What is remembered of the earlier copy, if there is one. `sightings` has the oldest first. */
export function copyAmong(sightings: readonly Sighting[]): Remembered | undefined {
  if (sightings.length === 0) return undefined;
  const same = sightings.findLast(hasComeSameWay);
  if (same) return same.remembered;
  const claimed = new Set(sightings.filter(isSibling).map(({ run }) => run));
  const best = sightings
    .filter((one) => !claimed.has(one.run) && !mayBeSiblingsRun(one, sightings))
    .sort((one, other) => likeness(...one.branches) - likeness(...other.branches))
    .at(-1);
  if (best) return { ...best.remembered, claims: best.run };
  // One way has become several. Any may be the one that continues it, and a sender's repeat owes nothing to the others.
  const contested = contestedRuns(sightings);
  const isSurplus = contested.every((run) => run.laterByMs > 0 && !hasSiblingLeft(run, sightings));
  return isSurplus ? contested[0]?.remembered : undefined;
}

/**
 * For a message that is no copy of any of them: whether a deploy has left that in doubt. An event's subscription may also have taken
 * over the aggregate of one beside it. `mayBeFirst` says that the message can be the rest of a half-delivered first copy, which is owed.
 */
export function mayBeCopyAmong(sightings: readonly Sighting[], mayBeFirst = false): boolean {
  const isInDoubt = (one: Sighting) => {
    if (isSibling(one)) return !mayBeFirst && !one.isClaim && hasOutlived(...one.branches);
    // It may continue a way that has claimed a sibling's run, as where two branches had met.
    return one.isClaim ? one.laterByMs >= 0 : mayBeSiblingsRun(one, sightings);
  };
  return contestedRuns(sightings).length > 0 || sightings.some(isInDoubt);
}

/**
 * Whether a run that the message could claim may be another's. So it is where a repeat has overtaken the message by more ways than it
 * had, since the one that continues it may have yet to run, and where two endpoints have had the message's name.
 */
function mayBeSiblingsRun(one: Sighting, all: readonly Sighting[]): boolean {
  return (one.laterByMs < 0 && hasSiblingLeft(one, all)) || hasHandedOn(...one.branches);
}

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

function hasSiblingLeft({ branches }: Sighting, all: readonly Sighting[]): boolean {
  return hasWayLeft(
    ...branches,
    all.map(({ branches: [theirs] }) => theirs),
  );
}

/** The sighting that stands for a copy which a parked record has the proof of. */
export function sightingOf(remembered: Remembered): Sighting {
  return { remembered, run: remembered.claims ?? '', isClaim: true, branches: ['', ''], laterByMs: 0 };
}
