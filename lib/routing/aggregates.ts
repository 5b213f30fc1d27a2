import { aggregateAbility } from '../protocol/heartbeat';
import type { RoutingTable } from '../protocol/routing-table';

/** The endpoints that know a repeated command by themselves, as far as their nodes have said. */
export function endpointsWithAggregates({ abilities }: RoutingTable): string[] {
  const isAggregate = (ability: string) => ability.startsWith(aggregateAbility(''));
  return Object.entries(abilities).flatMap(([endpoint, all]) => (all.some(isAggregate) ? endpoint : []));
}
