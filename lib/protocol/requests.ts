import * as z from 'zod/mini';
import { Format, type Shape } from './format';
import { parkScopeSchema } from './held-back';

const moveSchema = z.object({
  kind: z.literal('move'),
  types: z.array(z.string()),
  to: z.string(),
  /** Needed where a type has several other endpoints. */
  from: z.optional(z.string()),
  /** Starts keys at the destination without waiting for the source. */
  unordered: z.optional(z.boolean()),
  /** Allows an aggregate's commands and events to end up on two endpoints, or away from their state. */
  split: z.optional(z.boolean()),
});

export type MoveRequest = Shape<typeof moveSchema>;

const adminSchema = z.discriminatedUnion('kind', [
  moveSchema,
  z.object({ kind: z.literal('pin'), endpoint: z.string(), key: z.string(), node: z.string() }),
  /** Without an endpoint, in every endpoint. */
  z.object({ kind: z.literal('unpin'), endpoint: z.optional(z.string()), key: z.string() }),
  z.object({ kind: z.enum(['spread', 'unspread']), endpoint: z.string(), keys: z.array(z.string()) }),
  z.object({ kind: z.enum(['drain', 'undrain']), node: z.string() }),
  z.object({ kind: z.enum(['pause', 'resume']), endpoint: z.string() }),
  /** Has every node read each key's state again before it next uses it. */
  z.object({ kind: z.literal('reload') }),
  z.extend(parkScopeSchema, { kind: z.literal('park') }),
]);

/** A change to the table that an operator asks of the leader. */
export type AdminRequest = Shape<typeof adminSchema>;

/** What waits in the table for the leader: an operator's request, or word that a deploy has finished. */
export type StoredRequest = AdminRequest | { readonly kind: 'deployed' };

export const REQUEST = new Format<StoredRequest>({
  name: 'a request to the leader',
  schema: z.union([adminSchema, z.object({ kind: z.literal('deployed') })]),
});
