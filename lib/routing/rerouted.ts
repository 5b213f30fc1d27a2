// A copy of a message can come after its type has been routed to another aggregate, which does not have the first one's id. The table
// says when each type was last rerouted, and from where, so that only a message that can have a copy from before then costs a look at
// other aggregates.
import { own } from '../protocol/json';
import type { Message } from '../protocol/message';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { CLOCKS_APART_MS } from '../protocol/timing';
import { otherAggregates, storesSince } from './aggregates';
import { routesFor, typeMatches } from './rules';
import { mayBeSameStore, type Store } from './same-store';
import { lastHeirOf } from './subscriptions';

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

/** A message at a node, of which no copy was sent before `since`. */
export interface Seeker extends Pick<Message, 'type' | 'subscription' | 'cameThrough'> {
  /** The node's endpoint, and the one that the message was routed to. A redirect makes them differ. */
  readonly endpoints: readonly string[];
  readonly store: Store;
  readonly since: number;
  /** What another endpoint has had is no copy of it. */
  readonly isHereOnly: boolean;
}

/** Where the type has been rerouted since then, the endpoints that can have had a copy in the node's place. */
function othersWithType(table: RoutingTable, { type, subscription, since, isHereOnly }: Seeker): string[] {
  const former = (table.rerouted ?? [])
    .filter((one) => since < (one.at ?? Infinity) + CLOCKS_APART_MS && typeMatches(one.type, type))
    .flatMap(({ from = [] }) => from);
  if (former.length === 0 || isHereOnly) return [];
  // After an unordered move a repeat can reach the new endpoint before its first copy has run at the old one.
  if (subscription === undefined)
    return [...former, ...routesFor(currentGeneration(table).rules.routes, type).map(({ to }) => to)];
  // An event that another subscriber has had is still owed to this one, unless it has taken that one's place.
  const handedOn = table.formerSubscriptions?.filter(
    (one) => typeMatches(one.type, type) && lastHeirOf(table, type, one.name) === subscription,
  );
  return former.filter((endpoint) => handedOn?.some((one) => one.endpoint === endpoint));
}

/** Aggregates of Laneway's own store, other than the node's. Each name has an endpoint that has had it. */
type Aggregates = ReadonlyMap<string, string>;

function aggregatesAt(table: RoutingTable, { store, since }: Seeker, endpoints: readonly string[]): Aggregates {
  const mine = store.isOwn ? undefined : store.name;
  return new Map(endpoints.flatMap((at) => otherAggregates(table, at, mine, since).map((name) => [name, at] as const)));
}

const allWithStores = ({ stores, aggregatesHeard }: RoutingTable) => Object.keys({ ...stores, ...aggregatesHeard });

/** Where the copies of a message may be. */
export interface Places {
  /** Those to which one may have been routed. One that has forwarded this very message is no earlier one. */
  readonly earlier: Aggregates;
  /** Those to which an endpoint that has had the type may have forwarded one. */
  readonly beyond: Aggregates;
  /** Whether such an endpoint has nothing that the node can read to show whether it has. */
  readonly hadUnseenGateway: boolean;
}

/** Undefined where there are none. Every command asks this once anything has been rerouted, so that answer comes first. */
export function placesOfCopies(table: RoutingTable, seeker: Seeker): Places | undefined {
  const { stores = {} } = table;
  const { endpoints, store, since, cameThrough = [] } = seeker;
  const others = othersWithType(table, seeker);
  const hasOnlyMine = (endpoint: string) =>
    storesSince(table, endpoint, since).every((one) => mayBeSameStore(one, store));
  if (others.length === 0 && endpoints.every(hasOnlyMine)) return undefined;
  const passed = cameThrough.flatMap((endpoint) => own(stores, endpoint) ?? []);
  const unpassed = others.filter((endpoint) => !passed.some((one) => mayBeSameStore(one, own(stores, endpoint))));
  const earlier = aggregatesAt(table, seeker, [...unpassed, ...endpoints]);
  const isReadable = (one: Store) => !one.isOwn || mayBeSameStore(one, store);
  const hadUnseenGateway = others.some(
    (endpoint) => !endpoints.includes(endpoint) && !storesSince(table, endpoint, since).some(isReadable),
  );
  if (earlier.size === 0 && !hadUnseenGateway) return undefined;
  return {
    earlier,
    beyond: aggregatesAt(table, seeker, seeker.isHereOnly ? [] : allWithStores(table)),
    hadUnseenGateway,
  };
}

/** The names of the stores of the user's own that may have had a copy, and that the node cannot read. A redirect is an operator's decision. */
export function unreadStores(table: RoutingTable, seeker: Seeker): string[] {
  const { endpoints, store, since } = seeker;
  const others = othersWithType(table, seeker);
  const keepsMine = (endpoint: string) => storesSince(table, endpoint, since).some((one) => mayBeSameStore(one, store));
  // Any other may have forwarded it.
  return [...endpoints.slice(0, 1), ...(others.every(keepsMine) ? others : allWithStores(table))]
    .filter((endpoint) => endpoint === endpoints[0] || !seeker.cameThrough?.includes(endpoint))
    .flatMap((endpoint) => storesSince(table, endpoint, since))
    .flatMap((one) => (one.isOwn && !mayBeSameStore(one, store) ? one.name : []));
}
