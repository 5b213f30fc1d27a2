import type { Clock } from '../platform/ports';
import type { NodeBeat } from '../protocol/heartbeat';
import type { HeldBackKey, WaitReason } from '../protocol/held-back';
import { AWS_LIMITS } from '../protocol/limits';
import { TIMING } from '../protocol/timing';
import type { LaneDelivery } from './delivery';

/** Bounds on the bodies in hand, by what their keys are doing. Running handlers are bounded by `concurrency`. */
const READY_BYTES = 24 * 1024 * 1024;
const FOLLOWER_BYTES = 16 * 1024 * 1024;
const WAITING_BYTES = 40 * 1024 * 1024;

/** What a waiting key weighs beside its messages: its activation, and the calls that it is in the middle of. */
const WAITER_BYTES = 4096;

/** How fast keys that were put back come again. Looking at one takes a few reads. */
const RETURNS_PER_SECOND = 200;
const RETURN_BYTES_PER_SECOND = 4 * 1024 * 1024;
const LEAST_PUT_BACK_MS = 2000;

/** A node that has been silent for this long has lost its lanes, and hides nothing more. */
const UNREPORTED_MS = TIMING.silenceMs + TIMING.nodeLeaseMs;

/** What a key waits for, and the command that waits. */
export interface WaitCause extends Omit<HeldBackKey, 'since'> {
  /** Whether its own failure is still evidence of an outage. */
  isFailing?(): boolean;
}

export interface Waiter {
  readonly delivery: LaneDelivery;
  readonly wait: WaitCause;
  /** The delivery's, when the wait began. */
  readonly bytes: number;
  /** Ends the wait early, as if what it waits for had come. */
  wake(): void;
  /** Ends the work on the key, and gives its messages back to the lane for that long. */
  putBack(seconds: number): void;
}

/** Keys that were put back for one reason, and return in the same second. */
export interface PutBack {
  readonly wait: WaitCause;
  readonly since: number;
  keys: number;
}

/**
 * Counts what a worker has in hand, and says when there is room for more. This is the one mechanism for every kind of
 * waiting:
 *
 * - A key that waits takes no room, so the worker goes on receiving keys that can run.
 * - Waiting keys have a bounded share of memory. Within it they stay, and go on the moment that they can. Their messages
 *   are hidden for longer the longer they have waited, so that waiting costs few requests.
 * - Beyond it, those that have waited longest are put back in their lanes. They are given times to return that are
 *   spaced out, so that however many there are, they come no faster than the worker can look at them.
 */
export class Workload {
  /** In the order in which they began their present wait. */
  readonly waiters = new Map<LaneDelivery, Waiter>();
  private readonly waitingFor = new Map<WaitReason, number>();
  private ready = 0;
  /** The deliveries in hand that last waited for an outage. Trying them again is no work that keeps a node awake. */
  private readonly inOutage = new Set<LaneDelivery>();
  private workedAt: number;
  private readonly bytes = { ready: 0, followers: 0, waiting: 0 };
  /** When the last key that was put back returns. */
  private lastReturnAt = -Infinity;
  /** By generation, until when messages that were put back may be out of sight. */
  private readonly hiddenUntil = new Map<number, number>();
  /** By the second in which they return, the keys that were put back. */
  private readonly putBack = new Map<number, Map<string, PutBack>>();

  constructor(
    private readonly clock: Clock,
    private readonly prefetch: number,
    private readonly onRoom: () => void,
  ) {
    this.workedAt = clock.now();
  }

  /** How many keys are running or ready to run. */
  get readyKeys(): number {
    return this.ready;
  }

  /** For how long it has had nothing in hand but keys that wait for an outage. */
  get idleMs(): number {
    return this.ready + this.waiters.size > this.inOutage.size ? 0 : this.clock.now() - this.workedAt;
  }

  /** Whether a lane with this many polls out may start another. Each lane's first needs room for one key alone. */
  hasRoom(polls: number): boolean {
    // With more keys put back than can return in time, taking still more would only have them come back too fast.
    const canPutBack = this.lastReturnAt - this.clock.now() < TIMING.putBackSeconds * 1000;
    return canPutBack && this.bytes.ready < READY_BYTES && this.ready + polls * AWS_LIMITS.batchEntries < this.prefetch;
  }

  /** Whether there is room for the messages behind a delivery's first step. They wait for as long as that step takes. */
  hasRoomForFollowers({ followerBytes }: LaneDelivery): boolean {
    return this.bytes.followers + followerBytes <= FOLLOWER_BYTES;
  }

  add(delivery: LaneDelivery): void {
    this.count(delivery, 1);
  }

  remove(delivery: LaneDelivery): void {
    this.waiters.get(delivery)?.wake();
    this.count(delivery, -1);
    if (!this.inOutage.delete(delivery) || delivery.acknowledged > 0) this.workedAt = this.clock.now();
    this.onRoom();
  }

  /** A large message leaves its bytes to others while its handler runs, which may be slow. Returns what undoes that. */
  whileRunning({ headBytes }: LaneDelivery): () => void {
    this.bytes.ready -= headBytes;
    if (this.bytes.ready + headBytes >= READY_BYTES) this.onRoom();
    return () => void (this.bytes.ready += headBytes);
  }

  beginWait(waiter: Waiter): void {
    const { delivery, wait, bytes } = waiter;
    // Of several calls that a key makes side by side, one can still be waiting when another has ended the step.
    this.waiters.get(delivery)?.wake();
    delivery.waitingSince ??= this.clock.now();
    if (!this.inOutage.has(delivery)) this.workedAt = this.clock.now();
    if (wait.reason === 'outage') this.inOutage.add(delivery);
    else if (wait.reason === 'retry') this.inOutage.delete(delivery);
    this.waiters.set(delivery, waiter);
    this.waitingFor.set(wait.reason, this.countWaiting(wait.reason) + 1);
    this.count(delivery, -1);
    this.bytes.waiting += WAITER_BYTES + bytes;
    for (const oldest of this.waiters.values()) {
      if (this.bytes.waiting <= WAITING_BYTES || oldest === waiter) break;
      oldest.putBack(this.scheduleReturn(oldest));
    }
    this.onRoom();
  }

  endWait({ delivery, wait, bytes }: Waiter): void {
    if (!this.waiters.delete(delivery)) return;
    this.waitingFor.set(wait.reason, this.countWaiting(wait.reason) - 1);
    this.bytes.waiting -= WAITER_BYTES + bytes;
    this.count(delivery, 1);
  }

  countWaiting(reason: WaitReason): number {
    return this.waitingFor.get(reason) ?? 0;
  }

  /** For how long to hide a delivery's messages: half the time that its key has waited. */
  visibilitySeconds(delivery: LaneDelivery): number {
    if (!this.waiters.has(delivery)) return TIMING.visibilitySeconds;
    const seconds = Math.floor((this.clock.now() - (delivery.waitingSince ?? 0)) / 2000);
    if (seconds <= TIMING.visibilitySeconds) return TIMING.visibilitySeconds;
    const capped = Math.min(seconds, TIMING.waitingVisibilitySeconds);
    this.noteHidden(delivery, capped);
    return capped;
  }

  /** No receive sees a hidden message, even once this worker is dead, so its generation must not retire meanwhile. */
  noteHidden({ generation }: LaneDelivery, seconds: number): void {
    if (seconds <= TIMING.visibilitySeconds || !Number.isFinite(generation)) return;
    const until = this.clock.now() + seconds * 1000 + TIMING.clearMs;
    this.hiddenUntil.set(generation, Math.max(until, this.hiddenUntil.get(generation) ?? until));
  }

  /**
   * The oldest generation that is hidden for long, and for how much longer anything is. A node can hide a waiting key
   * and die before its next heartbeat, so this also counts what may be done to those in the next few seconds.
   */
  hidden(): Pick<NodeBeat, 'deferredGeneration' | 'deferredMs'> {
    const now = this.clock.now();
    let [generation, until] = [Infinity, now];
    for (const [hidden, hiddenUntil] of this.hiddenUntil) {
      if (hiddenUntil < now) this.hiddenUntil.delete(hidden);
      else [generation, until] = [Math.min(generation, hidden), Math.max(until, hiddenUntil)];
    }
    for (const delivery of this.waiters.keys()) {
      const waitedMs = now - (delivery.waitingSince ?? now);
      if (waitedMs < LEAST_PUT_BACK_MS) continue;
      const hideMs = Math.min(waitedMs + UNREPORTED_MS, TIMING.waitingVisibilitySeconds * 1000);
      generation = Math.min(generation, delivery.generation);
      until = Math.max(until, Math.max(this.lastReturnAt, now + hideMs) + UNREPORTED_MS);
    }
    return generation === Infinity ? {} : { deferredGeneration: generation, deferredMs: Math.round(until - now) };
  }

  /** The keys that have been put back, and have yet to return. */
  *keysPutBack(): Generator<PutBack> {
    const now = this.clock.now();
    for (const [second, groups] of this.putBack) {
      if (second * 1000 < now) this.putBack.delete(second);
      else yield* groups.values();
    }
  }

  private count({ headBytes, followerBytes }: LaneDelivery, sign: 1 | -1): void {
    this.ready += sign;
    this.bytes.ready += sign * headBytes;
    this.bytes.followers += sign * followerBytes;
  }

  /** Returns the seconds until a key's place in the line of those that were put back. */
  private scheduleReturn({ delivery, wait, bytes }: Waiter): number {
    const now = this.clock.now();
    const since = delivery.waitingSince ?? now;
    const leastMs = Math.min(Math.max(LEAST_PUT_BACK_MS, now - since), TIMING.waitingVisibilitySeconds * 1000);
    const spacingMs = 1000 * Math.max(1 / RETURNS_PER_SECOND, bytes / RETURN_BYTES_PER_SECOND);
    this.lastReturnAt = Math.max(this.lastReturnAt, now + leastMs) + spacingMs;

    const second = Math.ceil(this.lastReturnAt / 1000);
    const groups = this.putBack.get(second) ?? new Map<string, PutBack>();
    const { reason, type, error, stack } = wait;
    const group = groups.get(`${reason} ${type}`) ?? { wait: { reason, type, error, stack }, since, keys: 0 };
    group.keys++;
    this.putBack.set(second, groups.set(`${reason} ${type}`, group));
    return Math.ceil((this.lastReturnAt - now) / 1000);
  }
}
