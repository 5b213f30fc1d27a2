import { Loop } from '../platform/async/loop';
import { instant } from '../platform/async/time';
import { invariant } from '../platform/invariant';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import type { Lease } from '../protocol/lease';
import { leaseHolds, TIMING, type Instant } from '../protocol/timing';
import { termToClaim } from './lease';
import { readLease, writeLease } from './lease-store';

/** How often a standby reads the lease once it is free, or has been unchanged for so long that it may soon be. */
const EAGER_READ_MS = 100;

type Standing =
  /** It has not yet read the lease. */
  | { readonly state: 'starting'; readonly lease?: undefined }
  /** It reads the lease, and claims it once it is free. `seenAt` is when it first saw this revision. */
  | {
      readonly state: 'watching';
      readonly lease: Stored<Lease> | undefined;
      readonly seenAt: number;
      readonly wasRenewed: boolean;
    }
  /**
   * Its last write of the lease was stored. It counts the lease from `sentAt`, since no rival saw that write sooner.
   */
  | { readonly state: 'holding'; readonly lease: Stored<Lease>; readonly sentAt: Instant }
  | { readonly state: 'resigned'; readonly lease?: undefined };

/** Contends for the leader's lease, and renews it once it has it. */
export class Election {
  private standing: Standing = { state: 'starting' };
  private readonly loop: Loop;

  constructor(
    private readonly ports: Ports,
    private readonly id: string,
    /** How many routers have a higher priority than this one. */
    private readonly rank: (lease: Lease | undefined) => number,
    private readonly onRenewal: () => void,
  ) {
    this.loop = new Loop(
      ports,
      'read or write the lease',
      () => this.step(),
      () => this.restMs(),
    );
  }

  /** The term in which this router holds the lease at this moment, if it does. */
  get leaderTerm(): number | undefined {
    const { standing } = this;
    if (standing.state !== 'holding') return undefined;
    const holds = leaseHolds(standing.sentAt, instant(this.ports.clock), TIMING.leaderLeaseMs);
    return holds ? standing.lease.value.leaderTerm : undefined;
  }

  /** Whether it has just seen another router renew the lease. */
  get seesRenewals(): boolean {
    const { standing } = this;
    if (standing.state !== 'watching' || !standing.wasRenewed || standing.lease?.value.holder === this.id) return false;
    return this.ports.clock.now() - standing.seenAt < TIMING.leaderRenewMs;
  }

  /** Has a standby read the lease at once. */
  runNow(): void {
    if (this.standing.state !== 'holding') this.loop.runNow();
  }

  /**
   * Releases the lease, so that the next leader can start at once. The caller must have stopped leading. If `ready`
   * rejects, the lease is left to run out.
   */
  async resign(ready: Promise<void>): Promise<void> {
    await Promise.all([this.loop.stop(), ready]);
    const { lease } = this.standing;
    this.standing = { state: 'resigned' };
    if (lease?.value.holder === this.id) await writeLease(this.ports, { ...lease.value, released: true }, lease.rev);
  }

  private async step(): Promise<void> {
    const { ports, id } = this;
    // A read shows the lease unchanged only up to the moment that the read began, however late its reply comes.
    const readAt = ports.clock.now();
    if (this.standing.state !== 'holding') this.watch(await readLease(ports));
    const { lease } = this.standing;
    const unchangedForMs = this.standing.state === 'watching' ? Math.max(0, readAt - this.standing.seenAt) : 0;
    const leaderTerm = termToClaim(lease?.value, { id, rank: this.rank(lease?.value), unchangedForMs });
    if (leaderTerm === undefined) return;
    const sentAt = instant(ports.clock);
    const written = await writeLease(ports, { holder: id, leaderTerm, renewedAt: sentAt.wall }, lease?.rev ?? null);
    if (written) return this.hold(written, sentAt);
    // It reads again at once, because the write that won may be an earlier one of its own whose reply was lost.
    this.watch(lease);
    this.loop.runNow();
  }

  private watch(lease: Stored<Lease> | undefined): void {
    invariant(this.standing.state !== 'resigned', 'a router that has resigned does not contend again');
    if (this.standing.state === 'watching' && this.standing.lease?.rev === lease?.rev) return;
    const wasRenewed = !!lease && !lease.value.released && lease.value.holder === this.standing.lease?.value.holder;
    this.standing = { state: 'watching', lease, seenAt: this.ports.clock.now(), wasRenewed };
  }

  private hold(lease: Stored<Lease>, sentAt: Instant): void {
    const { state } = this.standing;
    invariant(state === 'watching' || state === 'holding', 'a router claims only a lease that it has read');
    this.standing = { state: 'holding', lease, sentAt };
    this.onRenewal();
  }

  private restMs(): number {
    const { standing } = this;
    const now = this.ports.clock.now();
    if (standing.state === 'holding') return Math.max(0, TIMING.leaderRenewMs - (now - standing.sentAt.monotonic));
    if (standing.state !== 'watching' || !standing.lease || standing.lease.value.released) return EAGER_READ_MS;
    return now - standing.seenAt > TIMING.leaderLeaseMs - TIMING.leaseReadMs ? EAGER_READ_MS : TIMING.leaseReadMs;
  }
}
