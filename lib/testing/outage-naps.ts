import { CONTROL_MESSAGE, type NodeBeat } from '../protocol/heartbeat';
import { TIMING } from '../protocol/timing';
import type { MemoryQueue } from './memory-queue';
import type { VirtualTime } from './virtual-time';

/** A test may end an outage just before a skip, or look for its end just after one, so no nap is this near to either. */
const MARGIN_MS = 60_000;

/** A shorter outage costs little, so it runs exactly as on a real node. */
const LONG_OUTAGE_MS = 300_000;

/** Long enough for a held-back command to be tried again. */
const AWAKE_MS = 10_000;

/**
 * A node in an outage tries a command every few seconds and keeps its lease all the while, so a skip of days would take
 * minutes. So in a long outage, a node that has nothing else to do is frozen between tries, each time for a quarter of the
 * outage's age.
 */
export class OutageNaps {
  private outage = { types: '', since: 0 };
  private napsUntil = -Infinity;

  constructor(
    private readonly time: VirtualTime,
    private readonly endpoint: string,
    private readonly lane: () => MemoryQueue,
  ) {}

  get isNapping(): boolean {
    return this.time.now < this.napsUntil;
  }

  /** To be called when a message enters the node's lane. */
  wake(): void {
    this.napsUntil = this.time.now;
  }

  /** To be called with each control message, and the types that the node holds back at that moment. */
  hear(body: string, downTypes: readonly string[]): void {
    const { now, skip, clock } = this.time;
    const types = downTypes.join();
    if (types !== this.outage.types) this.outage = { types, since: now };
    if (!types || !skip) return;
    const ageMs = now - this.outage.since;
    const until = Math.min(now + Math.ceil(ageMs / 4), skip.until - MARGIN_MS);
    const mayNapFrom = Math.max(skip.from + MARGIN_MS, this.napsUntil + AWAKE_MS);
    if (ageMs < LONG_OUTAGE_MS || now < mayNapFrom || until <= now) return;
    const beat = CONTROL_MESSAGE.decode(body);
    if (beat.kind !== 'node' || beat.endpoint !== this.endpoint || !waitsOnlyForDeclaredOutage(beat)) return;
    this.napsUntil = until;
    // A frozen node cannot keep its messages hidden, and they would be delivered to it a second time.
    this.lane().keepHidden((until - now) / 1000 + TIMING.waitingVisibilitySeconds);
    // Virtual time stops only where there is a timer.
    clock.after(until - now, () => {});
  }
}

/** An outage that the node has only guessed ends after an hour, which must not be late. */
function waitsOnlyForDeclaredOutage({ idleMs, heldBack = [] }: NodeBeat): boolean {
  return !!idleMs && heldBack.length > 0 && heldBack.every(({ error }) => error?.startsWith('Unavailable:'));
}
