import type { Bookkeeping } from '../protocol/bookkeeping';
import { bucketOf } from '../protocol/id-notes';
import { own } from '../protocol/json';
import type { Message, Proof } from '../protocol/message';
import { hasComeSameWay, isSibling, judge, type Remembered, type Sighting } from './id-copies';
import { sightingsIn } from './id-entries';
import { reachOf, totalIds, type IdWindow, type Sought } from './id-log';
import type { IdPages } from './id-pages';
import type { Probe } from './id-probe';

export interface SearchResult {
  readonly found?: Remembered;
  /** All that it has seen of the message's stem. A claim that is made later, by a sibling, may change what they come to. */
  readonly sightings?: readonly Sighting[];
  /** Where that was, if in a page. */
  readonly behind?: Proof['behind'];
  /** Where the search has stopped short of the oldest id: no command that it left out was sent after this. */
  readonly forgottenUpTo?: number;
  /** Where it has come to a page that is gone: how many of the oldest ids have expired. */
  readonly expiredIds?: number;
}

type End = Pick<SearchResult, 'forgottenUpTo' | 'expiredIds'>;

/** Where one key's pages come from, and how far back to look in them. */
export interface IdSource extends Pick<IdPages, 'cached' | 'extend'> {
  readonly group: string;
  readonly window: IdWindow;
}

/** The proof that a message carries of an aggregate's having run it, if a search with this window would have gone that far. */
export function proofFor(message: Message, aggregate: string | undefined, window: IdWindow): Proof | undefined {
  const proof = message.proofs && aggregate !== undefined ? own(message.proofs, aggregate) : undefined;
  if (!proof || (proof.ending === 'forwarded' && proof.forwards !== (message.forwards ?? 0))) return undefined;
  const { behind } = proof;
  return !behind || reachOf(message, window)(behind.newerIds, behind.sentAt) ? proof : undefined;
}

/** Looks for an earlier copy of a message in the bookkeeping, and in the pages that are within reach. */
export async function searchIds(
  book: Bookkeeping,
  message: Sought,
  probe: Probe,
  source: IdSource,
): Promise<SearchResult> {
  const { idLog: log } = book;
  let sightings: Sighting[] = [];
  let behind: Proof['behind'];
  /** Takes note of older ids. Returns whether one has come the same way. Any other may yet be outdone, or turn out to be claimed. */
  const meets = (ids: string, place?: Proof['behind']): boolean => {
    const seen = sightingsIn(ids, probe);
    if (seen.length === 0) return false;
    sightings = [...seen, ...sightings];
    if (!seen.every(isSibling)) behind = place;
    return seen.some(hasComeSameWay);
  };
  const conclude = (end?: End): SearchResult => {
    const found = judge(sightings).copy;
    return found ? { found, sightings, behind } : { sightings, ...end };
  };
  if (meets(book.ids) || !log) return conclude();
  const reach = reachOf(message, source.window);
  const total = totalIds(book);
  /** Goes back from `from` to `floor`, unless it comes to an `end`. `sentAt` in the result is that of the ids before the pages that it has seen. */
  const searchChain = async (
    bucket: string | undefined,
    from: number,
    floor: number,
    sentAt: number,
  ): Promise<{ sentAt: number; end?: End }> => {
    const name = { group: source.group, log: log.name, bucket };
    let chain = source.cached(name, from);
    for (let cursor = from, index = 0; cursor > floor; index++) {
      if (!reach(total - cursor, sentAt)) return { sentAt, end: { forgottenUpTo: sentAt } };
      while (index >= chain.pages.length && !chain.isCutOff) chain = await source.extend(name, chain);
      const page = chain.pages[index];
      // Archived ids have expired. Or another writer has archived this page, and then the commit will conflict.
      if (!page && bucket !== undefined) return { sentAt, end: { expiredIds: cursor } };
      if (!page) break;
      if (meets(page.ids, { newerIds: total - cursor, sentAt })) return { sentAt, end: {} };
      [cursor, sentAt] = [page.start, page.earlierSentAt];
    }
    return { sentAt };
  };
  const inPages = await searchChain(undefined, log.sealed, log.archived, log.sentAt);
  if (inPages.end) return conclude(inPages.end);
  const buckets = new Set(probe.identities.map(({ hash }) => bucketOf(hash)));
  const inArchive = await Promise.all(
    [...buckets].map((bucket) => searchChain(bucket, log.archived, 0, inPages.sentAt)),
  );
  return conclude(inArchive[0]?.end);
}
