// What a discard does where it cannot read the state, since that is in a store of the user's own.
//
// A command can commit just before its node dies, and be parked with its sends still to go out. Its record is then the last
// thing that would have them sent. So such a record is not deleted, but kept as discarded. It takes its turn as any other does,
// and the node that has it loads the state and sends the outbox, but calls no handler. If the state cannot be loaded the record
// fails again, and a second discard gives the sends up.
import { own } from '../protocol/json';
import type { Parked } from '../protocol/parked';
import type { RoutingTable } from '../protocol/routing-table';
import { endpointOf, isLoose, runnerOf } from './chain';

const WHY_KEPT =
  'Discarded: it will not run, and waits for a node to send what it may have committed; discard it again to give that up';

/** The endpoints at which a node may have committed the record's message, without having sent its outbox. */
export function mayHaveCommittedAt(record: Parked): string[] {
  const strayedFrom = record.message.strayedFrom?.map(({ endpoint }) => endpoint) ?? [];
  return record.mayHaveCommitted && !isLoose(record.chain)
    ? [runnerOf(record), record.chain, ...strayedFrom]
    : strayedFrom;
}

/** The record to keep in place of a discarded one, if only a node can tell whether it has anything left to send. */
export function keptForNode(
  { ownStores = [], successions, abilities }: RoutingTable,
  record: Parked,
): Parked | undefined {
  const places = mayHaveCommittedAt(record).filter((endpoint) => ownStores.includes(endpoint));
  if (places.length === 0) return undefined;
  // An endpoint that has taken over the types has taken over their store too, and may be the only one with nodes.
  const heirs = successions.flatMap(({ from, to }) => (places.includes(from) && ownStores.includes(to) ? to : []));
  const runner = [...places, ...heirs].find((endpoint) => own(abilities, endpoint)?.length) ?? places[0];
  const destination = runner === record.chain ? undefined : runner;
  return { ...record, isDiscarded: true, status: 'waiting', destination, error: WHY_KEPT, stack: undefined };
}

/** Whether the record may repeat a command that such a store has applied, since no node has looked for its id there. */
export function isUnsought({ ownStores = [] }: RoutingTable, record: Parked): boolean {
  const endpoint = endpointOf(record);
  return record.soughtAmong === undefined && ownStores.some((one) => one === (endpoint ?? one));
}
