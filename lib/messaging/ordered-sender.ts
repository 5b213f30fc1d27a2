import { Semaphore } from '../platform/async/locks';
import { Pending } from '../platform/async/pending';
import { retrying } from '../platform/async/retry';
import type { EntryOutcome, Ports } from '../platform/ports';
import { Batcher } from '../platform/sqs/batcher';
import { brand } from '../protocol/brand';
import { LIMITS } from '../protocol/limits';
import { messageBytes } from '../protocol/message';
import type { Prepared } from '../protocol/outgoing';
import { pack, PACK_BYTES, packedBytes } from '../protocol/pack';

const TRIES = 8;
const KEYS_IN_FLIGHT = 320;

/** A message that was held back, so that it could not overtake an earlier one of its key that failed. */
export class NotSent extends Error {
  override readonly name = 'NotSent';

  static {
    brand(this, 'NotSent');
  }
}

export interface SendConditions {
  /** Awaited when the message has its turn, and fails it by rejecting. */
  readonly ready?: Promise<unknown>;
  /**
   * For a sender that tries again by itself for as long as it takes, and may give up meanwhile. The message gets one
   * try, and is dropped if this returns false when its turn comes.
   */
  isWanted?(): boolean;
}

export interface Destination {
  send(messages: Prepared[]): Promise<EntryOutcome[]>;
  readonly maxBytes: number;
  mayPack(message: Prepared): boolean;
}

interface Waiting {
  readonly message: Prepared;
  /** Removed once it has resolved. */
  ready?: Promise<unknown>;
  readonly isWanted?: () => boolean;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * Sends in batches, each key in order. A batch can fail entry by entry while later entries go in, so a key has one
 * message in flight at a time. What has gathered meanwhile goes next, as one pack.
 */
export class OrderedSender {
  /** By message group. A key is here for as long as it has a message waiting or in flight. */
  private readonly queues = new Map<string, Waiting[]>();
  private readonly draining = new Pending();
  private readonly slots = new Semaphore(KEYS_IN_FLIGHT);
  private readonly batcher: Batcher<Prepared>;

  constructor(
    private readonly ports: Ports,
    private readonly destination: Destination,
  ) {
    this.batcher = new Batcher(ports.clock, destination.send, destination.maxBytes);
  }

  send(message: Prepared, { ready, isWanted }: SendConditions = {}): Promise<void> {
    return new Promise((resolve, reject) => {
      const waiting: Waiting = { message, ready, isWanted, resolve, reject };
      // It may reject before the message's turn, or the turn may never come.
      ready?.then(
        () => (waiting.ready = undefined),
        () => undefined,
      );
      const queue = this.queues.get(message.group);
      if (!queue) return this.draining.add(this.drain(message.group, [waiting]));
      // Asking now lets the answer come while the message before this one is in flight.
      if (queue.push(waiting) === 2) this.destination.mayPack(message);
    });
  }

  /** Resolves once every message has been sent or has failed. */
  async idle(): Promise<void> {
    while (this.queues.size > 0) await this.draining.done();
  }

  private async drain(group: string, queue: Waiting[]): Promise<void> {
    this.queues.set(group, queue);
    let count = 1;
    try {
      for (let head = queue[0]; head; head = queue[0]) {
        count = 1;
        if (head.ready) await head.ready;
        await this.slots.acquire();
        try {
          count = this.countPackable(queue);
          await this.transmit(queue.slice(0, count));
        } finally {
          this.slots.release();
        }
        for (const { resolve } of queue.splice(0, count)) resolve();
      }
    } catch (cause) {
      for (const { reject } of queue.splice(0, count)) reject(cause);
      // The key stays until its senders have heard of the failure, so that what they send before then is held back too.
      await Promise.resolve();
      const why = `not sent, because an earlier message of its key failed: ${(cause as Error).message}`;
      for (const { reject } of queue) reject(new NotSent(why, { cause }));
    }
    this.queues.delete(group);
  }

  /** How many messages from the head of a key's queue go together. */
  private countPackable(queue: readonly Waiting[]): number {
    if (queue.length === 1) return 1;
    let [count, bytes] = [0, 0];
    for (const { message, ready } of queue) {
      bytes += packedBytes(message);
      if (ready || bytes > PACK_BYTES || count === LIMITS.packedMessages || !this.destination.mayPack(message)) break;
      count++;
    }
    return Math.max(1, count);
  }

  private async transmit(taken: readonly Waiting[]): Promise<void> {
    const [first, ...others] = taken.filter(({ isWanted }) => isWanted?.() !== false);
    if (!first) return;
    // Each try sends the very same pack, so that SQS drops it if an earlier try has gone in.
    const packed = pack(
      first.message,
      others.map(({ message }) => message),
    );
    await retrying(this.ports, first.isWanted ? 1 : TRIES, () => this.batcher.add(packed, 0, messageBytes(packed)));
  }
}
