// A second copy of a message can come after its type has been routed to another aggregate, which does not have the first one's id. The table
// says when each type was last rerouted, so that only the messages from before then cost a look at other aggregates.
import type { RoutingTable } from '../protocol/routing-table';
import { CLOCKS_APART_MS } from '../protocol/timing';
import { otherAggregates } from './aggregates';
import { typeMatches } from './rules';

/** This bounds the routing table's size. */
const MOST_LISTED = 256;

/** The table's list with these types in it, as yet with no time. */
export function withRerouted({ rerouted = [] }: RoutingTable, types: readonly string[]): RoutingTable['rerouted'] {
  const all = [
    ...[...new Set(types)].map((type) => ({ type })),
    ...rerouted.filter(({ type }) => !types.includes(type)),
  ];
  return all.length > 0 ? all.slice(0, MOST_LISTED) : undefined;
}

/** The table with this time given to the types that have just been rerouted. */
export function withReroutedAt(table: RoutingTable, wall: number): RoutingTable {
  const { rerouted } = table;
  if (!rerouted?.some(({ at }) => at === undefined)) return table;
  return { ...table, rerouted: rerouted.map((one) => ({ at: Math.ceil(wall), ...one })) };
}

/**
 * The aggregates of Laneway's own store, other than `mine`, that may have had a message of this type in this endpoint's place since
 * a time. Each is given with an endpoint that has had it.
 */
export function earlierAggregates(
  table: RoutingTable,
  { endpoint, type, mine, since }: { endpoint: string; type: string; mine: string | undefined; since: number },
): Map<string, string> {
  const { rerouted, stores = {}, aggregatesHeard = {} } = table;
  const wasRerouted = rerouted?.some(
    (one) => typeMatches(one.type, type) && since < (one.at ?? Infinity) + CLOCKS_APART_MS,
  );
  // An endpoint that had the type may have forwarded it to any other.
  const endpoints = wasRerouted ? Object.keys({ ...stores, ...aggregatesHeard }) : [endpoint];
  return new Map(endpoints.flatMap((at) => otherAggregates(table, at, mine, since).map((name) => [name, at] as const)));
}
