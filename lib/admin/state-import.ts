import { eachAtOnce } from '../platform/async/locks';
import type { Ports } from '../platform/ports';
import { forBulkWork } from '../platform/store/pace';
import type { Actor } from '../protocol/audit';
import { BOOKKEEPING, type Bookkeeping } from '../protocol/bookkeeping';
import { checkStateEntry, revisionOf, type StateEntry } from '../protocol/state-text';
import { hasCurrentProtocol } from '../protocol/version';
import { isExpired } from '../state/expiry';
import { totalIds } from '../state/id-log';
import { ask } from './ask';
import { writeAudit } from './audit';
import { endpointsWithCaches } from './barrier';
import { openAggregate, WRITE_TRIES } from './state';
import { viewTable } from './table';

const AT_ONCE = 32;
const EXAMPLES = 10;
/** A quarter of what a new on-demand table takes. */
const IMPORT_UNITS_PER_SECOND = 1000;

export interface ImportOptions {
  /** Replaces a state that differs. @default it is left alone */
  readonly overwrite?: boolean;
  /** @default 1,000, which is 1,000 small states */
  readonly writeUnitsPerSecond?: number;
  /** Gets the number of entries that have been dealt with so far. */
  onProgress?(count: number): void;
}

export interface ImportSummary {
  /** Written where there was no state. */
  readonly imported: number;
  readonly overwritten: number;
  /** Already as the entry has it. */
  readonly unchanged: number;
  /** Not written, since the entry's time to live has ended. */
  readonly expired: number;
  /** Left alone: the key has another state, or other commands' ids than the entry's `bookkeeping`, or with `overwrite`, is committed too often to be written. */
  readonly skipped: number;
  /** The first few of those. */
  readonly skippedKeys: readonly string[];
}

/** Stores any number of states in bounded memory. A key must come only once. Running it again does no more. */
export async function importStates(
  ports: Ports,
  actor: Actor,
  aggregate: string,
  entries: AsyncIterable<StateEntry> | Iterable<StateEntry>,
  { overwrite = false, writeUnitsPerSecond = IMPORT_UNITS_PER_SECOND, onProgress }: ImportOptions = {},
): Promise<ImportSummary> {
  const store = openAggregate(forBulkWork(ports, writeUnitsPerSecond), aggregate);
  const importOne = async (entry: StateEntry) => {
    if (isExpired(entry, ports.clock.wall())) return 'expired';
    for (let tries = 0; tries < WRITE_TRIES; tries++) {
      const { base, found: before } = await store.load(entry.key);
      const book = bookFor(entry, base.book);
      // A revision does not cover the time to live, which only an import that overwrites may change.
      const isSame = before?.revision === revisionOf(entry) && (!overwrite || before.expiresAt === entry.expiresAt);
      if (isSame && book === base.book) return 'unchanged';
      if (!book || (before && !isSame && !overwrite)) break;
      if (await store.replace({ ...base, book }, entry)) return before ? 'overwritten' : 'imported';
    }
    return 'skipped';
  };

  await writeAudit(ports, actor, 'import state', { aggregate, overwrite });
  const summary = { imported: 0, overwritten: 0, unchanged: 0, expired: 0, skipped: 0, skippedKeys: [] as string[] };
  let count = 0;
  await eachAtOnce(entries, AT_ONCE, async (entry) => {
    const outcome = await importOne(checkStateEntry(entry));
    summary[outcome]++;
    if (outcome === 'skipped' && summary.skipped <= EXAMPLES) summary.skippedKeys.push(entry.key);
    onProgress?.(++count);
  });
  await reloadNodes(ports, actor);
  return summary;
}

/**
 * The bookkeeping to store an entry with. Its own keeps the copies of its old store's commands from running again. Two logs of ids cannot
 * be joined, so there is none if the key has a log that is not that one.
 */
function bookFor({ bookkeeping }: StateEntry, stored: Bookkeeping): Bookkeeping | undefined {
  if (bookkeeping === undefined) return stored;
  const given = BOOKKEEPING.decode(bookkeeping);
  if (stored.ids === given.ids && totalIds(stored) === totalIds(given)) return stored;
  return totalIds(stored) === 0 ? given : undefined;
}

/**
 * One request to the leader does for all keys what a barrier does for one. It is made even if nothing was written, since an
 * earlier run may have been cut short before this. If no leader answers, a stale cache costs one more call of a handler.
 */
async function reloadNodes(ports: Ports, actor: Actor): Promise<void> {
  const table = await viewTable(ports);
  if (!hasCurrentProtocol(table.deployment) || endpointsWithCaches(table).length === 0) return;
  await ask(ports, actor, { kind: 'reload' });
}
