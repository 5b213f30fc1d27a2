import { reviseResult, shareResult } from '../messaging/results';
import { fromItem, read, readAll, readFirstItems, write, type Stored, type StorePorts } from '../platform/store/items';
import { writeUnits } from '../platform/store/pace';
import { deletePayload, INLINE_BYTES, readPayload, storePayload } from '../platform/store/payloads';
import { toSqsId } from '../protocol/key';
import { isFromHandler } from '../protocol/lateness';
import { LIMITS } from '../protocol/limits';
import { messageBytes, STORED_MESSAGE, type Message } from '../protocol/message';
import { PARKED, type Parked } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import { formatPosition, isAfter, sortablePosition } from '../protocol/position';
import { copyOf, forCopy, type Copy, type Inquiry, type StoredResult } from '../protocol/results';
import type { RoutingTable, Succession } from '../protocol/routing-table';
import { DEFAULT_ID_WINDOW_MS } from '../protocol/timing';
import { layoutOf } from '../routing/aggregates';
import {
  addressOf,
  awaitsNode,
  committersOf,
  isLoose,
  runnerOf,
  withCommitters,
  withFailure,
  type ParkedAddress,
  type Predecessor,
  endpointOf,
} from './chain';

// No message group has a space in it.
const prefixOf = (group: string, chain?: string) => (chain ? `${group} ${chain} ` : `${group} `);
const keyOf = (address: ParkedAddress) => ({
  pk: PARTITIONS.parked,
  sk: prefixOf(address.group, address.chain) + sortablePosition(address),
});

/** What one write or delete of a record costs. */
export const unitsOf = (record: Parked) => writeUnits({ ...keyOf(addressOf(record)), data: PARKED.encode(record) });

/** What a node spends on a record that it runs: it claims the record, and then deletes it. */
export const unitsToRun = (record: Parked) => 2 * unitsOf(record);

/** A record for a message that has not failed yet. `mayHaveSent` says that a copy of it may have run, and had sends go out. */
export function waitingRecord(
  ports: StorePorts,
  at: Pick<Parked, 'group' | 'chain' | 'source' | 'generation' | 'message'>,
  mayHaveSent = false,
): Parked {
  const parkedAt = ports.clock.wall();
  const mayHaveSentAt = mayHaveSent || at.message.resent ? parkedAt : undefined;
  return { ...at, status: 'waiting', parkedAt, mayHaveSentAt, round: 0, attempts: 0, history: [] };
}

/**
 * Stores a record over the one given, or where there is none. Returns undefined if something else is stored there.
 * A record with no `payload` holds its whole message.
 */
export async function saveParked(ports: StorePorts, record: Parked, over?: Stored<Parked>) {
  const { message } = record;
  const bytes = messageBytes({ body: message.raw + message.key + message.type, attributes: message.attributes });
  const payload =
    !record.payload && bytes > INLINE_BYTES ? await storePayload(ports, STORED_MESSAGE, message) : undefined;
  const value = payload ? { ...record, payload, message: summaryOf(message) } : record;
  // After a failed condition a new payload stays: the write may have gone through and been written over.
  const saved = await write(ports, PARKED, keyOf(addressOf(record)), value, { ifRev: over?.rev ?? null });
  const replaced = over?.value.payload;
  if (saved && replaced && replaced !== value.payload) await deletePayload(ports, replaced);
  return saved;
}

/**
 * Marks a record whose message is about to be committed or sent on, so that it can no longer be discarded. Returns
 * undefined if an operator has changed or discarded it.
 */
export function claimParked(ports: StorePorts, stored: Stored<Parked>) {
  const { value: record } = stored;
  const { mayHaveSentAt = ports.clock.wall() } = record;
  const claimed = withCommitters(record, [...committersOf(record), runnerOf(record)]);
  return saveParked(ports, { ...claimed, status: 'retrying', mayHaveSentAt }, stored);
}

/** Parks a message that has no lane to go to. It holds nothing. A `known` record of it gains the new failure. */
export async function parkLoose(
  ports: StorePorts,
  at: Parameters<typeof waitingRecord>[1],
  failure: { node: string; error: string },
  known?: Stored<Parked>,
) {
  const history = [{ at: ports.clock.wall(), ...failure }];
  // A stray may have run already. And since the record holds nothing, a handler's second copy can overtake it.
  const mayHaveSent = at.message.strayedFrom !== undefined || isFromHandler(at.message);
  const record = withFailure(known?.value ?? waitingRecord(ports, at, mayHaveSent), { history, failures: 1 });
  await saveParked(ports, record, known);
  await tellSender(ports, record);
}

/** Tells a sender who waits for a result that the command is parked. */
export async function tellSender(ports: StorePorts, record: Parked): Promise<void> {
  const { message, error, isDiscarded, soughtAmong } = record;
  const reason = error ?? 'it waits behind an earlier command of its key, which is parked';
  if (message.reply && !isDiscarded)
    await reviseResult(ports, message, () =>
      forCopy({ status: 'parked', reason }, message, soughtAmong !== undefined || undefined),
    );
}

/** What the sender of a discarded record's command is told. `last` is the latest copy that this is true of. */
export function discardedResult(
  record: Parked,
  last: Copy,
  mayHaveApplied: true | undefined,
  table?: RoutingTable,
): StoredResult {
  const { type, via } = record.message;
  const alsoAt = table && via?.includes('') ? Object.keys(table.stores ?? {}) : undefined;
  const only = { ...copyOf(last), layout: table && layoutOf(table), alsoAt };
  return { status: 'discarded', mayHaveApplied, type, endpoint: endpointOf(record), only };
}

/** Removes a record that has a discard's mark. That discard may have died before it told the sender. */
export async function deleteDiscarded(ports: StorePorts, { value, rev }: Stored<Parked>): Promise<void> {
  await reviseParkedResult(ports, value.message, discardedResult(value, value.message, true));
  await deleteParked(ports, value, rev);
}

/** Replaces a result which says that this very copy is parked. */
export async function reviseParkedResult(ports: StorePorts, message: Message, result: StoredResult): Promise<void> {
  const isStale = (known?: StoredResult) =>
    known?.status === 'parked' && known.only && formatPosition(known.only) === formatPosition(message);
  if (!message.event)
    await reviseResult(ports, message, (known) => (isStale(known) ? result : undefined), DEFAULT_ID_WINDOW_MS);
}

/** Answers an inquiry about a request that no state remembers: it is parked, or it ended as its last copy did. */
export async function answerFromParking(ports: StorePorts, inquiry: Inquiry, layout?: string): Promise<void> {
  let last: Parked | undefined;
  for await (const { value } of listParked(ports, toSqsId(inquiry.key))) {
    const isCopy = value.message.id === inquiry.id && !value.message.event && !value.isDiscarded;
    if (isCopy && isAfter(value.message, last?.message)) last = value;
  }
  if (last) await tellSender(ports, { ...last, message: { ...last.message, reply: true } });
  await shareResult(ports, inquiry, layout);
}

function summaryOf(message: Message): Message {
  const { id, type, key, sentAt, sequence, index, event, subscription, reply, copy, corrections } = message;
  const { cause, causeSentAt, repeatMs, forwards, forwardTo, hops, branch, isDirect, alongside, protocol } = message;
  return {
    ...{ cause, causeSentAt, repeatMs, forwards, forwardTo, hops, branch, isDirect, alongside, protocol },
    corrections,
    id,
    type: type.slice(0, LIMITS.typeBytes),
    key: key.slice(0, LIMITS.keyBytes),
    raw: '',
    sentAt,
    sequence,
    index,
    event,
    subscription,
    reply,
    copy,
  };
}

export function readParked(ports: StorePorts, place: ParkedAddress): Promise<Stored<Parked> | undefined> {
  return read(ports, PARKED, keyOf(place));
}

/** A record's whole message. */
export async function messageOf(ports: StorePorts, { message, payload }: Parked): Promise<Message> {
  // Proofs are added to the record alone, since a payload is never written again.
  const whole = payload
    ? { ...(await readPayload(ports, STORED_MESSAGE, payload)), ...(message.proofs && { proofs: message.proofs }) }
    : message;
  // The result's own item says `parked`, so its next result must go there, and not to a mailbox alone.
  return whole.copy === whole.id ? { ...whole, copy: undefined } : whole;
}

/** With `ifRev`, returns false if the record has changed. */
export async function deleteParked(ports: StorePorts, record: Parked, ifRev?: string): Promise<boolean> {
  const deleted = await ports.store.delete(keyOf(addressOf(record)), ifRev);
  if (deleted && record.payload) await deletePayload(ports, record.payload);
  return deleted;
}

/** The first records of a chain, or the last. */
export async function readChain(ports: StorePorts, group: string, chain: string, count: number, descending = false) {
  const items = await readFirstItems(ports, PARTITIONS.parked, count, { prefix: prefixOf(group, chain), descending });
  return items.map((item) => fromItem(PARKED, item));
}

/** The records of a chain that a node comes to next. Loose ones have no order, and only a discarded one is a node's to take. */
export async function readNext(ports: StorePorts, group: string, chain: string, count: number) {
  if (!isLoose(chain)) return readChain(ports, group, chain, count);
  const next: Stored<Parked>[] = [];
  for await (const stored of listParked(ports, group, chain))
    if (awaitsNode(stored.value) && next.push(stored) === count) break;
  return next;
}

/** All records, or those of one key or chain: by key, then chain, then sequence. */
export function listParked(ports: StorePorts, group?: string, chain?: string): AsyncGenerator<Stored<Parked>> {
  return readAll(ports, PARKED, PARTITIONS.parked, { prefix: group && prefixOf(group, chain) });
}

/** The `after` with which a page begins just behind this record. */
export const pageBehind = (address: ParkedAddress) => keyOf(address).sk;

/** The `after` with which a page begins behind the whole of this chain. Positions are digits, which sort before `~`. */
export const pageBehindChain = ({ group, chain }: Parked) => `${prefixOf(group, chain)}~`;

/** One page of the records, or of those of one key or chain. `after` is the `next` of the page before. */
export async function pageParked({ store }: StorePorts, limit: number, after?: string, group?: string, chain?: string) {
  const prefix = group && prefixOf(group, chain);
  const { items, next } = await store.query(PARTITIONS.parked, { limit, after, prefix });
  return { records: items.map((item) => fromItem(PARKED, item)), next };
}

/** The first page of the records, and whether it is all of them. */
export async function sampleParked(ports: StorePorts, limit: number) {
  const { records, next } = await pageParked(ports, limit);
  return { records: records.map(({ value }) => value), complete: next === undefined };
}

/** What a key has parked at the endpoints that have handed types to this one. */
export async function readPredecessors(
  ports: StorePorts,
  successions: readonly Succession[],
  group: string,
  chain: string,
) {
  const heads = successions
    .filter(({ to }) => to === chain)
    .map(async (succession): Promise<Predecessor[]> => {
      const records = await readChain(ports, group, succession.from, 1);
      return records.map(({ value }) => ({ succession, head: value }));
    });
  return (await Promise.all(heads)).flat();
}
