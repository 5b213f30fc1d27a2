import { Interrupted } from '../../lanes/interrupted';
import type { AppliedMessages } from '../../lanes/key-fence';
import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import type { Routed } from '../../lanes/redirected-runs';
import { AttemptError } from '../../platform/attempt-error';
import type { Bookkeeping, Watermark } from '../../protocol/bookkeeping';
import { own } from '../../protocol/json';
import type { Arrival } from '../../protocol/message';
import type { IdSearch } from '../../protocol/parked';
import type { Inquiry } from '../../protocol/results';
import { isBelowMark, mayBeOvertaken, streamOf } from '../../state/bookkeeping';
import { judge, sightingOf, type Ending, type Remembered } from '../../state/id-copies';
import { totalIds, type Sought } from '../../state/id-log';
import { probeFor, type Probe } from '../../state/id-probe';
import { proofFor, type SearchResult } from '../../state/id-search';
import {
  asHandled,
  migrated,
  NOTHING_STORED,
  toStore,
  type LoadedAggregate,
  type Repository,
} from '../../state/repository';
import { rewriteUnlessApplied } from '../../state/rewrite';
import { UnitOfWork } from '../execution/unit-of-work';
import { watchForCrashes } from '../retry/crashes';
import type { NodeServices } from '../services';
import { formerStoresFor } from './copy-places';
import { EarlierOutboxes } from './earlier-outboxes';
import { IdHistory } from './id-history';
import { OtherAggregates } from './other-aggregates';
import { OtherBooks } from './other-books';
import { withOutbox } from './outbox';
import { RedirectedIds } from './redirected-ids';

type OnApplied = (remembered: Remembered) => Promise<void>;

/**
 * One key's aggregate: loaded once, kept in memory, and committed on condition that nobody else has. On a node with no
 * aggregate it is always empty, and a commit stores nothing. Its methods throw Interrupted, and those that run the
 * user's store or migration throw AttemptError.
 */
export class CachedAggregate implements AppliedMessages {
  /** What has come of looking for the ids of commands that may be parked. */
  private searches?: WeakMap<Arrival, IdSearch>;
  private cached?: { readonly aggregate: LoadedAggregate; readonly custody: number };
  /** A save has failed in a way that does not say whether it took effect, and none has gone through since. */
  private hasUnsureSave = false;
  private readonly history: IdHistory;
  readonly outboxes: EarlierOutboxes;
  private readonly otherBooks: OtherBooks;
  readonly others: OtherAggregates;
  readonly redirected: RedirectedIds;

  constructor(
    private readonly owner: KeyOwner,
    private readonly progress: KeyProgress,
    private readonly node: NodeServices,
    /** Changes whenever another lane or endpoint may have had the key, and so may have changed its state. */
    private readonly custody: () => number,
    /** Whether the key is known to have marks, as it has after a redirect. No other key pays a read for redirected runs. */
    private readonly hasMarks: () => boolean,
  ) {
    this.history = new IdHistory(owner, node.idPages, node.settings);
    this.outboxes = new EarlierOutboxes(owner, node.settings);
    this.otherBooks = new OtherBooks(owner, node, custody);
    this.others = new OtherAggregates(owner, node, this.outboxes, this.otherBooks);
    this.redirected = new RedirectedIds(owner, node, custody);
  }

  get bytes(): number {
    return (this.cached?.aggregate.bytes ?? 0) + this.otherBooks.bytes + this.redirected.bytes;
  }

  /** Begins the work on some commands: on the cached aggregate, or else the stored one, migrated. */
  async begin(key: string, arrivals: readonly Arrival[]): Promise<UnitOfWork> {
    const { settings } = this.node;
    const { clock } = this.owner.ports;
    if (!settings.aggregate) return new UnitOfWork(settings, clock, NOTHING_STORED);
    this.otherBooks.beginWork();
    const base = this.cachedFor(arrivals) ?? (await this.refresh(key));
    const work = new UnitOfWork(settings, clock, base);
    const search = async (arrival: Arrival) => {
      const findings = work.findingsOf(arrival);
      findings.searched(base.book, await this.find(base.book, arrival.message, findings.probe));
    };
    if (base.book.idLog ?? this.hasMarks())
      await Promise.all(arrivals.filter(({ message }) => !message.tick).map(search));
    for (const arrival of arrivals) {
      const found = proofFor(arrival.message, settings.aggregateName, settings);
      // The ids say more of a run that has yet to be claimed, for as long as they have it.
      if (found && !(found.claims && work.sightingsOf(arrival).length > 0))
        work.findingsOf(arrival).learn([sightingOf(found)]);
    }
    return work;
  }

  /**
   * A query makes no commit that would find the cache out of date. Laneway's own store is quick, and operators write to it, so
   * it is always read. A store of the user's own may be slow, and is spared unless another endpoint writes to it too.
   */
  async readForQuery(key: string): Promise<LoadedAggregate> {
    const { repository, sharing } = this.node;
    return (repository?.isUserCode && !sharing.isShared && this.current) || this.refresh(key);
  }

  /** What the stored aggregate remembers of the command with an inquiry's id, and the name in its bookkeeping. */
  async recall(inquiry: Inquiry): Promise<{ found?: Remembered; name?: string; isUnread: boolean }> {
    const stored = await this.loadIfPossible(inquiry.key);
    const { book, version } = stored ?? NOTHING_STORED;
    // An operator who has set or erased the state sends an inquiry after it, so that the cache is not used again. Whoever
    // changes a store of the user's own may have left its version.
    if (version !== this.cached?.aggregate.version || this.node.repository?.isUserCode) this.remember(undefined);
    // It is looked for as a repeat would be that was sent with the inquiry. An id that is older may have been used again.
    const { id, sentAt = book.sentAt ?? 0, firstSentAt, type, forwards } = inquiry;
    const probe = probeFor(inquiry, book);
    // Nothing has read the key's marks for an inquiry.
    const mayHaveMarks = this.owner.worker.heldKeys.mayBeHeld(this.owner.group);
    const { found } = await this.find(book, { id, sentAt, firstSentAt, type, forwards }, probe, mayHaveMarks);
    return { found, name: book.name, isUnread: !stored };
  }

  /** Those that repeat a command which was handled or rejected, and need nothing more than an answer. */
  async repeatsAmong(arrivals: readonly Arrival[]): Promise<Map<Arrival, Ending>> {
    const repeats = new Map<Arrival, Ending>();
    // With no aggregate there is nothing to search, and a note of a search would say that the command is new.
    const stored = this.node.repository && arrivals[0] && (await this.loadIfPossible(arrivals[0].message.key));
    for (const arrival of arrivals) {
      if (!stored || isBelowMark(stored.book, arrival) || arrival.message.strayedFrom) continue;
      // A key's marks are not read while it is held.
      const result = await this.search(stored.book, arrival, true).catch(unlessAttemptFailed(undefined));
      // Only a commit can record a claim.
      if (result?.found?.claims) continue;
      const ending = result?.found?.ending;
      if (ending && ending !== 'forwarded') repeats.set(arrival, ending);
      else if (result)
        this.noteSearch(arrival, ending ? { wasForwarded: true } : { soughtAmong: totalIds(stored.book) });
    }
    return repeats;
  }

  /** What has come of looking for the id of a command that is about to be parked. */
  searchFor(arrival: Arrival): IdSearch {
    return this.searches?.get(arrival) ?? {};
  }

  /** Takes note of a command that has been found to be new, and has then failed. */
  noteFailure(arrival: Arrival, { book }: UnitOfWork): void {
    if (this.node.repository) this.noteSearch(arrival, { soughtAmong: totalIds(book) });
  }

  private noteSearch(arrival: Arrival, search: IdSearch): void {
    (this.searches ??= new WeakMap()).set(arrival, search);
  }

  /** Stores what the commands have done, with their effects as the outbox. Returns false if the state had changed. */
  async commit(work: UnitOfWork): Promise<boolean> {
    const { base, executed, effects } = work;
    const { owner, history } = this;
    const { repository } = this.node;
    const [first] = executed;
    if (!repository || !first) return true;
    const { arrival } = first;
    const { isUserCode } = repository;
    // A save that throws may have taken effect, so nothing is cached until the outcome is known.
    this.remember(undefined);
    const { state, book } = toStore(base, work.state, work.book);
    const keepMs = repository.keepMs(work);
    const trimmed = await history.trim(base.book, book, keepMs);
    const isDeletion = state === undefined && base.state !== undefined;
    const change = {
      state,
      executed,
      book: await withOutbox(owner, base.book, trimmed.book, arrival, effects, { isDeletion, isUserCode }),
    };
    if (owner.lane.hasReached('abandoned')) throw new Interrupted();
    const save = () => repository.save(arrival.message.key, base, change);
    const saved = await this.callStore(repository, 'save', save).catch((error: unknown) => {
      this.hasUnsureSave = true;
      throw error;
    });
    // A database's client that repeats a write whose reply is lost meets a conflict with its own first try.
    this.hasUnsureSave = !saved && (isUserCode || this.hasUnsureSave);
    if (!this.remember(saved && asHandled(saved, work))) return false;
    trimmed.onCommitted?.();
    history.sealInBackground(change.book, keepMs);
    return true;
  }

  /**
   * Called before a command is parked. Returns whether a commit of it may have been made, or may yet be, so that an
   * operator who discards it cannot be told that it never ran. `wasBegun` says that another node may have run it.
   *
   * Such a node may only be frozen, with its commit still to come. Storing the aggregate again as it is makes that
   * commit's condition fail. A store of the user's own is not asked to save a commit with no commands.
   */
  async mayHaveCommitted(arrival: Arrival, wasBegun: boolean): Promise<boolean> {
    const { repository } = this.node;
    const book = this.cached?.aggregate.book;
    if (book && isBelowMark(book, arrival)) return true;
    if (wasBegun && formerStoresFor(this.owner.table, this.node.settings, arrival, book).length > 0) return true;
    // With no aggregate, a command has taken effect as soon as its sends have gone out.
    if (!repository) return wasBegun || this.progress.mayHaveSent;
    if (!wasBegun && !this.hasUnsureSave) return false;
    if (repository.isUserCode) return true;
    this.remember(undefined);
    const settled = this.callStore(repository, 'save', () => rewriteUnlessApplied(repository, arrival));
    return settled.then((stored) => isBelowMark(stored.book, arrival), unlessAttemptFailed(true));
  }

  /** Whether the state that a handler was given is no longer the stored one, so that its failure proves nothing. */
  async hasChangedSince(key: string, base: LoadedAggregate): Promise<boolean> {
    const stored = await this.loadIfPossible(key);
    if (!stored || stored.version === base.version) return false;
    this.remember(undefined);
    return true;
  }

  /** Whether a message that is not about to run is proven to have been applied. Its outbox has gone out if so, and `onApplied` has heard how it ended. */
  wasApplied(arrival: Arrival, onApplied: OnApplied): Promise<boolean> {
    return this.finishIfApplied(arrival, false, onApplied);
  }

  /**
   * The same for a message whose generation has retired. Later ones may have overtaken it in another lane, so the mark
   * alone proves nothing, and its outbox may have been replaced.
   */
  wasStrayApplied(arrival: Arrival): Promise<boolean> {
    return this.finishIfApplied(arrival, true);
  }

  private async finishIfApplied(arrival: Arrival, isStray: boolean, onApplied?: OnApplied): Promise<boolean> {
    const stored = await this.loadIfPossible(arrival.message.key);
    if (!stored || !isBelowMark(stored.book, arrival)) return false;
    const { outboxes } = this;
    const finish = async () => {
      const needsId = isStray || mayBeOvertaken(stored.book, arrival);
      const { found } = await this.search(stored.book, arrival);
      if (needsId && !found) return false;
      await (isStray ? outboxes.resendStraysOutbox(stored, arrival) : outboxes.resendOutbox(stored, arrival));
      if (found) await onApplied?.(found);
      return true;
    };
    // If AWS refuses its outbox, the message must stay, so that an operator can retry it.
    return finish().catch(unlessAttemptFailed(false));
  }

  private search(book: Bookkeeping, { message }: Arrival, mayHaveMarks?: boolean): Promise<SearchResult> {
    return this.find(book, message, probeFor(message, book), mayHaveMarks);
  }

  /** Looks for an earlier copy of a message among the aggregate's ids, and those that have run in its place. */
  private async find(
    book: Bookkeeping,
    message: Sought & Routed,
    probe: Probe,
    mayHaveMarks = this.hasMarks(),
  ): Promise<SearchResult> {
    const result = await this.history.find(book, message, probe);
    const elsewhere =
      mayHaveMarks && this.node.repository ? await this.redirected.sightingsOf(book, message, probe) : [];
    if (elsewhere.length === 0) return result;
    const sightings = [...elsewhere, ...(result.sightings ?? [])];
    return { ...result, sightings, found: judge(sightings).copy };
  }

  async lastApplied(key: string, stream: Pick<Arrival, 'source' | 'endpoint'>): Promise<Watermark | undefined> {
    return own((await this.bookOf(key)).marks, streamOf(stream));
  }

  /** The bookkeeping, which is empty if the store fails. */
  async bookOf(key: string): Promise<Bookkeeping> {
    return (this.current ?? (await this.loadIfPossible(key)) ?? NOTHING_STORED).book;
  }

  /** The one test of whether the cache can be used. A stale one would be safe, but would have handlers run twice. */
  private get current(): LoadedAggregate | undefined {
    if (this.cached?.custody !== this.custody()) return undefined;
    const { aggregate } = this.cached;
    return this.owner.ports.clock.wall() < (aggregate.deletableAt ?? Infinity) ? aggregate : undefined;
  }

  /**
   * A tick needs the stored aggregate, since an endpoint that shares it may have set or cancelled the timer. A commit would
   * find that out too late: a cancelled timer's handler must not even start, and a tick that is dropped makes no commit.
   */
  private cachedFor(arrivals: readonly Arrival[]): LoadedAggregate | undefined {
    return arrivals.some(({ message }) => message.tick) ? undefined : this.current;
  }

  private async refresh(key: string): Promise<LoadedAggregate> {
    const { aggregate } = this.node.settings;
    if (!aggregate) return NOTHING_STORED;
    const { clock } = this.owner.ports;
    return this.remember(await this.watched(async () => migrated(await this.load(key), aggregate, clock.wall())));
  }

  private remember<T extends LoadedAggregate | undefined>(aggregate: T): T {
    this.cached = aggregate && { aggregate, custody: this.custody() };
    return aggregate;
  }

  private async load(key: string): Promise<LoadedAggregate> {
    const { repository } = this.node;
    if (!repository) return NOTHING_STORED;
    return this.callStore(repository, 'load', () => repository.load(key));
  }

  /** For callers that can do without: a key whose store fails must still be able to park and to move. */
  private loadIfPossible(key: string): Promise<LoadedAggregate | undefined> {
    return this.watched(() => this.load(key)).catch(unlessAttemptFailed(undefined));
  }

  private watched(load: () => Promise<LoadedAggregate>): Promise<LoadedAggregate> {
    const { repository, settings, quarantine } = this.node;
    const runsUserCode = repository?.isUserCode || settings.stateVersion > 1;
    return runsUserCode ? watchForCrashes(this.owner, this.progress, quarantine, 'loadStrikes', load) : load();
  }

  /** Any failure of the user's store is the command's. Laneway's own store is waited for, unless it refuses for good. */
  private callStore<T>({ isUserCode }: Repository, what: 'load' | 'save', call: () => Promise<T>): Promise<T> {
    const { owner } = this;
    return isUserCode
      ? this.node.calls.withTimeout(owner, what, call())
      : owner.retryWhileOwned(`${what} state`, call, { refusalFails: true });
  }
}

/** For `catch`: gives the fallback where the fault is the command's own, and passes any other error on. */
function unlessAttemptFailed<T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof AttemptError) return fallback;
    throw error;
  };
}
