import { HiddenMessages } from '../../cluster/hidden-messages';
import type { LeaderTerm } from '../../cluster/leader-term';
import { planNodeLimit } from '../../cluster/node-limit';
import { planOutages } from '../../cluster/outages';
import { planOwnership } from '../../cluster/ownership';
import { planTurns } from '../../cluster/turns';
import { planProtocol, withFirstProtocol } from '../../cluster/upgrade';
import { runSweeper } from '../../parking/sweeper';
import { Loop } from '../../platform/async/loop';
import type { Stored } from '../../platform/store/items';
import type { Deployment } from '../../protocol/deployment';
import type { Lane, RoutingTable } from '../../protocol/routing-table';
import type { FunctionSeats } from '../../protocol/scale';
import { TIMING } from '../../protocol/timing';
import { readStoredDeployment } from '../../routing/deployment-store';
import { applyDeployment } from '../../routing/generations';
import { bindsForwarders, isAsleep } from '../../routing/groups';
import { expireParkOrders } from '../../routing/park-orders';
import { deleteRequest, readRequests, type PendingRequest } from '../../routing/request-store';
import { planDeployment, planRequest, planRetirement, type Plan } from '../../routing/steering';
import { tableFits, tableReadUnits } from '../../routing/table-store';
import { readFunctions } from '../../scaling/function-store';
import { isDueBeforeNextTick } from '../../scaling/mode';
import { Firer } from '../../timers/firer';
import { keepProofs } from '../parked-proofs';
import { LaneCensus } from './lane-census';
import { LeaderForwarding } from './leader-forwarding';
import { needsNotice } from './notice-writer';
import { OrphanLaneDrainer } from './orphan-lanes';
import { PackingNoticeWriter } from './packing-notice';
import { Scaler } from './scaler';
import type { RouterServices } from './services';

const STEER_MS = 250;

/** A new request is announced on the control topic, so polling for requests only matters while SNS is down. */
const REQUESTS_MS = 3000;

/** The work of one term as leader: it keeps the routing table up to date, applies requests, and forwards. */
export class Leader {
  readonly firer: Firer;
  readonly scaler: Scaler;
  private readonly steering: Loop;
  private readonly listening: Loop;
  private readonly sweeping: Loop;
  private readonly orphanLanes: OrphanLaneDrainer;
  private readonly census: LaneCensus;
  private readonly forwarding: LeaderForwarding;
  private readonly packing: PackingNoticeWriter;
  private readonly hidden = new HiddenMessages();
  private deployment?: Stored<Deployment>;
  private functions: readonly FunctionSeats[] = [];
  private requests: readonly PendingRequest[] = [];
  /** When this term first saw each cooling lane in a stored table. */
  private coolingSince = new Map<string, number>();

  constructor(
    private readonly services: RouterServices,
    readonly term: LeaderTerm,
  ) {
    const { ports } = services;
    this.orphanLanes = new OrphanLaneDrainer(services);
    this.census = new LaneCensus(services);
    this.packing = new PackingNoticeWriter(ports);
    this.firer = new Firer(ports, () => (term.acts ? services.keeper.table?.deployment : undefined));
    this.scaler = new Scaler(services, term, () => this.runNow());
    this.forwarding = new LeaderForwarding(services, term, this.firer, this.scaler);
    this.sweeping = runSweeper(ports, () => (term.acts ? services.keeper.table : undefined), keepProofs);
    this.steering = new Loop(
      ports,
      'update the routing table',
      () => this.steer(),
      () => this.steerRestMs(),
    );
    this.listening = new Loop(ports, 'read requests', () => this.listen(), REQUESTS_MS);
  }

  runNow(): void {
    this.steering.runNow();
  }

  checkRequests(): void {
    this.listening.runNow();
  }

  /**
   * Ends the term. `ended` resolves once all the work that it began is over, which the next leader need not wait for.
   */
  async stop(): Promise<{ ended: Promise<unknown> }> {
    const steered = this.steering.stop();
    const parts = [this.listening, this.sweeping, this.census, this.firer, this.scaler, this.packing];
    const loops = parts.map((part) => part.stop());
    // The term lasts until the messages in flight are forwarded, because their visibility is renewed only within it.
    const forwarding = await this.forwarding.stop();
    this.term.end();
    return { ended: Promise.all([...loops, forwarding.ended, steered.then(() => this.orphanLanes.stop())]) };
  }

  /**
   * A failover waits for a node's silence and then for its lease. Waking exactly when each ends keeps failover short.
   */
  private steerRestMs(): number {
    const { membership, ports } = this.services;
    const now = ports.clock.now();
    const leases = [...this.coolingSince.values()].map((since) => since + TIMING.nodeLeaseMs - now);
    const waits = [TIMING.silenceMs - membership.longestSilenceMs(now), ...leases].filter((ms) => ms > 0);
    return Math.min(STEER_MS, ...waits.map((ms) => ms + 1));
  }

  private async listen(): Promise<void> {
    const { ports, keeper } = this.services;
    const pending = await readRequests(ports);
    if (!this.deployment || pending.some(({ request }) => request.kind === 'deployed')) {
      [this.deployment, this.functions] = await Promise.all([readStoredDeployment(ports), readFunctions(ports)]);
    }
    const isDone = ({ id, request }: PendingRequest) =>
      request.kind === 'deployed' || keeper.table?.outcomes.some((outcome) => outcome.id === id);
    const done = this.term.leads ? pending.filter(isDone) : [];
    this.requests = pending.filter((request) => !isDone(request));
    if (pending.length > 0 || this.term.state === 'elected') this.steering.runNow();
    await Promise.all(done.map(({ id }) => deleteRequest(ports, id)));
    if (done.length > 0) this.listening.runNow();
  }

  private async steer(): Promise<void> {
    const { term, deployment } = this;
    const { keeper, notice, reporter } = this.services;
    if (!deployment) return;
    if (!keeper.table) await keeper.refresh();
    const known = keeper.table;
    if (!term.leads || (known?.leaderTerm ?? 0) > term.number) return;
    // A term's first write changes nothing but the revision, which fails any write of the last leader's that lands
    // later.
    const isFirstWrite = term.state === 'elected';
    let plan: Plan =
      known && !isFirstWrite
        ? this.plan(known, deployment)
        : {
            table: known ?? withFirstProtocol(applyDeployment(undefined, deployment.value, deployment.rev)),
            decisions: [],
          };
    const generationWaits = !!known && bindsForwarders(known, plan.table) && !notice.mayBeginGeneration();
    // Lanes go on changing owner while the notice is being withdrawn. Deploys, requests and rests wait for that.
    if (generationWaits) plan = this.plan(known, deployment, { withChanges: false });
    if (plan.table !== known || term.state !== 'certain') {
      if (!(await keeper.write(plan.table, term))) return this.steering.runNow();
      if (isFirstWrite) {
        reporter.elected(term.number, isAsleep(plan.table));
        this.sweeping.runNow();
      }
      for (const decision of plan.decisions) reporter.decided(decision);
      if (plan.table.outcomes !== known?.outcomes) this.listening.runNow();
      this.services.onTableWritten();
      this.steering.runNow();
    }
    if (!keeper.table || this.steering.isStopped) return;
    this.orphanLanes.follow(keeper.table);
    this.scaler.follow(keeper.table);
    this.forwarding.follow(keeper.table);
    this.packing.follow(keeper.table);
    if (generationWaits || !needsNotice(keeper.table)) notice.withdraw(() => this.runNow());
    else notice.post(term);
  }

  private planScale(table: RoutingTable): Plan {
    return this.scaler.plan(table, {
      functions: this.functions,
      hasRequests: this.requests.length > 0,
      isAwaited: isDueBeforeNextTick(this.firer.earliestDueAt, this.services.ports.clock.wall()),
    });
  }

  private plan(known: RoutingTable, deployment: Stored<Deployment>, { withChanges } = { withChanges: true }): Plan {
    const { ports, membership } = this.services;
    const now = ports.clock.now();
    const wall = ports.clock.wall();
    const nodes = membership.nodes(now).map(({ beat }) => beat);
    // A lane that cools a second time has another `sinceVersion`, so its wait begins afresh.
    const nameOf = ({ id, assignment }: Lane) => `${id} ${assignment.state === 'cooling' && assignment.sinceVersion}`;
    const cooling = known.lanes.filter((lane) => lane.assignment.state === 'cooling').map(nameOf);
    this.coolingSince = new Map(cooling.map((name) => [name, this.coolingSince.get(name) ?? now]));
    const coolingForMs = (lane: Lane) => now - (this.coolingSince.get(nameOf(lane)) ?? now);
    // Some requests, and whether a generation has drained, can be judged only once every live node has been heard.
    const informed = membership.hasHeardAll(now);
    const requests = this.requests.filter(
      ({ request }) => informed || !['move', 'drain', 'undrain'].includes(request.kind),
    );
    type Step = (table: RoutingTable) => Plan;
    const changes: Step[] = [
      (table) => planDeployment(table, deployment.value, deployment.rev, ports.clock.wall(), tableFits),
      ...requests.flatMap(({ id, request }) =>
        request.kind === 'deployed'
          ? []
          : (table: RoutingTable) => planRequest(table, id, request, { nodes, wall }, tableFits),
      ),
    ];
    const steps: Step[] = [
      (table) => ({ table: this.hidden.plan(table, membership, now), decisions: [] }),
      (table) => (informed ? planRetirement(table, nodes, this.census.isDeleted) : { table, decisions: [] }),
      ...(withChanges ? changes : []),
      (table) => this.census.planRemovals(table),
      (table) => ({ table: expireParkOrders(table, wall), decisions: [] }),
      (table) => (informed ? planProtocol(table, nodes, wall) : { table, decisions: [] }),
      (table) => planTurns(table, nodes),
      (table) => (informed ? planOutages(table, nodes) : { table, decisions: [] }),
      (table) => (informed ? planNodeLimit(table, nodes.length, tableReadUnits(known)) : { table, decisions: [] }),
      (table) => (withChanges ? this.planScale(table) : { table, decisions: [] }),
      (table) => planOwnership(table, { membership, now, wall: this.services.ports.clock.wall(), coolingForMs }),
    ];
    return steps.reduce<Plan>(
      (plan, step) => {
        const next = step(plan.table);
        return { table: next.table, decisions: [...plan.decisions, ...next.decisions] };
      },
      { table: known, decisions: [] },
    );
  }
}
