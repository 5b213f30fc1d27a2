// An aggregate knows an event by its id and the name of its subscription, so that subscribers which share it each apply the event.
// A deploy between two copies of an event must not hide the first from whoever gets the second. So a subscription keeps its name
// where it is certain who takes it over. Otherwise its name ends, and becomes a rival of the type's other subscriptions: they look
// for an event under that name too, and leave an alias under it for a first copy that is still on its way.
import { own } from '../protocol/json';
import { sendingAt } from '../protocol/lateness';
import { LIMITS } from '../protocol/limits';
import type { Message } from '../protocol/message';
import { currentGeneration, type RoutingTable, type Rules } from '../protocol/routing-table';
import { CLOCKS_APART_MS, HOUR_MS } from '../protocol/timing';
import { hasCurrentProtocol } from '../protocol/version';
import { eventEndpoints, namedTypes, subscriptionName, subscriptionsTo, typeMatches } from './rules';
import { mayBeSameStore } from './same-store';

type Ended = NonNullable<RoutingTable['endedSubscriptions']>[number];

/** This bounds the routing table's size. */
const MOST_LISTED = 256;

/** What is sent straight to the entry queue is a command while its type has a route, and an event otherwise. */
const AS_COMMAND = '';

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

function subscribers({ stores = {} }: RoutingTable, rules: Rules, type: string) {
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

/** The message with the subscriptions that may have had an earlier copy in its own one's place. */
export function withRivals(table: RoutingTable, message: Message): Message {
  const { type, isDirect, subscription, alongside = [], sentAt, firstSentAt = sentAt } = message;
  // A router of the first release does not say who else has been given a copy.
  if (subscription === undefined || !(table.endedSubscriptions ?? isDirect) || !hasCurrentProtocol(message))
    return message;
  const current = subscriptionsTo(currentGeneration(table).rules, type);
  const earliestCopyAt = Math.min(sendingAt(message), firstSentAt) - LIMITS.idWindowHours * HOUR_MS;
  const recent = (table.endedSubscriptions ?? []).filter(
    ({ type: pattern, name, at = Infinity }) =>
      typeMatches(pattern, type) && !current.includes(name) && at > earliestCopyAt,
  );
  const peers = recent.filter((ended) => isPeer(table, ended, subscription, message)).map(({ name }) => name);
  const ended = recent.map(({ name }) => name).filter((name) => ![subscription, ...alongside, ...peers].includes(name));
  const ownLine = ended.filter((name) => lastHeirOf(table, type, name) === subscription);
  const rivals = new Set([...(isDirect ? [AS_COMMAND] : []), ...ownLine, ...ended]);
  return { ...message, rivals: unlessEmpty([...rivals].slice(0, LIMITS.rivals)) };
}

/** Whether a subscription must apply a message although an ended one may have, since it does not stand in that one's place. */
function isPeer(table: RoutingTable, ended: Ended, subscription: string, { type, resent, sentAt }: Message): boolean {
  const { beside = [], heir, store, at = Infinity } = ended;
  // One that is no younger was given every copy that the ended one has had.
  const isYounger = (name: string) =>
    !beside.includes(name) ||
    table.addedSubscriptions?.some(
      (one) => typeMatches(one.type, type) && one.name === name && one.after.includes(ended.name),
    );
  // A router that died may have given this very copy to the ended one, which the next router therefore does not name.
  const mayBeHalfDelivered = resent === true && sentAt < at + CLOCKS_APART_MS;
  if (!isYounger(subscription) || (mayBeHalfDelivered && beside.includes(subscription))) return true;
  const withItsStore = subscribers(table, currentGeneration(table).rules, type)
    .filter((one) => store && mayBeSameStore(one.store, store) && isYounger(one.name))
    .map(({ name }) => name);
  // Its aggregate shows who continues it. Where several have that, or none has, there is only the order of the lists to go by.
  if (withItsStore.length > 0 && !withItsStore.includes(subscription)) return true;
  return (
    mayBeHalfDelivered &&
    heir !== undefined &&
    heir !== subscription &&
    (withItsStore.length === 0 || withItsStore.includes(heir))
  );
}
