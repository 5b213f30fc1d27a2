import type { LeaderTerm } from '../../cluster/leader-term';
import type { NodeBeat } from '../../protocol/heartbeat';
import type { RoutingTable } from '../../protocol/routing-table';
import { ROUTERS, type FunctionSeats } from '../../protocol/scale';
import { TIMING } from '../../protocol/timing';
import { isAsleep, restOf } from '../../routing/groups';
import type { Plan } from '../../routing/steering';
import { nextLoad, type Load } from '../../scaling/load';
import { firstMemory, planScale, type ScaleMemory } from '../../scaling/plan';
import { EntryGauge } from './entry-gauge';
import { MappingSwitch } from './mapping-switch';
import { Recruiter } from './recruiter';
import type { RouterServices } from './services';
import { WakeUps } from './wake-ups';

/** What the rest of the leader tells the scaler at each plan. */
export interface LeaderActivity {
  readonly functions: readonly FunctionSeats[];
  /** It has a request to answer. */
  readonly hasRequests: boolean;
  /** It has work coming so soon that the next tick might be too late. */
  readonly isAwaited: boolean;
}

/** The leader's part in sleeping and scaling: it gathers what lib/scaling decides on, and carries out the decisions. */
export class Scaler {
  readonly wakeUps: WakeUps;
  readonly entry: EntryGauge;
  private readonly mapping: MappingSwitch;
  private readonly recruiter?: Recruiter;
  private readonly loads = new WeakMap<NodeBeat, { readonly load?: Load; readonly at: number }>();
  private memory?: ScaleMemory;
  private plannedSleep = false;

  constructor(
    private readonly services: RouterServices,
    term: LeaderTerm,
    replan: () => void,
  ) {
    const { ports, functions, reporter } = services;
    this.wakeUps = new WakeUps(services, term, replan);
    this.mapping = new MappingSwitch(
      ports,
      functions,
      () => term.leads,
      (decision) => reporter.decided(decision),
    );
    this.recruiter = functions && new Recruiter(services, functions);
    this.entry = new EntryGauge(services, () => this.memory?.perSecond ?? 0);
  }

  /** `last` is the node's heartbeat before this one. */
  heard(beat: NodeBeat, last: NodeBeat | undefined): void {
    const { ports, keeper } = this.services;
    const at = ports.clock.now();
    // The heartbeat before may have come while this router still stood by.
    const known = (last && this.loads.get(last)) ?? { load: undefined, at: at - TIMING.heartbeatMs };
    this.loads.set(beat, { at, load: last && nextLoad(known.load, beat, last, at - known.at) });
    if (!last && keeper.table && restOf(keeper.table, beat.endpoint)) this.wakeUps.readNow();
  }

  plan(table: RoutingTable, { functions, hasRequests, isAwaited }: LeaderActivity): Plan {
    const { ports, membership, capacity } = this.services;
    const now = ports.clock.now();
    const woken = this.wakeUps.take(table);
    const plan = planScale(table, this.memory ?? firstMemory(table, now), {
      ...{ now, wall: ports.clock.wall(), functions, membership, woken, capacity },
      loadOf: (beat) => this.loads.get(beat)?.load,
      forwardedPerSecond: this.entry.perSecond,
      estimatedPerSecond: this.entry.estimatedPerSecond,
      entryDelayMs: this.entry.delayMs,
      isMappingStalled: this.entry.isMappingStalled,
      wasNeeded: hasRequests || woken.has(ROUTERS),
      mayLeave: !isAwaited && !this.entry.needsLeader && this.wakeUps.areDone && this.mapping.state === 'on',
    });
    this.memory = plan.memory;
    this.plannedSleep = isAsleep(plan.table);
    return plan;
  }

  /** Acts on a table that is stored. */
  follow(table: RoutingTable): void {
    this.mapping.follow(table, this.entry.isMappingStalled);
    this.recruiter?.follow(table);
    if (this.plannedSleep && isAsleep(table)) this.services.onAsleep();
  }

  /** How many nodes an endpoint's load needs. */
  nodesNeeded(endpoint: string): number | undefined {
    return this.memory?.endpoints.get(endpoint)?.count.count;
  }

  /** Whether the leader should receive from the entry queue. */
  leaderForwards({ deployment: { config, mappingId }, scale }: RoutingTable): boolean {
    const { state } = this.mapping;
    if (config.forwarding === 'leader' || (state !== undefined && state !== 'on')) return true;
    if (config.forwarding === 'parallel') return false;
    if (!mappingId || !this.services.functions || !scale || scale.mode === 'steady') return true;
    // In light traffic, ending its poll before each sleep would cost more than its forwarding saves. In heavy traffic it
    // needs its CPU for heartbeats.
    return this.entry.needsLeader;
  }

  stop(): Promise<unknown> {
    return Promise.all([this.wakeUps.stop(), this.mapping.stop(), this.recruiter?.stop(), this.entry.stop()]);
  }
}
