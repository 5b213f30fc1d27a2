// A redirect has a parked command run at an endpoint whose aggregate may be another than that of the endpoint that parked it, its
// source. It changes no route, so other copies of the command go to the source, which must know the command's id.
//
// Where it can, whoever knows of the run writes the id into the source's own bookkeeping. It cannot in a store of the user's own, or
// where the source has none. And the id of a command that was forwarded must not stand there, since the command may be on its way to the
// source. Those ids are stored beside the key's marks. Any node that gets the key searches them together with its own ids, since the
// source may have handed the type on.
import type { Ingress } from '../messaging/ingress';
import { awaitCopies, FRESH_MS } from '../parking/discard-marks';
import { readAll, write, type StorePorts } from '../platform/store/items';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { hasForked } from '../protocol/branch';
import { CHECKPOINT, type RedirectedRun } from '../protocol/checkpoint';
import { own } from '../protocol/json';
import { OUTLIVES_COPIES_MS } from '../protocol/lateness';
import type { Message } from '../protocol/message';
import { PARTITIONS } from '../protocol/partitions';
import { sortablePosition } from '../protocol/position';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { endpointsWithAggregates, idWindowMsAt } from '../routing/aggregates';
import { wasMovedUnordered } from '../routing/generations';
import { receives } from '../routing/moves';
import { isSameStore, type Store } from '../routing/same-store';
import { NO_BOOKKEEPING } from '../state/bookkeeping';
import { hasComeSameWay, type Sighting } from '../state/id-copies';
import { idEntries, sightingsIn, type EndedCommand } from '../state/id-entries';
import { probeFor, type Probe } from '../state/id-probe';

const PREFIX = 'ran ';

/**
 * Gives a source the ids of commands that have ended in another store, which must come before their parked records go. `remember`
 * adds ids to an aggregate of Laneway's own store.
 */
export async function tellSource(
  { ports, table, ingress }: { readonly ports: StorePorts; readonly table: RoutingTable; readonly ingress: Ingress },
  { group, chain }: { readonly group: string; readonly chain: string },
  commands: readonly EndedCommand[],
  remember: (aggregate: string, commands: readonly EndedCommand[]) => Promise<unknown>,
): Promise<void> {
  const store = own(table.stores ?? {}, chain);
  const writable = store && !store.isOwn ? commands.filter(({ remembered }) => remembered.ending !== 'forwarded') : [];
  if (store && writable.length > 0) await remember(store.name, writable);
  const apart = commands.filter((command) => !writable.includes(command));
  if (apart.length === 0) return;
  const record = ({ message, remembered }: EndedCommand) => {
    const key = { pk: PARTITIONS.note + group, sk: `${PREFIX}${sortablePosition(message)} ${chain}` };
    const ids = idEntries(message, probeFor(message, NO_BOOKKEEPING), remembered);
    const forwards = remembered.ending === 'forwarded' ? (message.forwards ?? 0) : undefined;
    const type = hasForked(message.hops) ? undefined : message.type;
    const redirectedRun = {
      source: chain,
      store: store && { name: store.name, isOwn: store.isOwn },
      type,
      ids,
      forwards,
      forwarder: forwards === undefined ? undefined : remembered.forwarder,
    };
    return write(ports, CHECKPOINT, key, { redirectedRun }, { keepMs: OUTLIVES_COPIES_MS });
  };
  await Promise.all(apart.map(record));
  // A sender's repeat bears no sign of being one. A copy that counts and comes later than this has been on its way for long, which is a sign.
  await awaitCopies(ports, group, 'repeat', idWindowMsAt(table, chain) + FRESH_MS);
  // Only the source, and those that wait for its records, read the key's marks once those are gone. A wake has any other do so.
  const { rules } = currentGeneration(table);
  const types = [...new Set(apart.map(({ message }) => message.type))].filter((type) => wasMovedUnordered(table, type));
  for (const endpoint of endpointsWithAggregates(table))
    if (endpoint !== chain && types.some((type) => receives(rules, endpoint, type)))
      await ingress.signal(group, { kind: 'wake', endpoint, chain });
}

/** The latest first. */
export async function readRedirectedRuns(ports: StorePorts, group: string): Promise<RedirectedRun[]> {
  const runs: RedirectedRun[] = [];
  for await (const { value } of readAll(ports, CHECKPOINT, PARTITIONS.note + group, {
    prefix: PREFIX,
    descending: true,
  }))
    if (value.redirectedRun) runs.push(value.redirectedRun);
  return runs;
}

/** A node, with the bookkeeping that it has loaded. */
interface Reader {
  readonly endpoint: string;
  readonly store: Store;
  readonly book: Bookkeeping;
}

export type Routed = Pick<Message, 'type' | 'forwards' | 'hops'>;

/** Those that may be of a copy of a message. Of two runs of one command the first stands last, since that is the one that counts. */
export function sightingsAmong(
  runs: readonly RedirectedRun[],
  { endpoint, store, book }: Reader,
  { type, forwards = 0, hops }: Routed,
  probe: Probe,
): Sighting[] {
  return runs.flatMap((run) => {
    // What the run has forwarded has come by more forwards than the command that ran.
    if (forwards > (run.forwards ?? Infinity)) return [];
    const seen = sightingsIn(run.ids, { ...probe, passes: 0 }).map((one) => ({
      ...one,
      remembered: { ...one.remembered, forwarder: run.forwarder },
    }));
    if (seen.length === 0 || run.source === endpoint || isSameStore(store, book, run.store, run.source)) return seen;
    // Any other endpoint is owed a command that has forked, and an event for another subscription.
    return run.type === type && !hasForked(hops) ? seen.filter(hasComeSameWay) : [];
  });
}
