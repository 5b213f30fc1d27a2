import type { Clock, Outgoing, Received, ReceiveOptions } from '../platform/ports';
import { AWS_LIMITS } from '../protocol/limits';

interface Queued {
  message: Received;
  /** Set while it is hidden. It cancels its coming back. */
  hiding?: () => void;
}

/** As much of an SQS FIFO queue as one consumer needs where nothing fails. A receive waits until there is a message. */
export class MemoryQueue {
  /** By handle, in the order in which they were sent. */
  private readonly queued = new Map<string, Queued>();
  private readonly groups = new Map<string, Set<Queued>>();
  private readonly acceptedAt = new Map<string, number>();
  private poll?: ReceiveOptions & { reply(messages: Received[]): void };
  private isServing = false;
  private accepted = 0;

  constructor(
    private readonly clock: Clock,
    /** Told of each message that goes in, which a deduplicated one does not. */
    private readonly onAccept?: (message: Received) => void,
  ) {}

  get depth(): number {
    return this.queued.size;
  }

  peek(): Received[] {
    return [...this.queued.values()].map(({ message }) => message);
  }

  send({ body, group = '', deduplicationId = '', attributes = {}, traceHeader }: Outgoing): void {
    const sentAt = this.clock.wall();
    const name = `${group} ${deduplicationId}`;
    if (sentAt - (this.acceptedAt.get(name) ?? -Infinity) < AWS_LIMITS.deduplicationMs) return;
    this.acceptedAt.set(name, sentAt);
    const sequence = String(++this.accepted);
    const message = {
      ...{ body, group, deduplicationId, attributes, traceHeader },
      ...{ handle: sequence, sequence, sentAt, firstReceivedAt: sentAt, receiveCount: 0 },
    };
    const queued = { message };
    this.queued.set(sequence, queued);
    this.groups.set(group, (this.groups.get(group) ?? new Set<Queued>()).add(queued));
    this.onAccept?.(message);
    this.serveSoon();
  }

  receive(options: ReceiveOptions): Promise<Received[]> {
    this.serveSoon();
    return new Promise((reply) => (this.poll = { ...options, reply }));
  }

  delete(handle: string): void {
    const queued = this.queued.get(handle);
    if (!queued) return;
    const { group } = queued.message;
    queued.hiding?.();
    this.queued.delete(handle);
    this.groups.get(group)?.delete(queued);
    if (this.groups.get(group)?.size === 0) this.groups.delete(group);
    this.serveSoon();
  }

  hide(handle: string, seconds: number): void {
    const queued = this.queued.get(handle);
    if (!queued) return;
    queued.hiding?.();
    queued.hiding = this.clock.after(seconds * 1000, () => {
      queued.hiding = undefined;
      this.serveSoon();
    });
  }

  /** Keeps those that are hidden now so for that long. */
  keepHidden(seconds: number): void {
    for (const [handle, { hiding }] of this.queued) if (hiding) this.hide(handle, seconds);
  }

  /** Messages are handed out by a timer, so that nothing runs until the test lets it. */
  private serveSoon(): void {
    if (this.isServing) return;
    this.isServing = true;
    this.clock.after(0, () => {
      this.isServing = false;
      const { poll } = this;
      const taken = poll ? this.take(poll) : [];
      if (taken.length === 0) return;
      this.poll = undefined;
      poll?.reply(taken);
    });
  }

  /** A group gives its messages from the head up to the first hidden one. */
  private take({ most = AWS_LIMITS.batchEntries, visibilitySeconds }: ReceiveOptions): Received[] {
    const taken: Received[] = [];
    for (const group of this.groups.values()) {
      for (const queued of group) {
        if (taken.length === most) return taken;
        if (queued.hiding) break;
        queued.message = { ...queued.message, receiveCount: queued.message.receiveCount + 1 };
        this.hide(queued.message.handle, visibilitySeconds);
        taken.push(queued.message);
      }
    }
    return taken;
  }
}
