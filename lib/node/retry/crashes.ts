import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import type { WaitCause } from '../../lanes/workload';
import { AttemptError } from '../../platform/attempt-error';
import { NonRetryableError } from '../errors';
import type { Outcome } from '../execution/invoke';
import type { Quarantine } from './quarantine';
import { callName, type Task } from './retrier';
import { describeThrown } from './thrown';

/**
 * How strongly a command is suspected of crashing its node. A crash is counted against every suspect that was running,
 * so each level runs in a way that leaves fewer bystanders at the next. Only a crash while a command had the node to
 * itself parks it, and that is at most its sixth, or in a long run its seventh.
 */
const SUSPICION = {
  /** It runs as any command does. */
  none: 0,
  /** It starts a moment apart from the others of its level. A crash within that moment points at it, and skips a level. */
  staggered: 1,
  /** It runs with no other handler on the node but a few of its level. */
  few: 2,
  /** It runs with no other handler on the node. */
  alone: 3,
  proven: 4,
} as const;

const STAGGER_MS = 150;
const FEW = 16;

/** A handler that has returned or thrown can still crash the process, by a promise that it had yet to await. */
const AFTER_RETURN_MS = 1000;

/** Where a checkpoint counts crashes: in handlers, in loading and migrating state, in checking bodies, and in `onExhausted`. */
const CULPRITS = {
  strikes: 'its handler',
  loadStrikes: 'load or migrate',
  schemaStrikes: 'its schema',
  onExhaustedStrikes: 'onExhausted',
};

type Tally = keyof typeof CULPRITS;

type Subject = Pick<WaitCause, 'type' | 'id'>;
type Step<T> = (beforeStart: () => Promise<void>) => Promise<T>;

/**
 * Runs user's code that comes before a handler, and counts crashes in it as CrashWatch does for a handler. A key's state
 * is loaded for other reasons than to run a command, so these count against the delivery. Throws as `CrashWatch.call` does.
 */
export async function watchForCrashes<T>(
  owner: KeyOwner,
  progress: KeyProgress,
  quarantine: Quarantine,
  tally: Tally,
  step: () => Promise<T>,
): Promise<T> {
  if (!progress.isSuspect) return step();
  const watch = new CrashWatch(owner, progress, quarantine, tally);
  try {
    const name = `${owner.lane.entry.id} ${owner.delivery.held.messages[0]?.sequence}`;
    const result = await watch.run(name, {}, (beforeStart) => beforeStart().then(step));
    watch.acquit();
    return result;
  } finally {
    await watch.end();
  }
}

/**
 * Finds out whether one call crashes its node. A receive count cannot, since it also rises for the commands behind the
 * culprit and at each handover. So the level that a crash would bring the command to is stored in the key's checkpoint
 * before the call begins, and taken back once the command is done or is to run again. The next owner finds it only after
 * a crash in between.
 */
export class CrashWatch {
  private readonly releases: (() => void)[] = [];
  private watched?: { readonly call: string; level: number };

  constructor(
    private readonly owner: KeyOwner,
    private readonly progress: KeyProgress,
    private readonly quarantine: Quarantine,
    private readonly tally: Tally = 'strikes',
  ) {}

  /**
   * `end` must follow. Throws Interrupted, or AttemptError if the command
   * has been proven to crash nodes.
   */
  async call(task: Task, call: Step<Outcome>): Promise<Outcome> {
    const { type, id } = task.message;
    const outcome = await this.run(callName(task), { type, id }, call);
    // A timeout keeps the earlier level. A call that stalls its node loses the lane, and the count of its attempts with
    // it, so without this it could go from node to node for ever.
    if (outcome.kind !== 'failed' || describeThrown(outcome.error).name !== 'TimeoutError') this.acquit();
    if (outcome.kind === 'failed') await this.owner.sleep({ reason: 'quarantine', type, id }, AFTER_RETURN_MS);
    return outcome;
  }

  async run<T>(name: string, subject: Subject, step: Step<T>): Promise<T> {
    const stored = this.progress.checkpoint[this.tally];
    const level = stored?.call === name ? stored.count : SUSPICION.none;
    if (level >= SUSPICION.proven) {
      const why = `its node crashed or hung each time that ${CULPRITS[this.tally]} ran, the last time by itself; fix that, then retry`;
      throw new AttemptError(new NonRetryableError('NodeCrashed', why));
    }
    const isStaggered = level === SUSPICION.staggered;
    if (level > SUSPICION.staggered) await this.awaitTurn(subject, level);
    const watched = { call: name, level };
    // This runs once a call has its slot. A command that is only in line for one cannot be what crashes the node.
    const beforeStart = async () => {
      if (this.watched === watched) return;
      if (isStaggered) await this.awaitTurn(subject, level);
      this.watched = watched;
      await this.save(name, isStaggered ? SUSPICION.alone : level + 1);
      if (isStaggered) this.endStaggerSoon(name);
    };
    return step(beforeStart).catch((error: unknown) => {
      // Code that is still running may be what has cost the node its lane, so the suspicion stays stored.
      if (this.owner.lane.hasReached('lost')) this.watched = undefined;
      throw error;
    });
  }

  /** The code has returned, so `end` clears all suspicion of it. */
  acquit(): void {
    if (this.watched) this.watched.level = SUSPICION.none;
  }

  /**
   * The command has committed, and what it has sent is about to go out. Stored state proves that it is done. With none it
   * could run again, and stays a suspect for a little longer.
   */
  committed(isStored: boolean): void {
    if (isStored) {
      this.watched = undefined;
      return this.leave();
    }
    const cancel = this.owner.ports.clock.after(AFTER_RETURN_MS, () => {
      const { call = '' } = this.watched ?? {};
      void this.progress.trySaving({ [this.tally]: { call, count: SUSPICION.none } }).then(() => this.leave());
    });
    this.releases.push(cancel);
  }

  /**
   * The command has not crashed the process. That is stored, with how far the key has come, before any other suspect may
   * run, since the next crash would otherwise be counted against this one too.
   */
  async end(): Promise<void> {
    try {
      if (this.watched) await this.save(this.watched.call, this.watched.level);
    } finally {
      this.leave();
    }
  }

  /** Lets the next suspect run. */
  private leave(): void {
    for (const release of this.releases.splice(0)) release();
  }

  private async awaitTurn(subject: Subject, level: number): Promise<void> {
    const { owner, quarantine } = this;
    const { turn, leave } =
      level === SUSPICION.staggered
        ? quarantine.staggered()
        : quarantine.isolated(owner, level === SUSPICION.few ? FEW : 1);
    this.releases.push(leave);
    if (turn) await owner.wait({ reason: 'quarantine', ...subject }, turn);
  }

  private endStaggerSoon(call: string): void {
    const cancel = this.owner.ports.clock.after(STAGGER_MS, () => {
      void this.progress.trySaving({ [this.tally]: { call, count: SUSPICION.few } });
      this.leave();
    });
    this.releases.push(cancel);
  }

  private save(call: string, count: number): Promise<unknown> {
    const { owner, progress } = this;
    return owner.retryWhileOwned('write a checkpoint', () =>
      progress.saveCheckpoint({ [this.tally]: { call, count } }),
    );
  }
}
