import * as z from 'zod/mini';
import { Format, type Shape } from './format';
import { digest, toJson } from './json';
import { formatHolding, messageSchema, querySchema, type Message, type QueryMessage } from './message';
import { inquirySchema, type Inquiry } from './results';

const stampSchema = z.object({
  generation: z.number(),
  /** The table's `rulesVersion`. A node whose table is older reads it again first. */
  rulesVersion: z.number(),
  /** The `entryId` of the queue that the sequence numbers are from. */
  source: z.string(),
  waits: z.optional(z.array(z.tuple([z.number(), z.number()]))),
});

/** What a router stamps on each lane message. */
export type Stamp = Shape<typeof stampSchema>;

/** A lane that must release a key first, with the last live generation under which it had the message. */
export type Wait = readonly [lane: number, generation: number];

export type Contents =
  /** Consecutive messages of one key. */
  | { readonly kind: 'run'; readonly messages: readonly Message[] }
  /** A run that is too large for SQS, and is stored. */
  | { readonly kind: 'stored'; readonly payload: string }
  /** Says that the key's later messages go to another lane. */
  | { readonly kind: 'marker'; readonly key: string }
  /** Says that the first of the key's parked messages in this chain may run. */
  | { readonly kind: 'wake'; readonly chain: string }
  | { readonly kind: 'inquiry'; readonly about: Inquiry }
  | { readonly kind: 'query'; readonly query: QueryMessage };

/** A lane message. */
export type Envelope = Stamp & Contents;

/** In the header, a message has the length of its body in place of the body. */
const messageHeaderSchema = z.extend(z.omit(messageSchema, { raw: true }), { length: z.number() });

const headerSchema = z.discriminatedUnion('kind', [
  z.extend(stampSchema, { kind: z.literal('run'), messages: z.array(messageHeaderSchema) }),
  z.extend(stampSchema, { kind: z.literal('stored'), payload: z.string() }),
  z.extend(stampSchema, { kind: z.literal('marker'), key: z.string() }),
  z.extend(stampSchema, { kind: z.literal('wake'), chain: z.string(), query: z.optional(querySchema) }),
  z.extend(stampSchema, { kind: z.literal('inquiry'), about: inquirySchema }),
]);

const HEADER = new Format<Shape<typeof headerSchema>>({
  name: 'a lane message',
  schema: headerSchema,
  upgrades: [(older) => older],
});

/** Every version must begin this way, since it is how a node tells a lane message from a stray command. */
const OPENING = /^\{"v":\d+,"rulesVersion":/;

/**
 * A query travels as a wake for a chain that has nothing in it. A node of the first release then finds nothing to run, and
 * deletes it. In a format of its own it would stay in the lane, and hold up its key for as long as that node lives.
 */
const AS_WAKE = { kind: 'wake', chain: 'query' };

/** A line of JSON, then the bodies back to back, so that they are neither escaped nor parsed on the way. */
export function encodeEnvelope(envelope: Envelope): string {
  const { rulesVersion, generation, source, waits } = envelope;
  if (envelope.kind !== 'run')
    return toJson(Object.assign({ v: 1, rulesVersion }, envelope, envelope.kind === 'query' && AS_WAKE));
  const [v, messages] = [formatHolding(envelope.messages), envelope.messages.map(headerOf)];
  let text = `${toJson({ v, rulesVersion, generation, source, waits, kind: 'run', messages })}\n`;
  for (const { raw } of envelope.messages) text += raw;
  return text;
}

/** This runs for every command. Most of its fields are undefined, and copying or serializing those takes most of the time. */
function headerOf(message: Message): object {
  const header: Record<string, unknown> = { length: message.raw.length };
  for (const name in message) {
    const value = message[name as keyof Message];
    if (value !== undefined && name !== 'raw') header[name] = value;
  }
  return header;
}

/** Returns undefined for text that no router wrote. Throws FormatError for what a newer router wrote. */
export function decodeEnvelope(text: string): Envelope | undefined {
  if (!OPENING.test(text)) return undefined;
  const end = text.indexOf('\n');
  const header = HEADER.decode(end < 0 ? text : text.slice(0, end));
  if (header.kind === 'wake' && header.query) return { ...header, kind: 'query', query: header.query };
  if (header.kind !== 'run') return header;
  let offset = end + 1;
  const messages = header.messages.map(({ length, ...rest }) =>
    Object.assign(rest, { raw: text.slice(offset, (offset += length)) }),
  );
  return { ...header, messages };
}

/**
 * A lane message's deduplication id. It covers every position, since the next router may pack a longer run, and the
 * generation, since a copy that is routed again must not be taken for the one that a marker has cut off.
 */
export function deduplicationIdOf(group: string, stamp: Stamp, contents: readonly string[]): string {
  return digest(`${group} ${stamp.source} ${stamp.generation} ${contents.join()}`);
}
