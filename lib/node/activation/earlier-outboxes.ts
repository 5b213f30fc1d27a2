import type { LaneDelivery } from '../../lanes/delivery';
import type { KeyOwner } from '../../lanes/key-owner';
import { readOutbox } from '../../messaging/effects';
import { committersElsewhere, mayHaveCommittedAt } from '../../parking/unread-stores';
import { AttemptError } from '../../platform/attempt-error';
import { MissingPayload, readPayload } from '../../platform/store/payloads';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { STORED_OUTBOX, type Effect } from '../../protocol/effects';
import { own } from '../../protocol/json';
import type { Arrival, Proof } from '../../protocol/message';
import { formatPosition } from '../../protocol/position';
import { otherAggregates } from '../../routing/aggregates';
import { formerOutboxOf, formerPlacesOf, isBelowMark, streamOf } from '../../state/bookkeeping';
import { totalIds } from '../../state/id-log';
import { proofFor } from '../../state/id-search';
import { repositoryFor, type LoadedAggregate } from '../../state/repository';
import { rewriteUnlessApplied } from '../../state/rewrite';
import { NonRetryableError } from '../errors';
import type { Settings } from '../options';
import type { Task } from '../retry/retrier';
import { formerStoresFor } from './copy-places';
import { sendEffects } from './outbox';

/** Sends what an earlier commit of one key may have left unsent. Its methods throw Interrupted and AttemptError. */
export class EarlierOutboxes {
  /** Names the last outbox that has been sent a second time. An overtaken command's commit adds an id, and leaves the watermark. */
  private resent?: string;
  private otherBooks?: WeakMap<LaneDelivery, Map<string, Bookkeeping>>;

  constructor(
    private readonly owner: KeyOwner,
    private readonly settings: Settings,
  ) {}

  /** A message that was applied has come again, so whoever committed it may have died before sending its outbox. */
  async resendOutbox({ book }: LoadedAggregate, arrival: Arrival): Promise<void> {
    // By now the outbox may have expired, or its receivers may have forgotten what it sent.
    if (!this.proofOf(arrival)?.isFinished) await this.sendOnce(this.settings.aggregateName, book, arrival);
  }

  /**
   * Sends the outbox of any commit of a message that does not run now. A retry gives a stray a new position. If it was applied
   * at an old one, that outbox may have yet to go out too, since whoever parked it may not have been able to read this store.
   */
  async finishEarlierCommit(stored: LoadedAggregate, arrival: Task): Promise<void> {
    if (isBelowMark(stored.book, arrival)) await this.resendOutbox(stored, arrival);
    for (const stray of formerPlacesOf(arrival))
      if (isBelowMark(stored.book, stray)) await this.resendStraysOutbox(stored, stray);
  }

  /**
   * The same for a discarded command, whose record is the last thing that would have its outbox sent. So it fails if that may be in a
   * store which a deploy has taken from this endpoint.
   */
  async finishDiscarded(stored: LoadedAggregate, task: Task): Promise<void> {
    await this.finishEarlierCommit(stored, task);
    const { table, endpoint } = this.owner;
    const mayBeCommitted = task.record && mayHaveCommittedAt(task.record.value).includes(endpoint);
    const [store] = mayBeCommitted ? formerStoresFor(table, this.settings, task, stored.book) : [];
    if (store === undefined) return;
    const why =
      `it will not run again, but it may have been committed to your store "${store}" with sends that never went out; ` +
      'retry it once a node has that store or its bookkeeping, or discard it with --drop-sends';
    throw new AttemptError(new NonRetryableError('Discarded', why));
  }

  /**
   * The other aggregates of Laneway's own store to which a command has been committed: by its first endpoint if it is redirected, or by
   * an earlier node of this one, before a deploy renamed or removed the aggregate. Its outbox has gone out from those, and it no
   * longer can be committed to the rest. Only a command that is parked or has come before needs asking about.
   */
  async commitsElsewhere(arrival: Task): Promise<string[]> {
    const names: string[] = [];
    for (const name of this.otherAggregatesFor(arrival)) {
      if (!own(arrival.message.proofs ?? {}, name)?.isFinished) {
        const book = await this.settled(name, arrival);
        if (!isBelowMark(book, arrival)) continue;
        await this.sendOnce(name, book, arrival);
      }
      names.push(name);
    }
    return names;
  }

  otherAggregatesFor({ message, record }: Task): Set<string> {
    const { table, endpoint } = this.owner;
    const { hasOwnStore, aggregateName, idWindowMs } = this.settings;
    // A leader's clock may be far from SQS's. This reaches as far as the search for the id, which would drop the message with its outbox unsent.
    const since = message.sentAt - idWindowMs;
    const committers = record ? committersElsewhere(table, record.value, endpoint) : [];
    const stores = committers.flatMap((other) => own(table.stores ?? {}, other) ?? []);
    const mine = hasOwnStore ? undefined : aggregateName;
    return new Set([
      ...stores.flatMap(({ name, isOwn }) => (isOwn ? [] : name)),
      ...[endpoint, ...committers].flatMap((one) => otherAggregates(table, one, mine, since)),
    ]);
  }

  /** Another aggregate's bookkeeping, once no commit that was begun earlier can change it. That serves for a whole delivery. */
  private async settled(name: string, arrival: Task): Promise<Bookkeeping> {
    const { owner } = this;
    this.otherBooks ??= new WeakMap();
    const books = this.otherBooks.get(owner.delivery) ?? new Map<string, Bookkeeping>();
    this.otherBooks.set(owner.delivery, books);
    // An endpoint that a record was redirected to can commit it at any time.
    const known = arrival.record ? undefined : books.get(name);
    if (known) return known;
    const settle = () => rewriteUnlessApplied(repositoryFor(owner.ports, { name }), arrival);
    const { book } = await owner.retryWhileOwned('save state', settle, { refusalFails: true });
    // Where the message has been applied nothing is written, so the next may still be committed.
    if (!isBelowMark(book, arrival)) books.set(name, book);
    return book;
  }

  private async sendOnce(aggregate: string | undefined, book: Bookkeeping, arrival: Arrival): Promise<void> {
    const stream = streamOf(arrival);
    const mark = own(book.marks, stream);
    const name = mark && `${aggregate} ${stream} ${formatPosition(mark)} ${totalIds(book)}`;
    if (this.resent === name) return;
    await this.sendStored(arrival, () => readOutbox(this.owner.ports, book, stream));
    this.resent = name;
  }

  /** A stray's outbox may have been set aside by a commit of a later generation. */
  async resendStraysOutbox(stored: LoadedAggregate, stray: Arrival): Promise<void> {
    const former = formerOutboxOf(stored.book, stray);
    if (!former) return this.resendOutbox(stored, stray);
    if (!this.proofOf(stray)?.isFinished)
      await this.sendStored(stray, () => readPayload(this.owner.ports, STORED_OUTBOX, former));
  }

  private async sendStored({ message, isDiscarded }: Task, read: () => Promise<readonly Effect[]>): Promise<void> {
    const effects = await this.owner.retryWhileOwned('read an outbox', read).catch((error: unknown) => {
      if (!(error instanceof MissingPayload)) throw error;
      if (isDiscarded) return [];
      const why =
        'it was applied, but what it sent has expired and may never have gone out; check that, and discard it';
      throw new AttemptError(new NonRetryableError('OutboxExpired', why));
    });
    await sendEffects(this.owner, message, effects, this.settings.idWindowMs);
  }

  private proofOf({ message }: Arrival): Proof | undefined {
    return proofFor(message, this.settings.aggregateName, this.settings);
  }
}
