// An aggregate tells the copies of an event by the names of their subscriptions, so that subscribers which share it each apply the event.
// A subscription keeps its name where it is certain who takes it over. Otherwise its name ends, and lib/state/id-copies.ts has to
// work out which new one stands for it.
import { own } from '../protocol/json';
import { currentGeneration, type Generation, type RoutingTable, type Rules } from '../protocol/routing-table';
import { hasCurrentProtocol } from '../protocol/version';
import {
  eventEndpoints,
  isRenewedAs,
  namedTypes,
  renewed,
  subscriptionName,
  typeMatches,
  type Routable,
} from './rules';
import { isUnnamed, mayBeSameStore } from './same-store';

type Former = NonNullable<RoutingTable['formerSubscriptions']>[number];
type Known = Pick<RoutingTable, 'protocol' | 'formerSubscriptions' | 'stores'>;

/** This bounds the routing table's size. */
const MOST_LISTED = 256;

/** The `subscriptionNames` of the rules that follow `before`. */
export function nameSubscriptions(
  before: Rules,
  after: Rules,
  generation: number,
  table: Known,
): Rules['subscriptionNames'] {
  const types = new Set([...Object.keys(before.subscriptionNames ?? {}), ...namedTypes(before), ...namedTypes(after)]);
  const isMove = JSON.stringify(before.subscriptions) === JSON.stringify(after.subscriptions);
  const former = (hasCurrentProtocol(table) && table.formerSubscriptions) || [];
  const named = [...types].flatMap((type) => {
    const [had, has] = [eventEndpoints(before, type), eventEndpoints(after, type)];
    const nameOf = (endpoint: string) => subscriptionName(before, type, endpoint);
    const earlier = former.filter((one) => typeMatches(one.type, type) || typeMatches(type, one.type));
    // If the type has had another subscription, the new subscriber may continue that one.
    const isOnly = had.length === 1 && has.length === 1 && earlier.every(({ name }) => had.map(nameOf).includes(name));
    // Under protocol 1 only a name shows an earlier copy, so the order of the lists has to do.
    const isInOrder = isMove || isOnly || !hasCurrentProtocol(table);
    const leaving = had.filter((endpoint) => !has.includes(endpoint));
    const joining = has.filter((endpoint) => !had.includes(endpoint));
    const used = [...had.map(nameOf), ...former.map(({ name }) => name)];
    const nameFor = (to: string) => {
      if (had.includes(to)) return nameOf(to);
      const from = isInOrder ? leaving[joining.indexOf(to)] : withSameAggregate(table, to, leaving, joining);
      const last = earlier.find(({ endpoint }) => endpoint === to)?.name;
      // What the endpoint has applied under a name that has ended may list the other's as a sibling.
      const hasOwnPast = last !== undefined && !had.map(nameOf).includes(last);
      if (from !== undefined && !hasOwnPast) return nameOf(from);
      return used.includes(last ?? to) ? renewed(last ?? to, generation, to) : to;
    };
    const names = has.map((to) => [to, nameFor(to)] as const);
    return has.length > 0 ? [{ type, names: names.filter(([endpoint, name]) => name !== endpoint) }] : [];
  });
  if (named.every(({ names }) => names.length === 0)) return undefined;
  const sorted = named.toSorted((a, b) => (a.type < b.type ? -1 : 1));
  return Object.fromEntries(sorted.map(({ type, names }) => [type, Object.fromEntries(names)]));
}

/** The endpoint whose subscription `to` takes over, if it is the only one with its aggregate to leave, and `to` the only one to join. */
function withSameAggregate({ stores = {} }: Known, to: string, leaving: string[], joining: string[]) {
  const store = own(stores, to);
  if (!store || isUnnamed(store)) return undefined;
  const hasIt = (endpoint: string) => mayBeSameStore(own(stores, endpoint), store);
  const [old, now] = [leaving.filter(hasIt), joining.filter(hasIt)];
  return old.length === 1 && now.length === 1 ? old[0] : undefined;
}

/** The table's list, once a generation has followed the rules `before`. */
export function formerSubscriptions(known: Known, before: Rules, next: Generation): Former[] | undefined {
  const latest = [...new Set([...namedTypes(before), ...namedTypes(next.rules)])].flatMap((type) => {
    const [had, has] = [subscribers(before, type), subscribers(next.rules, type)];
    const added = has.filter(({ name }) => !had.some((one) => one.name === name));
    const heirOf = (name: string) => (has.some((one) => one.name === name) ? name : added.shift()?.name);
    return had
      .filter(({ endpoint }) => !has.some((one) => one.endpoint === endpoint))
      .map((one) => ({ type, ...one, until: next.number, heir: heirOf(one.name) }));
  });
  const isOlder = (one: Former) =>
    !latest.some(({ type, name, endpoint }) => type === one.type && name === one.name && endpoint === one.endpoint);
  const all = [...latest, ...(known.formerSubscriptions ?? []).filter(isOlder)];
  return all.length > 0 ? all.slice(0, MOST_LISTED) : undefined;
}

const subscribers = (rules: Rules, type: string) =>
  eventEndpoints(rules, type).map((endpoint) => ({ name: subscriptionName(rules, type, endpoint), endpoint }));

/** Whether the one subscription to a type that has ended between two rules is `name`, and the one that has begun is `heir`. */
export function isOnlyHeir(before: Rules, after: Rules, type: string, name: string, heir: string): boolean {
  const [had = [], has = []] = [before, after].map((rules) => subscribers(rules, type).map((one) => one.name));
  return (
    had.filter((one) => !has.includes(one)).join() === name && has.filter((one) => !had.includes(one)).join() === heir
  );
}

/** The subscription that stands in this one's place today, which gets a parked copy that was for it. */
export function lastHeirOf(table: RoutingTable, type: string, name: string | undefined): string | undefined {
  const current = subscribers(currentGeneration(table).rules, type);
  const follow = (heir: string | undefined, ended: Former) => {
    if (heir !== ended.name || !typeMatches(ended.type, type) || current.some((one) => one.name === heir)) return heir;
    // An endpoint that subscribes again takes its own place.
    return ended.heir ?? current.find(({ endpoint }) => endpoint === ended.endpoint)?.name ?? heir;
  };
  return (table.formerSubscriptions ?? []).reduceRight(follow, name);
}

/**
 * The generation before which an endpoint had another subscription to an event's type than the one that it has taken over since, or 0.
 * That it has had the event then says nothing of this copy.
 */
export function hadOtherSubscriptionUntil(table: RoutingTable, endpoint: string, event: Routable): number {
  const { type, subscription } = event;
  if (subscription === undefined) return 0;
  const isOther = ({ name, ...former }: Former) =>
    former.endpoint === endpoint &&
    typeMatches(former.type, type) &&
    name !== subscription &&
    !isRenewedAs(name, subscription);
  return table.formerSubscriptions?.find(isOther)?.until ?? 0;
}
