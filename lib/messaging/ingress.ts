import { KeyedQueue, Semaphore } from '../platform/async/locks';
import { retrying } from '../platform/async/retry';
import type { EntryOutcome, Ports } from '../platform/ports';
import { brand } from '../protocol/brand';
import { Batcher } from '../platform/sqs/batcher';
import type { Deployment } from '../protocol/deployment';
import { signalMessage, type Signal } from '../protocol/entry';
import { AWS_LIMITS } from '../protocol/limits';
import { messageBytes } from '../protocol/message';
import type { Prepared } from '../protocol/outgoing';

const TRIES = 8;
const KEYS_IN_FLIGHT = 320;

/** A message that was held back, so that it could not overtake an earlier one of its key that failed. */
export class NotSent extends Error {
  override readonly name = 'NotSent';

  static {
    brand(this, 'NotSent');
  }
}

function holdBack(earlierError: unknown): never {
  const cause = earlierError instanceof NotSent ? earlierError.cause : earlierError;
  throw new NotSent(`not sent, because an earlier message of its key failed: ${(cause as Error).message}`, { cause });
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

/**
 * Sends in batches, each key in order. A batch can fail entry by entry while later entries go in, so a key has one
 * message in flight at a time.
 */
export class OrderedSender {
  private readonly keys = new KeyedQueue();
  private readonly slots = new Semaphore(KEYS_IN_FLIGHT);
  private readonly batcher: Batcher<Prepared>;

  constructor(
    private readonly ports: Ports,
    call: (messages: Prepared[]) => Promise<EntryOutcome[]>,
    maxBytes: number,
  ) {
    this.batcher = new Batcher(ports.clock, call, maxBytes);
  }

  send(message: Prepared, { ready, isWanted }: SendConditions = {}): Promise<void> {
    // It may reject before the message's turn, or the turn may never come.
    ready?.catch(() => undefined);
    const transmit = () =>
      ready ? ready.then(() => this.transmit(message, isWanted)) : this.transmit(message, isWanted);
    return this.keys.run(message.group, transmit, holdBack);
  }

  /** Resolves once every message has been sent or has failed. */
  idle(): Promise<void> {
    return this.keys.idle();
  }

  private async transmit(message: Prepared, isWanted?: () => boolean): Promise<void> {
    const mostTries = isWanted ? 1 : TRIES;
    await this.slots.acquire();
    try {
      if (isWanted?.() === false) return;
      await retrying(this.ports, mostTries, () => this.batcher.add(message, 0, messageBytes(message)));
    } finally {
      this.slots.release();
    }
  }
}

/** The ways into a context: its entry queue and its events topic. */
export class Ingress {
  readonly commands: OrderedSender;
  readonly events: OrderedSender;

  constructor(
    private readonly ports: Ports,
    { entryQueueUrl, eventsTopicArn }: Deployment,
  ) {
    const { queues, topics } = ports;
    this.commands = new OrderedSender(
      ports,
      (batch) => queues.send(entryQueueUrl, batch),
      AWS_LIMITS.queueMessageBytes,
    );
    this.events = new OrderedSender(
      ports,
      (batch) => topics.publish(eventsTopicArn, batch),
      AWS_LIMITS.topicMessageBytes,
    );
  }

  /**
   * Sends one of Laneway's own messages, behind whatever the key has in the entry queue. Without `id` it gets a fresh
   * one: under a fixed id, SQS would drop the wake for a second retry of the same failure as a duplicate.
   */
  signal(group: string, signal: Signal, id = this.ports.newId()): Promise<void> {
    return this.commands.send(signalMessage(signal, group, id));
  }
}
