import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { SpanKind, SpanStatusCode } from '@opentelemetry/api';

const run = async (...args) =>
  JSON.parse((await promisify(execFile)(process.execPath, args, { cwd: __dirname })).stdout);

describe("with OpenTelemetry's SDK and its instrumentation of AWS and HTTP", () => {
  let seen;
  let spans;
  beforeAll(async () => void ({ seen, spans } = await run(join(__dirname, 'traced-program.cjs'))));

  const spanOf = (id) => spans.find(({ spanId }) => spanId === id);
  const lineOf = (span) => (span ? [...lineOf(spanOf(span.parent)), span.name] : []);
  const linesOf = (name) =>
    seen.filter(({ caller }) => caller === name).map(({ spanId }) => lineOf(spanOf(spanId)).join(' > '));

  it.each(['batch-1', 'batch-2', 'batch-3', 'run-1', 'run-2', 'run-3', 'run-4', 'run-5', 'later'])(
    "the command of the caller %s is handled in that caller's trace",
    (caller) => expect(linesOf(caller)).toEqual([`${caller} > send Plain > process Plain`]),
  );

  it("a key's run of commands, and of events, has travelled in a pack", () => {
    const arrivals = (start) =>
      new Set(seen.filter(({ caller }) => caller.startsWith(start)).map(({ sentAt }) => sentAt));
    for (const start of ['run-', 'event-']) expect(arrivals(start).size).toBeLessThanOrEqual(2);
  });

  it("events, queries, and what an instrumented SQS client sends are in their callers' traces too", () => {
    for (const caller of ['event-1', 'event-2', 'event-3'])
      expect(linesOf(caller)).toEqual([`${caller} > publish Published > process Published`]);
    expect(linesOf('query')).toEqual(['query > send Ask > process Ask']);
    expect(linesOf('sdk')).toEqual([expect.stringMatching(/^sdk > .* > process Plain$/)]);
  });

  it("what a handler sends, publishes and schedules is under the handler's span, with its baggage", () => {
    const start = 'flow > send Start > process Start';
    const onward = ['Delayed', 'Published', 'Sent', 'Timed'].map((type) => `${start} > process ${type}`);
    expect(linesOf('flow').sort()).toEqual([start, ...onward]);
    expect(seen.filter(({ user }) => user).map(({ caller }) => caller)).toEqual(Array(5).fill('flow'));
  });

  it("each attempt has a span, with an error's name and not its message", () => {
    expect(linesOf('request')).toEqual(Array(2).fill('request > send Flaky > process Flaky'));
    const attributes = { 'messaging.system': 'laneway', 'messaging.operation.type': 'process', 'laneway.key': 'flaky' };
    expect(spans.filter(({ name }) => name === 'process Flaky')).toMatchObject([
      {
        kind: SpanKind.CONSUMER,
        status: { code: SpanStatusCode.ERROR },
        attributes: { ...attributes, 'error.type': 'RangeError' },
      },
      { status: { code: SpanStatusCode.UNSET }, attributes: { 'laneway.attempt': 2, 'laneway.outcome': 'rejected' } },
    ]);
    expect(JSON.stringify(spans)).not.toContain('a secret');
  });

  it('an explicit traceparent wins, and a command with no room for one still goes, in a trace of its own', () => {
    expect(seen.find(({ caller }) => caller === 'explicit').traceId).toBe('a'.repeat(32));
    expect(linesOf('full')).toEqual(['process Plain']);
  });

  it("none of Laneway's own calls makes a span, while the program's own do", () => {
    const instrumented = spans.filter(({ scope }) => scope.startsWith('@opentelemetry/'));
    expect(new Set(instrumented.map((span) => lineOf(span)[0]))).toEqual(new Set(['sdk']));
  });
});

it('a program that does not trace gets no attributes, and never loads the API', async () => {
  const program = `
    require('laneway/node'), require('laneway/client');
    const nodes = [{ endpoint: 'a', handlers: { Work: ({ attributes }) => Object.keys(attributes) } }];
    require('laneway/testing')
      .testContext({ config: { name: 'a', endpoints: { a: {} }, routes: [{ type: 'Work', to: 'a' }] }, nodes })
      .then((context) => context.request('Work', 'k'))
      .then(({ value }) => console.log(JSON.stringify([value, Object.keys(require.cache).filter((file) => /@opentelemetry/.test(file))])));`;
  expect(await run('-e', program)).toEqual([['type'], []]);
});
