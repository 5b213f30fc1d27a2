import * as z from 'zod/mini';
import { flag, Format, type Shape } from './format';
import { LIMITS } from './limits';
import { positionFields } from './position';

/** An SQS or SNS message attribute. The value of a Binary one is base64. */
export interface Attribute {
  readonly type: string;
  readonly value: string;
}

export type Attributes = Readonly<Record<string, Attribute>>;

/** The command whose handler sent a message. */
export interface Cause {
  readonly id: string;
  readonly type: string;
  readonly key: string;
}

export const attributesSchema = z.record(z.string(), z.object({ type: z.string(), value: z.string() }));
export const causeSchema = z.object({ id: z.string(), type: z.string(), key: z.string() });

const repeatSchema = z.union([z.object({ everyMs: z.number() }), z.object({ cron: z.string(), timeZone: z.string() })]);

/** When a named timer comes again. */
export type Repeat = Shape<typeof repeatSchema>;

const tickSchema = z.object({
  name: z.string(),
  /** The slot that the timer was stored in. The command runs only if its aggregate still has this under the name. */
  token: z.string(),
  /** The name of the aggregate that has set it. */
  aggregate: z.string(),
  /** Whether that is in a store of the user's own. A deploy can change this and keep the name. */
  isOwn: z.optional(z.boolean()),
  /** The endpoint that has set it, where that aggregate is found if the command's type has no route to a node. */
  endpoint: z.optional(z.string()),
  repeat: z.optional(repeatSchema),
  /** An operator has discarded this tick, or cancelled the timer. The aggregate takes note, and runs no handler. */
  instead: z.optional(z.enum(['skip', 'cancel'])),
});

/** What marks a command as one firing of a named timer. */
export type Tick = Shape<typeof tickSchema>;

const proofSchema = z.object({
  /** These five are what the aggregate remembered of the command. */
  ending: z.enum(['handled', 'rejected', 'forwarded']),
  forwardedTo: z.array(z.string()),
  sent: z.array(z.string()),
  hops: z.optional(z.string()),
  claims: z.optional(z.string()),
  /** The message's `forwards` at that time. A command that comes back from a forward is no copy. */
  forwards: z.number(),
  /** How far back the id was, unless it was among the latest: behind this many, and with none that was sent later. */
  behind: z.optional(z.object({ newerIds: z.number(), sentAt: z.number() })),
  /** The commit was of this very message, and its outbox has gone out. */
  isFinished: flag,
});

/** Shows that an aggregate has run a parked command, also once it has forgotten that. See lib/router/parked-proofs.ts. */
export type Proof = Shape<typeof proofSchema>;

export const messageSchema = z.object({
  id: z.string(),
  /** For what a handler sent: the way by which its causes have come. See branch.ts. */
  branch: z.optional(z.string()),
  /** And the handlers that they have come through. See senders.ts. */
  senders: z.optional(z.string()),
  /** The stem that it would have if no handler that forwarded its command had sent alike, where that is not its own. */
  unshiftedStem: z.optional(z.string()),
  /** For what a handler with no aggregate sent: the ids that a copy has if its command first came under protocol 1. */
  formerIds: z.optional(z.array(z.string())),
  /** For what such a handler sent under protocol 1: the id that a copy has under protocol 2. */
  laterId: z.optional(z.string()),
  /** Empty if the sender gave none. */
  type: z.string(),
  key: z.string(),
  raw: z.string(),
  attributes: z.optional(attributesSchema),
  /** When the entry queue accepted it, by SQS's clock. */
  sentAt: z.number(),
  ...positionFields,
  event: flag,
  /** The subscription that this copy of an event is for. */
  subscription: z.optional(z.string()),
  /** It is an event only since its type has no route, and was sent straight to the entry queue. */
  isDirect: flag,
  /** The other subscriptions that were given this copy, if any were, as `othersAmong` writes them. */
  alongside: z.optional(z.string()),
  /** The sender waits for a result. */
  reply: flag,
  /**
   * Names this copy of a request whose id its sender chose, and so may have used before. If it is a ticket, the sender waits at that
   * mailbox: see mailbox.ts. If it is the id itself, the id is a new one, and the sender needs the result nowhere else.
   */
  copy: z.optional(z.string()),
  cause: z.optional(causeSchema),
  /** For what a handler sent: when the entry queue accepted the command that led to it. No copy of this is older. */
  causeSentAt: z.optional(z.number()),
  /** How much of the time since then it, and the commands that led to it, have waited as timers. */
  delayedMs: z.optional(z.number()),
  /** How much more of that time does not make it late. See lateness.ts. */
  excusedMs: z.optional(z.number()),
  /** Where a sender's repeat has led to it, and `causeSentAt` is the first copy's: how much later the repeat was sent. */
  repeatMs: z.optional(z.number()),
  /** For what a handler sent: how many handlers in a row have each sent the next message. */
  depth: z.optional(z.number()),
  traceHeader: z.optional(z.string()),
  /** The endpoint that a handler forwarded it to, which overrules the routes. */
  forwardTo: z.optional(z.string()),
  forwards: z.optional(z.number()),
  /** For each forward, the name in the bookkeeping of the aggregate that made it, or '' if there was none. */
  via: z.optional(z.array(z.string())),
  /** The endpoints that have forwarded it, and any from which it was redirected to one of those. */
  cameThrough: z.optional(z.array(z.string())),
  /** Those of `via` that may have changed their state or timers as they forwarded it. */
  changed: z.optional(z.array(z.string())),
  /** The endpoints that have forwarded it since it was first forked. See `sinceForkAfter`. */
  sinceFork: z.optional(z.array(z.string())),
  /** For each message that the forwarding handlers have sent, a short hash of its receiver. */
  sent: z.optional(z.array(z.string())),
  /** The steps that its forwards add to the branch of what it sends. See branch.ts. */
  hops: z.optional(z.string()),
  /** For a repeat that is forwarded again: when the entry queue accepted the copy that was forwarded first. */
  firstSentAt: z.optional(z.number()),
  /** And that copy's `causeSentAt`, unless its id has an origin. It may have had another delay. */
  firstCauseAt: z.optional(z.number()),
  /** It was parked with no lane, and has been routed afresh. Even if its sender did not ask, a result may say that it is parked. */
  recalled: flag,
  /** Rises each time that it is run from a parked record, so that what it then forwards differs from an earlier forward. */
  reruns: z.optional(z.number()),
  /** How often an operator has corrected its body. */
  corrections: z.optional(z.number()),
  /** A digest of the body that it had before any correction. */
  firstBody: z.optional(z.string()),
  /** It may be the copy of a send that has been discarded, or the sibling of one. Only an operator can say which. */
  mayBeDiscarded: flag,
  /** A router has had it before, so another copy may have reached its lane. */
  resent: flag,
  /** Where it stood each time that it was parked as a stray. A commit of it there may have an outbox still to send. */
  strayedFrom: z.optional(z.array(z.object({ ...positionFields, source: z.string(), endpoint: z.string() }))),
  tick: z.optional(tickSchema),
  /** The body that a repeating timer has, where an operator has corrected that of this tick. */
  scheduledRaw: z.optional(z.string()),
  /** By the aggregate's name. Only a message that has been parked for a day has any. */
  proofs: z.optional(z.record(z.string(), proofSchema)),
  /** The protocol that was in force when it was routed. See version.ts. */
  protocol: z.optional(z.number()),
});

/** A command or event inside Laneway, from the entry queue to its handler. */
export type Message = Shape<typeof messageSchema>;

export const querySchema = z.extend(
  z.pick(messageSchema, {
    id: true,
    type: true,
    key: true,
    raw: true,
    attributes: true,
    traceHeader: true,
    sentAt: true,
  }),
  /** For how long after `sentAt` its caller waits. */
  { timeoutMs: z.number().check(z.gte(0), z.lte(LIMITS.queryTimeoutMs)) },
);

/** A query inside Laneway. It has no position, since nothing records that it has run. */
export type QueryMessage = Shape<typeof querySchema>;

/** One message, or a run of them, stored in the table because it is too large for the record that refers to it. */
export const STORED_MESSAGE = new Format<Message>({ name: 'a stored message', schema: messageSchema });
export const STORED_RUN = new Format<readonly Message[]>({ name: 'a stored run', schema: z.array(messageSchema) });

/** A message that has reached an endpoint, with what its router stamped on it. */
export interface Arrival {
  readonly message: Message;
  /** The id of its entry queue. Positions compare only within one. */
  readonly source: string;
  /** The endpoint that it was routed to. A redirect may have another run it, but it keeps its place in this order. */
  readonly endpoint: string;
  readonly generation: number;
}

/**
 * The format in which to write a record that holds these messages. The first release would run a tick without checking
 * its token, so a record with a tick has format 2, which that release leaves where it is.
 */
export function formatHolding(messages: readonly Pick<Message, 'tick'>[]): number {
  return messages.some(({ tick }) => tick) ? 2 : 1;
}

/** Matches a character that SQS refuses in a body or an attribute. */
export const FORBIDDEN_CHARACTER = /[^\t\n\r\x20-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/u;
export const isSqsText = (text: string) => !FORBIDDEN_CHARACTER.test(text);

export function isBinary(attribute: Attribute): boolean {
  return attribute.type.startsWith('Binary');
}

/** A message's size as SQS and SNS count it. */
export function messageBytes({ body, attributes = {} }: { body: string; attributes?: Attributes }): number {
  let bytes = Buffer.byteLength(body);
  for (const [name, attribute] of Object.entries(attributes)) {
    bytes += name.length + Buffer.byteLength(attribute.type);
    bytes += Buffer.byteLength(attribute.value, isBinary(attribute) ? 'base64' : 'utf8');
  }
  return bytes;
}
