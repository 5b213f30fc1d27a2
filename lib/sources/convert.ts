// Turns what AWS's own services deliver into commands for the entry queue, which needs a key and an id for each.
import { unescape } from 'node:querystring';
import { findNodeAtLocation, parseTree } from 'jsonc-parser';
import { META_ATTRIBUTE, typeOf } from '../protocol/entry';
import { digest, isRecord, own, parseJson, toJson } from '../protocol/json';
import { AWS_LIMITS, LIMITS } from '../protocol/limits';
import { isBinary, isSqsText, messageBytes, type Attributes } from '../protocol/message';
import { InvalidMessage, prepare, type Prepared } from '../protocol/outgoing';
import { isSnsEnvelope, openSnsEnvelope } from '../protocol/sns-envelope';
import { parsePath, PROBLEM_ATTRIBUTE, S3_KEY, type MessageField, type SourceSettings } from '../protocol/source';

/** A message of a source's queue. */
export interface SourceMessage {
  readonly messageId: string;
  readonly body: string;
  readonly attributes: Attributes;
  readonly traceHeader?: string;
}

/** One event of a message, with the id and the type that its service has given it. */
interface SourceEvent {
  readonly raw: string;
  readonly body: unknown;
  readonly attributes: Attributes;
  readonly id: string;
  readonly type: string;
  /** For a notification of S3: the object's key, which the notification spells as a URL would. */
  readonly objectKey?: string;
}

const REASON_LENGTH = 500;

/** The entry queue's messages for one message of a source. What cannot be a command becomes one that the routers park. */
export function convert(settings: SourceSettings, message: SourceMessage): Prepared[] {
  return eventsOf(settings, message).map((event) => {
    try {
      return { ...toCommand(settings, event), traceHeader: message.traceHeader };
    } catch (error) {
      if (!(error instanceof InvalidMessage)) throw error;
      // Out of its envelope, a body can have characters that SQS refuses.
      const body = event.raw !== '' && isSqsText(event.raw) ? event.raw : message.body;
      return toParked(settings, { ...event, messageId: event.id, body }, error.message);
    }
  });
}

/** Its key is its own, so that it holds up no other message. */
export function toParked(
  { name }: SourceSettings,
  { messageId, body, attributes, type = '' }: SourceMessage & { readonly type?: string },
  why: string,
): Prepared {
  const id = digest(`${name} ${messageId}`);
  const reason = `the source ${name} cannot send it: ${why}`.slice(0, REASON_LENGTH);
  const ours = {
    type: { type: 'String', value: /^[ -~]{1,256}$/.test(type) ? type : 'Unknown' },
    [PROBLEM_ATTRIBUTE]: { type: 'String', value: [...reason].filter(isSqsText).join('') },
  };
  const theirs = Object.entries(usersOwn(attributes)).filter(([, { value }]) => value !== '' && isSqsText(value));
  const all = { ...Object.fromEntries(theirs.slice(0, LIMITS.attributes)), ...ours };
  const fits = messageBytes({ body, attributes: all }) <= AWS_LIMITS.queueMessageBytes;
  return { body, group: `unkeyed-${id.slice(0, 12)}`, deduplicationId: id, attributes: fits ? all : ours };
}

function eventsOf({ isFromTopic }: SourceSettings, message: SourceMessage): SourceEvent[] {
  const envelope = isFromTopic ? parseJson(message.body) : undefined;
  const isWrapped = isSnsEnvelope(envelope);
  const { body: raw, attributes } = isWrapped ? openSnsEnvelope(envelope) : message;
  const body = parseJson(raw);
  const fields = isRecord(body) ? body : {};
  // S3 sends this when its notifications are set up.
  if (fields.Event === 's3:TestEvent') return [];
  const { Records: records } = fields;
  if (Array.isArray(records) && records.length > 0 && records.every(isS3Record))
    return records.map((record) => s3Event(record, attributes));
  // The id from furthest back is the same in the most copies: EventBridge and SNS can each deliver an event twice.
  const ids = ['detail-type' in fields && fields.id, isWrapped && envelope.MessageId];
  const id = ids.find((one): one is string => typeof one === 'string' && one !== '') ?? message.messageId;
  return [{ raw, body, attributes, id, type: typeOf(attributes, () => body) }];
}

const isS3Record = (record: unknown) => isRecord(record) && record.eventSource === 'aws:s3';

function s3Event(record: Record<string, unknown>, attributes: Attributes): SourceEvent {
  const [bucket, object] = ['bucket', 'object'].map((name) => valueAt(record, ['s3', name]));
  const key = valueAt(object, ['key']);
  // A repeated notification has the same sequencer. Events that have none are told apart by their time.
  const when = valueAt(object, ['sequencer']) ?? record.eventTime;
  return {
    ...{ raw: toJson(record), body: record, attributes },
    id: digest(toJson([valueAt(bucket, ['name']), key, valueAt(object, ['versionId']), record.eventName, when])),
    type: typeof record.eventName === 'string' ? record.eventName : '',
    objectKey: typeof key === 'string' ? unescape(key.replaceAll('+', ' ')) : undefined,
  };
}

/** Throws InvalidMessage. */
function toCommand(settings: SourceSettings, event: SourceEvent): Prepared {
  const key = read('key', settings.key, event);
  // Two sources may each make a command of their own type from one event, and neither is then a repeat of the other.
  const givenId = settings.type === undefined ? event.id : `${event.id}/${settings.type}`;
  const id = settings.id === undefined ? givenId : read('id', settings.id, event);
  const type = settings.type ?? event.type;
  if (!type) throw new InvalidMessage('it has no type; give the source a "type", or the message a "type" attribute');
  const command = prepare({ type, key, id, raw: event.raw }, 'command');
  const attributes = { ...usersOwn(event.attributes), ...command.attributes };
  if (Object.keys(attributes).length > AWS_LIMITS.attributes)
    throw new InvalidMessage(`it has too many attributes; ${LIMITS.attributes} always fit beside Laneway's own`);
  return { ...command, attributes };
}

/** Whoever can write to a source may choose a command's key and body, but may not speak as Laneway. */
function usersOwn({ [META_ATTRIBUTE]: _meta, type: _type, ...others }: Attributes): Attributes {
  return others;
}

function valueAt(root: unknown, steps: readonly (string | number)[]): unknown {
  const step = (value: unknown, name: string | number): unknown =>
    Array.isArray(value) ? value[Number(name)] : isRecord(value) ? own(value, String(name)) : undefined;
  return steps.reduce(step, root);
}

/** Throws InvalidMessage unless the field holds text or a whole number. */
function read(what: 'key' | 'id', field: MessageField, { raw, body, attributes, objectKey }: SourceEvent): string {
  if (typeof field !== 'string') {
    const attribute = own(attributes, field.attribute);
    return attribute && !isBinary(attribute) ? attribute.value : lacks(what, `the attribute ${field.attribute}`, body);
  }
  const steps = parsePath(field) ?? [];
  if (objectKey !== undefined && steps.join('.') === S3_KEY) return objectKey;
  const value = valueAt(body, steps);
  if (typeof value === 'string' && value !== '') return value;
  if (Number.isSafeInteger(value)) return String(value);
  return (typeof value === 'number' && digitsAt(raw, steps)) || lacks(what, field, body);
}

/** A long number as it is written. Parsing rounds it, which would give neighbouring ids one key. */
function digitsAt(raw: string, steps: (string | number)[]): string | undefined {
  try {
    const root = parseTree(raw);
    const node = root && findNodeAtLocation(root, steps);
    return /^-?\d+$/.exec(node ? raw.slice(node.offset, node.offset + node.length) : '')?.[0];
  } catch {
    // The parser recurses, so a body that is nested without end overflows its stack.
    return undefined;
  }
}

function lacks(what: string, where: string, body: unknown): never {
  if (isSnsEnvelope(body))
    throw new InvalidMessage(
      "it is still in SNS's envelope; turn on raw delivery for the queue's subscription, or make the topic the source",
    );
  const found = body === undefined && !where.startsWith('the attribute') ? ', and its body is not JSON' : '';
  throw new InvalidMessage(
    `it has no ${what} (text or a whole number) in ${where}${found}; if it matters, send it with \`laneway send\`, then discard it`,
  );
}
