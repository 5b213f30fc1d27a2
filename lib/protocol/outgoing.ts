import { brand } from './brand';
import { checkDeclaredBody, type CheckedBody, type MessageKind, type Messages } from './declarations';
import { META_ATTRIBUTE, metaAttribute, readMeta, type Meta } from './entry';
import { toExactJson } from './exact-json';
import { own, parseJson } from './json';
import { toSqsId } from './key';
import { AWS_LIMITS, LIMITS } from './limits';
import { FORBIDDEN_CHARACTER, messageBytes, type Attribute, type Attributes, type Cause } from './message';

export type AttributeValues = Readonly<Record<string, string | number | Uint8Array>>;

/** A command or event as its sender gives it. */
export interface Draft {
  readonly type: string;
  readonly key: string;
  readonly id: string;
  readonly formerIds?: readonly string[];
  readonly laterId?: string;
  readonly branch?: string;
  readonly senders?: string;
  readonly unshiftedStem?: string;
  readonly body?: unknown;
  /** The body as text, sent untouched, in place of `body`. */
  readonly raw?: string;
  readonly attributes?: AttributeValues;
  readonly traceHeader?: string;
  readonly reply?: true;
  readonly copy?: string;
  readonly cause?: Cause;
  readonly causeSentAt?: number;
  readonly delayedMs?: number;
  readonly excusedMs?: number;
  readonly repeatMs?: number;
  readonly depth?: number;
  /** @default the id, as SQS can carry it */
  readonly deduplicationId?: string;
}

/** The same, as SQS and SNS take it. */
export interface Prepared {
  readonly body: string;
  readonly group: string;
  readonly deduplicationId: string;
  readonly attributes: Attributes;
  readonly traceHeader?: string;
  /** Its id was made up for this sending, and nobody has a reason to send it again: see lib/messaging/packing.ts. */
  readonly isUnrepeatable?: boolean;
}

/** A message that cannot be sent as it is. */
export class InvalidMessage extends Error {
  override readonly name = 'InvalidMessage';

  static {
    brand(this, 'InvalidMessage');
  }
}

const ATTRIBUTE_NAME = /^(?!aws\.|amazon\.|\.)(?!.*\.\.)[\w.-]{0,255}[\w-]$/i;

/** Checks a message against every limit, so that it can fail no batch. Throws InvalidMessage. */
export function prepare(draft: Draft, kind: 'command' | 'event'): Prepared {
  const { type, key, id, formerIds, reply, copy, cause, causeSentAt, delayedMs, excusedMs, depth, traceHeader } = draft;
  checkName('type', type, LIMITS.typeBytes);
  checkName('key', key, LIMITS.keyBytes);
  checkName('id', id, LIMITS.idBytes);
  checkText('the type', type);
  const body = bodyOf(draft);
  const [group, deduplicationId] = [toSqsId(key), draft.deduplicationId ?? toSqsId(id)];
  const meta = {
    key: group === key ? undefined : key,
    id: deduplicationId === id ? undefined : id,
    formerIds,
    laterId: draft.laterId,
    branch: draft.branch,
    senders: draft.senders,
    unshiftedStem: draft.unshiftedStem,
    reply,
    copy,
    cause,
    causeSentAt,
    delayedMs,
    excusedMs,
    repeatMs: draft.repeatMs,
    depth,
  };
  const attributes = {
    ...(draft.attributes && userAttributes(draft.attributes)),
    type: { type: 'String', value: type },
    ...((meta.key ?? meta.id ?? reply ?? cause) && metaAttribute(meta)),
  };
  const bytes = messageBytes({ body, attributes });
  const most = kind === 'event' ? AWS_LIMITS.topicMessageBytes : AWS_LIMITS.queueMessageBytes;
  if (bytes > most) {
    throw new InvalidMessage(
      `the ${kind} is ${bytes} bytes, and AWS takes ${most}; store the bulk and send a reference`,
    );
  }
  return { body, group, deduplicationId, attributes, traceHeader };
}

/** A handler's prepared message, with what only the end of its call has shown. */
export function withMeta(prepared: Prepared, changes: Meta): Prepared {
  const { attributes } = prepared;
  return { ...prepared, attributes: { ...attributes, ...metaAttribute({ ...readMeta(attributes), ...changes }) } };
}

const CALLS = { command: 'send or request', event: 'publish', query: 'query' };

/**
 * Throws InvalidMessage if a message's kind or body does not fit its declaration. Where the schema is asynchronous, it returns a promise
 * that rejects instead.
 */
export function checkOutgoingBody(
  messages: Messages | undefined,
  kind: MessageKind,
  type: string,
  raw: string,
): Promise<void> | undefined {
  const declared = (own(messages ?? {}, type)?.kind ?? kind) as MessageKind;
  if (declared !== kind) throw new InvalidMessage(`${type} is declared with ${declared}(); use ${CALLS[declared]}`);
  const refuse = (checked: CheckedBody | undefined): undefined => {
    if (checked?.problem) throw new InvalidMessage(checked.problem);
  };
  const checked = checkDeclaredBody(messages, type, raw);
  return checked && 'then' in checked ? checked.then(refuse) : refuse(checked);
}

function bodyOf({ raw, body = {} }: Draft): string {
  if (typeof raw === 'string') return checkText('the body', raw);
  if (raw !== undefined)
    throw new InvalidMessage(`raw is of type ${typeof raw}; give the body as text, or leave raw out`);
  try {
    return toExactJson(body, 'body', true);
  } catch (cause) {
    throw new InvalidMessage((cause as Error).message, { cause });
  }
}

/** Throws InvalidMessage unless this is text of a length that is allowed. */
export function checkName(what: string, value: unknown, mostBytes: number): void {
  if (typeof value !== 'string' || value === '') {
    throw new InvalidMessage(`the ${what} is ${value === '' ? 'empty' : `of type ${typeof value}`}; give it some text`);
  }
  const bytes = Buffer.byteLength(value);
  if (bytes > mostBytes) throw new InvalidMessage(`the ${what} is ${bytes} bytes long; shorten it to ${mostBytes}`);
}

/** Throws InvalidMessage unless SQS accepts this as a body or an attribute's value. */
export function checkText(what: string, text: string): string {
  if (text === '') throw new InvalidMessage(`${what} is empty, which SQS refuses; give it some text`);
  const code = FORBIDDEN_CHARACTER.exec(text)?.[0].charCodeAt(0);
  if (code === undefined) return text;
  const name = `U+${code.toString(16).toUpperCase().padStart(4, '0')}`;
  throw new InvalidMessage(
    `${what} has the character ${name}, which SQS refuses; remove it, or escape it as JSON does`,
  );
}

function userAttributes(values: AttributeValues): Attributes {
  // A handler that passes its command's attributes on has "type" among them.
  const entries = Object.entries(values).filter(([name]) => name !== 'type');
  if (entries.length > LIMITS.attributes) {
    throw new InvalidMessage(
      `there are ${entries.length} attributes; ${LIMITS.attributes} fit, so move some to the body`,
    );
  }
  return Object.fromEntries(entries.map(([name, value]) => [name, attributeOf(name, value)]));
}

const fitsSqs = (number: number) => number === 0 || (Math.abs(number) >= 1e-128 && Math.abs(number) <= 1e126);

function attributeOf(name: string, value: AttributeValues[string]): Attribute {
  if (name === META_ATTRIBUTE || !ATTRIBUTE_NAME.test(name)) {
    throw new InvalidMessage(
      `"${name}" cannot name an attribute; choose another name, of letters, digits, "_", "-", "."`,
    );
  }
  const what = `the attribute "${name}"`;
  if (typeof value === 'string') return { type: 'String', value: checkText(what, value) };
  if (typeof value === 'number' && fitsSqs(value)) return { type: 'Number', value: String(value) };
  if (ArrayBuffer.isView(value))
    return { type: 'Binary', value: checkText(what, Buffer.from(value).toString('base64')) };
  throw new InvalidMessage(`${what} must be a string, bytes, or a number that SQS takes: 0, or from 1e-128 to 1e126`);
}

/** What `prepare` was given. */
export function readPrepared({ body, group, deduplicationId, attributes }: Prepared) {
  const meta = readMeta(attributes) ?? {};
  return {
    id: meta.id ?? deduplicationId,
    type: attributes.type?.value ?? '',
    key: meta.key ?? group,
    ...readBody(body),
  };
}

/** A body as its sender gave it: with the text too, where the parsed value would not give that back. */
export function readBody(raw: string) {
  const body = parseJson(raw);
  return { body, ...(JSON.stringify(body) !== raw && { raw }) };
}
