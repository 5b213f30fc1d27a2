import type { Clock } from '../ports';

/** The longest that a delete waits, and so the most that it adds to the delay of its key's next message. */
const MOST_LINGER_MS = 80;
/** A key that has been quiet for some time will probably stay quiet for a tenth of that. */
const SHARE_OF_QUIET = 0.1;
const REMEMBERED_MS = MOST_LINGER_MS / SHARE_OF_QUIET;
/** A key that is back sooner than this was probably waiting for its delete, however long that had lingered. */
const LEAST_QUIET_MS = 2 * MOST_LINGER_MS;
/** With deletes further apart than this, few would find another to share a request with. */
const MOST_GAP_MS = 2 * MOST_LINGER_MS;

/**
 * Decides how long a delete may wait for others to fill its batch. SQS hands out no more of a key until its messages are deleted,
 * and does not say whether it has more. So a delete waits only on a busy queue, and only if its key was quiet before this message.
 */
export class QuietKeys {
  /** When each key was last settled: in the current stretch of time, and in the one before. */
  private recent = new Map<string, number>();
  private older = new Map<string, number>();
  private recentSince = -Infinity;
  private lastAt = -Infinity;
  /** A moving average of the time between deletes. */
  private gapMs = REMEMBERED_MS;

  constructor(private readonly clock: Clock) {}

  /** Call it once for each delivery, as that is settled. */
  lingerMs(group: string, receivedAt: number): number {
    const now = this.clock.now();
    const quietMs = receivedAt - (this.recent.get(group) ?? this.older.get(group) ?? -Infinity);
    if (now - this.recentSince >= REMEMBERED_MS)
      [this.older, this.recent, this.recentSince] = [this.recent, new Map<string, number>(), now];
    this.recent.set(group, now);
    this.gapMs += (Math.min(now - this.lastAt, REMEMBERED_MS) - this.gapMs) / 16;
    this.lastAt = now;
    if (this.gapMs > MOST_GAP_MS || quietMs < LEAST_QUIET_MS) return 0;
    return Math.min(MOST_LINGER_MS, quietMs * SHARE_OF_QUIET);
  }
}
