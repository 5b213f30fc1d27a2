// Whether two endpoints keep their state in one store. Names settle that, but a store of the user's own need not have one, and two
// with none may be one database or two. To guess wrongly would drop a live tick as cancelled, or a committed send as never made.
// So the bookkeeping in such a store lists the endpoints that have saved it. Its marks would not do, since a redirected
// command leaves the mark of its first endpoint in the store of another.
import type { Bookkeeping } from '../protocol/bookkeeping';
import { UNNAMED_STORE } from '../protocol/routing-table';

/** Where an endpoint keeps its state. One with no aggregate has no name. */
export interface Store {
  readonly name?: string;
  readonly isOwn?: boolean;
}

/** Whether nothing in their names tells two stores apart. */
export function mayBeSameStore(one: Store = {}, other: Store = {}): boolean {
  return one.name === other.name && Boolean(one.isOwn) === Boolean(other.isOwn);
}

export const isUnnamed = ({ name, isOwn }: Store = {}): boolean => name === UNNAMED_STORE && isOwn === true;

/** Bookkeeping that was stored with no such list has only its marks to show. */
function saversOf({ savedBy, marks }: Bookkeeping): readonly string[] {
  return savedBy ?? Object.keys(marks).map((stream) => stream.slice(stream.lastIndexOf(' ') + 1));
}

/** Whether `book`, which was loaded from the store `mine`, is also what another endpoint would load from its own. */
export function isSameStore(
  mine: Store | undefined,
  book: Bookkeeping | undefined,
  theirs: Store | undefined,
  endpoint: string,
): boolean {
  return (
    mayBeSameStore(mine, theirs) && (!isUnnamed(mine) || (book !== undefined && saversOf(book).includes(endpoint)))
  );
}

/** The bookkeeping as a node of this endpoint is to save it. */
export function withSaver(book: Bookkeeping, store: Store, endpoint: string): Bookkeeping {
  const { name, isOwn } = store;
  if (!isOwn || name === undefined) return book;
  const named = book.savedIn?.includes(name) ? book : { ...book, savedIn: [...(book.savedIn ?? []), name] };
  if (!isUnnamed(store) || book.savedBy?.includes(endpoint)) return named;
  return { ...named, savedBy: [...new Set([...saversOf(book), endpoint])] };
}
