import { Ingress } from '../messaging/ingress';
import { eachAtOnce } from '../platform/async/locks';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { Pace, withPacedPuts } from '../platform/store/pace';
import type { Message } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import { isAfter } from '../protocol/position';
import type { RoutingTable } from '../protocol/routing-table';
import { requireTable } from '../routing/table-store';
import { isLoose } from './chain';
import { ParkedCopies } from './copies';
import { discardRecord, type DiscardedKey } from './discard-record';
import { readRedirects, redirectChain } from './redirect-store';
import { sameChain } from './retry';
import { unitsOf, unitsToRun } from './store';
import { wakeDueChains } from './wakes';

const AT_ONCE = 16;

export interface DiscardHooks {
  /** Runs before a record is deleted. If it fails, the record stays. */
  beforeDelete(record: Parked, message: Message): Promise<void>;
  /**
   * Is called for each key. What it returns runs once a record of that key is out of the nodes' reach. If stored state
   * shows that a command with the record's id was applied, that finishes what the commit left undone.
   */
  beginKey(ingress: Ingress, table: RoutingTable): DiscardedKey['finishIfApplied'];
  /** No record is kept for a node, so what a command may have committed to a store of the user's own is never sent. */
  readonly dropsSends?: boolean;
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

/** The key whose records are being listed. */
interface KeyInHand {
  readonly group: string;
  readonly key: DiscardedKey;
  /** The first selected record of each of its chains. */
  readonly heads: Stored<Parked>[];
  /** Resolves once its other records so far are gone. */
  rest?: Promise<unknown>;
}

/** Deletes parked records, and wakes whatever waited behind them. The records must come in the order of `listParked`. */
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
    ...{ ports, table, redirects, dropsSends: hooks.dropsSends },
    parkedCopies: new ParkedCopies(ports, group),
    finishIfApplied: hooks.beginKey(ingress, table),
    async beforeClaim(record, message) {
      // The delete is paid for now, so that it follows its claim at once.
      await pace.spend(unitsOf(record));
      await hooks.beforeDelete(record, message);
    },
  });
  const summary = { discarded: 0, mayHaveApplied: 0, tooLate: 0, awaitingNode: 0 };
  const remove = async (key: DiscardedKey, stored: Stored<Parked>) => {
    const outcome = await discardRecord(key, stored);
    if (!outcome) return void summary.tooLate++;
    if (outcome.mayHaveApplied) summary.mayHaveApplied++;
    if (outcome.isKept) summary.awaitingNode++;
    summary.discarded++;
    hooks.onProgress?.(summary.discarded);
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

  // A chain's first record holds the others back, and after a move also later ones at another endpoint. They could start to run
  // before they have been discarded, so a key's first records go last, and the earliest of those last of all.
  const removeHeads = async ({ key, heads, rest }: KeyInHand) => {
    await rest;
    for (const head of heads.toSorted((one, other) => (isAfter(one.value.message, other.value.message) ? -1 : 1)))
      await removeHead(key, head);
  };
  async function* steps(): AsyncGenerator<() => Promise<unknown>> {
    let inHand: KeyInHand | undefined;
    for await (const stored of records) {
      const { group } = stored.value;
      const last = inHand;
      if (last && last.group !== group) yield () => removeHeads(last);
      const current: KeyInHand = (inHand = last?.group === group ? last : { group, key: beginKey(group), heads: [] });
      if (!sameChain(stored.value, current.heads.at(-1)?.value)) current.heads.push(stored);
      else yield () => (current.rest = Promise.all([current.rest, remove(current.key, stored)]).then(() => undefined));
    }
    const last = inHand;
    if (last) yield () => removeHeads(last);
  }
  await eachAtOnce(steps(), AT_ONCE, (step) => step());
  return { ...summary, awaitingNode: summary.awaitingNode || undefined };
}
