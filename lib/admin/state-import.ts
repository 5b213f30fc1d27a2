import { eachAtOnce } from '../platform/async/locks';
import type { Ports } from '../platform/ports';
import { forBulkWork } from '../platform/store/pace';
import type { Actor } from '../protocol/audit';
import { toSqsId } from '../protocol/key';
import { checkMovedEntry, readBookkeeping, revisionOf, type MovedEntry } from '../protocol/state-text';
import { hasCurrentProtocol } from '../protocol/version';
import { isExpired } from '../state/expiry';
import { shortHash } from '../state/id-entries';
import { bookToKeep, noteImport, withOwnPages, withoutSource } from '../state/moved-books';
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
  /** Left alone: the key has another state, or has had a command here and the entry has other `bookkeeping`, or with `overwrite`, is committed too often to be written. */
  readonly skipped: number;
  /** The first few of those. */
  readonly skippedKeys: readonly string[];
}

/** Stores any number of states in bounded memory. A key must come only once. Running it again does no more. */
export async function importStates(
  ports: Ports,
  actor: Actor,
  aggregate: string,
  entries: AsyncIterable<MovedEntry> | Iterable<MovedEntry>,
  { overwrite = false, writeUnitsPerSecond = IMPORT_UNITS_PER_SECOND, onProgress }: ImportOptions = {},
): Promise<ImportSummary> {
  const paced = forBulkWork(ports, writeUnitsPerSecond);
  const store = openAggregate(paced, aggregate);
  const notes = new Map<string, Promise<void>>();
  const noteOnce = (from: string) => {
    if (!notes.has(from)) notes.set(from, noteImport(ports, { from, into: aggregate }));
    return notes.get(from);
  };
  const importOne = async (given: MovedEntry) => {
    const hasExpired = isExpired(given, ports.clock.wall());
    if (hasExpired && given.bookkeeping === undefined) return 'expired';
    const entry = hasExpired ? { ...given, state: undefined, expiresAt: undefined } : given;
    const { key, version, state, bookkeeping } = entry;
    // With its end in it, `replace` drops the timers of a state that has expired since the export.
    const carried =
      bookkeeping === undefined ? undefined : { ...readBookkeeping(bookkeeping), expiresAt: given.expiresAt };
    if (carried?.exportedFrom) await noteOnce(carried.exportedFrom);
    for (let tries = 0; tries < WRITE_TRIES; tries++) {
      const { base, found: before } = await store.load(key);
      const book = carried ? bookToKeep(base.book, carried, shortHash(ports.newId())) : base.book;
      const revision = state && revisionOf({ version, state });
      // A revision does not cover the time to live, which only an import that overwrites may change.
      const isSame = before?.revision === revision && (!overwrite || before?.expiresAt === entry.expiresAt);
      if (isSame && book === base.book) return 'unchanged';
      if (!book || (before && !isSame && !overwrite)) break;
      const whole = book === base.book ? book : await withOwnPages(paced, toSqsId(key), book);
      if (await store.replace({ ...base, book: carried ? whole : withoutSource(whole) }, entry))
        return before && !isSame ? 'overwritten' : 'imported';
    }
    return 'skipped';
  };

  await writeAudit(ports, actor, 'import state', { aggregate, overwrite });
  await noteImport(ports, { into: aggregate });
  const summary = { imported: 0, overwritten: 0, unchanged: 0, expired: 0, skipped: 0, skippedKeys: [] as string[] };
  let count = 0;
  await eachAtOnce(entries, AT_ONCE, async (entry) => {
    const outcome = await importOne(checkMovedEntry(entry));
    summary[outcome]++;
    if (outcome === 'skipped' && summary.skipped <= EXAMPLES) summary.skippedKeys.push(entry.key);
    onProgress?.(++count);
  });
  await reloadNodes(ports, actor);
  return summary;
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
