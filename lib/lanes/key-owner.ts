import type { Ingress } from '../messaging/ingress';
import { NotSent } from '../messaging/ordered-sender';
import type { HeldKeys } from '../parking/held-keys';
import type { HoldOwner } from '../parking/hold-owner';
import { warnSparingly } from '../platform/async/loop';
import { retryWith } from '../platform/async/retry';
import { sleep } from '../platform/async/time';
import { AttemptError } from '../platform/attempt-error';
import { invariant } from '../platform/invariant';
import { ServiceError, type Ports } from '../platform/ports';
import { backoff } from '../protocol/backoff';
import type { HeldBackKey } from '../protocol/held-back';
import type { RoutingTable } from '../protocol/routing-table';
import type { LaneDelivery } from './delivery';
import { REPORT_AFTER_MS } from './held-back';
import { Interrupted } from './interrupted';
import type { LaneEnd, OpenLane } from './open-lane';
import type { TableView } from './table-view';
import type { WaitCause, Waiter, Workload } from './workload';

/** The parts of a lane worker that all its keys share. */
export interface WorkerServices {
  readonly ports: Ports;
  readonly ingress: Ingress;
  readonly endpoint: string;
  /** The incarnation that the table gives lanes to. */
  readonly id: string;
  /** The worker's name, for the records that it parks. */
  readonly name: string;
  readonly view: TableView;
  readonly workload: Workload;
  readonly heldKeys: HeldKeys;
  /** Whether its heartbeats are going out. */
  isHeard(): boolean;
}

/** A call that has failed this often is likely to go on failing for a while. */
const TRIES_BEFORE_WAITING = 2;

/** However many keys wait for AWS, together they try about 500 times a second. */
const MS_PER_WAITER = 2;

/** Slow work begins to count as waiting after this long. */
const SLOW_MS = 100;

/**
 * A worker's right to one key in one lane. Whatever is done for the key waits and calls AWS through this, and so ends
 * with Interrupted once the lane has gone to another node.
 */
export class KeyOwner implements HoldOwner {
  /** Told when a key has been waiting for long enough that operators should be able to see why. */
  onLongWait?: (heldBack: HeldBackKey) => void;
  private current?: LaneDelivery;

  constructor(
    readonly worker: WorkerServices,
    /** Replaced, between deliveries, when the worker has lost the lane and been given it again. */
    public lane: OpenLane,
    readonly group: string,
  ) {}

  get ports(): Ports {
    return this.worker.ports;
  }

  get ingress(): Ingress {
    return this.worker.ingress;
  }

  get endpoint(): string {
    return this.worker.endpoint;
  }

  get table(): RoutingTable {
    return this.worker.view.table;
  }

  /** The delivery that is being worked. */
  get delivery(): LaneDelivery {
    invariant(this.current, 'a key is worked only during a delivery');
    return this.current;
  }

  /** Changes whenever another node or lane may have had the key, so that what is cached about it may be out of date. */
  get tenure(): string {
    return `${this.lane.serial} ${this.table.rulesVersion}`;
  }

  begin(lane: OpenLane, delivery: LaneDelivery): void {
    this.lane = lane;
    this.current = delivery;
  }

  end(): void {
    this.current = undefined;
  }

  /** Whether the work on a delivery is still going on. What was begun for one that has been given up should stop. */
  isWorking(delivery: LaneDelivery | undefined): boolean {
    return this.current === delivery;
  }

  ready(): Promise<void> {
    return this.lane.ready();
  }

  /**
   * Waits until `work` has settled, for at most `ms`, or until the worker wakes the key. Every wait of a key for
   * something other than the node itself goes through here: see Workload. Throws Interrupted if the key is put back, or
   * once the lane has reached the state `end`.
   */
  wait(cause: WaitCause, work: Promise<unknown> | undefined, ms = Infinity, end: LaneEnd = 'closed'): Promise<void> {
    const { delivery, lane } = this;
    const { workload, ports } = this.worker;
    if (lane.hasReached(end)) return Promise.reject(new Interrupted());
    return new Promise((resolve, reject) => {
      const finish = (error?: Interrupted) => {
        if (workload.waiters.get(delivery) !== waiter) return;
        for (const cancel of cancels) cancel?.();
        workload.endWait(waiter);
        if (error) reject(error);
        else resolve();
      };
      const wake = () => finish();
      const putBack = (seconds: number) => finish(new Interrupted(seconds));
      const waiter: Waiter = { delivery, wait: cause, bytes: delivery.bytes, wake, putBack };
      const waitedMs = ports.clock.now() - (delivery.waitingSince ?? ports.clock.now());
      const since = Math.round(ports.clock.wall() - waitedMs);
      const { isFailing, ...facts } = cause;
      const tell = () => this.onLongWait?.({ ...facts, since });
      const cancels = [
        lane.onReaching(end, () => finish(new Interrupted())),
        ms === Infinity ? undefined : ports.clock.after(ms, wake),
        waitedMs + ms < REPORT_AFTER_MS ? undefined : ports.clock.after(REPORT_AFTER_MS - waitedMs, tell),
      ];
      work?.then(wake, wake);
      workload.beginWait(waiter);
    });
  }

  sleep(cause: WaitCause, ms: number): Promise<void> {
    return this.wait(cause, undefined, ms);
  }

  /** Awaits work that is usually quick, and waits for it as `wait` does if it is not. It may finish in a closed lane. */
  async waitIfSlow<T>(cause: () => WaitCause, work: Promise<T>): Promise<T> {
    let done = false;
    const settled = work.finally(() => (done = true));
    await this.lane.within(SLOW_MS, settled, 'abandoned');
    // The cause is asked for again now and then, since work that is slow at first may go on to fail.
    for (let ms = REPORT_AFTER_MS / 2; !done; ms *= 2) await this.wait(cause(), settled, ms, 'lost');
    return work;
  }

  /** Repeats a call to AWS until it goes through, for as long as the key is this worker's. */
  retryWhileOwned<T>(doing: string, call: () => Promise<T>, options: OwnedRetry = {}): Promise<T> {
    const { ports, lane, current: delivery } = this;
    const { workload } = this.worker;
    const { refusalFails, onFailure } = options;
    let failure: unknown;
    let tries = 0;
    const beforeTry = () => {
      if (!this.isWorking(delivery)) throw new Interrupted();
      // A call that has finished gets its one try at each step without the lease, since its commit is conditional.
      const isFinishing = tries++ === 0 && delivery !== undefined && lane.isFinishing(delivery);
      return isFinishing || lane.hasLease() ? undefined : lane.mayFinish();
    };
    const waitMs = (error: unknown) => {
      if (!(error instanceof ServiceError || error instanceof NotSent)) return undefined;
      if (refusalFails && error instanceof ServiceError && !error.transient) throw new AttemptError(error);
      warnSparingly(ports, doing, error);
      failure = error;
      onFailure?.(error);
      return backoff(tries, 50, Math.max(1000, workload.countWaiting(onFailure ? 'outbox' : 'aws') * MS_PER_WAITER));
    };
    const pause = (ms: number) =>
      tries <= TRIES_BEFORE_WAITING ||
      onFailure ||
      !delivery ||
      !this.isWorking(delivery) ||
      workload.waiters.has(delivery)
        ? sleep(ports.clock, ms)
        : this.wait({ reason: 'aws', error: `could not ${doing}: ${String(failure)}` }, undefined, ms, 'lost');
    return retryWith(ports, { waitMs, beforeTry, pause }, call);
  }
}

export interface OwnedRetry {
  /** The call is one command's own, so a refusal that cannot pass is thrown as an AttemptError. @default false */
  readonly refusalFails?: boolean;
  /** Told of each failure that is tried again. A caller that gives this does the key's waiting itself. */
  onFailure?(error: unknown): void;
}
