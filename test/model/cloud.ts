import { Network, type Call, type Cut, type Fate, type Operation } from './network';
import { Process, type ProcessOptions } from './process';
import { Queue, type QueueOptions } from './queue';
import { AWS_QUOTAS, type Quotas } from './quotas';
import { Random } from './random';
import { refusal, type Service } from './rules';
import { Table } from './table';
import { RealTime, VirtualTime, type Time } from './time';
import { Topic } from './topic';
import { CALM, type Surroundings, type Weather } from './weather';

export interface CloudOptions {
  /** @default 1 */
  readonly seed?: number;
  /** The round trip of a request: fixed, or drawn between two bounds. @default 10 */
  readonly latencyMs?: number | readonly [number, number];
  /** Given another cloud's time, the two run side by side. @default 'virtual' */
  readonly time?: 'virtual' | 'real' | Time;
  /** It is in the ARNs of topics, and so tells two clouds' apart. @default twelve zeros */
  readonly account?: string;
  /** @default calm */
  readonly weather?: Partial<Weather>;
  /** They bind every process that is not sheltered. @default AWS's */
  readonly quotas?: Partial<Quotas>;
}

export interface LogLine {
  readonly at: number;
  readonly process: string;
  readonly level: 'info' | 'warn';
  readonly message: string;
  readonly fields?: object;
}

/** Picks calls: each field that is given must fit. `target` is matched by its start. */
export interface CallFilter {
  readonly process?: Process;
  readonly service?: Service;
  readonly operation?: Operation;
  readonly target?: string;
  readonly where?: (call: Call) => boolean;
}

function fits(call: Call, { process, service, operation, target = '', where }: CallFilter): boolean {
  if ((process ?? call.process) !== call.process || (service ?? call.service) !== call.service) return false;
  return (operation ?? call.operation) === call.operation && call.target.startsWith(target) && (where?.(call) ?? true);
}

const KEPT_LINES = 10_000;

/** SQS, SNS and a context's two DynamoDB tables, with the processes that call them. It knows nothing of Laneway but its ports. */
export class Cloud implements Surroundings {
  readonly time: Time;
  readonly random: Random;
  /** Change the fields of these two at any time. */
  readonly weather: Weather;
  readonly quotas: Quotas;
  readonly network: Network;
  readonly table: Table;
  readonly controlTable: Table;
  readonly queues = new Map<string, Queue>();
  readonly topics = new Map<string, Topic>();
  /** The latest lines that processes logged. */
  readonly logs: LogLine[] = [];
  /** What AWS would have refused as malformed or too large. */
  readonly refusals: string[] = [];
  onLog?: (line: LogLine) => void;
  private readonly account: string;
  private serial = 0;

  constructor({ seed = 1, latencyMs = 10, time = 'virtual', account, weather, quotas }: CloudOptions = {}) {
    this.time = time === 'real' ? new RealTime() : time === 'virtual' ? new VirtualTime() : time;
    this.account = account ?? '000000000000';
    this.random = new Random(seed);
    this.weather = { ...CALM, ...weather };
    this.quotas = { ...AWS_QUOTAS, ...quotas };
    this.table = new Table(this);
    this.controlTable = new Table(this);
    this.network = new Network(this, latencyMs);
  }

  /** Milliseconds since the start. */
  get now(): number {
    return this.time.now();
  }

  get meter() {
    return this.network.meter;
  }

  spawn(name: string, options?: ProcessOptions): Process {
    return new Process(name, this, options);
  }

  /** Makes the queue, unless it is there. */
  createQueue(name: string, options?: QueueOptions): Queue {
    const url = `https://sqs.model.invalid/000000000000/${name}`;
    if (!this.queues.has(url)) this.queues.set(url, new Queue(url, this, options));
    return this.queue(url);
  }

  createTopic(name: string): Topic {
    const arn = `arn:aws:sns:model:${this.account}:${name}`;
    if (!this.topics.has(arn)) this.topics.set(arn, new Topic(arn, this, this.meter));
    return this.topic(arn);
  }

  queue(url: string): Queue {
    const queue = this.queues.get(url);
    if (!queue) throw refusal(this, 'SQS', 'QueueDoesNotExist', url);
    return queue;
  }

  topic(arn: string): Topic {
    const topic = this.topics.get(arn);
    if (!topic) throw refusal(this, 'SNS', 'NotFoundException', arn);
    return topic;
  }

  advance(ms: number): Promise<void> {
    let over = false;
    this.time.after(ms, () => (over = true));
    return this.time.runUntil(() => over);
  }

  /** Lets time pass until `condition` holds, which is checked after every step. Resolves with the time it took. */
  async until(condition: () => unknown, withinMs = 120_000): Promise<number> {
    const start = this.now;
    let late = false;
    const cancel = this.time.after(withinMs, () => (late = true));
    await this.time.runUntil(() => late || Boolean(condition())).finally(cancel);
    if (late) throw new Error(`still not so after ${withinMs} ms: ${String(condition)}`);
    return this.now - start;
  }

  /** Lets time pass until `work` is done. Virtual time stands still for a promise that is merely awaited. */
  async run<T>(work: Promise<T>, withinMs?: number): Promise<T> {
    let finished = false;
    const finish = () => (finished = true);
    work.then(finish, finish);
    await this.until(() => finished, withinMs);
    return work;
  }

  /** Cuts everyone off from a service. Returns the function that ends the outage. */
  outage(service: Service, how: Cut = 'refuse'): () => void {
    this.network.outages.set(service, how);
    return () => void this.network.outages.delete(service);
  }

  /** Gives the next `times` calls that fit a fate. Returns the function that ends this. */
  intercept(filter: CallFilter, fate: Fate, times = Infinity): () => void {
    const interceptor = (call: Call) => (times > 0 && fits(call, filter) ? (times--, fate) : undefined);
    this.network.interceptors.add(interceptor);
    return () => void this.network.interceptors.delete(interceptor);
  }

  /** Keeps the calls that fit on their way, until `release`. */
  hold(filter: CallFilter): { readonly calls: Call[]; release(): void } {
    const calls: Call[] = [];
    let open = () => {};
    const heldBy = new Promise<void>((resolve) => (open = resolve));
    const stop = this.intercept({ where: (call) => fits(call, filter) && calls.push(call) > 0 }, { heldBy });
    return { calls, release: () => (stop(), open()) };
  }

  /** Lets time pass until a call that fits has taken effect, and its caller does not yet know. */
  async untilCall(filter: CallFilter, withinMs?: number): Promise<Call> {
    let seen: Call | undefined;
    const observer = (call: Call) => void (seen ??= fits(call, filter) ? call : undefined);
    this.network.observers.add(observer);
    await this.until(() => seen, withinMs).finally(() => this.network.observers.delete(observer));
    return seen!;
  }

  /** Needed on real time only, where timers would keep the program running. */
  close(): void {
    this.time.close();
  }

  refused(problem: string): void {
    this.refusals.push(problem);
  }

  log(line: LogLine): void {
    if (this.logs.push(line) > 2 * KEPT_LINES) this.logs.splice(0, KEPT_LINES);
    this.onLog?.(line);
  }

  nextNumber(): number {
    return ++this.serial;
  }
}
