import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import { writeQueryResult } from '../../messaging/results';
import type { KeyHold } from '../../parking/key-hold';
import { isDueAgain } from '../../platform/async/loop';
import { AttemptError, runUserCode } from '../../platform/attempt-error';
import { AWS_LIMITS } from '../../protocol/limits';
import type { QueryMessage } from '../../protocol/message';
import { patienceLeftMs } from '../../protocol/queries';
import type { QueryResult } from '../../protocol/results';
import { isExpired } from '../../state/expiry';
import { NonRetryableError } from '../errors';
import { invokeQuery } from '../execution/invoke-query';
import { describeThrown } from '../retry/thrown';
import type { NodeServices } from '../services';
import type { CachedAggregate } from './cached-aggregate';

/** When a query came: first by SQS's clock, and this time by the node's monotonic one. */
export interface Receipt {
  readonly firstReceivedAt: number;
  readonly at: number;
}

/**
 * Answers a key's queries. One has its turn among the key's commands, so those before it are committed or parked by then. It
 * gets one try, leaves no trace on the key, and takes no longer than its caller waits. Its methods throw Interrupted.
 */
export class KeyQueries {
  constructor(
    private readonly owner: KeyOwner,
    private readonly progress: KeyProgress,
    private readonly hold: KeyHold,
    private readonly aggregate: CachedAggregate,
    private readonly node: NodeServices,
  ) {}

  async answer(query: QueryMessage, { firstReceivedAt, at }: Receipt): Promise<void> {
    const { owner } = this;
    const { clock } = owner.ports;
    const leftMs = () => patienceLeftMs(query, firstReceivedAt + clock.now() - at, clock.wall());
    if (leftMs() <= 0) return;
    const result = await this.run(query, leftMs).catch((error: unknown) => this.failure(query, error));
    await owner.retryWhileOwned('answer a query', async () => {
      if (leftMs() > 0) await writeQueryResult(owner.ports, query, result);
    });
  }

  private async run(query: QueryMessage, leftMs: () => number): Promise<QueryResult> {
    const { owner } = this;
    const { abilities, calls, settings } = this.node;
    await abilities.checkForQuery(owner, query, 1, leftMs);
    // The hold is read first. If it ends in between, the state has more than the answer says, and never less.
    const held = await this.hold.hasParked();
    const { state, book } = await this.aggregate.readForQuery(query.key);
    const hasExpired = isExpired(book, owner.ports.clock.wall());
    if (!hasExpired) await abilities.checkForQuery(owner, query, book.stateVersion, leftMs);
    const call = () =>
      calls.query(owner, query, leftMs, (signal) =>
        runUserCode(() => invokeQuery(settings, query, hasExpired ? undefined : state, signal)),
      );
    return { ...(await (this.progress.isSuspect ? this.watchForCrash(query, call) : call())), held };
  }

  /**
   * A query that keeps coming back may be crashing its nodes, and would keep its key's commands waiting for ever. So its call is
   * noted in the key's checkpoint while it lasts, and a query that finds such a note of itself fails without running.
   */
  private async watchForCrash<T>({ id }: QueryMessage, call: () => Promise<T>): Promise<T> {
    const { owner, progress } = this;
    const { unendedQueries: others = [] } = progress.checkpoint;
    if (others.includes(id)) {
      const why = 'a node stopped while running it, so it may be what crashes nodes; ask again to find out';
      throw new AttemptError(new NonRetryableError('Crash', why));
    }
    const unendedQueries = [...others, id].slice(-AWS_LIMITS.batchEntries);
    await owner.retryWhileOwned('write a checkpoint', () => progress.saveCheckpoint({ unendedQueries }));
    return call().finally(() => progress.trySaving({ unendedQueries: others }));
  }

  private failure({ id, type, key }: QueryMessage, error: unknown): QueryResult {
    if (!(error instanceof AttemptError)) throw error;
    const { ports } = this.owner;
    const { name, text } = describeThrown(error.cause);
    if (isDueAgain(ports, 'a failed query')) ports.log.warn('a query has failed', { id, type, key, error: name });
    return { status: 'failed', reason: text };
  }
}
