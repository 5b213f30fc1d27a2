import { Ingress } from '../messaging/ingress';
import { idOf } from '../parking/chain';
import { isCommitting, mayRepeatAppliedCopy } from '../parking/discard-record';
import { retryRecords } from '../parking/retry';
import { messageOf, saveParked } from '../parking/store';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import type { Actor } from '../protocol/audit';
import { lazyBody, typeOf } from '../protocol/entry';
import { digest } from '../protocol/json';
import { AWS_LIMITS } from '../protocol/limits';
import { messageBytes } from '../protocol/message';
import { checkText } from '../protocol/outgoing';
import type { Parked } from '../protocol/parked';
import { isRefused, refuse } from '../protocol/refusal';
import type { RoutingTable } from '../protocol/routing-table';
import { requireTable } from '../routing/table-store';
import { writeAudit } from './audit';
import { proofOfOwnRun, settledCommits, withoutSuperseded } from './discard';
import { failureOf, selectOne, selectParked, type Failure, type Selection } from './failures';
import type { Outcome } from './refusals';

const PROGRESS_EVERY = 100;

export interface Corrected extends Failure {
  /** It may have taken effect with its old body, as a discard would say. The new one does not replace what that did. */
  readonly mayHaveApplied?: true;
}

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

/** Changes with the body, so that a correction can be made on condition of the body that the operator has read. */
export const bodyRevision = (raw: string) => digest(raw);

/** Replaces the body of the one record that is selected, and keeps the original in the audit. */
export async function correctBody(
  ports: Ports,
  actor: Actor,
  selection: Selection,
  raw: string,
  ifRevision?: string,
): Promise<Outcome<Corrected>> {
  const stored = await selectOne(ports, selection);
  if (isRefused(stored)) return stored;
  const { value: table } = await requireTable(ports);
  if (await isCommitting({ ports, table }, stored.value)) return refuse({ code: 'changed-meanwhile' });
  const original = await messageOf(ports, stored.value);
  if (ifRevision !== undefined && ifRevision !== bodyRevision(original.raw))
    return refuse({ code: 'changed-meanwhile' });
  if (messageBytes({ ...original, body: checkText('the body', raw) }) > AWS_LIMITS.queueMessageBytes) {
    return refuse({ code: 'message-too-large', limitBytes: AWS_LIMITS.queueMessageBytes });
  }
  const whole = { ...stored.value, message: original };
  const commits = await settledCommits(ports, new Ingress(ports, table.deployment), table)(whole);
  const proofs = await commits.prove(whole);
  if (proofOfOwnRun(table, whole, await withoutSuperseded(ports, table, proofs)))
    return refuse({ code: 'already-applied' });
  await writeAudit(ports, actor, 'correct', { id: idOf(stored.value) }, original);
  const scheduledRaw = original.tick?.repeat && (original.scheduledRaw ?? original.raw);
  // A message with no type may get one from its new body.
  const message = { ...original, raw, scheduledRaw, type: original.type || typeOf({}, lazyBody(raw)) };
  const saved = await saveParked(ports, { ...stored.value, payload: undefined, message }, stored);
  if (!saved) return refuse({ code: 'changed-meanwhile' });
  const isInDoubt = Object.keys(proofs).length > 0 || (await mayRepeatAppliedCopy({ ports, table }, whole));
  return { ...failureOf(saved.value), mayHaveApplied: isInDoubt || undefined };
}
