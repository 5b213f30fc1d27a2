import { ConfiguredRetryStrategy } from '@smithy/core/retry';
import { UndiciHttpHandler } from '@smithy/undici-http-handler';
import { messageWithCauses } from '../causes';
import { ServiceError, type EntryOutcome } from '../ports';
import { untraced } from '../telemetry/tracing';
import {
  CALL_TIMEOUT_MS,
  callsPerTurn,
  CONTROL_CONNECTIONS,
  CONTROL_RETRIES,
  dataConnections,
  timeoutMs,
  trafficOf,
  type Traffic,
} from './traffic';
import { Turnstile } from './turnstile';

/** Settings for the SDK's clients. Whatever is omitted, the SDK finds as it always does. */
export interface AwsOptions {
  readonly region?: string;
  readonly endpoint?: string;
  readonly credentials?: Credentials | (() => Promise<Credentials>);
}

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

/** Long enough that an occasional command finds its connection still open. */
const KEEP_ALIVE_MS = 50_000;

function retrySettings(traffic: Traffic) {
  // Callers poll again themselves. The SDK would answer `close` with a new poll, which would take messages.
  if (traffic === 'poll') return { maxAttempts: 1 };
  if (traffic === 'data') return {};
  const { attempts, longestWaitMs } = CONTROL_RETRIES;
  const waitMs = (retry: number) => Math.random() * longestWaitMs(retry);
  return { maxAttempts: attempts, retryStrategy: new ConfiguredRetryStrategy(attempts, waitMs) };
}

/**
 * The SDK's own handler sets no timeouts, and this one takes a quarter less CPU. A call that finds its pool busy waits
 * its turn. A poll must never wait behind another queue's long poll, so polls are bounded by `Queues.hasSparePoll`.
 */
export function clientSettings(
  options: AwsOptions,
  traffic: Traffic = 'data',
  attemptMs = (attempt: number) => timeoutMs(traffic, attempt),
) {
  const dispatcher = {
    connections: { data: dataConnections(), control: CONTROL_CONNECTIONS, poll: undefined }[traffic],
    connectTimeout: CALL_TIMEOUT_MS,
    keepAliveTimeout: KEEP_ALIVE_MS,
  };
  const handler = new UndiciHttpHandler({ dispatcher });
  const handle = handler.handle.bind(handler);
  handler.handle = (request, settings) => {
    // The SDK numbers its attempts in this header.
    const attempt = Number(/attempt=(\d+)/.exec(request.headers['amz-sdk-request'] ?? '')?.[1] ?? 1);
    request.headers['user-agent'] ??= 'laneway';
    return handle(request, { ...settings, requestTimeout: attemptMs(attempt) });
  };
  return {
    ...options,
    ...retrySettings(traffic),
    cacheMiddleware: true,
    cacheEndpoints: true,
    requestHandler: handler,
  };
}

function withoutTracing<Client extends { send(command: never): Promise<unknown> }>(client: Client): Client {
  const send = client.send.bind(client);
  return Object.assign(client, { send: (command: never) => untraced(() => send(command)) });
}

/** One service's clients, one for each kind of traffic. Each is made when it is first needed. */
export class Clients<
  Client extends {
    send(command: never): Promise<unknown>;
    destroy(): void;
    middlewareStack: { remove(name: string): unknown };
  },
> {
  private readonly made: Partial<Record<Traffic, Client>> = {};
  private readonly turnstile = new Turnstile(callsPerTurn());

  constructor(
    private readonly service: Parameters<typeof trafficOf>[0],
    private readonly options: AwsOptions,
    private readonly make: (settings: ReturnType<typeof clientSettings>) => Client,
  ) {}

  of(traffic: Traffic): Client {
    return (this.made[traffic] ??= withoutTracing(this.open(traffic)));
  }

  /** The client for a queue's URL, a topic's ARN or a partition key. A call for users' data waits its turn. */
  async for(target: string): Promise<Client> {
    const traffic = trafficOf(this.service, target);
    if (traffic === 'data') await this.turnstile.pass();
    return this.of(traffic);
  }

  close(): void {
    for (const client of Object.values(this.made)) client.destroy();
  }

  private open(traffic: Traffic): Client {
    return trimmed(this.make(clientSettings(this.options, traffic)));
  }
}

/** Two of the SDK's steps describe each call, to a logger that is never set and in a header that AWS does not need, for 6% of its CPU. */
export function trimmed<Client extends { middlewareStack: { remove(name: string): unknown } }>(client: Client): Client {
  for (const name of ['loggerMiddleware', 'getUserAgentMiddleware']) client.middlewareStack.remove(name);
  return client;
}

interface SdkError extends Error {
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
}

const THROTTLED = /Throttl|ProvisionedThroughputExceeded|RequestLimitExceeded|OverLimit|TooManyRequests/;

export function toServiceError(service: ServiceError['service'], cause: unknown): ServiceError {
  const { name, code, message, $metadata } = cause as SdkError;
  const status = $metadata?.httpStatusCode;
  const transient = status
    ? status >= 500 || status < 400 || THROTTLED.test(name)
    : Boolean(code) || /Timeout/.test(name);
  return new ServiceError(service, status ? name : (code ?? name), transient, message || messageWithCauses(cause), {
    cause,
  });
}

interface BatchReply {
  readonly Successful?: readonly { readonly Id?: string }[];
  readonly Failed?: readonly { Id?: string; Code?: string; Message?: string; SenderFault?: boolean }[];
}

/** Entries are numbered from 0. One that the reply does not call successful has failed. */
export function entryOutcomes(service: ServiceError['service'], count: number, reply: BatchReply): EntryOutcome[] {
  const succeeded = new Array<boolean>(count).fill(false);
  for (const { Id } of reply.Successful ?? []) if (Number(Id) < count) succeeded[Number(Id)] = true;
  return succeeded.map((isDone, index) => {
    if (isDone) return undefined;
    const { Code = 'NoReply', Message = '', SenderFault } = reply.Failed?.find(({ Id }) => Id === String(index)) ?? {};
    return new ServiceError(service, Code, !SenderFault || THROTTLED.test(Code), Message);
  });
}
