import type { NodeBeat, NodeProfile } from '../protocol/heartbeat';
import { own } from '../protocol/json';
import type { RoutingTable } from '../protocol/routing-table';
import type { Rest, ScaledGroup } from '../protocol/scale';
import { beginsGeneration } from './generations';

// Questions about the part of the routing table that says what runs in Lambda.

type Named = Pick<NodeBeat, 'name' | 'endpoint'>;

export function routerGroup({ scale }: RoutingTable): ScaledGroup | undefined {
  return scale?.groups.find(({ endpoint }) => endpoint === undefined);
}

export function nodeGroups({ scale }: RoutingTable, endpoint: string): ScaledGroup[] {
  return scale?.groups.filter((group) => group.endpoint === endpoint) ?? [];
}

export function restOf({ scale }: RoutingTable, endpoint: string): Rest | undefined {
  return scale && own(scale.resting, endpoint);
}

export const isAsleep = ({ scale }: RoutingTable): boolean => scale?.mode === 'asleep';

/** The number of the seat that a router or node of this name fills in the group, if it is one of the group's. */
export function seatIn({ name: groupName, seats }: ScaledGroup, name: string): number | undefined {
  const seat = name.startsWith(`${groupName}-`) ? Number(name.slice(groupName.length + 1)) : NaN;
  return Number.isInteger(seat) && seat >= 1 && seat <= seats ? seat : undefined;
}

/** The function that runs a node. There is none for a node in a container, which Laneway neither starts nor stops. */
export function groupOf(table: RoutingTable, { name, endpoint }: Named): ScaledGroup | undefined {
  return nodeGroups(table, endpoint).find((group) => seatIn(group, name));
}

/** Whether a node is in a seat that the leader no longer wants filled. It gets no lane, and will stop. */
export function isSurplus(table: RoutingTable, node: Named): boolean {
  const group = groupOf(table, node);
  return group !== undefined && (seatIn(group, node.name) ?? 0) > group.wanted;
}

/** The live nodes, and for each function that has none running, the node that it would start. */
export function withSleepingNodes(table: RoutingTable, live: readonly NodeProfile[]): NodeProfile[] {
  const sleeping = (table.scale?.groups ?? []).flatMap((group) => {
    const { name, endpoint, types, aggregate } = group;
    const runs = live.some((node) => node.phase === 'running' && groupOf(table, node) === group);
    return endpoint && types && !runs ? { name, endpoint, phase: 'running' as const, types, aggregate } : [];
  });
  return [...live, ...sleeping];
}

/**
 * Whether `after` begins a generation, a rest or the routers' sleep. Others act on each as soon as it is stored, so from that
 * moment no forwarder may take `before` for the current table.
 */
export function bindsForwarders(before: RoutingTable, after: RoutingTable): boolean {
  if (beginsGeneration(before, after) || (isAsleep(after) && !isAsleep(before))) return true;
  const rests = Object.entries(after.scale?.resting ?? {});
  return rests.some(([endpoint, { sinceVersion }]) => restOf(before, endpoint)?.sinceVersion !== sinceVersion);
}
