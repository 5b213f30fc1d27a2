// A discard finds in Laneway's own store whether a command has been applied there. These are the ways in which it, or another
// copy of it, can have taken effect without that store's showing it. The discard then says that it may have been applied.
import { hasForked } from '../protocol/branch';
import { own } from '../protocol/json';
import type { Parked } from '../protocol/parked';
import type { RoutingTable } from '../protocol/routing-table';
import { wasMovedUnordered } from '../routing/generations';
import { endpointOf, isLoose } from './chain';
import { mayShareStore } from './unread-stores';

export function mayHaveTakenEffect(table: RoutingTable, record: Parked): boolean {
  const { mayHaveCommitted, wasPossibleCopy, wasForwarded, message } = record;
  const { via = [], sent = [], hops } = message;
  // A handler that has forwarded it may have changed its own state, sent something, or forwarded it elsewhere too.
  const hasLeftTraces = via.some(Boolean) || sent.length > 0 || hasForked(hops);
  return [mayHaveCommitted, wasPossibleCopy, wasForwarded, hasLeftTraces, mayHaveUnseenTwin(table, record)].some(
    Boolean,
  );
}

/** Whether another copy may have run where there was no aggregate, or another than today's. */
function mayHaveUnseenTwin(table: RoutingTable, { chain, message, mayHaveSentAt }: Parked): boolean {
  const { stores = {}, deployment } = table;
  const { sentAt, causeSentAt = sentAt, resent, type, via } = message;
  const endpoints = Object.keys(deployment.config.endpoints);
  const showsAll = (endpoint: string) => (own(stores, endpoint)?.since ?? Infinity) <= causeSentAt;
  // After an unordered move the record no longer holds back a repeat, which goes to another endpoint.
  const isUnread = (endpoint: string) => own(stores, endpoint)?.isOwn ?? !own(stores, endpoint);
  if (wasMovedUnordered(table, type) && endpoints.some(isUnread)) return true;
  // A forwarder with no aggregate may have chosen another endpoint for an earlier copy.
  if (via?.includes('') && endpoints.some((other) => other !== chain && own(stores, other)?.isOwn)) return true;
  // A loose record holds nothing, so a router's first copy may still be running beside it, and a handler's may have run anywhere.
  if (isLoose(chain) && resent) return true;
  return mayHaveSentAt !== undefined && !(isLoose(chain) ? endpoints : [chain]).every(showsAll);
}

/** Whether a copy of the record's command can have been applied in a store of the user's own. */
export function mayBeInOwnStore({ stores = {} }: RoutingTable, record: Parked): boolean {
  const endpoint = endpointOf(record);
  return endpoint ? own(stores, endpoint)?.isOwn === true : Object.values(stores).some(({ isOwn }) => isOwn);
}

/**
 * Whether a node's search for the record's id in such a store still holds. The first record of a chain notes how many ids there
 * are each time that it fails, and while it is failed nothing adds one, unless another endpoint shares the store.
 */
export function isShownToBeNew(table: RoutingTable, { soughtAmong, chain }: Parked, head: Parked | undefined): boolean {
  const isShared = Object.keys(table.stores ?? {}).some(
    (other) => other !== chain && mayShareStore(table, other, chain),
  );
  return !isShared && soughtAmong !== undefined && head?.status === 'failed' && head.soughtAmong === soughtAmong;
}
