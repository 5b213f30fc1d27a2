import { LATE_MS, OVERTAKEN_MS } from '../protocol/lateness';
import type { Arrival } from '../protocol/message';
import { isAfter, type Position } from '../protocol/position';
import { CLOCKS_APART_MS } from '../protocol/timing';
import { wasMovedUnordered } from '../routing/generations';
import {
  hasMark,
  isDroppedSend,
  lastDiscarded,
  lastDroppedCauseAt,
  mayBeSentAgain,
  mayComeTwice,
  mayOutliveListing,
} from './discard-marks';
import type { HeldKeys } from './held-keys';
import type { HoldOwner } from './hold-owner';

/** Keeps the copies of what has been discarded from running at one key, with as few reads of the marks as it can. */
export class KeyDiscards {
  /** The last message with a discard's mark: null if there is none, and undefined until that has been read. */
  private lastMark?: Position | null;
  private lastDroppedCauseAt?: number;
  /** When they were read, by the wall clock. */
  private readAt = -Infinity;
  /** When it last had a handler's send, the key may have had a loose record. */
  private hadLooseRecord = false;

  constructor(
    private readonly owner: HoldOwner,
    private readonly heldKeys: HeldKeys,
    private readonly progress: { readonly landedAt: number; readonly receivedAt: number },
  ) {}

  /** Whether the key had any mark when that was last read. */
  get areKnown(): boolean {
    return Boolean(this.lastMark);
  }

  /** Whether the marks must be read afresh for these messages. `hasChain` says that the key has records here. */
  mayBeAmong(arrivals: readonly Arrival[], hasChain: boolean): boolean {
    return this.mayRepeatLooseRecord(arrivals) || arrivals.some((arrival) => this.mayBeSecondCopy(arrival, hasChain));
  }

  /**
   * The one place where the marks of discards are checked. `readsAfresh` is for where a message may have been discarded
   * since the last mark was read.
   */
  async without<T extends Arrival>(arrivals: readonly T[], readsAfresh: boolean): Promise<T[]> {
    const { owner } = this;
    if (readsAfresh && arrivals.length > 0) await this.readLastMark();
    const unlessDiscarded = async (arrival: T): Promise<T[]> => {
      // A copy that an operator has left parked, and has now retried, is meant to run.
      const isRetried = 'record' in arrival || (arrival.message.recalled && !arrival.message.forwards);
      const isNew = this.lastMark && !isRetried;
      const { landedAt } = this.progress;
      const isDropped =
        isNew && (await isDroppedSend(owner.ports, owner.group, arrival, landedAt, this.lastDroppedCauseAt));
      if (isDropped === true || (await this.hasOwnMark(arrival))) return [];
      return [isDropped ? { ...arrival, message: { ...arrival.message, mayBeDiscarded: true } } : arrival];
    };
    const kept = await owner.retryWhileOwned('read what is discarded', () =>
      Promise.all(arrivals.map(unlessDiscarded)),
    );
    return kept.flat();
  }

  private async hasOwnMark(arrival: Arrival): Promise<boolean> {
    if (isAfter(arrival.message, this.lastMark ?? undefined)) return false;
    return hasMark(this.owner.ports, this.owner.group, arrival, 'record' in arrival);
  }

  /**
   * Whether another copy of the message may have been parked and discarded, without the key being listed for it. A late
   * one needs only one look, since whatever is parked here after that is also settled here. That does not hold
   * where the other copy is in a chain that this endpoint does not watch: after an unordered move, or for a handler's send, which
   * may have been forwarded or have had another route. One look serves for all such sends that had landed by then, as in a backlog.
   */
  private mayBeSecondCopy({ message }: Arrival, hasChain: boolean): boolean {
    if (message.resent) return true;
    // Marks are otherwise read again only once the chain has ended.
    if (hasChain && mayComeTwice(message)) return true;
    if (this.readAt < this.progress.landedAt + CLOCKS_APART_MS && mayBeSentAgain(message, this.progress.landedAt))
      return true;
    const now = Math.max(this.progress.receivedAt, this.owner.ports.clock.wall());
    if (this.lastMark === undefined && mayOutliveListing(message, now)) return true;
    const lateMs = this.progress.landedAt - message.sentAt;
    const hasMoved = () => wasMovedUnordered(this.owner.table, message.type);
    return (lateMs > LATE_MS && this.lastMark === undefined) || (lateMs > OVERTAKEN_MS && hasMoved());
  }

  /**
   * Under earlier rules a send's first copy may have had no route. Nothing tells a node when such a record is discarded, so it
   * reads the marks for as long as the key may have one, and once more afterwards.
   */
  private mayRepeatLooseRecord(arrivals: readonly Arrival[]): boolean {
    if (!arrivals.some(({ message }) => mayComeTwice(message))) return false;
    const { hadLooseRecord } = this;
    const isLate = arrivals.some(({ message }) => mayBeSentAgain(message, this.progress.landedAt));
    this.hadLooseRecord = this.heldKeys.mayHaveLooseRecord(this.owner.group, isLate);
    return hadLooseRecord || this.hadLooseRecord;
  }

  async readLastMark(): Promise<void> {
    const { owner } = this;
    const readAt = owner.ports.clock.wall();
    const read = () => lastDiscarded(owner.ports, owner.group);
    const mark = await owner.retryWhileOwned('read what is discarded', read);
    // A send's own mark is written before that of its position, so reading it second misses neither.
    const readCause = () => lastDroppedCauseAt(owner.ports, owner.group);
    this.lastDroppedCauseAt = mark && (await owner.retryWhileOwned('read what is discarded', readCause));
    this.lastMark = mark ?? null;
    this.readAt = readAt;
  }
}
