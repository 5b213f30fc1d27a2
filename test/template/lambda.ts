import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { DeleteMessageCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { REGION } from './iam';

/** About where Lambda cuts a chain of invocations. */
const LOOP_LIMIT = 16;
/** The concurrent executions that no function may reserve. */
const ALWAYS_UNRESERVED = 100;

/** A function: its real bundle, in processes whose environment holds only what the template and Lambda give it. */
export class LambdaFunction {
  /** What it printed, parsed where that is JSON. */
  readonly lines = [];
  readonly errors: string[] = [];
  /** Invocations under way. */
  readonly running = new Set<{ event; child }>();
  /** One event that it handled without an error, or is still handling. */
  sample;
  reserved?: number;
  private readonly children = new Set();
  private idle = [];

  constructor(
    private readonly account,
    public properties,
    public folder: string,
  ) {}

  get role(): string {
    return this.properties.Role.split('/').at(-1);
  }

  /** Invocations under way keep the code that they began with. */
  update(properties, folder: string) {
    Object.assign(this, { properties, folder });
    for (const child of this.idle.splice(0)) child.kill('SIGKILL');
  }

  async invoke(event) {
    const { properties } = this;
    const child = this.idle.pop() ?? this.spawn();
    const invocation = { event, child };
    this.running.add(invocation);
    this.sample ??= event;
    const timeoutMs = properties.Timeout * 1000;
    const timeout = setTimeout(() => child.kill('SIGKILL'), timeoutMs);
    const over = new AbortController();
    child.send({ event, deadline: Date.now() + timeoutMs }, () => {});
    const [reply] = await Promise.race([
      once(child, 'message', over),
      once(child, 'close', over).then(([code]) => [{ error: `Runtime.ExitError ${code}`, exited: true }]),
    ]);
    over.abort();
    clearTimeout(timeout);
    this.running.delete(invocation);
    if (reply.error && !child.crashed) this.errors.push(reply.error);
    if (!reply.exited && properties === this.properties) this.idle.push(child);
    else child.kill('SIGKILL');
    return reply;
  }

  /** Kills the invocations that work a seat. */
  crash(name: string) {
    const found = [...this.running].filter(({ event }) => event.name === name);
    for (const { child } of found) Object.assign(child, { crashed: true }).kill('SIGKILL');
    return found.length;
  }

  async close() {
    const closed = [...this.children].map((child) => once(child, 'close'));
    for (const child of this.children) Object.assign(child, { crashed: true }).kill('SIGKILL');
    await Promise.all(closed);
  }

  private spawn() {
    const { Environment, Handler, MemorySize } = this.properties;
    const env = {
      ...Environment?.Variables,
      ...this.account.environmentOf(this.role),
      AWS_LAMBDA_FUNCTION_NAME: this.role,
      AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(MemorySize),
      LAMBDA_TASK_ROOT: this.folder,
      _HANDLER: Handler,
    };
    const child = fork(join(__dirname, 'runtime.mjs'), { env, execArgv: ['--no-warnings'], silent: true });
    this.children.add(child);
    child.on('close', () => {
      this.children.delete(child);
      this.idle = this.idle.filter((other) => other !== child);
    });
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) =>
        this.lines.push(line.startsWith('{"') ? JSON.parse(line) : { line }),
      );
    }
    return child;
  }
}

/** The calls that Laneway's functions make to Lambda. */
export function lambdaApi(account) {
  return {
    InvokeFunction(arn: string, event, caller: string) {
      const fn = account.functions.get(arn);
      // At its worst, loop detection takes every call from a router or a forwarder for the end of a long chain.
      if (fn.properties.RecursiveLoop === 'Allow' || caller.includes('Hook')) void fn.invoke(event);
      else fn.errors.push(`loop detection may drop a call from ${caller}`);
    },
    PutFunctionConcurrency(arn: string, { ReservedConcurrentExecutions: count }) {
      if (account.concurrency - count < ALWAYS_UNRESERVED) return { error: 'InvalidParameterValueException' };
      account.functions.get(arn).reserved = count;
    },
    DeleteFunctionConcurrency: (arn: string) => void delete account.functions.get(arn).reserved,
    GetEventSourceMapping: (arn: string) => ({ State: account.mappings.get(arn).enabled ? 'Enabled' : 'Disabled' }),
    UpdateEventSourceMapping: (arn: string, { Enabled }) => void (account.mappings.get(arn).enabled = Enabled),
  };
}

function toRecord(message, eventSourceARN: string) {
  const attributes = Object.entries(message.MessageAttributes ?? {}).map(([name, value]) => [
    name,
    {
      dataType: value.DataType,
      stringValue: value.StringValue,
      binaryValue: value.BinaryValue && Buffer.from(value.BinaryValue).toString('base64'),
      stringListValues: [],
      binaryListValues: [],
    },
  ]);
  return {
    messageId: message.MessageId,
    receiptHandle: message.ReceiptHandle,
    body: message.Body,
    attributes: message.Attributes,
    messageAttributes: Object.fromEntries(attributes),
    md5OfBody: message.MD5OfBody,
    eventSource: 'aws:sqs',
    eventSourceARN,
    awsRegion: REGION,
  };
}

/** An event source mapping: polls with the function's role, and deletes what the function does not report as failed. */
export function startMapping(account, fn: LambdaFunction, QueueUrl: string, mapping) {
  const sqs = new SQSClient({ ...account.optionsOf(fn.role), useQueueUrlAsEndpoint: false });
  const chains = new Map<string, number>();
  let exists = true;

  /** At its worst, loop detection takes all the invocations for one key as one chain. */
  function loops(records): boolean {
    const groups = new Set(records.map((record) => record.attributes.MessageGroupId));
    for (const group of groups) chains.set(group, (chains.get(group) ?? 0) + 1);
    return fn.properties.RecursiveLoop !== 'Allow' && [...groups].some((group) => chains.get(group) > LOOP_LIMIT);
  }

  async function poll() {
    const all = { MessageAttributeNames: ['All'], MessageSystemAttributeNames: ['All'] };
    const receive = { QueueUrl, MaxNumberOfMessages: mapping.BatchSize, WaitTimeSeconds: 1, ...all };
    const { Messages = [] } = await sqs.send(new ReceiveMessageCommand(receive));
    const Records = Messages.map((message) => toRecord(message, mapping.EventSourceArn));
    if (Records.length === 0 || loops(Records)) return;
    const { result, error } = await fn.invoke({ Records });
    const reported = mapping.FunctionResponseTypes?.includes('ReportBatchItemFailures') && result?.batchItemFailures;
    const failed = (reported || []).map((failure) => failure.itemIdentifier);
    if (error || failed.some((id) => !Records.some((record) => record.messageId === id))) return;
    for (const { messageId, receiptHandle: ReceiptHandle } of Records) {
      if (!failed.includes(messageId)) await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
    }
  }

  const state = {
    enabled: true,
    async stop() {
      exists = false;
      await Promise.all(pollers);
      sqs.destroy();
    },
  };
  const pollers = [1, 2].map(async () => {
    while (exists) await (state.enabled ? poll() : sleep(50)).catch(() => sleep(200));
  });
  return state;
}
