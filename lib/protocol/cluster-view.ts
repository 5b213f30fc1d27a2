import * as z from 'zod/mini';
import { Format, type Shape } from './format';
import { nodeBeatSchema, sendChainSchema } from './heartbeat';
import { endpointHeldBackSchema } from './held-back';

const decisionSchema = z.object({
  kind: z.enum(['leader', 'node-joined', 'node-left', 'node-dead', 'lanes', 'generation', 'request', 'scale']),
  endpoint: z.optional(z.string()),
  what: z.string(),
  why: z.string(),
});

/** Something that the leader decided, and why. */
export type Decision = Shape<typeof decisionSchema>;

const numberedDecisionSchema = z.extend(decisionSchema, {
  /** Rises by one within a leader's term. */
  number: z.number(),
  at: z.number(),
});

export type NumberedDecision = Shape<typeof numberedDecisionSchema>;

const nodeViewSchema = z.extend(z.omit(nodeBeatSchema, { heldBack: true, longestChain: true }), {
  silentMs: z.number(),
  commandsPerSecond: z.number(),
});

export type NodeView = Shape<typeof nodeViewSchema>;

const sendLoopSchema = z.extend(sendChainSchema, { endpoint: z.string() });

/** A chain of sends so long that its handlers seem to be sending to each other for ever. */
export type SendLoop = Shape<typeof sendLoopSchema>;

const clusterViewSchema = z.object({
  at: z.number(),
  /** The stored name of `leaderTerm`. */
  epoch: z.number(),
  /** The leader hears heartbeats too poorly to declare any node dead. */
  deaf: z.boolean(),
  /** How long heartbeats lie in its inbox, if that is why. */
  inboxDelayMs: z.optional(z.number()),
  routers: z.array(z.object({ name: z.string(), seat: z.number(), role: z.enum(['leader', 'standby']) })),
  nodes: z.array(nodeViewSchema),
  /** What the nodes hold back, the largest groups first. */
  heldBack: z.optional(z.array(endpointHeldBackSchema)),
  sendLoop: z.optional(sendLoopSchema),
  /** The latest decisions, oldest first. */
  decisions: z.array(numberedDecisionSchema),
});

type StoredView = Shape<typeof clusterViewSchema>;

/** The leader's view, stored for `status` and `tail`: on each change, every 30 s, and every second while watched. */
export interface ClusterView extends Omit<StoredView, 'epoch'> {
  readonly leaderTerm: number;
}

export const CLUSTER_VIEW = new Format<ClusterView, StoredView>({
  name: "the leader's view",
  schema: clusterViewSchema,
  mapping: {
    read: ({ epoch, ...rest }) => ({ ...rest, leaderTerm: epoch }),
    write: ({ leaderTerm, ...rest }) => ({ ...rest, epoch: leaderTerm }),
  },
});

/** Asks the leader to store its view every second. Each write's new revision is a request, made at `at`. */
export const WATCH = new Format<{ readonly at?: number }>({
  name: 'a request to watch',
  schema: z.object({ at: z.optional(z.number()) }),
});
