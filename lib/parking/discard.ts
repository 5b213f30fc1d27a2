import { Ingress } from '../messaging/ingress';
import { reviseResult } from '../messaging/results';
import { eachAtOnce } from '../platform/async/locks';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { Pace, withPacedPuts } from '../platform/store/pace';
import { unlessMissing } from '../platform/store/payloads';
import { own } from '../protocol/json';
import type { Message } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import { forCopy, isFinal, type StoredResult } from '../protocol/results';
import type { RoutingTable } from '../protocol/routing-table';
import { requireTable } from '../routing/table-store';
import { addressOf, isLoose, runnerOf } from './chain';
import { ParkedCopies } from './copies';
import { markDiscarded, markSendDropped } from './discard-marks';
import { readRedirects, redirectChain } from './redirect-store';
import { sameChain } from './retry';
import { deleteParked, messageOf, readParked, saveParked, unitsOf, unitsToRun } from './store';
import { isUnsought, keptForNode } from './unread-stores';
import { wakeDueChains } from './wakes';

const AT_ONCE = 16;

export interface EarlierCommit {
  /** How the command ended, unless the state no longer says. */
  readonly result?: StoredResult;
}

/** What the records of one key share while they are discarded. */
interface DiscardedKey {
  readonly group: string;
  readonly parkedCopies: ParkedCopies;
  finishIfApplied(record: Parked): Promise<EarlierCommit | undefined>;
}

export interface DiscardHooks {
  /** Runs before a record is deleted. If it fails, the record stays. */
  beforeDelete(record: Parked, message: Message): Promise<void>;
  /**
   * Is called for each key. What it returns runs once a record of that key is out of the nodes' reach. If stored state
   * shows that a command with the record's id was applied, that finishes what the commit left undone.
   */
  beginKey(ingress: Ingress): (record: Parked) => Promise<EarlierCommit | undefined>;
  /** Gets the number of records that have been discarded so far. */
  onProgress?(count: number): void;
}

export interface DiscardSummary {
  /** They will not run again. */
  readonly discarded: number;
  /** Of those, the ones that had been applied already, that a node had begun and may have committed, or possible copies. */
  readonly mayHaveApplied: number;
  /** Left alone, since a retry got to them first. */
  readonly tooLate: number;
  /** Of the discarded ones, those that stay listed until a node has sent what they may have committed to a store of the user's own. */
  readonly awaitingNode?: number;
}

/**
 * Deletes parked records, and wakes whatever waited behind them. The records must come in the order of `listParked`.
 *
 * A node claims a retried record before it commits the command, and this claims it before deleting it, each on
 * condition of its revision. So only one of the two wins. A conditional delete would not do: it also succeeds where a
 * node has run the command and removed the record.
 */
export async function discardRecords(
  unpaced: Ports,
  records: AsyncIterable<Stored<Parked>>,
  hooks: DiscardHooks,
): Promise<DiscardSummary> {
  const pace = new Pace(unpaced.clock);
  const ports = withPacedPuts(unpaced, PARTITIONS.parked, pace);
  const [{ value: table }, redirects] = await Promise.all([requireTable(ports), readRedirects(ports)]);
  const ingress = new Ingress(ports, table.deployment);
  const beginKey = (group: string): DiscardedKey => ({
    group,
    parkedCopies: new ParkedCopies(ports, group),
    finishIfApplied: hooks.beginKey(ingress),
  });
  const summary = { discarded: 0, mayHaveApplied: 0, tooLate: 0, awaitingNode: 0 };
  const count = (mayHaveApplied?: true) => {
    if (mayHaveApplied) summary.mayHaveApplied++;
    summary.discarded++;
    hooks.onProgress?.(summary.discarded);
  };
  const remove = async ({ parkedCopies, finishIfApplied }: DiscardedKey, stored: Stored<Parked>) => {
    const { value: record } = stored;
    // A stored message is missing if its command has run, which the claim finds out, or if its key has been erased.
    const open = async () => (await messageOf(ports, record).catch(unlessMissing)) ?? record.message;
    const message = isCommitting(table, record) ? undefined : await open();
    // The delete is paid for now, so that it follows its claim at once.
    if (message) await pace.spend(unitsOf(record));
    if (message) await hooks.beforeDelete(record, message);
    // As a failed record of a new round, it is out of reach of nodes and of any retry that is already queued.
    const claimed =
      message && (await saveParked(ports, { ...record, status: 'failed', round: record.round + 1 }, stored));
    if (!claimed) return void summary.tooLate++;
    if (record.isDiscarded) {
      await deleteParked(ports, record);
      return count(true);
    }
    const earlier = await finishIfApplied({ ...record, message });
    const copies = await parkedCopies.of(record);
    // An operator who leaves a copy parked may want that one to run.
    if (--copies.unclaimed <= 0) await markSendDropped(ports, record.group, message);
    await markDiscarded(ports, { ...record, message });
    // A retry that was asked for after the claim may have begun the command before the mark was there to stop it.
    const isUntouched = (await readParked(ports, addressOf(record)))?.rev === claimed.rev;
    const kept = keptForNode(table, { ...claimed.value, message });
    if (!kept) await deleteParked(ports, record);
    // Whoever has changed the record since goes by the mark, and so does not run it either.
    else if (await saveParked(ports, { ...kept, message: record.message }, claimed)) summary.awaitingNode++;
    const isInDoubt = earlier || kept || !isUntouched || isUnsought(table, record);
    const mayHaveApplied =
      isInDoubt || record.mayHaveCommitted || record.wasPossibleCopy || record.wasForwarded ? true : undefined;
    copies.mayHaveApplied ??= mayHaveApplied;
    // A command that was only sent gets a result too, in case its sender repeats it as a request that SQS drops.
    if (!message.event && (--copies.count <= 0 || earlier)) {
      const discarded = { status: 'discarded', mayHaveApplied: copies.mayHaveApplied, type: message.type } as const;
      const result = earlier?.result ?? discarded;
      await reviseResult(ports, message, async (stored) =>
        result.status !== 'unknown' && isFinal(result)
          ? result
          : forCopy(result, await parkedCopies.lastGone(record, stored)),
      );
    }
    count(mayHaveApplied);
  };
  const removeHead = async (key: DiscardedKey, head: Stored<Parked>) => {
    const { group, chain, status } = head.value;
    // The records behind a failed one run as soon as it is gone. They may still name the destination of an earlier
    // retry, so the redirects that are in force now are applied to them first.
    const holds = status === 'failed' && !isLoose(chain);
    const { units = 0 } = holds ? await redirectChain(ports, redirects, head.value, head.rev) : {};
    // Nodes will write for each of them too.
    if (holds) await pace.spend(Math.max(0, units - unitsToRun(head.value)));
    await remove(key, head);
    if (!isLoose(chain) || summary.awaitingNode > 0)
      await wakeDueChains(ports, ingress, table.successions, group, chain);
  };

  // The first record of each chain is deleted last. It holds the others back, and they could otherwise start to run
  // before they have been discarded.
  async function* steps(): AsyncGenerator<() => Promise<unknown>> {
    let chain: { readonly key: DiscardedKey; readonly head: Stored<Parked>; rest: Promise<unknown> } | undefined;
    const lastStep =
      ({ key, head, rest }: NonNullable<typeof chain>) =>
      () =>
        rest.then(() => removeHead(key, head));
    for await (const stored of records) {
      const current = chain;
      if (current && sameChain(stored.value, current.head.value)) {
        yield () => (current.rest = Promise.all([current.rest, remove(current.key, stored)]).then(() => undefined));
        continue;
      }
      if (current) yield lastStep(current);
      const { group } = stored.value;
      chain = {
        key: current?.key.group === group ? current.key : beginKey(group),
        head: stored,
        rest: Promise.resolve(),
      };
    }
    if (chain) yield lastStep(chain);
  }
  await eachAtOnce(steps(), AT_ONCE, (step) => step());
  return { ...summary, awaitingNode: summary.awaitingNode || undefined };
}

/**
 * Whether a live endpoint has claimed the record, or a router has. One that has failed again, or has no node, would never
 * finish.
 */
function isCommitting({ abilities }: RoutingTable, record: Parked): boolean {
  if (record.isDiscarded) return false;
  const isClaimed = record.mayHaveCommitted === true && record.status === 'retrying';
  return isClaimed && (isLoose(record.chain) || own(abilities, runnerOf(record)) !== undefined);
}
