import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import type { WaitCause, Workload } from '../../lanes/workload';
import { extendHistory, type Failure } from '../../parking/chain';
import type { DueCommand } from '../../parking/key-hold';
import { TIMER_SLACK_MS } from '../../platform/async/time';
import type { AttemptError } from '../../platform/attempt-error';
import type { RedeliveryCheckpoint } from '../../protocol/checkpoint';
import { covers, isParkable, type ParkOrder } from '../../protocol/held-back';
import type { Arrival } from '../../protocol/message';
import type { Attempt } from '../../protocol/parked';
import { formatPosition } from '../../protocol/position';
import { HandlerFailed } from '../errors';
import type { Settings } from '../options';
import {
  afterFailure,
  MOST_BACKOFF_MS,
  NO_ATTEMPTS,
  refunded,
  retrySettingsFor,
  type Attempts,
  type FailedCall,
} from './attempts';
import type { Breaker } from './breaker';
import { asError, describeThrown, type Thrown } from './thrown';

/** The first key of an outage must not be parked while more are still joining it. */
const QUIET_BEFORE_PARKING_MS = 1000;
const LOOK_EVERY_MS = 100;

/** A command to run: fresh from its lane, or a parked record whose turn has come. */
export type Task = Arrival & Partial<Pick<DueCommand, 'record' | 'isDiscarded'>>;

/** Names one command in one round of its attempts, for the checkpoint. An operator's retry begins a new round. */
export function callName({ endpoint, message, record }: Task): string {
  return `${endpoint} ${formatPosition(message)} ${record?.value.round ?? 0}`;
}

interface Failing {
  readonly call: string;
  readonly attempts: Attempts;
  /** Its type's count of successes on this node when it last failed here. */
  readonly successesBefore?: number;
  readonly isOwnFault?: boolean;
  /** The wait that its handler has named, or a back-off of over a minute, until that has passed. */
  readonly delay?: { readonly ms: number; readonly until: number };
  /** Set once `onExhausted` is to run in place of its handler. It is not stored, so another node tries the handler again. */
  readonly exhausted?: { readonly error: Error; readonly attemptNumber: number };
}

/**
 * Carries out the decisions of attempts.ts during one delivery: it waits, and tells the node's breaker what it sees.
 * A key's commands run in order, so only one of them is failing at any time.
 */
export class Retrier {
  private failing?: Failing;
  private hasNews = false;
  private earlierOrders?: readonly ParkOrder[];

  constructor(
    private readonly owner: KeyOwner,
    private readonly progress: KeyProgress,
    private readonly breaker: Breaker,
    private readonly settings: Settings,
  ) {
    this.failing = progress.checkpoint.failing;
  }

  /** What the checkpoint should say if the delivery is given up now. Undefined if it says all that already. */
  get unsaved(): RedeliveryCheckpoint['failing'] {
    if (!this.failing || !this.hasNews) return undefined;
    const { stack, ...attempts } = this.failing.attempts;
    return { call: this.failing.call, attempts, delay: this.failing.delay };
  }

  /** What the handler sees as `command.attempt`. */
  attemptNumber(task: Task): number {
    const next = (task.record?.value.attempts ?? 0) + this.attemptsOf(task).spent + 1;
    return this.failingAs(task)?.exhausted?.attemptNumber ?? next;
  }

  /** The error to give `onExhausted`, if that is to run in place of the task's handler. */
  exhaustedBy(task: Task): Error | undefined {
    return this.failingAs(task)?.exhausted?.error;
  }

  /** Whether `awaitAdmission` must come before the task's next call. `onExhausted` does not wait for an outage to end. */
  mustWait(task: Task): boolean {
    const { delay, exhausted } = this.failingAs(task) ?? {};
    return !exhausted && (delay !== undefined || this.breaker.detector.isDown(task.message.type));
  }

  /**
   * Waits for as long as the task's handler has asked, and then while its type is down, until it is chosen as a probe.
   * Returns a failure if an operator has ordered it to be parked. Throws Interrupted.
   */
  async awaitAdmission(task: Task): Promise<Failure | undefined> {
    const ordered = await this.awaitDelay(task);
    if (ordered) return ordered;
    const attempts = this.attemptsOf(task);
    const place = this.breaker.admit(task.message.type, attempts.failures === 0 && !this.progress.isRedelivery);
    if (!place) return undefined;
    if (this.failing && attempts !== NO_ATTEMPTS) this.failing = { ...this.failing, attempts: refunded(attempts) };
    return this.wait(task, 'outage', place.admitted).finally(place.leave);
  }

  /** Tells the breaker of a commit. One that `onExhausted` has made is no sign that the type's handler works. */
  committed(task: Task, kind: 'handled' | 'rejected'): void {
    const { type } = task.message;
    if (this.exhaustedBy(task)) this.breaker.parked(type, this.owner.group);
    else this.breaker.detector[kind === 'handled' ? 'succeeded' : 'rejected'](type);
  }

  /** The command that was failing has been committed or parked. */
  forget(): void {
    this.hasNews = false;
  }

  /**
   * Records a failed call, and waits for its back-off. Returns the task's failure instead if it is to be parked.
   * Throws Interrupted.
   */
  async failed(task: Task, failure: AttemptError): Promise<Failure | undefined> {
    if (this.exhaustedBy(task)) return this.afterOnExhausted(task, failure.cause);
    const { owner, breaker } = this;
    const { log, clock } = owner.ports;
    const { id, type, key } = task.message;
    const retry = retrySettingsFor(type, this.settings.retry);
    const thrown = describeThrown(failure.cause);
    const { stack, afterMs } = thrown;
    const attemptNumber = this.attemptNumber(task);
    const successesBefore = breaker.detector.successCount(type);
    const call = { attempt: this.attemptWith(thrown.text), stack, afterMs, cause: this.judge(task, thrown) };
    const next = afterFailure(this.attemptsOf(task), call, retry, owner.worker.workload.countWaiting('outage'));
    const { attempts } = next;
    const isDelayed = next.state === 'backing-off' && (afterMs !== undefined || next.waitMs > MOST_BACKOFF_MS);
    const delay = isDelayed ? { ms: next.waitMs, until: clock.wall() + next.waitMs } : undefined;
    this.failing = { call: callName(task), attempts, successesBefore, isOwnFault: call.cause === 'own-fault', delay };
    this.hasNews = true;
    if (attempts.failures <= retry.attempts) {
      log.warn('a command failed', { id, type, key, error: thrown.name, failures: attempts.failures });
    }
    // If it crashes its node some time after each failure, its attempts must still run out. A named wait must outlast
    // the node too, and so must a long back-off, which the end of a Lambda node's shift would otherwise cut short.
    if (delay || (this.progress.isSuspect && next.state === 'backing-off'))
      await this.progress.trySaving({ failing: this.unsaved });
    if (next.state === 'backing-off') return delay ? undefined : this.wait(task, 'retry', undefined, next.waitMs);
    if (next.state === 'held-back') return this.wait(task, 'outage', undefined, next.waitMs);
    if (next.state === 'last-chance' && (await this.outageShows(task, successesBefore))) return undefined;

    if (!this.mayCompensate(failure, thrown)) return attempts;
    log.warn('a command has no attempt left, and goes to onExhausted', { id, type, key, error: thrown.name });
    this.failing = { ...this.failing, exhausted: { error: asError(failure.cause), attemptNumber } };
    return undefined;
  }

  /** After a failure that is not the handler's own, the handler has not run, or may have done all its work. */
  private mayCompensate(failure: AttemptError, { kind }: Thrown): boolean {
    return this.settings.onExhausted !== undefined && failure instanceof HandlerFailed && kind !== 'permanent';
  }

  /** The failure to park a task with, when `onExhausted` or its commit has failed too. */
  private afterOnExhausted(task: Task, error: unknown): Failure {
    const attempts = this.attemptsOf(task);
    if (error === this.exhaustedBy(task)) return attempts;
    const { text, stack } = describeThrown(error);
    const attempt = this.attemptWith(`${text} (in onExhausted, after ${attempts.history.at(-1)?.error})`);
    return { ...attempts, history: extendHistory(attempts.history, [attempt]), stack };
  }

  private attemptWith(error: string): Attempt {
    const { name: node, endpoint } = this.settings;
    return { at: this.owner.ports.clock.wall(), node, endpoint, error };
  }

  /** Waits for what is left of a wait that the task's handler has named, on this node or on the one before. */
  private async awaitDelay(task: Task): Promise<Failure | undefined> {
    const failing = this.failingAs(task);
    if (!failing?.delay) return undefined;
    const { clock } = this.owner.ports;
    // Another node's clock may be ahead of this one's, which must not make the wait longer than was asked.
    const endsAt = clock.now() + Math.min(failing.delay.ms, failing.delay.until - clock.wall());
    // An order to park wakes every key that it may cover, so a wait can end early.
    do {
      const ordered = await this.wait(task, 'retry', undefined, Math.max(0, Math.ceil(endsAt - clock.now())));
      if (ordered) return ordered;
    } while (endsAt - clock.now() > TIMER_SLACK_MS);
    this.failing = { ...failing, delay: undefined };
    return undefined;
  }

  /** Returns the task's failure if an operator has it parked, before the wait or during it. */
  private async wait(
    task: Task,
    reason: 'retry' | 'outage',
    work?: Promise<unknown>,
    ms?: number,
  ): Promise<Failure | undefined> {
    const { owner } = this;
    const cause = this.waitCause(task, reason);
    const earlierOrders = task.record ? (this.earlierOrders ??= this.ordersBeforeRetry()) : [];
    const isOrdered = () =>
      (owner.table.parkOrders ?? []).some(
        (order) =>
          covers(order, { endpoint: owner.endpoint, group: owner.group, type: task.message.type }) &&
          task.message.sentAt <= order.at &&
          !earlierOrders.some(({ at }) => at === order.at),
      );
    if (!isOrdered()) await owner.wait(cause, work, ms);
    if (!isOrdered()) return undefined;
    const attempts = this.attemptsOf(task);
    if (attempts.failures > 0) return attempts;
    const error = `HeldBack: an operator parked it before it had run, in an outage of its type: ${cause.error}`;
    return { history: [this.attemptWith(error)], failures: 0 };
  }

  /**
   * An order is not for a parked command that the operator has retried since. A retry that has just come is later than
   * every order so far. One that was put back in its lane may have missed some, which the time of its message tells.
   */
  private ordersBeforeRetry(): readonly ParkOrder[] {
    const { table, delivery } = this.owner;
    // Only the first message counts, since the leader sends more wakes to a chain that stands still.
    const [first] = delivery.held.messages;
    const retriedAt = first && first.receiveCount > 1 ? first.sentAt : Infinity;
    return (table.parkOrders ?? []).filter(({ at }) => at <= retriedAt);
  }

  private waitCause(task: Task, reason: 'retry' | 'outage'): WaitCause {
    const { type, id } = task.message;
    const { detector, lastErrorNames } = this.breaker;
    const { attempts = NO_ATTEMPTS, successesBefore, isOwnFault } = this.failingAs(task) ?? {};
    const { failures, history, stack } = attempts;
    const othersError = lastErrorNames.get(type);
    const error = history.at(-1)?.error ?? (othersError && `${othersError}: thrown for another command`);
    const isFailing = () => !isOwnFault && detector.successCount(type) === successesBefore;
    return { reason, type, id, failures, error, stack, isFailing };
  }

  private failingAs(task: Task): Failing | undefined {
    return this.failing && this.failing.call === callName(task) ? this.failing : undefined;
  }

  private attemptsOf(task: Task): Attempts {
    return this.failingAs(task)?.attempts ?? NO_ATTEMPTS;
  }

  /** Tells the outage detector of a failure, and says what seems to have caused it. */
  private judge(task: Task, thrown: Thrown): FailedCall['cause'] {
    if (thrown.kind === 'permanent') return 'permanent';
    if (thrown.afterMs !== undefined) return 'own-fault';
    const { breaker, owner } = this;
    const { detector } = breaker;
    const { type } = task.message;
    const othersSucceeded = detector.successCount(type) > (this.failingAs(task)?.successesBefore ?? Infinity);
    const isOwnFault = othersSucceeded || (task.record?.value.round ?? 0) > 0;
    const isWidespread = owner.table.outages?.includes(owner.endpoint) ?? false;
    if (thrown.kind === 'other') detector.failed(type, owner.group, isOwnFault, isWidespread, owner.ports.clock.now());
    else detector.unavailable(type);
    breaker.lastErrorNames.set(type, thrown.name ?? 'Error');
    breaker.update();
    if (thrown.kind === 'unavailable') return 'declared-outage';
    if (detector.isDown(type)) return 'suspected-outage';
    return isOwnFault ? 'own-fault' : 'unknown';
  }

  /** Waits while other keys are still beginning to fail, and none of the type succeeds. */
  private async outageShows(task: Task, successesBefore: number): Promise<boolean> {
    const { owner } = this;
    const { detector } = this.breaker;
    const { type } = task.message;
    const isOpen = () => !detector.isDown(type) && detector.successCount(type) === successesBefore;
    while (isOpen() && owner.ports.clock.now() - detector.lastFailedAt < QUIET_BEFORE_PARKING_MS) {
      await owner.sleep(this.waitCause(task, 'retry'), LOOK_EVERY_MS);
    }
    return detector.isDown(type);
  }
}

/** Wakes the keys that a new order is for, so that their retriers see it. */
export function wakeForOrders(orders: readonly ParkOrder[], endpoint: string, workload: Workload): void {
  for (const { wait, delivery, wake } of [...workload.waiters.values()]) {
    const command = { endpoint, group: delivery.held.group, type: wait.type };
    if (isParkable(wait.reason) && orders.some((order) => covers(order, command))) wake();
  }
}
