import { LRUCache } from 'lru-cache';
import type { Clock } from '../platform/ports';

/** A key has this many places. An inquiry keeps its place for this long, unless it turns out to have been needed. */
const PLACES = 10;
const PLACE_MS = 1000;
const KEYS_REMEMBERED = 10_000;

type Send = () => void;

interface Line {
  readonly waiting: Set<Send>;
  /** When each place was taken, the oldest first. */
  readonly taken: Map<Send, number>;
  cancel?: () => void;
}

/**
 * Spaces out each key's inquiries. One takes a round trip at the sender and several at the node, in its key's order, while
 * requests go by the hundred. If every late request of a busy key had one, the next would be late too, for good.
 */
export class Inquiries {
  private readonly lines = new LRUCache<string, Line>({ maxSize: KEYS_REMEMBERED, sizeCalculation: () => 1 });

  constructor(private readonly clock: Clock) {}

  /** Calls `send` once the key has a free place. Returns what to call when the caller has stopped waiting. */
  add(key: string, send: Send): (wasNeeded: boolean) => void {
    const line: Line = this.lines.get(key) ?? { waiting: new Set(), taken: new Map() };
    this.lines.set(key, line);
    line.waiting.add(send);
    this.advance(line);
    return (wasNeeded) => {
      line.waiting.delete(send);
      if (wasNeeded) line.taken.delete(send);
      this.advance(line);
    };
  }

  private advance(line: Line): void {
    const { waiting, taken } = line;
    const now = this.clock.now();
    line.cancel?.();
    for (const [send, at] of taken) if (now >= at + PLACE_MS) taken.delete(send);
    for (const send of waiting) {
      if (taken.size === PLACES) break;
      waiting.delete(send);
      taken.set(send, now);
      send();
    }
    if (waiting.size === 0) return;
    const freeInMs = Math.ceil(Math.min(...taken.values()) + PLACE_MS - now);
    line.cancel = this.clock.after(freeInMs, () => this.advance(line));
  }
}
