import { performEffect, readOutbox } from '../messaging/effects';
import type { Ingress } from '../messaging/ingress';
import { resultOfEnding } from '../messaging/results';
import { arrivalOf, runnerOf } from '../parking/chain';
import type { EarlierCommit } from '../parking/discard-record';
import { ServiceError, type Ports } from '../platform/ports';
import { MissingPayload } from '../platform/store/payloads';
import type { Bookkeeping } from '../protocol/bookkeeping';
import type { Effect } from '../protocol/effects';
import type { Arrival, Proof } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import type { RoutingTable } from '../protocol/routing-table';
import { idWindowMsAt } from '../routing/aggregates';
import { formerOutboxOf, formerPlacesOf, isBelowMark, streamOf } from '../state/bookkeeping';
import { totalIds } from '../state/id-log';
import { proofFor } from '../state/id-search';
import { readBookkeepings } from '../state/store';
import { WIDEST_WINDOW, widestSearch, type WidestSearch } from '../state/id-lookup';

/**
 * Finds the parked commands of one key that Laneway's own store shows as applied. A node can die between its commit and its
 * acknowledgement, and the command can then be parked with no node to notice. Or the record is a repeat of an applied one.
 */
export class EarlierCommits {
  private books?: Promise<Map<string, Bookkeeping>>;
  /** By stream and aggregate, the sending of its outbox. */
  private readonly sent = new Map<string, Promise<void>>();
  private readonly search: WidestSearch;

  constructor(
    private readonly ports: Ports,
    private readonly ingress: Ingress,
    private readonly table: RoutingTable,
  ) {
    this.search = widestSearch(ports);
  }

  /** How an earlier commit of the record's command has ended, if there was one. `proven` is what `prove` has given for it. */
  async outcomeOf(record: Parked, proven: Record<string, Proof>): Promise<EarlierCommit | undefined> {
    const proofs = Object.values(proven);
    const ending = proofs.find(({ ending }) => ending !== 'forwarded')?.ending;
    if (ending === 'handled' || ending === 'rejected')
      return { result: await resultOfEnding(this.ports, record.message, runnerOf(record), ending) };
    const books = [...(await this.booksOf(record)).values()];
    const isCommitted =
      proofs.some(({ isFinished }) => isFinished) || books.some((book) => isBelowMark(book, arrivalOf(record)));
    // What is left is a repeat of a forwarded command. Its handler has run, whatever the next endpoint has made of it.
    if (!isCommitted) return proofs[0] && {};
    // The next endpoint answers a forwarded command. Any other has been passed over, or applied and its id forgotten.
    return { result: proofs[0] && { status: 'unknown' } };
  }

  /**
   * The record's proofs, with those that the stored state adds. It first sends the outboxes that may hold its sends, since the record is
   * the last thing that would have a node do so.
   */
  async prove(record: Parked): Promise<Record<string, Proof>> {
    const { group, message } = record;
    const arrival = arrivalOf(record);
    const proofs = new Map(Object.entries(message.proofs ?? {}));
    for (const [name, book] of await this.booksOf(record)) {
      const known = proofFor(message, name, WIDEST_WINDOW);
      if (known?.isFinished) continue;
      let isFinished = isBelowMark(book, arrival) || undefined;
      if (isFinished) await this.sendOutboxOnce(name, book, streamOf(arrival));
      // A stray's commit can land after it has been parked.
      for (const stray of formerPlacesOf(arrival)) if (await this.finishStrayIn(book, group, stray)) isFinished = true;
      const { found, behind } = await this.search(group, book, arrival);
      // A node has compared it with these ids under its own window, and has found it to be a new command under an old id.
      if (!isFinished && behind && totalIds(book) - behind.newerIds <= (record.soughtAmong ?? 0)) continue;
      // A proof is only ever replaced by one of a later copy, since an id goes further back as its key is used.
      if (!found || (known && !isFinished && sentBy(known) >= sentBy({ behind }))) continue;
      proofs.set(name, { ...found, forwards: message.forwards ?? 0, behind, isFinished });
    }
    return Object.fromEntries(proofs);
  }

  /** Whether a message of a retired generation has been applied, as a node would find. Its outbox has gone out if so. */
  async finishStray(group: string, arrival: Arrival): Promise<boolean> {
    for (const book of (await this.booksOf({ group })).values())
      if (await this.finishStrayIn(book, group, arrival)) return true;
    return false;
  }

  private async finishStrayIn(book: Bookkeeping, group: string, arrival: Arrival): Promise<boolean> {
    if (!isBelowMark(book, arrival) || !(await this.search(group, book, arrival)).found) return false;
    const [stream, former] = [streamOf(arrival), formerOutboxOf(book, arrival)];
    await this.sendOutbox(former ? { ...book, outbox: { [stream]: former } } : book, stream);
    return true;
  }

  private booksOf({ group }: Pick<Parked, 'group'>): Promise<Map<string, Bookkeeping>> {
    return (this.books ??= readBookkeepings(this.ports, group));
  }

  private sendOutboxOnce(aggregate: string, book: Bookkeeping, stream: string): Promise<void> {
    const name = `${stream} ${aggregate}`;
    const sending = this.sent.get(name) ?? this.sendOutbox(book, stream);
    this.sent.set(name, sending);
    return sending;
  }

  private async sendOutbox(book: Bookkeeping, stream: string): Promise<void> {
    const { ports, ingress } = this;
    const keepMs = idWindowMsAt(this.table, stream.split(' ')[1]);
    const effects = await readOutbox(ports, book, stream).catch(unlessFutile);
    const send = (effect: Effect) => performEffect({ ports, ingress }, effect, keepMs).catch(unlessFutile);
    await Promise.all((effects ?? []).map(send));
  }
}

const sentBy = ({ behind }: Pick<Proof, 'behind'>) => behind?.sentAt ?? Infinity;

/** An outbox that has expired, or a message that AWS finds invalid, must not keep its record from being discarded. */
function unlessFutile(error: unknown): undefined {
  if (error instanceof MissingPayload || (error instanceof ServiceError && /Invalid/.test(error.code)))
    return undefined;
  throw error;
}
