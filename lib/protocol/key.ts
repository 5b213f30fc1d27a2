import { formatMs } from './id-lineage';
import { digest } from './json';

const SQS_ID = /^[!-~]{1,128}$/;

/**
 * A key or command id as SQS can carry it: itself where it fits, so that plain SQS clients and Laneway's agree,
 * and otherwise a hash. Stored items are named by it, so it can never change.
 */
export function toSqsId(text: string): string {
  // Quoting keeps lone surrogates apart, which UTF-8 would not.
  return SQS_ID.test(text) ? text : `~${digest(JSON.stringify(text))}`;
}

/** Whether the text has the form that `toSqsId` gives to what SQS cannot carry. */
export const isHashedId = (text: string): boolean => /^~[\w-]{43}$/.test(text);

/**
 * The deduplication id of an event that a client or a handler publishes. SNS passes it on to the entry queue, where the event would
 * be dropped as a repeat of a command with the same key and id.
 */
export function eventDeduplicationId(id: string): string {
  return `~event~${digest(JSON.stringify(id))}`;
}

/**
 * The deduplication id of a command or event that SQS is to drop only as a repeat of the same `sending`. It begins as an event's
 * does, since routers take a message's id from its attribute only where that fits the deduplication id.
 */
export function sendingDeduplicationId(id: string, sending: number): string {
  return `${eventDeduplicationId(id)}.${formatMs(sending)}`;
}

/** The deduplication id of what a client publishes, which may give one id to events of several types. */
export function publishedDeduplicationId(id: string, type: string): string {
  return `${eventDeduplicationId(id)}.${Buffer.from(digest(type), 'base64url').toString('hex', 0, 6)}`;
}

/** A short name for an events topic. Aggregates remember followed events by it, so it can never change. */
export const topicTag = (topicArn: string): string => digest(topicArn).slice(0, 8);

/**
 * The deduplication id under which an event, or a pack of them, goes to a topic. A follower's entry queue takes the events
 * of several topics, and would drop one as a repeat of another context's that has the same key and id. What is published
 * under protocol 1 has neither form, and stays as that release's routers expect it.
 */
export function onTopic(tag: string, deduplicationId: string): string {
  return /^~(event|pack)~[\w-]{43}(\.\w+)?$/.test(deduplicationId) ? `${deduplicationId}~${tag}` : deduplicationId;
}

/**
 * The id that an event has in a context that follows its topic. An id is unique only within a context, and the ids of what
 * the event's handlers send are made from this one, so they are told apart too.
 */
export const followedId = (tag: string, id: string): string => `from~${tag}~${id}`;

/**
 * The lane of a message group: FNV-1a seeds a jump consistent hash (Lamping and Veach), so more lanes move only the
 * keys that the new lanes take. Queued messages depend on it, so it can never change.
 */
export function laneOf(group: string, lanes: number): number {
  let seed = 0x811c9dc5;
  for (let i = 0; i < group.length; i++) seed = Math.imul(seed ^ group.charCodeAt(i), 0x01000193);
  let lane = 0;
  for (;;) {
    seed = (seed + 0x9e3779b9) | 0;
    const jump = Math.floor(((lane + 1) * 2 ** 32) / (scramble(seed) + 1));
    if (jump >= lanes) return lane;
    lane = jump;
  }
}

function scramble(seed: number): number {
  const once = Math.imul(seed ^ (seed >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}
