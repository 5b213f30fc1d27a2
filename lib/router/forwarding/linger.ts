import type { Clock } from '../../platform/ports';
import type { Delivery } from '../../platform/sqs/held';
import { AWS_LIMITS } from '../../protocol/limits';

const MOST_USUAL_MS = 50;
const KEYS_PER_MS = 8;
/**
 * Only messages older than this show a backlog. Those that gather during a change of leader are younger, and do not.
 */
const BACKLOG_AGE_MS = 1500;
/** A longer wait would make a held message need its visibility renewed, which costs more than a fuller batch saves. */
const MOST_BACKLOG_MS = 700;

interface Batches {
  keysInFlight(): number;
  /** A moving average of how long a send takes. */
  sendMs(): number;
  quickestSendMs(): number;
  flush(): void;
}

/**
 * Decides how long a message may wait for others to fill its lane's batch. A backlog drains sooner in full batches,
 * however slowly they fill, so while receives promptly bring old messages of many keys, each may wait
 * much longer than usual.
 */
export class Linger {
  private received = { keys: 0, waitedMs: Infinity };
  private backlogMs = 0;
  private backlogEndsAt = 0;

  constructor(
    private readonly clock: Clock,
    private readonly batches: Batches,
  ) {}

  get ms(): number {
    // With more keys in flight a batch fills sooner, so waiting pays. With only a few, nothing waits.
    const filling = Math.floor(this.batches.keysInFlight() / KEYS_PER_MS);
    // While sends are slower than they can be, they wait behind each other, and fewer but fuller ones arrive sooner.
    const crowded = filling > 0 ? Math.floor(this.batches.sendMs() - 2 * this.batches.quickestSendMs()) : 0;
    return Math.max(this.backlogMs, Math.min(MOST_USUAL_MS, Math.max(filling, crowded)));
  }

  delivered({ messages: [first] }: Delivery): void {
    this.received.keys++;
    if (first) this.received.waitedMs = Math.min(this.received.waitedMs, first.firstReceivedAt - first.sentAt);
  }

  /** Call it at the end of each receive, after `delivered` has been called for each key in it. */
  polled(startedAt: number): void {
    const { keys, waitedMs } = this.received;
    this.received = { keys: 0, waitedMs: Infinity };
    const now = this.clock.now();
    // A receive that took much longer than a send found the queue empty at first, so there is no backlog. SQS may even
    // have been holding back the next messages of the very keys that are waiting here.
    const promptMs = 2 * this.batches.sendMs();
    if (keys < AWS_LIMITS.batchEntries / 2 || waitedMs <= BACKLOG_AGE_MS || now - startedAt > promptMs) return;
    const begins = this.backlogMs === 0;
    this.backlogMs = MOST_BACKLOG_MS;
    this.backlogEndsAt = now + Math.min(promptMs, MOST_BACKLOG_MS);
    if (begins) this.watch();
  }

  private watch(): void {
    const leftMs = this.backlogEndsAt - this.clock.now();
    if (leftMs > 0) return void this.clock.after(leftMs, () => this.watch());
    this.backlogMs = 0;
    this.batches.flush();
  }
}
