import { aggregateAbility, type NodeBeat } from '../protocol/heartbeat';
import type { RoutingTable } from '../protocol/routing-table';
import { DEFAULT_ID_WINDOW_MS } from '../protocol/timing';

/** The endpoints that know a repeated command by themselves, as far as their nodes have said. */
export function endpointsWithAggregates({ abilities }: RoutingTable): string[] {
  const isAggregate = (ability: string) => ability.startsWith(aggregateAbility(''));
  return Object.entries(abilities).flatMap(([endpoint, all]) => (all.some(isAggregate) ? endpoint : []));
}

/**
 * Where each endpoint keeps its state. Commands are parked mostly when their endpoint has no node, or has been removed, so
 * what was `known` of an endpoint holds until all its nodes say otherwise.
 */
export function storesOf(
  beats: readonly NodeBeat[],
  wall: number,
  known: RoutingTable['stores'] = {},
): RoutingTable['stores'] {
  const nodes = beats.filter(({ caretaker }) => !caretaker);
  const stores = new Map(Object.entries(known));
  for (const endpoint of new Set(nodes.map((node) => node.endpoint))) {
    const heard = nodes.filter((node) => node.endpoint === endpoint);
    const last = stores.get(endpoint);
    const staying =
      last && heard.filter(({ aggregate, hasOwnStore }) => aggregate === last.name && hasOwnStore === last.isOwn);
    const { aggregate: name, hasOwnStore: isOwn, idWindowMs } = staying?.[0] ?? heard[0] ?? {};
    if (staying?.some((node) => node.idWindowMs === last?.idWindowMs)) continue;
    if (last && staying?.length) stores.set(endpoint, { ...last, idWindowMs });
    else if (name === undefined || heard.some(({ aggregate }) => aggregate !== name)) stores.delete(endpoint);
    else stores.set(endpoint, { name, isOwn, idWindowMs, since: Math.ceil(wall) });
  }
  return stores.size > 0 ? Object.fromEntries([...stores].sort(([one], [other]) => (one < other ? -1 : 1))) : undefined;
}

/** The window of this endpoint's nodes, or with none given, the shortest of any. A result that outlived it could be of a forgotten id. */
export function idWindowMsAt({ stores = {} }: RoutingTable, endpoint: string | undefined): number {
  const known = Object.entries(stores).filter(([name]) => name === (endpoint ?? name));
  const windows = known.flatMap(([, { idWindowMs }]) => idWindowMs ?? []);
  return windows.length > 0 ? Math.min(...windows) : DEFAULT_ID_WINDOW_MS;
}
