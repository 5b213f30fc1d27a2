import type { Bookkeeping } from '../protocol/bookkeeping';
import { ID_ENTRY_LENGTH } from '../protocol/id-notes';
import { own } from '../protocol/json';
import { toSqsId } from '../protocol/key';
import type { Arrival } from '../protocol/message';
import { isAfter, positionOf } from '../protocol/position';
import { hasCurrentProtocol } from '../protocol/version';

export const NO_BOOKKEEPING: Bookkeeping = { stateVersion: 1, marks: {}, ids: '', outbox: {} };

/** The bookkeeping with its key, if the name of its item does not show that. */
export function withKey(book: Bookkeeping, key: string): Bookkeeping {
  return book.key === key || toSqsId(key) === key ? book : { ...book, key };
}

/** A stream is the messages of one key that came through one entry queue to one endpoint. They are in order. */
export function streamOf({ source, endpoint }: Pick<Arrival, 'source' | 'endpoint'>): string {
  return `${source} ${endpoint}`;
}

/** Whether this very message has been applied, unless it `mayBeOvertaken`. */
export function isBelowMark(book: Bookkeeping, arrival: Arrival): boolean {
  return !isAfter(arrival.message, own(book.marks, streamOf(arrival)));
}

/** Whether any endpoint that shares the aggregate has had this very entry message, or a later one. */
export function isBelowAnyMark({ marks }: Bookkeeping, { message, source }: Arrival): boolean {
  return Object.entries(marks).some(([stream, mark]) => stream.startsWith(`${source} `) && !isAfter(message, mark));
}

/**
 * Whether the mark has passed a message under a later generation. The key may then have gone on in another lane while a dead node
 * kept the message hidden, and only its id or its token shows whether it has been applied.
 */
export function mayBeOvertaken(book: Bookkeeping, arrival: Arrival): boolean {
  const mark = own(book.marks, streamOf(arrival));
  return mark !== undefined && mark.generation > arrival.generation && !isAfter(arrival.message, mark);
}

export function withApplied(book: Bookkeeping, arrival: Arrival, idEntries: string): Bookkeeping {
  const { message, generation } = arrival;
  const mark = { [streamOf(arrival)]: { ...positionOf(message), generation } };
  const marks = isBelowMark(book, arrival) ? book.marks : { ...book.marks, ...mark };
  const applied = { ...book, marks, ids: book.ids + idEntries, sentAt: Math.max(book.sentAt ?? 0, message.sentAt) };
  // A node of the first release cannot read the short form, and ids with no notes gain nothing by it.
  return !book.short && idEntries.length > ID_ENTRY_LENGTH && hasCurrentProtocol(message)
    ? { ...applied, short: true }
    : applied;
}

/** Where the outbox that may hold an applied message's sends is stored, if a later generation has replaced it. */
export function formerOutboxOf({ formerOutboxes }: Bookkeeping, arrival: Arrival): string | undefined {
  return formerOutboxes?.find(({ stream, mark }) => stream === streamOf(arrival) && !isAfter(arrival.message, mark))
    ?.payload;
}

/** The message as it stood each time that it was parked as a stray. */
export function formerPlacesOf<T extends Arrival>(arrival: T): T[] {
  const { message } = arrival;
  return (message.strayedFrom ?? []).map(({ source, endpoint, sequence, index }) => ({
    ...arrival,
    ...{ source, endpoint, message: { ...message, sequence, index } },
  }));
}
