import type { Clock, Ports } from '../../lib/platform/ports';
import type { Cloud } from './cloud';
import { Cpu } from './cpu';
import type { Cut } from './network';
import type { Random } from './random';
import type { Service } from './rules';
import { servicePorts } from './service-ports';
import { START_OF_TIME } from './time';

export const SERVICES: readonly Service[] = ['SQS', 'SNS', 'DynamoDB'];

export interface ProcessOptions {
  /** Outages, failed calls and quotas pass it by, which suits a test's own reads. @default false */
  readonly sheltered?: boolean;
  /** How far its wall clock is ahead. @default 0 */
  readonly skewMs?: number;
  /** How fast both its clocks run. @default 1 */
  readonly clockRate?: number;
  /** It has the share of a core that Lambda gives to this much memory. @default CPU is free */
  readonly memoryMb?: number;
}

/** Whatever runs on these ports acts only when one of their timers or replies comes, and those can be withheld. */
export class Process {
  readonly ports: Ports;
  readonly sheltered: boolean;
  readonly cuts = new Map<Service, Cut>();
  readonly cpu?: Cpu;
  alive = true;
  onCrash?: () => void;
  private frozenAt: { time: number; stalls: boolean; held: (() => void)[] } | undefined;
  private skewMs: number;
  private readonly rate: number;
  private monotonicOrigin: number;

  constructor(
    readonly name: string,
    private readonly cloud: Cloud,
    { sheltered = false, skewMs = 0, clockRate = 1, memoryMb }: ProcessOptions = {},
  ) {
    const random = cloud.random.fork();
    this.sheltered = sheltered;
    this.cpu = memoryMb === undefined ? undefined : new Cpu(cloud.time, memoryMb);
    this.skewMs = skewMs - cloud.time.now() * (clockRate - 1);
    this.rate = clockRate;
    this.monotonicOrigin = cloud.time.now() - random.int(20, 2000);
    const log = (level: 'info' | 'warn') => (message: string, fields?: object) =>
      cloud.log({ at: cloud.time.now(), process: name, level, message, fields });
    this.ports = {
      ...servicePorts(cloud, this),
      clock: this.clock(),
      log: { info: log('info'), warn: log('warn') },
      newId: () => newId(random, cloud.nextNumber()),
      random: () => random.next(),
    };
  }

  get frozen(): boolean {
    return this.frozenAt !== undefined;
  }

  /** Ends it as SIGKILL would. Calls already on their way still take effect, and its long polls stay open. */
  crash(): void {
    if (!this.alive) return;
    this.alive = false;
    this.frozenAt = undefined;
    this.onCrash?.();
  }

  /** Stops it as SIGSTOP would. With `stallClock` its monotonic clock stops too, as a Lambda's may. */
  freeze({ stallClock = false } = {}): void {
    if (this.alive) this.frozenAt ??= { time: this.cloud.time.now(), stalls: stallClock, held: [] };
  }

  thaw(): void {
    if (!this.frozenAt) return;
    const { time, stalls, held } = this.frozenAt;
    this.frozenAt = undefined;
    if (stalls) this.monotonicOrigin += this.cloud.time.now() - time;
    for (const task of held) this.cloud.time.after(0, () => this.resume(task));
  }

  /** Cuts it off from one service, or from all. */
  partition(service?: Service, how: Cut = 'refuse'): void {
    for (const each of service ? [service] : SERVICES) this.cuts.set(each, how);
  }

  reconnect(): void {
    this.cuts.clear();
  }

  /** Makes its wall clock jump, forwards or back. */
  skew(ms: number): void {
    this.skewMs += ms;
  }

  /** For handlers that take time: never ends in a crashed process, nor while it is frozen. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.ports.clock.after(ms, resolve));
  }

  /** Runs `task` as this process: now, when it thaws, or never. */
  resume(task: () => void): void {
    if (this.frozenAt) this.frozenAt.held.push(task);
    else if (this.alive) task();
  }

  private clock(): Clock {
    const { time } = this.cloud;
    const now = () => (time.now() - this.monotonicOrigin) * this.rate;
    return {
      now,
      wall: () => Math.floor(START_OF_TIME + time.now() * this.rate + this.skewMs),
      after: (ms, task) => {
        // Like setTimeout, which waits at least 1 ms and takes an overflow or NaN for 1 ms.
        const waitMs = ms <= 0 ? 0 : ms >= 1 && ms < 2 ** 31 ? ms : 1;
        const due = now() + waitMs;
        let cancelled = false;
        const fire = () => {
          if (cancelled) return;
          if (due - now() > 1) cancel = arm(due - now());
          else if (this.cpu) cancel = time.after(this.cpu.spend(0), () => this.resume(task));
          else task();
        };
        const arm = (delayMs: number) => time.after(delayMs / this.rate, () => this.resume(fire));
        let cancel = arm(waitMs);
        return () => ((cancelled = true), cancel());
      },
    };
  }
}

/** As long as a UUID, in no useful order, and unique in its last ten characters. */
function newId(random: Random, serial: number): string {
  const noise = random.int(0, 2 ** 32 - 1).toString(16);
  return `${noise.padStart(8, '0')}-0000-4000-8000-00${noise.slice(-4).padStart(4, '0')}${serial.toString(36).padStart(6, '0')}`;
}
