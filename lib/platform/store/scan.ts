import type { Item, ItemKey } from '../ports';
import type { StorePorts } from './items';
import { Pace } from './pace';

/** A scan reads one physical partition after another. Each gives 3,000 read units a second, and nodes need the rest. */
const SCAN_UNITS_PER_SECOND = 1000;

export interface ScanOptions {
  /** @default 1,000, which is 4 MB */
  readonly readUnitsPerSecond?: number;
  /** Gets the read units that have been used so far, after each page. */
  onPage?(readUnits: number): void;
}

/** Reads the whole table, a page at a time, and yields the items whose partition key has one of the prefixes. */
export async function* scanItems(
  { store, clock }: StorePorts,
  prefixes: readonly string[],
  { readUnitsPerSecond = SCAN_UNITS_PER_SECOND, onPage }: ScanOptions = {},
): AsyncGenerator<Item> {
  const pace = new Pace(clock, readUnitsPerSecond);
  let after: ItemKey | undefined;
  let used = 0;
  do {
    const { items, next, readUnits } = await store.scan({ prefixes, after });
    onPage?.((used += readUnits));
    yield* items;
    after = next;
    // A page's cost is known only afterwards, so the next page waits until it has been paid for.
    if (after) await pace.spend(readUnits).then(() => pace.spend(0));
  } while (after);
}
