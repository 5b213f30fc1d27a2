import type { Item, ItemKey, Query, Scan } from '../../lib/platform/ports';
import { RateLimit, Throttled } from './quotas';
import { refusal } from './rules';
import { START_OF_TIME } from './time';
import type { Surroundings } from './weather';

const ITEM_BYTES = 400 * 1024;
const PAGE_BYTES = 1024 * 1024;

/** What a scan's units are charged to. A test can `colocate` it with the keys whose partition the scan is reading. */
export const SCANNED = 'scanned';

/** The capacity that a call used. */
export interface Units {
  readUnits: number;
  writeUnits: number;
}

interface Row {
  readonly item: Item;
  readonly bytes: number;
  /** DynamoDB sorts by UTF-8 bytes, where JavaScript sorts by UTF-16 units. */
  readonly order: string;
}

const orderOf = (sk: string) => (Buffer.byteLength(sk) === sk.length ? sk : Buffer.from(sk).toString('latin1'));
/** DynamoDB scans by a hash of the partition key, so no caller can rely on the order. */
const scanOrderOf = (pk: string) => [...pk].reverse().join('');
const units = (bytes: number, unitBytes: number) => Math.max(1, Math.ceil(bytes / unitBytes));

function itemBytes({ pk, sk, rev, data, blob, expiresAt }: Item): number {
  const text = Buffer.byteLength(pk) + Buffer.byteLength(sk) + Buffer.byteLength(rev) + Buffer.byteLength(data);
  return (
    'pkskrevdata'.length + text + (blob ? 'blob'.length + blob.length : 0) + (expiresAt ? 'expiresAt'.length + 6 : 0)
  );
}

/** The index of the first row that does not sort before `order`. */
function search(rows: readonly Row[], order: string): number {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rows[middle]!.order < order) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** One DynamoDB table, read consistently. */
export class Table {
  /** How long an expired item stays readable. */
  expiryLagMs = 3_600_000;
  /** Told of each write that takes effect. */
  onChange?: (before: Item | undefined, after: Item | undefined) => void;
  private readonly partitions = new Map<string, Row[]>();

  private readonly neighbours: (readonly string[])[] = [];
  private readonly limits: Record<keyof Units, { partition: RateLimit; table: RateLimit }>;

  constructor(private readonly around: Surroundings) {
    const limit = (quota: keyof Surroundings['quotas']) => new RateLimit(around.time, () => around.quotas[quota]);
    this.limits = {
      readUnits: { partition: limit('partitionReadUnits'), table: limit('tableReadUnits') },
      writeUnits: { partition: limit('partitionWriteUnits'), table: limit('tableWriteUnits') },
    };
  }

  /** Puts the partition keys that start with these on one physical partition. Any other key has one to itself. */
  colocate(...prefixes: string[]): void {
    this.neighbours.push(prefixes);
  }

  /** Does a read or a write that adds its units to `used`, unless its partition or the table is over its quota. */
  withinQuota<T>(pk: string, kind: keyof Units, used: Units, act: () => T): T {
    const { partition, table } = this.limits[kind];
    const physical = this.neighbours.find((prefixes) => prefixes.some((prefix) => pk.startsWith(prefix)))?.[0] ?? pk;
    if (partition.isSpent(physical)) throw new Throttled('DynamoDB', 'ThrottlingException', 'the partition');
    if (table.isSpent('')) throw new Throttled('DynamoDB', 'ThrottlingException', 'the table');
    const before = used[kind];
    const result = act();
    partition.charge(physical, used[kind] - before);
    table.charge('', used[kind] - before);
    return result;
  }

  /** Every item whose partition key starts with `prefix`, at no cost. */
  scan(prefix = ''): Item[] {
    const partitions = [...this.partitions].filter(([pk]) => pk.startsWith(prefix));
    return partitions.flatMap(([, rows]) => rows.filter((row) => this.exists(row)).map(({ item }) => item));
  }

  get(key: ItemKey, used?: Units): Item | undefined {
    const { row } = this.find(key);
    if (used) used.readUnits += units(row?.bytes ?? 0, 4096);
    return row?.item;
  }

  put(item: Item, ifRev?: string | null, used?: Units): boolean {
    const { rows, index, order, occupied, row } = this.find(item);
    const bytes = itemBytes(item);
    if (bytes > ITEM_BYTES) throw this.invalid(`an item of ${bytes} bytes`);
    const holds = ifRev === undefined || (row ? row.item.rev === ifRev || row.item.rev === item.rev : ifRev === null);
    if (used) used.writeUnits += units(Math.max(row?.bytes ?? 0, holds ? bytes : 0), 1024);
    if (!holds) return false;
    const stored = Object.freeze({ ...item, ...(item.blob && { blob: Uint8Array.from(item.blob) }) });
    rows.splice(index, occupied ? 1 : 0, { item: stored, bytes, order });
    this.partitions.set(item.pk, rows);
    this.onChange?.(row?.item, stored);
    return true;
  }

  delete(key: ItemKey, ifRev?: string, used?: Units): boolean {
    const { rows, index, row } = this.find(key);
    if (used) used.writeUnits += units(row?.bytes ?? 0, 1024);
    if (!row) return true;
    if (ifRev && row.item.rev !== ifRev) return false;
    rows.splice(index, 1);
    if (rows.length === 0) this.partitions.delete(key.pk);
    this.onChange?.(row.item, undefined);
    return true;
  }

  /** As in DynamoDB, a page that stops at its limit has a `next` even if nothing follows. */
  query(pk: string, { prefix = '', after, limit, descending }: Query = {}, used?: Units) {
    const { random, weather } = this.around;
    const { rows } = this.find({ pk, sk: after ?? (prefix || '-') });
    if (limit !== undefined && !(Number.isInteger(limit) && limit >= 1)) throw this.invalid(`a limit of ${limit}`);
    if (after !== undefined && !after.startsWith(prefix)) throw this.invalid('the starting key is outside the query');
    const most = Math.min(limit ?? Infinity, random.chance(weather.ragged) ? random.int(1, 4) : Infinity);
    const start = descending
      ? search(rows, after === undefined ? `${orderOf(prefix)}\uffff` : orderOf(after)) - 1
      : search(rows, after === undefined ? orderOf(prefix) : `${orderOf(after)}\0`);
    const items: Item[] = [];
    let bytes = 0;
    let next: string | undefined;
    for (let at = start; next === undefined && rows[at]?.item.sk.startsWith(prefix); at += descending ? -1 : 1) {
      const row = rows[at]!;
      if (!this.exists(row)) continue;
      items.push(row.item);
      bytes += row.bytes;
      if (items.length >= most || bytes >= PAGE_BYTES) next = row.item.sk;
    }
    if (used) used.readUnits += units(bytes, 4096);
    return { items, next };
  }

  /** As in DynamoDB, the filter comes after the page has been read and charged for. */
  scanPage({ prefixes, after }: Scan, used: Units) {
    const { random, weather } = this.around;
    const most = random.chance(weather.ragged) ? random.int(1, 40) : Infinity;
    const from = after ? scanOrderOf(after.pk) : '';
    const orders = [...this.partitions.keys()].map(scanOrderOf).filter((order) => order >= from);
    const items: Item[] = [];
    let [count, bytes] = [0, 0];
    let next: ItemKey | undefined;
    for (const pk of orders.sort().map(scanOrderOf)) {
      for (const row of next ? [] : this.partitions.get(pk)!) {
        if (next || !this.exists(row) || (pk === after?.pk && row.order <= orderOf(after.sk))) continue;
        if (prefixes.some((prefix) => pk.startsWith(prefix))) items.push(row.item);
        bytes += row.bytes;
        if (++count >= most || bytes >= PAGE_BYTES) next = { pk, sk: row.item.sk };
      }
    }
    const readUnits = units(bytes, 4096);
    used.readUnits += readUnits;
    return { items, next, readUnits };
  }

  private exists({ item: { expiresAt } }: Row): boolean {
    return expiresAt === undefined || START_OF_TIME + this.around.time.now() < expiresAt * 1000 + this.expiryLagMs;
  }

  private find({ pk, sk }: ItemKey) {
    if (!pk || !sk || Buffer.byteLength(pk) > 2048 || Buffer.byteLength(sk) > 1024) {
      throw this.invalid(`a key of ${Buffer.byteLength(pk)} and ${Buffer.byteLength(sk)} bytes`);
    }
    const rows = this.partitions.get(pk) ?? [];
    const order = orderOf(sk);
    const index = search(rows, order);
    const occupied = rows[index]?.order === order;
    return { rows, index, order, occupied, row: occupied && this.exists(rows[index]!) ? rows[index] : undefined };
  }

  private invalid(detail: string) {
    return refusal(this.around, 'DynamoDB', 'ValidationException', detail);
  }
}
