import type { KeyOwner } from '../../lanes/key-owner';
import { readOutbox } from '../../messaging/effects';
import { committersElsewhere } from '../../parking/unread-stores';
import { AttemptError } from '../../platform/attempt-error';
import { MissingPayload, readPayload } from '../../platform/store/payloads';
import { STORED_OUTBOX, type Effect } from '../../protocol/effects';
import { own } from '../../protocol/json';
import type { Arrival, Proof } from '../../protocol/message';
import type { Parked } from '../../protocol/parked';
import { formatPosition } from '../../protocol/position';
import { formerOutboxOf, isBelowMark, streamOf } from '../../state/bookkeeping';
import { proofFor } from '../../state/id-search';
import { repositoryFor, type LoadedAggregate } from '../../state/repository';
import { rewriteUnlessApplied } from '../../state/rewrite';
import { NonRetryableError } from '../errors';
import type { Settings } from '../options';
import type { Task } from '../retry/retrier';
import { sendEffects } from './outbox';

/** Sends what an earlier commit of one key may have left unsent. Its methods throw Interrupted and AttemptError. */
export class EarlierOutboxes {
  /** The stream and watermark of the last outbox that has been sent a second time. */
  private resent?: string;

  constructor(
    private readonly owner: KeyOwner,
    private readonly settings: Settings,
  ) {}

  /** A message that was applied has come again, so whoever committed it may have died before sending its outbox. */
  async resendOutbox({ book }: LoadedAggregate, arrival: Arrival): Promise<void> {
    // By now the outbox may have expired, or its receivers may have forgotten what it sent.
    if (this.proofOf(arrival)?.isFinished) return;
    const stream = streamOf(arrival);
    const mark = own(book.marks, stream);
    const name = mark && `${stream} ${formatPosition(mark)}`;
    if (this.resent === name) return;
    await this.sendStored(arrival, () => readOutbox(this.owner.ports, book, stream));
    this.resent = name;
  }

  /**
   * Sends the outbox of any commit of a message that does not run now. A retry gives a stray a new position. If it was applied
   * at an old one, that outbox may have yet to go out too, since whoever parked it may not have been able to read this store.
   */
  async finishEarlierCommit(stored: LoadedAggregate, arrival: Task): Promise<void> {
    const { message } = arrival;
    if (isBelowMark(stored.book, arrival)) await this.resendOutbox(stored, arrival);
    for (const { source, endpoint, sequence, index } of message.strayedFrom ?? []) {
      const stray = { ...arrival, message: { ...message, sequence, index }, source, endpoint };
      if (isBelowMark(stored.book, stray)) await this.resendStraysOutbox(stored, stray);
    }
  }

  /**
   * Whether a redirected command has been committed by its first endpoint, to another aggregate of Laneway's own store. Its outbox
   * has gone out if so, and otherwise it no longer can be committed there.
   */
  async wasAppliedElsewhere(arrival: Task, record: Parked): Promise<boolean> {
    const { ports, table, endpoint } = this.owner;
    for (const other of committersElsewhere(table, record, endpoint)) {
      const store = own(table.stores ?? {}, other);
      if (!store || store.isOwn) continue;
      if (own(arrival.message.proofs ?? {}, store.name)?.isFinished) return true;
      const settle = () => rewriteUnlessApplied(repositoryFor(ports, store), arrival);
      const { book } = await this.owner.retryWhileOwned('save state', settle, { refusalFails: true });
      if (!isBelowMark(book, arrival)) continue;
      await this.sendStored(arrival, () => readOutbox(ports, book, streamOf(arrival)));
      return true;
    }
    return false;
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
