import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import { writeQueryResult } from '../../messaging/results';
import type { KeyHold } from '../../parking/key-hold';
import { isDueAgain } from '../../platform/async/loop';
import { AttemptError, runUserCode } from '../../platform/attempt-error';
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
    // A command that crashes its node is found out and parked. A query cannot be parked, so it is not given the chance.
    if (this.progress.isSuspect) {
      const why = 'it has been delivered three times, and may be crashing its node; ask again';
      throw new AttemptError(new NonRetryableError('Redelivered', why));
    }
    await abilities.checkForQuery(owner, query, 1, leftMs);
    // The hold is read first. If it ends in between, the state has more than the answer says, and never less.
    const held = await this.hold.hasParked();
    const { state, book } = await this.aggregate.readForQuery(query.key);
    const hasExpired = isExpired(book, owner.ports.clock.wall());
    if (!hasExpired) await abilities.checkForQuery(owner, query, book.stateVersion, leftMs);
    const outcome = await calls.query(owner, query, leftMs, (signal) =>
      runUserCode(() => invokeQuery(settings, query, hasExpired ? undefined : state, signal)),
    );
    return { ...outcome, held };
  }

  private failure({ id, type, key }: QueryMessage, error: unknown): QueryResult {
    if (!(error instanceof AttemptError)) throw error;
    const { ports } = this.owner;
    const { name, text } = describeThrown(error.cause);
    if (isDueAgain(ports, 'a failed query')) ports.log.warn('a query has failed', { id, type, key, error: name });
    return { status: 'failed', reason: text };
  }
}
