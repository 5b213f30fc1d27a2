// A key's bookkeeping moves to another aggregate with its state, so that the copies of its commands do not run there, and its timers do.
import { newItem, readAll, readItems, write, type StorePorts } from '../platform/store/items';
import { IMPORT_NOTE, type Bookkeeping, type ImportNote } from '../protocol/bookkeeping';
import { PARTITIONS } from '../protocol/partitions';
import type { RoutingTable } from '../protocol/routing-table';
import { isExpired } from './expiry';
import { totalIds } from './id-log';
import { newLogName } from './id-pages';

/** A forwarded command would have to be on its way through all of this many moves. */
const NAMES_KEPT = 4;

/** The time to live travels beside it, since a store of the user's own has none. */
export function forExport(book: Bookkeeping, aggregate: string, now: number): Bookkeeping {
  const timers = isExpired(book, now) ? undefined : book.timers;
  const idLog = book.idLog && { ...book.idLog, isBorrowed: true };
  return { ...book, expiresAt: undefined, timers, idLog, exportedFrom: aggregate };
}

/**
 * Which of the two to keep. Their ids cannot be joined, so it is neither once the aggregate has run a command of the key. Until then
 * `stored` is at most an earlier import, as after a rehearsal.
 */
export function bookToKeep(stored: Bookkeeping, moved: Bookkeeping, newName: string): Bookkeeping | undefined {
  const factsOf = (book: Bookkeeping) =>
    JSON.stringify([totalIds(book), book.ids, book.marks, book.exportedFrom, book.savedIn]);
  if (factsOf(stored) === factsOf(moved)) return stored;
  if (totalIds(stored) !== (stored.imported?.ids ?? 0)) return undefined;
  // Its source may go on forwarding under its name, and that is no pass through this aggregate. A repeat is forwarded again only under a name.
  const names = [...(moved.imported?.names ?? []), ...(moved.name ? [moved.name] : [])].slice(-NAMES_KEPT);
  return { ...moved, name: moved.name && newName, imported: { ids: totalIds(moved), sentAt: moved.sentAt, names } };
}

/** For a state that is imported alone. It may show commands that the ids of an earlier import do not. */
export const withoutSource = (book: Bookkeeping): Bookkeeping => ({
  ...book,
  exportedFrom: undefined,
  savedIn: undefined,
});

/** The bookkeeping with a copy of its pages of ids. Two aggregates that went on with one log would write over each other's pages. */
export async function withOwnPages(ports: StorePorts, group: string, book: Bookkeeping): Promise<Bookkeeping> {
  const { idLog } = book;
  if (!idLog) return book;
  const name = newLogName(ports);
  for await (const { pk, sk, data, expiresAt } of readItems(ports, PARTITIONS.ids + group, {
    prefix: `${idLog.name} `,
  })) {
    const keepMs = expiresAt && expiresAt * 1000 - ports.clock.wall();
    await ports.store.put(newItem(ports, { pk, sk: name + sk.slice(idLog.name.length) }, data, keepMs));
  }
  return { ...book, idLog: { ...idLog, name, isBorrowed: undefined } };
}

/** No message group has a space in it, so this is no key's partition. */
const IMPORTS = `${PARTITIONS.note} imports`;

/** Records an import for all keys, also those that had no row at its source. It is kept for good, as a parked command that needs it is. */
export async function noteImport(ports: StorePorts, note: ImportNote): Promise<void> {
  await write(ports, IMPORT_NOTE, { pk: IMPORTS, sk: JSON.stringify([note.into, note.from]) }, note);
}

export async function readImports(ports: StorePorts): Promise<ImportNote[]> {
  const notes: ImportNote[] = [];
  for await (const { value } of readAll(ports, IMPORT_NOTE, IMPORTS)) notes.push(value);
  return notes;
}

/**
 * The aggregates whose state has been moved, in one step or in several, to one that is in use: one of `stores`, or of `heirs`.
 * What was committed to one of them after its export is in no state that counts.
 */
export function supersededBy(
  imports: readonly ImportNote[],
  stores: RoutingTable['stores'] = {},
  heirs: readonly string[] = [],
): Set<string> {
  const reached = new Set([...heirs, ...Object.values(stores).flatMap(({ name, isOwn }) => (isOwn ? [] : name))]);
  const superseded = new Set<string>();
  // A set's iterator goes on to what is added meanwhile.
  for (const heir of reached) {
    for (const { from, into } of imports) {
      if (into !== heir || from === undefined || from === heir) continue;
      reached.add(from);
      superseded.add(from);
    }
  }
  return superseded;
}
