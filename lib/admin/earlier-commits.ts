import { performEffect, readOutbox } from '../messaging/effects';
import type { Ingress } from '../messaging/ingress';
import { LONGEST_RESULT_MS, resultOfEnding } from '../messaging/results';
import { arrivalOf, runnerOf } from '../parking/chain';
import type { EarlierCommit } from '../parking/discard';
import { ServiceError, type Ports } from '../platform/ports';
import { MissingPayload } from '../platform/store/payloads';
import type { Bookkeeping } from '../protocol/bookkeeping';
import type { Effect } from '../protocol/effects';
import { LIMITS } from '../protocol/limits';
import type { Parked } from '../protocol/parked';
import { isBelowMark, streamOf } from '../state/bookkeeping';
import { probeFor, type Ending } from '../state/id-entries';
import { IdPages } from '../state/id-pages';
import { searchIds } from '../state/id-search';
import { readBookkeepings } from '../state/store';

/** For each of the keys that a discard works on at once. */
const ID_CACHE_BYTES = 4 * 1024 * 1024;

/** The command does not know the nodes' settings, so it looks as far back as any node could. */
const WIDEST_WINDOW = { idWindow: LIMITS.rememberedIds, idWindowMs: LONGEST_RESULT_MS };

/**
 * Finds the parked commands of one key that Laneway's own store shows as applied. A node can die between its commit and its
 * acknowledgement, and the command can then be parked with no node to notice. Or the record is a repeat of an applied one.
 */
export class EarlierCommits {
  private books?: Promise<Bookkeeping[]>;
  /** By stream, the sending of its outboxes. */
  private readonly sent = new Map<string, Promise<unknown>>();
  private readonly pages: IdPages;

  constructor(
    private readonly ports: Ports,
    private readonly ingress: Ingress,
  ) {
    this.pages = new IdPages(ports, ID_CACHE_BYTES);
  }

  /** Sends what the command's handler sent, since its record is the last thing that would have a node do so. */
  async finish(record: Parked): Promise<EarlierCommit | undefined> {
    const { ports, sent } = this;
    const { group, message } = record;
    const books = await (this.books ??= readBookkeepings(ports, group));
    const arrival = arrivalOf(record);
    const stream = streamOf(arrival);
    const committed = books.filter((book) => isBelowMark(book, arrival));
    if (!sent.has(stream) && committed.length > 0)
      sent.set(stream, Promise.all(committed.map((book) => this.sendOutbox(book, stream))));
    await sent.get(stream);

    const ending = await this.endingOf(record, books);
    if (ending === 'handled' || ending === 'rejected')
      return { result: await resultOfEnding(ports, message, runnerOf(record), ending) };
    if (committed.length === 0) return undefined;
    // The next endpoint answers a forwarded command. Any other has been passed over, or applied and its id forgotten.
    return { result: ending && { status: 'unknown' } };
  }

  private async endingOf(
    { group, chain, message }: Parked,
    books: readonly Bookkeeping[],
  ): Promise<Ending | undefined> {
    const { pages } = this;
    const source = { group, window: WIDEST_WINDOW, cached: pages.cached.bind(pages), extend: pages.extend.bind(pages) };
    const searches = books.map((book) => searchIds(book, message, probeFor(message, chain, book), source));
    const endings = (await Promise.all(searches)).map(({ found }) => found?.ending);
    return endings.find((ending) => ending && ending !== 'forwarded') ?? endings.find(Boolean);
  }

  private async sendOutbox(book: Bookkeeping, stream: string): Promise<void> {
    const { ports, ingress } = this;
    const effects = await readOutbox(ports, book, stream).catch(unlessFutile);
    const send = (effect: Effect) => performEffect({ ports, ingress }, effect, LONGEST_RESULT_MS).catch(unlessFutile);
    await Promise.all((effects ?? []).map(send));
  }
}

/** An outbox that has expired, or a message that AWS finds invalid, must not keep its record from being discarded. */
function unlessFutile(error: unknown): undefined {
  if (error instanceof MissingPayload || (error instanceof ServiceError && /Invalid/.test(error.code)))
    return undefined;
  throw error;
}
