import { readClusterView } from '../cluster/view-store';
import type { Ports } from '../platform/ports';
import { stateAbility } from '../protocol/heartbeat';
import { own } from '../protocol/json';
import type { RoutingTable } from '../protocol/routing-table';
import { withSleepingNodes } from '../routing/groups';
import { viewTable } from './table';

/** How many endpoints have nodes with no aggregate. Such a node runs a command without leaving a trace in the table. */
export async function countStatelessEndpoints(ports: Ports): Promise<number> {
  const { nodes } = await readNodes(ports);
  return new Set(nodes.filter(({ aggregate }) => aggregate === undefined).map(({ endpoint }) => endpoint)).size;
}

async function readNodes(ports: Ports, known?: RoutingTable) {
  const [table, view] = await Promise.all([known ?? viewTable(ports), readClusterView(ports)]);
  return { table, nodes: withSleepingNodes(table, view?.nodes ?? []) };
}

/**
 * By name, the aggregates that nodes have been heard with, and the newest version of the state that they read. The version
 * is undefined where those nodes are gone. Nodes that sleep count as they last ran. `known` spares a read of the routing table.
 */
export async function readAggregatesInUse(
  ports: Ports,
  known?: RoutingTable,
): Promise<Map<string, number | undefined>> {
  const { table, nodes } = await readNodes(ports, known);
  const versions = new Map<string, number | undefined>();
  for (const { endpoint, aggregate } of nodes) {
    if (aggregate === undefined) continue;
    const abilities = own(table.abilities, endpoint);
    let version = 1;
    while (abilities?.includes(stateAbility(version + 1))) version++;
    versions.set(aggregate, abilities ? Math.max(version, versions.get(aggregate) ?? 1) : versions.get(aggregate));
  }
  return versions;
}

/** Whether every endpoint that has an aggregate of this name keeps it in a store of the user's own. */
export function isInOwnStore(table: RoutingTable, aggregate: string): boolean {
  const stores = Object.values(table.stores ?? {}).filter(({ name }) => name === aggregate);
  return stores.length > 0 && stores.every(({ isOwn }) => isOwn);
}
