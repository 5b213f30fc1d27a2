import { checkOptionNames } from '../config/options';
import { Ingress } from '../messaging/ingress';
import type { Ports } from '../platform/ports';
import { traceSending } from '../platform/telemetry/tracing';
import type { BodyAnd, Messages, MustBe, TypeIn, Unchecked, ValueOf } from '../protocol/declarations';
import { checkDelay, DELAY_OPTIONS, delayed, type DelayOptions } from '../protocol/delays';
import { publishedDeduplicationId, toSqsId } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import { checkName, checkOutgoingBody, InvalidMessage, prepare, type AttributeValues } from '../protocol/outgoing';
import { querySignal } from '../protocol/queries';
import { hasCurrentProtocol } from '../protocol/version';
import { readDeployment } from '../routing/deployment-store';
import { liveState, readState } from '../state/store';
import { Answers, type Answer, type QueryAnswer } from './answers';

export interface SendOptions {
  /**
   * Sending again under the same id is safe within the node's `idWindowHours` and the key's last 100,000 ids. On an
   * endpoint with no aggregate it is safe for five minutes. @default a random one
   */
  readonly id?: string;
  /** At most eight. @default none */
  readonly attributes?: AttributeValues;
  /** An X-Ray trace header for the handler. Commands only. @default none */
  readonly traceHeader?: string;
  /** The body as text, sent untouched in place of `body`: for numbers with more digits than JavaScript keeps. */
  readonly raw?: string;
}

export interface CommandOptions extends SendOptions, DelayOptions {}

export interface RequestOptions extends SendOptions {
  /** How long to wait for the result. @default 30000 */
  readonly timeoutMs?: number;
}

export interface QueryOptions extends Omit<SendOptions, 'id'> {
  /** How long to wait for the answer, up to 15 minutes. After that the query is dropped. @default 30000 */
  readonly timeoutMs?: number;
}

export interface ResultOptions {
  /** How long to wait for the result. @default 0 */
  readonly timeoutMs?: number;
}

export interface StoredState<State = Unchecked> {
  readonly state: State;
  /** The version of its shape: the aggregate's `version` when it was last changed. */
  readonly version: number;
}

export interface Client<M extends Messages = Messages> {
  /**
   * Resolves once SQS has the command. A key's commands go in the order of the calls, awaited or not. One with `afterMs` or
   * `at` takes its place in that order when it is due.
   */
  send<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'command'>,
    key: string,
    ...rest: BodyAnd<M[T], CommandOptions>
  ): Promise<{ id: string }>;
  /** Resolves once SNS has the event. */
  publish<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'event'>,
    key: string,
    ...rest: BodyAnd<M[T], SendOptions>
  ): Promise<{ id: string }>;
  /** Sends a command, and waits for what its handler returns. */
  request<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'command'>,
    key: string,
    ...rest: BodyAnd<M[T], RequestOptions>
  ): Promise<Answer<ValueOf<M[T]>>>;
  /** Has the key's node run one of its `queries`, behind the commands that were sent before it, and waits for the answer. */
  query<T extends TypeIn<M>>(
    type: T & MustBe<M[T], 'query'>,
    key: string,
    ...rest: BodyAnd<M[T], QueryOptions>
  ): Promise<QueryAnswer<ValueOf<M[T]>>>;
  /**
   * A key's last committed state in the context's table, not migrated, or undefined if it has none. It is one consistent read,
   * which wakes nothing and does not wait for queued commands. It needs `grantReadState`.
   */
  state<State = Unchecked>(aggregate: string, key: string): Promise<StoredState<State> | undefined>;
  /**
   * The result of an earlier request, typed as `request` has it. `type` is for the compiler alone: the key and the id find the
   * result. Results are kept for the node's `idWindowHours`.
   */
  result<T extends TypeIn<M>>(
    key: string,
    id: string,
    options: ResultOptions & { readonly type: T & MustBe<M[T], 'command'> },
  ): Promise<Answer<ValueOf<M[T]>>>;
  /** The result of an earlier request whose type may not be known. Results are kept for the node's `idWindowHours`. */
  // With the same type parameter as above, a user's own implementation still has its parameters' types inferred.
  result<T extends TypeIn<M>>(
    key: string,
    id: string,
    options?: ResultOptions & { readonly type?: T & MustBe<M[T], 'command'> },
  ): Promise<Answer>;
  /** Waits for the sends under way, then frees the connections. */
  close(): Promise<void>;
}

const REQUEST_TIMEOUT_MS = 30_000;
const SEND_OPTIONS = ['id', 'attributes', 'traceHeader', 'raw'];
const OPTIONS = {
  send: [...SEND_OPTIONS, ...DELAY_OPTIONS],
  publish: SEND_OPTIONS,
  request: [...SEND_OPTIONS, 'timeoutMs'],
  query: ['attributes', 'traceHeader', 'raw', 'timeoutMs'],
};
const KINDS = { send: 'command', request: 'command', publish: 'event', query: 'query' } as const;

/** A client over any ports. */
export async function openClient<M extends Messages = Messages>(ports: Ports, messages?: M): Promise<Client<M>> {
  const deployment = await readDeployment(ports);
  const ingress = new Ingress(ports, deployment);
  const routersAreCurrent = hasCurrentProtocol(deployment);
  const answers = new Answers(ports, ingress, deployment);

  const transmit: typeof submit = (call, type, key, body, options) =>
    traceSending(call === 'publish' ? call : 'send', { type, key }, options, (traced) =>
      submit(call, type, key, body, traced),
    );

  async function submit(
    call: keyof typeof OPTIONS,
    type: string,
    key: string,
    body: unknown,
    options?: CommandOptions & RequestOptions,
  ) {
    checkOptionNames(call, options, OPTIONS[call], InvalidMessage);
    const reply = call === 'request' || undefined;
    const { id, copy } =
      reply || call === 'query' ? answers.name(options?.id ?? undefined) : { id: options?.id ?? ports.newId() };
    const deduplicationId = call === 'publish' && routersAreCurrent ? publishedDeduplicationId(id, type) : undefined;
    const draft = { ...options, type, key, body, id, reply, copy, deduplicationId };
    const prepared = prepare(draft, call === 'publish' ? 'event' : 'command');
    const delay = checkDelay(options ?? {}, ports.clock.wall());
    if ((delay || call === 'query') && !routersAreCurrent) {
      const what = delay ? 'delay a command' : 'route a query';
      throw new InvalidMessage(`the context's routers cannot ${what}; deploy its stack with this release first`);
    }
    const timeoutMs = options?.timeoutMs ?? REQUEST_TIMEOUT_MS;
    const message = call === 'query' ? querySignal(prepared, timeoutMs) : delay ? delayed(prepared, delay) : prepared;
    const ready = checkOutgoingBody(messages, KINDS[call], type, prepared.body);
    if (ready) ports.clock.standStillFor?.(ready, REQUEST_TIMEOUT_MS);
    // A request that times out gives its id to its caller, who may well send it again.
    const isUnrepeatable = id !== options?.id && !reply;
    await (call === 'publish' ? ingress.events : ingress.commands).send({ ...message, isUnrepeatable }, { ready });
    return { id, type, key, copy, raw: prepared.body, timeoutMs };
  }

  return {
    send: async (type, key, ...[body, options]) => ({ id: (await transmit('send', type, key, body, options)).id }),
    publish: async (type, key, ...[body, options]) => ({
      id: (await transmit('publish', type, key, body, options)).id,
    }),
    async request(type, key, ...[body, options]) {
      const { timeoutMs, ...request } = await transmit('request', type, key, body, options);
      return answers.toRequest(request, timeoutMs);
    },
    async query(type, key, ...[body, options]) {
      const query = await transmit('query', type, key, body, options);
      return answers.toQuery(query, query.timeoutMs);
    },
    async state(aggregate, key) {
      checkName("aggregate's name", aggregate, LIMITS.aggregateNameBytes);
      checkName('key', key, LIMITS.keyBytes);
      const stored = await readState(ports, aggregate, toSqsId(key));
      const live = stored && liveState(stored, ports.clock.wall());
      return live && { state: JSON.parse(live.json), version: live.version };
    },
    async result(key: string, id: string, options?: ResultOptions) {
      checkOptionNames('result', options, ['type', 'timeoutMs']);
      return answers.toEarlierRequest(key, id, options?.timeoutMs ?? 0);
    },
    async close() {
      await Promise.all([ingress.commands.idle(), ingress.events.idle()]);
    },
  };
}
