import { warnSparingly } from '../platform/async/loop';
import { instant } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Lease } from '../protocol/lease';
import { leaseHolds, TIMING, type Instant } from '../protocol/timing';
import { readLease } from './lease-store';

/** With a renewal every second, this sees the next one before the proof from the last has run out. */
const READ_EVERY_MS = 750;

/** Lets a process that is no router be certain that one leader's term still lasts, with no need for clocks to agree. */
export class LeaseWatcher {
  /** The lease as it was last read. */
  lease?: Lease;
  private lastRead?: { readonly rev: string | undefined; readonly startedAt: Instant };
  /** The lease was written in this term at some moment after `writtenAfter`. */
  private proof?: { readonly leaderTerm: number; readonly writtenAfter: Instant };

  constructor(private readonly ports: Ports) {}

  /**
   * The term that no other router can have taken over by now, unless its holder has released the lease since it was
   * last read. A contender must see a revision unchanged for the lease's whole length, and none saw it before it
   * existed.
   */
  get leaderTerm(): number | undefined {
    const { proof } = this;
    const holds = proof && leaseHolds(proof.writtenAfter, instant(this.ports.clock), TIMING.leaderLeaseMs);
    return holds ? proof.leaderTerm : undefined;
  }

  /** Reads the lease, unless it has done so lately. It never rejects. Do not call it while a call is under way. */
  async refresh(): Promise<void> {
    const { ports, lastRead } = this;
    const startedAt = instant(ports.clock);
    if (lastRead && leaseHolds(lastRead.startedAt, startedAt, READ_EVERY_MS)) return;
    try {
      const lease = await readLease(ports);
      this.lease = lease?.value;
      this.lastRead = { rev: lease?.rev, startedAt };
      if (!lease || lease.value.released) this.proof = undefined;
      else if (lastRead && lastRead.rev !== lease.rev) {
        this.proof = { leaderTerm: lease.value.leaderTerm, writtenAfter: lastRead.startedAt };
      }
    } catch (error) {
      warnSparingly(ports, 'read the lease', error);
    }
  }
}
