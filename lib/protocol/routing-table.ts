import * as z from 'zod/mini';
import { routeSchema } from './config';
import { deploymentSchema } from './deployment';
import { flag, Format, type Shape } from './format';
import { contendedKeySchema } from './heartbeat';
import { parkOrderSchema } from './held-back';
import { scaleSchema } from './scale';

/**
 * Who has a lane. `owner` and `next` are incarnations of nodes, and `sinceVersion` is the table version that began the
 * change of owner. lib/cluster/lane-assignment.ts has the transitions.
 */
export type Assignment =
  | { readonly state: 'unowned' }
  /** The owner works the lane. */
  | { readonly state: 'owned'; readonly owner: string }
  /** The owner has been asked to let go, and has not yet said that it has. */
  | { readonly state: 'releasing'; readonly owner: string; readonly next: string; readonly sinceVersion: number }
  /** The lane was taken from an owner that does not answer, and that may work it until its lease runs out. */
  | { readonly state: 'cooling'; readonly next: string; readonly sinceVersion: number };

const storedLaneSchema = z.object({
  /** Never reused. A lane that is removed and added again is another queue, with another id. */
  id: z.number(),
  endpoint: z.string(),
  index: z.number(),
  url: z.string(),
  /** The last generation that took messages away from this lane. */
  drainedFor: z.optional(z.number()),
  /** The last generation that retired because this lane's owner reported that the lane held none of its messages. */
  clearedOf: z.optional(z.number()),
  /** The stored name of `assignedAtVersion`. */
  epoch: z.number(),
  /** These four are the stored form of `assignment`. */
  owner: z.optional(z.string()),
  next: z.optional(z.string()),
  since: z.optional(z.number()),
  cooling: flag,
});

type StoredLane = Shape<typeof storedLaneSchema>;

/** One of an endpoint's FIFO queues. */
export interface Lane extends Omit<StoredLane, 'epoch' | 'owner' | 'next' | 'since' | 'cooling'> {
  readonly assignment: Assignment;
  /**
   * The table version that last gave the lane to a node, or 0. It changes even if the same node gets the lane again.
   */
  readonly assignedAtVersion: number;
}

function readLane({ epoch, owner, next, since: sinceVersion = 0, cooling, ...rest }: StoredLane): Lane {
  const lane = (assignment: Assignment) => Object.assign(rest, { assignment, assignedAtVersion: epoch });
  if (owner) return lane(next ? { state: 'releasing', owner, next, sinceVersion } : { state: 'owned', owner });
  return lane(cooling && next ? { state: 'cooling', next, sinceVersion } : { state: 'unowned' });
}

function writeLane(lane: Lane): StoredLane {
  const { assignment, assignedAtVersion, ...rest } = lane;
  return {
    ...rest,
    epoch: assignedAtVersion,
    owner: ownerOf(lane),
    next: nextOwnerOf(lane),
    since: 'sinceVersion' in assignment ? assignment.sinceVersion : undefined,
    cooling: assignment.state === 'cooling' || undefined,
  };
}

const rulesSchema = z.object({
  routes: z.array(routeSchema),
  subscriptions: z.record(z.string(), z.array(z.string())),
  /** For each event type that an operator has moved, all its subscribers. This replaces what `subscriptions` says. */
  movedEvents: z.record(z.string(), z.array(z.string())),
  /** By event type or prefix, the names of the subscriptions that are not called after their endpoint. */
  subscriptionNames: z.optional(z.record(z.string(), z.record(z.string(), z.string()))),
  /** Lane ids by endpoint. */
  lanes: z.record(z.string(), z.array(z.number())),
  /** By endpoint, the message groups that a pin or spread has put on another lane than they hash to, with its index. */
  keyLanes: z.record(z.string(), z.record(z.string(), z.number())),
  /** Queue URLs of external endpoints. */
  external: z.record(z.string(), z.string()),
});

/** All that decides a message's lanes. */
export type Rules = Shape<typeof rulesSchema>;

const generationSchema = z.object({
  number: z.number(),
  rules: rulesSchema,
  /** Types that this generation moved without waiting for their source. */
  unordered: z.optional(z.array(z.string())),
  /** The lanes that must hold no message of this generation before it retires. Empty for the current generation. */
  drains: z.array(z.number()),
});

/** One version of the rules. It stays in the table until the lanes that it sent to hold none of its messages. */
export type Generation = Shape<typeof generationSchema>;

const successionSchema = z.object({
  from: z.string(),
  to: z.string(),
  types: z.array(z.string()),
  generation: z.number(),
});

/** Some types moved between endpoints in `generation`. What `from` parked before that still holds its key at `to`. */
export type Succession = Shape<typeof successionSchema>;

const moveSchema = z.object({
  type: z.string(),
  event: flag,
  from: z.optional(z.string()),
  to: z.string(),
});

/** An operator's move: what the config gives to `from` goes to `to`. Without `from`, all commands of the type do. */
export type Move = Shape<typeof moveSchema>;

const pinSchema = z.object({
  endpoint: z.string(),
  key: z.string(),
  /** A node's name and not its incarnation, so that the pin outlasts the node's restarts. */
  node: z.string(),
});

export type Pin = Shape<typeof pinSchema>;

const spreadSchema = z.object({
  endpoint: z.string(),
  keys: z.array(z.string()),
});

export type Spread = Shape<typeof spreadSchema>;

const overridesSchema = z.object({
  moves: z.array(moveSchema),
  pins: z.array(pinSchema),
  spreads: z.array(spreadSchema),
});

export type Overrides = Shape<typeof overridesSchema>;

const requestOutcomeSchema = z.object({
  id: z.string(),
  refusal: z.optional(z.string()),
  /** The same refusal as data: see `parseRequestRefusal`. Any shape is accepted, since releases add codes. */
  refusalData: z.optional(z.unknown()),
  /** The current generation, once the request was applied. */
  generation: z.number(),
});

export type RequestOutcome = Shape<typeof requestOutcomeSchema>;

const storeSchema = z.object({
  /** The aggregate's name. */
  name: z.string(),
  /** It is in a store of the user's own. */
  isOwn: z.optional(z.boolean()),
  idWindowMs: z.optional(z.number()),
  /** By a leader's clock. A command that ran at the endpoint before this may have left no trace in the store. */
  since: z.number(),
  /** For a store of the user's own: from this time no node of the endpoint has been running. */
  idleSince: z.optional(z.number()),
});

const formerSubscriptionSchema = z.object({
  /** It may be a prefix. */
  type: z.string(),
  name: z.string(),
  /** The endpoint that had it. */
  endpoint: z.string(),
  /** The first generation in which that did not. */
  until: z.number(),
  /** Its own name if another endpoint has taken it over, or the one that the same deploy has added in its place, by the order of the lists. */
  heir: z.optional(z.string()),
});

const storedTableSchema = z.object({
  /** The stored name of `leaderTerm`. */
  epoch: z.number(),
  /** Rises by one with each write. */
  version: z.number(),
  /** The version at which a generation last began or retired, or at which nodes were told to reload state. */
  rulesVersion: z.number(),
  deployment: deploymentSchema,
  deploymentRev: z.string(),
  /** The revision of a later deployment that the leader has found too large to apply for now. */
  pendingDeploymentRev: z.optional(z.string()),
  overrides: overridesSchema,
  /** The generations that have not retired, oldest first. The last is the current one. */
  generations: z.array(generationSchema),
  successions: z.array(successionSchema),
  /** The `unordered` types of the generations that have retired. A forwarder may have stalled since before such a move. */
  onceUnordered: z.optional(z.array(z.string())),
  lanes: z.array(storedLaneSchema),
  nextLaneId: z.number(),
  paused: z.array(z.string()),
  /** Incarnations that an operator has drained. */
  drained: z.array(z.string()),
  /** By endpoint, what at least one live node can do: see `abilitiesOf`. */
  abilities: z.record(z.string(), z.array(z.string())),
  /** By endpoint, if it has an aggregate. See `storesOf`. */
  stores: z.optional(z.record(z.string(), storeSchema)),
  /** By endpoint, the aggregates that its nodes have had, if there is a choice. See `aggregatesHeard`. */
  aggregatesHeard: z.optional(
    z.record(
      z.string(),
      z.array(z.object({ name: z.string(), isOwn: z.optional(z.boolean()), until: z.optional(z.number()) })),
    ),
  ),
  /** The latest subscriptions to have left an endpoint, the newest first. */
  formerSubscriptions: z.optional(z.array(formerSubscriptionSchema)),
  /** The latest types or prefixes to have left an endpoint, when they last did by a leader's clock, and which they have left. See lib/routing/rerouted.ts. */
  rerouted: z.optional(
    z.array(z.object({ type: z.string(), at: z.optional(z.number()), from: z.optional(z.array(z.string())) })),
  ),
  /** Set to the most nodes that the context can have, while it has that many. No further node starts. */
  fullAtNodes: z.optional(z.number()),
  /** How often nodes read this table, while they are too many for the usual interval: see lib/cluster/node-limit.ts. */
  readMs: z.optional(z.number()),
  /** The outcomes of the latest requests, so that no request is applied twice and its sender learns the answer. */
  outcomes: z.array(requestOutcomeSchema),
  /** The endpoints on which, all their nodes taken together, enough keys are failing to make an outage. */
  outages: z.optional(z.array(z.string())),
  /** Each stays for as long as a key can be put back in its lane, so that it also meets the keys that come back. */
  parkOrders: z.optional(z.array(parkOrderSchema)),
  /** The protocol that is in force: see version.ts. */
  protocol: z.optional(z.number()),
  /** The contended keys on which one node alone may run commands for now: see lib/cluster/turns.ts. */
  turns: z.optional(z.array(z.extend(contendedKeySchema, { node: z.string(), sinceVersion: z.number() }))),
  /** An endpoint's messages of that generation or later may be hidden for `ms`: see lib/cluster/hidden-messages.ts. */
  hidden: z.optional(
    z.array(z.object({ endpoint: z.string(), generation: z.number(), ms: z.number(), sinceVersion: z.number() })),
  ),
  /** Left out where nothing runs in Lambda. */
  scale: z.optional(scaleSchema),
});

/** The routing table as it is stored, and as nodes of every release read it. */
export type StoredTable = Shape<typeof storedTableSchema>;

/** The routing table: one DynamoDB item, which the leader alone writes. */
export interface RoutingTable extends Omit<StoredTable, 'epoch' | 'lanes'> {
  /** The term of the leader that wrote this version. */
  readonly leaderTerm: number;
  readonly lanes: readonly Lane[];
}

export const ROUTING_TABLE = new Format<RoutingTable, StoredTable>({
  name: 'the routing table',
  schema: storedTableSchema,
  // Version 2 has the same shape. It exists to keep nodes of protocol 1 out.
  upgrades: [(table) => table],
  versionFor: ({ protocol = 1 }) => protocol,
  mapping: {
    read: ({ epoch, lanes, ...rest }) => ({ ...rest, leaderTerm: epoch, lanes: lanes.map(readLane) }),
    write: ({ leaderTerm, lanes, ...rest }) => ({ ...rest, epoch: leaderTerm, lanes: lanes.map(writeLane) }),
  },
});

export function currentGeneration(table: RoutingTable): Generation {
  const current = table.generations.at(-1);
  if (!current) throw new Error('the routing table has no generation');
  return current;
}

export function oldestGeneration(table: RoutingTable): number {
  return table.generations[0]?.number ?? 0;
}

/** The endpoints that have lanes, also those that the config has dropped. */
export function laneEndpoints(table: RoutingTable): string[] {
  return [...new Set(table.lanes.map((lane) => lane.endpoint))];
}

/** The node that has a lane, even if it has been asked to release it. */
export function ownerOf({ assignment }: Lane): string | undefined {
  return 'owner' in assignment ? assignment.owner : undefined;
}

/** The node that a lane is on its way to, if it is changing owner. */
export function nextOwnerOf({ assignment }: Lane): string | undefined {
  return 'next' in assignment ? assignment.next : undefined;
}

/** The node that may start handlers in a lane now, if any may. */
export function workerOf({ assignment }: Lane): string | undefined {
  return assignment.state === 'owned' ? assignment.owner : undefined;
}

/** The name of a store of the user's own that has been given none. Two with this name may or may not be the same. */
export const UNNAMED_STORE = 'custom';
