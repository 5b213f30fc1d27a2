import { retryRecords } from '../parking/retry';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import type { Actor } from '../protocol/audit';
import type { Parked } from '../protocol/parked';
import type { RoutingTable } from '../protocol/routing-table';
import { requireTable } from '../routing/table-store';
import { writeAudit } from './audit';
import { selectParked, type Selection } from './failures';

const PROGRESS_EVERY = 100;

export interface RetrySummary {
  /** Failed records that are retried. */
  readonly failed: number;
  /** Records that wait behind others, and run when those have. */
  readonly waiting: number;
  /** How many will run at each endpoint. Those that go through the router again count under "(routed afresh)". */
  readonly destinations: Readonly<Record<string, number>>;
  /** By endpoint, the records that are left alone because that endpoint is gone and no redirect names another. */
  readonly stranded: Readonly<Record<string, number>>;
}

export interface RetryOptions {
  /** Counts, and changes nothing. */
  readonly dryRun?: boolean;
  /** Hears of the records that have been listed so far. None is handed over until all are. */
  onProgress?(soFar: RetrySummary): void;
}

/** Hands the selected records to the redrive function. Resolves once they are queued, not once they have run. */
export async function retry(
  ports: Ports,
  actor: Actor,
  selection: Selection,
  options: RetryOptions = {},
): Promise<RetrySummary> {
  const { value: table } = await requireTable(ports);
  if (!options.dryRun) await writeAudit(ports, actor, 'retry', selection);
  return retryAndCount(ports, table, selectParked(ports, selection), options);
}

export async function retryAndCount(
  ports: Ports,
  table: RoutingTable,
  records: AsyncIterable<Stored<Parked>>,
  options: RetryOptions,
): Promise<RetrySummary> {
  const totals = { failed: 0, waiting: 0 };
  const [destinations, stranded] = [new Map<string, number>(), new Map<string, number>()];
  const count = (counts: Map<string, number>, name: string) => void counts.set(name, (counts.get(name) ?? 0) + 1);
  const summary = () => ({
    ...totals,
    destinations: Object.fromEntries(destinations),
    stranded: Object.fromEntries(stranded),
  });

  await retryRecords(ports, table, records, {
    dryRun: options.dryRun,
    onRecord({ status }, target) {
      if (target.kind === 'stranded') return count(stranded, target.endpoint);
      count(destinations, target.kind === 'router' ? '(routed afresh)' : target.endpoint);
      totals[status === 'waiting' ? 'waiting' : 'failed']++;
      if ((totals.failed + totals.waiting) % PROGRESS_EVERY === 1) options.onProgress?.(summary());
    },
  });
  return summary();
}
