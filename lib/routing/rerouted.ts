// A copy of a message can come after its type has been routed to another aggregate, which does not have the first one's id. The table
// says when each type was last rerouted, and from where, so that only a message that can have a copy from before then costs a look at
// other aggregates.
import { own } from '../protocol/json';
import type { RoutingTable } from '../protocol/routing-table';
import { CLOCKS_APART_MS } from '../protocol/timing';
import { otherAggregates } from './aggregates';
import { typeMatches } from './rules';
import { mayBeSameStore, type Store } from './same-store';

/** These bound the routing table's size. */
const MOST_LISTED = 256;
const MOST_SOURCES = 8;

/** The table's list with these changes in it, as yet with no time. */
export function withRerouted(
  { rerouted = [] }: RoutingTable,
  changes: readonly { readonly type: string; readonly from: string }[],
): RoutingTable['rerouted'] {
  const types = [...new Set(changes.map(({ type }) => type))];
  const latest = types.map((type) => {
    const sources = [...changes, ...rerouted].flatMap((one) => (one.type === type && one.from) || []);
    return { type, from: [...new Set(sources)].slice(0, MOST_SOURCES) };
  });
  const all = [...latest, ...rerouted.filter(({ type }) => !types.includes(type))];
  return all.length > 0 ? all.slice(0, MOST_LISTED) : undefined;
}

/** The table with this time given to the types that have just been rerouted. */
export function withReroutedAt(table: RoutingTable, wall: number): RoutingTable {
  const { rerouted } = table;
  if (!rerouted?.some(({ at }) => at === undefined)) return table;
  return { ...table, rerouted: rerouted.map((one) => ({ at: Math.ceil(wall), ...one })) };
}

/** A node that has a message of this type, of which no copy was sent before `since`. */
export interface Seeker {
  readonly endpoint: string;
  readonly store: Store;
  readonly type: string;
  readonly since: number;
}

/** The endpoints that the type has left since then. */
function formerEndpoints({ rerouted = [] }: RoutingTable, { type, since }: Seeker): string[] {
  return rerouted.flatMap(({ at = Infinity, from = [], ...one }) =>
    since < at + CLOCKS_APART_MS && typeMatches(one.type, type) ? from : [],
  );
}

/**
 * The other aggregates of Laneway's own store that may have had such a copy, each with an endpoint that has had it. An endpoint that had the
 * type may have forwarded it to any other, and `followsForwards` lists those too.
 */
export function earlierAggregates(table: RoutingTable, seeker: Seeker, followsForwards: boolean): Map<string, string> {
  const { endpoint, store, since } = seeker;
  const former = formerEndpoints(table, seeker);
  const others =
    followsForwards && former.length > 0 ? Object.keys({ ...table.stores, ...table.aggregatesHeard }) : former;
  const mine = store.isOwn ? undefined : store.name;
  return new Map(
    [endpoint, ...others].flatMap((at) => otherAggregates(table, at, mine, since).map((name) => [name, at] as const)),
  );
}

/**
 * The endpoints that may have had such a copy, in a store of the user's own that the node cannot read. An event that another subscriber
 * has had is still owed to this one, unless it has taken that one's place.
 */
export function unreadEndpoints(table: RoutingTable, seeker: Seeker, isEvent: boolean): string[] {
  const hasSucceeded = (endpoint: string) =>
    table.successions.some(
      ({ from, to, types }) =>
        from === endpoint && to === seeker.endpoint && types.some((type) => typeMatches(type, seeker.type)),
    );
  return formerEndpoints(table, seeker).filter((endpoint) => {
    const store = own(table.stores ?? {}, endpoint);
    return store?.isOwn && !mayBeSameStore(store, seeker.store) && (!isEvent || hasSucceeded(endpoint));
  });
}
