import * as z from 'zod/mini';
import type { Shape } from './format';

const text = z.string();
const names = z.array(text);
const refusal = <Code extends string, Facts extends z.core.$ZodLooseShape>(code: Code, facts: Facts) =>
  z.object({ code: z.literal(code), ...facts });

// `known` lists names that do exist, among them the one that is closest to the name given.
const requestRefusalSchema = z.discriminatedUnion('code', [
  refusal('unknown-endpoint', { endpoint: text, known: names }),
  refusal('external-endpoint', { endpoint: text }),
  refusal('too-many-changes', { draining: z.number() }),
  refusal('table-full', {}),
  refusal('unknown-request', {}),
  refusal('malformed-request', { error: text }),

  refusal('type-is-pattern', { type: text }),
  refusal('moved-within', { type: text, moved: text }),
  refusal('unknown-type', { type: text, known: names }),
  refusal('wrong-source', { type: text, from: text, sources: names }),
  refusal('several-sources', { type: text, sources: names }),
  refusal('already-subscribed', { type: text, from: text, to: text }),
  refusal('external-move', { endpoint: text }),
  refusal('no-live-node', { type: text, endpoint: text }),
  refusal('missing-handler', { type: text, endpoint: text, nodes: names }),
  refusal('state-left-behind', { type: text, from: text, to: text, aggregate: text }),
  refusal('splits-aggregate', { type: text, from: text, aggregate: text, staying: names }),

  refusal('too-few-keys', {}),
  refusal('too-many-placed-keys', { limit: z.number() }),
  refusal('spread-and-pinned', { keys: names }),
  refusal('no-free-lane', { endpoint: text, keys: names }),
  refusal('unknown-node', { node: text, known: names }),
  refusal('last-node', { node: text, endpoint: text }),

  refusal('unhandled-type', { type: text, known: names }),
  refusal('too-many-park-orders', { limit: z.number() }),
]);

/** Why the leader will not apply an operator's request: a code, and the facts that go with that code. */
export type RequestRefusal = Shape<typeof requestRefusalSchema>;

/** Reads a refusal from the routing table. Returns undefined if there is none, or if a newer release added its code. */
export function parseRequestRefusal(stored: unknown): RequestRefusal | undefined {
  return requestRefusalSchema.safeParse(stored).data;
}

/**
 * What an operation returns in place of its result when it is refused. Being refused is expected, so it is no error.
 */
export interface Refused<Reason> {
  readonly refused: Reason;
}

export function refuse<const Reason extends { readonly code: string }>(reason: Reason): Refused<Reason> {
  return { refused: reason };
}

export function isRefused<Outcome>(outcome: Outcome): outcome is Extract<Outcome, Refused<unknown>> {
  return typeof outcome === 'object' && outcome !== null && 'refused' in outcome;
}
