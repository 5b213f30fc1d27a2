import { LRUCache } from 'lru-cache';
import { newItem, readAll, readItems, write, type StorePorts } from '../platform/store/items';
import { ID_PAGE, type IdPage } from '../protocol/bookkeeping';
import { digest } from '../protocol/json';
import { OUTLIVES_COPIES_MS } from '../protocol/lateness';
import { PARTITIONS } from '../protocol/partitions';

/** Most searches end within a few pages. One that goes on takes all that fits in a query. */
const FIRST_READ = 8;
const LATER_READS = 256;

/** What a cached page weighs beside its ids. */
const PAGE_BYTES = 120;

/** Names a chain of pages: an aggregate's sealed pages, or one bucket of its archive. */
export interface ChainName {
  readonly group: string;
  readonly log: string;
  readonly bucket?: string;
}

/** The newest pages of a chain, newest first, each ending where the one before it in the list starts. */
export interface Chain {
  /** Where the newest ends. */
  readonly end: number;
  readonly pages: readonly IdPage[];
  /** The page before these has expired. */
  readonly isCutOff?: boolean;
}

export const newLogName = (ports: Pick<StorePorts, 'newId'>) => digest(ports.newId()).slice(0, 8);

const prefixOf = ({ log, bucket = '.' }: ChainName) => `${log} ${bucket} `;
const keyOf = (name: ChainName, end: number) => ({
  pk: PARTITIONS.ids + name.group,
  sk: prefixOf(name) + String(end).padStart(15, '0'),
});

/** Has all of a key's pages expire with its tombstones, after which nothing would lead to them. */
export async function expireIdPages(ports: StorePorts, group: string): Promise<void> {
  for await (const { pk, sk, data, rev, expiresAt } of readItems(ports, PARTITIONS.ids + group))
    if (expiresAt === undefined) await ports.store.put(newItem(ports, { pk, sk }, data, OUTLIVES_COPIES_MS), rev);
}

/**
 * Stores pages of ids, and keeps the chains that a node has lately used. They are cached apart from the state, so that
 * the ids of many busy keys cannot push their states out of memory.
 */
export class IdPages {
  private readonly chains: LRUCache<string, Chain>;

  constructor(
    private readonly ports: StorePorts,
    cacheBytes: number,
  ) {
    this.chains = new LRUCache({
      maxSize: cacheBytes,
      sizeCalculation: ({ pages }) => pages.reduce((bytes, { ids }) => bytes + PAGE_BYTES + ids.length, PAGE_BYTES),
    });
  }

  /** What is in memory of the chain whose newest page ends at `end`. */
  cached(name: ChainName, end: number): Chain {
    const chain = this.chains.get(prefixOf(name) + name.group);
    return chain?.end === end ? chain : { end, pages: [] };
  }

  /** The same chain with some older pages, read from the table. */
  async extend(name: ChainName, known: Chain): Promise<Chain> {
    const { end } = known;
    const pages = [...known.pages];
    let cursor = pages.at(-1)?.start ?? end;
    const { pk, sk: after } = keyOf(name, cursor + 1);
    const limit = pages.length === 0 && name.bucket === undefined ? FIRST_READ : LATER_READS;
    let seen = 0;
    for await (const { value: page } of readAll(this.ports, ID_PAGE, pk, {
      prefix: prefixOf(name),
      after,
      limit,
      descending: true,
    })) {
      if (page.end < cursor) break;
      if (page.end === cursor) {
        pages.push(page);
        cursor = page.start;
      }
      if (cursor === 0 || (++seen >= limit && pages.length > known.pages.length))
        return this.keep(name, { end, pages });
    }
    return this.keep(name, { end, pages, isCutOff: true });
  }

  /** A sealed page expires at `pageEnd`, and the archive's after a time of their own. */
  async write(name: ChainName, page: IdPage, pageEnd = Infinity): Promise<void> {
    const sealedMs = pageEnd < Infinity ? pageEnd - this.ports.clock.wall() : undefined;
    const keepMs = name.bucket === undefined ? sealedMs : OUTLIVES_COPIES_MS;
    await write(this.ports, ID_PAGE, keyOf(name, page.end), page, { keepMs });
  }

  /** Gives the sealed pages that end after this id another expiry, for a writer that has none of them in memory. */
  async rewrite(name: ChainName, afterId: number, pageEnd: number): Promise<void> {
    const { pk, sk: after } = keyOf(name, afterId);
    for await (const { value } of readAll(this.ports, ID_PAGE, pk, { prefix: prefixOf(name), after }))
      await this.write(name, value, pageEnd);
  }

  /** Caches a page that a commit has adopted, and drops the older pages that `isNeeded` turns down. */
  adopt(name: ChainName, page: IdPage, isNeeded: (page: IdPage) => boolean): void {
    const { pages, isCutOff } = this.cached(name, page.start);
    const kept = pages.filter(isNeeded);
    this.keep(name, { end: page.end, pages: [page, ...kept], isCutOff: isCutOff && kept.length === pages.length });
  }

  async delete(name: ChainName, page: IdPage): Promise<void> {
    await this.ports.store.delete(keyOf(name, page.end));
  }

  private keep(name: ChainName, chain: Chain): Chain {
    this.chains.set(prefixOf(name) + name.group, chain);
    return chain;
  }
}
