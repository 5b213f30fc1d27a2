import { decodeStep } from '../../lanes/decode';
import type { LaneDelivery } from '../../lanes/delivery';
import { Interrupted } from '../../lanes/interrupted';
import type { KeyOwner } from '../../lanes/key-owner';
import { KeyProgress } from '../../lanes/key-progress';
import type { KeyWorker } from '../../lanes/lane-set';
import type { Failure } from '../../parking/chain';
import type { DueCommand } from '../../parking/key-hold';
import { AttemptError } from '../../platform/attempt-error';
import { backoff } from '../../protocol/backoff';
import type { Arrival } from '../../protocol/message';
import { hasRun, type UnitOfWork } from '../execution/unit-of-work';
import { CrashWatch, watchForCrashes } from '../retry/crashes';
import { Retrier, type Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import { refuseBroughtBack, refuseRepeatedWork, retraced } from './brought-back';
import { mayHideCopy, placesFor } from './copy-places';
import { sendEffects } from './outbox';
import { refuseIfAppliedElsewhere, refusePossibleCopy } from './repeats';
import { beginTenure, type Tenure } from './tenure';

/**
 * What an activation weighs with no state: its objects, its key and its slot in the cache. This is measured, and grows
 * with each field here and in a tenure. `npm run bench -- memory` misses its target once it is too low.
 */
const EMPTY_BYTES = 3000;

/** With slow handlers, a run commits this often, so that results come and a crash repeats little. */
const COMMIT_EVERY_MS = 1000;
/**
 * A run also commits once its results and sends come to this much. An outbox is stored whole in one partition, which takes
 * a megabyte a second, so that of a pack with large results would be throttled at every try.
 */
const COMMIT_EVERY_BYTES = 256 * 1024;
/**
 * A lane message is deleted only once all its commands have run. Packs make longer runs than this, so a node with no state to
 * say how far it has come keeps that in the key's checkpoint.
 */
const LONG_RUN = 100;
const CONFLICTS_TO_FAIL = 10;
/** The waits between this many conflicts add up to about six seconds. */
const CONFLICTS_BEFORE_TURN = 30;

/** The first `done` commands are committed, and their effects have gone out. `error` kept the next from running. */
interface Committed {
  readonly kind: 'committed';
  readonly done: number;
  readonly error?: Error;
}

/** How one try at a stretch of commands ended. After a conflict, what ran must run again, which spends no attempt. */
type Pass = Committed | { readonly kind: 'conflict' };

/**
 * Everything that a node knows of one key, and the way of each of its commands:
 * decode, fence, hold, execute, commit, send, acknowledge.
 */
export class Activation implements KeyWorker {
  private readonly progress: KeyProgress;
  private tenure?: Tenure;

  constructor(
    readonly owner: KeyOwner,
    private readonly node: NodeServices,
  ) {
    this.progress = new KeyProgress(owner);
  }

  get bytes(): number {
    return EMPTY_BYTES + (this.tenure?.aggregate.bytes ?? 0);
  }

  async work(delivery: LaneDelivery): Promise<void> {
    const { owner, progress, node } = this;
    const at = owner.ports.clock.now();
    await progress.begin(delivery);
    const retrier = new Retrier(owner, progress, node.breaker, node.settings);
    const { settled } = progress;
    if (progress.isRedelivery) this.currentTenure().hold.doubt();
    try {
      for (const step of delivery.steps) {
        // 1. Decode.
        const decoded = await decodeStep(owner, step);
        const tenure = this.currentTenure();
        // 2. Fence: if the key is changing lanes, wait until its old lane has released it.
        const admitted = await tenure.fence.admit(decoded);
        // 3 to 6.
        if (admitted.kind === 'commands') await this.runOrPark(tenure, retrier, admitted.arrivals);
        if (admitted.kind === 'wake') await this.runParked(tenure, retrier, admitted.chain, true);
        if (admitted.kind === 'inquiry') await tenure.repeats.answerInquiry(admitted.about);
        if (admitted.kind === 'query')
          await tenure.queries.answer(admitted.query, { at, firstReceivedAt: step.received[0]?.firstReceivedAt ?? 0 });
        // 7. Acknowledge: only now may the lane messages be deleted.
        delivery.acknowledge(step);
      }
      progress.finish();
      // The messages may have gone to another node while their handlers ran, and then cannot be deleted here.
      if (!owner.lane.hasLease()) await this.leaveCheckpoint(delivery, retrier, true);
    } catch (error) {
      progress.giveUp(error);
      await this.leaveCheckpoint(delivery, retrier, progress.settled !== settled || progress.hasSettledAnyOf(delivery));
      throw error;
    } finally {
      node.turns.end(owner);
    }
  }

  /** 3. Hold: commands run only while nothing of their key is parked. The others are parked behind that, in order. */
  private async runOrPark(tenure: Tenure, retrier: Retrier, arrivals: readonly Arrival[]): Promise<void> {
    const { progress, owner } = this;
    this.node.stats.arrived(arrivals, progress.landedAt);
    const { unsettled, free, hasChain } = await tenure.hold.split(arrivals);
    const settle = (tasks: readonly Task[]) => {
      for (const task of tasks) progress.settle(task);
      const isMidway = unsettled.length > LONG_RUN && tasks.at(-1) !== unsettled.at(-1);
      return isMidway && !this.node.repository && progress.trySaving({});
    };
    const { done, failure } = await this.run(tenure, retrier, unsettled.slice(0, free), settle);
    if (done === unsettled.length && !hasChain) return;

    const waiting = await tenure.repeats.withoutRepeats(unsettled.slice(failure ? done + 1 : done));
    const left = failure ? [...unsettled.slice(done, done + 1), ...waiting] : waiting;
    const inDoubt = left[0] !== undefined && (await tenure.aggregate.mayHaveCommitted(left[0], progress.isRedelivery));
    await tenure.hold.park(left, failure, inDoubt);
    retrier.forget();
    // Whoever runs the chain may have reached its end before these were added to it.
    await this.runParked(tenure, retrier, owner.endpoint, progress.isRedelivery);
  }

  /** Runs the key's parked commands, from the head of a chain, for as long as they are due here. */
  private async runParked(tenure: Tenure, retrier: Retrier, chain: string, mustWake: boolean): Promise<void> {
    const { hold } = tenure;
    const remove = (commands: readonly DueCommand[]) => hold.remove(commands.map(({ record }) => record));
    for await (const commands of hold.dueCommands(chain, mustWake)) {
      this.owner.delivery.load(commands.map(({ message }) => message));
      const { done, failure } = await this.run(tenure, retrier, commands, remove);
      const failed = commands[done];
      if (failed && failure) {
        const inDoubt = await tenure.aggregate.mayHaveCommitted(failed, failed.record.value.mayHaveCommitted === true);
        await hold.fail(failed, failure, inDoubt);
      }
      retrier.forget();
    }
  }

  /**
   * Runs commands in order, with retries, and commits as seldom as it can. `onDone` hears of each stretch once it is
   * committed and its effects have gone out. If `done` is not all of them, the next has failed for good with `failure`.
   */
  private async run<T extends Task>(
    tenure: Tenure,
    retrier: Retrier,
    tasks: readonly T[],
    onDone: (tasks: readonly T[]) => unknown,
  ): Promise<{ done: number; failure?: Failure }> {
    const { turns, quarantine } = this.node;
    let [done, conflicts] = [0, 0];
    // Commands that may make the user's store fail go one at a time, to find which of them does.
    let singly = false;
    for (let head = tasks[0]; head; head = tasks[done]) {
      const ordered = this.mustWait(head, retrier) && (await retrier.awaitAdmission(head));
      if (ordered) return { done, failure: ordered };
      if (turns.othersTurn(this.owner) !== undefined) await turns.yield(this.owner);
      const stretch = singly
        ? [head]
        : this.progress.isSuspect
          ? await this.suspectStretch(tasks, done)
          : tasks.slice(done);
      // The handler runs again after a crash in `onExhausted`, and would clear the count if the two shared one.
      const tally = retrier.exhaustedBy(head) ? 'onExhaustedStrikes' : 'strikes';
      const watch = this.progress.isSuspect ? new CrashWatch(this.owner, this.progress, quarantine, tally) : undefined;
      const pass = await this.executeAndCommit(tenure, retrier, head, stretch, watch).catch((error: unknown): Pass => {
        if (!(error instanceof AttemptError)) return { kind: 'committed', done: 0, error: error as Error };
        singly = true;
        return { kind: 'committed', done: 0, error: stretch.length === 1 ? error : undefined };
      });
      this.progress.distrust();
      conflicts = pass.kind === 'conflict' ? conflicts + 1 : 0;
      if (conflicts === 0) turns.end(this.owner);
      try {
        if (pass.kind === 'committed' && pass.done > 0) {
          retrier.forget();
          await onDone(tasks.slice(done, (done += pass.done)));
        }
      } finally {
        if (watch) await watch.end();
      }
      const error = pass.kind === 'conflict' ? await this.giveWay(conflicts) : pass.error;
      // Anything else has interrupted the work, or is a fault of Laneway's own, and is no failure of the command.
      if (error && !(error instanceof AttemptError)) throw error;
      const failed = tasks[done];
      const failure = error && failed && (await retrier.failed(failed, error));
      if (failure) return { done, failure };
    }
    return { done };
  }

  /** Commands that may crash the node go one at a time too. Those of a long run first get one try in larger stretches. */
  private async suspectStretch<T extends Task>(tasks: readonly T[], done: number): Promise<readonly T[]> {
    const stretch = tasks.slice(done, done + LONG_RUN);
    return tasks.length > LONG_RUN && (await this.progress.trust(stretch)) ? stretch : stretch.slice(0, 1);
  }

  /** Throws AttemptError if loading, saving or sending fails in a way that may be the fault of any of the commands. */
  private async executeAndCommit(
    tenure: Tenure,
    retrier: Retrier,
    head: Task,
    tasks: readonly Task[],
    watch?: CrashWatch,
  ): Promise<Pass> {
    const { owner, progress, node } = this;
    const { aggregate } = tenure;
    const work = await aggregate.begin(head.message.key, tasks);

    // 4. Execute, up to the first command that fails or would have to wait.
    const pass = await this.executeAll(tenure, retrier, work, tasks, watch);
    // A failure counts only if the state that the handler saw is still the stored one, which a commit would prove.
    const isUnproven = pass.error instanceof AttemptError && work.executed.length === 0;
    if (isUnproven && (await aggregate.hasChangedSince(head.message.key, work.base))) return { kind: 'conflict' };

    // 5. Commit the state, its bookkeeping and the outbox in one conditional write.
    if (head.record) await this.claimRecords(tenure, work, tasks);
    if (!(await aggregate.commit(work))) return { kind: 'conflict' };
    if (work.executed.length > 0) watch?.committed(node.repository !== undefined);

    // 6. Send what the handlers sent.
    const { mayHaveSent } = progress;
    progress.mayHaveSent = true;
    await sendEffects(owner, head.message, work.effects, node.settings.idWindowMs);
    await tenure.repeats.afterCommit(work, tasks.slice(0, pass.done));
    if (head.endpoint !== owner.endpoint) {
      const ended = tasks.slice(0, pass.done).map((task) => ({ ...task, remembered: work.endingOf(task) }));
      await aggregate.redirected.tell(ended, work.book);
    }
    // These commands are about to be settled, and the ones after them have not run.
    progress.mayHaveSent = mayHaveSent;
    for (const { arrival, kind, calledAt } of work.executed.filter(hasRun)) {
      if (arrival.message.tick?.instead) continue;
      node.stats.committed(arrival.message, kind, calledAt);
      retrier.committed(arrival, kind);
    }
    node.breaker.update();
    return pass;
  }

  private async executeAll(
    tenure: Tenure,
    retrier: Retrier,
    work: UnitOfWork,
    tasks: readonly Task[],
    watch?: CrashWatch,
  ): Promise<Committed> {
    const { clock } = this.owner.ports;
    const { others } = tenure.aggregate;
    const commitAt = clock.now() + COMMIT_EVERY_MS;
    let done = 0;
    try {
      for (const task of tasks) {
        const isFull = clock.now() > commitAt || work.effectBytes > COMMIT_EVERY_BYTES;
        if (done > 0 && (this.mustWait(task, retrier) || isFull)) break;
        refuseBroughtBack(task, this.owner.endpoint, this.owner.table);
        const hasComeBefore = task.record !== undefined || this.progress.isRedelivery || task.message.resent === true;
        const places = placesFor(this.owner.table, this.node.settings, task);
        const isElsewhere = (hasComeBefore || places) && (await others.haveApplied(work, task, places, hasComeBefore));
        if (isElsewhere || work.isDuplicate(task)) await this.skipDuplicate(tenure, work, task);
        else if (task.isDiscarded) await this.skipDiscarded(tenure, work, task);
        // A record has been parked already, and an operator has had it retried.
        else if (!task.record && work.isOvertaken(task)) await tenure.fence.parkOvertaken(task);
        else await this.execute(tenure, retrier, work, task, watch);
        done++;
      }
      return { kind: 'committed', done };
    } catch (error) {
      const failed = tasks[done];
      if (error instanceof AttemptError && failed && !work.isDuplicate(failed))
        tenure.aggregate.noteFailure(failed, work);
      if (error instanceof AttemptError || error instanceof Interrupted) return { kind: 'committed', done, error };
      throw error;
    }
  }

  private async skipDuplicate({ aggregate }: Tenure, work: UnitOfWork, task: Task): Promise<void> {
    await aggregate.outboxes.finishEarlierCommit(work.base, task);
    if (work.hasExpired(task)) work.passOver(task);
    else work.claim(task);
  }

  private async skipDiscarded({ aggregate }: Tenure, work: UnitOfWork, task: Task): Promise<void> {
    await aggregate.outboxes.finishDiscarded(work.base, task);
    work.passOver(task);
  }

  /** Makes one attempt at a command, under the node's leases and timeouts. */
  private async execute(
    { hold }: Tenure,
    retrier: Retrier,
    work: UnitOfWork,
    task: Task,
    watch?: CrashWatch,
  ): Promise<void> {
    const { owner, progress } = this;
    const { calls, abilities, quarantine } = this.node;
    // An operator has changed the record. Giving up has its wake come again, and the chain is then read afresh.
    if (task.record && !(await hold.isCurrent(task.record))) throw new Interrupted();
    const mayBeHidden = mayHideCopy(owner.table, this.node.settings, task, work.book, progress);
    refusePossibleCopy(task, work, mayBeHidden, owner, this.node.settings);
    const missing = !task.message.tick?.instead && abilities.missingFor(task.message.type, work.book.stateVersion);
    if (missing) await abilities.awaitAbleNode(owner, task.message, missing);
    const { endpoint } = owner;
    await work.execute(task, {
      message: retraced(task, endpoint, owner.table),
      attempt: retrier.attemptNumber(task),
      exhaustedBy: retrier.exhaustedBy(task),
      fencingToken: owner.table.version,
      endpoints: () => Object.keys(owner.table.deployment.config.endpoints),
      runSchema: (check) =>
        watchForCrashes(owner, progress, quarantine, 'schemaStrikes', () =>
          calls.withTimeout(owner, 'the schema', check()),
        ),
      async call(start) {
        const call = (beforeStart?: () => Promise<void>) =>
          calls.call(owner, progress, task.message, { start, beforeStart });
        const outcome = await (watch ? watch.call(task, call) : call());
        refuseIfAppliedElsewhere(task, work, outcome);
        refuseRepeatedWork(task, { endpoint, state: work.state, book: work.book }, outcome);
        return outcome;
      },
    });
  }

  /** Of a retry and a discard of one parked command, whichever changes its record first wins. */
  private async claimRecords({ hold }: Tenure, work: UnitOfWork, tasks: readonly Task[]): Promise<void> {
    const ran = tasks.filter((task): task is DueCommand => work.executed.some(({ arrival }) => arrival === task));
    const claims = await Promise.all(ran.map((command) => hold.claim(command)));
    if (!claims.every(Boolean)) throw new Interrupted();
  }

  /** Whether a command cannot start at once, in which case what has run so far should commit first. */
  private mustWait(task: Task, retrier: Retrier): boolean {
    return !this.node.abilities.handles(task.message.type) || retrier.mustWait(task);
  }

  /**
   * After repeated conflicts, waits a random while, and asks the other endpoints that share the state for a turn. A
   * store of the user's own may simply never agree, so once there has been time for a turn, every tenth conflict in a
   * row with such a store is a failed attempt.
   */
  private async giveWay(conflicts: number): Promise<AttemptError | undefined> {
    if (conflicts === 1) return undefined;
    this.node.turns.ask(this.owner);
    await this.owner.sleep({ reason: 'conflict' }, backoff(conflicts, 5, 500) * this.owner.ports.random());
    if (!this.node.repository?.isUserCode || conflicts < CONFLICTS_BEFORE_TURN || conflicts % CONFLICTS_TO_FAIL !== 0)
      return undefined;
    const why = `the store conflicted ${conflicts} times in a row; see that load returns what save last stored`;
    return new AttemptError(new Error(why));
  }

  /**
   * Tells whoever gets these messages next what it could not know: the attempts of a failing command and, on a node
   * with no state, how far into the delivery the key has come.
   */
  private async leaveCheckpoint(
    delivery: LaneDelivery,
    { unsaved: failing }: Retrier,
    hasProgressed: boolean,
  ): Promise<void> {
    const { owner, progress, node } = this;
    const isNews = (failing && !owner.lane.hasReached('lost')) || (hasProgressed && !node.repository);
    if (!isNews || owner.lane.hasReached('abandoned')) return;
    await progress.trySaving(failing ? { failing, unsent: progress.unsentOf(delivery) } : {});
  }

  private currentTenure(): Tenure {
    const { owner, progress, node } = this;
    return this.tenure?.name === owner.tenure ? this.tenure : (this.tenure = beginTenure(owner, progress, node));
  }
}
