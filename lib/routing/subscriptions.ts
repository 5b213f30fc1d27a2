// An aggregate knows an event by its id and the name of its subscription, so that subscribers which share it each apply the event.
// A deploy between two copies of an event must not hide the first from whoever gets the second. So a subscription keeps its name
// where it is certain who takes it over. Otherwise its name ends, and the others look for an event under that name too.
import { LIMITS } from '../protocol/limits';
import type { Message } from '../protocol/message';
import { currentGeneration, type RoutingTable, type Rules } from '../protocol/routing-table';
import { CLOCKS_APART_MS } from '../protocol/timing';
import { hasCurrentProtocol } from '../protocol/version';
import { eventEndpoints, hasRoute, namedTypes, subscriptionName, subscriptionsTo, typeMatches } from './rules';

type Ended = NonNullable<RoutingTable['endedSubscriptions']>[number];

/** This bounds the routing table's size. */
const MOST_ENDED = 256;

/** What is sent straight to the entry queue goes to a type's routes, or if it has none, to its subscriptions. So they are rivals too. */
const ROUTES = '';

/**
 * The `subscriptionNames` of the rules that follow `before`. A name is handed on by an operator's move, or where one subscriber
 * replaces the only one. In any other deploy the config does not say which of its subscribers continues which.
 * Under protocol 1 nothing looks under ended names, and the order of the lists has to do.
 */
export function nameSubscriptions(
  before: Rules,
  after: Rules,
  generation: number,
  table: Pick<RoutingTable, 'protocol'>,
): Rules['subscriptionNames'] {
  const types = new Set([...Object.keys(before.subscriptionNames ?? {}), ...namedTypes(before), ...namedTypes(after)]);
  const isMove = JSON.stringify(before.subscriptions) === JSON.stringify(after.subscriptions);
  const named = [...types].flatMap((type) => {
    const [had, has] = [eventEndpoints(before, type), eventEndpoints(after, type)];
    const nameOf = (endpoint: string) => subscriptionName(before, type, endpoint);
    // From now on a command and an event may share an id, so only what was applied until now may count for both.
    const allEnd = hasCurrentProtocol(table) && !hasRoute(before, type) && hasRoute(after, type);
    const isCertain = isMove || !hasCurrentProtocol(table) || (had.length === 1 && has.length === 1);
    const vacated = isCertain ? had.filter((endpoint) => !has.includes(endpoint)).map(nameOf) : [];
    const kept = (to: string) => (allEnd ? undefined : had.includes(to) ? nameOf(to) : vacated.shift());
    const fresh = (endpoint: string) => (had.map(nameOf).includes(endpoint) ? `${endpoint}~${generation}` : endpoint);
    const names = has.map((to) => [to, kept(to) ?? fresh(to)] as const);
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
  const ending = [...types].flatMap((type) => endingAt(before, after, type));
  const older = ended.filter((one) => !ending.some(({ type, name }) => type === one.type && name === one.name));
  const all = [...ending, ...older].slice(0, MOST_ENDED);
  return all.length > 0 ? all : undefined;
}

function endingAt(before: Rules, after: Rules, type: string): Ended[] {
  const [had, has] = [eventEndpoints(before, type), eventEndpoints(after, type)];
  const oldName = (to: string) => subscriptionName(before, type, to);
  const newName = (to: string) => subscriptionName(after, type, to);
  const added = has.filter((to) => !had.includes(to) && !had.map(oldName).includes(newName(to)));
  const staying = has.filter((to) => !added.includes(to)).map(newName);
  const wasDirect = !hasRoute(before, type) || undefined;
  const ofSubscribers = had
    .filter((from) => !staying.includes(oldName(from)))
    .map((from): Ended => {
      const to = has.includes(from) ? from : added.shift();
      const heir = to && newName(to);
      return {
        type,
        name: oldName(from),
        heir,
        isRenamed: to === from || undefined,
        wasDirect,
        beside: unlessEmpty(staying.filter((name) => name !== heir)),
      };
    });
  const routesEnd = !wasDirect && !hasRoute(after, type);
  return routesEnd ? [{ type, name: ROUTES, beside: unlessEmpty(staying) }, ...ofSubscribers] : ofSubscribers;
}

const unlessEmpty = (names: string[]) => (names.length > 0 ? names : undefined);

/** The table with this time given to the subscriptions that have just ended. */
export function withEndTimes(table: RoutingTable, wall: number): RoutingTable {
  const { endedSubscriptions: ended } = table;
  if (!ended?.some(({ beside, at }) => beside && at === undefined)) return table;
  return { ...table, endedSubscriptions: ended.map((one) => (one.beside ? { at: Math.ceil(wall), ...one } : one)) };
}

/** The subscription that stands in this one's place today, which gets a parked copy that was for it. */
export function lastHeirOf(table: RoutingTable, type: string, name: string | undefined): string | undefined {
  const current = subscriptionsTo(currentGeneration(table).rules, type);
  const follow = (heir: string | undefined, { type: pattern, ...ended }: Ended) =>
    heir === ended.name && typeMatches(pattern, type) && !current.includes(heir) ? (ended.heir ?? heir) : heir;
  return (table.endedSubscriptions ?? []).reduceRight(follow, name);
}

/**
 * Of a message that comes twice, each copy may go to another subscription. So it counts as applied if a rival has applied it: a
 * subscription that has ended, or one that goes on where its own has ended. Those that were given the very same copy are no
 * rivals, since subscribers that share an aggregate must each apply it. A router that died may have given that copy to a subscription
 * which has ended before the next router came, and which that one therefore does not name.
 */
export function withRivals(table: RoutingTable, message: Message): Message {
  const { type, event, isDirect, subscription = ROUTES, alongside = [], resent, sentAt } = message;
  const ofType = table.endedSubscriptions?.filter((one) => typeMatches(one.type, type)) ?? [];
  // A router of the first release does not say who else has been given a copy.
  if (ofType.length === 0 || message.tick || !hasCurrentProtocol(message)) return message;
  const current = subscriptionsTo(currentGeneration(table).rules, type);
  const ended = ofType.filter(({ name }) => !current.includes(name));
  const canHaveHadIt = ({ name, wasDirect }: Ended) => (event ? name !== ROUTES || isDirect : wasDirect);
  const mayShareCopy = ({ name, beside, at = 0 }: Ended) =>
    name !== ROUTES && resent && beside?.includes(subscription) && sentAt < at + CLOCKS_APART_MS;
  const earlier = ended.filter((one) => canHaveHadIt(one) && !mayShareCopy(one)).map(({ name }) => name);
  const isOwnLine = (name: string) => lastHeirOf(table, type, name) === subscription;
  const names = new Set([...laterRivals(table, ended, message), ...earlier.filter(isOwnLine), ...earlier]);
  const rivals = [...names].filter((name) => name !== subscription && !alongside.includes(name));
  return { ...message, rivals: unlessEmpty(rivals.slice(0, LIMITS.rivals)) };
}

/** Who gets a second copy today, where the subscription or the routes that this one was for have ended. */
function laterRivals(table: RoutingTable, ended: readonly Ended[], message: Message): readonly string[] {
  const { type, isDirect, subscription = ROUTES, alongside = [] } = message;
  const { rules } = currentGeneration(table);
  const current = subscriptionsTo(rules, type);
  const isRouted = hasRoute(rules, type);
  if (subscription === ROUTES) {
    const end = isRouted ? undefined : ended.find(({ name }) => name === ROUTES);
    // Those that were there beside the routes may have had an event with this command's id.
    return end ? current.filter((name) => !end.beside?.includes(name)) : [];
  }
  if (isDirect && isRouted) return [ROUTES];
  // One that has only got another name at its endpoint has that endpoint's copy to apply.
  const renamed = ended.filter(({ name, isRenamed }) => isRenamed && alongside.includes(name));
  return current.includes(subscription) ? [] : current.filter((name) => !renamed.some(({ heir }) => heir === name));
}
