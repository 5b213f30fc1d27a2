// How two branches of one stem stand to each other. See branch.ts.
import {
  ANY_OTHER,
  endsOf,
  formerlyOwn,
  hadName,
  isPublished,
  isSubscription,
  lists,
  namesIn,
  othersOf,
  shortNameOf,
  stepsOf,
  type Step,
} from './branch';

/** Whether two branches have made the same choices, whatever else there was to choose. */
export const isSameWay = (one: string, other: string): boolean => one === other || namesIn(one) === namesIn(other);

/** Whether a message that has come by `later` counts as well as one with its stem that has come by `earlier`. */
export function areSiblings(earlier: string, later: string): boolean {
  return pairLegs(earlier, later).some((legs) => haveParted(...legs));
}

/** Whether two branches have left one fork by different ways, whether or not those have met again. */
export function tookOtherForks(one: string, other: string): boolean {
  return pairLegs(one, other).some(([mine, theirs]) => {
    const at = mine.findIndex(({ name }, index) => name !== theirs[index]?.name);
    const [left, right] = [mine[at], theirs[at]];
    return left && right && !isSubscription(left) && lists(left, right) && lists(right, left);
  });
}

/** Whether an event has come for a subscription that was beside an earlier copy's own, which has ended since. */
export function hasOutlived(earlier: string, later: string): boolean {
  const [theirs, mine] = [earlier, later].map((branch) => legsOf(branch)[0]?.[0]);
  if (!theirs || !mine || theirs.kind !== mine.kind || theirs.others === ANY_OTHER) return false;
  return hasBeside(theirs, mine) && !hasBeside(mine, theirs);
}

/** Whether `later` has a name that the endpoint of `earlier` has handed on. It may be that endpoint's old copy, or its heir's. */
export function hasHandedOn(earlier: string, later: string): boolean {
  return pairLegs(earlier, later).some(([[theirs], [mine]]) => theirs && mine && hadName(theirs, mine));
}

/** A branch that has, wherever it goes another way than these, their choices beside its own. */
export function withSiblings(branch: string, others: readonly string[]): string {
  const legs = legsOf(branch).map((mine, at) => {
    const theirs = others.flatMap((other) => legsOf(other)[at] ?? []);
    const isIn = (steps: readonly Step[], step: Step) => steps.some((one) => isSame(one, step));
    const withTheirs = (step: Step) => {
      const added =
        step.others === ANY_OTHER || others.every((other) => isIn(legsOf(other)[at] ?? [], step))
          ? []
          : theirs.filter((one) => !isIn(mine, one) && !lists(step, one));
      return step.kind + step.name + step.others + [...new Set(added.map(shortNameOf))].join('');
    };
    return mine.map(withTheirs).join('');
  });
  return legs.reverse().join('.');
}

/** How many of their choices two branches share. */
export function likeness(one: string, other: string): number {
  const shared = pairLegs(one, other).flatMap(([mine, theirs]) =>
    mine.filter((step) => theirs.some(({ name }) => name === step.name)),
  );
  return shared.length;
}

/** Whether `branch` had a way beside it, where `later` goes another, that neither `later` knows of nor any of those `taken` has gone. */
export function hasWayLeft(branch: string, later: string, taken: readonly string[] = []): boolean {
  return pairLegs(branch, later).some(([mine, theirs], at) => {
    if (endsOf(mine) === endsOf(theirs)) return false;
    const gone = taken.flatMap((one) => legsOf(one)[at] ?? []);
    const known = [...theirs.flatMap(othersOf), ...[...theirs, ...gone].map(shortNameOf)];
    const changed = mine.filter((step) => !theirs.some(({ name }) => name === step.name));
    return changed.flatMap(othersOf).some((other) => !known.some((name) => [name, formerlyOwn(name)].includes(other)));
  });
}

const legsOf = (branch: string) => branch.split('.').reverse().map(stepsOf);

/** Messages with one stem are equally far down their chains, so legs correspond from the end. */
function pairLegs(one: string, other: string): [Step[], Step[]][] {
  const [mine, theirs] = [legsOf(one), legsOf(other)];
  const length = Math.max(mine.length, theirs.length);
  return Array.from({ length }, (_, at) => [mine[at] ?? [], theirs[at] ?? []]);
}

function haveParted(earlier: readonly Step[], later: readonly Step[]): boolean {
  // A client may give one id to what it sends and to what it publishes.
  if (isPublished(earlier) !== isPublished(later)) return true;
  const [theirs, mine] = [earlier[0], later[0]];
  // Subscriptions each count wherever they lead.
  if (theirs && mine && isSubscription(theirs) && isSubscription(mine) && areBeside(theirs, mine)) return true;
  return haveForked(earlier, later);
}

/** Ways that meet have brought one handler two copies, so only what follows can part them. */
function haveForked(earlier: readonly Step[], later: readonly Step[]): boolean {
  for (const [at, { name }] of earlier.entries()) {
    const meeting = later.findIndex((step) => step.name === name);
    if (meeting >= 0) return haveForked(earlier.slice(at + 1), later.slice(meeting + 1));
  }
  // A deploy may have added or removed a step before the one at which they part.
  return earlier.some((one) => later.some((other) => areBeside(one, other)));
}

const isSame = (one: Step, other: Step) => one.kind === other.kind && one.name === other.name;

/** A fork can take the place of several subscriptions, or the reverse. A forward to one endpoint may just as well lead to a subscriber. */
function areBeside(earlier: Step, later: Step): boolean {
  const areAlike = isSubscription(earlier) === isSubscription(later) || (earlier.others !== '' && later.others !== '');
  return areAlike && earlier.name !== later.name && (lists(earlier, later) || lists(later, earlier));
}

const hasBeside = (step: Step, other: Step) => lists(step, other) || hadName(step, other);
