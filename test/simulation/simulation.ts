import { retry } from '../../lib/admin/retry';
import { idOf, runnerOf } from '../../lib/parking/chain';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { ServiceError } from '../../lib/platform/ports';
import { fromItem } from '../../lib/platform/store/items';
import { PARKED, type Parked } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { TIMING } from '../../lib/protocol/timing';
import type { Random } from '../model/random';
import { CALM } from '../model/weather';
import { World } from '../model/world';
import { Answers } from './answers';
import { Authority } from './authority';
import { Coverage } from './coverage';
import { Faults } from './faults';
import { Fleet } from './fleet';
import { Isolation } from './isolation';
import { Ledger } from './ledger';
import { Neglect, NEGLECT_MS } from './neglect';
import { ACTOR, Operator } from './operator';
import { COMMANDS, idWindowMsOf, planFor, type Plan } from './plan';
import { Reads } from './reads';
import { Serverless, stackOptionsFor } from './serverless';
import { StateEdits } from './state-edits';
import { Timers } from './timers';
import { describeCall } from './trace';
import { Traffic } from './traffic';
import { checkAllDone, checkBank, checkFailure, checkStickiness, isDoubtedCopy, stuckRecords } from './verdicts';
import type { Report, Violation } from './violation';

const SUPERVISE_MS = 500;
const PROGRESS_MS = 110_000;
/** With calls lost, each hop to a sleeping endpoint waits for a tick, and a message that SQS has missed for a count. */
const ASLEEP_MS = 400_000;

/** One key's commands go one after another, and one that is parked and retried takes about this many calls. */
const CALLS_PER_COMMAND = 4;

/** A retry can meet a command that has yet to fail, or to use up its flaky calls. */
const RETRY_ROUNDS = 12;

const SWEEP_PAGE_MS = 15_000;

/** One seed's run: traffic, changes and faults, then healing, with the promises checked as things happen. */
export class Simulation {
  readonly plan: Plan;
  readonly world: World;
  readonly random: Random;
  readonly ledger: Ledger;
  readonly authority: Authority;
  readonly fleet = new Fleet(this);
  readonly coverage = new Coverage();
  readonly answers = new Answers(this);
  readonly isolation = new Isolation(this);
  readonly timers: Timers;
  readonly reads: Reads;
  readonly edits = new StateEdits(this);
  readonly neglect = new Neglect(this);
  violation?: Violation;
  /** A long outage is under way, in which no process runs or is started. */
  isDormant = false;
  /** The faults have ended, and so have the operator's own ideas. */
  healed = false;
  readonly faults = new Faults(this);
  readonly operator: Operator;
  readonly serverless?: Serverless;
  private traffic!: Traffic;
  private stopSupervising = () => {};
  private pending = 0;

  constructor(
    readonly seed: number,
    private readonly onTrace?: (line: string) => void,
  ) {
    this.plan = planFor(seed);
    const { latencyMs, queues, lambda } = this.plan;
    const stack = stackOptionsFor(this.plan, () => ({ skewMs: this.random.between(-500, 500) }));
    this.world = new World({ seed, latencyMs, queues, stack });
    this.random = this.world.random.fork();
    this.ledger = new Ledger(this.world, this.plan, this.report);
    this.authority = new Authority(this.world, this.report);
    this.timers = new Timers(this);
    this.reads = new Reads(this);
    this.operator = new Operator(this);
    this.serverless = lambda && new Serverless(this, lambda, this.world.stack!);
    this.observe();
  }

  /** Resolves with the first promise that is broken, if any is. */
  async run(): Promise<Violation | undefined> {
    this.trace(() => `plan ${JSON.stringify(this.plan)}`);
    try {
      for (const phase of [
        this.start,
        this.disturb,
        this.heal,
        this.inquire,
        this.wait,
        this.repair,
        this.sleep,
        this.judge,
      ]) {
        if (!this.violation) await phase.call(this);
      }
    } catch (error) {
      this.report('no crash', String((error as Error).stack));
    }
    this.world.close();
    return this.violation;
  }

  readonly report: Report = (promise, detail) => {
    this.trace(() => `BROKEN ${promise}: ${detail}`);
    this.violation ??= { promise, detail, at: Math.round(this.world.now) };
  };

  trace(line: () => string | undefined): void {
    const text = this.onTrace && !this.violation && line();
    if (text) this.onTrace(`${this.world.now.toFixed(1).padStart(8)} ${text}`);
  }

  /** For errors that a sender or an operator is told of, and that break no promise. */
  readonly tolerate = (error: Error): void => {
    const cause = error.name === 'NotSent' ? error.cause : error;
    if (!(cause instanceof ServiceError)) this.report('no crash', String(error.stack));
  };

  background(work: Promise<unknown>): void {
    this.pending++;
    void work.catch(this.tolerate).finally(() => this.pending--);
  }

  private observe(): void {
    const { world, ledger, authority } = this;
    this.isolation.watch();
    ledger.onSignal = (signal, key) => {
      this.reads.signalled(signal, key);
      return this.timers.signalled(signal, key);
    };
    ledger.onPack = ([first]) => {
      const { event, cause } = first!.message;
      this.coverage.count(`packs of ${event ? 'events' : 'commands'} from ${cause ? 'handlers' : 'clients'}`);
    };
    ledger.hasLapsed = (before, after) => this.reads.hasLapsed(before, after);
    if (this.plan.timers) world.network.interceptors.add((call) => void this.timers.calling(call));
    world.inspect.onChange((before, after) => {
      for (const watcher of [ledger, authority, this.coverage, this.edits, this.timers, this.neglect])
        watcher.changed(before, after);
      this.reads.changed(before, after);
      this.serverless?.changed(before, after);
      const parked = after?.pk === PARTITIONS.parked && fromItem(PARKED, after).value;
      if (!parked || parked.status !== 'failed') return;
      // A discard's claim also marks a record as failed, and adds no attempt.
      if (parked.attempts > (before ? fromItem(PARKED, before).value.attempts : 0)) checkFailure(this, parked);
      if (!before && !this.healed) this.operator.notice(parked);
    });
    world.network.observers.add((call, result) => {
      ledger.served(call, result);
      authority.served(call, result);
      this.neglect.served(call, result);
      this.coverage.count('external sends', call.target.includes('/external-'));
      this.coverage.count('parallel sends', call.operation === 'send' && call.process.name.startsWith('forwarder'));
      if (this.onTrace) this.trace(() => describeCall(call, result));
    });
    world.onLog = ({ process, message, fields }) => {
      this.trace(() => `${process} logs ${message} ${JSON.stringify(fields ?? '')}`);
      // The loops log what they catch, which would hide a bug.
      const { error } = (fields ?? {}) as { error?: string };
      if (/^(Type|Range|Reference|Syntax|Format)Error/.test(error ?? ''))
        this.report('no crash', `${message}: ${error}`);
    };
  }

  private async start(): Promise<void> {
    const { world, fleet, plan, random } = this;
    await world.deploy(this.operator.config);
    this.ledger.watchQueues();
    if (this.serverless) await world.run(this.serverless.deployNodes());
    fleet.replenish(1);
    for (const endpoint of plan.workers) if (random.chance(0.5)) fleet.startNode(endpoint);
    await this.within('the lanes get owners', () => world.inspect.table?.lanes.every(({ owner }) => owner));
    this.supervise();
  }

  private supervise(): void {
    this.fleet.replenish(this.healed ? 1 : 0.2);
    this.stopSupervising = this.world.time.after(SUPERVISE_MS, () => this.supervise());
  }

  /** Stretches of traffic, changes and faults, with a long outage between each and the next. */
  private async disturb(): Promise<void> {
    const { world, plan, random, faults } = this;
    const traffic = (this.traffic = new Traffic(this, await world.startClient('client')));
    world.network.observers.add(({ operation, target }) => {
      if (operation === 'put' && target === PARTITIONS.table && !this.healed && random.chance(0.3)) traffic.rush();
    });
    this.serverless?.begin(traffic);
    if (plan.abandons) {
      world.time.after(500, () => faults.abandon(world.deployment.config.routes[0]!.to));
      world.time.after(4000, () => this.operator.move(COMMANDS));
    }
    Object.assign(world.weather, plan.weather);
    if (plan.stallsOutbox) faults.stallOutbox();
    if (plan.steady) traffic.stream();
    if (plan.migrates) this.scatter(1, () => this.upgrade());
    this.scatter(plan.fanIns, () => traffic.fanIn());
    for (const count of plan.floods) this.scatter(1, () => traffic.flood(count));
    for (const gapMs of plan.gapsMs) {
      if (random.chance(0.7)) world.time.after(random.between(0, plan.durationMs / 2), () => faults.desert());
      await this.stretch();
      if (!this.violation) await this.lieDormant(gapMs);
    }
    await this.stretch();
    await this.serverless?.lull();
    this.healed = true;
  }

  private async stretch(): Promise<void> {
    const { world, plan, random, traffic } = this;
    const act = () => {
      const action = random.pick(plan.actions);
      ((action in this.faults ? this.faults : this.operator) as unknown as Record<string, () => void>)[action]!();
      if (random.chance(['move', 'lanes'].includes(action) ? 0.6 : 0.1)) traffic.rush();
    };
    if (plan.edits) this.scatter(8, () => this.edits.act());
    this.scatter(plan.bursts, () => traffic.burst());
    if (plan.actions.length > 0) this.scatter(Math.min(30, plan.durationMs / plan.actionEveryMs), act);
    let isOver = false;
    world.time.after(plan.durationMs + 1, () => (isOver = true));
    await world.until(() => isOver || this.violation);
  }

  private scatter(count: number, task: () => void): void {
    const { world, plan, random } = this;
    for (let left = count; left > 0; left--) world.time.after(random.between(0, plan.durationMs), task);
  }

  private async lieDormant(ms: number): Promise<void> {
    this.coverage.count(ms > idWindowMsOf(this.plan) ? 'outages past the id window' : 'outages past five minutes');
    this.stopSupervising();
    this.isDormant = true;
    await this.faults.blackout(ms);
    this.isDormant = false;
    this.fleet.abandoned = undefined;
    this.fleet.replenish(0.8);
    this.supervise();
  }

  /** A rolling deploy of the state's next version begins. The old nodes stay until they fail or the run heals. */
  private upgrade(): void {
    this.trace(() => 'OPERATOR deploys version 2 of the state');
    this.fleet.stateVersion = 2;
    for (const endpoint of this.plan.workers) if (this.random.chance(0.7)) this.operator.join(endpoint);
  }

  private async heal(): Promise<void> {
    const { world, plan } = this;
    this.trace(() => 'HEAL');
    Object.assign(world.weather, CALM, { ragged: plan.weather.ragged });
    this.faults.heal();
    const end = world.now + TIMING.ownerlessMs + 10_000;
    const isTakenCareOf = () => world.now > end || world.inspect.table!.generations.length === 1;
    if (plan.abandons) await this.within('the caretaker has had its time', isTakenCareOf);
    this.fleet.abandoned = undefined;
    await this.within('senders and operators finish', () => this.pending === 0);
    await this.operator.restore();
    await this.restUnblocked();
    // An endpoint that is removed just as its last node leaves has nobody to drain it, and the leader parks what it holds.
    const isOrphaned = ({ chain, history }: Parked) =>
      this.operator.everRemoved.has(chain) && history.at(-1)?.node.endsWith('-caretaker');
    const parked = world.inspect.parked().find(({ group }) => !world.inspect.parked(group).some(isOrphaned));
    if (parked && plan.mood !== 'rough')
      this.report('stickiness', `with no fault, ${parked.message.id} is parked: ${parked.error}`);
  }

  private async inquire(): Promise<void> {
    // What follows expects prompt answers.
    if (this.world.stack) this.world.stack.lambda.losesCalls = false;
    await this.answers.checkExplanations();
    if (this.plan.mood !== 'rough' || this.random.chance(0.5)) return;
    this.traffic.askAgain();
    await this.within('the repeated requests are answered', () => this.pending === 0);
    await this.restUnblocked();
  }

  /** The operator leaves what is parked alone for longer than ids are kept. */
  private async wait(): Promise<void> {
    if (!this.plan.neglects || this.world.inspect.parked().length === 0) return;
    this.coverage.count('commands parked for 48 days');
    this.neglect.hasBegun = true;
    for (const ms of NEGLECT_MS) {
      await this.lieDormant(ms);
      await this.world.advance(15_000);
      await this.restUnblocked();
    }
  }

  private async repair(): Promise<void> {
    const { world, ledger, fleet } = this;
    for (let round = 0; world.inspect.parked().length > 0 && !this.violation; round++) {
      if (round === RETRY_ROUNDS + this.neglect.possibleCopies.size)
        return this.report('progress', `${world.inspect.parked()[0]!.message.id} stays parked`);
      this.trace(() => 'OPERATOR fixes the handlers, and retries all');
      for (const duty of ledger.duties.values()) fleet.fixed.add(duty.body.tag);
      // An operator does as the error says, and discards a possible copy that has been applied.
      for (const record of world.inspect.parked().filter((one) => isDoubtedCopy(this, one)))
        await world.run(this.answers.discard(record.group, { id: idOf(record) }));
      // A redirect that brings commands back to their forwarder would do so for ever.
      if (world.inspect.parked().some(({ error }) => error?.startsWith('BroughtBack')))
        await world.run(changeRedirects(world.ports, () => []));
      await world.run(retry(world.ports, ACTOR, {}));
      await this.restUnblocked();
    }
  }

  private async sleep(): Promise<void> {
    const { serverless, fleet } = this;
    if (!serverless) return;
    fleet.stopContainers();
    await this.within('everything falls asleep', () => serverless.isAsleep() && this.pending === 0);
  }

  private async judge(): Promise<void> {
    const [refusal] = this.world.refusals;
    if (refusal) this.report('valid requests', refusal);
    for (const check of [checkAllDone, checkBank, checkStickiness]) check(this);
    this.answers.checkStanding();
    this.timers.checkAllEnded();
  }

  /**
   * At rest, a message is parked only on account of a failure of its own key. The leader's sweep would hide a lost
   * wake, so the run waits for it only where nobody could send one: for a record that a late write has brought
   * back, or to an endpoint that was removed.
   */
  private async restUnblocked(): Promise<void> {
    await this.rest();
    const stuck = stuckRecords(this);
    const orphaned = stuck
      .filter((record) => this.operator.everRemoved.has(runnerOf(record)))
      .map(({ group }) => group);
    const lost = stuck.find(({ group }) => !this.ledger.haunted.has(group) && !orphaned.includes(group));
    if (lost)
      return this.report('isolation', `${lost.message.id} is ${lost.status} in ${lost.chain}, behind no failure`);
    if (stuck.length === 0) return;
    this.coverage.count('sweeps');
    // DynamoDB may end a page after any record, and the sweep rests between pages.
    const pagesMs = this.plan.weather.ragged > 0 ? this.world.inspect.parked().length * SWEEP_PAGE_MS : 0;
    await this.within('the sweep wakes what is stuck', () => stuckRecords(this).length === 0, pagesMs);
    await this.rest();
  }

  /** Waits until the queues are empty, no call is on its way that could change that, and every change is complete. */
  private rest(): Promise<void> {
    const { world } = this;
    const isSettled = () => {
      const { generations, paused, deployment } = world.inspect.table!;
      const deployed = JSON.stringify(deployment.config) === JSON.stringify(world.deployment.config);
      return generations.length === 1 && paused.length === 0 && deployed;
    };
    const asked = () => world.inspect.requests.length > 0;
    return this.within(
      'the queues empty and the changes end',
      () => world.inspect.isIdle && world.now > world.network.quietAt && !asked() && isSettled() && this.timers.hurry(),
    );
  }

  /** Looks ten times a second, which costs far less than after each step. */
  private async within(what: string, condition: () => unknown, moreMs = 0): Promise<void> {
    const { world, plan } = this;
    const flooded = plan.floods.reduce((sum, count) => sum + count, 0);
    // Where notices are lost, each of a timer's ticks waits for the leader to poll.
    const patienceMs = PROGRESS_MS * (plan.timers ? 2 : 1) + (plan.lambda ? ASLEEP_MS : 0);
    const allowedMs = patienceMs + moreMs + flooded * CALLS_PER_COMMAND * plan.latencyMs[1];
    const deadline = world.now + allowedMs;
    while (!this.violation && !condition()) {
      if (world.now > deadline) return this.report('progress', `not within ${allowedMs} ms: ${what}`);
      await world.advance(100);
    }
  }
}
