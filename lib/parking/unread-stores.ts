// What a discard does where it cannot read the state, since that is in a store of the user's own.
//
// A command can commit just before its node dies, and be parked with its sends still to go out. Its record is then the last
// thing that would have them sent. So such a record is not deleted, but kept as discarded. It takes its turn as any other does,
// and the node that has it loads the state and sends the outbox, but calls no handler. If the state cannot be loaded the record
// fails again. Only an operator who says so gives the sends up.
import { own } from '../protocol/json';
import type { Parked, Redirect } from '../protocol/parked';
import type { RoutingTable } from '../protocol/routing-table';
import { typeMatches } from '../routing/rules';
import { endpointOf, isLoose } from './chain';
import { redirectFor } from './redirects';

const WHY_KEPT = 'Discarded: it will not run, and waits for a node to send what it may have committed';

/** The endpoints at which a node may have committed the record's message, without having sent its outbox. */
export function mayHaveCommittedAt({ message, mayHaveCommitted, claimedBy, chain }: Parked): string[] {
  const strayedFrom = message.strayedFrom?.map(({ endpoint }) => endpoint) ?? [];
  return mayHaveCommitted && !isLoose(chain) ? [claimedBy ?? chain, ...strayedFrom] : strayedFrom;
}

/** What to keep of a discarded record, if only a node can tell whether it has anything left to send. */
export function keptForNode(
  { stores = {}, successions, abilities }: RoutingTable,
  redirects: readonly Redirect[],
  record: Parked,
): Pick<Parked, 'isDiscarded' | 'destination' | 'error' | 'stack'> | undefined {
  const place = mayHaveCommittedAt(record).find((endpoint) => own(stores, endpoint)?.isOwn);
  if (place === undefined) return undefined;
  // An endpoint that has taken over the type, and has the same store, may be the only one with nodes.
  const { type } = record.message;
  const heirs = successions.filter(({ from, types }) => from === place && types.some((one) => typeMatches(one, type)));
  const others = [redirectFor(redirects, place, type) ?? [], heirs].flat().map(({ to }) => to);
  const hasStore = (endpoint: string) => JSON.stringify(own(stores, endpoint)) === JSON.stringify(own(stores, place));
  const runner = [place, ...others].find((endpoint) => hasStore(endpoint) && own(abilities, endpoint)?.length) ?? place;
  return {
    isDiscarded: true,
    destination: runner === record.chain ? undefined : runner,
    error: WHY_KEPT,
    stack: undefined,
  };
}

/** Whether a copy of the record's command can have been applied in such a store. */
export function mayBeInOwnStore({ stores = {} }: RoutingTable, record: Parked): boolean {
  const endpoint = endpointOf(record);
  return endpoint ? own(stores, endpoint)?.isOwn === true : Object.values(stores).some(({ isOwn }) => isOwn);
}

/**
 * Whether a node's search for the record's id still holds. The first record of a chain notes how many ids there are each time
 * that it fails, and while it is failed nothing adds one.
 */
export function isShownToBeNew({ soughtAmong }: Parked, head: Parked | undefined): boolean {
  return soughtAmong !== undefined && head?.status === 'failed' && head.soughtAmong === soughtAmong;
}
