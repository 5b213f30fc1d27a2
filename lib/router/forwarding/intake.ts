import { KeyedQueue } from '../../platform/async/locks';
import { Pending } from '../../platform/async/pending';
import { within } from '../../platform/async/time';
import type { Ports, Received } from '../../platform/ports';
import { Consumer } from '../../platform/sqs/consumer';
import type { Delivery } from '../../platform/sqs/held';
import { readMeta } from '../../protocol/entry';
import { AWS_LIMITS } from '../../protocol/limits';
import type { TimerNotices } from '../../timers/notices';
import { PollLimit } from '../poll-limit';
import { Forwarder, type TableSource } from './forwarder';
import { Linger } from './linger';
import type { Waker } from './waker';

const POLLS = 16;
/** The most keys in flight: enough for the sends under way, and for each lane's next batch to be half full. */
const KEYS = { underWay: 1000, perLane: AWS_LIMITS.batchEntries / 2 };
/** The most bytes in flight. Each message is copied several times in memory, and the router's function has little. */
const MOST_BYTES = 3 * 1024 * 1024;
const POLL_BYTES = MOST_BYTES / 3;
const FINISH_MS = 1000;
const END_POLLS_MS = 21_000;

/** A caller who has had an answer often sends the key's next command at once, and signals and packs seldom come alone. */
function isUnawaited({ attributes }: Received): boolean {
  const meta = readMeta(attributes);
  return !meta?.reply && !meta?.signal;
}

/** The leader's forwarding: it receives from the entry queue, and deletes what the lanes have acknowledged. */
export class Intake {
  readonly forwarder: Forwarder;
  private readonly consumer: Consumer;
  private readonly byKey = new KeyedQueue();
  private readonly settling = new Pending();
  private readonly linger: Linger;
  private readonly pollLimit: PollLimit;
  private isStopping = false;
  private bytes = 0;
  private shortestWaitMs = Infinity;
  /** A slowly decaying maximum of recent messages' sizes. */
  private messageBytes = 0;

  constructor(
    private readonly ports: Ports,
    name: string,
    url: string,
    source: TableSource,
    waker: Waker,
    leads: () => boolean,
    notices: TimerNotices,
  ) {
    this.linger = new Linger(ports.clock, {
      keysInFlight: () => this.byKey.size,
      sendMs: () => this.forwarder.dispatch.sendMs,
      quickestSendMs: () => this.forwarder.dispatch.quickestSendMs,
      flush: () => this.forwarder.dispatch.flush(),
    });
    this.pollLimit = new PollLimit(ports.clock, POLLS);
    this.forwarder = new Forwarder(ports, name, source, waker, () => this.linger.ms, notices);
    this.consumer = new Consumer(ports, {
      url,
      maxPolls: POLLS,
      hasRoom: (polls) => leads() && polls < this.pollLimit.value && this.hasRoom(polls),
      mostMessages: () => this.mostMessages(),
      mayRenew: leads,
      onDelivery: (delivery) => this.take(delivery),
      onPoll: (startedAt) => this.linger.polled(startedAt),
    });
    this.consumer.poll();
  }

  /** Receives no more, and finishes what is in flight. `ended` resolves once its polls have ended too. */
  async stop(): Promise<{ ended: Promise<unknown> }> {
    const { clock } = this.ports;
    this.isStopping = true;
    const polls = this.consumer.end(END_POLLS_MS);
    const finished = this.byKey.idle().then(() => this.settling.done());
    await within(clock, FINISH_MS, finished);
    return { ended: Promise.all([polls, within(clock, END_POLLS_MS, finished)]) };
  }

  poll(): void {
    this.consumer.poll();
  }

  /** The least that a message received since the last call had waited, by SQS's clock. Infinity if none has come. */
  takeShortestWaitMs(): number {
    const { shortestWaitMs } = this;
    this.shortestWaitMs = Infinity;
    return shortestWaitMs;
  }

  private mostMessages(): number {
    return Math.max(1, Math.min(AWS_LIMITS.batchEntries, Math.floor(POLL_BYTES / this.messageBytes)));
  }

  /** Room is reserved for each poll under way, since it may bring messages as large as the recent ones. */
  private hasRoom(polls: number): boolean {
    const bytes = this.bytes + polls * this.mostMessages() * this.messageBytes;
    return bytes < MOST_BYTES && this.byKey.size < KEYS.underWay + KEYS.perLane * this.forwarder.dispatch.queues;
  }

  private take(delivery: Delivery): void {
    this.bytes += delivery.bytes;
    const [first] = delivery.messages;
    if (first) this.shortestWaitMs = Math.min(this.shortestWaitMs, first.firstReceivedAt - first.sentAt);
    this.messageBytes = Math.max(delivery.bytes / delivery.messages.length, this.messageBytes * 0.9);
    this.linger.delivered(delivery);
    this.pollLimit.probe();
    // A few keys with slow packs would otherwise take all the room, and keep every other key out for a minute.
    const keepOnly = (count: number) => {
      const { bytes } = delivery;
      this.settling.add(this.consumer.held.shorten(delivery, count));
      this.bytes -= bytes - delivery.bytes;
      this.consumer.poll();
    };
    const { group } = delivery;
    const forwarded = this.byKey.run(group, () => this.forwarder.forward(group, delivery.messages, { keepOnly }));
    const settled = forwarded.then((done) => {
      this.bytes -= delivery.bytes;
      this.consumer.poll();
      // What could not be forwarded comes back after a second, so that a lasting fault does not spin.
      return this.consumer.held.settle(delivery, done, 1, !this.isStopping && delivery.messages.every(isUnawaited));
    });
    this.settling.add(settled);
  }
}
