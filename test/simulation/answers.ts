import { discard } from '../../lib/admin/discard';
import { explainKey } from '../../lib/admin/explain';
import type { Selection } from '../../lib/admin/failures';
import type { Answer } from '../../lib/client/answers';
import { idOf } from '../../lib/parking/chain';
import { AWS_LIMITS } from '../../lib/protocol/limits';
import type { Parked } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import type { Call } from '../model/network';
import type { Duty, Sending } from './ledger';
import { ACTOR } from './operator';
import { deduplicationMsOf } from './plan';
import type { Simulation } from './simulation';

/** A forward that is sent again is a new copy, which may run although the one before it was discarded. So may a twin that was left. */
const hasCommitted = ({ committed, forwards, twins, discardedRecords }: Sending) =>
  Boolean(committed) && forwards <= 1 && discardedRecords.size > twins;

/** Checks that what senders and operators are told is true. */
export class Answers {
  /** Answers that also speak of the future. Each gives what is wrong with it, if anything is. */
  private readonly standing: (() => string | false | undefined)[] = [];
  private readonly acknowledged = new Set<{ id: string; type: string }>();
  private discards = 0;

  constructor(private readonly sim: Simulation) {}

  /** A sender has been told that AWS has its message. */
  sent(message: { id: string; type: string }): void {
    this.acknowledged.add(message);
  }

  /** `request` or `result` has answered about a request that was made at `askedAt`. */
  answered(type: string, answer: Answer, askedAt: number): void {
    const { ledger, coverage, plan } = this.sim;
    this.sim.trace(() => `client is told ${JSON.stringify(answer)}`);
    coverage.count(`answered as ${answer.status}`);
    if (answer.status === 'unknown') return;
    const duty = ledger.dutyOf({ id: answer.id, type });
    // An erased command is remembered as rejected.
    if (duty.erased) return;
    // The request is a sending of its own, or SQS has dropped it and it shares the fate of the one just before.
    // An endpoint with no aggregate can only go by SQS's five minutes, in which no other copy would have got in to run.
    const windowMs = plan.store === 'none' ? AWS_LIMITS.deduplicationMs : deduplicationMsOf(plan);
    const own = [...duty.sendings.values()].filter(({ acceptedAt }) => acceptedAt >= askedAt - windowMs);
    const untrue = `the sender of ${duty.name} was told ${JSON.stringify(answer)}`;
    if (!this.isTrue(answer, duty, own, askedAt)) this.sim.report('true answers', untrue);
    if (answer.status === 'rejected') this.standing.push(() => duty.applied && `${untrue}, and it is applied`);
    if (answer.status !== 'discarded' || answer.mayHaveApplied) return;
    const discarded = own.filter((sending) => sending.discarded);
    this.standing.push(() => discarded.every(hasCommitted) && `${untrue}, and that copy has committed`);
  }

  /** `result` has answered just after `request` did. A fault can make it `unknown`, and an erasure anything. */
  answeredAgain(type: string, key: string, first: Answer, second: Answer, askedAt: number): void {
    const { ledger, plan, report } = this.sim;
    this.answered(type, second, askedAt);
    const isCertain = first.status === 'handled' && plan.mood !== 'rough' && !ledger.erasedKeys.has(key);
    if (isCertain && second.status !== 'handled')
      report('true answers', `the result of ${first.id} was handled, and is now ${second.status}`);
  }

  /** Discards as an operator does whose connection is sometimes slow, and checks the summary. */
  async discard(group: string, selection: Selection): Promise<void> {
    const { world, random, ledger, coverage, report } = this.sim;
    const process = world.spawn(`operator-${++this.discards}`, { sheltered: true });
    const deleted = new Map<string, Parked>();
    ledger.discards.set(process, deleted);
    let isContested = world.inspect.parked(group).some(({ status }) => status === 'retrying');
    const watch = (call: Call) => {
      if (call.process === process || call.target !== PARTITIONS.parked) return;
      isContested ||= (call.input as { sk?: string }).sk?.startsWith(`${group} `) === true && call.operation !== 'get';
    };
    world.network.observers.add(watch);
    const slowCalls = { where: (call: Call) => call.process === process && random.chance(0.2) };
    const recover = world.intercept(slowCalls, { delayMs: random.between(0, 1000) }, 2);
    const summary = await discard(process.ports, ACTOR, selection);
    recover();
    world.network.observers.delete(watch);

    const told = `discarding ${JSON.stringify(selection)} reported ${JSON.stringify(summary)}`;
    this.sim.trace(() => `${process.name}: ${told}`);
    for (const [name, count] of Object.entries(summary)) coverage.count(`discards with ${name}`, count);
    if (summary.discarded !== deleted.size) report('true answers', `${told}, and deleted ${deleted.size}`);
    // What it was too late for is not marked as discarded, so the ledger still demands that it is handled.
    if (summary.tooLate > 0 && !isContested) report('true answers', `${told}, and nobody else touched the records`);
    this.standing.push(() => {
      const committed = [...deleted.values()].filter((record) => hasCommitted(ledger.sendingIn(record)));
      const names = committed.map((record) => ledger.dutyIn(record).name);
      return committed.length > summary.mayHaveApplied && `${told}, and ${names} committed`;
    });
  }

  /**
   * At rest, a key is held at an endpoint by the first record of its chain there. Unless that one has failed, the hold
   * may instead come from the first record at an endpoint that has moved types to it.
   */
  async checkExplanations(): Promise<void> {
    const { world, plan, coverage, report } = this.sim;
    const before = world.inspect.parked();
    const keys = [...new Set([plan.keys[0]!, ...before.map(({ group }) => group)])];
    const explanations = await world.run(Promise.all(keys.map((key) => explainKey(world.ports, key))));
    // The leader's sweep can end the rest.
    if (world.inspect.parked().length !== before.length) return;
    const headOf = (key: string, endpoint: string) =>
      before.find(({ group, chain }) => group === key && chain === endpoint);
    for (const { key, endpoints } of explanations) {
      for (const [endpoint, { heldBy }] of Object.entries(endpoints)) {
        const head = headOf(key, endpoint);
        const sources = world.inspect.table!.successions.filter(({ to }) => to === endpoint);
        const inherited = head?.status === 'failed' ? [] : sources.flatMap(({ from }) => headOf(key, from) ?? []);
        coverage.count('holds explained', head);
        if (![head, ...inherited].some((record) => heldBy?.id === (record && idOf(record))))
          report('true answers', `explain says that ${key} is held at ${endpoint} by ${heldBy?.id ?? 'nothing'}`);
      }
    }
  }

  checkStanding(): void {
    const lost = [...this.acknowledged].find((message) => !this.sim.ledger.hasAccepted(message));
    if (lost)
      this.sim.report('nothing is lost', `the ${lost.type} ${lost.id} was sent, and never reached the entry queue`);
    for (const check of this.standing) {
      const problem = check();
      if (problem) this.sim.report('true answers', problem);
    }
  }

  private isTrue(answer: Answer, duty: Duty, own: readonly Sending[], askedAt: number): unknown {
    switch (answer.status) {
      case 'handled':
        return this.sim.ledger.hasSucceeded(duty) && answer.value === duty.body.tag;
      case 'applied':
        return duty.applied;
      case 'rejected':
        return duty.refused && !duty.applied;
      case 'parked':
        return own.some(({ parked }) => parked) || duty.records > 0 || (duty.leftParkingAt ?? -1) >= askedAt;
      default:
        return own.some(({ discarded }) => discarded);
    }
  }
}
