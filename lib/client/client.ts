import { checkOptionNames } from '../config/options';
import { Ingress } from '../messaging/ingress';
import type { Ports } from '../platform/ports';
import type { BodyAnd, Messages, TypeIn, ValueOf } from '../protocol/declarations';
import { checkDelay, DELAY_OPTIONS, delayed, type DelayOptions } from '../protocol/delays';
import { eventDeduplicationId } from '../protocol/key';
import { checkOutgoingBody, InvalidMessage, prepare, type AttributeValues } from '../protocol/outgoing';
import { hasCurrentProtocol } from '../protocol/version';
import { readDeployment } from '../routing/deployment-store';
import { Answers, type Answer } from './answers';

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

export interface Client<M extends Messages = Messages> {
  /**
   * Resolves once SQS has the command. A key's commands go in the order of the calls, awaited or not. One with `afterMs` or
   * `at` takes its place in that order when it is due.
   */
  send<T extends TypeIn<M>>(type: T, key: string, ...rest: BodyAnd<M[T], CommandOptions>): Promise<{ id: string }>;
  /** Resolves once SNS has the event. */
  publish<T extends TypeIn<M>>(type: T, key: string, ...rest: BodyAnd<M[T], SendOptions>): Promise<{ id: string }>;
  /** Sends a command, and waits for what its handler returns. */
  request<T extends TypeIn<M>>(
    type: T,
    key: string,
    ...rest: BodyAnd<M[T], RequestOptions>
  ): Promise<Answer<ValueOf<M[T]>>>;
  /** The result of an earlier request. Results are kept for the node's `idWindowHours`. */
  result(key: string, id: string, options?: { readonly timeoutMs?: number }): Promise<Answer>;
  /** Waits for the sends under way, then frees the connections. */
  close(): Promise<void>;
}

const REQUEST_TIMEOUT_MS = 30_000;
const SEND_OPTIONS = ['id', 'attributes', 'traceHeader', 'raw'];
const OPTIONS = {
  send: [...SEND_OPTIONS, ...DELAY_OPTIONS],
  publish: SEND_OPTIONS,
  request: [...SEND_OPTIONS, 'timeoutMs'],
};

/** A client over any ports. */
export async function openClient<M extends Messages = Messages>(ports: Ports, messages?: M): Promise<Client<M>> {
  const deployment = await readDeployment(ports);
  const ingress = new Ingress(ports, deployment);
  const routersAreCurrent = hasCurrentProtocol(deployment);
  const answers = new Answers(ports, ingress);

  async function transmit(
    call: keyof typeof OPTIONS,
    type: string,
    key: string,
    body: unknown,
    options?: CommandOptions,
  ) {
    checkOptionNames(call, options, OPTIONS[call], InvalidMessage);
    const id = options?.id ?? ports.newId();
    const reply = call === 'request' || undefined;
    // Only an id that the caller has chosen can have been used before.
    const copy = reply && id === options?.id && routersAreCurrent ? ports.newId() : undefined;
    const deduplicationId = call === 'publish' && routersAreCurrent ? eventDeduplicationId(id) : undefined;
    const draft = { ...options, type, key, body, id, reply, copy, deduplicationId };
    const prepared = prepare(draft, call === 'publish' ? 'event' : 'command');
    const delay = checkDelay(options ?? {}, ports.clock.wall());
    if (delay && !routersAreCurrent)
      throw new InvalidMessage(
        "the context's routers cannot delay a command; deploy its stack with this release first",
      );
    const message = delay ? delayed(prepared, delay) : prepared;
    const ready = checkOutgoingBody(messages, type, prepared.body);
    if (ready) ports.clock.standStillFor?.(ready, REQUEST_TIMEOUT_MS);
    await (call === 'publish' ? ingress.events : ingress.commands).send(message, { ready });
    return { id, type, key, copy, raw: prepared.body };
  }

  return {
    send: async (type, key, ...[body, options]) => ({ id: (await transmit('send', type, key, body, options)).id }),
    publish: async (type, key, ...[body, options]) => ({
      id: (await transmit('publish', type, key, body, options)).id,
    }),
    async request(type, key, ...[body, options]) {
      return answers.toRequest(
        await transmit('request', type, key, body, options),
        options?.timeoutMs ?? REQUEST_TIMEOUT_MS,
      );
    },
    async result(key, id, options) {
      checkOptionNames('result', options, ['timeoutMs']);
      return answers.toEarlierRequest(key, id, options?.timeoutMs ?? 0);
    },
    async close() {
      await Promise.all([ingress.commands.idle(), ingress.events.idle()]);
    },
  };
}
