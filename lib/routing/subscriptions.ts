// An aggregate knows an event by its id and the name of its subscription, so that subscribers which share it each apply the event.
// A deploy between two copies of an event must not hide the first from whoever gets the second. So a subscription keeps its name
// where it is certain who takes it over. Otherwise its name ends, and the table lists it for rivals.ts.
import { own } from '../protocol/json';
import { currentGeneration, type RoutingTable, type Rules } from '../protocol/routing-table';
import { hasCurrentProtocol } from '../protocol/version';
import { eventEndpoints, namedTypes, subscriptionName, subscriptionsTo, typeMatches } from './rules';

export type Ended = NonNullable<RoutingTable['endedSubscriptions']>[number];

/** This bounds the routing table's size. */
const MOST_LISTED = 256;

/**
 * The `subscriptionNames` of the rules that follow `before`. A name is handed on by an operator's move, or where one subscriber
 * replaces the only one. In any other deploy the config does not say which of its subscribers continues which.
 * Under protocol 1 nothing looks under ended names, and the order of the lists has to do.
 */
export function nameSubscriptions(
  before: Rules,
  after: Rules,
  generation: number,
  table: Pick<RoutingTable, 'protocol' | 'endedSubscriptions'>,
): Rules['subscriptionNames'] {
  const types = new Set([...Object.keys(before.subscriptionNames ?? {}), ...namedTypes(before), ...namedTypes(after)]);
  const isMove = JSON.stringify(before.subscriptions) === JSON.stringify(after.subscriptions);
  const ended = (hasCurrentProtocol(table) && table.endedSubscriptions) || [];
  const named = [...types].flatMap((type) => {
    const [had, has] = [eventEndpoints(before, type), eventEndpoints(after, type)];
    const nameOf = (endpoint: string) => subscriptionName(before, type, endpoint);
    const isCertain = isMove || !hasCurrentProtocol(table) || (had.length === 1 && has.length === 1);
    const vacated = isCertain ? had.filter((endpoint) => !has.includes(endpoint)).map(nameOf) : [];
    const used = [...had.map(nameOf), ...ended.map(({ name }) => name)];
    const fresh = (endpoint: string) => (used.includes(endpoint) ? `${endpoint}~${generation}` : endpoint);
    const names = has.map((to) => [to, had.includes(to) ? nameOf(to) : (vacated.shift() ?? fresh(to))] as const);
    return has.length > 0 ? [{ type, names: names.filter(([endpoint, name]) => name !== endpoint) }] : [];
  });
  if (named.every(({ names }) => names.length === 0)) return undefined;
  const sorted = named.toSorted((a, b) => (a.type < b.type ? -1 : 1));
  return Object.fromEntries(sorted.map(({ type, names }) => [type, Object.fromEntries(names)]));
}

type History = Pick<RoutingTable, 'endedSubscriptions' | 'addedSubscriptions'>;

/** The table's lists of subscriptions, once its rules have changed from `before` to `after`. */
export function subscriptionHistory(known: RoutingTable, before: Rules, after: Rules): History {
  const changes = [...new Set([...namedTypes(before), ...namedTypes(after)])].map((type) => {
    const [had, has] = [subscriptionsTo(before, type), subscriptionsTo(after, type)];
    const added = has.filter((name) => !had.includes(name));
    const beside = unlessEmpty(has.filter((name) => had.includes(name)));
    const ended = subscribers(known, before, type).filter(({ name }) => !has.includes(name));
    return {
      added: added.map((name) => ({ type, name, after: had })),
      ended: ended.map((one, index) => ({ type, ...one, heir: added[index], beside })),
    };
  });
  return {
    endedSubscriptions: withLatest<Ended>(
      changes.flatMap(({ ended }) => ended),
      known.endedSubscriptions,
    ),
    addedSubscriptions: withLatest(
      changes.flatMap(({ added }) => added),
      known.addedSubscriptions,
    ),
  };
}

export function subscribers({ stores = {} }: RoutingTable, rules: Rules, type: string) {
  return eventEndpoints(rules, type).map((endpoint) => {
    const store = own(stores, endpoint);
    return {
      name: subscriptionName(rules, type, endpoint),
      endpoint,
      store: store && { name: store.name, isOwn: store.isOwn },
    };
  });
}

function withLatest<T extends Pick<Ended, 'type' | 'name'>>(
  latest: readonly T[],
  known: readonly T[] = [],
): T[] | undefined {
  const older = known.filter((one) => !latest.some(({ type, name }) => type === one.type && name === one.name));
  return unlessEmpty([...latest, ...older].slice(0, MOST_LISTED));
}

const unlessEmpty = <T>(list: T[]) => (list.length > 0 ? list : undefined);

/** The table with this time given to the subscriptions that have just ended. */
export function withEndTimes(table: RoutingTable, wall: number): RoutingTable {
  const { endedSubscriptions: ended } = table;
  if (!ended?.some(({ at }) => at === undefined)) return table;
  return { ...table, endedSubscriptions: ended.map((one) => ({ at: Math.ceil(wall), ...one })) };
}

/** The subscription that stands in this one's place today, which gets a parked copy that was for it. */
export function lastHeirOf(table: RoutingTable, type: string, name: string | undefined): string | undefined {
  const current = subscribers(table, currentGeneration(table).rules, type);
  const follow = (heir: string | undefined, ended: Ended) => {
    if (heir !== ended.name || !typeMatches(ended.type, type) || current.some((one) => one.name === heir)) return heir;
    // An endpoint that subscribes again takes its own place.
    return ended.heir ?? current.find(({ endpoint }) => endpoint === ended.endpoint)?.name ?? heir;
  };
  return (table.endedSubscriptions ?? []).reduceRight(follow, name);
}
