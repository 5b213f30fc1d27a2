// An endpoint that has forked a command can get it back and send it down its branches anew, which begins a round. Only the branch
// that comes back first goes on, so a handler on another cannot tell that from its own passes. It goes by the forwards themselves.
import { forwardsOf, othersOf, shortNameOf } from './branch';

export interface Round {
  /** Of each forker's count, so that the rounds of an inner fork are not those of an outer one. It is empty in the first round. */
  readonly name: string;
  /** How many rounds have begun in all, and how many forwards have followed the start of the latest. */
  readonly count: number;
  readonly forwardsSince: number;
}

const NOT_FORWARDED: Round = { name: '', count: 0, forwardsSince: 0 };

interface Forker {
  readonly name: string;
  readonly branches: ReadonlySet<string>;
  readonly count: number;
  readonly beganAt: number;
  /** It has passed the command on beyond its branches, where that may meet a copy which knows nothing of them. */
  readonly isLeft?: boolean;
}

/** `cameThrough` has first the endpoint that the command was routed to. */
export function roundOf(hops = '', cameThrough: readonly string[] = []): Round {
  if (!hops) return NOT_FORWARDED;
  const forwards = forwardsOf(hops, cameThrough[0] ?? '');
  // The outermost is first.
  let forkers: Forker[] = [];
  for (const [at, { from, step }] of forwards.entries()) {
    const known = forkers.find(({ name }) => name === from);
    if (!known && !step.others) continue;
    const outer = known ? forkers.slice(0, forkers.indexOf(known)) : forkers;
    const branches = new Set([...(known?.branches ?? []), shortNameOf(step), ...othersOf(step)]);
    const leaves = known && !step.others && !known.branches.has(shortNameOf(step));
    const count = known ? known.count + 1 : 0;
    forkers = [...outer, leaves ? { ...known, isLeft: true } : { name: from, branches, count, beganAt: at }];
  }
  const begun = forkers.filter(({ count, isLeft }) => count > 0 && !isLeft);
  return {
    name: begun.map(({ name, count }) => name + count).join(''),
    count: begun.reduce((sum, { count }) => sum + count, 0),
    forwardsSince: forwards.length - 1 - (begun.at(-1)?.beganAt ?? -1),
  };
}
