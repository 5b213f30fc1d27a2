import { PARTITIONS } from '../../protocol/partitions';
import { isTransient } from '../async/retry';
import type { Item, ItemKey, Query, Store } from '../ports';

/**
 * What leadership, lane ownership and shifts rest on. DynamoDB throttles a whole physical partition, which any two
 * keys of a table may share, so only a table of their own keeps these items safe from a hot aggregate.
 */
export const CONTROL_PARTITIONS = ['lease', 'table', 'request', 'seat'] as const;

const CONTROL_KEYS: ReadonlySet<string> = new Set(CONTROL_PARTITIONS.map((name) => PARTITIONS[name]));

export const isControlPartition = (pk: string) => CONTROL_KEYS.has(pk.slice(0, pk.indexOf('#') + 1) || pk);

/** A context is named after its main table, and its control table after the context. */
export const controlTableName = (context: string) => `${context}-control`;

const SEALED_REV = 'moved ';
const SEALED_DATA = '{"v":2,"moved":';

const isSealed = (item: Item | undefined): item is Item => item?.rev.startsWith(SEALED_REV) ?? false;
const seal = (item: Item): Item => ({ ...item, rev: SEALED_REV + item.rev, data: `${SEALED_DATA}${item.data}}` });

/** What an item of the main table holds, whether it is sealed or not. */
export function unseal(item: Item): Item {
  if (!item.rev.startsWith(SEALED_REV)) return item;
  return { ...item, rev: item.rev.slice(SEALED_REV.length), data: item.data.slice(SEALED_DATA.length, -1) };
}

/** Joins a context's two tables into one store, by sending each call where its partition lives. */
export function joinTables(main: Store, control: Store): Store {
  const controlItems = new ControlItems(main, control);
  const storeOf = (pk: string) => (isControlPartition(pk) ? controlItems : main);
  return {
    get: (key) => storeOf(key.pk).get(key),
    put: (item, ifRev) => storeOf(item.pk).put(item, ifRev),
    delete: (key, ifRev) => storeOf(key.pk).delete(key, ifRev),
    query: (pk, query) => storeOf(pk).query(pk, query),
    scan: (scan) => main.scan(scan),
  };
}

/**
 * The lease, the routing table and the seats begin in the main table, which is the only one that release 0.1 knows.
 * While they are there, old and new routers contend for the very same lease, and old nodes read the same routing table.
 *
 * The leader stores the routing table in format 2 once no old node is left. That write moves the routing table, and a
 * process that has seen it moved also moves each other item when it next writes it. A move has two steps:
 *
 * 1. The write goes to the main table, under its usual condition, but sealed: in a format that old code refuses to
 *    read, and with a revision that is never shown to a caller. So no conditional write can ever replace a sealed item.
 * 2. The sealed item is copied to the control table, if there is none yet. Any writer may repeat this step.
 *
 * An item therefore has exactly one revision that a write can succeed over: the main table's until the seal, and the
 * control table's after the copy. Between the two steps, readers get the sealed value and writers finish the move
 * first. Callers see one item with one history, so whatever held for a lease in one table holds through the move,
 * wherever a process crashes or a call lands late.
 *
 * Requests are never rewritten, so they do not move. The leader looks for them in both tables.
 */
class ControlItems implements Omit<Store, 'scan'> {
  /** Where each item was last found. This only saves calls: an entry that is out of date changes no outcome. */
  private readonly places = new Map<string, 'main' | 'control'>();
  private tableHasMoved = false;

  constructor(
    private readonly main: Store,
    private readonly control: Store,
  ) {}

  async get(key: ItemKey): Promise<Item | undefined> {
    if (this.places.get(idOf(key)) !== 'main') {
      // A stack that has not been upgraded has no control table, and grants none.
      const moved = await this.getMoved(key).catch((error: unknown) => {
        if (isTransient(error)) throw error;
      });
      if (moved) return moved;
    }
    const item = await this.main.get(key);
    if (!isSealed(item)) {
      this.places.set(idOf(key), 'main');
      return item;
    }
    return (await this.getMoved(key)) ?? unseal(item);
  }

  async put(item: Item, ifRev?: string | null): Promise<boolean> {
    if (item.pk === PARTITIONS.request) {
      // An old leader looks in the main table alone, and can lead only while the routing table is there.
      return (this.places.get(PARTITIONS.table) === 'main' ? this.main : this.control).put(item, ifRev);
    }
    if (ifRev === undefined) throw new Error(`a write of "${item.pk}" needs a condition, or it could undo a move`);
    if (ifRev !== null && this.places.get(idOf(item)) === 'control') return this.control.put(item, ifRev);

    const moves = this.tableHasMoved || (item.pk === PARTITIONS.table && formatOf(item) > 1);
    if (await this.main.put(moves ? seal(item) : item, ifRev)) {
      if (moves) await this.copy(item);
      return true;
    }
    const found = await this.main.get(item);
    if (ifRev === null || !isSealed(found)) return false;
    await this.copy(unseal(found));
    return this.control.put(item, ifRev);
  }

  /** Only requests are deleted. An item that moves could be brought back by a late copy, and would then have two histories. */
  async delete(key: ItemKey, ifRev?: string): Promise<boolean> {
    if (key.pk !== PARTITIONS.request) throw new Error(`"${key.pk}" cannot be deleted, since a move could undo that`);
    if (ifRev !== undefined) throw new Error(`a delete of "${key.pk}" cannot have a condition, as it spans two tables`);
    await Promise.all([this.main.delete(key), this.control.delete(key)]);
    return true;
  }

  async query(pk: string, query: Query = {}): Promise<Page> {
    const fromMain = this.main.query(pk, query).catch((error: unknown): Page => {
      // The leader asks again in a moment. Until then, a throttled main table must not hide the control table's requests.
      if (pk === PARTITIONS.request && isTransient(error)) return { items: [] };
      throw error;
    });
    return mergePages(await Promise.all([fromMain, this.control.query(pk, query)]), query);
  }

  private async getMoved(key: ItemKey): Promise<Item | undefined> {
    const item = await this.control.get(key);
    if (item) this.noteMoved(key);
    return item;
  }

  private async copy(item: Item): Promise<void> {
    await this.control.put(item, null);
    this.noteMoved(item);
  }

  private noteMoved(key: ItemKey): void {
    this.places.set(idOf(key), 'control');
    this.tableHasMoved ||= key.pk === PARTITIONS.table;
  }
}

type Page = Awaited<ReturnType<Store['query']>>;

/** The lease and the routing table are alone in their partitions. */
const idOf = ({ pk, sk }: ItemKey) => (pk.startsWith(PARTITIONS.seat) ? `${pk} ${sk}` : pk);

const formatOf = ({ data }: Item) => (JSON.parse(data) as { v: number }).v;

/** Ends where the first of the pages ends, so that the next query skips nothing. A later page's item wins. */
function mergePages(pages: readonly Page[], { descending }: Query): Page {
  const order = (a: string, b: string) => Buffer.compare(Buffer.from(a), Buffer.from(b)) * (descending ? -1 : 1);
  const [next] = pages.flatMap((page) => page.next ?? []).sort(order);
  const bySortKey = new Map(pages.flatMap((page) => page.items.map((item) => [item.sk, unseal(item)] as const)));
  const items = [...bySortKey.values()].filter(({ sk }) => next === undefined || order(sk, next) <= 0);
  return { items: items.sort((a, b) => order(a.sk, b.sk)), next };
}
