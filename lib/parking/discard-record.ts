// The discard of one record. Any step can be the last, since the operator's process can die, so the record goes only at the end.
// A second discard then repeats the steps, each of which can be done twice.
import { reviseResult } from '../messaging/results';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { unlessMissing } from '../platform/store/payloads';
import { own } from '../protocol/json';
import type { Message } from '../protocol/message';
import type { Parked, Redirect } from '../protocol/parked';
import { isAfter } from '../protocol/position';
import { forCopy, isFinal, showsApplied, type StoredResult } from '../protocol/results';
import type { RoutingTable } from '../protocol/routing-table';
import { idWindowMsAt } from '../routing/aggregates';
import { addressOf, endpointOf, isLoose, runnerOf } from './chain';
import { claimCopy, hasCopyUpstream, type Copies, type ParkedCopies } from './copies';
import { markDiscarded, markSendDropped } from './discard-marks';
import { isShownToBeNew, mayBeInOwnStore, mayHaveTakenEffect } from './doubts';
import { deleteParked, discardedResult, messageOf, readChain, readParked, saveParked } from './store';
import { keptForNode } from './unread-stores';

export interface EarlierCommit {
  /** How the command ended, unless the state no longer says. */
  readonly result?: StoredResult;
}

/** What the records of one key share while they are discarded. */
export interface DiscardedKey {
  readonly ports: Ports;
  readonly table: RoutingTable;
  readonly redirects: readonly Redirect[];
  readonly dropsSends?: boolean;
  readonly parkedCopies: ParkedCopies;
  beforeClaim(record: Parked, message: Message): Promise<void>;
  finishIfApplied(record: Parked): Promise<EarlierCommit | undefined>;
}

/**
 * Returns undefined if a retry has got to the record first. A node claims a retried record before it commits the command, and
 * this claims it before deleting it, each on condition of its revision. So only one of the two wins. A conditional delete would
 * not do: it also succeeds where a node has run the command and removed the record.
 */
export async function discardRecord(
  key: DiscardedKey,
  stored: Stored<Parked>,
): Promise<{ mayHaveApplied: boolean; isKept: boolean } | undefined> {
  const { ports, table, parkedCopies } = key;
  const { value: record } = stored;
  if (await isCommitting(key, record)) return undefined;
  // A stored message is missing if its command has run, which the claim finds out, or if its key has been erased.
  const message = (await messageOf(ports, record).catch(unlessMissing)) ?? record.message;
  const whole = { ...record, message };
  await key.beforeClaim(record, message);
  const copies = await parkedCopies.of(record);
  const kept = key.dropsSends ? undefined : keptForNode(table, key.redirects, whole);
  // As a failed record of a new round, it is out of reach of nodes and of any retry that is already queued.
  const claim = { error: asBeingDiscarded(record), ...kept, status: 'failed', round: record.round + 1 } as const;
  const claimed = await saveParked(ports, { ...record, ...claim }, stored);
  if (!claimed) return undefined;
  const earlier = await key.finishIfApplied(whole);
  // An operator who leaves a copy parked may want that one to run.
  const reruns = hasCopyUpstream(copies, record, table) ? (message.reruns ?? 0) : undefined;
  if (claimCopy(copies, record)) await markSendDropped(ports, record.group, message, { reruns });
  await markDiscarded(ports, whole);
  // A retry that was asked for after the claim may have begun the command before the mark was there to stop it.
  const isUntouched = (await readParked(ports, addressOf(record)))?.rev === claimed.rev;
  const isInDoubt = Boolean(earlier ?? kept) || !isUntouched || (await mayRepeatAppliedCopy(key, whole));
  if (isInDoubt) copies.mayHaveApplied = true;
  // A command that was only sent gets a result too, in case its sender repeats it as a request that SQS drops.
  const hasResult = !message.event && (--copies.count <= 0 || earlier !== undefined);
  const wasAnswered = hasResult && (await storeResult(key, whole, copies, earlier));
  // If that write is refused, whoever has changed the record has set it going.
  if (kept) await saveParked(ports, { ...claimed.value, status: 'waiting' }, claimed);
  else if (isUntouched) await deleteParked(ports, record);
  const isKept = kept !== undefined || (!isUntouched && !(await deleteUnlessClaimed(ports, record)));
  return { mayHaveApplied: isInDoubt || wasAnswered, isKept };
}

const BEING_DISCARDED = 'Discarding: a discard has begun, so a retry may not run it; discard it again';

/** What the record says if its discard goes no further. */
function asBeingDiscarded({ error }: Parked): string {
  return error?.startsWith(BEING_DISCARDED) ? error : BEING_DISCARDED + (error ? `. It had failed with ${error}` : '');
}

/**
 * Deletes a record that a retry has set going during its discard. One that a node has claimed stays, since it may be the last thing
 * that would have a commit's outbox sent. The discard's mark keeps it from running again. Returns whether it is gone.
 */
async function deleteUnlessClaimed(ports: Ports, record: Parked): Promise<boolean> {
  for (;;) {
    const current = await readParked(ports, addressOf(record));
    if (current?.value.mayHaveCommitted) return false;
    if (!current || (await deleteParked(ports, current.value, current.rev))) return true;
  }
}

/** Returns whether the result that was stored until now shows a copy of the command as applied. */
async function storeResult(
  { ports, table, parkedCopies }: DiscardedKey,
  record: Parked,
  copies: Copies,
  { result }: EarlierCommit = {},
): Promise<boolean> {
  let wasApplied = false;
  const revise = async (known?: StoredResult) => {
    wasApplied ||= showsApplied(known);
    if (result && result.status !== 'unknown' && isFinal(result)) return result;
    const last = await parkedCopies.lastGone(record, known);
    // `unknown` says that the next endpoint will answer. A later copy may be the very forward that it has parked, so that one decides.
    const yields = result?.status === 'unknown' && isAfter(last, record.message);
    if (result && !yields) return forCopy(result, last);
    const isAnswered = known?.status !== 'parked' && !isAfter(last, known?.only);
    if (yields && (copies.count > 0 || isAnswered)) return undefined;
    return discardedResult(record, last, wasApplied || copies.mayHaveApplied, table);
  };
  await reviseResult(ports, record.message, revise, idWindowMsAt(table, endpointOf(record)));
  return wasApplied;
}

/** Whether the command, or another copy of it, may have taken effect in a way that Laneway's own store does not show. */
export async function mayRepeatAppliedCopy(
  { ports, table }: Pick<DiscardedKey, 'ports' | 'table'>,
  record: Parked,
): Promise<boolean> {
  const { group, chain } = record;
  if (mayHaveTakenEffect(table, record)) return true;
  if (!mayBeInOwnStore(table, record)) return false;
  const [head] = record.soughtAmong === undefined ? [] : await readChain(ports, group, chain, 1);
  return !isShownToBeNew(table, record, head?.value);
}

/**
 * Whether a live endpoint has claimed the record to run it, or a router has. One that has no node would never finish, and nor would one
 * that has failed again. A node claims a whole run of records, and only the first shows that.
 */
export async function isCommitting(
  { ports, table }: Pick<DiscardedKey, 'ports' | 'table'>,
  record: Parked,
): Promise<boolean> {
  const { group, chain, mayHaveCommitted, status, isDiscarded } = record;
  if (!mayHaveCommitted || status !== 'retrying' || isDiscarded) return false;
  if (isLoose(chain)) return true;
  if (own(table.abilities, runnerOf(record)) === undefined) return false;
  const [head] = await readChain(ports, group, chain, 1);
  return head?.value.status !== 'failed';
}
