import * as z from 'zod/mini';
import { flag, Format, type Shape } from './format';
import { AWS_LIMITS } from './limits';
import { isAfter, positionFields, positionOf, type Position } from './position';

/** What became of a command whose sender asked. */
export type Result<Value = unknown> =
  | { readonly status: 'handled'; readonly value: Value }
  /** It was applied earlier under the same id, when nobody asked for its value or so long ago that the value is gone. */
  | { readonly status: 'applied' }
  | { readonly status: 'rejected'; readonly reason: string }
  | { readonly status: 'parked'; readonly reason: string }
  /** `mayHaveApplied`: a node had begun it and then stopped answering, so only the state can tell. */
  | { readonly status: 'discarded'; readonly mayHaveApplied?: true };

/**
 * How a query ended. With `held: false` it has seen every command of its key that came to its endpoint before it. With
 * `held: true` the key has parked commands, and it has seen the last commit without them.
 */
export type QueryResult<Value = unknown> =
  | { readonly status: 'handled'; readonly value: Value; readonly held: boolean }
  | { readonly status: 'rejected'; readonly reason: string; readonly held: boolean }
  | { readonly status: 'failed'; readonly reason: string };

/**
 * Says that a result is true of one copy of a request only: a later copy under the same id can end another way, as
 * when the first was discarded. A result without this is final, and true of every copy.
 */
const only = z.optional(
  z.object({
    ...positionFields,
    copy: z.optional(z.string()),
    /** When the entry queue accepted that copy, by SQS's clock. */
    sentAt: z.optional(z.number()),
    /** Its aggregate did not have the id, so a final result of a copy from before is of another run. */
    isNew: flag,
    /** Such a run has been applied. Once its result is replaced, nothing else may show that. */
    followsApplied: flag,
    /** For `discarded`: the table's `layoutOf` at that time, under which alone an inquiry reaches every aggregate that can have a resend. */
    layout: z.optional(z.string()),
    /** For `discarded`: where a forwarder with no aggregate may send the next copy. */
    alsoAt: z.optional(z.array(z.string())),
    /** The latest copies that SQS has dropped as repeats, and that share the fate of that one. */
    sharedWith: z.optional(z.array(z.string())),
  }),
);

/**
 * Says for which repeats a final result may be taken unasked. A later one may run as a new command, since an aggregate forgets
 * ids, and is renamed. So it waits until a node has recognised it, and has confirmed the result. `copy` is the latest that a node has
 * confirmed it for. `until` is the end of the time in which SQS drops repeats of that copy, or else the time of its inquiry.
 */
const confirmed = z.optional(z.object({ until: z.number(), copy: z.optional(z.string()) }));

/** Only a query's result has this, or the status `failed`. */
const held = z.optional(z.boolean());

const MOST_SHARERS = 32;

export const resultSchema = z.discriminatedUnion('status', [
  /** `payload` has the whole result, where that is too large for one item. */
  z.object({
    status: z.literal('handled'),
    value: z.optional(z.unknown()),
    payload: z.optional(z.string()),
    held,
    only,
    confirmed,
  }),
  z.object({ status: z.enum(['rejected', 'parked', 'failed']), reason: z.string(), held, only, confirmed }),
  /** `type` and `endpoint` let a client make an inquiry, since the command may have been sent again without a request. */
  z.object({
    status: z.literal('discarded'),
    mayHaveApplied: flag,
    type: z.optional(z.string()),
    endpoint: z.optional(z.string()),
    only,
    confirmed,
  }),
  /** `unknown` withdraws an earlier copy's result, while a later copy is on its way to another endpoint. */
  z.object({ status: z.enum(['applied', 'unknown']), only, confirmed }),
]);

export type StoredResult = Shape<typeof resultSchema>;
export const RESULT = new Format<StoredResult>({ name: 'a result', schema: resultSchema });

/** One copy of a command, as a result names it. */
export type Copy = Position & { readonly copy?: string; readonly sentAt?: number };

export const copyOf = (message: Copy): Copy => ({ ...positionOf(message), copy: message.copy, sentAt: message.sentAt });

export function forCopy(result: StoredResult, message: Copy, isNew?: true): StoredResult {
  return { ...result, only: { ...copyOf(message), isNew }, confirmed: undefined };
}

/** A copy of a request that an aggregate has run or recognised, or an inquiry about one. */
export type Asker = Partial<Copy> & { readonly id: string; readonly forwards?: number };

/** A final result, as a node gives it to this copy. An id that is its own copy's name is new, and its caller takes any result. */
export function confirmedFor(result: StoredResult, { id, copy, sentAt = 0, sequence }: Asker): StoredResult {
  // An inquiry has no position, and does not start SQS's five minutes anew.
  const until = Math.max(sentAt + (sequence ? AWS_LIMITS.deduplicationMs : 0), result.confirmed?.until ?? 0);
  return { ...result, confirmed: { until, copy: copy === id ? undefined : copy } };
}

/** Whether a request that was sent at this time, by its sender's clock, need not wait for a node to confirm the result. */
export function isConfirmedFor({ confirmed }: StoredResult, copy: string | undefined, requestedAt: number): boolean {
  return !confirmed || requestedAt < confirmed.until || (copy !== undefined && copy === confirmed.copy);
}

/**
 * Whether SQS can have dropped an inquiry's request as a repeat of the copy that a result is of. If that copy is too old, the
 * request has given way to a later one, which was sent without asking and has left no result.
 */
export function mayRepeatCopy({ only }: StoredResult, { sentAt, waitedMs }: Inquiry): boolean {
  if (only?.sentAt === undefined || sentAt === undefined || waitedMs === undefined) return true;
  return sentAt - waitedMs - only.sentAt <= AWS_LIMITS.deduplicationMs;
}

export function isTrueOf({ only }: StoredResult, copy: string): boolean {
  return !only || only.copy === copy || (only.sharedWith?.includes(copy) ?? false);
}

/**
 * What a stored result is worth to a caller. `asked` is given where the id may have been used before: the caller's copy, and when it
 * was sent, unless the caller asks about whichever copy was the last.
 */
export function worthOf(
  stored: StoredResult | undefined,
  asked?: { readonly copy: string; readonly requestedAt?: number },
): 'nothing' | 'unconfirmed' | 'answer' {
  if (!stored || stored.status === 'unknown' || (asked && !isTrueOf(stored, asked.copy))) return 'nothing';
  if (asked?.requestedAt === undefined) return 'answer';
  return isConfirmedFor(stored, asked.copy, asked.requestedAt) ? 'answer' : 'unconfirmed';
}

export function sharedWith(result: StoredResult, copies: readonly string[]): StoredResult {
  const { only } = result;
  if (!only || copies.length === 0) return result;
  const all = new Set([...(only.sharedWith ?? []), ...copies]);
  return { ...result, only: { ...only, sharedWith: [...all].slice(-MOST_SHARERS) } };
}

/** `next`, with what must outlast the result that it replaces. */
export function inPlaceOf(stored: StoredResult | undefined, next: StoredResult): StoredResult {
  const shared = sharedWith(next, stored?.only?.sharedWith ?? []);
  return shared.only && showsApplied(stored) ? { ...shared, only: { ...shared.only, followsApplied: true } } : shared;
}

/** Whether a result says that an aggregate has applied some copy of its command. */
export function showsApplied(stored: StoredResult | undefined): boolean {
  if (!stored) return false;
  return isFinal(stored)
    ? stored.status === 'handled' || stored.status === 'applied'
    : stored.only?.followsApplied === true;
}

/** The first release stored `parked` and `discarded` without `only`. */
export function isFinal({ status, only }: StoredResult): boolean {
  return !only && status !== 'parked' && status !== 'discarded';
}

/** Whether a result may be stored over another. Writes can land late and twice, so this cannot rest on their order. */
export function supersedes(next: StoredResult, stored: StoredResult): boolean {
  if (isFinal(stored)) {
    const losesValue = stored.status === 'handled' && next.status === 'applied';
    const nextAt = next.only?.isNew ? next.only.sentAt : next.confirmed?.until;
    return !losesValue && (nextAt ?? -Infinity) >= (stored.confirmed?.until ?? Infinity);
  }
  if (!next.only || isAfter(next.only, stored.only)) return true;
  if (isAfter(stored.only ?? next.only, next.only)) return false;
  // For one copy, being parked comes first and anything else after it.
  return next.status !== 'parked' || stored.status === 'parked';
}

export const inquirySchema = z.object({
  id: z.string(),
  type: z.string(),
  key: z.string(),
  copy: z.string(),
  /** When the entry queue accepted it, by SQS's clock. A router adds this. */
  sentAt: z.optional(z.number()),
  /** How long before that the request was sent. It is left out where the caller asks about whichever copy was the last. */
  waitedMs: z.optional(z.number()),
  /** Where it asks about whichever copy was the last: when the copy was sent that has been discarded. */
  firstSentAt: z.optional(z.number()),
  /** These are set once it follows a command that was forwarded, and are the same as that command's. */
  forwardTo: z.optional(z.string()),
  forwards: z.optional(z.number()),
  via: z.optional(z.array(z.string())),
  /** Other endpoints that may have run the command. A node that does not remember it passes the inquiry on to the first. */
  alsoAt: z.optional(z.array(z.string())),
});

/**
 * Asks what became of a copy of a request that has had no answer of its own. SQS drops a message whose id it has seen
 * in the last five minutes, and does not tell the sender. An inquiry travels behind the copy, so when it arrives the
 * copy has been dealt with, or was dropped and shares the fate of the one before it.
 */
export type Inquiry = Shape<typeof inquirySchema>;

export const rejectionSchema = z.object({
  id: z.string(),
  type: z.string(),
  key: z.string(),
  endpoint: z.string(),
  node: z.string(),
  reason: z.string(),
  at: z.number(),
  /** Events of several types, and a command, may share an id. */
  event: flag,
  /** Of the node that wrote it. */
  protocol: z.optional(z.number()),
});

/** The record of a command that its handler refused. */
export type Rejection = Shape<typeof rejectionSchema>;
export const REJECTION = new Format<Rejection>({ name: 'a rejection', schema: rejectionSchema });
