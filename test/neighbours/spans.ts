import { context, propagation, ROOT_CONTEXT, SpanKind, trace } from '@opentelemetry/api';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';

/** OpenTelemetry's real SDK, and for each span the message that it was for. */
export class Spans {
  private readonly started = new Map();
  private readonly owners = new Map();

  constructor() {
    const onStart = (span) => this.started.set(span.spanContext().spanId, span);
    const nothing = async () => {};
    const processor = { onStart, onEnd: nothing, forceFlush: nothing, shutdown: nothing };
    new NodeTracerProvider({ spanProcessors: [processor] }).register();
  }

  /** Runs `work` in a trace of its own, as the caller who sends the message with this name. */
  asCallerOf(name, work) {
    const span = trace.getTracer('test').startSpan(name, {}, ROOT_CONTEXT);
    this.owners.set(span.spanContext().spanId, `the caller of ${name}`);
    return context.with(trace.setSpan(ROOT_CONTEXT, span), work);
  }

  /** The same for a sender that is not Laneway's, and puts the trace in an attribute itself. */
  attributesFor(name) {
    const carrier = {};
    this.asCallerOf(name, () => propagation.inject(context.active(), carrier));
    return { traceparent: { type: 'String', value: carrier.traceparent } };
  }

  /** Called by a handler. Returns who owns the span above its own, passing over a client's span for the sending. */
  enterHandlerOf(name) {
    const span = trace.getActiveSpan();
    if (span?.kind !== SpanKind.CONSUMER) return 'no span';
    if (this.owners.has(span.spanContext().spanId)) return "another call's span";
    this.owners.set(span.spanContext().spanId, `the handler of ${name}`);
    const parentOf = (child) => this.started.get(child?.parentSpanContext?.spanId);
    const parent = parentOf(span)?.kind === SpanKind.PRODUCER ? parentOf(parentOf(span)) : parentOf(span);
    return this.owners.get(parent?.spanContext().spanId) ?? 'nobody';
  }

  close() {
    for (const api of [trace, context, propagation]) api.disable();
  }
}
