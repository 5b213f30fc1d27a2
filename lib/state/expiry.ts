// Two things can expire. State does at its aggregate's `ttlMs`, and reads as absent from that moment. Its item does once it
// holds neither state nor anything that a late message could need, and DynamoDB deletes it some days after that.
import type { Bookkeeping } from '../protocol/bookkeeping';
import { OUTLIVES_COPIES_MS } from '../protocol/lateness';
import { DAY_MS } from '../protocol/timing';

/** For clocks that differ, and for the lateness that a chain of sends rounds off. */
const MARGIN_MS = 2 * DAY_MS;

/** Whether the id of a message's earlier copy may have expired. A sender's repeat puts that copy up to a window further back. */
export function mayBeForgotten(lateMs: number, idWindowMs: number): boolean {
  return lateMs + idWindowMs > OUTLIVES_COPIES_MS - MARGIN_MS;
}

export function isExpired({ expiresAt = Infinity }: Pick<Bookkeeping, 'expiresAt'>, now: number): boolean {
  return now >= expiresAt;
}

/** The bookkeeping after a command. Only a change of the state starts its time to live afresh. */
export function withExpiry(
  book: Bookkeeping,
  { before, after }: { readonly before: string | undefined; readonly after: string | undefined },
  ttlMs: number | undefined,
  now: number,
): Bookkeeping {
  const running = before === after ? book.expiresAt : undefined;
  const expiresAt = ttlMs === undefined || after === undefined ? undefined : (running ?? Math.ceil(now) + ttlMs);
  return expiresAt === book.expiresAt ? book : { ...book, expiresAt };
}

/** For how long an item that is written now must be kept. Undefined means for ever. */
export function itemKeepMs(state: string | undefined, book: Bookkeeping, now: number): number | undefined {
  if (book.expiresAt !== undefined) return Math.max(OUTLIVES_COPIES_MS, book.expiresAt - now);
  return state === undefined && !book.timers ? OUTLIVES_COPIES_MS : undefined;
}
