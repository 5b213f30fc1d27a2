import type { Membership } from '../../cluster/membership';
import { readWatch, VIEW_MS, WATCH_MS, writeClusterView } from '../../cluster/view-store';
import { sampleParked } from '../../parking/store';
import { Loop, warnSparingly } from '../../platform/async/loop';
import type { Ports } from '../../platform/ports';
import type { EndpointReport, Report } from '../../platform/telemetry/report';
import type { ClusterView, Decision, NodeView, NumberedDecision } from '../../protocol/cluster-view';
import type { NodeBeat } from '../../protocol/heartbeat';
import { laneEndpoints, workerOf, type RoutingTable } from '../../protocol/routing-table';
import { restOf } from '../../routing/groups';
import { LaneCounter } from '../../scaling/lane-counts';
import { wantsStandbys } from '../../scaling/mode';
import { HearingMonitor } from './hearing';
import { mergeHeldBack, summarizeHeldBack } from './held-back';
import { SendChains } from './send-chains';
import { Tally } from './tally';

const DECISIONS_KEPT = 50;
/** What is held back can change with every heartbeat, and each write of the view is paid for. */
const HELD_BACK_VIEW_MS = 2000;
const WATCH_READ_MS = 2000;
const REPORT_MS = 20_000;
const COUNT_MS = 60_000;
const PARKED_COUNTED = 1000;
/** An endpoint is behind once a message has waited this long. Each count of a lane is paid for, so only then is it made. */
const BEHIND_MS = 10_000;

interface ReportedRouter {
  readonly ports: Ports;
  readonly name: string;
  readonly seat: number;
  readonly membership: Membership;
  /** The table, while this router acts as leader. */
  table(): RoutingTable | undefined;
  nodesNeeded(endpoint: string): number | undefined;
  overdueTimerMs(): number | undefined;
  onReport?(report: Report): void;
}

/** Tells people what the leader sees and decides: through the log, the stored cluster view and telemetry. */
export class Reporter {
  forwarded = 0;
  private readonly tally = new Tally();
  private readonly hearing: HearingMonitor;
  private readonly loops: readonly [Loop, ...Loop[]];
  private readonly chains = new SendChains();
  private readonly lanes = new LaneCounter();
  private decisions: NumberedDecision[] = [];
  private members = new Map<string, NodeBeat>();
  private leaderTerm = 0;
  private reportedTerm = 0;
  private flushed?: Promise<void>;
  private stored = { summary: '', troubles: '', at: -Infinity };
  private watch = { rev: undefined as string | undefined, until: -Infinity };
  private counts: { parked?: number; unattended: ReadonlyMap<string, number> } = { unattended: new Map() };

  constructor(private readonly router: ReportedRouter) {
    const { ports } = router;
    this.hearing = new HearingMonitor(ports, router.membership);
    this.loops = [
      new Loop(ports, 'store the cluster view', () => this.storeView(), 250),
      new Loop(ports, 'check its hearing', () => router.table() && this.hearing.check(), 500),
      new Loop(ports, 'look for watchers', () => this.lookForWatchers(), WATCH_READ_MS),
      new Loop(
        ports,
        'count parked and queued messages',
        () => this.count(),
        () => (this.counts.parked === undefined ? 1000 : COUNT_MS),
      ),
      new Loop(ports, 'report', () => this.report(), REPORT_MS),
    ];
  }

  heard(beat: NodeBeat, last: NodeBeat | undefined): void {
    const now = this.router.ports.clock.now();
    this.tally.add(beat, last, now);
    this.chains.add(beat, now);
  }

  /** Taking the lead of a sleeping context is no change of leader that anyone need know of. */
  elected(leaderTerm: number, wasAsleep: boolean): void {
    if (leaderTerm === this.leaderTerm) return;
    const { name, membership, ports } = this.router;
    this.leaderTerm = leaderTerm;
    if (wasAsleep) this.reportedTerm = leaderTerm;
    this.decisions = [];
    this.members = new Map(membership.nodes(ports.clock.now()).map(({ beat }) => [beat.id, beat]));
    // The heartbeats that it counted as a standby are already in the last leader's reports.
    this.tally.reset();
    this.chains.takeLongest();
    this.decided({
      kind: 'leader',
      what: `${name} leads, in epoch ${leaderTerm}`,
      why: 'the lease was free, or had run out',
    });
    for (const loop of this.loops) loop.runNow();
  }

  decided(decision: Decision): void {
    const { ports } = this.router;
    const number = (this.decisions.at(-1)?.number ?? 0) + 1;
    this.decisions = [...this.decisions, { ...decision, number, at: ports.clock.wall() }].slice(-DECISIONS_KEPT);
    ports.log.info('decided', decision);
  }

  /** Stores the view at once, for a router that is about to stop with no successor. It never rejects. */
  flush(): Promise<void> {
    const [viewLoop] = this.loops;
    return (this.flushed ??= viewLoop
      .stop()
      .then(() => this.storeView())
      .catch((error: unknown) => warnSparingly(this.router.ports, 'store the cluster view', error)));
  }

  /** Makes a last report, so call it while the router still leads. */
  stop(): Promise<unknown> {
    this.report();
    return Promise.all(this.loops.map((loop) => loop.stop()));
  }

  private beats(): NodeBeat[] {
    return this.router.membership.nodes(this.router.ports.clock.now()).map(({ beat }) => beat);
  }

  /** These go to telemetry too, so they leave out what is held back, whose errors can quote bodies. */
  private nodes(): NodeView[] {
    const now = this.router.ports.clock.now();
    return this.router.membership.nodes(now).map(({ beat, heardAt }) => {
      const { heldBack, longestChain, ...rest } = beat;
      return { ...rest, silentMs: Math.round(now - heardAt), commandsPerSecond: this.tally.rateOf(beat) };
    });
  }

  private recordMembershipChanges(nodes: readonly NodeBeat[]): void {
    const before = this.members;
    this.members = new Map(nodes.map((node) => [node.id, node]));
    for (const { id, name, endpoint } of nodes) {
      if (!before.has(id))
        this.decided({ kind: 'node-joined', endpoint, what: `${name} joins`, why: 'its heartbeat came' });
    }
    for (const { id, name, endpoint } of before.values()) {
      if (this.members.has(id)) continue;
      if (this.router.membership.lastBeat(id)?.phase !== 'running') {
        this.decided({ kind: 'node-left', endpoint, what: `${name} leaves`, why: 'it said goodbye' });
        continue;
      }
      this.tally.of(endpoint).failovers++;
      this.decided({ kind: 'node-dead', endpoint, what: `${name} is dead`, why: 'it missed three heartbeats' });
    }
  }

  private async storeView(): Promise<void> {
    const { ports, membership, name, seat } = this.router;
    if (!this.router.table()) return;
    const now = ports.clock.now();
    const nodes = this.nodes();
    this.recordMembershipChanges(nodes);
    const standbys = membership.routers(now).filter((router) => router.name !== name);
    const routers: ClusterView['routers'] = [
      { name, seat, role: 'leader' as const },
      ...new Map(
        standbys.map((router) => [router.seat, { name: router.name, seat: router.seat, role: 'standby' as const }]),
      ).values(),
    ].sort((a, b) => a.seat - b.seat);
    const { deaf, inboxDelayMs } = this.hearing.state;
    const conditions = nodes.map((node) => [node.phase, node.stalled, node.strained, node.outage]);
    const summary = JSON.stringify([
      this.leaderTerm,
      this.decisions.at(-1)?.number,
      routers,
      deaf,
      !inboxDelayMs,
      conditions,
    ]);
    const heldBack = mergeHeldBack(this.beats());
    const sendLoop = this.chains.currentLoop(now);
    const troubles = `${Boolean(sendLoop)} ${nodes.some((node) => node.entryBacklog)} ${summarizeHeldBack(heldBack)}`;
    const unwatchedMs = troubles === this.stored.troubles ? VIEW_MS : HELD_BACK_VIEW_MS;
    const dueMs = now < this.watch.until ? 750 : unwatchedMs;
    if (summary === this.stored.summary && now - this.stored.at < dueMs) return;
    await writeClusterView(ports, {
      at: ports.clock.wall(),
      leaderTerm: this.leaderTerm,
      deaf,
      inboxDelayMs,
      routers,
      nodes,
      heldBack,
      sendLoop,
      decisions: this.decisions,
    });
    this.stored = { summary, troubles, at: now };
  }

  private async lookForWatchers(): Promise<void> {
    const { ports } = this.router;
    if (!this.router.table()) return;
    const { rev, value } = (await readWatch(ports)) ?? {};
    if (rev === this.watch.rev) return;
    // The first request that a router reads may be hours old, and it starts afresh each time that the context wakes.
    const ageMs = this.watch.rev === undefined ? Math.abs(ports.clock.wall() - (value?.at ?? ports.clock.wall())) : 0;
    this.watch = { rev, until: ports.clock.now() + WATCH_MS - ageMs };
  }

  private async count(): Promise<void> {
    const { ports, membership } = this.router;
    const table = this.router.table();
    // Until it has heard every node, each endpoint would look unattended, and all their lanes would be counted.
    if (!table || !(membership.hasHeardAll(ports.clock.now()) || this.hearing.state.deaf)) return;
    const nodes = this.nodes();
    const keepingUp = new Set(nodes.map((node) => node.endpoint));
    for (const { endpoint, oldestMs } of nodes) if (oldestMs > BEHIND_MS) keepingUp.delete(endpoint);
    const { unattended } = await this.lanes.count(ports, table, keepingUp);
    this.counts = { unattended, parked: (await sampleParked(ports, PARKED_COUNTED)).records.length };
  }

  private report(): void {
    const { name, membership, ports } = this.router;
    const table = this.router.table();
    if (!table) return;
    const nodes = this.nodes();
    const routers = new Set([this.router.seat, ...membership.routers(ports.clock.now()).map(({ seat }) => seat)]).size;
    this.router.onReport?.({
      name: table.deployment.config.name,
      leader: name,
      elected: this.reportedTerm !== this.leaderTerm,
      routers,
      missingStandbys: !table.scale || wantsStandbys(table.scale.mode) ? table.deployment.config.routers - routers : 0,
      forwarded: this.forwarded,
      deafMs: this.hearing.takeDeafMs(),
      parked: this.counts.parked,
      longestChain: this.chains.takeLongest(),
      overdueTimerMs: this.router.overdueTimerMs(),
      endpoints: laneEndpoints(table).map((endpoint) => this.endpointReport(table, endpoint, nodes)),
    });
    this.reportedTerm = this.leaderTerm;
    this.forwarded = 0;
    this.tally.reset();
  }

  private endpointReport(table: RoutingTable, name: string, all: readonly NodeView[]): EndpointReport {
    const nodes = all.filter((node) => node.endpoint === name);
    const live = new Set<string | undefined>(nodes.map((node) => node.id));
    const { delayMs, ...counts } = this.tally.of(name);
    const heldBack = this.beats().flatMap((beat) => (beat.endpoint === name ? (beat.heldBack ?? []) : []));
    const ran = counts.handled + counts.rejected;
    const isAsleep = restOf(table, name)?.state === 'asleep';
    const backlog = this.counts.unattended.get(name) ?? 0;
    const unattended = nodes.length === 0 || table.paused.includes(name) ? backlog : 0;
    const unowned = table.lanes.filter((lane) => lane.endpoint === name && !live.has(workerOf(lane)));
    return {
      ...counts,
      name,
      nodes,
      delayMs: ran > 0 ? delayMs / ran : undefined,
      heldBackKeys: heldBack.reduce((sum, { keys }) => sum + keys, 0),
      unownedLanes: isAsleep ? 0 : unowned.length,
      unattended,
      backlog,
      isAsleep,
      neededNodes: nodes.length > 0 ? (this.router.nodesNeeded(name) ?? 1) : Number(unattended > 0),
    };
  }
}
