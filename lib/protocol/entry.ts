import * as z from 'zod/mini';
import { flag, Format, type Shape } from './format';
import { isRecord, own, parseJson } from './json';
import { eventDeduplicationId, followedId, topicTag, toSqsId } from './key';
import { LIMITS } from './limits';
import { attributesSchema, causeSchema, isSqsText, querySchema, type Attributes, type Message } from './message';
import { positionFields, trimSequence } from './position';
import { inquirySchema } from './results';
import { SENDERS_LENGTH } from './senders';
import { isSnsEnvelope, openSnsEnvelope } from './sns-envelope';
import { newTimerSchema, slotSchema } from './timers';

/** The one message attribute that Laneway's own senders add. */
export const META_ATTRIBUTE = 'laneway';

const metaSchema = z.object({
  /** The key and id, where SQS cannot carry them as they are. */
  key: z.optional(z.string()),
  id: z.optional(z.string()),
  formerIds: z.optional(z.array(z.string())),
  laterId: z.optional(z.string()),
  branch: z.optional(z.string()),
  senders: z.optional(z.string()),
  unshiftedStem: z.optional(z.string()),
  reply: flag,
  copy: z.optional(z.string()),
  cause: z.optional(causeSchema),
  causeSentAt: z.optional(z.number()),
  delayedMs: z.optional(z.number()),
  excusedMs: z.optional(z.number()),
  repeatMs: z.optional(z.number()),
  depth: z.optional(z.number()),
  /** The body is a Signal. */
  signal: flag,
});

/** What that attribute holds. */
export type Meta = Shape<typeof metaSchema>;
export const META = new Format<Meta>({ name: "a message's laneway attribute", schema: metaSchema });

const name = z.string().check(z.regex(/^[\w-]{1,128}$/));

/** One message of a pack, as SQS would have carried it alone. Its body goes into a lane message as it is. */
const packedSchema = z.object({
  body: z.string().check(z.minLength(1), z.refine(isSqsText)),
  deduplicationId: z.string(),
  attributes: attributesSchema,
  traceHeader: z.optional(z.string()),
});

const signalSchema = z.discriminatedUnion('kind', [
  /** Ends a long poll. With `wakesRouter`, the forwarder that receives it also sees to it that a router runs. */
  z.object({ kind: z.literal('nudge'), wakesRouter: flag }),
  /** Has `endpoint` run what the key has parked in `chain`. */
  z.object({ kind: z.literal('wake'), endpoint: name, chain: name }),
  /** Has a router route a parked message afresh, unless it has failed again since this `round`. */
  z.object({
    kind: z.literal('recall'),
    chain: name,
    ...positionFields,
    sequence: name,
    round: z.optional(z.number()),
  }),
  /** Carries a stored message, for `ctx.forward`. */
  z.object({ kind: z.literal('forward'), payload: name }),
  /** Is routed as its request is. It has the request's body, for routes that look at it, unless that is too large. */
  z.object({ kind: z.literal('inquiry'), about: inquirySchema, raw: z.optional(z.string()) }),
  /**
   * Has a router store a timer of the key, delete one, or both. The command is inside the signal so that a router of the
   * first release, which knows of no delays, finds no type to route it by and parks it.
   */
  z.object({ kind: z.literal('timer'), set: z.optional(newTimerSchema), unset: z.optional(slotSchema) }),
  /** Has a router route the command of one of the key's stored timers. */
  z.object({ kind: z.literal('due'), slot: slotSchema }),
  /** Is routed by the query's type. As with a timer, a router of the first release finds no type, and so runs no command. */
  z.object({ kind: z.literal('query'), query: z.omit(querySchema, { sentAt: true }) }),
  /** Consecutive commands of the key, or events if it comes through the topic. See pack.ts. */
  z.object({
    kind: z.literal('pack'),
    messages: z.array(packedSchema).check(z.minLength(1), z.maxLength(LIMITS.packedMessages)),
  }),
]);

/** A message that Laneway sends to itself through a queue. */
export type Signal = Shape<typeof signalSchema>;
export const SIGNAL = new Format<Signal>({ name: 'a signal', schema: signalSchema });

/** A command or event, with its body parsed on demand. */
export interface Opened {
  readonly kind: 'message';
  readonly message: Message;
  readonly body: () => unknown;
}

/** A signal that stands for no commands or events of its own. */
export type Order = Exclude<Signal, { kind: 'pack' }>;

export type Entry = Order | Opened | { readonly kind: 'pack'; readonly opened: readonly Opened[] };

interface Queued {
  readonly body: string;
  readonly group: string;
  readonly deduplicationId: string;
  readonly sequence: string;
  readonly attributes: Attributes;
  readonly sentAt: number;
  readonly traceHeader?: string;
}

export function metaAttribute(meta: Meta): Attributes {
  return { [META_ATTRIBUTE]: { type: 'String', value: META.encode(meta) } };
}

export function signalMessage(signal: Signal, group: string, deduplicationId: string) {
  return { body: SIGNAL.encode(signal), group, deduplicationId, attributes: metaAttribute({ signal: true }) };
}

/** Anyone who may send can write anything, so an attribute that is not wholly Laneway's is the sender's own. */
export function readMeta(attributes: Attributes): Meta | undefined {
  const attribute = own(attributes, META_ATTRIBUTE);
  return attribute && META.tryDecode(attribute.value);
}

/** For the same reason, what is not a whole signal is an ordinary message. */
export function readSignal({ body, attributes }: Pick<Queued, 'body' | 'attributes'>): Signal | undefined {
  return readMeta(attributes)?.signal ? SIGNAL.tryDecode(body) : undefined;
}

/** Reads a message of the entry queue. It never throws. */
export function readEntry(queued: Queued, eventsTopicArn: string, followedTopicArns: readonly string[] = []): Entry {
  const notification = readNotification(queued, (arn) => arn === eventsTopicArn || followedTopicArns.includes(arn));
  const content = notification ? { ...queued, ...notification } : queued;
  const event = notification && true;
  const meta = readMeta(content.attributes);
  const signal = meta?.signal && SIGNAL.tryDecode(content.body);
  const tag = notification && notification.topicArn !== eventsTopicArn ? topicTag(notification.topicArn) : undefined;
  if (signal?.kind !== 'pack') return signal && !event ? signal : fromTopic(tag, open(queued, content, meta, event));
  const opened = signal.messages.map((packed, index) =>
    fromTopic(tag, open(queued, packed, readMeta(packed.attributes), event, index)),
  );
  return { kind: 'pack', opened };
}

/** Gives an event its ids in this context, if `tag` says that it is another context's. */
function fromTopic(tag: string | undefined, opened: Opened): Opened {
  if (tag === undefined) return opened;
  const { id, formerIds, laterId, unshiftedStem } = opened.message;
  const here = (theirs: string) => followedId(tag, theirs);
  const ids = {
    id: here(id),
    formerIds: formerIds?.map(here),
    laterId: laterId && here(laterId),
    unshiftedStem: unshiftedStem && here(unshiftedStem),
  };
  return { ...opened, message: { ...opened.message, ...ids } };
}

/** The commands and events in an entry. */
export function openedIn(entry: Entry): readonly Opened[] {
  return entry.kind === 'message' ? [entry] : entry.kind === 'pack' ? entry.opened : [];
}

/** `content` is what its sender gave: the queued message itself, or the part of it that is at `index`. */
function open(
  queued: Queued,
  content: Shape<typeof packedSchema>,
  meta: Meta | undefined,
  event: true | undefined,
  index = 0,
): Opened {
  const { body: raw, attributes: all } = content;
  const { [META_ATTRIBUTE]: _ours, ...theirs } = all;
  const attributes = meta ? theirs : all;
  const body = lazyBody(raw);
  const original = (text: string | undefined, id: string) =>
    text !== undefined && (toSqsId(text) === id || id.startsWith(eventDeduplicationId(text))) ? text : id;
  const message: Message = {
    id: original(meta?.id, content.deduplicationId).slice(0, LIMITS.idBytes),
    type: typeOf(attributes, body),
    key: original(meta?.key, queued.group),
    raw,
    attributes: Object.keys(attributes).length > 0 ? attributes : undefined,
    sentAt: queued.sentAt,
    sequence: trimSequence(queued.sequence),
    index: index || undefined,
    event,
    traceHeader: (event ? undefined : content.traceHeader) ?? queued.traceHeader,
  };
  return { kind: 'message', message: meta ? Object.assign(message, fieldsFrom(meta)) : message, body };
}

/** Most messages have no such attribute, and are quicker to make and to send on without these fields. */
function fieldsFrom(meta: Meta): Partial<Message> {
  const { reply, cause, causeSentAt, delayedMs, excusedMs, repeatMs, depth } = meta;
  return {
    formerIds: meta.formerIds?.slice(0, LIMITS.formerIds),
    laterId: meta.laterId?.slice(0, LIMITS.idBytes),
    branch: meta.branch?.slice(0, LIMITS.idBytes),
    senders: meta.senders?.slice(0, SENDERS_LENGTH),
    unshiftedStem: meta.unshiftedStem?.slice(0, LIMITS.idBytes),
    reply,
    copy: meta.copy?.slice(0, LIMITS.idBytes),
    cause: cause && { id: cause.id, type: cause.type, key: cause.key },
    causeSentAt,
    delayedMs,
    excusedMs,
    repeatMs,
    depth,
  };
}

/** Parses a body when it is first asked for. */
export function lazyBody(raw: string): () => unknown {
  let parsed: { value: unknown } | undefined;
  return () => (parsed ??= { value: parseJson(raw) }).value;
}

/** Empty if the message has none. */
export function typeOf(attributes: Attributes, body: () => unknown): string {
  const attribute = own(attributes, 'type');
  if (attribute?.type.startsWith('String')) return attribute.value;
  const value = body();
  const types = isRecord(value) ? [value.type, value['detail-type']] : [];
  return types.find((type): type is string => typeof type === 'string' && type !== '') ?? '';
}

/** Opens SNS's envelope. Raw delivery would hide that this is an event, and drop one with over ten attributes. */
function readNotification({ body, attributes }: Queued, isEventsTopic: (arn: string) => boolean) {
  if (Object.hasOwn(attributes, 'type') || !body.includes('"TopicArn"')) return undefined;
  const envelope = parseJson(body);
  if (!isSnsEnvelope(envelope)) return undefined;
  const opened = { ...openSnsEnvelope(envelope), topicArn: envelope.TopicArn };
  // A deploy that begins or ends the following of a context does not change SNS and the routing table at one instant. So
  // what Laneway has published is an event also when its topic is not listed.
  return isEventsTopic(envelope.TopicArn) || readMeta(opened.attributes) ? opened : undefined;
}
