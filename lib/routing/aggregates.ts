import { aggregateAbility, type NodeBeat } from '../protocol/heartbeat';
import { digest, own } from '../protocol/json';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { CLOCKS_APART_MS, DEFAULT_ID_WINDOW_MS } from '../protocol/timing';
import { mayBeSameStore } from './same-store';

/** Of one endpoint. This bounds the routing table's size. */
const MOST_AGGREGATES = 16;
const LAYOUT_LENGTH = 9;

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

/**
 * The stores, with the time from which those of the user's own have had no node. A team that moves its state stops the nodes first,
 * and what is sent from then on cannot be in the old store. `beats` must be of all the running nodes.
 */
export function withIdleTimes(
  stores: RoutingTable['stores'],
  beats: readonly NodeBeat[],
  wall: number,
): RoutingTable['stores'] {
  const timed = Object.entries(stores ?? {}).map(([endpoint, store]) => {
    const isIdle = store.isOwn && !beats.some((node) => node.endpoint === endpoint && !node.caretaker);
    return [endpoint, { ...store, idleSince: isIdle ? (store.idleSince ?? Math.ceil(wall)) : undefined }] as const;
  });
  return stores && Object.fromEntries(timed);
}

type Known = Pick<RoutingTable, 'stores' | 'aggregatesHeard'>;
type Heard = NonNullable<RoutingTable['aggregatesHeard']>[string][number];

/** The table may not show yet that an endpoint's nodes differ from those before them, so its store counts too. */
function heardAt({ stores = {}, aggregatesHeard = {} }: Known, endpoint: string): readonly Heard[] {
  const [store, listed] = [own(stores, endpoint), own(aggregatesHeard, endpoint)];
  const withIdleTime = (one: Heard) =>
    mayBeSameStore(one, store) ? { ...one, until: one.until ?? store?.idleSince } : one;
  return (listed ?? (store ? [{ name: store.name, isOwn: store.isOwn }] : [])).map(withIdleTime);
}

/**
 * A deploy can rename or remove an endpoint's aggregate while a command that was committed there has yet to be acknowledged. Its
 * next node must look for it under the other names. So once an endpoint's nodes differ from those before or beside them, this lists
 * their aggregates, each with the time from which no node has had it.
 */
export function aggregatesHeard(
  beats: readonly NodeBeat[],
  wall: number,
  known: Known,
): RoutingTable['aggregatesHeard'] {
  const nodes = beats.filter(({ caretaker }) => !caretaker);
  const lists = new Map(Object.entries(known.aggregatesHeard ?? {}));
  for (const endpoint of new Set(nodes.map((node) => node.endpoint))) {
    const heard = nodes.filter((node) => node.endpoint === endpoint);
    const byName = new Map(
      heard.map(({ aggregate: name, hasOwnStore: isOwn }) => [`${name} ${isOwn}`, { name, isOwn }]),
    );
    const running = [...byName]
      .sort(([one], [other]) => (one < other ? -1 : 1))
      .flatMap(([, { name, isOwn }]) => (name === undefined ? [] : { name, isOwn }));
    const left = heardAt(known, endpoint)
      .filter((one) => !running.some((store) => mayBeSameStore(store, one)))
      .map((one) => ({ ...one, until: one.until ?? Math.ceil(wall) }));
    if (left.length > 0 || byName.size > 1) lists.set(endpoint, [...running, ...left].slice(0, MOST_AGGREGATES));
    else lists.delete(endpoint);
  }
  return lists.size > 0 ? Object.fromEntries(lists) : undefined;
}

/** The stores to which a node of this endpoint may have committed a message that was sent at this time. */
export function storesSince(table: Known, endpoint: string, sentAt: number): Heard[] {
  return heardAt(table, endpoint).filter(({ until = Infinity }) => sentAt < until + CLOCKS_APART_MS);
}

/** The names of those that are in Laneway's own store, other than `mine`. */
export function otherAggregates(table: Known, endpoint: string, mine: string | undefined, sentAt: number): string[] {
  return storesSince(table, endpoint, sentAt).flatMap(({ name, isOwn }) => (isOwn || name === mine ? [] : name));
}

/** Changes whenever a command may go to another endpoint than before, or meet another aggregate there. */
export function layoutOf(table: RoutingTable): string {
  const stores = Object.entries(table.stores ?? {}).map(([endpoint, { since }]) => [endpoint, since]);
  return digest(JSON.stringify([currentGeneration(table).number, stores, table.aggregatesHeard])).slice(
    0,
    LAYOUT_LENGTH,
  );
}

/** The window of this endpoint's nodes, or with none given, the shortest of any. A result that outlived it could be of a forgotten id. */
export function idWindowMsAt({ stores = {} }: RoutingTable, endpoint: string | undefined): number {
  const known = Object.entries(stores).filter(([name]) => name === (endpoint ?? name));
  const windows = known.flatMap(([, { idWindowMs }]) => idWindowMs ?? []);
  return windows.length > 0 ? Math.min(...windows) : DEFAULT_ID_WINDOW_MS;
}
