import { LRUCache } from 'lru-cache';
import type { Test } from '../config/matchers';
import { compilePattern } from '../config/pattern';
import { othersAmong } from '../protocol/branch';
import type { Config, Route } from '../protocol/config';
import { own, parseJson } from '../protocol/json';
import { laneOf } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import type { Message } from '../protocol/message';
import type { Rules } from '../protocol/routing-table';
import { isSnsEnvelope } from '../protocol/sns-envelope';

export function typeMatches(pattern: string, type: string): boolean {
  return pattern.endsWith('*') ? type.startsWith(pattern.slice(0, -1)) : pattern === type;
}

/** The routes that a command of this type can take: those that match the type, up to the first with no `when`. */
export function routesFor(routes: readonly Route[], type: string): Route[] {
  const matching = routes.filter((route) => typeMatches(route.type, type));
  const last = matching.findIndex((route) => !route.when);
  return last < 0 ? matching : matching.slice(0, last + 1);
}

/** The endpoints of every subscription that matches. */
export function subscribersOf(subscriptions: Config['subscriptions'], type: string): string[] {
  const lists = Object.entries(subscriptions).filter(([pattern]) => typeMatches(pattern, type));
  return [...new Set(lists.flatMap(([, endpoints]) => endpoints))];
}

/** Who gets an event of this type, with operators' moves worked in. */
export function eventEndpoints(rules: Rules, type: string): readonly string[] {
  return own(rules.movedEvents, type) ?? subscribersOf(rules.subscriptions, type);
}

/** What an endpoint's subscription to an event type is called: after the endpoint that first had it. */
export function subscriptionName({ subscriptionNames: names = {} }: Rules, type: string, endpoint: string): string {
  const prefixes = () => Object.keys(names).filter((pattern) => typeMatches(pattern, type));
  const nearest = own(names, type) ?? own(names, prefixes().sort((a, b) => b.length - a.length)[0] ?? '');
  return own(nearest ?? {}, endpoint) ?? endpoint;
}

type Addressed = Pick<Message, 'subscription' | 'alongside'>;

/** What an endpoint's copy of an event says of its subscription. */
export const addressFor = (rules: Rules, type: string, endpoint: string): Addressed | undefined =>
  typeRules(rules, type).addresses.get(endpoint);

function addressesOf(rules: Rules, type: string): Map<string, Addressed> {
  const names = new Map(eventEndpoints(rules, type).map((to) => [to, subscriptionName(rules, type, to)]));
  const addressOf = (subscription: string) => {
    const others = [...names.values()].filter((name) => name !== subscription);
    return { subscription, alongside: othersAmong(others, (name) => isRenewedAs(name, subscription)) || undefined };
  };
  return new Map([...names].map(([to, name]) => [to, addressOf(name)]));
}

/** The name of an endpoint that subscribes again, whose last subscription was called `name`. Several may have had that. */
export const renewed = (name: string, generation: number, endpoint: string) =>
  [name.split('~')[0], generation, endpoint].join('~');

/** Whether `later` may be `renewed` from this name. */
export function isRenewedAs(name: string, later: string): boolean {
  const [[first, since = 0], [laterFirst, laterSince = 0]] = [name.split('~'), later.split('~')];
  return first === laterFirst && Number(since) < Number(laterSince);
}

const hasRoute = (rules: Rules, type: string): boolean => typeRules(rules, type).routes.length > 0;

/** Every type and prefix that the rules name. */
export function namedTypes({ routes, subscriptions, movedEvents }: Rules): string[] {
  return [...new Set([...routes.map((route) => route.type), ...Object.keys({ ...subscriptions, ...movedEvents })])];
}

/** The id of a message group's lane in an endpoint, if the endpoint has lanes. */
export function laneIn(rules: Rules, endpoint: string, group: string): number | undefined {
  const lanes = own(rules.lanes, endpoint);
  return lanes?.[own(own(rules.keyLanes, endpoint) ?? {}, group) ?? laneOf(group, lanes.length)];
}

export function hasEndpoint(rules: Rules, endpoint: string): boolean {
  return Object.hasOwn(rules.lanes, endpoint) || Object.hasOwn(rules.external, endpoint);
}

export type Routable = Pick<Message, 'type' | 'event' | 'forwardTo' | 'subscription'>;

interface TypeRules {
  readonly routes: readonly { readonly matches?: Test; readonly to: readonly [string] }[];
  readonly subscribers: readonly string[];
  readonly addresses: ReadonlyMap<string, Addressed>;
}

const compiled = new WeakMap<Rules, LRUCache<string, TypeRules>>();

/** The compiled routes and the subscribers of a type. The cache is bounded, because senders can make up any type. */
function typeRules(rules: Rules, type: string): TypeRules {
  let cache = compiled.get(rules);
  if (!cache) {
    cache = new LRUCache({
      maxSize: 1 << 20,
      sizeCalculation: ({ subscribers }, name) => name.length + 64 * (1 + subscribers.length),
      memoMethod: (name): TypeRules => ({
        routes: routesFor(rules.routes, name).map(({ when, to }) => ({
          matches: when && compilePattern(when),
          to: [to],
        })),
        subscribers: eventEndpoints(rules, name),
        addresses: addressesOf(rules, name),
      }),
    });
    compiled.set(rules, cache);
  }
  return cache.memo(type);
}

/**
 * The endpoints that get a message, or undefined if it is unroutable. An event may have none.
 * `body` is called only where a pattern needs it.
 */
export function endpointsFor(rules: Rules, message: Routable, body: () => unknown): readonly string[] | undefined {
  if (message.forwardTo) return hasEndpoint(rules, message.forwardTo) ? [message.forwardTo] : undefined;
  if (!message.type || message.type.length > LIMITS.typeBytes) return undefined;
  const { routes, subscribers } = typeRules(rules, message.type);
  if (message.subscription) {
    const subscriber = subscribers.find((to) => subscriptionName(rules, message.type, to) === message.subscription);
    return subscriber ? [subscriber] : undefined;
  }
  if (message.event || (routes.length === 0 && subscribers.length > 0)) return subscribers;
  return routes.find(({ matches }) => !matches || matches(body()))?.to;
}

/** A type that only subscriptions name is an event, also when it is sent straight to the entry queue. */
export function isEvent(rules: Rules, message: Routable): boolean {
  return message.event ?? (!message.forwardTo && !hasRoute(rules, message.type));
}

export function whyUnroutable(
  rules: Rules,
  { type, forwardTo, subscription, raw = '' }: Routable & { readonly raw?: string },
): string {
  if (forwardTo)
    return `it was forwarded to "${forwardTo}", which is not an endpoint; add a redirect from that to the endpoint that is to have it next, and not to one that has forwarded it, then retry`;
  if (subscription) return `the subscription to "${type}" that this copy was for has ended; discard it`;
  if (!type && isSnsEnvelope(parseJson(raw)))
    return "it is still in SNS's envelope; turn on raw delivery (RawMessageDelivery) for that topic's subscription, or use the construct's follow or addSource";
  if (!type) return 'it has no type; give it a "type" attribute, or a JSON body with "type" or "detail-type"';
  if (type.length > LIMITS.typeBytes)
    return `its type is longer than ${LIMITS.typeBytes} characters; send it again with another`;
  const what = hasRoute(rules, type) ? 'this body of the type' : 'the type';
  return `no route matches ${what} "${type}"; add one to the config, then retry it`;
}

/** Why no node can be asked a query, if none can. A query takes routes as a command does, and no subscription. */
export function whyUnanswerable(rules: Rules, type: string, body: () => unknown): string | undefined {
  const [endpoint] = (!isEvent(rules, { type }) && endpointsFor(rules, { type }, body)) || [];
  if (!endpoint) return `no route matches this query of the type "${type}"; add one to the config`;
  if (Object.hasOwn(rules.lanes, endpoint)) return undefined;
  return `"${type}" is routed to ${endpoint}, which has no nodes to answer a query; route it to an endpoint that has`;
}
