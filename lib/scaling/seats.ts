import type { NodeBeat } from '../protocol/heartbeat';
import type { RoutingTable } from '../protocol/routing-table';
import type { FunctionSeats, ScaledGroup } from '../protocol/scale';
import { seatIn } from '../routing/groups';
import { spreadsOf } from '../routing/overrides';

/** What an endpoint asks of the functions that run its nodes. */
export interface Demand {
  /** How many nodes it should have in all, those in containers included. 0 while it has no work. */
  readonly nodes: number;
  /** Its live nodes that no function runs. */
  readonly containers: number;
}

/** How many nodes an endpoint with work needs whatever its load. */
export function leastNodes(table: RoutingTable, endpoint: string, isSteady: boolean): number {
  const spreads = spreadsOf(table.deployment.config, table.overrides).filter((one) => one.endpoint === endpoint);
  // With a second node, a dead one's lanes move without waiting for Lambda to start a replacement.
  return Math.max(isSteady ? 2 : 1, ...spreads.map(({ keys }) => keys.length));
}

/**
 * How many of a function's seats to fill. Functions that share an endpoint get equal parts, and each runs at least one
 * node while there is work, since they may have different handlers.
 */
export function wantedSeats(
  table: RoutingTable,
  group: ScaledGroup,
  sharers: readonly FunctionSeats[],
  demand: Demand,
  live: readonly NodeBeat[],
): number {
  if (demand.nodes === 0) return group.fixedSeats;
  const pins = table.overrides.pins.filter(({ endpoint }) => endpoint === group.endpoint);
  const pinned = pins.map(({ node }) => seatIn(group, node) ?? 0);
  const drained = live.filter(({ id, name }) => table.drained.includes(id) && seatIn(group, name)).length;
  const part = Math.ceil((demand.nodes - demand.containers) / sharers.length) + drained;
  return Math.min(group.seats, Math.max(1, group.fixedSeats, part, ...pinned));
}
