// Lambda, as AWS documents it. Where it gives no figure, the figure here is an assumption, and docs/performance.md lists it.
import { ServiceError, type Functions } from '../../lib/platform/ports';
import type { Cloud } from './cloud';
import type { EventSourceMapping } from './mapping';
import type { Operation } from './network';
import type { Process } from './process';

/** A Node function with three of the SDK's clients is reported to start in about 375 ms. Ours have a fourth. */
const COLD_START_MS = [450, 750] as const;
/** From an asynchronous invocation's being accepted to its start. */
const QUEUED_MS = [20, 80] as const;
const KEPT_WARM_MS = 600_000;
/** The construct has Lambda drop an event that it could not start within this time. */
const EVENT_AGE_MS = 60_000;

/** What one execution environment does with an event. It returns the process that does the work, and the work. */
export type Runtime<Event, Result> = (event: Event, remainingMs: number) => { process: Process; done: Promise<Result> };

export interface FunctionOptions<Event, Result> {
  readonly memoryMb: number;
  readonly timeoutMs: number;
  /** Executions that no other function can take, and the most that this one can have. */
  readonly reserved?: number;
  /** Runs once in each new execution environment. */
  init(): Runtime<Event, Result>;
}

/** One function, with its execution environments and its bill. */
export class LambdaFunction<Event = object, Result = unknown> {
  invocations = 0;
  throttles = 0;
  private endedMs = 0;
  private readonly running = new Set<{ readonly since: number }>();
  private warm: { runtime: Runtime<Event, Result>; since: number }[] = [];

  constructor(
    private readonly lambda: Lambda,
    readonly options: FunctionOptions<Event, Result>,
  ) {}

  get concurrency(): number {
    return this.running.size;
  }

  /** All the time so far, cold starts included. */
  get gbSeconds(): number {
    const { now } = this.lambda.cloud;
    const ms = [...this.running].reduce((sum, { since }) => sum + now - since, this.endedMs);
    return (ms / 1000) * (this.options.memoryMb / 1024);
  }

  /** Has its next invocation start cold. */
  cool(): void {
    this.warm = [];
  }

  /** Returns undefined if it is throttled. The result is undefined if the function throws, dies or times out. */
  invoke(event: Event): Promise<Result | undefined> | undefined {
    const { cloud } = this.lambda;
    if (!this.lambda.hasRoomFor(this)) return void this.throttles++;
    const execution = { since: cloud.now };
    this.invocations++;
    this.running.add(execution);
    this.warm = this.warm.filter(({ since }) => cloud.now - since < KEPT_WARM_MS);
    const warm = this.warm.pop()?.runtime;
    return new Promise((resolve) => {
      const start = () => {
        const runtime = warm ?? this.options.init();
        const { process, done } = runtime(event, this.options.timeoutMs);
        const cancelTimeout = cloud.time.after(this.options.timeoutMs, () => process.crash());
        const end = (result?: Result) => {
          if (!this.running.delete(execution)) return;
          cancelTimeout();
          this.endedMs += Math.ceil(cloud.now - execution.since);
          if (process.alive) this.warm.push({ runtime, since: cloud.now });
          resolve(result);
        };
        process.onCrash = end;
        done.then(end, (error) => (this.lambda.onError?.(error), end()));
      };
      if (warm) start();
      else cloud.time.after(cloud.random.between(...COLD_START_MS), start);
    });
  }

  /** As an asynchronous invocation does: after a throttle it is tried again, until it is too old. */
  enqueue(event: Event): void {
    const { cloud } = this.lambda;
    const acceptedAt = cloud.now;
    const attempt = (backoffMs: number) => {
      if (cloud.now - acceptedAt > EVENT_AGE_MS || this.lambda.isDown) return;
      if (!this.invoke(event)) cloud.time.after(backoffMs, () => attempt(2 * backoffMs));
    };
    cloud.time.after(cloud.random.between(...QUEUED_MS), () => attempt(1000));
  }
}

/** An account's functions and event source mappings. */
export class Lambda {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- each function has events of its own
  readonly functions = new Map<string, LambdaFunction<any, any>>();
  readonly mappings = new Map<string, EventSourceMapping>();
  /** The account's quota. */
  concurrency = 1000;
  /** Every invocation that a function asks for is accepted, and then lost. */
  losesCalls = false;
  /** It starts nothing. */
  isDown = false;
  /** Told of what an invocation throws. */
  onError?: (error: Error) => void;

  constructor(readonly cloud: Cloud) {}

  /** Replaces any function of that name, whose invocations run on. */
  define<Event, Result>(name: string, options: FunctionOptions<Event, Result>): LambdaFunction<Event, Result> {
    const known = this.functions.get(name);
    known?.cool();
    if (known) return Object.assign(known, { options });
    this.functions.set(name, new LambdaFunction(this, options));
    return this.functions.get(name)!;
  }

  hasRoomFor({ options, concurrency }: Pick<LambdaFunction<never>, 'options' | 'concurrency'>): boolean {
    if (this.isDown) return false;
    if (options.reserved !== undefined) return concurrency < options.reserved;
    const taken = [...this.functions.values()].reduce((sum, one) => sum + (one.options.reserved ?? one.concurrency), 0);
    return taken < this.concurrency;
  }

  /** Lambda's API, as one process reaches it. */
  portOf(process: Process): Functions {
    const call = <T>(operation: Operation, target: string, input: unknown, act: () => T) =>
      this.cloud.network.call<T>({ process, service: 'Lambda', operation, target, input }, (_, reply) => reply(act()));
    const found = <T>(all: Map<string, T>, name: string): T => {
      if (!all.has(name)) throw new ServiceError('Lambda', 'ResourceNotFoundException', false, name);
      return all.get(name)!;
    };
    return {
      invoke: (name, event) =>
        call('invoke', name, event, () => {
          const target = found(this.functions, name);
          if (!this.losesCalls) target.enqueue(JSON.parse(JSON.stringify(event)));
        }),
      mappingState: (id) => call('getMapping', id, undefined, () => found(this.mappings, id).state),
      switchMapping: (id, state) => call('switchMapping', id, state, () => found(this.mappings, id).switchTo(state)),
    };
  }
}
