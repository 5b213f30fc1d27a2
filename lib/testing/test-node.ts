import { checkOptionNames } from '../config/options';
import { invokeQuery } from '../node/execution/invoke-query';
import { UnitOfWork, type HandlerHost } from '../node/execution/unit-of-work';
import { settingsOf, type HandlingOptions } from '../node/options';
import { checkOptions } from '../node/options-schema';
import { KeyedQueue } from '../platform/async/locks';
import { throwCause } from '../platform/attempt-error';
import { systemClock } from '../platform/aws/clock';
import { invariant } from '../platform/invariant';
import type { InputOf, Messages, MustBe, TypeIn, Unchecked, ValueOf } from '../protocol/declarations';
import { readDelayed } from '../protocol/delays';
import { forwardedTo, type Effect } from '../protocol/effects';
import { readEntry } from '../protocol/entry';
import { toExactJson } from '../protocol/exact-json';
import type { Message, Repeat } from '../protocol/message';
import { prepare, readBody, readPrepared, type AttributeValues, type Draft } from '../protocol/outgoing';
import { dueAtOf } from '../protocol/timers';
import { PROTOCOL } from '../protocol/version';
import type { PublishedEvent } from '../state/aggregate';
import { isExpired } from '../state/expiry';
import { lineageOf } from '../protocol/id-lineage';
import { migrated, NOTHING_STORED, toStore, type LoadedAggregate } from '../state/repository';
import type { TimerChanges } from '../timers/named';

/** A named timer that a handler has set. */
export interface ScheduledTimer extends PublishedEvent {
  readonly name: string;
  /** When it first fires, in milliseconds since 1970. */
  readonly dueAt: number;
  readonly repeat?: Repeat;
}

export interface Handled<Value = Unchecked> {
  /** `applied` answers a request that repeats a command which was handled with `reply: false`. */
  readonly status: 'handled' | 'applied' | 'rejected';
  /** What the handler returned, as the sender of a request gets it: after a round trip through JSON. */
  readonly value?: Value;
  /** Why it rejected the command. */
  readonly reason?: string;
  readonly published: readonly PublishedEvent[];
  /** A delayed command has `dueAt`, in milliseconds since 1970. */
  readonly sent: readonly (PublishedEvent & { readonly dueAt?: number })[];
  /** The endpoints that it forwarded the command to. */
  readonly forwarded: readonly string[];
  /** The named timers that it has set, and the names that it has cancelled. Both are left out if it has done neither. */
  readonly scheduled?: readonly ScheduledTimer[];
  readonly cancelled?: readonly string[];
}

export type Queried<Value = Unchecked> = Pick<Handled<Value>, 'value' | 'reason'> & {
  readonly status: 'handled' | 'rejected';
};

export interface HandleOptions {
  /** With an aggregate, a command under an id that its key has had is not run, and gets the first answer. @default a new one */
  readonly id?: string;
  /** @default none */
  readonly attributes?: AttributeValues;
  /** The body as text, in place of `body`. @default the body, as JSON */
  readonly raw?: string;
  /** What the handler sees as `ctx.signal`. @default one that never aborts */
  readonly signal?: AbortSignal;
  /** What the handler sees as `command.attempt`. @default 1 */
  readonly attempt?: number;
  /** Runs `onExhausted` with this error, in place of the handler. @default the handler runs */
  readonly exhaustedBy?: Error;
  /** False runs it as `client.send` would, where the handler's return value is ignored. @default true, as for `request` */
  readonly reply?: boolean;
}

export interface TestNode<M extends Messages = Messages, State = Unchecked> {
  /** Runs one command. Rejects with the error that would have failed the attempt, and leaves the state as it was. */
  handle<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'command' | 'event'>,
    key: string,
    body?: InputOf<M[T]>,
    options?: HandleOptions,
  ): Promise<Handled<ValueOf<M[T]>>>;
  /** Runs one query. Rejects with the error that would have failed it. */
  query<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'query'>,
    key: string,
    body?: InputOf<M[T]>,
    options?: Pick<HandleOptions, 'attributes' | 'raw' | 'signal'>,
  ): Promise<Queried<ValueOf<M[T]>>>;
  state(key: string): State | undefined;
  setState(key: string, state: State): void;
  /** Stores state of an older version, which the next command migrates. */
  setState(key: string, state: unknown, options: { readonly version: number }): void;
}

/** Runs a node's handlers in this process, with no AWS. State is kept in memory, by the same rules as on a node. */
export function testNode<M extends Messages = Messages, State = Unchecked>(
  options: HandlingOptions<M, State>,
): TestNode<M, State> {
  checkOptions({ ...options, endpoint: 'test' });
  const settings = settingsOf({ ...(options as HandlingOptions), endpoint: 'test' });
  const aggregates = new Map<string, LoadedAggregate>();
  const answers = new Map<string, Verdict | undefined>();
  const keys = new KeyedQueue();
  let count = 0;

  async function load(key: string): Promise<LoadedAggregate> {
    const stored = aggregates.get(key) ?? NOTHING_STORED;
    return settings.aggregate ? migrated(stored, settings.aggregate, Date.now()).catch(throwCause) : stored;
  }

  async function query(draft: Omit<Draft, 'id'>, given: HandleOptions): Promise<Queried> {
    checkOptionNames('query', given, ['attributes', 'raw', 'signal']);
    const { attributes, raw, signal = new AbortController().signal } = given;
    const message = messageOf({ ...draft, attributes, raw, id: `query-${++count}` }, String(count));
    const state = unexpired(await load(draft.key));
    return invokeQuery(settings, { ...message, timeoutMs: Infinity }, state, () => signal);
  }

  async function handle(draft: Omit<Draft, 'id'>, given: HandleOptions): Promise<Handled> {
    checkOptionNames('handle', given, ['id', 'attributes', 'raw', 'signal', 'attempt', 'exhaustedBy', 'reply']);
    const { attributes, raw, signal = new AbortController().signal, attempt = 1, exhaustedBy, reply = true } = given;
    if (exhaustedBy && !settings.onExhausted)
      throw new TypeError('exhaustedBy is given, and the node has no onExhausted');
    const sequence = String(++count);
    const nameOf = (id: string) => JSON.stringify([draft.key, id]);
    let id = given.id ?? `command-${sequence}`;
    while (given.id === undefined && answers.has(nameOf(id))) id += '+';
    const message = messageOf({ ...draft, id, attributes, raw, reply: reply || undefined }, sequence);
    const arrival = { message, source: 'test', endpoint: settings.endpoint, generation: 1 };
    const base = await load(draft.key);
    const work = new UnitOfWork(settings, systemClock, base);
    if (work.isDuplicate(arrival)) return { status: 'applied', ...answers.get(nameOf(id)), ...messagesIn([]) };

    const host: HandlerHost = {
      attempt,
      exhaustedBy,
      fencingToken: 1,
      runSchema: (check) => check(),
      call: (start) => start(() => signal),
    };
    const { effects } = await work.execute(arrival, host).catch(throwCause);
    aggregates.set(draft.key, { ...NOTHING_STORED, ...toStore(base, work.state, work.book) });
    answers.set(nameOf(id), answerIn(effects));
    return {
      status: 'handled',
      value: undefined,
      ...answerIn(effects),
      ...messagesIn(effects),
      ...timersIn(work.timers),
    };
  }

  return {
    handle: (type, key, body, given = {}) => keys.run(key, () => handle({ type, key, body }, given)),
    query: (type, key, body, given = {}) => keys.run(key, () => query({ type, key, body }, given)),
    state(key) {
      const json = unexpired(aggregates.get(key) ?? NOTHING_STORED);
      return json === undefined ? undefined : (JSON.parse(json) as State);
    },
    setState(key: string, state: unknown, { version: stateVersion } = { version: settings.stateVersion }) {
      const { book, ...stored } = aggregates.get(key) ?? NOTHING_STORED;
      aggregates.set(key, {
        ...stored,
        book: { ...book, stateVersion, expiresAt: undefined },
        state: toExactJson(state, 'the state'),
      });
    },
  };
}

const unexpired = ({ state, book }: LoadedAggregate) => (isExpired(book, Date.now()) ? undefined : state);

/** A draft as its handler's node would get it. */
function messageOf(draft: Draft, sequence: string): Message {
  const entry = readEntry({ ...prepare(draft, 'command'), sequence, sentAt: Date.now() }, '');
  invariant(entry.kind === 'message', 'a prepared command was read as a signal');
  return { ...entry.message, protocol: PROTOCOL };
}

type Verdict = Pick<Handled, 'status' | 'value' | 'reason'>;

function answerIn(effects: readonly Effect[]): Verdict | undefined {
  for (const effect of effects) {
    if (effect.kind === 'rejection') return { status: 'rejected', reason: effect.rejection.reason };
    if (effect.kind === 'result' && effect.result.status === 'handled')
      return { status: 'handled', value: effect.result.value };
  }
  return undefined;
}

/** The rest of an id has the time in it, which would make each run of a test differ. */
const withStem = <T extends PublishedEvent>(message: T): T => ({ ...message, id: lineageOf(message.id).stem });

function messagesIn(effects: readonly Effect[]): Pick<Handled, 'published' | 'sent' | 'forwarded'> {
  const of = (kind: 'send' | 'publish') =>
    effects.flatMap((effect) =>
      effect.kind === kind ? withStem(readDelayed(effect.message) ?? readPrepared(effect.message)) : [],
    );
  return { published: of('publish'), sent: of('send'), forwarded: forwardedTo(effects) };
}

function timersIn(changes: TimerChanges): Pick<Handled, 'scheduled' | 'cancelled'> {
  if (changes.size === 0) return {};
  const scheduled = [...changes.values()].flatMap((command) => {
    if (!command) return [];
    const { id, type, key, raw, tick } = command;
    return withStem({
      id,
      type,
      key,
      ...readBody(raw),
      name: tick.name,
      dueAt: dueAtOf(tick.token),
      repeat: tick.repeat,
    });
  });
  return { scheduled, cancelled: [...changes.keys()].filter((name) => !changes.get(name)) };
}
