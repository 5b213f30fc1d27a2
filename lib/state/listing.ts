import type { Item } from '../platform/ports';
import type { StorePorts } from '../platform/store/items';
import { scanItems, type ScanOptions } from '../platform/store/scan';
import { BOOKKEEPING } from '../protocol/bookkeeping';
import { PARTITIONS } from '../protocol/partitions';
import type { MovedEntry, StateEntry } from '../protocol/state-text';
import { isExpired } from './expiry';
import { forExport } from './moved-books';
import type { LoadedAggregate } from './repository';
import { recordOf } from './store';

export interface ListOptions extends ScanOptions {
  /** Told the name of each state that is passed over, so that a misspelt name can be told from an empty aggregate. */
  onOtherAggregate?(name: string): void;
}

/** Undefined where there is no state, or it has expired. */
export function liveEntry(
  key: string,
  { state, book }: Pick<LoadedAggregate, 'state' | 'book'>,
  now: number,
): StateEntry | undefined {
  if (state === undefined || isExpired(book, now)) return undefined;
  return { key: book.key ?? key, version: book.stateVersion, state, expiresAt: book.expiresAt };
}

/**
 * Every state of one aggregate, in no useful order. This scans the table, since an index would add a write to each commit.
 * The first release did not store a key that SQS cannot carry, so until its next commit such a key appears as its hash.
 */
export async function* listStates(
  ports: StorePorts,
  aggregate: string,
  options: ListOptions = {},
): AsyncGenerator<StateEntry> {
  for await (const item of itemsOf(ports, aggregate, options)) {
    const entry = entryOf(item, ports.clock.wall());
    if (entry) yield entry;
  }
}

/** The same with the bookkeeping, and also for the keys that have nothing else. */
export async function* listWithBookkeeping(
  ports: StorePorts,
  aggregate: string,
  options: ListOptions = {},
): AsyncGenerator<MovedEntry> {
  for await (const item of itemsOf(ports, aggregate, options)) {
    const [record, now] = [recordOf(item), ports.clock.wall()];
    const book = BOOKKEEPING.decode(record.bookkeeping);
    const { key = item.pk.slice(PARTITIONS.state.length), stateVersion: version } = book;
    const bookkeeping = BOOKKEEPING.encode(forExport(book, aggregate, now));
    yield { key, version, ...liveEntry(key, { state: record.state, book }, now), bookkeeping };
  }
}

async function* itemsOf(ports: StorePorts, aggregate: string, options: ListOptions): AsyncGenerator<Item> {
  for await (const item of scanItems(ports, [PARTITIONS.state], options)) {
    if (item.sk === aggregate) yield item;
    else if (item.blob) options.onOtherAggregate?.(item.sk);
  }
}

/** The state that a scan has found in an item, if that has one. */
export function entryOf(item: Item, now: number): StateEntry | undefined {
  const { state, bookkeeping } = recordOf(item);
  if (state === undefined) return undefined;
  return liveEntry(item.pk.slice(PARTITIONS.state.length), { state, book: BOOKKEEPING.decode(bookkeeping) }, now);
}
