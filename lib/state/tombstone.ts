import type { Bookkeeping } from '../protocol/bookkeeping';
import type { Arrival } from '../protocol/message';
import type { Remembered } from './id-copies';
import { countIds, withRemembered } from './id-entries';

/** A command that is erased before it has run. */
export interface ErasedCommand extends Pick<Arrival, 'message'> {
  /** What the aggregate remembers of another copy, which has run. */
  readonly earlier?: Remembered;
}

/** How many of those a tombstone remembers, the latest first. More could crowd the key's next state out of its item. */
export const MOST_ERASED_IDS = 2000;

const NEVER_RUN = { ending: 'rejected', forwardedTo: [], sent: [] } as const;

/**
 * What stays of an aggregate that is erased: the positions and the hashes of ids by which a node knows an old command, so
 * that a late copy cannot bring the data back. The fields are named one by one, so that one which is added later goes too.
 */
export function tombstoneOf(book: Bookkeeping, erased: readonly ErasedCommand[]): Bookkeeping {
  const { marks, ids, sentAt, idLog, name, setIds, savedIn } = withErased(book, erased);
  // The pages are about to be given an expiry, which the key's next commit must know of.
  const expiring = idLog && { ...idLog, expiring: idLog.sealed, keptUntil: undefined };
  // The erased commands have not run here, so a rehearsed import can still be replaced.
  const imported = book.imported && { ...book.imported, ids: book.imported.ids + countIds(ids) - countIds(book.ids) };
  return { stateVersion: 1, marks, ids, sentAt, idLog: expiring, name, setIds, savedIn, imported, outbox: {} };
}

/**
 * The bookkeeping with these commands among its latest, so that no copy of one runs. They count as rejected, unless a copy has
 * run: whoever asks about that one must still hear how it ended.
 */
export function withErased(book: Bookkeeping, erased: readonly ErasedCommand[]): Bookkeeping {
  return withRemembered(
    book,
    erased.map(({ earlier = NEVER_RUN, message }) => ({ message, remembered: earlier })),
  );
}
