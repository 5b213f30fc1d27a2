import type { EntryOutcome, Outgoing } from '../../lib/platform/ports';
import type { Meter } from './meter';
import type { Queue } from './queue';
import { RateLimit, Throttled } from './quotas';
import { acceptBatch, Deduplicator, QUEUE_BYTES, sizeOf } from './rules';
import { START_OF_TIME } from './time';
import type { Surroundings } from './weather';

interface Subscription {
  readonly queue: Queue;
  readonly raw: boolean;
  /** A FIFO topic's messages on their way, in order. */
  readonly underway: Outgoing[];
}

const RETRY_MS = 50;

/** One SNS topic: FIFO if its ARN ends in `.fifo`. */
export class Topic {
  readonly fifo: boolean;
  /** From a publish to the subscribed queues. */
  deliveryMs = 10;
  /** Told of each message that goes in, which a deduplicated one does not. */
  onAccept?: (message: Outgoing) => void;
  private readonly subscriptions: Subscription[] = [];
  /** The stack's topic has the throughput scope `MessageGroup`, which is then that of deduplication too. */
  private readonly deduplicator = new Deduplicator('messageGroup');
  private readonly groupMessages: RateLimit;
  private accepted = 0;
  private underway = 0;

  constructor(
    readonly arn: string,
    private readonly around: Surroundings,
    private readonly meter: Meter,
  ) {
    this.fifo = arn.endsWith('.fifo');
    this.groupMessages = new RateLimit(around.time, () => around.quotas.topicGroupMessages);
  }

  /** Copies that are published and not yet in their queue. */
  get depth(): number {
    return this.underway;
  }

  get subscribers(): number {
    return this.subscriptions.length;
  }

  subscribe(queue: Queue, { raw }: { raw: boolean }): void {
    if (queue.fifo && !this.fifo) throw new Error('a standard topic cannot feed a FIFO queue');
    if (this.subscriptions.some((subscription) => subscription.queue === queue)) return;
    this.subscriptions.push({ queue, raw, underway: [] });
  }

  /** Counts messages against their groups, and throws if one is over its quota. */
  checkQuota(messages: readonly Outgoing[]): void {
    if (!this.fifo || this.groupMessages.admits(messages.map(({ group = '' }) => group))) return;
    throw new Throttled('SNS', 'ThrottledException', 'the group');
  }

  publish(messages: readonly Outgoing[]): EntryOutcome[] {
    return acceptBatch(this.around, { service: 'SNS', fifo: this.fifo }, messages, (message) => {
      if (this.fifo && this.deduplicator.isRepeat(message, this.around.time.now())) return;
      this.accepted++;
      this.onAccept?.(message);
      for (const subscription of this.subscriptions) {
        const content = subscription.raw ? { body: message.body, attributes: message.attributes } : this.wrap(message);
        const ids = subscription.queue.fifo && { group: message.group, deduplicationId: message.deduplicationId };
        if (sizeOf(content) > QUEUE_BYTES) this.around.refused('SNS dropped a message whose envelope is too large');
        else if (this.fifo) this.deliverInOrder(subscription, { ...content, ...ids });
        else this.deliverAnyhow(subscription.queue, content);
      }
    });
  }

  private wrap({ body, attributes = {} }: Outgoing): Outgoing {
    const entries = Object.entries(attributes).map(([name, { type, value }]) => [name, { Type: type, Value: value }]);
    const envelope = {
      Type: 'Notification',
      MessageId: `00000000-0000-4000-8000-${String(this.accepted).padStart(12, '0')}`,
      ...(this.fifo && { SequenceNumber: `1${String(this.accepted * 1000).padStart(19, '0')}` }),
      TopicArn: this.arn,
      Message: body,
      Timestamp: new Date(START_OF_TIME + this.around.time.now()).toISOString(),
      ...(entries.length > 0 && { MessageAttributes: Object.fromEntries(entries) }),
    };
    return { body: JSON.stringify(envelope) };
  }

  private deliver(queue: Queue, message: Outgoing): EntryOutcome {
    this.meter.countDelivery(queue.url, message);
    return queue.send([message])[0];
  }

  private deliverInOrder({ queue, underway }: Subscription, message: Outgoing): void {
    const { time, random, weather } = this.around;
    const deliver = () => {
      if (this.deliver(queue, underway[0]!)?.transient) return void time.after(RETRY_MS, deliver);
      underway.shift();
      this.underway--;
    };
    underway.push(message);
    this.underway++;
    time.after(this.deliveryMs + (random.chance(weather.slow) ? random.between(0, 4000) : 0), deliver);
  }

  private deliverAnyhow(queue: Queue, message: Outgoing): void {
    const { time, random, weather } = this.around;
    if (random.chance(weather.mailLost)) return;
    for (let copies = random.chance(weather.mailTwice) ? 2 : 1; copies > 0; copies--) {
      this.underway++;
      time.after(this.deliveryMs + (random.chance(weather.mailLate) ? random.between(0, 8000) : 0), () => {
        this.underway--;
        this.deliver(queue, message);
      });
    }
  }
}
