import { backoff } from '../../protocol/backoff';
import { readSignal, signalMessage } from '../../protocol/entry';
import { AWS_LIMITS } from '../../protocol/limits';
import { TIMING, type Instant } from '../../protocol/timing';
import { warnSparingly } from '../async/loop';
import { instant, Notifier } from '../async/time';
import type { Ports, Received } from '../ports';
import { byGroup } from './groups';
import { bytesOf, HeldMessages, type Delivery, type RenewalPolicy } from './held';

export interface ConsumerOptions extends RenewalPolicy {
  readonly url: string;
  readonly maxPolls: number;
  /** Whether to start a poll, given how many are out. Call `poll` when the answer may have changed. */
  hasRoom(polls: number): boolean;
  /** How many messages the next poll may bring. */
  mostMessages?(): number;
  /** The receiver must pass each delivery to `held.settle`. */
  onDelivery(delivery: Delivery): void;
  /** How long the next poll may wait, if it must not be a long one. */
  waitSeconds?(): number | undefined;
  /** Told of each poll's end. `count` is undefined if it failed. */
  onPoll?(startedAt: number, count: number | undefined): void;
}

const LONG_POLL_SECONDS = 20;
const NUDGE_EVERY_MS = 250;
const BEHIND_MS = 250;
/**
 * A key with a backlog gives its next messages only to a poll that is waiting as its last ones are deleted. Other keys' messages
 * use polls up meanwhile, so for a while after one key has filled a receive there are at least this many.
 */
const BUSY_KEY = { polls: 6, forMs: 200 };

/** SQS may return fewer messages than it has, so having waited says as much as a full receive does. */
function showsBacklog(messages: readonly Received[]): boolean {
  const waited = ({ sentAt, firstReceivedAt }: Received) => firstReceivedAt - sentAt > BEHIND_MS;
  return messages.length === AWS_LIMITS.batchEntries || messages.some(waited);
}

/**
 * Receives from a FIFO queue with as many polls as its load needs. Only one of them is long, because the polls of a
 * dead process go on taking messages, and each hides them once more.
 */
export class Consumer {
  readonly held: HeldMessages;
  private readonly changed: Notifier;
  private polls = 0;
  /** Set while the long poll is under way. */
  private longPollEndsAt?: number;
  private wanted = 1;
  private busyKeyUntil = -Infinity;
  private failures = 0;
  private handingBack = 0;
  private closed = false;

  constructor(
    private readonly ports: Ports,
    private readonly options: ConsumerOptions,
  ) {
    this.held = new HeldMessages(ports, options.url, options);
    this.changed = new Notifier(ports.clock);
  }

  /** Whether it is closed and has nothing under way. */
  get isDone(): boolean {
    return this.closed && this.polls === 0 && this.handingBack === 0;
  }

  poll(): void {
    const hasConnection = () => this.polls === 0 || this.ports.queues.hasSparePoll();
    while (!this.closed && this.polls < this.wanted && hasConnection() && this.options.hasRoom(this.polls))
      void this.receive();
  }

  /** Starts no more polls. Whatever those under way bring is given back. */
  close(): void {
    this.closed = true;
    this.held.flush();
    this.changed.notify();
  }

  /** Closes, and waits up to `ms` for the polls to end. An aborted poll would still take messages. */
  async end(ms: number): Promise<void> {
    this.close();
    const { clock } = this.ports;
    const deadline = clock.now() + ms;
    for (let nudgedAt = -Infinity; !this.isDone && clock.now() < deadline;) {
      if (clock.now() - nudgedAt >= NUDGE_EVERY_MS) {
        nudgedAt = clock.now();
        this.nudge();
      }
      await this.changed.wait(NUDGE_EVERY_MS);
    }
  }

  /** Ends the long poll early, by giving it a message that means nothing, unless it will end within `ms` anyway. */
  nudge(ms = -Infinity): void {
    if (this.longPollEndsAt === undefined || this.longPollEndsAt - this.ports.clock.now() < ms) return;
    const id = this.ports.newId();
    this.ports.queues
      .send(this.options.url, [signalMessage({ kind: 'nudge' }, id, id)])
      .catch((error) => warnSparingly(this.ports, 'end a poll', error));
  }

  private async receive(): Promise<void> {
    const { ports, options } = this;
    const shortSeconds = options.waitSeconds?.();
    const long = this.longPollEndsAt === undefined && shortSeconds === undefined;
    const startedAt = instant(ports.clock);
    this.polls++;
    if (long) this.longPollEndsAt = startedAt.monotonic + LONG_POLL_SECONDS * 1000;
    let messages: Received[] | undefined;
    try {
      const waitSeconds = long ? LONG_POLL_SECONDS : (shortSeconds ?? 1);
      messages = await ports.queues.receive(options.url, {
        waitSeconds,
        visibilitySeconds: TIMING.visibilitySeconds,
        most: options.mostMessages?.(),
      });
      this.failures = 0;
    } catch (error) {
      warnSparingly(ports, 'receive messages', error);
    }
    if (long) this.longPollEndsAt = undefined;
    for (const [group, members] of byGroup(messages ?? [])) this.deliver(group, members, startedAt);
    options.onPoll?.(startedAt.monotonic, messages?.length);
    const least = ports.clock.now() < this.busyKeyUntil ? BUSY_KEY.polls : 1;
    const wanted = this.wanted + (messages && showsBacklog(messages) ? 1 : -1);
    this.wanted = Math.min(options.maxPolls, Math.max(least, wanted));
    if (!messages && !this.closed) await this.changed.wait(backoff(++this.failures, 100, 1000));
    this.polls--;
    if (this.closed) this.changed.notify();
    else this.poll();
  }

  private deliver(group: string, messages: Received[], requestedAt: Instant): void {
    const delivery = { group, messages, bytes: bytesOf(messages) };
    if (messages.length === AWS_LIMITS.batchEntries) this.busyKeyUntil = this.ports.clock.now() + BUSY_KEY.forMs;
    const nudges = messages.every((message) => readSignal(message)?.kind === 'nudge');
    if (!nudges && !this.closed) {
      this.held.hold(delivery, requestedAt);
      return this.options.onDelivery(delivery);
    }
    this.handingBack++;
    void this.held.settle(delivery, nudges ? messages.length : 0).then(() => {
      this.handingBack--;
      if (this.closed) this.changed.notify();
    });
  }
}
