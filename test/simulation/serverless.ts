import type { Item } from '../../lib/platform/ports';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { tableIn } from '../model/inspector';
import type { Process } from '../model/process';
import type { Stack, StackOptions } from '../model/stack';
import type { LambdaPlan } from './lambda-plan';
import type { Plan } from './plan';
import type { Simulation } from './simulation';
import type { Traffic } from './traffic';

/** The promise: one tick, and some seconds to start. */
const LONGEST_WAIT_MS = 70_000;
const SURGE_MS = 13_000;
const MOST_NODES = 3;
const LONGEST_LULL_MS = 100_000;

export function stackOptionsFor({ lambda, visibilitySeconds }: Plan, processOptions: StackOptions['processOptions']) {
  if (!lambda) return undefined;
  const routerMb = lambda.hasTinyRouters ? 4 : 256;
  return { chargesCpu: false, switchMs: [500, 20_000] as const, routerMb, visibilitySeconds, processOptions };
}

/** Runs a seed in Lambda, and sends, kills and deploys at each step of falling asleep, waking and scaling. */
export class Serverless {
  private readonly deployed = new Set<string>();
  private traffic?: Traffic;
  private provocations: number;
  private surgesUntil = 0;
  /** The wait for a command counts from this moment at the earliest. */
  private excusedUntil = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly plan: LambdaPlan,
    private readonly stack: Stack,
  ) {
    this.provocations = plan.provocations;
    stack.lambda.concurrency = plan.concurrency;
    // A node can start just as a deploy removes its endpoint.
    stack.lambda.onError = (error) => /is not an endpoint/.test(error.message) || sim.tolerate(error);
  }

  /** Deploys a function for each endpoint of the config, and removes those of the endpoints that have gone. */
  async deployNodes(): Promise<void> {
    const { world, plan, fleet, isolation } = this.sim;
    const { endpoints } = world.deployment.config;
    for (const endpoint of Object.keys(endpoints)) {
      if (endpoints[endpoint]!.external || this.deployed.has(endpoint)) continue;
      this.deployed.add(endpoint);
      const vitals = () => ({ cpu: world.now < this.surgesUntil ? 0.95 : 0, memory: 0, loopDelayMs: 0 });
      const node = (process: Process) => ({ ...fleet.nodeOptions(endpoint, () => process), vitals });
      await this.stack.deployNodes({ endpoint, maxCount: MOST_NODES, node, onStarted: (one) => isolation.add(one) });
    }
    // What an endpoint's lanes hold when its nodes are removed is rightly parked, which a run with no fault rules out,
    // and a gentle one would take for a command that waits too long.
    for (const endpoint of plan.mood === 'rough' && !this.plan.isGentle ? this.deployed : []) {
      if (!endpoints[endpoint] && this.deployed.delete(endpoint)) await this.stack.removeNodes(endpoint);
    }
  }

  /** Calls are lost, and steps are provoked, from now on. */
  begin(traffic: Traffic): void {
    this.traffic = traffic;
    this.stack.lambda.losesCalls = this.plan.losesCalls;
    if (this.plan.isGentle) this.checkWaits();
  }

  /** A spell with no traffic but a surge, and what the steps provoke. */
  async lull(): Promise<void> {
    const { world, random } = this.sim;
    const { surgeMs } = this.plan;
    this.surgesUntil = world.now + Math.min(surgeMs, SURGE_MS);
    this.traffic!.trickle(Math.min(surgeMs, SURGE_MS), 100);
    this.traffic!.trickle(surgeMs, 1000);
    for (const end = world.now + surgeMs + LONGEST_LULL_MS; world.now < end && !this.sim.violation;) {
      await world.advance(random.between(500, 5000));
      if (!this.isAsleep()) continue;
      if (this.provocations > 0) this.provoke();
      // The steps often use up every provocation before the routers sleep, and waking them must be met too.
      else return this.traffic!.burst();
    }
  }

  /** Whether all has stopped that can. */
  isAsleep(): boolean {
    const { world } = this.sim;
    const routersSleep = world.deployment.config.forwarding !== 'leader';
    return [...this.stack.lambda.functions].every(
      ([name, one]) => !one.concurrency || (name === 'router' && !routersSleep),
    );
  }

  /** A batch that a forwarder had is hidden until the visibility timeout, and only then is its endpoint woken. */
  killed(process: Process): void {
    const { world, plan } = this.sim;
    const hiddenMs = this.stack.environments.includes(process) ? plan.visibilitySeconds * 1000 : 0;
    this.excusedUntil = Math.max(this.excusedUntil, world.now + hiddenMs);
  }

  changed(before: Item | undefined, after: Item | undefined): void {
    const { pk } = (after ?? before)!;
    const isSeatChange = pk.startsWith(PARTITIONS.seat) && shiftIn(before) !== shiftIn(after);
    const isStep =
      isSeatChange || pk === PARTITIONS.wake || (pk === PARTITIONS.table && before && this.countSteps(before, after!));
    if (isStep && this.sim.random.chance(pk === PARTITIONS.table ? 0.4 : 0.12)) this.provoke();
  }

  /** Returns whether the table's change is a step. */
  private countSteps(before: Item, after: Item): boolean {
    const { coverage } = this.sim;
    const [old, scale] = [tableIn(before).scale, tableIn(after).scale];
    if (!old || !scale || JSON.stringify(old) === JSON.stringify(scale)) return false;
    coverage.count(`mode ${scale.mode}`, scale.mode !== old.mode);
    for (const [endpoint, { state }] of Object.entries(old.resting))
      coverage.count(`endpoints woken while ${state}`, !scale.resting[endpoint]);
    for (const { crew, endpoint, wanted } of scale.groups) {
      const was = old.groups.find((group) => group.crew === crew)?.wanted ?? 0;
      coverage.count(
        wanted > was ? 'scale-outs' : 'scale-ins',
        endpoint && wanted !== was && Math.min(wanted, was) > 0,
      );
    }
    coverage.count(
      'wakes with every call lost',
      this.plan.losesCalls && old.mode === 'asleep' && scale.mode !== 'asleep',
    );
    coverage.count('mappings switched', this.stack.mapping?.switches);
    return true;
  }

  private provoke(): void {
    const { sim, traffic } = this;
    if (!traffic || sim.healed || this.provocations-- <= 0) return;
    const { world, random, plan, fleet } = sim;
    const send = () => traffic.burst();
    const kill = () => sim.faults.crash(random.pick(fleet.processes.filter(({ name }) => !name.startsWith('redrive'))));
    const deploy = () => sim.operator[random.pick(['shift', 'leave', 'lanes', 'mode', 'move'] as const)]();
    const act = random.pick([send, send, send, deploy, plan.mood === 'rough' ? kill : send]);
    const andSend = act !== send && random.chance(0.7);
    world.time.after(random.next() * random.pick([0, 50, 600, 4000]), () => sim.healed || (act(), andSend && send()));
  }

  private checkWaits(): void {
    const { world, ledger, report } = this.sim;
    for (const duty of ledger.duties.values()) {
      const waitedMs = Math.round(world.now - Math.max(duty.acceptedAt, this.excusedUntil));
      const waits =
        duty.calls === 0 && duty.sendings.size > 0 && duty.leftParkingAt === undefined && duty.records === 0;
      if (waits && waitedMs > LONGEST_WAIT_MS && !ledger.isDone(duty))
        report('progress', `${duty.name} has waited ${waitedMs} ms`);
    }
    world.time.after(1000, () => this.checkWaits());
  }
}

const shiftIn = (seat: Item | undefined) => seat && JSON.parse(seat.data).shift?.id;
