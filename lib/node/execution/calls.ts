import { Interrupted } from '../../lanes/interrupted';
import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import type { RunningCall } from '../../lanes/open-lane';
import { TimeSlice } from '../../platform/async/time-slice';
import { AttemptError } from '../../platform/attempt-error';
import type { Clock } from '../../platform/ports';
import type { Message, QueryMessage } from '../../protocol/message';
import { TIMING } from '../../protocol/timing';
import { NonRetryableError, timeoutError } from '../errors';
import type { Settings } from '../options';
import type { Outcome } from './invoke';
import { Slots } from './slots';

/** Stuck handlers may be the fault of their commands, so a node that has had none since is trusted again after this. */
const STALL_MS = 300_000;
const STUCK_TO_STALL = 2;

/** A backlog of handlers that never wait would otherwise run as one stretch, and starve the heartbeats and the lease. */
const SLICE_MS = 20;

/** After its handler has returned, a call keeps its messages hidden for this long without the lease, to commit. */
const FINISH_MS = 5000;

/** How often a key in line for a slot looks whether its type has turned out to be slow. */
const SLOT_CHECK_MS = 350;

/** For how long a type whose call has blocked the node has its messages hidden before each of its calls. */
const BLOCKING_REMEMBERED_MS = 300_000;

interface Handler {
  /** Runs once the call has a slot. */
  beforeStart?(): Promise<void>;
  start(signal: () => AbortSignal): Promise<Outcome>;
}

/** Calls handlers: at most `concurrency` at once, each within its timeout, and never two of one key. */
export class Calls {
  readonly slots: Slots;
  /** Calls that have been given up on and still run, by group. */
  private readonly abandoned = new Map<string, Promise<unknown>>();
  /** By type, for how long messages must be hidden to outlast a call. */
  private readonly blocking = new Map<string, { readonly seconds: number; readonly until: number }>();
  private readonly slice: TimeSlice;
  private readonly hasSeveralTypes: boolean;
  private overdue = 0;
  private overdueAt = -Infinity;
  private returnedAt = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly settings: Settings,
  ) {
    const typeCount = settings.types.length;
    this.slots = new Slots(clock, settings.concurrency, typeCount);
    this.slice = new TimeSlice(clock, SLICE_MS);
    this.hasSeveralTypes = typeCount > 1;
  }

  /** Whether several handlers ignore their timeout while none returns, or so many do that their type has no slot left. */
  get areStuck(): boolean {
    const { concurrency, handlerTimeoutMs } = this.settings;
    const now = this.clock.now();
    const isFull = this.overdue >= this.slots.unreserved;
    if (isFull && now - this.overdueAt >= handlerTimeoutMs) return true;
    const recent = isFull || now - this.overdueAt < STALL_MS;
    return this.overdue >= Math.min(STUCK_TO_STALL, concurrency) && now - this.returnedAt >= handlerTimeoutMs && recent;
  }

  /**
   * A call that the node's own doubt about its lane has aborted is the node's trouble, and is made again at no cost to
   * the command. Throws Interrupted.
   */
  async call(owner: KeyOwner, progress: KeyProgress, message: Message, handler: Handler): Promise<Outcome> {
    for (;;) {
      const outcome = await this.callOnce(owner, progress, message, handler);
      if (outcome) return outcome;
    }
  }

  /**
   * Calls a query's handler, for no longer than its caller waits. It has a copy of the state and commits nothing, so one that
   * ignores its signal is simply left behind, and keeps neither its slot nor its key. Throws Interrupted or AttemptError.
   */
  async query<T>(
    owner: KeyOwner,
    query: QueryMessage,
    leftMs: () => number,
    start: (signal: () => AbortSignal) => Promise<T>,
  ): Promise<T> {
    const { lane } = owner;
    const slot = this.slots.claim(query.type, owner);
    const abort = new LazyAbort();
    try {
      if (slot.granted) await this.awaitSlot(owner, query, slot.granted);
      await this.slice.usedUp();
      await lane.ready();
      const timeoutMs = Math.min(this.settings.handlerTimeoutMs, leftMs());
      if (timeoutMs > 0) {
        const startedAt = this.clock.now();
        const running = start(() => abort.signal);
        this.clock.standStillFor?.(running, timeoutMs);
        const hasEnded = await lane.within(timeoutMs, running, 'lost');
        lane.busyMs += this.clock.now() - startedAt;
        if (hasEnded) return running;
      }
      const isOverdue = timeoutMs === this.settings.handlerTimeoutMs;
      throw new AttemptError(
        isOverdue ? timeoutError('the handler', timeoutMs) : new Error('its caller has stopped waiting'),
      );
    } catch (error) {
      abort.abort((error instanceof AttemptError ? error.cause : error) as Error);
      throw error;
    } finally {
      slot.release();
    }
  }

  /** Awaits the user's schema or store for as long as a handler may take. Throws Interrupted or AttemptError. */
  async withTimeout<T>({ lane }: KeyOwner, what: string, work: Promise<T>): Promise<T> {
    const { handlerTimeoutMs } = this.settings;
    this.clock.standStillFor?.(work, handlerTimeoutMs);
    if (await lane.within(handlerTimeoutMs, work, what === 'save' ? 'abandoned' : 'lost')) return work;
    throw new AttemptError(timeoutError(what, handlerTimeoutMs));
  }

  /** Returns undefined if the handler saw its signal aborted, and so may have returned with its work undone. */
  private async callOnce(
    owner: KeyOwner,
    progress: KeyProgress,
    message: Message,
    { beforeStart, start }: Handler,
  ): Promise<Outcome | undefined> {
    const { lane, group, delivery } = owner;
    const { handlerTimeoutMs } = this.settings;
    const { type, id } = message;
    const earlier = this.abandoned.get(group);
    if (earlier) await owner.wait({ reason: 'slot', type, id }, earlier, handlerTimeoutMs);
    if (this.abandoned.has(group)) return this.stuck();

    const slot = this.slots.claim(type, owner);
    try {
      if (slot.granted) await this.awaitSlot(owner, message, slot.granted);
      if (beforeStart) await beforeStart();
      const hideSeconds = this.hideSeconds(type, progress);
      // No await comes between the last check of the lease and the handler's start. Another handler may block the process
      // during a wait, so the messages are hidden afresh after each one.
      for (let isHidden = hideSeconds === 0 && delivery.hideSeconds === 0; ;) {
        const wait = lane.isReady() ? this.slice.usedUp() : lane.ready();
        if (!wait && isHidden) break;
        isHidden = wait ? isHidden && hideSeconds === 0 : true;
        await (wait ?? this.hide(owner, hideSeconds));
      }
    } catch (error) {
      slot.release();
      throw error;
    }

    const abort = new LazyAbort();
    const call: RunningCall = { delivery, abort: (reason) => abort.abort(reason) };
    const startedAt = this.clock.now();
    // After a freeze the handler's own timers can fire before any of the node's, so its signal is checked as it is read.
    const guarded = () => {
      lane.guard(call);
      return abort;
    };
    delivery.finishingUntil = startedAt + handlerTimeoutMs;
    const endRunning = owner.worker.workload.whileRunning(delivery);
    const running = start(() => guarded().signal);
    this.clock.standStillFor?.(running, handlerTimeoutMs);
    let returned = false;
    const ended = running.then(() => {
      returned = true;
      this.returnedAt = this.clock.now();
      lane.busyMs += this.returnedAt - startedAt;
      slot.release();
      this.abandoned.delete(group);
    });
    lane.calls.add(call);
    try {
      if (!(await lane.within(handlerTimeoutMs, ended, 'abandoned'))) return await this.timeOut(owner, abort, ended);
      delivery.finishingUntil = this.returnedAt + FINISH_MS;
      if (!guarded().wasSeen) return await running;
      return await this.afterAbort(progress, type, this.returnedAt - startedAt);
    } finally {
      endRunning();
      lane.calls.delete(call);
      if (!returned) this.abandoned.set(group, ended);
    }
  }

  /**
   * A key in line for a slot keeps its room, which is what stops a busy node from receiving more. But a line of slow
   * commands would then keep the other types out, so those keys wait as any others do.
   */
  private async awaitSlot(
    owner: KeyOwner,
    { type, id }: Pick<Message, 'type' | 'id'>,
    granted: Promise<void>,
  ): Promise<void> {
    const { lane } = owner;
    while (!(this.hasSeveralTypes && this.slots.isSlow(type))) {
      if (await lane.within(this.hasSeveralTypes ? SLOT_CHECK_MS : Infinity, granted, 'closed')) return;
    }
    await owner.wait({ reason: 'slot', type, id }, granted);
  }

  private hideSeconds(type: string, { checkpoint }: KeyProgress): number {
    const known = this.blocking.get(type);
    return Math.max(checkpoint.hideSeconds ?? 0, known && this.clock.now() < known.until ? known.seconds : 0);
  }

  private async hide({ lane, delivery, worker }: KeyOwner, seconds: number): Promise<void> {
    delivery.hideSeconds = seconds;
    worker.workload.noteHidden(delivery, seconds);
    if (seconds === 0) return;
    const { held } = lane.consumer;
    await lane.within(Infinity, held.renewNow(delivery.held), 'closed');
    // They have reappeared meanwhile, so the call would block the node only to be aborted.
    if (!held.isHidden(delivery.held)) throw new Interrupted();
  }

  /**
   * A handler that blocks the process keeps it from renewing both its lease and its messages, and would be aborted every
   * time. So the next call, here or on another node, has its messages hidden beforehand for long enough. That takes a
   * new delivery, because SQS cannot hide a message again once it has reappeared.
   */
  private async afterAbort(progress: KeyProgress, type: string, tookMs: number): Promise<Outcome | undefined> {
    const { handlerTimeoutMs } = this.settings;
    if (tookMs < TIMING.nodeLeaseMs / 2) return undefined;
    const seconds = Math.ceil((Math.min(tookMs, handlerTimeoutMs) * 1.25) / 1000) + TIMING.visibilitySeconds;
    const wasHiddenLongest = tookMs > handlerTimeoutMs && this.hideSeconds(type, progress) >= seconds;
    if (wasHiddenLongest) return { kind: 'failed', error: timeoutError('the handler', handlerTimeoutMs) };
    this.blocking.set(type, { seconds, until: this.clock.now() + BLOCKING_REMEMBERED_MS });
    await progress.trySaving({ hideSeconds: seconds });
    throw new Interrupted();
  }

  private async timeOut({ lane }: KeyOwner, abort: LazyAbort, ended: Promise<void>): Promise<Outcome> {
    const { handlerTimeoutMs } = this.settings;
    const error = timeoutError('the handler', handlerTimeoutMs);
    abort.abort(error);
    this.overdue++;
    this.overdueAt = this.clock.now();
    void ended.then(() => this.overdue--);
    // Long enough for the leader to move the lane, if it is the node that is stuck and not this command.
    const patienceMs = Math.max(handlerTimeoutMs, 10_000);
    return (await lane.within(patienceMs, ended, 'lost')) ? { kind: 'failed', error } : this.stuck();
  }

  private stuck(): Outcome {
    const why = 'a handler of this key timed out and has not returned; have it heed ctx.signal, and restart the node';
    return { kind: 'failed', error: new NonRetryableError('TimeoutError', why) };
  }
}

/** Makes an AbortSignal only when it is asked for. Most handlers never look at theirs, and making one is slow. */
class LazyAbort {
  private controller?: AbortController;
  private reason?: Error;

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  get wasSeen(): boolean {
    return this.controller?.signal.aborted ?? false;
  }

  abort(reason: Error): void {
    this.reason ??= reason;
    this.controller?.abort(reason);
  }
}
