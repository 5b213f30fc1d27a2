import { checkOptionNames } from '../../config/options';
import { suggest } from '../../config/suggest';
import { forwardEffect, resultEffect, withdrawnResult, type Effect } from '../../protocol/effects';
import { toExactJson } from '../../protocol/exact-json';
import { own, parseJson } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { isBinary, type Message } from '../../protocol/message';
import { checkOutgoingBody, InvalidMessage, prepare, type AttributeValues } from '../../protocol/outgoing';
import { NonRetryableError } from '../errors';
import type { Command, Context, EmitOptions, HandlingOptions } from '../options';
import { rejectionReason } from '../retry/thrown';
import { SentIds } from './sent-ids';

/** One call of a handler. */
export interface Invocation {
  readonly message: Message;
  /** The body, where its schema has produced one. */
  readonly checked?: { readonly value: unknown };
  readonly attempt: number;
  /** The error of its last attempt, if `onExhausted` is to run in place of the handler. */
  readonly exhaustedBy?: Error;
  /** JSON. The handler gets a copy of its own, so one that fails leaves no trace. */
  readonly state: string | undefined;
  /** What the handler sees as `ctx.epoch`. */
  readonly fencingToken: number;
  signal(): AbortSignal;
  /** Where it may forward to, if that is known. */
  endpoints?(): readonly string[];
}

export type Outcome =
  | {
      readonly kind: 'handled';
      readonly state: string | undefined;
      readonly effects: Effect[];
    }
  | { readonly kind: 'rejected'; readonly reason: string }
  | { readonly kind: 'failed'; readonly error: unknown };

/** Calls the handler at once, and collects what it did. It never rejects. */
export async function invoke(options: HandlingOptions, invocation: Invocation): Promise<Outcome> {
  const ctx = new HandlerContext(options, invocation);
  try {
    const { exhaustedBy } = invocation;
    if (exhaustedBy) return ctx.finish(await options.onExhausted?.(commandOf(invocation), exhaustedBy, ctx));
    const handler = own(options.handlers, invocation.message.type);
    if (!handler) throw new NonRetryableError('NoHandler', `there is no handler for "${invocation.message.type}"`);
    return ctx.finish(await handler.call(options.handlers, commandOf(invocation), ctx));
  } catch (error) {
    const reason = rejectionReason(error);
    return reason === undefined ? { kind: 'failed', error } : { kind: 'rejected', reason };
  }
}

function commandOf({ message, checked, attempt }: Invocation): Command {
  const { id, type, key, raw, sentAt, cause, traceHeader } = message;
  const entries = Object.entries(message.attributes ?? {});
  const attributes = Object.fromEntries(
    entries.map(([name, a]) => [name, isBinary(a) ? Buffer.from(a.value, 'base64') : a.value]),
  );
  const attributeTypes = Object.fromEntries(entries.map(([name, attribute]) => [name, attribute.type]));
  const body = checked ? checked.value : parseJson(raw);
  return { id, type, key, body, raw, attributes, attributeTypes, sentAt, attempt, cause, traceHeader };
}

const EMIT_OPTIONS = { send: ['attributes', 'raw'], publish: ['key', 'attributes', 'raw'] };
const TRACE_ATTRIBUTES = ['traceparent', 'tracestate'];

/** A handler's `ctx`. Its functions are bound, so that it can be taken apart. */
class HandlerContext implements Context {
  readonly #options: HandlingOptions;
  readonly #invocation: Invocation;
  readonly #effects: Effect[] = [];
  readonly #ids: SentIds;
  #state?: { value: unknown };
  #finished = false;

  constructor(options: HandlingOptions, invocation: Invocation) {
    this.#options = options;
    this.#invocation = invocation;
    this.#ids = new SentIds(invocation.message, !!options.aggregate);
  }

  get state(): unknown {
    const stored = this.#invocation.state;
    return (this.#state ??= { value: stored === undefined ? undefined : JSON.parse(stored) }).value;
  }

  set state(value: unknown) {
    if (!this.#options.aggregate) {
      throw new NonRetryableError(
        'NoAggregate',
        "ctx.state would be lost, since the node has no aggregate; add aggregate: { name: '...' }",
      );
    }
    this.#state = { value };
  }

  get signal(): AbortSignal {
    return this.#invocation.signal();
  }

  get epoch(): number {
    return this.#invocation.fencingToken;
  }

  readonly publish: Context['publish'] = (type, body, options) =>
    this.#emit('publish', type, options?.key ?? this.#invocation.message.key, body, options);

  readonly send: Context['send'] = (type, key, body, options) => this.#emit('send', type, key, body, options);

  readonly forward: Context['forward'] = (endpoint) => {
    const { message, endpoints } = this.#invocation;
    const known = endpoints?.() ?? [endpoint];
    if (!known.includes(endpoint)) {
      throw new NonRetryableError(
        'BadForward',
        `cannot forward to "${endpoint}", which is not an endpoint; ${suggest(endpoint, known)}`,
      );
    }
    if ((message.forwards ?? 0) >= LIMITS.forwards) {
      throw new NonRetryableError(
        'BadForward',
        `it has been forwarded ${LIMITS.forwards} times; look for handlers that forward in a circle`,
      );
    }
    this.#add(forwardEffect(message, endpoint, this.#ids.next('forward', endpoint)));
  };

  finish(value: unknown): Outcome {
    this.#finished = true;
    const { message, state: before } = this.#invocation;
    const effects = this.#effects;
    const state = this.#state ? this.#storable(this.#state.value) : before;
    if (effects.some(({ kind }) => kind === 'forward')) {
      effects.push(...withdrawnResult(message));
    } else if (message.reply) {
      const json = value === undefined ? undefined : storable(value, 'the result', LIMITS.resultBytes, true);
      effects.push(
        resultEffect(message, { status: 'handled', value: json && parseJson(json) }, !!this.#options.aggregate),
      );
    }
    return { kind: 'handled', state, effects };
  }

  #storable(state: unknown): string | undefined {
    if (state === undefined) return undefined;
    return storable(state, 'ctx.state', this.#options.aggregate?.save ? Infinity : LIMITS.stateBytes, false);
  }

  #add(effect: Effect): void {
    if (this.#finished)
      throw new Error('the handler has returned, so this cannot be sent; await the work that sends it');
    this.#effects.push(effect);
  }

  #emit(kind: 'send' | 'publish', type: string, key: string, body: unknown, options?: EmitOptions): void {
    const { message } = this.#invocation;
    checkOptionNames(`ctx.${kind}`, options, EMIT_OPTIONS[kind], InvalidMessage);
    const cause = { id: message.id, type: message.type, key: message.key };
    const attributes = withTrace(message, options?.attributes);
    const origin = {
      cause,
      // With no aggregate, this may itself be a late copy, and an earlier one has then sent the same before it.
      causeSentAt: (this.#options.aggregate ? undefined : message.causeSentAt) ?? message.sentAt,
      depth: (message.depth ?? 0) + 1,
      traceHeader: message.traceHeader,
    };
    const draft = { type, key, body, raw: options?.raw, id: this.#ids.next(kind, type, key), attributes, ...origin };
    const prepared = prepare(draft, kind === 'send' ? 'command' : 'event');
    // A schema that answers later is left to the receiver, since `send` and `publish` return at once.
    checkOutgoingBody(this.#options.messages, type, prepared.body)?.catch(() => undefined);
    this.#add({ kind, message: prepared });
  }
}

function withTrace({ attributes = {} }: Message, given: AttributeValues = {}): AttributeValues {
  const room = Math.max(0, LIMITS.attributes - Object.keys(given).length);
  const trace = Object.entries(attributes).filter(([name]) => TRACE_ATTRIBUTES.includes(name));
  return { ...Object.fromEntries(trace.slice(0, room).map(([name, { value }]) => [name, value])), ...given };
}

function storable(value: unknown, what: string, mostBytes: number, lenient: boolean): string {
  let json: string;
  try {
    json = toExactJson(value, what, lenient);
  } catch (error) {
    throw new NonRetryableError('Unstorable', (error as Error).message);
  }
  const bytes = json.length * 3 > mostBytes ? Buffer.byteLength(json) : 0;
  if (bytes <= mostBytes) return json;
  throw new NonRetryableError(
    'Unstorable',
    `${what} is too large: ${bytes} bytes, and ${mostBytes} fit; keep the bulk elsewhere`,
  );
}
