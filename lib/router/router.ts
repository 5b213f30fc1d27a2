import { Election } from '../cluster/election';
import { HeartbeatSender } from '../cluster/heartbeat-sender';
import { LeaderTerm } from '../cluster/leader-term';
import { Membership } from '../cluster/membership';
import { Loop, warnSparingly } from '../platform/async/loop';
import { Pending } from '../platform/async/pending';
import { within } from '../platform/async/time';
import { invariant } from '../platform/invariant';
import type { Functions, Ports } from '../platform/ports';
import type { Report } from '../platform/telemetry/report';
import type { Deployment } from '../protocol/deployment';
import { incarnation, type ControlMessage, type NodeBeat, type RouterBeat } from '../protocol/heartbeat';
import type { Lease } from '../protocol/lease';
import { TIMING } from '../protocol/timing';
import { readDeploymentAtStart } from '../routing/deployment-store';
import { wantsStandbys } from '../scaling/mode';
import { Inbox } from './inbox';
import { Leader } from './leader/leader';
import { NoticeWriter } from './leader/notice-writer';
import type { RouterServices } from './leader/services';
import { TableKeeper } from './leader/table-keeper';
import { Reporter } from './reporting/reporter';

export interface RouterOptions {
  /** From 1, which has the highest priority. */
  readonly seat: number;
  readonly onReport?: (report: Report) => void;
  /** What a router that runs in Lambda needs in order to sleep and to scale. */
  readonly lambda?: {
    readonly functions: Functions;
    /** How many commands a second it can forward. */
    readonly capacity: number;
    /** Told when the router is no longer needed, and should be stopped. */
    onSurplus(why: string): void;
  };
}

export interface Router {
  /**
   * Resolves once it has found its context, and rejects if the context has no such seat. Transient faults are retried.
   */
  readonly started: Promise<void>;
  /** Hands over the lease if it leads, and ends its polls. It never rejects. */
  stop(): Promise<void>;
}

/**
 * How long heartbeats may gather in the inbox between receives. A stopping node's lanes move only after the leader has
 * received its heartbeat and the next owner has read the table, and the two waits together must stay under 1.5 s.
 */
const LEADER_INBOX_REST_MS = 600;
const STANDBY_INBOX_REST_MS = 1400;
/** Each of so few heartbeats can have a receive of its own. */
const FEW_NODES = 4;
const RESIGN_MS = 3000;
const NODE_OVERDUE_MS = TIMING.heartbeatMs * 1.25;

const isSeenEmpty = ({ lanes }: NodeBeat) => lanes.length > 0 && lanes.every(({ emptyAtRest }) => emptyAtRest);

/** Runs one seat's router until it is stopped. */
export function runRouter(ports: Ports, options: RouterOptions): Router {
  let running: RunningRouter | undefined;
  let stopped: Promise<void> | undefined;
  const started = readDeploymentAtStart(ports).then((deployment) => {
    if (!stopped) running = new RunningRouter(ports, deployment, options);
  });
  started.catch((error: unknown) => warnSparingly(ports, 'start the router', error));
  return { started, stop: () => (stopped ??= running?.stop() ?? Promise.resolve()) };
}

/** A router goes between `standby` and `leader` as its lease comes and goes, and from `standby` to `gone` for good. */
type Role =
  | { readonly name: 'standby' | 'gone'; readonly leader?: undefined }
  | { readonly name: 'leader'; readonly leader: Leader };

class RunningRouter {
  private readonly id: string;
  private readonly services: RouterServices;
  private readonly election: Election;
  private readonly inbox: Inbox;
  private readonly heartbeats: HeartbeatSender;
  private readonly terms: Loop;
  private readonly endings = new Pending();
  private role: Role = { name: 'standby' };
  private nodeHeardAt = -Infinity;

  constructor(
    private readonly ports: Ports,
    deployment: Deployment,
    private readonly options: RouterOptions,
  ) {
    const { seat, onReport, lambda } = options;
    const inboxUrl = deployment.inboxUrls[seat - 1];
    if (!inboxUrl) {
      throw new RangeError(
        `there is no seat ${seat}; choose 1 to ${deployment.inboxUrls.length}, or raise "routers" in the config`,
      );
    }
    const name = `router-${seat}`;
    this.id = incarnation(name, ports.newId());
    const membership = new Membership({ id: this.id, seat });
    const keeper = new TableKeeper(ports);
    const table = () => (this.role.leader?.term.acts ? keeper.table : undefined);
    const nodesNeeded = (endpoint: string) => this.role.leader?.scaler.nodesNeeded(endpoint);
    const overdueTimerMs = () => this.role.leader?.firer.overdueMs;
    const reporter = new Reporter({ ports, name, seat, membership, table, nodesNeeded, overdueTimerMs, onReport });
    this.services = {
      ports,
      name,
      membership,
      keeper,
      notice: new NoticeWriter(ports, keeper),
      reporter,
      functions: lambda?.functions,
      capacity: lambda?.capacity ?? Infinity,
      onTableWritten: () => this.announce(),
      onAsleep: () => void reporter.flush().then(() => lambda?.onSurplus('the context is asleep')),
    };
    this.terms = new Loop(ports, 'take or leave the lead', () => this.followLease(), 250);
    this.election = new Election(
      ports,
      this.id,
      (lease) => this.rank(lease),
      () => this.terms.runNow(),
    );
    this.inbox = new Inbox(ports, inboxUrl, {
      onMessage: (message, ageMs) => this.hear(message, ageMs),
      restMs: () => this.inboxRestMs(),
      longestSilenceMs: () => membership.longestSilenceMs(ports.clock.now()),
    });
    this.heartbeats = new HeartbeatSender(
      ports,
      deployment.controlTopicArn,
      (sequence): RouterBeat => ({
        kind: 'router',
        id: this.id,
        name,
        seat,
        sequence,
        role: this.role.name,
        tableVersion: keeper.table?.version ?? 0,
        sentAt: ports.clock.now(),
      }),
      () => this.heartbeatSparedMs(),
    );
  }

  async stop(): Promise<void> {
    const { ports } = this;
    const others = [this.services.reporter.stop(), this.inbox.stop()];
    await this.terms.stop();
    await this.endTerm();
    const resigned = this.election
      .resign(this.services.notice.close())
      .catch((error: unknown) => warnSparingly(ports, 'release the lease', error));
    await within(ports.clock, RESIGN_MS, resigned);
    this.leave();
    await Promise.all([this.heartbeats.stop(), ...others, this.endings.done()]);
  }

  private async followLease(): Promise<void> {
    if (this.role.name === 'leader' && !this.role.leader.term.leads) {
      this.ports.log.warn('no longer leading, since the lease could not be renewed');
      await this.endTerm();
    }
    const { leaderTerm } = this.election;
    if (this.role.name === 'standby' && leaderTerm !== undefined && !this.terms.isStopped) this.beginTerm(leaderTerm);
    if (this.isSurplusStandby()) this.options.lambda?.onSurplus('traffic is too light for a standby');
  }

  private isSurplusStandby(): boolean {
    const mode = this.services.keeper.table?.scale?.mode;
    if (this.role.name !== 'standby' || !mode || wantsStandbys(mode)) return false;
    return this.election.seesRenewals;
  }

  private beginTerm(number: number): void {
    invariant(this.role.name === 'standby', 'only a standby begins a term as leader');
    const term = new LeaderTerm(number, () => this.election.leaderTerm);
    this.role = { name: 'leader', leader: new Leader(this.services, term) };
  }

  private async endTerm(): Promise<void> {
    if (this.role.name !== 'leader') return;
    const { ended } = await this.role.leader.stop();
    this.role = { name: 'standby' };
    this.endings.add(ended);
  }

  private leave(): void {
    invariant(this.role.name === 'standby', 'a router ends its term before it says goodbye');
    this.role = { name: 'gone' };
  }

  /**
   * How many standbys have a lower seat number. Until it has heard the others, it assumes that every such seat has one.
   */
  private rank(lease: Lease | undefined): number {
    const { seat } = this.options;
    const { membership } = this.services;
    const now = this.ports.clock.now();
    if (!membership.hasHeardAll(now))
      return Array.from({ length: seat - 1 }, (_, index) => `router-${index + 1}~`).filter(
        (prefix) => !lease?.holder.startsWith(prefix),
      ).length;
    return membership.routers(now).filter((router) => router.seat < seat && router.id !== lease?.holder).length;
  }

  /**
   * A leader with no standby sends heartbeats only to hear them come back, which shows that a node's silence is real.
   * While a node's heartbeats come they show the same, and the leader's would be a seventh of the cost of light traffic.
   */
  private heartbeatSparedMs(): number {
    const now = this.ports.clock.now();
    const isAlone = this.services.membership.routers(now).every(({ id }) => id === this.id);
    return this.leadsLightTraffic && isAlone ? this.nodeHeardAt + NODE_OVERDUE_MS - now : 0;
  }

  private get leadsLightTraffic(): boolean {
    return this.role.name === 'leader' && this.services.keeper.table?.scale?.mode === 'light';
  }

  /** Its heartbeat carries the table's version, which tells the standbys to read the new table. */
  private announce(): void {
    const mode = this.services.keeper.table?.scale?.mode;
    if (!mode || wantsStandbys(mode)) this.heartbeats.runNow();
    if (this.inboxRestMs() === 0) this.inbox.runNow();
  }

  /**
   * A lane that is being released moves only when its owner's heartbeat says so, so the leader then receives nonstop.
   * It does the same while timers are being set that a pause would make late, and in light traffic, where heartbeats are
   * few and one of them may be from a node that has just woken.
   */
  private inboxRestMs(): number {
    if (this.role.name !== 'leader') return STANDBY_INBOX_REST_MS;
    const isQuiet =
      this.leadsLightTraffic && this.services.membership.nodes(this.ports.clock.now()).length <= FEW_NODES;
    return isQuiet || this.isReleasing() || this.role.leader.firer.needsPromptNotices ? 0 : LEADER_INBOX_REST_MS;
  }

  /** Whether a lane waits to be released: by this node, or by any if none is named. */
  private isReleasing(nodeId?: string): boolean {
    const lanes = this.services.keeper.table?.lanes ?? [];
    return lanes.some(
      ({ assignment }) => assignment.state === 'releasing' && assignment.owner === (nodeId ?? assignment.owner),
    );
  }

  private hear(message: ControlMessage, ageMs: number): void {
    if (message.kind === 'request') {
      const { leader } = this.role;
      return message.timerDueAt === undefined ? leader?.checkRequests() : leader?.firer.hear(message.timerDueAt);
    }
    const { membership, keeper, reporter } = this.services;
    const last = membership.lastBeat(message.id);
    if (!membership.hear(message, this.ports.clock.now(), ageMs)) return;
    if (message.kind === 'node') {
      if (this.leadsLightTraffic) {
        this.nodeHeardAt = this.ports.clock.now() - ageMs;
        membership.echo(this.nodeHeardAt, this.ports.clock.now());
      }
      reporter.heard(message, last);
      this.role.leader?.scaler.heard(message, last);
      // Planning takes time in proportion to lanes and nodes, so only a heartbeat that may free a lane starts it early.
      const mayFreeLane =
        message.phase !== last?.phase ||
        isSeenEmpty(message) ||
        (message.tableVersion !== last.tableVersion && this.isReleasing(message.id));
      if (mayFreeLane) this.role.leader?.runNow();
    } else if (message.role === 'gone') this.election.runNow();
    else if (message.tableVersion > (keeper.table?.version ?? 0)) {
      keeper.refresh().catch((error: unknown) => warnSparingly(this.ports, 'read the routing table', error));
    }
  }
}
