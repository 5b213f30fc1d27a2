import { inflateRawSync } from 'node:zlib';
import { lettersIn } from '../../lib/messaging/mailbox';
import type { Item, ItemKey } from '../../lib/platform/ports';
import { unseal } from '../../lib/platform/store/control';
import { fromItem, single } from '../../lib/platform/store/items';
import { toSqsId } from '../../lib/protocol/key';
import { LEASE, type Lease } from '../../lib/protocol/lease';
import { PARKED, type Parked } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { currentGeneration, type StoredTable } from '../../lib/protocol/routing-table';
import { laneIn } from '../../lib/routing/rules';
import type { Cloud } from './cloud';

const tables = new WeakMap<Uint8Array, StoredTable>();

/** The routing table as an item stores it, with flat lanes. It is the same object for the same item. */
export function tableIn(item: Item): StoredTable {
  if (!tables.has(item.blob!)) tables.set(item.blob!, JSON.parse(inflateRawSync(item.blob!).toString()));
  return tables.get(item.blob!)!;
}

/** The aggregate state that an item holds. */
export const stateIn = (item: Item | undefined) => item?.blob && JSON.parse(Buffer.from(item.blob).toString());

/** Reads Laneway's stored formats straight from the model. */
export class Inspector {
  constructor(private readonly cloud: Cloud) {}

  /** A control item as callers see it, in whichever table it is. */
  controlItem(key: ItemKey): Item | undefined {
    const item = this.cloud.controlTable.get(key) ?? this.cloud.table.get(key);
    return item && unseal(item);
  }

  /** Tells of each write that changes what callers see. Copying a sealed item to the control table does not. */
  onChange(listener: (before: Item | undefined, after: Item | undefined) => void): void {
    const { table, controlTable } = this.cloud;
    table.onChange = (before, after) => listener(before && unseal(before), after && unseal(after));
    controlTable.onChange = (before, after) => {
      if (before || !table.get(after!)) listener(before, after);
    };
  }

  /** The requests that the leader has yet to delete. */
  get requests(): Item[] {
    return [this.cloud.table, this.cloud.controlTable].flatMap((table) => table.query(PARTITIONS.request).items);
  }

  get table(): StoredTable | undefined {
    const item = this.controlItem(single(PARTITIONS.table));
    return item && tableIn(item);
  }

  get lease(): Lease | undefined {
    const item = this.controlItem(single(PARTITIONS.lease));
    return item && fromItem(LEASE, item).value;
  }

  /** Whether the events topic, the entry and retry queues and the lanes are all empty. */
  get isIdle(): boolean {
    for (const { url, fifo, depth } of this.cloud.queues.values()) {
      if (fifo && depth > 0 && !url.includes('/external-')) return false;
    }
    return [...this.cloud.topics.values()].every(({ fifo, depth }) => !fifo || depth === 0);
  }

  /** A key's lane under the current generation. */
  laneOf(endpoint: string, key: string) {
    const { table } = this;
    const id = table && laneIn(currentGeneration(table).rules, endpoint, toSqsId(key));
    const lane = table?.lanes.find((one) => one.id === id);
    if (!lane) throw new Error(`${endpoint} has no lanes in the table`);
    return lane;
  }

  state(aggregate: string, key: string) {
    return stateIn(this.cloud.table.get({ pk: PARTITIONS.state + toSqsId(key), sk: aggregate }));
  }

  /** The results in clients' mailboxes. */
  letters() {
    return this.cloud.table.scan(PARTITIONS.mailbox).flatMap(lettersIn);
  }

  /** By key, then chain, then sequence. */
  parked(key?: string): Parked[] {
    const records = this.cloud.table.scan(PARTITIONS.parked).map((item) => fromItem(PARKED, item).value);
    return records.filter(({ group }) => key === undefined || group === toSqsId(key));
  }
}
