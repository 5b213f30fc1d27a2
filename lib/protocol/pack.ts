// SQS takes one message of a key for each round trip, since a batch can fail entry by entry. A pack lifts that limit: it is
// one message, and so goes in whole or not at all. Its commands share a sequence number, and each has its index beside that.
import * as z from 'zod/mini';
import { signalMessage } from './entry';
import { flag, Format, type Shape } from './format';
import { digest } from './json';
import { AWS_LIMITS } from './limits';
import { messageBytes } from './message';
import type { Prepared } from './outgoing';

/** A topic takes less than a queue, and one size serves both. */
export const PACK_BYTES = AWS_LIMITS.topicMessageBytes - 1024;

/** The most that a message can add to a pack. JSON's escapes at most double the characters that SQS allows. */
export function packedBytes(message: Prepared): number {
  const { deduplicationId, traceHeader = '', attributes } = message;
  const punctuation = 70 + 30 * Object.keys(attributes).length;
  return 2 * (messageBytes(message) + deduplicationId.length + Buffer.byteLength(traceHeader)) + punctuation;
}

/** Consecutive messages of one key as one. A lone message stays as it is. */
export function pack(first: Prepared, others: readonly Prepared[]): Prepared {
  if (others.length === 0) return first;
  const messages = [first, ...others].map(({ body, deduplicationId, attributes, traceHeader }) => ({
    body,
    deduplicationId,
    attributes,
    traceHeader,
  }));
  // SQS then drops a pack that is sent again as it was, and no pack that has anything more in it.
  const id = `~pack~${digest(messages.map(({ deduplicationId }) => deduplicationId).join(' '))}`;
  return signalMessage({ kind: 'pack', messages }, first.group, id);
}

const noticeSchema = z.object({
  /**
   * For each type and prefix that the rules name, whether every endpoint that gets such a command, or such an event, has an
   * aggregate. A type goes by its own entry, or else by that of its longest prefix.
   */
  remembered: z.record(z.string(), z.object({ command: flag, event: flag })),
});

/** Tells senders that every router and node can take packs, and which of them recognise a repeat by themselves. */
export type PackingNotice = Shape<typeof noticeSchema>;
export const PACKING_NOTICE = new Format<PackingNotice>({ name: 'the packing notice', schema: noticeSchema });

/** How many of a pack's messages are in their lanes, or parked. */
export const PACK_PROGRESS = new Format<{ readonly forwarded: number }>({
  name: "a pack's progress",
  schema: z.object({ forwarded: z.number() }),
});
