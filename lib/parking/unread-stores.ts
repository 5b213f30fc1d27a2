// What a discard does where it cannot read the state, since that is in a store of the user's own.
//
// A command can commit just before its node dies, and be parked with its sends still to go out. Its record is then the last
// thing that would have them sent. So such a record is not deleted, but kept as discarded. It takes its turn as any other does,
// and the node that has it loads the state and sends the outbox, but calls no handler. If the state cannot be loaded the record
// fails again. Only an operator who says so gives the sends up.
import type { Bookkeeping } from '../protocol/bookkeeping';
import { own } from '../protocol/json';
import type { Parked, Redirect } from '../protocol/parked';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { storesSince } from '../routing/aggregates';
import { receives } from '../routing/moves';
import { typeMatches } from '../routing/rules';
import { isSameStore, mayBeSameStore } from '../routing/same-store';
import { committersOf, isLoose } from './chain';
import { redirectFor } from './redirects';

const WHY_KEPT = 'Discarded: it will not run again, and waits for a node to send what it may have committed';
export const KEPT_AS_DISCARDED = { isDiscarded: true, error: WHY_KEPT } as const;
const whyStillKept = (endpoint: string) =>
  `${WHY_KEPT}; nothing shows that another endpoint has the store of ${endpoint}, so start a node of that, or discard it with --drop-sends`;

/** The endpoints at which a node may have committed the record's message, without having sent its outbox. */
export function mayHaveCommittedAt(record: Parked): string[] {
  return [...committersOf(record), ...(record.message.strayedFrom?.map(({ endpoint }) => endpoint) ?? [])];
}

/** Those of a record's committers whose stores a node of this endpoint may not see, as after a redirect. It has loaded `book`, which may have been moved from one. */
export function committersElsewhere(
  table: RoutingTable,
  record: Parked,
  endpoint: string,
  book?: Bookkeeping,
): string[] {
  const isMovedHere = (other: string) => {
    const store = own(table.stores ?? {}, other);
    return store?.isOwn && !mayShareStore(table, other, endpoint) && book?.savedIn?.includes(store.name);
  };
  return committersOf(record).filter((other) => hasOtherStore(table, other, endpoint, book) && !isMovedHere(other));
}

/** Whether `other` has a store, and that may not be the one from which a node of this endpoint has loaded `book`. */
function hasOtherStore({ stores = {} }: RoutingTable, other: string, endpoint: string, book?: Bookkeeping): boolean {
  const store = other === endpoint ? undefined : own(stores, other);
  return store !== undefined && !isSameStore(own(stores, endpoint), book, store, other);
}

/** Whether a redirect has had a record run at this endpoint, in a way that the one which has parked it cannot see. */
export function hasRunElsewhere(
  table: RoutingTable,
  { chain }: Pick<Parked, 'chain'>,
  endpoint: string,
  book?: Bookkeeping,
): boolean {
  if (chain === endpoint || isLoose(chain)) return false;
  return own(table.stores ?? {}, chain) === undefined || hasOtherStore(table, chain, endpoint, book);
}

export function mayShareStore({ stores = {} }: RoutingTable, one: string, other: string): boolean {
  return mayBeSameStore(own(stores, one), own(stores, other));
}

/** What to keep of a discarded record, if only a node can tell whether it has anything left to send. */
export function keptForNode(
  table: RoutingTable,
  redirects: readonly Redirect[],
  record: Parked,
  { hasTriedHeir = false } = {},
): Pick<Parked, 'isDiscarded' | 'destination' | 'error' | 'stack'> | undefined {
  const { successions, abilities } = table;
  const hadOwnStore = (endpoint: string) =>
    own(table.stores ?? {}, endpoint)?.isOwn ||
    storesSince(table, endpoint, record.message.sentAt).some(({ isOwn }) => isOwn);
  const place = mayHaveCommittedAt(record).find(hadOwnStore);
  if (place === undefined) return undefined;
  // An endpoint that has taken over the type, and has the same store, may be the only one with nodes.
  const { type } = record.message;
  const heirs = successions.filter(({ from, types }) => from === place && types.some((one) => typeMatches(one, type)));
  const others = [redirectFor(redirects, place, type) ?? [], heirs].flat().map(({ to }) => to);
  const sharers = [place, ...others].filter((endpoint) => mayShareStore(table, endpoint, place));
  // Or the bookkeeping may have been moved to the store of whichever has the type now. Only its node can tell.
  const routed = Object.keys(table.stores ?? {}).filter((one) => receives(currentGeneration(table).rules, one, type));
  const hasNodes = (endpoint: string) => own(abilities, endpoint)?.length;
  const runner = hasTriedHeir ? place : ([...sharers, ...routed].find(hasNodes) ?? place);
  return {
    ...KEPT_AS_DISCARDED,
    ...(hasTriedHeir && { error: whyStillKept(place) }),
    destination: runner === record.chain ? undefined : runner,
    stack: undefined,
  };
}
