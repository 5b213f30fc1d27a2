import * as z from 'zod/mini';
import { flag, Format, type Shape } from './format';
import { heldBackGroupSchema } from './held-back';

const laneBeatSchema = z.object({
  id: z.number(),
  /** Handler time, in milliseconds a second, smoothed. */
  load: z.number(),
  /** For some seconds, receives have shown no message in the lane from a generation before this one. */
  clear: z.number(),
  /** The `sinceVersion` of its endpoint's rest, once the node has taken its last look and found the lane empty. */
  emptyAtRest: z.optional(z.number()),
});

/** What a node says of one lane that it works. */
export type LaneBeat = Shape<typeof laneBeatSchema>;

const missingAbilitySchema = z.object({
  lane: z.number(),
  ability: z.string(),
  /** A message waits for it now. */
  waiting: z.boolean(),
});

/** An ability that a lane has needed, and that its owner does not have. */
export type MissingAbility = Shape<typeof missingAbilitySchema>;

const progressSchema = z.object({
  handled: z.number(),
  rejected: z.number(),
  parked: z.number(),
  /** The sum over handled and rejected commands of the time from the entry queue to the handler. */
  delayMs: z.number(),
});

/** Counts since the node started, so that a lost heartbeat loses none. */
export type Progress = Shape<typeof progressSchema>;

export const contendedKeySchema = z.object({ aggregate: z.string(), group: z.string() });

/** A key on which a node keeps losing its commits to another endpoint that shares the aggregate. */
export type ContendedKey = Shape<typeof contendedKeySchema>;

/** A command that came of `depth` sends in a row, each by the handler of the command before. */
export const sendChainSchema = z.object({ depth: z.number(), type: z.string(), key: z.string() });

export const nodeBeatSchema = z.object({
  kind: z.literal('node'),
  /** The incarnation: see `incarnation`. */
  id: z.string(),
  name: z.string(),
  endpoint: z.string(),
  sequence: z.number(),
  /** A stopping node opens no lane again. `gone` is its goodbye. */
  phase: z.enum(['running', 'stopping', 'gone']),
  /**
   * It is no user's node, but the leader's orphan lane drainer, which parks the messages of lanes that have no node.
   */
  caretaker: flag,
  zone: z.optional(z.string()),
  capacity: z.number(),
  /** Shares of what the process may use, from 0 to 1. */
  cpu: z.number(),
  memory: z.number(),
  loopDelayMs: z.number(),
  /** The share of its handler slots, or of its `prefetch`, that is in use, whichever is the larger. */
  busy: z.optional(z.number()),
  /** How many keys it has in hand that are running or ready to run. */
  readyKeys: z.optional(z.number()),
  /** For how long it has had nothing to do but wait out an outage. */
  idleMs: z.optional(z.number()),
  /** It has been short of CPU, memory or handler slots for a while. */
  strained: z.boolean(),
  /** Why it makes no progress, if it makes none. */
  stalled: z.optional(z.string()),
  /** Types whose handlers it holds back, because what they depend on seems down. */
  outage: z.array(z.string()),
  types: z.array(z.string()),
  aggregate: z.optional(z.string()),
  /** The aggregate is in a store of the user's own. */
  hasOwnStore: flag,
  idWindowMs: z.optional(z.number()),
  stateVersion: z.optional(z.number()),
  /** The version of the routing table that the node had acted on when it listed `lanes`. */
  tableVersion: z.number(),
  lanes: z.array(laneBeatSchema),
  /**
   * The oldest generation among the messages that it has received and not settled, also those of lanes that it has
   * released.
   */
  oldestGeneration: z.optional(z.number()),
  /** The same for messages that it has deferred, by hiding them in their lane. They stay hidden even if it dies. */
  deferredGeneration: z.optional(z.number()),
  /** For how long from now those may stay out of sight. */
  deferredMs: z.optional(z.number()),
  heldBack: z.optional(z.array(heldBackGroupSchema)),
  /** The most sends in a row that have led to any command which it has committed since the last heartbeat. */
  longestChain: z.optional(sendChainSchema),
  /** The abilities that its lanes have needed and that it does not have. */
  lacks: z.array(missingAbilitySchema),
  progress: progressSchema,
  /** See version.ts. */
  protocol: z.optional(z.number()),
  /** The keys on which it asks for a turn. */
  contended: z.optional(z.array(contendedKeySchema)),
  /** The age of the oldest message that it has received and not settled. */
  oldestMs: z.number(),
  /** A key that had a backlog of its own in the entry queue since the last heartbeat, and for how long its commands waited there. */
  entryBacklog: z.optional(z.object({ key: z.string(), waitedMs: z.number() })),
  /** The busiest keys, each with its count of commands since the last heartbeat. */
  hotKeys: z.array(z.tuple([z.string(), z.number()])),
});

export type NodeBeat = Shape<typeof nodeBeatSchema>;

/** What a move is checked against. */
export type NodeProfile = Pick<NodeBeat, 'name' | 'endpoint' | 'phase' | 'caretaker' | 'types' | 'aggregate'>;

const routerBeatSchema = z.object({
  kind: z.literal('router'),
  id: z.string(),
  name: z.string(),
  seat: z.number(),
  sequence: z.number(),
  role: z.enum(['leader', 'standby', 'gone']),
  /** The newest table that it knows, which is how the leader announces a change. */
  tableVersion: z.number(),
  /** By the sender's monotonic clock, which means something to the sender alone. */
  sentAt: z.number(),
});

export type RouterBeat = Shape<typeof routerBeatSchema>;

/**
 * What the control topic carries. A `request` says that one is stored for the leader, or
 * with `timerDueAt`, that the leader should look for due timers at that time.
 */
export type ControlMessage = NodeBeat | RouterBeat | { readonly kind: 'request'; readonly timerDueAt?: number };

export const CONTROL_MESSAGE = new Format<ControlMessage>({
  name: 'a control message',
  schema: z.discriminatedUnion('kind', [
    nodeBeatSchema,
    routerBeatSchema,
    z.object({ kind: z.literal('request'), timerDueAt: z.optional(z.number()) }),
  ]),
});

/** The id of one start of a process. A process that restarts under the same name is a new incarnation. */
export function incarnation(name: string, uniqueId: string): string {
  return `${name}~${uniqueId.slice(-10)}`;
}

export function nameOf(id: string): string {
  return id.slice(0, id.lastIndexOf('~'));
}

/** The ability to read state of this version. It cannot clash with a handled type, since none has a `*` in it. */
export function stateAbility(version: number): string {
  return `*state ${version}`;
}

/** Says that a node keeps this aggregate, by which a node of another endpoint learns that it shares it. */
export function aggregateAbility(name: string): string {
  return `*aggregate ${name}`;
}

/**
 * The types, aggregate and state versions that a node can handle. During a rolling deploy, an endpoint's nodes differ in these.
 */
export function abilitiesOf({
  types,
  aggregate,
  stateVersion = 1,
}: Pick<NodeBeat, 'types' | 'aggregate' | 'stateVersion'>): string[] {
  const versions = Array.from({ length: stateVersion - 1 }, (_, index) => stateAbility(index + 2));
  return [...types, ...(aggregate === undefined ? [] : [aggregateAbility(aggregate)]), ...versions];
}
