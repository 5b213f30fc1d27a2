import * as z from 'zod/mini';
import type { Shape } from './format';

/** A heartbeat lists at most this many groups, and each group this many of its keys. */
export const MOST_GROUPS = 8;
export const MOST_EXAMPLES = 20;

export const waitReasonSchema = z.enum([
  /** Its command has failed, and is backing off. */
  'retry',
  /** What its type's handler depends on seems down. */
  'outage',
  /** It has committed, and what its handler sent has not gone out. */
  'outbox',
  /** It is changing lanes, and its old lane has not released it. */
  'fence',
  /** Its node has no handler for it, or cannot read its state. */
  'ability',
  /** Another endpoint is changing the same state. */
  'conflict',
  /** Slow handlers of its type have all the slots that they may, or its own last call has not returned. */
  'slot',
  /** A node has crashed while it ran, and it waits to run apart from others. */
  'quarantine',
  /** A call to AWS keeps failing. */
  'aws',
]);

/** Why a key waits. */
export type WaitReason = Shape<typeof waitReasonSchema>;

/** Only a command that waits to be tried can be parked. The others have not failed, or have committed already. */
export const isParkable = (reason: WaitReason) => reason === 'retry' || reason === 'outage';

/** An error's text can quote a body, so these go to the table and never to a log. */
const errorFields = { error: z.optional(z.string()), stack: z.optional(z.string()) };

export const heldBackKeySchema = z.object({
  reason: waitReasonSchema,
  /** The command that waits, where the wait is for one. */
  type: z.optional(z.string()),
  id: z.optional(z.string()),
  /** When it began to wait, by its node's wall clock. */
  since: z.number(),
  failures: z.optional(z.number()),
  /** Its own last error, or in an outage the name of its type's. */
  ...errorFields,
});

/** What a key that is neither running nor parked waits for. Its checkpoint has this once it has waited for seconds. */
export type HeldBackKey = Shape<typeof heldBackKeySchema>;

export const heldBackGroupSchema = z.object({
  reason: waitReasonSchema,
  type: z.optional(z.string()),
  /** How many keys wait, counting those that have been put back in their lanes. */
  keys: z.number(),
  /** How many of them have failed themselves, with no success of the type on the node since. */
  failingKeys: z.number(),
  since: z.number(),
  ...errorFields,
  /** A few of the keys, as SQS names them, each with its command's id. */
  examples: z.array(z.object({ group: z.string(), id: z.optional(z.string()) })),
});

/** The keys of one node that have waited for seconds, for one reason and with commands of one type. */
export type HeldBackGroup = Shape<typeof heldBackGroupSchema>;

export const endpointHeldBackSchema = z.extend(heldBackGroupSchema, { endpoint: z.string() });

/** The same for all the nodes of an endpoint together. */
export type EndpointHeldBack = Shape<typeof endpointHeldBackSchema>;

export const parkScopeSchema = z.object({
  endpoint: z.optional(z.string()),
  type: z.optional(z.string()),
  group: z.optional(z.string()),
});

/** Which commands to park. Each field that is given must fit. */
export type ParkScope = Shape<typeof parkScopeSchema>;

/** Whether all that `inner` selects is within `scope`. */
export function covers(scope: ParkScope, inner: ParkScope): boolean {
  return (['endpoint', 'type', 'group'] as const).every((name) => (scope[name] ?? inner[name]) === inner[name]);
}

export const parkOrderSchema = z.extend(parkScopeSchema, {
  /** By the leader's wall clock. Commands that were sent later are not meant. Nodes also tell orders apart by it. */
  at: z.number(),
});

/** An operator's order to park the commands that are backing off or held back in an outage. */
export type ParkOrder = Shape<typeof parkOrderSchema>;
