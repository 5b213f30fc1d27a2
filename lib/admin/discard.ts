import { tellSource } from '../lanes/redirected-runs';
import type { Ingress } from '../messaging/ingress';
import { committersOf, idOf, runnerOf } from '../parking/chain';
import { discardRecords, type DiscardSummary } from '../parking/discard';
import { mayHaveCommittedAt } from '../parking/unread-stores';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import { own } from '../protocol/json';
import type { Proof } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { EarlierCommits } from '../router/earlier-commits';
import { receives } from '../routing/moves';
import type { Remembered } from '../state/id-copies';
import { withRemembered } from '../state/id-entries';
import { readImports, supersededBy } from '../state/moved-books';
import { rewriteAggregate, rewriteAggregates } from '../state/rewrite';
import { readBookkeepings } from '../state/store';
import { openAudit } from './audit';
import { selectParked, type Selection } from './failures';
import { skipTick } from './timers';

export interface DiscardOptions {
  /** Gives up the sends that a command may have committed to a store of your own, so that no record waits for a node. */
  readonly dropSends?: boolean;
  /** Gets the number of records that have been discarded so far. */
  onProgress?(count: number): void;
}

/** Deletes the selected records, keeping their bodies in the audit, and lets what waited behind them run. */
export function discard(
  ports: Ports,
  actor: Actor,
  selection: Selection,
  { dropSends, onProgress }: DiscardOptions = {},
): Promise<DiscardSummary> {
  const audit = openAudit(ports, actor);
  return discardRecords(ports, selectParked(ports, selection), {
    beforeDelete: (record, message) => audit('discard', { id: idOf(record), error: record.error }, message),
    beginKey(ingress, table) {
      const commitsFor = settledCommits(ports, ingress, table);
      return async (record) => {
        await skipTick(ports, record, ingress);
        const commits = await commitsFor(record);
        const all = await commits.prove(record);
        const proofs = await withoutSuperseded(ports, table, record, all);
        await tellOfRedirectedRun({ ports, table, ingress }, record, proofs);
        // Nothing shows for sure that a state is no longer in use, so any proof leaves a doubt.
        return (await commits.outcomeOf(record, proofs)) ?? (Object.keys(all).length > 0 ? {} : undefined);
      };
    },
    dropsSends: dropSends,
    onProgress,
  });
}

/** Where a redirect has had a command applied, its repeats still go to the endpoint that has parked it, which must know its id. */
async function tellOfRedirectedRun(
  context: { ports: Ports; table: RoutingTable; ingress: Ingress },
  record: Parked,
  proofs: Record<string, Proof>,
): Promise<void> {
  const [{ ports, table }, { chain, message }] = [context, record];
  const storeAt = (endpoint: string) => own(table.stores ?? {}, endpoint);
  const proofAt = (endpoint: string) => {
    const store = storeAt(endpoint);
    return store && !store.isOwn ? own(proofs, store.name) : undefined;
  };
  const destinations = committersOf(record).filter((endpoint) => endpoint !== chain);
  if (destinations.length === 0 || proofAt(chain)) return;
  const asForwarded = async (): Promise<Remembered | undefined> => {
    const endpoint = destinations.find(proofAt);
    const proof = endpoint && proofAt(endpoint);
    if (!proof) return undefined;
    const book = (await readBookkeepings(ports, record.group)).get(storeAt(endpoint)?.name ?? '');
    return { ...proof, forwarder: { endpoint, name: book?.name ?? '' } };
  };
  const remembered = proofOfOwnRun(table, record, proofs) ?? (await asForwarded());
  if (!remembered) return;
  await tellSource(context, record, [{ message, remembered }], (name, commands) =>
    rewriteAggregate(ports, message.key, name, ({ state, book }) => ({ state, book: withRemembered(book, commands) })),
  );
}

/**
 * The proofs of the aggregates whose state is still in use. What one had before its export, its heir shows too. An heir that the
 * command would not come to may have had only a rehearsal.
 */
export async function withoutSuperseded(
  ports: Ports,
  table: RoutingTable,
  record: Parked,
  proofs: Record<string, Proof>,
): Promise<Record<string, Proof>> {
  if (Object.keys(proofs).length === 0) return proofs;
  const { rules } = currentGeneration(table);
  const onItsWay = Object.entries(table.stores ?? {}).filter(
    ([endpoint]) => endpoint === runnerOf(record) || receives(rules, endpoint, record.message.type),
  );
  const superseded = supersededBy(await readImports(ports), Object.fromEntries(onItsWay));
  return Object.fromEntries(Object.entries(proofs).filter(([name]) => !superseded.has(name)));
}

/** The proof that a record's command has been applied where the record has been. Another aggregate may have had another branch of a fork. */
export function proofOfOwnRun(table: RoutingTable, record: Parked, proofs: Record<string, Proof>): Proof | undefined {
  const places = [record.chain, runnerOf(record), ...mayHaveCommittedAt(record)];
  const names = places.map((endpoint) => own(table.stores ?? {}, endpoint)?.name);
  // A node that has parked it as a possible copy has seen its commits elsewhere, and found that they do not settle it.
  const isOwn = ([name, { ending, isFinished }]: [string, Proof]) =>
    ending !== 'forwarded' && (names.includes(name) || (isFinished === true && !record.wasPossibleCopy));
  return Object.entries(proofs).find(isOwn)?.[1];
}

/**
 * What Laneway's own store shows of one key's records. A commit may still be on its way from a node that is frozen or dead, and
 * nobody would send its outbox if it landed after the discard. So where one may be, the state is first stored again as it is.
 */
export function settledCommits(ports: Ports, ingress: Ingress, table: RoutingTable) {
  const byAggregates = new Map<string, Promise<EarlierCommits>>();
  return (record: Parked): Promise<EarlierCommits> => {
    const names = mayHaveCommittedAt(record).flatMap((endpoint) => {
      const store = own(table.stores ?? {}, endpoint);
      return store && !store.isOwn ? store.name : [];
    });
    const settle = async () => {
      if (names.length > 0) await rewriteAggregates(ports, record.group, names, (base) => base);
      return new EarlierCommits(ports, ingress, table);
    };
    const commits = byAggregates.get(names.join()) ?? settle();
    byAggregates.set(names.join(), commits);
    return commits;
  };
}
