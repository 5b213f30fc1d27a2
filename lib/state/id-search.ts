import type { Bookkeeping } from '../protocol/bookkeeping';
import { own } from '../protocol/json';
import type { Message, Proof } from '../protocol/message';
import { bucketOf, findId, type Probe, type Remembered } from './id-entries';
import { reachOf, totalIds, type IdWindow, type Sought } from './id-log';
import type { IdPages } from './id-pages';

export interface SearchResult {
  readonly found?: Remembered;
  /** Where that was, if in a page. */
  readonly behind?: Proof['behind'];
  /** Where the search has stopped short of the oldest id: no command that it left out was sent after this. */
  readonly forgottenUpTo?: number;
  /** Where it has come to a page that is gone: how many of the oldest ids have expired. */
  readonly expiredIds?: number;
}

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
  const recent = findId(book.ids, probe);
  if (recent || !log) return { found: recent };
  const reach = reachOf(message, source.window);
  const total = totalIds(book);
  /** Goes back from `end` to `floor`. `sentAt` in the result is that of the ids before the pages that it has seen. */
  const searchChain = async (
    bucket: string | undefined,
    end: number,
    floor: number,
    sentAt: number,
  ): Promise<{ sentAt: number; result?: SearchResult }> => {
    const name = { group: source.group, log: log.name, bucket };
    let chain = source.cached(name, end);
    for (let cursor = end, index = 0; cursor > floor; index++) {
      if (!reach(total - cursor, sentAt)) return { sentAt, result: { forgottenUpTo: sentAt } };
      while (index >= chain.pages.length && !chain.isCutOff) chain = await source.extend(name, chain);
      const page = chain.pages[index];
      // Archived ids have expired. Or another writer has archived this page, and then the commit will conflict.
      if (!page && bucket !== undefined) return { sentAt, result: { expiredIds: cursor } };
      if (!page) break;
      const found = findId(page.ids, probe);
      if (found) return { sentAt, result: { found, behind: { newerIds: total - cursor, sentAt } } };
      [cursor, sentAt] = [page.start, page.earlierSentAt];
    }
    return { sentAt };
  };
  const inPages = await searchChain(undefined, log.sealed, log.archived, log.sentAt);
  if (inPages.result) return inPages.result;
  const buckets = new Set([probe.hash, ...(probe.formerHashes ?? [])].map(bucketOf));
  const inArchive = await Promise.all(
    [...buckets].map((bucket) => searchChain(bucket, log.archived, 0, inPages.sentAt)),
  );
  return (inArchive.find(({ result }) => result?.found) ?? inArchive[0])?.result ?? {};
}
