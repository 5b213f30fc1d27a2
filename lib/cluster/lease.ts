import type { Lease } from '../protocol/lease';
import { TIMING } from '../protocol/timing';

/**
 * Standbys claim a free lease in order of rank. One turn is long enough for a standby to read the lease and claim it.
 */
const TURN_MS = TIMING.leaseReadMs + 200;

export interface Contender {
  readonly id: string;
  /** How many routers have a higher priority, and so claim a free lease first. */
  readonly rank: number;
  /** How long it has seen this revision of the lease, by its own clock. */
  readonly unchangedForMs: number;
}

/** The term to write the lease with, or undefined to stand by. */
export function termToClaim(lease: Lease | undefined, { id, rank, unchangedForMs }: Contender): number | undefined {
  if (lease?.holder === id) return lease.leaderTerm;
  return unchangedForMs >= leaseLengthMs(lease) + rank * TURN_MS ? (lease?.leaderTerm ?? 0) + 1 : undefined;
}

/** How long a contender must see a lease unchanged before it is certain that the holder has stopped leading. */
function leaseLengthMs(lease: Lease | undefined): number {
  return lease && !lease.released ? TIMING.leaderLeaseMs : 0;
}

/**
 * Whether a lease looks held, by comparing two machines' clocks. That is good enough to decide whether to start a router,
 * which then contends as any other does, but never to decide who leads.
 */
export function seemsLive(lease: Lease | undefined, wall: number): boolean {
  return lease !== undefined && !lease.released && Math.abs(wall - lease.renewedAt) < TIMING.leaderLeaseMs;
}
