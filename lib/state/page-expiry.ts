// Pages of ids expire only if their aggregate's item does. Each commit puts off the item's end, or cancels it, and the pages that
// hold the latest `idWindow` ids must last as long as the item. So they are written with time to spare, and again once that is used up.
import type { IdLog } from '../protocol/bookkeeping';
import { OUTLIVES_COPIES_MS } from '../protocol/lateness';
import { DAY_MS } from '../protocol/timing';

/** A key that is used for only some hours leaves nothing behind its item. One that goes on has its pages renewed seldom. */
const SPARE_MS = { first: DAY_MS / 2, renewed: OUTLIVES_COPIES_MS };

export interface PageExpiry {
  /** The stored pages that end after this id are to be written again. */
  readonly rewriteAfter: number;
  /** When those, and any new page, expire. */
  readonly keptUntil: number;
}

/** What a commit must do to the pages, after which their item expires at `itemEnd`. Infinity stands for never. */
export function planPageExpiry(log: IdLog | undefined, idWindow: number, itemEnd: number): PageExpiry {
  const { sealed = 0, archived = 0, expiring = 0, keptUntil = 0 } = log ?? {};
  const floorStart = Math.max(archived, sealed - idWindow);
  const firstLasting = itemEnd === Infinity ? sealed : Math.max(archived, expiring);
  if (expiring <= floorStart) return { rewriteAfter: firstLasting, keptUntil: Math.ceil(itemEnd + SPARE_MS.first) };
  if (keptUntil >= itemEnd) return { rewriteAfter: firstLasting, keptUntil };
  return { rewriteAfter: floorStart, keptUntil: Math.ceil(itemEnd + SPARE_MS.renewed) };
}

/** The log as that commit stores it. */
export function withPageExpiry(log: IdLog, { rewriteAfter, keptUntil }: PageExpiry): IdLog {
  if (keptUntil < Infinity) return { ...log, expiring: log.sealed, keptUntil };
  return log.expiring ? { ...log, expiring: Math.min(log.expiring, rewriteAfter), keptUntil: undefined } : log;
}
