import { Loop, warnSparingly } from '../platform/async/loop';
import { instant } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import type { RoutingTable } from '../protocol/routing-table';
import { LEASE_SAFETY, leaseHolds, TIMING, type Instant } from '../protocol/timing';
import { readTable } from '../routing/table-store';

const READS_IN_FLIGHT = 4;
const EAGER_READ_MS = 50;

export const LEASE_LAPSED = 'the node cannot confirm that the lane is its own';

interface Listener {
  /** After each read, whether the table has changed or not. */
  onRead(table: RoutingTable): void;
  onLapse(): void;
  /** The table belongs to another entry queue than the last one did, so the context has been made anew. */
  onReplaced?(): void;
  /** Whether a change is expected soon. */
  isEager(): boolean;
}

/** A node's copy of the routing table. Its age is the node's lease: while that holds, no lane of it has a new owner. */
export class TableView {
  private stored?: Stored<RoutingTable>;
  private readAt: Instant = { monotonic: -Infinity, wall: -Infinity };
  private reads = 0;
  private stopped = false;
  private cancelLapse?: () => void;
  private readonly startedAt: number;
  private readonly loop: Loop;

  constructor(
    private readonly ports: Ports,
    private readonly listener: Listener,
  ) {
    this.startedAt = ports.clock.now();
    const restMs = () => (listener.isEager() ? EAGER_READ_MS : (this.stored?.value.readMs ?? TIMING.tableReadMs));
    // The loop does not await its reads: one slow read would otherwise hold up the next, and let the lease lapse.
    this.loop = new Loop(ports, 'read the routing table', () => void this.read(), restMs);
  }

  get version(): number {
    return this.stored?.value.version ?? 0;
  }

  /** Only for those who have been handed a lane, and so know that there is a table. */
  get table(): RoutingTable {
    if (!this.stored) throw new Error('the routing table has not been read yet');
    return this.stored.value;
  }

  /** How long it has been since a read went through. */
  get ageMs(): number {
    return this.ports.clock.now() - Math.max(this.readAt.monotonic, this.startedAt);
  }

  isFresh(): boolean {
    return leaseHolds(this.readAt, instant(this.ports.clock), TIMING.nodeLeaseMs);
  }

  /** Reads the table at once, unless a read is under way. */
  readNow(): void {
    if (this.reads === 0) this.loop.runNow();
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.cancelLapse?.();
    await this.loop.stop();
  }

  private async read(): Promise<void> {
    if (this.reads >= READS_IN_FLIGHT) return;
    const startedAt = instant(this.ports.clock);
    this.reads++;
    const stored = await readTable(this.ports, this.stored).catch((error: unknown) => {
      warnSparingly(this.ports, 'read the routing table', error);
      return null;
    });
    this.reads--;
    if (stored === null || this.stopped) return;
    const isReplaced = stored && this.stored && stored.value.deployment.entryId !== this.table.deployment.entryId;
    if (isReplaced && this.listener.onReplaced) return this.listener.onReplaced();
    if ((stored?.value.version ?? 0) < this.version) return;
    // A frozen process's timers do not fire, so the lease may have lapsed without the timer below saying so.
    if (!this.isFresh()) this.listener.onLapse();
    this.stored = stored;
    if (startedAt.monotonic >= this.readAt.monotonic) this.readAt = startedAt;
    this.cancelLapse?.();
    const leftMs = TIMING.nodeLeaseMs * LEASE_SAFETY - this.ageMs;
    this.cancelLapse = this.ports.clock.after(leftMs, () => this.listener.onLapse());
    if (stored) this.listener.onRead(stored.value);
  }
}
