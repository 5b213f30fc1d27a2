// The server reads a bounded part of the table for each request. These put such steps together.
import type { Page, RetrySummary, Selection, TalliedGroup } from '../../../admin';
import { get } from './calls';
import { untilVisible, useReading, type Load, type Reading, type Timing } from './reading';

export const PAGE_ROWS = 50;

export interface Listing<Row> extends Page<Row> {
  /** False while it is still looking for rows to fill the page. */
  readonly isComplete: boolean;
}

/** One full page of a list, from as many steps as that takes. */
export function useListing<Row>(
  key: readonly unknown[],
  start: string | undefined,
  step: (request: { after?: string; limit: number }, signal: AbortSignal) => Promise<Page<Row>>,
  timing?: Timing,
): Reading<Listing<Row>> {
  const load: Load<Listing<Row>> = async (signal, showSoFar) => {
    for (let listing: Listing<Row> = { rows: [], read: 0, next: start, isComplete: false }; ; await untilVisible()) {
      const page = await step({ after: listing.next, limit: PAGE_ROWS - listing.rows.length }, signal);
      const rows = [...listing.rows, ...page.rows];
      const isComplete = page.next === undefined || rows.length === PAGE_ROWS;
      listing = { rows, read: listing.read + page.read, next: page.next, isComplete };
      if (isComplete) return listing;
      showSoFar?.(listing);
    }
  };
  return useReading([...key, start], load, timing);
}

export interface Totals extends Pick<RetrySummary, 'failed' | 'waiting' | 'destinations' | 'stranded'> {
  /** The largest first. */
  readonly groups: readonly TalliedGroup[];
  readonly lastParkedAt: number;
  readonly read: number;
  readonly isComplete: boolean;
}

/** Counts the selected parked messages by error. With `forRetry`, also by where a retry would run them. */
export function useTally(selection: Selection, options: Timing & { readonly forRetry?: boolean } = {}) {
  const { forRetry, everyMs } = options;
  const load: Load<Totals> = async (signal, showSoFar) => {
    const groups = new Map<string, TalliedGroup>();
    const [destinations, stranded] = [new Map<string, number>(), new Map<string, number>()];
    const sums = { failed: 0, waiting: 0, lastParkedAt: 0 };
    for (let read = 0, after: string | undefined; ; await untilVisible()) {
      const step = await get('tally', { selection, after, forRetry }, signal);
      for (const group of step.rows) {
        const earlier = groups.get(group.id);
        groups.set(group.id, earlier ? { ...earlier, ...added(earlier, group) } : group);
        Object.assign(sums, added(sums, group));
      }
      addCounts(destinations, step.retry?.destinations);
      addCounts(stranded, step.retry?.stranded);
      read += step.read;
      after = step.next;
      const totals: Totals = {
        ...{ ...sums, read, isComplete: after === undefined },
        groups: [...groups.values()].sort((a, b) => b.failed - a.failed || b.waiting - a.waiting),
        destinations: Object.fromEntries(destinations),
        stranded: Object.fromEntries(stranded),
      };
      if (totals.isComplete) return totals;
      showSoFar?.(totals);
    }
  };
  return useReading(['tally', selection, forRetry, everyMs], load, { everyMs });
}

type Counts = Pick<TalliedGroup, 'failed' | 'waiting' | 'lastParkedAt'>;

const added = (one: Counts, other: Counts): Counts => ({
  failed: one.failed + other.failed,
  waiting: one.waiting + other.waiting,
  lastParkedAt: Math.max(one.lastParkedAt, other.lastParkedAt),
});

function addCounts(sums: Map<string, number>, counts: Readonly<Record<string, number>> = {}): void {
  for (const [name, count] of Object.entries(counts)) sums.set(name, (sums.get(name) ?? 0) + count);
}
