import { warnSparingly } from '../platform/async/loop';
import type { ItemKey } from '../platform/ports';
import { read, write } from '../platform/store/items';
import { OUTLIVES_QUEUES_MS } from '../platform/store/payloads';
import { CHECKPOINT, type RedeliveryCheckpoint } from '../protocol/checkpoint';
import type { HeldBackKey } from '../protocol/held-back';
import type { Arrival } from '../protocol/message';
import { PARTITIONS } from '../protocol/partitions';
import { isAfter, positionOf, type Position } from '../protocol/position';
import type { LaneDelivery } from './delivery';
import { Interrupted } from './interrupted';
import type { KeyOwner } from './key-owner';

/** A failover and a dead node's long poll each cost a receive, so it takes more than two to suspect a command. */
const SUSPECT_RECEIVES = 3;

type Settled = NonNullable<RedeliveryCheckpoint['settled']>;

/**
 * How far a key has come in one lane, and its checkpoint: what one owner stores for the next, which gets the same lane
 * messages again and cannot otherwise know what became of them.
 */
export class KeyProgress {
  /** The last message that the endpoint has handled or parked. */
  settled?: Settled;
  /** As last read or written. It is read only for a redelivery, and is empty otherwise. */
  checkpoint: RedeliveryCheckpoint = {};
  /** When the lane accepted the last message of the delivery in hand, by SQS's clock. */
  landedAt = 0;
  /** And when it first handed that out. */
  receivedAt = 0;
  /** Whether a handler's sends may have gone out, here or at an earlier owner, for a message that is not settled. */
  mayHaveSent = false;
  /** How often in a row this worker has put the key's messages back to wait. Each time raises their receive count. */
  private deferrals = 0;
  private receiveCount = 1;
  private isTrusted = false;

  /** Writes of the checkpoint go one after another, so that an earlier one cannot land last. */
  private writing?: Promise<unknown>;

  constructor(private readonly owner: KeyOwner) {
    owner.onLongWait = (heldBack) => this.showWait(heldBack);
  }

  /** Whether the delivery in hand has come before, so that another node may have begun it. */
  get isRedelivery(): boolean {
    return this.receiveCount > 1;
  }

  /** Whether it has come so often, apart from the times that this worker has put it back, that it may be crashing nodes. */
  get isSuspect(): boolean {
    return !this.isTrusted && this.receiveCount - this.deferrals >= SUSPECT_RECEIVES;
  }

  /**
   * Lifts the suspicion for a stretch of commands until `distrust`, unless its first has been trusted before. A suspect's commands
   * run one at a time, with writes around each, which would take minutes for the thousands that packs can bring. If one of the
   * stretch does crash the node, the next owner finds its end stored, and watches each command up to there. Throws Interrupted.
   */
  async trust(stretch: readonly Pick<Arrival, 'message'>[]): Promise<boolean> {
    const [first, last] = [stretch[0], stretch.at(-1)];
    if (!first || !last || !isAfter(first.message, this.checkpoint.trustedUpTo)) return false;
    const trustedUpTo = positionOf(last.message);
    await this.owner.retryWhileOwned('write a checkpoint', () => this.saveCheckpoint({ trustedUpTo }));
    return (this.isTrusted = true);
  }

  distrust(): void {
    this.isTrusted = false;
  }

  /** Begins the work on a delivery. Throws Interrupted. */
  async begin({ receiveCount, held }: LaneDelivery): Promise<void> {
    const { owner } = this;
    this.receiveCount = receiveCount;
    this.landedAt = held.messages.at(-1)?.sentAt ?? 0;
    this.receivedAt = held.messages.at(-1)?.firstReceivedAt ?? 0;
    this.checkpoint = {};
    this.mayHaveSent = this.isRedelivery;
    if (!this.isRedelivery) return;
    await owner.ready();
    const stored = await owner.retryWhileOwned('read a checkpoint', () => read(owner.ports, CHECKPOINT, this.itemKey));
    this.checkpoint = stored?.value ?? {};
    const { settled, unsent } = this.checkpoint;
    const [first] = held.messages;
    // Nobody has had the messages since the owner that left this.
    if (first && unsent?.sequence === first.sequence && unsent.receiveCount === first.receiveCount - 1)
      this.mayHaveSent = false;
    if (settled) this.settle({ ...settled, message: settled });
  }

  /** All of the delivery is done. */
  finish(): void {
    this.deferrals = 0;
    const { heldBack, hideSeconds } = this.checkpoint;
    if (heldBack || hideSeconds) void this.trySaving({ heldBack: undefined, hideSeconds: undefined });
  }

  /** The delivery has ended early with this error. */
  giveUp(error: unknown): void {
    if (error instanceof Interrupted && error.seconds > 0) this.deferrals++;
  }

  /** What tells the next owner of a delivery which is given up that none of its sends have gone out, if that is so. */
  unsentOf({ held, acknowledged }: LaneDelivery): RedeliveryCheckpoint['unsent'] {
    const first = this.mayHaveSent ? undefined : held.messages[acknowledged];
    return first && { sequence: first.sequence, receiveCount: first.receiveCount };
  }

  isSettled({ message, source }: Pick<Arrival, 'message' | 'source'>): boolean {
    return this.settled?.source === source && !isAfter(message, this.settled);
  }

  /** Whether a delivery has anything that this worker has settled, as a router's second copy may be. */
  hasSettledAnyOf({ steps }: LaneDelivery): boolean {
    return steps.some(
      ({ envelope }) =>
        envelope?.kind === 'run' && envelope.messages.some((message) => this.isSettled({ ...envelope, message })),
    );
  }

  settle({ message, source, generation }: Pick<Arrival, 'source' | 'generation'> & { message: Position }): void {
    if (this.settled?.source === source && !isAfter(message, this.settled)) return;
    this.settled = { sequence: message.sequence, index: message.index, source, generation };
  }

  /** Stores the checkpoint, with these changes and with how far the key has come. */
  saveCheckpoint(changes: RedeliveryCheckpoint): Promise<unknown> {
    const checkpoint = (this.checkpoint = { ...this.checkpoint, settled: this.settled, ...changes });
    const save = () => write(this.owner.ports, CHECKPOINT, this.itemKey, checkpoint, { keepMs: OUTLIVES_QUEUES_MS });
    return (this.writing = this.writing?.then(save, save) ?? save());
  }

  /** The same, for what no promise rests on. It never rejects. */
  trySaving(changes: RedeliveryCheckpoint): Promise<unknown> {
    return this.saveCheckpoint(changes).catch((error: unknown) =>
      warnSparingly(this.owner.ports, 'write a checkpoint', error),
    );
  }

  /** Stores why the key waits, once for each reason, so that `explain` can say it of any key. */
  private showWait(heldBack: HeldBackKey): void {
    const shown = this.checkpoint.heldBack;
    const isNews = shown?.reason !== heldBack.reason || shown.id !== heldBack.id || (!shown.error && heldBack.error);
    if (isNews) void this.trySaving({ heldBack });
  }

  private get itemKey(): ItemKey {
    return checkpointKey(this.owner.endpoint, this.owner.group);
  }
}

export const checkpointKey = (endpoint: string, group: string): ItemKey => ({
  pk: PARTITIONS.note + group,
  sk: endpoint,
});
