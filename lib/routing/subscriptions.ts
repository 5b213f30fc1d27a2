import type { Message } from '../protocol/message';
import { currentGeneration, type RoutingTable, type Rules } from '../protocol/routing-table';
import { CLOCKS_APART_MS } from '../protocol/timing';
import { hasCurrentProtocol } from '../protocol/version';
import { eventEndpoints, namedTypes, subscriptionName, subscriptionsTo, typeMatches } from './rules';

/** These bound the routing table's size, and the hashes by which an aggregate looks for an event. */
const MOST_ENDED = 256;
const MOST_RIVALS = 4;

/**
 * The `subscriptionNames` of the rules that follow `before`. A subscription that moves keeps its name, so an event
 * that comes again after the move has ended is still recognised as one that was applied.
 */
export function nameSubscriptions(before: Rules, after: Rules, generation: number): Rules['subscriptionNames'] {
  const types = new Set([...Object.keys(before.subscriptionNames ?? {}), ...namedTypes(before), ...namedTypes(after)]);
  const named = [...types].flatMap((type) => {
    const [had, has] = [eventEndpoints(before, type), eventEndpoints(after, type)];
    const nameOf = (endpoint: string) => subscriptionName(before, type, endpoint);
    const vacated = had.filter((endpoint) => !has.includes(endpoint)).map(nameOf);
    const fresh = (endpoint: string) => (had.map(nameOf).includes(endpoint) ? `${endpoint}~${generation}` : endpoint);
    const names = has.map((to) => [to, had.includes(to) ? nameOf(to) : (vacated.shift() ?? fresh(to))] as const);
    return has.length > 0 ? [{ type, names: names.filter(([endpoint, name]) => name !== endpoint) }] : [];
  });
  if (named.every(({ names }) => names.length === 0)) return undefined;
  const sorted = named.toSorted((a, b) => (a.type < b.type ? -1 : 1));
  return Object.fromEntries(sorted.map(({ type, names }) => [type, Object.fromEntries(names)]));
}

/** The table's `endedSubscriptions`, once its rules have changed from `before` to `after`. */
export function withEndedSubscriptions(
  ended: RoutingTable['endedSubscriptions'] = [],
  before: Rules,
  after: Rules,
): RoutingTable['endedSubscriptions'] {
  const types = new Set([...namedTypes(before), ...namedTypes(after)]);
  const ending = [...types].flatMap((type) => {
    const [had, has] = [subscriptionsTo(before, type), subscriptionsTo(after, type)];
    const staying = had.filter((name) => has.includes(name));
    const beside = staying.length > 0 ? staying : undefined;
    return had.flatMap((name) => (has.includes(name) ? [] : { type, name, beside }));
  });
  const older = ended.filter((one) => !ending.some(({ type, name }) => type === one.type && name === one.name));
  const all = [...ending, ...older].slice(0, MOST_ENDED);
  return all.length > 0 ? all : undefined;
}

/** The table with this time given to the subscriptions that have just ended. */
export function withEndTimes(table: RoutingTable, wall: number): RoutingTable {
  const { endedSubscriptions: ended } = table;
  if (!ended?.some(({ beside, at }) => beside && at === undefined)) return table;
  return { ...table, endedSubscriptions: ended.map((one) => (one.beside ? { at: Math.ceil(wall), ...one } : one)) };
}

/**
 * A subscription can also change hands in several deploys, one to add an endpoint and one to remove another. The two then have
 * different names, and of an event that is published twice each may get a copy. So an event counts as applied if a rival has applied
 * it: a subscription that has ended, or one that goes on where its own has ended. Those that were given the very same copy are no
 * rivals, since subscribers that share an aggregate must each apply it. A router that died may have given that copy to a subscription
 * which has ended before the next router came, and which that one therefore does not name.
 */
export function withRivals(table: RoutingTable, message: Message): Message {
  const { type, subscription, alongside = [], resent, sentAt } = message;
  // A router of the first release does not say who else has been given a copy.
  if (!table.endedSubscriptions || subscription === undefined || !hasCurrentProtocol(message)) return message;
  const current = subscriptionsTo(currentGeneration(table).rules, type);
  const ended = table.endedSubscriptions.filter((one) => typeMatches(one.type, type) && !current.includes(one.name));
  const apart = ended.filter(
    ({ beside, at = 0 }) => !(resent && beside?.includes(subscription) && sentAt < at + CLOCKS_APART_MS),
  );
  const names = new Set([...(current.includes(subscription) ? [] : current), ...apart.map(({ name }) => name)]);
  const rivals = [...names].filter((name) => name !== subscription && !alongside.includes(name)).slice(0, MOST_RIVALS);
  return { ...message, rivals: rivals.length > 0 ? rivals : undefined };
}
