import { ServiceError } from '../../lib/platform/ports';
import { Meter, type Usage } from './meter';
import type { Process } from './process';
import { Throttled } from './quotas';
import type { Service } from './rules';
import { clientOf, RetryTokens } from './sdk';
import type { Surroundings } from './weather';

export type Operation =
  | 'send'
  | 'receive'
  | 'delete'
  | 'setVisibility'
  | 'depth'
  | 'publish'
  | 'listSubscribers'
  | 'get'
  | 'put'
  | 'deleteItem'
  | 'query'
  | 'scan'
  | 'invoke'
  | 'getMapping'
  | 'switchMapping';

export interface Call {
  readonly process: Process;
  readonly service: Service;
  readonly operation: Operation;
  /** A queue's URL, a topic's ARN or a partition key. */
  readonly target: string;
  /** The messages, handles, item, key or options that the port was given. */
  readonly input: unknown;
}

/** What befalls one call. An empty fate is a call that goes well. */
export interface Fate {
  /** The request waits for this on its way. */
  readonly heldBy?: Promise<unknown>;
  readonly delayMs?: number;
  readonly replyDelayMs?: number;
  /** The caller sees an error: `refused` has no effect, `lost` has, and `late` has it `delayMs` after the error. */
  readonly fails?: 'refused' | 'lost' | 'late';
  /** The call takes effect, and again this much later. The caller sees the second reply. */
  readonly repeatAfterMs?: number;
}

/** A call fails at once, or when the SDK has timed out on each of its attempts. */
export type Cut = 'refuse' | 'blackhole';

const ATTEMPT_MS = 5000;
const REFUSAL_MS = 100;
const SLOW_MS = 100;

export type Serve<T> = (used: Usage, reply: (result: T) => void) => void;

/** Carries calls from processes to the services, and their replies back. */
export class Network {
  readonly meter = new Meter();
  /** Services that nobody reaches. */
  readonly outages = new Map<Service, Cut>();
  /** The first to return a fate decides it. */
  readonly interceptors = new Set<(call: Call) => Fate | undefined>();
  /** Told when a call has taken effect, before its caller knows. */
  readonly observers = new Set<(call: Call, result: unknown) => void>();

  /** When the last of the calls that are delayed will have taken effect. */
  quietAt = 0;
  private readonly retryTokens = new RetryTokens();

  constructor(
    private readonly around: Surroundings,
    /** The round trip: fixed, or drawn between two bounds. */
    public latencyMs: number | readonly [number, number],
  ) {}

  call<T>(call: Call, serve: Serve<T>): Promise<T> {
    const { cpu } = call.process;
    if (!cpu) return this.carry(call, serve);
    const after = (ms: number, task: () => void) => this.around.time.after(ms, () => call.process.resume(task));
    return new Promise((resolve, reject) =>
      after(
        cpu.beginCall(call, 2 * this.legMs()),
        () =>
          void this.carry(call, serve).then(
            (result) => after(cpu.endCall(call, result), () => resolve(result)),
            (error) => after(cpu.endCall(call, undefined), () => reject(error)),
          ),
      ),
    );
  }

  private carry<T>(call: Call, serve: Serve<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!call.process.alive) return;
      const fate = this.fateOf(call);
      const answer = (ms: number, settle: () => void) => this.around.time.after(ms, () => call.process.resume(settle));
      const fail = (ms: number, code: string) =>
        void answer(ms, () => reject(new ServiceError(call.service, code, true, `${call.operation} failed`)));
      const respond = (settle: () => void) => {
        if (fate.fails === 'late') return;
        if (fate.fails === 'lost' || this.cutOf(call)) return fail(fate.replyDelayMs ?? REFUSAL_MS, 'ECONNRESET');
        answer(this.legMs() + (fate.replyDelayMs ?? 0), settle);
      };
      let attempts = 0;
      const succeed = (result: T) => {
        this.retryTokens.earn(call, attempts > 1);
        resolve(result);
      };
      const retryOrReject = (error: Error) => {
        const client = clientOf(call);
        const retries = error instanceof Throttled && attempts < client.attempts && this.retryTokens.spend(call);
        if (!retries) return reject(error);
        answer(this.around.random.next() * client.backoffMs(attempts), depart);
      };
      const arrive = () => {
        attempts++;
        this.perform(
          call,
          serve,
          (result) => respond(() => succeed(result)),
          (error) => respond(() => retryOrReject(error)),
        );
      };
      const depart = () => this.connect(call, 1, fail, () => this.travel(call, serve, fate, arrive));
      if (fate.fails === 'refused') return fail(REFUSAL_MS, 'ThrottlingException');
      if (fate.fails === 'late') fail(ATTEMPT_MS, 'TimeoutError');
      if (fate.heldBy) void fate.heldBy.then(depart);
      else depart();
    });
  }

  /** Through a black hole, each of the SDK's attempts waits for its timeout, and a later one may get through. */
  private connect(call: Call, attempt: number, fail: (ms: number, code: string) => void, proceed: () => void): void {
    const cut = this.cutOf(call);
    if (!cut) return proceed();
    if (cut === 'refuse') return fail(REFUSAL_MS, 'ECONNREFUSED');
    const { attempts, timeoutMs } = clientOf(call);
    if (attempt === attempts) return fail(timeoutMs(attempt), 'TimeoutError');
    this.around.time.after(timeoutMs(attempt), () =>
      call.process.resume(() => this.connect(call, attempt + 1, fail, proceed)),
    );
  }

  private travel<T>(call: Call, serve: Serve<T>, fate: Fate, arrive: () => void): void {
    const ms = this.legMs() + (fate.delayMs ?? 0) + (fate.fails === 'late' ? ATTEMPT_MS : 0);
    const { repeatAfterMs } = fate;
    if (repeatAfterMs === undefined) return this.underWay(ms, arrive);
    const again = () => this.underWay(repeatAfterMs, () => call.process.resume(arrive));
    this.underWay(ms, () => this.perform(call, serve, again, again));
  }

  private underWay(ms: number, arrive: () => void): void {
    const { time } = this.around;
    this.quietAt = Math.max(this.quietAt, ms > SLOW_MS ? time.now() + ms : 0);
    time.after(ms, arrive);
  }

  private perform<T>(call: Call, serve: Serve<T>, reply: (result: T) => void, refuse: (error: Error) => void): void {
    const used = this.meter.count(call);
    try {
      serve(used, (result) => {
        for (const observer of this.observers) observer(call, result);
        reply(result);
      });
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      if (error instanceof Throttled) used.throttled++;
      refuse(error);
    }
  }

  private cutOf({ process, service }: Call): Cut | undefined {
    return process.cuts.get(service) ?? (process.sheltered ? undefined : this.outages.get(service));
  }

  private legMs(): number {
    const { latencyMs } = this;
    return (typeof latencyMs === 'number' ? latencyMs : this.around.random.between(latencyMs[0], latencyMs[1])) / 2;
  }

  private fateOf(call: Call): Fate {
    for (const interceptor of this.interceptors) {
      const fate = interceptor(call);
      if (fate) return fate;
    }
    const { random, weather } = this.around;
    if (call.process.sheltered) return {};
    if (random.chance(weather.throttle)) return { fails: 'refused' };
    if (random.chance(weather.lostReply)) return { fails: 'lost', replyDelayMs: random.between(0, ATTEMPT_MS) };
    if (random.chance(weather.late)) return { fails: 'late', delayMs: random.next() ** 2 * 20_000 };
    if (random.chance(weather.repeat)) return { repeatAfterMs: random.next() ** 3 * ATTEMPT_MS };
    if (!random.chance(weather.slow)) return {};
    return { [random.chance(0.5) ? 'delayMs' : 'replyDelayMs']: random.next() ** 2 * 4000 };
  }
}
