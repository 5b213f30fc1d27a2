import type { Item } from '../platform/ports';
import { newItem, readItems, type StorePorts } from '../platform/store/items';
import { BOOKKEEPING, type Bookkeeping } from '../protocol/bookkeeping';
import { PARTITIONS } from '../protocol/partitions';
import { isExpired } from './expiry';

/** An aggregate as Laneway's own store keeps it. */
export interface StateRecord {
  /** JSON, or undefined where a key has no state. */
  readonly state?: string;
  readonly bookkeeping: string;
}

const keyOf = (aggregate: string, group: string) => ({ pk: PARTITIONS.state + group, sk: aggregate });

// The state follows the bookkeeping as bytes, since JSON within JSON would be escaped, and cost more to write.
export function recordOf(item: Item): StateRecord {
  return { bookkeeping: item.data, state: item.blob && Buffer.from(item.blob).toString() };
}

export async function readState({ store }: StorePorts, aggregate: string, group: string) {
  const item = await store.get(keyOf(aggregate, group));
  return item && { ...recordOf(item), rev: item.rev, expiresAt: item.expiresAt };
}

/** A record's state as JSON, with the version of its shape. Undefined if it has none, or that has expired. */
export function liveState({ state, bookkeeping }: StateRecord, now: number) {
  if (state === undefined) return undefined;
  const book = BOOKKEEPING.decode(bookkeeping);
  return isExpired(book, now) ? undefined : { json: state, version: book.stateVersion };
}

/** Returns the new revision, or undefined if the stored one is not `ifRev`. */
export async function writeState(
  ports: StorePorts,
  aggregate: string,
  group: string,
  record: StateRecord & { readonly keepMs?: number },
  ifRev: string | null,
) {
  const blob = record.state === undefined ? undefined : Buffer.from(record.state);
  const item = { ...newItem(ports, keyOf(aggregate, group), record.bookkeeping, record.keepMs), blob };
  return (await ports.store.put(item, ifRev)) ? item.rev : undefined;
}

/** The state of each aggregate that has this key, as JSON. */
export async function readStates(ports: StorePorts, group: string): Promise<Map<string, string>> {
  const states = new Map<string, string>();
  for await (const item of readItems(ports, PARTITIONS.state + group)) {
    const state = liveState(recordOf(item), ports.clock.wall());
    if (state) states.set(item.sk, state.json);
  }
  return states;
}

/** The bookkeeping of each aggregate that has this key, by the aggregate's name. */
export async function readBookkeepings(ports: StorePorts, group: string): Promise<Map<string, Bookkeeping>> {
  const books = new Map<string, Bookkeeping>();
  for await (const { sk, data } of readItems(ports, PARTITIONS.state + group)) books.set(sk, BOOKKEEPING.decode(data));
  return books;
}
