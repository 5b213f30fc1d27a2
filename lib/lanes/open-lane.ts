import { Notifier } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import { Consumer } from '../platform/sqs/consumer';
import type { Delivery } from '../platform/sqs/held';
import type { Lane, RoutingTable } from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import { restOf } from '../routing/groups';
import type { LaneDelivery } from './delivery';
import { DrainEvidence } from './drain-evidence';
import { Interrupted } from './interrupted';
import { LastLook } from './last-look';
import { LEASE_LAPSED, type TableView } from './table-view';
import type { Workload } from './workload';

const POLLS = 8;
/** A long poll that ends within this long of the last look's end is left to run, which costs less than ending it. */
const LAST_LOOK_SLACK_MS = 2000;

const STATES = ['open', 'closed', 'lost', 'abandoned'] as const;

/** The states that end a wait. A lane only ever moves to a later one. */
export type LaneEnd = 'closed' | 'lost' | 'abandoned';

export interface RunningCall {
  readonly delivery: LaneDelivery;
  abort(reason: Error): void;
}

interface Host {
  readonly ports: Ports;
  readonly view: TableView;
  readonly workload: Workload;
  isHeard(): boolean;
  hasRoom(lane: OpenLane, polls: number): boolean;
  onDelivery(lane: OpenLane, delivery: Delivery): void;
  onSeenEmpty(): void;
}

/**
 * A lane, from when this worker is given it until it has let it go.
 *
 * - `open`: handlers may start while the node's lease holds.
 * - `closed`: released. Nothing starts, but what runs may finish and commit, since SQS gives the next owner no
 *   message of a key while one is hidden here. So one slow handler does not hold up a handover.
 * - `lost`: another node may have it. A call that has begun goes on, with its signal unaborted for as long as its
 *   messages are sure to be hidden. What it finishes may commit, since a commit is conditional.
 * - `abandoned`: the node has run out of time to stop. Nothing goes on.
 */
export class OpenLane {
  state: 'open' | 'closed' | 'lost' | 'abandoned' = 'open';
  readonly consumer: Consumer;
  /** The handlers that are running. */
  readonly calls = new Set<RunningCall>();
  /** Handler time since the last heartbeat. */
  busyMs = 0;
  /** The same in milliseconds a second, smoothed. */
  load = 0;
  /** Since when every receive has failed. */
  failingSince?: number;
  readonly inHand = new Map<Delivery, LaneDelivery>();
  /** By generation, the evidence that nothing older is left. */
  private readonly drainEvidence = new Map<number, DrainEvidence>();
  /** Set while its endpoint rests. */
  private lastLook?: LastLook;
  private readonly changed: Notifier;
  /** What to interrupt on reaching each state. */
  private readonly interrupts = {
    closed: new Set<() => void>(),
    lost: new Set<() => void>(),
    abandoned: new Set<() => void>(),
  };
  private whyLost = '';

  constructor(
    private readonly host: Host,
    public entry: Lane,
    /** Different each time that the worker is given a lane. */
    readonly serial: number,
  ) {
    const { ports, view, workload } = host;
    this.changed = new Notifier(ports.clock);
    this.consumer = new Consumer(ports, {
      url: entry.url,
      maxPolls: POLLS,
      hasRoom: (polls) => view.isFresh() && !this.lastLook?.isEmpty && host.hasRoom(this, polls),
      // Without its lease the lane may be another's, whose keys these messages would block.
      mayRenew: (held) => this.hasLease() || this.mayRenewToFinish(this.inHand.get(held)),
      visibilitySeconds: (held) => {
        const delivery = this.inHand.get(held);
        return delivery
          ? Math.max(delivery.hideSeconds, workload.visibilitySeconds(delivery))
          : TIMING.visibilitySeconds;
      },
      onCheck: () => this.guardCalls(),
      // A lane that is draining must be looked at every second, even when it is idle.
      waitSeconds: () => (this.drainEvidence.size > 0 ? 1 : this.lastLook?.waitSeconds(ports.clock.now())),
      onDelivery: (delivery) => host.onDelivery(this, delivery),
      onPoll: (startedAt, count) => this.polled(startedAt, count),
    });
  }

  /** The lane holds nothing stamped below this generation. */
  get clear(): number {
    return Math.max(
      0,
      ...[...this.drainEvidence].filter(([, { isClear }]) => isClear).map(([generation]) => generation),
    );
  }

  /** The rest for which the lane has been seen to be empty, if it has. */
  get emptyAtRest(): number | undefined {
    return this.lastLook?.isEmpty ? this.lastLook.rest : undefined;
  }

  /** The oldest generation in hand, or Infinity. */
  get oldestGeneration(): number {
    let oldest = Infinity;
    for (const { generation } of this.inHand.values()) oldest = Math.min(oldest, generation);
    return oldest;
  }

  /** Takes a fresh read of the table, in which the lane is still this node's. */
  update(table: RoutingTable, entry: Lane): void {
    this.entry = entry;
    const wanted = table.generations.filter(({ drains }) => drains.includes(entry.id)).map(({ number }) => number + 1);
    // A long poll would leave the lane unseen for its whole length.
    if (wanted.length > 0 && this.drainEvidence.size === 0) this.consumer.nudge();
    for (const generation of this.drainEvidence.keys())
      if (!wanted.includes(generation)) this.drainEvidence.delete(generation);
    for (const generation of wanted) {
      if (!this.drainEvidence.has(generation))
        this.drainEvidence.set(generation, new DrainEvidence(this.host.ports.clock.now()));
    }
    this.followRest(restOf(table, entry.endpoint)?.sinceVersion);
    this.changed.notify();
    this.consumer.poll();
  }

  /** A message of this generation is in hand, or hidden, until `until`. */
  saw(generation: number, until: number): void {
    for (const [newer, evidence] of this.drainEvidence) if (generation < newer) evidence.disturb(until);
  }

  close(): void {
    this.moveTo('closed');
  }

  lose(why: string): void {
    this.whyLost ||= why;
    this.moveTo('lost');
  }

  abandon(why: string): void {
    this.whyLost ||= why;
    this.moveTo('abandoned');
  }

  hasReached(end: LaneEnd): boolean {
    return STATES.indexOf(this.state) >= STATES.indexOf(end);
  }

  /**
   * Aborts a call unless it is certain that no other node can begin its key. Either of two things makes it certain: the
   * node's lease on the lane, or the key's messages being hidden. So a slow DynamoDB alone throws no work away.
   */
  guard(call: RunningCall): void {
    if (this.hasLease() || (this.state !== 'abandoned' && this.consumer.held.isHidden(call.delivery.held))) return;
    call.abort(new Error(this.whyLost || LEASE_LAPSED));
  }

  guardCalls(): void {
    for (const call of this.calls) this.guard(call);
  }

  /** Whether a call of this delivery has begun, and may still commit without the lease. */
  isFinishing({ finishingUntil, hideSeconds, held }: LaneDelivery): boolean {
    if (this.state === 'abandoned') return false;
    return this.host.ports.clock.now() < finishingUntil || (hideSeconds > 0 && this.consumer.held.isHidden(held));
  }

  hasLease(): boolean {
    return !this.hasReached('lost') && this.host.view.isFresh();
  }

  isReady(rulesVersion = 0): boolean {
    const { view } = this.host;
    return this.state === 'open' && view.isFresh() && view.version >= rulesVersion;
  }

  /** Waits until work may start, with a table at least that new. Throws Interrupted if it never may. */
  async ready(rulesVersion = 0): Promise<void> {
    while (!this.isReady(rulesVersion)) {
      if (this.state !== 'open') throw new Interrupted();
      if (this.host.view.version < rulesVersion) this.host.view.readNow();
      await this.changed.wait();
    }
  }

  /** The same, for finishing what has started. */
  async mayFinish(): Promise<void> {
    while (this.state === 'open' && !this.hasLease()) await this.changed.wait();
    if (!this.hasLease()) throw new Interrupted();
  }

  /** Calls `interrupt` once the lane has reached that state, at once if it has. Returns a function that cancels this. */
  onReaching(end: LaneEnd, interrupt: () => void): () => void {
    if (this.hasReached(end)) interrupt();
    else this.interrupts[end].add(interrupt);
    return () => void this.interrupts[end].delete(interrupt);
  }

  /** Whether `work` settles within `ms`. Throws Interrupted once the lane has reached the state `end`. */
  within(ms: number, work: Promise<unknown>, end: LaneEnd): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const cancelTimer = ms === Infinity ? undefined : this.host.ports.clock.after(ms, () => finish(false));
      const stopListening = this.onReaching(end, () => {
        cancelTimer?.();
        reject(new Interrupted());
      });
      const finish = (settled: boolean) => {
        cancelTimer?.();
        stopListening();
        resolve(settled);
      };
      const settled = () => finish(true);
      work.then(settled, settled);
    });
  }

  /**
   * The lane's next owner cannot see what is kept hidden here, and would call its generation drained. So this needs
   * heartbeats, which tell the leader of it.
   */
  private mayRenewToFinish(delivery: LaneDelivery | undefined): boolean {
    const { ports, workload } = this.host;
    if (!delivery || this.state === 'abandoned' || ports.clock.now() >= delivery.finishingUntil) return false;
    workload.noteHidden(delivery, TIMING.visibilitySeconds + TIMING.silenceMs / 1000);
    return this.host.isHeard();
  }

  private followRest(rest: number | undefined): void {
    if (rest === this.lastLook?.rest) return;
    this.lastLook = rest === undefined ? undefined : new LastLook(rest, this.host.ports.clock.now());
    if (this.lastLook) this.consumer.nudge(TIMING.lastLookMs + LAST_LOOK_SLACK_MS);
  }

  private moveTo(end: LaneEnd): void {
    if (this.hasReached(end)) return;
    this.state = end;
    this.consumer.close();
    this.changed.notify();
    this.guardCalls();
    for (const reached of ['closed', 'lost', 'abandoned'] as const) {
      if (!this.hasReached(reached)) break;
      const interrupts = [...this.interrupts[reached]];
      this.interrupts[reached].clear();
      for (const interrupt of interrupts) interrupt();
    }
  }

  private polled(startedAt: number, count: number | undefined): void {
    const now = this.host.ports.clock.now();
    this.failingSince = count === undefined ? (this.failingSince ?? startedAt) : undefined;
    this.lastLook?.received(count, now);
    if (this.lastLook?.isEmpty) this.host.onSeenEmpty();
    if (this.drainEvidence.size === 0) return;
    this.saw(count === undefined ? 0 : this.oldestGeneration, now);
    for (const evidence of this.drainEvidence.values()) evidence.received(startedAt, count ?? Infinity);
  }
}
