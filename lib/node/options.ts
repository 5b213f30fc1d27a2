import type {
  BodyAnd,
  InputOf,
  Messages,
  MustBe,
  OutputOf,
  TypeIn,
  Unchecked,
  ValueOf,
} from '../protocol/declarations';
import type { DelayOptions } from '../protocol/delays';
import type { Cause } from '../protocol/message';
import type { AttributeValues } from '../protocol/outgoing';
import type { Store } from '../routing/same-store';
import type { BuiltInAggregate, OwnAggregate } from '../state/aggregate';
import type { Schedule } from '../timers/schedule';
import { UNNAMED_STORE } from '../protocol/routing-table';
import { DEFAULT_ID_WINDOW_MS } from '../protocol/timing';
import type { RetryOptions } from './retry/attempts';

export interface Command<Body = Unchecked> {
  readonly id: string;
  readonly type: string;
  readonly key: string;
  /** The parsed JSON, or undefined if `raw` is not JSON. */
  readonly body: Body;
  /** The body as it was sent. */
  readonly raw: string;
  /** The sender's attributes: bytes for Binary ones, and text for the others, so that numbers keep every digit. */
  readonly attributes: Readonly<Record<string, string | Uint8Array>>;
  /** The SQS data type of each. */
  readonly attributeTypes: Readonly<Record<string, string>>;
  /** When the entry queue accepted it, in milliseconds since 1970. */
  readonly sentAt: number;
  /** From 1. */
  readonly attempt: number;
  /** The command whose handler sent this one, if any did. */
  readonly cause?: Cause;
  /** The sender's X-Ray trace header. */
  readonly traceHeader?: string;
  /** For the command of a named timer: its name, and when it was due, in milliseconds since 1970. */
  readonly timer?: { readonly name: string; readonly dueAt: number };
}

export interface EmitOptions {
  /** At most eight. @default the command's own `traceparent` and `tracestate`, where there is room */
  readonly attributes?: AttributeValues;
  /** The body as text, sent untouched in place of `body`. @default the body, as JSON */
  readonly raw?: string;
}

export interface Context<State = Unchecked, M extends Messages = Messages> {
  /** The aggregate's state, undefined at first. Assign to it or change it in place. It is kept only on success. */
  state: State | undefined;
  /** Publishes an event once the command has committed. `key` defaults to the command's. */
  publish<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'event'>,
    ...rest: BodyAnd<M[T], EmitOptions & { readonly key?: string }>
  ): void;
  /** Sends a command once this one has committed, or later with `afterMs` or `at`. */
  send<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'command'>,
    key: string,
    ...rest: BodyAnd<M[T], EmitOptions & DelayOptions>
  ): void;
  /**
   * Sets a timer that sends a command to this key, in place of any timer of that name. It commits with the state.
   * @example ctx.schedule('payment', 'Expire', {}, { afterMs: 900_000 })
   */
  schedule<T extends TypeIn<M>>(
    name: string,
    type: T & MustBe<M[T], 'command'>,
    body: InputOf<M[T]> | undefined,
    when: Schedule & EmitOptions,
  ): void;
  /** Cancels the timer of that name, if there is one. Its command does not run, even if it is already queued. */
  cancel(name: string): void;
  /** Passes the command on to another endpoint, which then gives its result. */
  forward(endpoint: string): void;
  /** Aborts when the handler times out, or the node can no longer be sure of its lane. */
  readonly signal: AbortSignal;
  /** Rises whenever the key changes node, and never falls: a fencing token for other stores. */
  readonly epoch: number;
}

export type Handlers<M extends Messages = Messages, State = Unchecked> = {
  readonly [T in TypeIn<M>]?: ((
    command: Command<OutputOf<M[T]>>,
    ctx: Context<State, M>,
  ) => ValueOf<M[T]> | Promise<ValueOf<M[T]>>) &
    MustBe<M[T], 'command' | 'event'>;
};

export type Query<Body = Unchecked> = Omit<Command<Body>, 'attempt' | 'cause' | 'timer'>;

export type DeepReadonly<T> = unknown extends T
  ? T
  : T extends string | number | boolean
    ? T
    : { readonly [Field in keyof T]: DeepReadonly<T[Field]> };

/** What a query's handler gets. It has no way to change the state or to send. */
export interface QueryContext<State = Unchecked> {
  /** The aggregate's state as it was last committed, and migrated. Undefined if there is none. */
  readonly state: DeepReadonly<State> | undefined;
  /** Aborts when the handler times out, or its caller has stopped waiting. */
  readonly signal: AbortSignal;
}

export type Queries<M extends Messages = Messages, State = Unchecked> = {
  readonly [T in TypeIn<M>]?: ((
    query: Query<OutputOf<M[T]>>,
    ctx: QueryContext<State>,
  ) => DeepReadonly<ValueOf<M[T]>> | Promise<DeepReadonly<ValueOf<M[T]>>>) &
    MustBe<M[T], 'query'>;
};

/** A command of any declared type. Comparing its `type` narrows its `body`. */
export type AnyCommand<M extends Messages = Messages> = {
  [T in TypeIn<M>]: Command<OutputOf<M[T]>> & { readonly type: T };
}[TypeIn<M>];

/** What a middleware is given. For a query, `isQuery` is set and `ctx` can only be read. */
export type MiddlewareCommand<M extends Messages = Messages> = AnyCommand<M> & { readonly isQuery?: true };

/** Runs around each call of a handler. `next` calls it, and what this returns or throws counts as the handler's. */
export type Middleware<M extends Messages = Messages, State = Unchecked> = (
  command: MiddlewareCommand<M>,
  ctx: Context<State, M>,
  next: () => Promise<unknown>,
) => unknown;

export interface HandlingOptions<M extends Messages = Messages, State = Unchecked> {
  readonly handlers: Handlers<NoInfer<M>, NoInfer<State>>;
  /**
   * Read-only handlers, which answer `client.query`. They are routed by type, as commands are. @default none
   * @example queries: { Summary: (query, ctx) => ctx.state }
   */
  readonly queries?: Queries<NoInfer<M>, NoInfer<State>>;
  /**
   * Runs in place of a handler that has failed its last attempt, with that attempt's error. If it returns, the command is
   * handled, with its state, its sends and its value. If it throws, the command is parked. @default the command is parked
   */
  onExhausted?(command: AnyCommand<NoInfer<M>>, error: Error, ctx: Context<NoInfer<State>, NoInfer<M>>): unknown;
  /**
   * Run around each call of a handler, a query's handler or `onExhausted`, the first outermost. @default none
   * @example middleware: [(command, ctx, next) => logContext.run({ id: command.id }, next)]
   */
  readonly middleware?: readonly Middleware<NoInfer<M>, NoInfer<State>>[];
  /** Declarations that types and bodies are checked against. @default nothing is checked */
  readonly messages?: M;
  /**
   * For how long a command that a sender repeats under its id is recognised, and its result is kept: up to 336 hours,
   * and for a key's last 100,000 ids. Recognising takes an `aggregate`. @default 24
   */
  readonly idWindowHours?: number;
  /** @default no state */
  readonly aggregate?: BuiltInAggregate<State> | OwnAggregate<State>;
}

export interface RunOptions<M extends Messages = Messages, State = Unchecked> extends HandlingOptions<M, State> {
  readonly endpoint: string;
  /** What `pin` and `drain` call it. @default the host's name and the process id */
  readonly name?: string;
  /** The wait doubles with each attempt. @default 5 attempts, 1000 ms */
  readonly retry?: RetryOptions<TypeIn<NoInfer<M>>>;
  /** How many handlers run at once. @default 64 */
  readonly concurrency?: number;
  /** How many keys may be in hand and ready to run before the node stops receiving. @default 4 × concurrency */
  readonly prefetch?: number;
  /** After this long a handler's signal aborts, and its attempt has failed. @default 30000 */
  readonly handlerTimeoutMs?: number;
  /** How long `stop` waits for running handlers. @default 20000 */
  readonly stopDeadlineMs?: number;
  /** The bound on cached state. Cached command ids may take as much again. @default 64 MiB */
  readonly cacheBytes?: number;
  /** Its share of the lanes, relative to the endpoint's other nodes. @default 1 */
  readonly capacity?: number;
  /** Its availability zone. @default the environment's LANEWAY_ZONE, or none */
  readonly zone?: string;
}

const typesIn = (handlers: Readonly<Record<string, unknown>> = {}) =>
  Object.keys(handlers).filter((type) => handlers[type]);

/** Options with their defaults filled in. */
export function settingsOf(options: RunOptions) {
  const { concurrency = 64, aggregate } = options;
  return {
    ...options,
    name: options.name ?? 'node',
    concurrency,
    /** The types that it has a handler for, of commands, events or queries. */
    types: [...new Set([...typesIn(options.handlers), ...typesIn(options.queries)])],
    prefetch: options.prefetch ?? 4 * concurrency,
    handlerTimeoutMs: options.handlerTimeoutMs ?? 30_000,
    stopDeadlineMs: options.stopDeadlineMs ?? 20_000,
    cacheBytes: options.cacheBytes ?? 64 * 1024 * 1024,
    capacity: options.capacity ?? 1,
    stateVersion: aggregate?.version ?? 1,
    idWindow: aggregate?.idWindow ?? 128,
    idWindowMs: options.idWindowHours === undefined ? DEFAULT_ID_WINDOW_MS : options.idWindowHours * 3_600_000,
    aggregateName: aggregate && (aggregate.name ?? UNNAMED_STORE),
    hasOwnStore: aggregate?.load !== undefined,
  };
}

export type Settings = Readonly<ReturnType<typeof settingsOf>>;

export const storeOf = ({ aggregateName, hasOwnStore }: Pick<Settings, 'aggregateName' | 'hasOwnStore'>): Store => ({
  name: aggregateName,
  isOwn: hasOwnStore,
});
