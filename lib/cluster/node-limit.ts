import type { StorePorts } from '../platform/store/items';
import { nameOf } from '../protocol/heartbeat';
import { AWS_LIMITS, LIMITS } from '../protocol/limits';
import { ownerOf, type RoutingTable } from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import type { Plan } from '../routing/steering';
import { readTable } from '../routing/table-store';

// Too many nodes would break the context for all of them: heartbeats would come faster than a router can receive them,
// or DynamoDB would throttle the reads that renew nodes' leases. So a node refuses to start in a full context.
// A context can still come to have too many: nodes that start together all find room before the leader has counted
// them, and the table grows as they get lanes or as a deploy adds to it. Its nodes are then told to read less often,
// since a throttled node stalls, its lane moves, and the next owner cannot read of that either.

/** The share of the routing table's partition that nodes may use. Routers, forwarders and operators read it too. */
const NODES_SHARE = 0.9;
const NODES_READ_UNITS = AWS_LIMITS.partitionReadUnits * NODES_SHARE;
/** A read renews the lease only if it ends before the last one's lease does, and this leaves it over 400 ms for that. */
const SLOWEST_READ_MS = 1000;
/** The interval changes in steps, so that each node that comes or goes does not cause a write of the table. */
const READ_STEP_MS = 50;

/** Each node reads the whole routing table twice a second. */
export function mostNodes(tableUnits: number): number {
  const unitsPerNode = (tableUnits * 1000) / TIMING.tableReadMs;
  return Math.min(LIMITS.nodes, Math.floor(NODES_READ_UNITS / unitsPerNode));
}

/** The interval that keeps so many nodes' reads within their share, as far as it can. Undefined if the usual one does. */
export function slowedReadMs(liveNodes: number, tableUnits: number): number | undefined {
  const neededMs = (liveNodes * tableUnits * 1000) / NODES_READ_UNITS;
  if (neededMs <= TIMING.tableReadMs) return undefined;
  return Math.min(SLOWEST_READ_MS, Math.ceil(neededMs / READ_STEP_MS) * READ_STEP_MS);
}

/**
 * Records in the table whether the context is full, and how often its nodes may read if it is overfull. `tableUnits` is
 * what one read of the stored table costs.
 */
export function planNodeLimit(table: RoutingTable, liveNodes: number, tableUnits: number): Plan {
  const most = mostNodes(tableUnits);
  const fullAtNodes = liveNodes >= most ? most : undefined;
  const readMs = slowedReadMs(liveNodes, tableUnits);
  const changes: string[] = [];
  if (fullAtNodes !== table.fullAtNodes)
    changes.push(fullAtNodes ? 'no further node may start' : 'nodes may start again');
  if (readMs !== table.readMs) changes.push(`nodes read the routing table every ${readMs ?? TIMING.tableReadMs} ms`);
  if (changes.length === 0) return { table, decisions: [] };
  const why = `${liveNodes} are alive, and the context can have ${most}`;
  return { table: { ...table, fullAtNodes, readMs }, decisions: changes.map((what) => ({ kind: 'lanes', what, why })) };
}

/** Throws if the context is full, unless the node takes the place of one with the same name. */
export async function checkRoomForNode(ports: StorePorts, name: string): Promise<void> {
  // A node that cannot read the table starts anyway. It reads again and again, and says why it fails.
  const table = (await readTable(ports).catch(() => undefined))?.value;
  if (!table?.fullAtNodes || table.lanes.some((lane) => nameOf(ownerOf(lane) ?? '') === name)) return;
  const smaller = table.fullAtNodes < LIMITS.nodes ? 'give it fewer lanes or routes, ' : '';
  throw new Error(
    `${table.deployment.config.name} can have ${table.fullAtNodes} nodes, and has that many; ` +
      `run fewer and larger nodes, ${smaller}or split the context`,
  );
}
