import { HeartbeatSender } from '../cluster/heartbeat-sender';
import { Ingress } from '../messaging/ingress';
import { HeldKeys } from '../parking/held-keys';
import { warnSparingly } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import type { Deployment } from '../protocol/deployment';
import { incarnation, type NodeBeat } from '../protocol/heartbeat';
import { nextOwnerOf, type RoutingTable } from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import { PROTOCOL } from '../protocol/version';
import { groupOf, isAsleep } from '../routing/groups';
import { wakeRouter } from '../scaling/wake-router';
import { reportHeldBack } from './held-back';
import type { WorkerServices } from './key-owner';
import { LaneSet, type LaneSetOptions } from './lane-set';
import { TableView } from './table-view';
import { Workload } from './workload';

type Phase = NodeBeat['phase'];

/** The part of a heartbeat that the lanes alone decide. */
type LanesReport = Pick<
  NodeBeat,
  | 'kind'
  | 'id'
  | 'name'
  | 'endpoint'
  | 'sequence'
  | 'phase'
  | 'stalled'
  | 'tableVersion'
  | 'lanes'
  | 'oldestGeneration'
  | 'deferredGeneration'
  | 'oldestMs'
  | 'readyKeys'
  | 'idleMs'
>;

export interface LaneWorkerOptions extends LaneSetOptions {
  readonly name: string;
  readonly endpoint: string;
  /** How many keys may be in hand and ready to run. */
  readonly prefetch: number;
  /** The rest of each heartbeat. `busyHandlers` is how many handlers have lately been running, on average. */
  report(busyHandlers: number, readyKeys: number): Omit<NodeBeat, keyof LanesReport>;
  /** Why it makes no progress, for reasons other than its lanes. */
  whyStalled?(): string | undefined;
  /** Told, perhaps more than once, that the context has been made anew. The worker gets no more work, and must be stopped. */
  readonly onReplaced?: () => void;
  /** Told of each read of the routing table. */
  onTable?(table: RoutingTable, workload: Workload): void;
}

/** A worker with no lane yet reads the table more often for this long, since it is about to get some. */
const NEWCOMER_MS = 3000;

/** How long a node waits for a router that someone has already woken. */
const ROUTER_START_MS = 3000;

/** Loads are averaged over about this long. */
const LOAD_MS = 10_000;

/**
 * A member of the cluster that works lanes: it sends heartbeats, follows the routing table, and hands each key's
 * messages to whatever `activate` makes. A node is one, and so is the leader's drainer of orphan lanes.
 */
export class LaneWorker {
  private currentPhase: Phase = 'running';
  private readonly services: WorkerServices;
  private readonly lanes: LaneSet;
  private readonly heartbeats: HeartbeatSender;
  private stopped?: Promise<void>;
  private expectsLane = false;
  /** The last table version whose request to release a lane has been answered with an early heartbeat. */
  private answeredVersion = 0;
  private lastBeatAt: number;
  private wakesRouterAt?: number;

  constructor(
    ports: Ports,
    deployment: Deployment,
    private readonly options: LaneWorkerOptions,
  ) {
    const { name, endpoint, prefetch } = options;
    const startedAt = (this.lastBeatAt = ports.clock.now());
    this.services = {
      ports,
      id: incarnation(name, ports.newId()),
      name,
      endpoint,
      view: new TableView(ports, {
        onRead: (table) => this.follow(table),
        onLapse: () => this.lanes.lapse(),
        onReplaced: options.onReplaced,
        isEager: () =>
          this.expectsLane ||
          this.lanes.areSeenEmpty ||
          (this.lanes.open.size === 0 && ports.clock.now() - startedAt < NEWCOMER_MS),
      }),
      isHeard: () => ports.clock.now() - this.heartbeats.publishedAt < TIMING.silenceMs,
      ingress: new Ingress(ports, deployment),
      heldKeys: new HeldKeys(ports, endpoint),
      workload: new Workload(ports.clock, prefetch, () => this.lanes.feed()),
    };
    this.lanes = new LaneSet(this.services, options, () => {
      this.heartbeats.runNow();
      this.services.view.readNow();
    });
    this.heartbeats = new HeartbeatSender(ports, deployment.controlTopicArn, (sequence) => this.heartbeat(sequence));
  }

  get phase(): Phase {
    return this.currentPhase;
  }

  /** The indexes of the lanes that it works. */
  get laneIndexes(): number[] {
    return [...this.lanes.open.values()].map(({ entry }) => entry.index).sort((a, b) => a - b);
  }

  /** Why it makes no progress although it runs, if it makes none. */
  whyStalled(): string | undefined {
    const { ports, view } = this.services;
    if (view.ageMs > TIMING.silenceMs) return 'it cannot read the routing table';
    const failingMs = [...this.lanes.open.values()].map((lane) => ports.clock.now() - (lane.failingSince ?? Infinity));
    if (failingMs.length > 0 && Math.min(...failingMs) > TIMING.silenceMs) return 'it cannot receive from its lanes';
    return this.options.whyStalled?.();
  }

  /** Releases the lanes, lets what is running finish within the deadline, and says goodbye. It never rejects. */
  stop(deadlineMs: number): Promise<void> {
    return (this.stopped ??= this.shutDown(deadlineMs));
  }

  /** Sends the next heartbeat at once. */
  reportNow(): void {
    this.heartbeats.runNow();
  }

  private async shutDown(deadlineMs: number): Promise<void> {
    this.currentPhase = 'stopping';
    const finished = this.lanes.stop(deadlineMs);
    this.heartbeats.runNow();
    await finished;
    this.currentPhase = 'gone';
    await Promise.all([this.services.view.stop(), this.heartbeats.stop()]);
  }

  private follow(table: RoutingTable): void {
    this.options.onTable?.(table, this.services.workload);
    this.wakeRouterIfAsleep(table);
    const releasing = this.lanes.follow(table);
    this.expectsLane = table.lanes.some((lane) => nextOwnerOf(lane) === this.services.id);
    if (!releasing || this.answeredVersion === table.version) return;
    this.answeredVersion = table.version;
    this.heartbeats.runNow();
  }

  /** Only a leader gives out lanes, and it stays awake for as long as it hears a node that it did not start. */
  private wakeRouterIfAsleep(table: RoutingTable): void {
    const { ports } = this.services;
    const now = ports.clock.now();
    if (!isAsleep(table) || this.phase !== 'running') return void (this.wakesRouterAt = undefined);
    // Whoever starts a Lambda node calls a router too, but that call can be lost.
    this.wakesRouterAt ??= groupOf(table, this.services) ? now + ROUTER_START_MS : now;
    if (now < this.wakesRouterAt) return;
    this.wakesRouterAt = now + ROUTER_START_MS;
    wakeRouter(ports, table.deployment).catch((error: unknown) => warnSparingly(ports, 'wake a router', error));
  }

  private heartbeat(sequence: number): NodeBeat {
    const { ports, view, workload, name, endpoint } = this.services;
    const now = ports.clock.now();
    const elapsedMs = Math.max(1, now - this.lastBeatAt);
    this.lastBeatAt = now;
    const open = [...this.lanes.open.values()];
    for (const lane of open) {
      lane.load += ((lane.busyMs * 1000) / elapsedMs - lane.load) * (1 - Math.exp(-elapsedMs / LOAD_MS));
      lane.busyMs = 0;
    }
    const { all } = this.lanes;
    const oldestGeneration = Math.min(...all.map((lane) => lane.oldestGeneration));
    let sentAt = Infinity;
    for (const lane of all)
      for (const { messages } of lane.inHand.keys()) sentAt = Math.min(sentAt, messages[0]?.sentAt ?? sentAt);
    return {
      ...{ kind: 'node', id: this.services.id, name, endpoint, sequence, phase: this.phase },
      ...this.options.report(open.reduce((sum, lane) => sum + lane.load, 0) / 1000, workload.readyKeys),
      protocol: PROTOCOL,
      stalled: this.whyStalled(),
      tableVersion: view.version,
      lanes: open.map(({ entry, load, clear, emptyAtRest }) => ({
        id: entry.id,
        load: Math.round(load),
        clear,
        emptyAtRest,
      })),
      readyKeys: workload.readyKeys,
      idleMs: Math.round(workload.idleMs),
      oldestGeneration: Number.isFinite(oldestGeneration) ? oldestGeneration : undefined,
      ...workload.hidden(),
      heldBack: reportHeldBack(workload, ports.clock),
      oldestMs: Math.max(0, Math.round(ports.clock.wall() - sentAt)),
    };
  }
}
