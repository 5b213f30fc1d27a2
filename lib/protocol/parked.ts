import * as z from 'zod/mini';
import { flag, Format, type Shape } from './format';
import { formatHolding, messageSchema } from './message';

export const attemptSchema = z.object({
  at: z.number(),
  node: z.string(),
  endpoint: z.optional(z.string()),
  error: z.string(),
});

/** One failed call of a handler. */
export type Attempt = Shape<typeof attemptSchema>;

const parkedSchema = z.object({
  group: z.string(),
  /** The endpoint that parked it, or for a loose record, which holds nothing, `-` and that endpoint if there is one. */
  chain: z.string(),
  status: z.enum(['failed', 'waiting', 'retrying']),
  /** Without its body and attributes if they are stored apart, as `payload`. */
  message: messageSchema,
  payload: z.optional(z.string()),
  /** The entry queue's id, and the generation that routed it. */
  source: z.string(),
  generation: z.number(),
  parkedAt: z.number(),
  /** The endpoint that is to run it, if a redirect has named another. */
  destination: z.optional(z.string()),
  /**
   * A node may have committed its command. A node sets this just before it commits a retried command, on condition of
   * the record's revision, so that of a retry and a discard exactly one wins.
   */
  mayHaveCommitted: flag,
  /** The endpoints whose nodes may have, if after a redirect those are not just its chain's. */
  committers: z.optional(z.array(z.string())),
  /** From this time a copy of it, or of what it sends, may have gone ahead. See lib/parking/excused-time.ts. */
  mayHaveSentAt: z.optional(z.number()),
  /** When it last failed or was parked, its aggregate had this many ids, and its own was not among them. */
  soughtAmong: z.optional(z.number()),
  /** Or its aggregate had run and forwarded an earlier copy, so this one is only to be forwarded again. */
  wasForwarded: flag,
  /** It has failed as a possible copy, so it runs again only if an operator has decided that it is none. */
  wasPossibleCopy: flag,
  /** It never runs, and stays only until a node has sent what it may have committed. See lib/parking/unread-stores.ts. */
  isDiscarded: flag,
  /** How often it has been parked as failed. A retry names the round that it answers. */
  round: z.number(),
  attempts: z.number(),
  /** The first attempt and the latest ones. */
  history: z.array(attemptSchema),
  error: z.optional(z.string()),
  stack: z.optional(z.string()),
});

/**
 * A parked message. The records of one key at one endpoint form a chain, in order, and hold the key there.
 * A record stays in its chain until it is handled or discarded, whichever endpoint runs it.
 */
export type Parked = Shape<typeof parkedSchema>;
export const PARKED = new Format<Parked>({
  name: 'a parked record',
  schema: parkedSchema,
  upgrades: [(older) => older],
  versionFor: ({ message }) => formatHolding([message]),
});

/** What a node has learnt from a command's aggregate as it parks the command. */
export type IdSearch = Pick<Parked, 'soughtAmong' | 'wasForwarded'>;

/** How far the routers' daily round of the parked records has come, or when it ended. */
export const PROOF_ROUND = new Format<{ readonly after?: string; readonly endedAt?: number }>({
  name: 'the round of parked records',
  schema: z.object({ after: z.optional(z.string()), endedAt: z.optional(z.number()) }),
});

const retrySchema = z.object({
  group: z.string(),
  chain: z.string(),
  sequence: z.optional(z.string()),
  index: z.optional(z.number()),
  round: z.optional(z.number()),
});

/** A chain to set going, and the position and round of the failed record of it to retry, if any. */
export type Retry = Shape<typeof retrySchema>;

/** What the retry queue carries. A key's retries are worked in order. */
export const RETRY_ORDER = new Format<{ readonly retries: readonly Retry[] }>({
  name: 'a retry',
  schema: z.object({ retries: z.array(retrySchema) }),
});

const redirectSchema = z.object({ from: z.string(), to: z.string(), type: z.optional(z.string()) });

/** Retries of what `from` has parked go to `to`: all of them, or those of one type. */
export type Redirect = Shape<typeof redirectSchema>;

export const REDIRECTS = new Format<{ readonly redirects: readonly Redirect[] }>({
  name: 'the list of redirects',
  schema: z.object({ redirects: z.array(redirectSchema) }),
});
