// How an aggregate remembers the ids of the commands that it has applied. Copies of a command come late by time, and a
// busy key passes any count in a moment, so ids move through three tiers:
//
// 1. The latest few are in the bookkeeping, which stays small enough for a commit to cost one write unit.
// 2. Every 42 or so are sealed into a page.
// 3. Every 4,096 or so are sorted by hash into the 64 buckets of the archive. Looking an id up there takes one query for
//    a 64th of the ids, so a node that has lost a key from memory never has to load them all.
//
// A page holds only ids that are committed already, and is written before the commit that drops them from the tier
// above. So a page is true even if that commit fails. Readers follow pages back from the bookkeeping, each to the one
// that ends where it starts, and so never see a page that no commit has adopted.

import { invariant } from '../platform/invariant';
import { storedIds, type Bookkeeping, type IdLog, type IdPage } from '../protocol/bookkeeping';
import { lineageOf } from '../protocol/id-lineage';
import { BASE64, bucketOf, ID_ENTRY_LENGTH } from '../protocol/id-notes';
import { LIMITS } from '../protocol/limits';
import type { Message } from '../protocol/message';
import { countIds, withoutLatest } from './id-entries';

/** A page costs two write units in its life, so it is as large as leaves a state of 200 bytes within one unit. Notes count as they are stored. */
const PAGE_BYTES = 42 * ID_ENTRY_LENGTH;
const ARCHIVE_IDS = 4096;
/** An id's notes all go to its bucket, and a forwarded command has one for each send. So this must fit one item. */
const ARCHIVE_BYTES = 300_000;
export const BUCKETS = [...BASE64];

/** SQS's own hosts stamp messages, and their clocks agree far better than this. */
const CLOCK_MARGIN_MS = 5000;

export interface IdWindow {
  /** How many of the latest ids are compared, however old they are. */
  readonly idWindow: number;
  readonly idWindowMs: number;
}

/** What a search needs of a message. */
export type Sought = Pick<Message, 'id' | 'sentAt' | 'causeSentAt' | 'firstSentAt'>;

/** Whether a copy of a message may be among the ids that have `newerIds` after them, and were sent by `sentAt`. */
export type Reach = (newerIds: number, sentAt: number) => boolean;

/**
 * How far back to look for an earlier copy of a message. Every time here is by SQS's clock.
 *
 * A sender may repeat a command at any time, so that search is bounded by the window. Laneway's own repeats are not:
 * no copy of what a handler sent can be older than the command that it handled, and no copy of a forwarded command older
 * than the first that was forwarded. Looking back to that time is exact at any rate and after any delay, and usually takes no more ids.
 *
 * A chain of delayed commands moves that time on by its delays, and an earlier copy may have had shorter ones. So the window
 * opens before the chain's first command.
 */
export function reachOf(message: Sought, { idWindow, idWindowMs }: IdWindow): Reach {
  const firstCopyAt =
    Math.min(message.causeSentAt ?? message.sentAt, message.firstSentAt ?? Infinity) - CLOCK_MARGIN_MS;
  const originAt = lineageOf(message.id).origin?.sentAt ?? Infinity;
  const windowOpensAt = Math.min(firstCopyAt, originAt - CLOCK_MARGIN_MS) - idWindowMs;
  return (newerIds, sentAt) =>
    newerIds < idWindow || sentAt >= firstCopyAt || (newerIds < LIMITS.rememberedIds && sentAt >= windowOpensAt);
}

/** How many ids an aggregate has ever had. */
export const totalIds = ({ ids, idLog }: Bookkeeping) => (idLog?.sealed ?? 0) + countIds(ids);

/** The page that the bookkeeping's ids make, if there are enough beyond the latest `keep`. */
export function nextPage({ ids, short, idLog }: Bookkeeping, keep: number): IdPage | undefined {
  const sealed = withoutLatest(ids, keep);
  if (sealed.length < PAGE_BYTES || storedIds({ ids: sealed, short }).length < PAGE_BYTES) return undefined;
  const start = idLog?.sealed ?? 0;
  // A page is named by its end, so one that has only claims needs a number too.
  return { start, end: start + Math.max(1, countIds(sealed)), earlierSentAt: idLog?.sentAt ?? 0, ids: sealed, short };
}

/**
 * The bookkeeping without the ids of a stored page. No command in the page was sent after `sentAt`. `archived` is given
 * if more pages have been stored in the archive.
 */
export function withSealed(
  book: Bookkeeping,
  page: IdPage,
  name: string,
  sentAt: number,
  archived = book.idLog?.archived ?? 0,
): Bookkeeping {
  const sealed = book.idLog?.sealed ?? 0;
  invariant(page.start === sealed && book.ids.startsWith(page.ids), 'a page holds the oldest ids of its bookkeeping');
  return {
    ...book,
    ids: book.ids.slice(page.ids.length),
    idLog: { ...book.idLog, name, archived, sealed: page.end, sentAt },
  };
}

/** The archive expires, and pages do not unless their aggregate does, so the latest `idWindow` ids always stay in pages. */
export function isArchiveDue({ sealed, archived }: IdLog, { idWindow }: IdWindow): boolean {
  return sealed - archived >= ARCHIVE_IDS + idWindow;
}

/** Of the sealed pages, newest first, those to archive next, oldest first. */
export function pagesToArchive(sealed: readonly IdPage[], log: IdLog, { idWindow }: IdWindow): IdPage[] {
  const due = sealed.filter(({ end }) => end > log.archived && end <= log.sealed - idWindow).reverse();
  let bytes = 0;
  return due.filter(({ ids }, index) => (bytes += ids.length) <= ARCHIVE_BYTES || index === 0);
}

/** Consecutive pages, oldest first, as one page for each bucket. An empty one is kept, so that each chain is whole. */
export function sortIntoBuckets(pages: readonly IdPage[]): Map<string, IdPage> {
  const [first, last] = [pages[0], pages.at(-1)];
  invariant(first && last, 'there are pages to archive');
  const entries = new Map(BUCKETS.map((bucket): [string, string[]] => [bucket, []]));
  for (const { ids } of pages) {
    for (let at = 0; at < ids.length; at += ID_ENTRY_LENGTH) {
      const entry = ids.slice(at, at + ID_ENTRY_LENGTH);
      entries.get(bucketOf(entry))?.push(entry);
    }
  }
  const range = { start: first.start, end: last.end, earlierSentAt: first.earlierSentAt, short: last.short };
  return new Map([...entries].map(([bucket, ids]) => [bucket, { ...range, ids: ids.join('') }]));
}
