import * as z from 'zod/mini';
import { watermarkSchema } from './bookkeeping';
import { Format, type Shape } from './format';
import { heldBackKeySchema } from './held-back';
import { attemptSchema } from './parked';
import { positionFields } from './position';

const strikes = z.optional(z.object({ call: z.string(), count: z.number() }));

const droppedSendSchema = z.object({
  branch: z.string(),
  senders: z.optional(z.string()),
  /** The mark stands under the send's `unshiftedStem`. */
  isUnshifted: z.optional(z.boolean()),
  /** A hash of the forwards that it had come by. */
  path: z.string(),
  /** Where a copy that comes by other forwards is dropped too: at this endpoint, or with "*" at any. */
  reach: z.optional(z.string()),
  /** Where its body has been corrected: only a copy with fewer corrections is dropped. */
  corrections: z.optional(z.number()),
  /** Where a copy was left parked at a forwarder: what comes of that has more `reruns` than this, and is not dropped. */
  reruns: z.optional(z.number()),
});

/** What a mark has of a handler's send that an operator has discarded or cancelled. See lib/parking/discard-marks.ts. */
export type DroppedSend = Shape<typeof droppedSendSchema>;

const redirectedRunSchema = z.object({
  /** The endpoint that had parked the command, and its store at the time. */
  source: z.string(),
  store: z.optional(z.object({ name: z.string(), isOwn: z.optional(z.boolean()) })),
  /** The command's type, unless it had been forwarded to several endpoints. */
  type: z.optional(z.string()),
  /** As an aggregate's bookkeeping would have them. */
  ids: z.string(),
  /** If the run has forwarded the command, how often that had been forwarded before, and who has done it. */
  forwards: z.optional(z.number()),
  forwarder: z.optional(z.object({ endpoint: z.string(), name: z.string() })),
});

/** The id of a command that a redirect has had run. See lib/lanes/redirected-runs.ts. */
export type RedirectedRun = Shape<typeof redirectedRunSchema>;

const schema = z.object({
  /** How far the key had come when its lane was given up in the middle of a run. */
  settled: z.optional(z.extend(watermarkSchema, { source: z.string() })),
  /** Only in the mark that a discard leaves: the chain that held the message at `settled`, or the endpoint that it was forwarded to. */
  discardedFrom: z.optional(z.string()),
  /** Only in the mark that a correction leaves at `settled`: a copy with fewer is dropped, from any chain. */
  corrections: z.optional(z.number()),
  droppedSend: z.optional(droppedSendSchema),
  redirectedRun: z.optional(redirectedRunSchema),
  /** The attempts of a command that was still being tried. */
  failing: z.optional(
    z.object({
      call: z.string(),
      attempts: z.object({
        history: z.array(attemptSchema),
        failures: z.number(),
        spent: z.number(),
        ownFaults: z.number(),
      }),
      /** A wait that is named or long, and when that ends by the wall clock of the node that it ran on. */
      delay: z.optional(z.object({ ms: z.number(), until: z.number() })),
    }),
  ),
  /** The first lane message that was given up, and its receive count then, if none of its sends had ever gone out. */
  unsent: z.optional(z.object({ sequence: z.string(), receiveCount: z.number() })),
  /** Why the key waits, for operators. */
  heldBack: z.optional(heldBackKeySchema),
  /** The key's last call blocked its node, so the next one needs its messages hidden for this long beforehand. */
  hideSeconds: z.optional(z.number()),
  /** A call that began and never ended, and how strongly it is suspected: see lib/node/retry/crashes.ts. */
  strikes,
  /** The same for the user's `load` or `migrate`, for a body's schema, and for `onExhausted`. */
  loadStrikes: strikes,
  schemaStrikes: strikes,
  onExhaustedStrikes: strikes,
  /** The last command of a suspect delivery that has been let run unwatched: see `KeyProgress.trust`. */
  trustedUpTo: z.optional(z.object(positionFields)),
  /** The ids of the latest queries whose calls began and never ended. */
  unendedQueries: z.optional(z.array(z.string())),
});

/** What a node leaves for whoever gets a key's lane messages again. */
export type RedeliveryCheckpoint = Shape<typeof schema>;
export const CHECKPOINT = new Format<RedeliveryCheckpoint>({ name: "a key's checkpoint", schema });
