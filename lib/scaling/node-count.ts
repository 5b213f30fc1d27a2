import { afterRise, whileLevel, type Damper } from './damper';
import { LONG_DELAY_MS, type Load } from './load';

/** Shares of a node's capacity. The gap between `full` and `roomy` keeps a count that has just changed from changing back. */
const USE = { full: 0.75, target: 0.55, roomy: 0.45, saturated: 0.9 };
/** A saturated node does not show how much more is asked of it, so it is taken to be this many times what it does. */
const UNSEEN_DEMAND = 3;
const RISE_AFTER_MS = 2000;
/** After a change, lanes move and caches are cold. Loads say nothing until then. */
const SETTLE_MS = 5000;
const HOLD_MS = 60_000;

export interface WorkingNode extends Load {
  readonly lanes: number;
}

/** How many nodes an endpoint's load needs, with what must be remembered to decide the next count. */
export interface NodeCount {
  readonly count: number;
  readonly why?: string;
  readonly damper: Damper;
  /** When the nodes were last different from the count. */
  readonly unsettledAt: number;
  readonly pressedSince?: number;
  /** The most nodes that were needed during the present calm. */
  readonly calmCount?: number;
}

export function initialCount(count: number, now: number): NodeCount {
  return { count: Math.max(1, count), damper: { holdMs: HOLD_MS }, unsettledAt: now };
}

function isPressed(node: WorkingNode): boolean {
  return node.lanes > 1 && node.sharedUse > (node.delayMs > LONG_DELAY_MS ? USE.target : USE.full);
}

/**
 * The fewest nodes on which none would pass `limit`. Placement evens out the number of lanes and not their load, so this
 * assumes that the busiest lanes end up together.
 */
function nodesFor(nodes: readonly WorkingNode[], limit: number): number {
  const laneUses = nodes.flatMap((node) => {
    const isSaturated = node.sharedUse > USE.saturated && node.delayMs > LONG_DELAY_MS;
    return Array<number>(node.lanes).fill((node.sharedUse * (isSaturated ? UNSEEN_DEMAND : 1)) / node.lanes);
  });
  let [lanesEach, use] = [0, 0];
  for (const laneUse of laneUses.sort((a, b) => b - a)) {
    use += laneUse;
    if (use > limit) break;
    lanesEach++;
  }
  return Math.max(1, Math.ceil(laneUses.length / Math.max(1, lanesEach)));
}

/**
 * Rises within seconds of a node being short of CPU or slots, and falls only after a calm minute. `isSettled` says that
 * every node that was asked for has come, and that no lane is changing owner.
 */
export function nextNodeCount(
  last: NodeCount,
  nodes: readonly WorkingNode[],
  { most, isSettled }: { readonly most: number; readonly isSettled: boolean },
  now: number,
): NodeCount {
  const { damper, unsettledAt } = last;
  const count = Math.max(1, Math.min(most, last.count));
  if (!isSettled) return { count, why: last.why, damper, unsettledAt: now };
  if (now - unsettledAt < SETTLE_MS) return { count, why: last.why, damper, unsettledAt };

  if (count < most && nodes.some(isPressed)) {
    const { pressedSince = now } = last;
    const pressed = { count, damper: { ...damper, calmSince: undefined }, unsettledAt, pressedSince };
    if (now - pressedSince < RISE_AFTER_MS) return pressed;
    const needed = Math.min(most, Math.max(count + 1, nodes.length + 1, nodesFor(nodes, USE.target)));
    const why = `a node is ${Math.round(100 * Math.max(...nodes.map((node) => node.sharedUse)))}% busy`;
    return { count: needed, why, damper: afterRise(damper, HOLD_MS, now), unsettledAt: now };
  }

  // Several hot keys that each have a node count in full here, or they would be put on one node and then split again.
  const totalUse = nodes.reduce((sum, node) => sum + node.use, 0);
  const needed = Math.max(nodesFor(nodes, USE.roomy), Math.ceil(totalUse / USE.full));
  const calmCount = needed < count ? Math.max(needed, last.calmCount ?? 0) : undefined;
  const level = whileLevel(damper, calmCount !== undefined, now);
  if (!level.falls) return { count, damper: level.damper, unsettledAt, calmCount };
  return { count: calmCount ?? count, why: 'fewer nodes can do the work', damper: level.damper, unsettledAt: now };
}
