// A user's program with OpenTelemetry's SDK and its usual instrumentation. It prints what its handlers saw, and every span.
 
const { setTimeout: sleep } = require('node:timers/promises');
const { context, propagation, trace } = require('@opentelemetry/api');
const { AwsInstrumentation } = require('@opentelemetry/instrumentation-aws-sdk');
const { UndiciInstrumentation } = require('@opentelemetry/instrumentation-undici');
const { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } = require('@opentelemetry/sdk-trace-node');

const exporter = new InMemorySpanExporter();
const tracerProvider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
tracerProvider.register();
for (const instrumentation of [new AwsInstrumentation(), new UndiciInstrumentation()])
  instrumentation.setTracerProvider(tracerProvider);

const { SQS } = require('@aws-sdk/client-sqs');
const { createClient } = require('laneway/client');
const { Rejected, startNode } = require('laneway/node');
const { startLocal } = require('laneway/testing');

const tracer = trace.getTracer('test');
const inSpan = (name, work) => tracer.startActiveSpan(name, { root: true }, (span) => work().finally(() => span.end()));
const seen = [];

function note({ type, body, attempt, sentAt }, _ctx, next) {
  const user = propagation.getActiveBaggage()?.getEntry('user')?.value;
  if (body.caller)
    seen.push({ type, caller: body.caller, attempt, sentAt, user, ...trace.getActiveSpan().spanContext() });
  return next();
}

const handlers = {
  Plain() {},
  Start({ key, body }, ctx) {
    ctx.send('Sent', `${key}-next`, body);
    ctx.send('Delayed', key, body, { afterMs: 10 });
    ctx.publish('Published', body);
    ctx.schedule('once', 'Timed', body, { afterMs: 10 });
  },
  ...Object.fromEntries(['Sent', 'Delayed', 'Published', 'Timed'].map((type) => [type, () => {}])),
  Flaky({ attempt }) {
    if (attempt === 1) throw new RangeError('a secret');
    throw new Rejected('no');
  },
};

async function main() {
  const local = await startLocal({
    config: {
      name: 'traced',
      routers: 1,
      endpoints: { main: { lanes: 2 } },
      routes: [{ type: '*', to: 'main' }],
      subscriptions: { Published: ['main'] },
    },
  });
  const options = {
    endpoint: 'main',
    aggregate: { name: 'a' },
    retry: { backoffMs: 1 },
    middleware: [note],
    log: { info() {}, warn() {} },
  };
  const node = await inSpan('boot', () => startNode({ ...local.options, ...options, handlers, queries: { Ask() {} } }));
  const client = await createClient(local.options);
  const sqs = new SQS(local.options.aws);
  const as = (caller, call, type, key, more) => inSpan(caller, () => client[call](type, key, { caller }, more));
  const baggage = propagation.setBaggage(context.active(), propagation.createBaggage({ user: { value: 'ada' } }));
  const full = Object.fromEntries([...'abcdefgh'].map((name) => [name, name]));

  await as('request', 'request', 'Flaky', 'flaky');
  // A client packs once it has read that it may, which it does when messages of a key first wait.
  for (let round = 0; round < 3; round++) {
    await Promise.all([1, 2, 3].flatMap(() => [client.send('Plain', 'warm'), client.publish('Published', 'warm')]));
    await sleep(200);
  }
  await Promise.all([
    ...[1, 2, 3].map((n) => as(`batch-${n}`, 'send', 'Plain', `key-${n}`)),
    ...[1, 2, 3, 4, 5].map((n) => as(`run-${n}`, 'send', 'Plain', 'hot')),
    ...[1, 2, 3].map((n) => as(`event-${n}`, 'publish', 'Published', 'hot')),
    context.with(baggage, () => as('flow', 'send', 'Start', 'flow')),
    as('later', 'send', 'Plain', 'later', { afterMs: 10 }),
    as('query', 'query', 'Ask', 'hot'),
    as('explicit', 'send', 'Plain', 'explicit', {
      attributes: { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` },
    }),
    as('full', 'send', 'Plain', 'full', { attributes: full }),
    inSpan('sdk', () =>
      sqs.sendMessage({
        ...{ QueueUrl: local.env.LANEWAY_ENTRY_QUEUE_URL, MessageGroupId: 'sdk', MessageDeduplicationId: '1' },
        MessageBody: '{"type":"Plain","caller":"sdk"}',
      }),
    ),
  ]);
  for (const deadline = Date.now() + 30_000; seen.length < 23 && Date.now() < deadline;) await sleep(50);
  await Promise.all([client.close(), node.stop()]);
  sqs.destroy();
  await local.stop();
  const spans = exporter.getFinishedSpans().map((span) => ({
    ...span.spanContext(),
    ...{
      name: span.name,
      kind: span.kind,
      parent: span.parentSpanContext?.spanId,
      status: span.status,
      events: span.events,
    },
    ...{ attributes: span.attributes, scope: span.instrumentationScope.name },
  }));
  console.log(JSON.stringify({ seen, spans }));
}

void main();
