// OpenTelemetry's spans for sending and handling, named as its messaging conventions have it. A trace travels in each
// message's own attributes, so it holds through whatever carries messages: batches, packs, timers and parking.
import type * as OpenTelemetry from '@opentelemetry/api';
import { isRecord } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { isSqsText, type QueryMessage } from '../../protocol/message';
import type { AttributeValues } from '../../protocol/outgoing';

type Api = typeof OpenTelemetry;

/** Every 1.x release of the API keeps what is registered under this name, so that its copies can share it. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');
/** The SDK's propagators and tracers, and so its instrumentations, do nothing in a context that has this. */
const SUPPRESSED = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');
const XRAY_FIELD = 'x-amzn-trace-id';
const W3C_FIELDS = ['traceparent', 'tracestate'];

let loaded: Api | undefined;

/** The API, once a tracer provider has been registered. Until then it is not even loaded. */
function activeApi(): Api | undefined {
  if (!(globalThis as { [REGISTRY]?: { trace?: unknown } })[REGISTRY]?.trace) return undefined;
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an import would load it for those who do not trace
  return (loaded ??= require('@opentelemetry/api') as Api);
}

/**
 * Makes one of Laneway's own calls to AWS unseen by instrumentation. That would make a span of every poll and heartbeat,
 * and write the trace of whoever began a batch over those of all its messages.
 */
export function untraced<T>(call: () => Promise<T>): Promise<T> {
  const api = activeApi();
  // The instrumentation binds a receive's promise to its own context, so the caller is given another promise.
  return api ? api.context.with(api.ROOT_CONTEXT.setValue(SUPPRESSED, true), async () => await call()) : call();
}

/** The trace that a message's own fields name, if any. Nothing of the present context is in it. */
function contextOf(api: Api, attributes: Readonly<Record<string, unknown>>, traceHeader?: string) {
  const texts = Object.entries(attributes).filter(([, value]) => typeof value === 'string');
  const carrier = { ...(traceHeader && { [XRAY_FIELD]: traceHeader }), ...Object.fromEntries(texts) };
  return api.propagation.extract(api.ROOT_CONTEXT, carrier);
}

/** A sender's attributes, with as many of a trace's as there is room for. The sender's own come first. */
function withFields(given: AttributeValues, fields: readonly (readonly [string, string])[]): AttributeValues {
  const room = Math.max(0, LIMITS.attributes - Object.keys(given).length);
  return { ...Object.fromEntries(fields.slice(0, room)), ...given };
}

/** Attributes that carry a context on, unless their sender has named a trace of its own. */
function carrying(api: Api, context: OpenTelemetry.Context, given: AttributeValues, traceHeader?: string) {
  if (given.traceparent !== undefined || api.trace.getSpanContext(contextOf(api, given, traceHeader))) return given;
  const carrier: Record<string, string> = {};
  api.propagation.inject(context, carrier);
  // A trace must never be the reason that a message is refused.
  const fields = Object.entries(carrier).filter(
    ([name, text]) => /^[\w-]{1,256}$/.test(name) && text && isSqsText(text),
  );
  return withFields(given, fields);
}

function startSpan(
  api: Api,
  operation: 'send' | 'publish' | 'process',
  { type, key }: { readonly type: string; readonly key: string },
  parent: OpenTelemetry.Context,
  more: OpenTelemetry.Attributes = {},
) {
  const attributes = {
    'messaging.system': 'laneway',
    'messaging.operation.name': operation,
    'messaging.operation.type': operation === 'process' ? 'process' : 'send',
    'messaging.destination.name': type,
    'laneway.key': key,
    ...more,
  };
  const kind = operation === 'process' ? api.SpanKind.CONSUMER : api.SpanKind.PRODUCER;
  const span = api.trace.getTracer('laneway').startSpan(`${operation} ${String(type)}`, { kind, attributes }, parent);
  return { span, context: api.trace.setSpan(parent, span) };
}

/** An error's message often quotes the body, so a span gets only its name, as the log does. */
function fail(api: Api, span: OpenTelemetry.Span, errorName = '_OTHER'): void {
  span.setAttribute('error.type', errorName).setStatus({ code: api.SpanStatusCode.ERROR });
}

interface Sending {
  readonly attributes?: AttributeValues;
  readonly traceHeader?: string;
}

/** Runs a client's send in a span of the caller's trace. `send` is called at once, so that calls keep their order. */
export function traceSending<Options extends Sending, Sent extends { readonly id: string }>(
  operation: 'send' | 'publish',
  message: { readonly type: string; readonly key: string },
  options: Options | undefined,
  send: (options: Options | undefined) => Promise<Sent>,
): Promise<Sent> {
  const api = activeApi();
  const given = options?.attributes ?? {};
  // Options of the wrong shape go on as they are, to be refused.
  if (!api || !isRecord(options ?? {}) || !isRecord(given)) return send(options);
  const { span, context } = startSpan(api, operation, message, api.context.active());
  const sent = send({ ...options, attributes: carrying(api, context, given, options?.traceHeader) } as Options);
  void sent
    .then(
      ({ id }) => span.setAttribute('messaging.message.id', id),
      (error: Error | undefined) => fail(api, span, error?.name),
    )
    .finally(() => span.end());
  return sent;
}

type Handled = Pick<QueryMessage, 'id' | 'type' | 'key' | 'attributes' | 'traceHeader'>;

/** The span of one call of a handler. */
export class HandlerSpan {
  private constructor(
    private readonly api: Api,
    private readonly span: OpenTelemetry.Span,
    private readonly context: OpenTelemetry.Context,
  ) {}

  /** Returns undefined while nothing traces. The span's parent is the sender's, whatever the node was doing. */
  static start(message: Handled, endpoint: string, attempt?: number): HandlerSpan | undefined {
    const api = activeApi();
    if (!api) return undefined;
    const attributes = Object.entries(message.attributes ?? {}).map(([name, { value }]) => [name, value] as const);
    const parent = contextOf(api, Object.fromEntries(attributes), message.traceHeader);
    const { span, context } = startSpan(api, 'process', message, parent, {
      'messaging.message.id': message.id,
      'messaging.consumer.group.name': endpoint,
      'laneway.attempt': attempt,
    });
    return new HandlerSpan(api, span, context);
  }

  run<T>(handler: () => T): T {
    return this.api.context.with(this.context, handler);
  }

  /** The attributes for a message that the handler sends: it belongs under the handler's span, or one within that. */
  carry(given: AttributeValues): AttributeValues {
    const active = this.api.context.active();
    return carrying(this.api, this.api.trace.getSpan(active) ? active : this.context, given);
  }

  end(outcome: 'handled' | 'rejected' | 'failed', errorName?: string): void {
    if (outcome === 'failed') fail(this.api, this.span, errorName);
    this.span.setAttribute('laneway.outcome', outcome).end();
  }
}

/** The attributes for what a handler sends. A node that does not trace passes on the trace that its command came with. */
export function withTrace(cause: Handled, span: HandlerSpan | undefined, given: AttributeValues = {}): AttributeValues {
  const attributes = span?.carry(given) ?? given;
  if (attributes.traceparent !== undefined) return attributes;
  const inherited = Object.entries(cause.attributes ?? {}).filter(([name]) => W3C_FIELDS.includes(name));
  return withFields(
    attributes,
    inherited.map(([name, { value }]) => [name, value]),
  );
}
