import { compilePattern } from '../config/pattern';
import { suggest } from '../config/suggest';
import type { Ports } from '../platform/ports';
import type { Route } from '../protocol/config';
import { lazyBody, typeOf } from '../protocol/entry';
import { currentGeneration } from '../protocol/routing-table';
import { movedRoutes } from '../routing/overrides';
import { endpointsFor, isEvent, namedTypes, routesFor, whyUnroutable } from '../routing/rules';
import { viewTable } from './table';

export interface TraceRequest {
  /** @default the body's "type" or "detail-type" */
  readonly type?: string;
  readonly raw: string;
  /** It is published to the events topic, and not sent to the entry queue. */
  readonly published?: boolean;
}

export interface TriedRoute extends Route {
  /** Its place in the routing table, from 1. */
  readonly number: number;
  readonly movedFrom?: string;
  readonly verdict: 'taken' | 'unmatched' | 'not-reached';
}

/** Where a message would go, and why. */
export interface Trace {
  readonly type: string;
  /** Each subscriber gets a copy. */
  readonly isEvent: boolean;
  /** The routes whose type fits, in the order that a router tries them. */
  readonly routes: readonly TriedRoute[];
  readonly endpoints: readonly string[];
  /** Why it would be parked, if it would. */
  readonly unroutable?: string;
  /** For a type that nothing names, the one that was probably meant. */
  readonly hint?: string;
}

/** Judges a message by the rules in force, as a router would. Nothing is sent. */
export async function traceMessage(ports: Ports, { raw, published, ...request }: TraceRequest): Promise<Trace> {
  const table = await viewTable(ports);
  const { rules } = currentGeneration(table);
  const body = lazyBody(raw);
  const message = { type: request.type ?? typeOf({}, body), event: published || undefined } as const;
  const { type } = message;
  const endpoints = endpointsFor(rules, message, body);
  const asEvent = endpoints !== undefined && isEvent(rules, message);
  const all = movedRoutes(table.deployment.config, table.overrides.moves);
  const tried = asEvent || !type ? [] : routesFor(all, type);
  const taken = tried.findIndex(({ when }) => !when || compilePattern(when)(body()));
  const verdictOf = (at: number) => (at === taken ? 'taken' : taken < 0 || at < taken ? 'unmatched' : 'not-reached');
  return {
    type,
    isEvent: asEvent,
    routes: tried.map((route, at) => ({ ...route, number: all.indexOf(route) + 1, verdict: verdictOf(at) })),
    endpoints: endpoints ?? [],
    unroutable: endpoints ? undefined : whyUnroutable(rules, { ...message, raw }),
    hint: !endpoints && type && tried.length === 0 ? suggest(type, namedTypes(rules)) : undefined,
  };
}
