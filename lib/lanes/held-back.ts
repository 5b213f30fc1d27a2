import type { Clock } from '../platform/ports';
import { MOST_EXAMPLES, MOST_GROUPS, type HeldBackGroup } from '../protocol/held-back';
import type { WaitCause, Workload } from './workload';

/** Shorter waits are part of ordinary work. A key that has failed is reported at once, as evidence of an outage. */
export const REPORT_AFTER_MS = 2000;

/** These keep a heartbeat small whatever waits. */
const ID_SHOWN = 100;
const ERROR_SHOWN = 500;
const STACK_SHOWN = 2000;

/** What a worker's heartbeat says of the keys that wait: the largest groups, by reason and type. */
export function reportHeldBack(workload: Workload, clock: Clock): HeldBackGroup[] | undefined {
  const now = clock.now();
  const groups = new Map<
    string,
    { wait: WaitCause; since: number; keys: number; failingKeys: number; examples: HeldBackGroup['examples'][number][] }
  >();
  const count = (wait: WaitCause, since: number, keys: number) => {
    const name = `${wait.reason} ${wait.type}`;
    const group = groups.get(name) ?? { wait, since, keys: 0, failingKeys: 0, examples: [] };
    groups.set(name, group);
    group.keys += keys;
    group.since = Math.min(group.since, since);
    // Only a key that has failed itself has the whole error.
    if (wait.error !== undefined && (wait.failures || !group.wait.failures)) group.wait = wait;
    return group;
  };
  for (const { wait, since, keys } of workload.keysPutBack()) count(wait, since, keys);
  for (const { wait, delivery } of workload.waiters.values()) {
    const { waitingSince = now, held } = delivery;
    if (now - waitingSince < REPORT_AFTER_MS && !wait.failures) continue;
    const group = count(wait, waitingSince, 1);
    if (wait.isFailing?.()) group.failingKeys++;
    if (group.examples.length < MOST_EXAMPLES)
      group.examples.push({ group: held.group, id: wait.id?.slice(0, ID_SHOWN) });
  }
  if (groups.size === 0) return undefined;
  return [...groups.values()]
    .sort((a, b) => b.keys - a.keys)
    .slice(0, MOST_GROUPS)
    .map(({ wait: { reason, type, error, stack }, since, ...counts }) => ({
      ...{ reason, type, ...counts, since: Math.round(clock.wall() - (now - since)) },
      error: error?.slice(0, ERROR_SHOWN),
      stack: stack?.slice(0, STACK_SHOWN),
    }));
}
