import { aggregateAbility, type NodeBeat } from '../protocol/heartbeat';
import { own } from '../protocol/json';
import type { RoutingTable } from '../protocol/routing-table';

/** The endpoints that know a repeated command by themselves, as far as their nodes have said. */
export function endpointsWithAggregates({ abilities }: RoutingTable): string[] {
  const isAggregate = (ability: string) => ability.startsWith(aggregateAbility(''));
  return Object.entries(abilities).flatMap(([endpoint, all]) => (all.some(isAggregate) ? endpoint : []));
}

/**
 * Where each endpoint keeps its state. Commands are parked mostly when their endpoint has no node, or has been removed, so
 * what was `known` of an endpoint holds until all its nodes say otherwise.
 */
export function storesOf(beats: readonly NodeBeat[], known: RoutingTable['stores'] = {}): RoutingTable['stores'] {
  const nodes = beats.filter(({ caretaker }) => !caretaker);
  const stores = new Map(Object.entries(known));
  for (const { endpoint } of nodes) stores.delete(endpoint);
  for (const { endpoint, aggregate: name, hasOwnStore: isOwn } of nodes) {
    const isAsKnown = name === own(known, endpoint)?.name && isOwn === own(known, endpoint)?.isOwn;
    if (name !== undefined && (isAsKnown || !stores.has(endpoint))) stores.set(endpoint, { name, isOwn });
  }
  return stores.size > 0 ? Object.fromEntries([...stores].sort(([one], [other]) => (one < other ? -1 : 1))) : undefined;
}
