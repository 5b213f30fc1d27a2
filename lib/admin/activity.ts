import { askToWatch, readClusterView, WATCH_MS } from '../cluster/view-store';
import type { Ports } from '../platform/ports';
import type { ClusterView, Decision, NodeView } from '../protocol/cluster-view';
import { refuse } from '../protocol/refusal';
import { laneEndpoints, type RoutingTable } from '../protocol/routing-table';
import { isAsleep } from '../routing/groups';
import type { Outcome } from './refusals';
import { nodeStatus, readLiveLease, type NodeStatus } from './status';
import { viewTable } from './table';

const DECISIONS_AT_START = 10;
/** A watched leader stores its view every second, and takes up to two more to notice that it is watched. */
const QUIET_MS = 4000;

export type Activity =
  | ({ readonly event: 'decision'; readonly at: number } & Decision)
  | ({ readonly event: 'heartbeat'; readonly at: number } & NodeStatus);

export interface ActivityFilter {
  /** Leaves out what concerns another endpoint. */
  readonly endpoint?: string;
  readonly decisionsOnly?: boolean;
}

export type ActivityUpdate =
  | { readonly status: 'updated'; readonly events: readonly Activity[] }
  | { readonly status: 'unchanged' | 'asleep' | 'no-leader' };

export interface ActivityFeed {
  /** What has happened since the last call, oldest first. The first call also gives the latest decisions. */
  poll(): Promise<ActivityUpdate>;
}

/**
 * Returns a function to call before each look. It asks the leader to store its view often, unless it has just asked.
 */
export function viewRefresher(ports: Ports): () => Promise<void> {
  let askedAt = -Infinity;
  return async () => {
    const now = ports.clock.now();
    if (now - askedAt <= WATCH_MS / 2) return;
    await askToWatch(ports);
    askedAt = now;
  };
}

export async function openActivityFeed(
  ports: Ports,
  { endpoint, decisionsOnly }: ActivityFilter,
): Promise<Outcome<ActivityFeed>> {
  const known = laneEndpoints(await viewTable(ports));
  if (endpoint !== undefined && !known.includes(endpoint)) return refuse({ code: 'no-lanes', endpoint, known });
  const isWanted = (activity: Activity) =>
    (endpoint === undefined || (activity.endpoint ?? endpoint) === endpoint) &&
    (!decisionsOnly || activity.event === 'decision');
  let last: ClusterView | undefined;
  let changedAt = ports.clock.now();
  return {
    async poll() {
      const view = await readClusterView(ports);
      if (!view || view.at === last?.at) {
        const leaderless = ports.clock.now() - changedAt > QUIET_MS && !(await readLiveLease(ports));
        if (!leaderless) return { status: 'unchanged' };
        return { status: isAsleep(await viewTable(ports)) ? 'asleep' : 'no-leader' };
      }
      const events = activitySince(last, view, await viewTable(ports)).filter(isWanted);
      [last, changedAt] = [view, ports.clock.now()];
      return { status: 'updated', events };
    },
  };
}

function activitySince(last: ClusterView | undefined, now: ClusterView, table: RoutingTable): Activity[] {
  // Each leader numbers its decisions from 1.
  const seen = last?.leaderTerm === now.leaderTerm ? (last.decisions.at(-1)?.number ?? 0) : 0;
  const decisions = now.decisions.filter((decision) => decision.number > seen).slice(last ? 0 : -DECISIONS_AT_START);
  const isNew = ({ id, sequence }: NodeView) => !last?.nodes.some((old) => old.id === id && old.sequence === sequence);
  return [
    ...decisions.map(({ number: _, ...decision }) => ({ event: 'decision' as const, ...decision })),
    ...now.nodes
      .filter(isNew)
      .map((node) => ({ event: 'heartbeat' as const, at: now.at - node.silentMs, ...nodeStatus(table, node) })),
  ].sort((a, b) => a.at - b.at);
}
