import { checkOptionNames } from '../../config/options';
import { HandlerSpan, withTrace } from '../../platform/telemetry/tracing';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { checkDelay, DELAY_OPTIONS, delayed, dueAtAfter, toTimedCommand } from '../../protocol/delays';
import { forwardEffect, resultEffect, withdrawnResult, type Effect } from '../../protocol/effects';
import { toExactJson } from '../../protocol/exact-json';
import { own, parseJson } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { isBinary, type Message, type QueryMessage } from '../../protocol/message';
import {
  checkName,
  checkOutgoingBody,
  InvalidMessage,
  prepare,
  withMeta,
  type Draft,
  type Prepared,
} from '../../protocol/outgoing';
import { asForwarding } from '../../protocol/senders';
import { dueAtOf } from '../../protocol/timers';
import { checkRoomFor, slotFor, withTimers, type TimerChanges } from '../../timers/named';
import { checkSchedule, SCHEDULE_OPTIONS } from '../../timers/schedule';
import { NonRetryableError } from '../errors';
import type { Command, Context, EmitOptions, HandlingOptions, Query, Settings } from '../options';
import { describeThrown, rejectionReason } from '../retry/thrown';
import { checkArrival, checkForward } from './bad-forwards';
import { throughMiddleware } from './middleware';
import { SentIds, type Memory, type SentId } from './sent-ids';

export type HandlerSettings = HandlingOptions & Pick<Settings, 'aggregateName' | 'hasOwnStore' | 'endpoint'>;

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
  /** As the commands before this one have left it. */
  readonly book: Bookkeeping;
  /** The wall clock. */
  now(): number;
  /** Undefined on a node with no aggregate. */
  readonly memory: Memory | undefined;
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
      /** The named timers that it has set and cancelled. */
      readonly timers: TimerChanges;
      /** For a command that has been forwarded here: a short hash of the receiver of each send. */
      readonly sentTo?: readonly string[];
    }
  | { readonly kind: 'rejected'; readonly reason: string }
  | { readonly kind: 'failed'; readonly error: unknown };

/** Calls the handler at once, and collects what it did. It never rejects. */
export async function invoke(options: HandlerSettings, invocation: Invocation): Promise<Outcome> {
  const span = HandlerSpan.start(invocation.message, options.endpoint, invocation.attempt);
  const ctx = new HandlerContext(options, invocation, span);
  try {
    const call = () => callHandler(options, invocation, ctx);
    const outcome = ctx.finish(await (span ? span.run(call) : call()));
    span?.end('handled');
    return outcome;
  } catch (error) {
    const reason = rejectionReason(error);
    span?.end(reason === undefined ? 'failed' : 'rejected', describeThrown(error).name);
    return reason === undefined ? { kind: 'failed', error } : { kind: 'rejected', reason };
  }
}

function callHandler(options: HandlerSettings, invocation: Invocation, ctx: Context): unknown {
  const { exhaustedBy, message } = invocation;
  checkArrival(message, options.endpoint);
  const handler = own(options.handlers, message.type);
  if (!handler && !exhaustedBy) throw new NonRetryableError('NoHandler', `there is no handler for "${message.type}"`);
  const command = commandOf(invocation);
  const call = (): unknown =>
    exhaustedBy ? options.onExhausted?.(command, exhaustedBy, ctx) : handler?.call(options.handlers, command, ctx);
  return options.middleware ? throughMiddleware(options.middleware, command, ctx, call) : call();
}

/** What the handlers of commands and of queries alike are given. */
export function requestOf(message: Message | QueryMessage, checked: Invocation['checked']): Query {
  const { id, type, key, raw, sentAt, traceHeader } = message;
  const entries = Object.entries(message.attributes ?? {});
  const attributes = Object.fromEntries(
    entries.map(([name, a]) => [name, isBinary(a) ? Buffer.from(a.value, 'base64') : a.value]),
  );
  const attributeTypes = Object.fromEntries(entries.map(([name, attribute]) => [name, attribute.type]));
  const body = checked ? checked.value : parseJson(raw);
  return { id, type, key, body, raw, attributes, attributeTypes, sentAt, traceHeader };
}

function commandOf({ message, checked, attempt }: Invocation): Command {
  const { cause, tick } = message;
  const command = Object.assign(requestOf(message, checked), { attempt, cause });
  return tick ? { ...command, timer: { name: tick.name, dueAt: dueAtOf(tick.token) } } : command;
}

const EMIT_OPTIONS = {
  send: ['attributes', 'raw', ...DELAY_OPTIONS],
  publish: ['key', 'attributes', 'raw'],
  schedule: [...SCHEDULE_OPTIONS, 'attributes', 'raw'],
};

/** A command that waits this long begins a new chain of sends, so that a handler may poll without seeming to loop. */
const NEW_CHAIN_AFTER_MS = 500;

/** A handler's `ctx`. Its functions are bound, so that it can be taken apart. */
class HandlerContext implements Context {
  readonly #options: HandlerSettings;
  readonly #invocation: Invocation;
  readonly #span: HandlerSpan | undefined;
  readonly #effects: Effect[] = [];
  /** Each send as it goes out if the call also forwards its command, which it may do last. */
  readonly #ifForwarded = new Map<Effect, () => Effect>();
  readonly #timers: TimerChanges = new Map();
  readonly #ids: SentIds;
  #timersSet = 0;
  #state?: { value: unknown };
  #finished = false;

  constructor(options: HandlerSettings, invocation: Invocation, span: HandlerSpan | undefined) {
    this.#span = span;
    this.#options = options;
    this.#invocation = invocation;
    this.#ids = new SentIds(invocation.message, options.endpoint, invocation.memory);
  }

  get state(): unknown {
    const stored = this.#invocation.state;
    return (this.#state ??= { value: stored === undefined ? undefined : JSON.parse(stored) }).value;
  }

  set state(value: unknown) {
    this.#needAggregate('ctx.state would be lost');
    this.#state = { value };
  }

  get signal(): AbortSignal {
    return this.#invocation.signal();
  }

  get epoch(): number {
    return this.#invocation.fencingToken;
  }

  readonly publish: Context['publish'] = (type, body, options) => {
    // A client's `publish` takes the key second, and whoever does the same here would only be told of an unknown option.
    const call = typeof body === 'string' ? 'ctx.publish(type, body, { key })' : 'ctx.publish';
    checkOptionNames(call, options, EMIT_OPTIONS.publish, InvalidMessage);
    const key = options?.key ?? this.#invocation.message.key;
    const draft = this.#draft(this.#ids.next('publish', type, key), type, key, body, options);
    this.#emit(draft, 'event');
  };

  readonly send: Context['send'] = (type, key, body, options) => {
    checkOptionNames('ctx.send', options, EMIT_OPTIONS.send, InvalidMessage);
    const now = this.#invocation.now();
    const delay = checkDelay(options ?? {}, now);
    const draft = this.#draft(this.#ids.next('send', type, key), type, key, body, options);
    if (!delay) return this.#emit(draft, 'command');
    const { prepared, slot } = this.#prepareFor(dueAtAfter(delay, now), draft);
    this.#addSend(draft, prepared, (command) => ({ kind: 'send', message: delayed(command, slot, this.#ids.sending) }));
  };

  readonly schedule: Context['schedule'] = (name, type, body, options) => {
    const aggregate = this.#checkTimer(name);
    checkOptionNames('ctx.schedule', options, EMIT_OPTIONS.schedule, InvalidMessage);
    const { message, book, now } = this.#invocation;
    const { dueAt, repeat } = checkSchedule(options ?? {}, now());
    checkRoomFor(name, withTimers(book, this.#timers));
    const draft = this.#draft(this.#ids.next('schedule', name), type, message.key, body, options);
    // A repeating timer never ends, so its ticks are no part of the trace or the chain of sends that has set it.
    const apart = repeat && { attributes: options.attributes, traceHeader: undefined, depth: undefined };
    const { prepared, slot: token } = this.#prepareFor(dueAt, { ...draft, ...apart });
    const { endpoint, hasOwnStore: isOwn } = this.#options;
    this.#timers.set(name, toTimedCommand(prepared, { name, token, aggregate, isOwn, endpoint, repeat }));
  };

  readonly cancel: Context['cancel'] = (name) => {
    this.#checkTimer(name);
    this.#timers.set(name, undefined);
  };

  readonly forward: Context['forward'] = (endpoint) => {
    const { message, endpoints } = this.#invocation;
    checkForward(message, this.#options.endpoint, endpoint, endpoints?.() ?? [endpoint]);
    this.#add(forwardEffect(message, this.#options.endpoint, endpoint, this.#ids.forward(endpoint)));
  };

  finish(value: unknown): Outcome {
    this.#finished = true;
    const { message, state: before } = this.#invocation;
    const forwards = this.#effects.filter(({ kind }) => kind === 'forward');
    const made =
      forwards.length > 0 ? this.#effects.map((one) => this.#ifForwarded.get(one)?.() ?? one) : this.#effects;
    const state = this.#state ? this.#storable(this.#state.value) : before;
    const effects = this.#ids.withJourney(made, { isUnchanged: state === before && this.#timers.size === 0 });
    if (forwards.length > 0) {
      effects.push(...withdrawnResult(message));
      for (const [name, timer] of this.#timers)
        if (timer?.senders) this.#timers.set(name, { ...timer, senders: asForwarding(timer.senders) });
    } else if (message.reply) {
      effects.push(
        resultEffect(
          message,
          { status: 'handled', value: resultValue(value, this.#options) },
          !!this.#options.aggregate,
        ),
      );
    }
    const sentTo = message.forwards ? this.#ids.sentTo : undefined;
    return { kind: 'handled', state, effects, timers: this.#timers, sentTo };
  }

  #storable(state: unknown): string | undefined {
    if (state === undefined) return undefined;
    return storable(state, 'ctx.state', this.#options.aggregate?.save ? Infinity : LIMITS.stateBytes, false);
  }

  /** Returns the aggregate's name. */
  #needAggregate(trouble: string): string {
    const { aggregateName } = this.#options;
    if (aggregateName !== undefined) return aggregateName;
    throw new NonRetryableError(
      'NoAggregate',
      `${trouble}, since the node has no aggregate; add aggregate: { name: '...' }`,
    );
  }

  /** Returns the name of the aggregate that keeps the timer. */
  #checkTimer(name: string): string {
    this.#checkRunning();
    checkName("timer's name", name, LIMITS.timerNameBytes);
    return this.#needAggregate(`the timer "${name}" cannot be kept`);
  }

  #checkRunning(): void {
    if (this.#finished)
      throw new Error('the handler has returned, so this cannot be sent; await the work that sends it');
  }

  #add(effect: Effect): void {
    this.#checkRunning();
    this.#effects.push(effect);
  }

  /** Sends or publishes with no delay. */
  #emit(draft: Draft, kind: 'command' | 'event'): void {
    const prepared = this.#prepare({ ...draft, deduplicationId: this.#ids.deduplicationId(draft.id, kind) }, kind);
    this.#addSend(draft, prepared, (message) => ({ kind: kind === 'event' ? 'publish' : 'send', message }));
  }

  #addSend({ senders }: Draft, prepared: Prepared, toEffect: (prepared: Prepared) => Effect): void {
    const effect = toEffect(prepared);
    this.#add(effect);
    if (senders) this.#ifForwarded.set(effect, () => toEffect(withMeta(prepared, { senders: asForwarding(senders) })));
  }

  #draft(ids: SentId, type: string, key: string, body: unknown, options?: EmitOptions): Draft {
    const { message, now } = this.#invocation;
    return {
      ...{ ...ids, type, key, body, raw: options?.raw },
      attributes: withTrace(message, this.#span, options?.attributes),
      cause: { id: message.id, type: message.type, key: message.key },
      ...this.#ids.causeTimes(now()),
      repeatMs: this.#ids.repeatMs,
      depth: (message.depth ?? 0) + 1,
      traceHeader: message.traceHeader,
    };
  }

  #prepare(draft: Draft, kind: 'command' | 'event'): Prepared {
    const prepared = prepare(draft, kind);
    // A schema that answers later is left to the receiver, since `send` and `publish` return at once.
    checkOutgoingBody(this.#options.messages, kind, draft.type, prepared.body)?.catch(() => undefined);
    return prepared;
  }

  /** Prepares a command that is to wait for a time, and gives it a slot. */
  #prepareFor(dueAt: number, draft: Draft): { prepared: Prepared; slot: string } {
    const { message, now } = this.#invocation;
    const depth = dueAt - now() < NEW_CHAIN_AFTER_MS ? draft.depth : undefined;
    return {
      prepared: this.#prepare({ ...draft, depth }, 'command'),
      slot: slotFor(dueAt, message, ++this.#timersSet, draft.id),
    };
  }
}

/** A handler's value as its caller will get it. Throws NonRetryableError if it cannot be stored. */
export function resultValue(value: unknown, { aggregate }: HandlingOptions): unknown {
  if (value === undefined) return undefined;
  return parseJson(storable(value, 'the result', aggregate?.save ? Infinity : LIMITS.resultBytes, true));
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
