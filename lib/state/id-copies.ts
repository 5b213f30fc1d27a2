// Whether a message is a copy of one that an aggregate remembers under the same stem.
//
// One that has come the same way is. One whose branch is a sibling of the other's is not. Any other has had its way changed by a deploy,
// as when one subscriber has replaced another, and is a copy too. But a run stands for only one message among siblings: if two subscribers
// are replaced and only one had run, one of the new ones must still run. So such a copy claims the run, and the aggregate remembers that.
import { areSiblings, isSameWay, likeness, waysLeft } from '../protocol/branch';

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
  /** The `forks` that such a command came by. */
  readonly forks?: string;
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
  const taken = new Set(sightings.filter(isSibling).map(({ run }) => run));
  const best = sightings
    .filter(({ run }) => !taken.has(run))
    .sort((one, other) => likeness(...one.branches) - likeness(...other.branches))
    .at(-1);
  if (best) return { ...best.remembered, claims: best.run };
  return contestedRuns(sightings).find(({ laterByMs }) => laterByMs > 0)?.remembered;
}

/** For a message that is no copy of any of them: whether that is only because a sibling was quicker to claim a run. */
export const mayBeCopyAmong = (sightings: readonly Sighting[]) => contestedRuns(sightings).length > 0;

/**
 * The runs that a message could have claimed before its siblings. Where one way has become two, either may be the one that continues
 * it, and a repeat owes nothing to the other. That does not hold for a first copy that a repeat has overtaken, or where a way from before has yet to run.
 */
function contestedRuns(sightings: readonly Sighting[]): Sighting[] {
  const runs = sightings.filter((one) => !one.isClaim && !isSibling(one));
  const taken = sightings.map(({ branches: [theirs] }) => theirs);
  const left = new Set(runs.flatMap(({ branches }) => waysLeft(...branches, taken)));
  // A sibling that has run, and that those runs did not have beside them, has taken the place of a way that was left.
  const isStandIn = (one: Sighting) =>
    !one.isClaim && isSibling(one) && runs.some(({ branches: [run] }) => !areSiblings(run, one.branches[0]));
  return left.size > sightings.filter(isStandIn).length || runs.some(({ laterByMs }) => laterByMs < 0) ? [] : runs;
}

/** The sighting that stands for a copy which has been found in another aggregate, or earlier. */
export function sightingOf(remembered: Remembered): Sighting {
  return { remembered, run: remembered.claims ?? '', isClaim: true, branches: ['', ''], laterByMs: 0 };
}
