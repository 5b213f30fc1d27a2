import { aggregateAbility, type NodeBeat } from '../protocol/heartbeat';
import type { RoutingTable } from '../protocol/routing-table';

/** The endpoints that know a repeated command by themselves, as far as their nodes have said. */
export function endpointsWithAggregates({ abilities }: RoutingTable): string[] {
  const isAggregate = (ability: string) => ability.startsWith(aggregateAbility(''));
  return Object.entries(abilities).flatMap(([endpoint, all]) => (all.some(isAggregate) ? endpoint : []));
}

/**
 * The endpoints that keep their aggregate in a store of the user's own. Their commands are parked mostly when they have no
 * node, so what was `known` of an endpoint holds until one of its nodes says otherwise.
 */
export function ownStoresOf(nodes: readonly NodeBeat[], known: readonly string[] = []): string[] | undefined {
  const isSilent = (name: string) => !nodes.some(({ endpoint, caretaker }) => endpoint === name && !caretaker);
  const heard = nodes.flatMap(({ endpoint, hasOwnStore }) => (hasOwnStore ? endpoint : []));
  const all = [...new Set([...known.filter(isSilent), ...heard])].sort();
  return all.length > 0 ? all : undefined;
}
