import type { KeyOwner } from '../../lanes/key-owner';
import { eachAtOnce } from '../../platform/async/locks';
import { warnSparingly } from '../../platform/async/loop';
import type { Bookkeeping, IdLog, IdPage } from '../../protocol/bookkeeping';
import { LIMITS } from '../../protocol/limits';
import { hasCurrentProtocol } from '../../protocol/version';
import {
  isArchiveDue,
  nextPage,
  pagesToArchive,
  sortIntoBuckets,
  withSealed,
  type IdWindow,
  type Sought,
} from '../../state/id-log';
import { newLogName, type Chain, type ChainName, type IdPages } from '../../state/id-pages';
import type { Probe } from '../../state/id-probe';
import { searchIds, type SearchResult } from '../../state/id-search';
import { withOwnPages } from '../../state/moved-books';
import { planPageExpiry, withPageExpiry, type PageExpiry } from '../../state/page-expiry';

const WRITES_AT_ONCE = 8;

/** A page that is stored, and that the next commit can adopt. */
interface Sealed {
  readonly page: IdPage;
  readonly log: string;
  readonly sentAt: number;
  /** When it expires. Infinity stands for never. */
  readonly pageEnd: number;
}

/** The bookkeeping for a commit, and what to do once that commit has gone through. */
export interface Trimmed {
  readonly book: Bookkeeping;
  onCommitted?(): void;
}

/**
 * One key's older command ids: it searches them, and moves ids out of the bookkeeping as lib/state/id-log.ts describes.
 * Its methods throw Interrupted.
 */
export class IdHistory {
  private sealing?: Promise<Sealed | undefined>;
  /** Chains that are being read, so that the commands of one run share a read. */
  private reads?: Map<string, Promise<Chain>>;

  constructor(
    private readonly owner: KeyOwner,
    private readonly pages: IdPages,
    private readonly window: IdWindow,
  ) {}

  /** Looks for an earlier copy of a message. */
  find(book: Bookkeeping, message: Sought, probe: Probe): Promise<SearchResult> {
    return searchIds(book, message, probe, {
      window: this.window,
      group: this.owner.group,
      cached: (name, end) => this.pages.cached(name, end),
      extend: (name, chain) => this.extend(name, chain),
    });
  }

  /**
   * `book` without the ids that were committed before it, once there are enough of them to make a page. With `keepMs` the
   * aggregate's item is going to expire, and so its pages are made to expire too.
   */
  async trim(committed: Bookkeeping, book: Bookkeeping, keepMs?: number): Promise<Trimmed> {
    if (committed.idLog?.isBorrowed) {
      const copy = () => withOwnPages(this.owner.ports, this.owner.group, committed);
      const { idLog } = await this.owner.retryWhileOwned('store command ids', copy, { refusalFails: true });
      return this.trim({ ...committed, idLog }, { ...book, idLog }, keepMs);
    }
    const expiry = this.planExpiry(committed, keepMs);
    if (committed.idLog) await this.rewritePages(committed.idLog, expiry);
    const trimmed = await this.dropSealed(committed, book, expiry.keptUntil);
    const idLog = trimmed.book.idLog && withPageExpiry(trimmed.book.idLog, expiry);
    return idLog === trimmed.book.idLog ? trimmed : { ...trimmed, book: { ...trimmed.book, idLog } };
  }

  private async dropSealed(committed: Bookkeeping, book: Bookkeeping, pageEnd: number): Promise<Trimmed> {
    const ready = await this.sealing;
    this.sealing = undefined;
    const fits =
      ready && ready.page.start === (committed.idLog?.sealed ?? 0) && committed.ids.startsWith(ready.page.ids);
    const sealed =
      fits && ready.log === (committed.idLog?.name ?? ready.log)
        ? ready
        : await this.seal(committed, book.sentAt, pageEnd);
    if (!sealed) return { book };
    if (sealed.pageEnd !== pageEnd) await this.write(this.chainName(sealed.log), sealed.page, pageEnd);
    const archive =
      committed.idLog && isArchiveDue(committed.idLog, this.window) ? await this.archive(committed.idLog) : undefined;
    const trimmed = withSealed(book, sealed.page, sealed.log, sealed.sentAt, archive?.end);
    const { archived = 0 } = trimmed.idLog ?? {};
    return {
      book: trimmed,
      onCommitted: () => {
        this.pages.adopt(this.chainName(sealed.log), sealed.page, ({ end }) => end > archived);
        archive?.onCommitted();
      },
    };
  }

  /** Begins to store the next page while the commit's messages are acknowledged, so that no commit waits for it. */
  sealInBackground(committed: Bookkeeping, keepMs?: number): void {
    if (!nextPage(committed, this.keptInline)) return;
    // It gets one try. If that fails, the next commit stores the page itself.
    const { keptUntil } = this.planExpiry(committed, keepMs);
    this.sealing = this.seal(committed, committed.sentAt, keptUntil, (...page) => this.pages.write(...page)).catch(
      () => undefined,
    );
  }

  /** A node of the first release reads no pages, so while one may be running, the ids that it relies on stay put. */
  private get keptInline(): number {
    return hasCurrentProtocol(this.owner.table) ? 0 : this.window.idWindow;
  }

  private async seal(
    committed: Bookkeeping,
    sentAt = 0,
    pageEnd = Infinity,
    write = this.write.bind(this),
  ): Promise<Sealed | undefined> {
    const page = nextPage(committed, this.keptInline);
    if (!page) return undefined;
    const log = committed.idLog?.name ?? newLogName(this.owner.ports);
    await write(this.chainName(log), page, pageEnd);
    return { page, log, sentAt, pageEnd };
  }

  private planExpiry({ idLog }: Bookkeeping, keepMs = Infinity): PageExpiry {
    return planPageExpiry(idLog, this.window.idWindow, this.owner.ports.clock.wall() + keepMs);
  }

  private async rewritePages(log: IdLog, { rewriteAfter: after, keptUntil: pageEnd }: PageExpiry): Promise<void> {
    if (after >= log.sealed) return;
    const pages = (await this.pagesAfter(log, after)).filter(({ end }) => end > after);
    await eachAtOnce(pages, WRITES_AT_ONCE, (page) => this.write(this.chainName(log.name), page, pageEnd));
  }

  /** The sealed pages, newest first, at least back to the id of this number unless one on the way is gone. */
  private async pagesAfter(log: IdLog, from: number): Promise<readonly IdPage[]> {
    const name = this.chainName(log.name);
    let chain = this.pages.cached(name, log.sealed);
    while ((chain.pages.at(-1)?.start ?? Infinity) > from && !chain.isCutOff) chain = await this.extend(name, chain);
    return chain.pages;
  }

  private async archive(log: IdLog): Promise<{ end: number; onCommitted(): void } | undefined> {
    const name = this.chainName(log.name);
    const found = await this.pagesAfter(log, log.archived);
    const oldest = found.at(-1)?.start ?? log.sealed;
    // A page is missing if it has expired, and then so have all ids before it. Or another writer has archived it, and then
    // the commit will conflict. That writer's buckets must not be written over with fewer ids.
    if (oldest > log.archived) return { end: oldest, onCommitted() {} };
    const pages = pagesToArchive(found, log, this.window);
    const end = pages.at(-1)?.end;
    if (end === undefined) return undefined;
    const buckets = [...sortIntoBuckets(pages)].map(
      ([bucket, page]) => [this.chainName(log.name, bucket), page] as const,
    );
    await Promise.all(buckets.map(([bucket, page]) => this.write(bucket, page)));

    const onCommitted = () => {
      const isNeeded = (older: IdPage) => log.sealed - older.end < LIMITS.rememberedIds;
      for (const [bucket, page] of buckets) this.pages.adopt(bucket, page, isNeeded);
      // A page that outlives this is never read again, so a failure costs only its storage.
      eachAtOnce(pages, WRITES_AT_ONCE, (page) => this.pages.delete(name, page)).catch((error: unknown) =>
        warnSparingly(this.owner.ports, 'delete an archived page of ids', error),
      );
    };
    return { end, onCommitted };
  }

  private extend(name: ChainName, chain: Chain): Promise<Chain> {
    const reads = (this.reads ??= new Map<string, Promise<Chain>>());
    const key = `${name.log} ${name.bucket} ${chain.end} ${chain.pages.length}`;
    const read =
      reads.get(key) ??
      this.owner
        .retryWhileOwned('read command ids', () => this.pages.extend(name, chain), { refusalFails: true })
        .finally(() => reads.delete(key));
    reads.set(key, read);
    return read;
  }

  private write(name: ChainName, page: IdPage, pageEnd?: number): Promise<void> {
    return this.owner.retryWhileOwned('store command ids', () => this.pages.write(name, page, pageEnd), {
      refusalFails: true,
    });
  }

  private chainName(log: string, bucket?: string): ChainName {
    return { group: this.owner.group, log, bucket };
  }
}
