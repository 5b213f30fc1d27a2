// Lists for an interface that must answer at once, however much is stored. Each call reads a bounded part.
import type { Ports } from '../platform/ports';
import { itemBytes, Pace } from '../platform/store/pace';
import { AWS_LIMITS } from '../protocol/limits';

/** How many records one call looks through for those that are wanted. */
export const RECORDS_A_STEP = 1000;

export interface PageRequest {
  /** The `next` of the page before. */
  readonly after?: string;
  readonly limit: number;
}

/** A page may be short or empty and still have a `next`. */
export interface Page<Row> {
  readonly rows: readonly Row[];
  readonly next?: string;
  /** How many records were looked through. */
  readonly read: number;
}

/** The first `limit` of the rows that a step has found. If there are more, the next page begins behind the last one. */
export function cutPage<Row>(
  found: readonly Row[],
  limit: number,
  cursorOf: (row: Row) => string,
  step: Omit<Page<Row>, 'rows'>,
): Page<Row> {
  const rows = found.slice(0, limit);
  const last = rows.at(-1);
  return { ...step, rows, next: last && found.length > limit ? cursorOf(last) : step.next };
}

/** Ports whose queries and scans together keep to a third of what one partition gives, since nodes need the rest. */
export function withPacedReads(ports: Ports): Ports {
  const { store, clock } = ports;
  const pace = new Pace(clock, AWS_LIMITS.partitionReadUnits / 3);
  // A read's cost is known only afterwards, so it holds up the reads that follow it.
  const paced = async <Result>(read: () => Promise<Result>, unitsOf: (result: Result) => number) => {
    await pace.spend(0);
    const result = await read();
    void pace.spend(unitsOf(result));
    return result;
  };
  return {
    ...ports,
    store: {
      ...store,
      query: (pk, query) =>
        paced(
          () => store.query(pk, query),
          ({ items }) => items.reduce((sum, item) => sum + itemBytes(item), 0) / AWS_LIMITS.readUnitBytes,
        ),
      scan: (scan) =>
        paced(
          () => store.scan(scan),
          ({ readUnits }) => readUnits,
        ),
    },
  };
}

/** Ports whose queries fail once the signal is aborted, which ends a long count that nobody waits for any longer. */
export function untilAborted(ports: Ports, signal: AbortSignal | undefined): Ports {
  const query: Ports['store']['query'] = async (...request) => {
    signal?.throwIfAborted();
    return ports.store.query(...request);
  };
  return { ...ports, store: { ...ports.store, query } };
}
