import { listRejections } from '../messaging/results';
import { endpointOf, idOf, isLoose, parseId } from '../parking/chain';
import { sameChain } from '../parking/retry';
import { listParked, messageOf, readParked } from '../parking/store';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { digest } from '../protocol/json';
import { toSqsId } from '../protocol/key';
import type { Message } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import { isRefused, refuse } from '../protocol/refusal';
import type { Rejection } from '../protocol/results';
import type { Outcome } from './refusals';

/** Selects parked messages. Each field that is given must match, so an empty selection selects them all. */
export interface Selection {
  /** A record's id, or the id of its command. */
  readonly id?: string;
  /** A record's id alone. Where that is gone, no other record is searched for a command with this id. */
  readonly record?: string;
  readonly key?: string;
  readonly type?: string;
  readonly endpoint?: string;
  /** Text that the error contains. */
  readonly error?: string;
  readonly status?: Failure['status'];
  /**
   * Text, in either case, that is in the key, the type, an id, the error, the error of the failure that it waits behind,
   * or a body of up to 8 KiB.
   */
  readonly search?: string;
  /** The `id` of a group in a tally: its failures, and what waits behind them. */
  readonly errorGroup?: string;
  /** Leaves out what was parked later. */
  readonly parkedUntil?: number;
}

/** A parked message, as operators see it in a list. */
export interface Failure {
  readonly id: string;
  /** Null for a message that had no route. */
  readonly endpoint: string | null;
  readonly type: string;
  readonly key: string;
  /** A message that is being retried counts as waiting, since it waits for its turn to run. */
  readonly status: 'failed' | 'waiting';
  readonly error: string | null;
  readonly commandId: string;
  readonly retrying?: true;
  /** It never runs, and is listed until a node has sent what it may have committed to a store of your own. */
  readonly discarded?: true;
  /** The endpoint that is to run it, if a redirect has named another. */
  readonly destination?: string;
  readonly attempts: number;
  readonly parkedAt: number;
}

export interface FailureDetail
  extends Failure, Pick<Message, 'raw' | 'sentAt' | 'cause'>, Pick<Parked, 'history' | 'stack'> {
  readonly attributes: NonNullable<Message['attributes']>;
}

export interface FailureCount {
  readonly failed: number;
  readonly waiting: number;
  /** Selects what was counted, and nothing that is parked later. */
  readonly selection: Selection;
}

export function failureOf(record: Parked): Failure {
  const { message, status, error, attempts, parkedAt, destination } = record;
  return {
    id: idOf(record),
    endpoint: endpointOf(record) ?? null,
    type: message.type,
    key: message.key,
    status: status === 'failed' ? 'failed' : 'waiting',
    error: error ?? null,
    commandId: message.id,
    retrying: status === 'retrying' || undefined,
    discarded: record.isDiscarded,
    ...{ destination, attempts, parkedAt },
  };
}

/** The record that holds this one back, or else itself. `previous` is that of the record that is listed before it. */
export function blockerOf(record: Parked, previous: Parked | undefined): Parked {
  const isBehind = previous && record.status !== 'failed' && !isLoose(record.chain) && sameChain(record, previous);
  return isBehind ? previous : record;
}

/** What the failures of one group have in common. */
export function kindOf(record: Parked): FailureKind {
  const error = record.error?.slice(0, 300).replace(/\b[\da-f-]*\d[\da-f-]*\b/gi, '#') ?? '(waiting for its turn)';
  return { endpoint: endpointOf(record) ?? null, type: record.message.type, error };
}

/** It goes into the audit, so it names the endpoint and the type, and hides the error, which can quote a body. */
export function errorGroupOf(record: Parked): string {
  const kind = kindOf(record);
  return `${kind.endpoint ?? '-'}/${kind.type.slice(0, 60)}/${digest(JSON.stringify(kind)).slice(0, 10)}`;
}

/** The test of whether a record is selected. */
export function selects(selection: Selection): (record: Parked, blocker: Parked) => boolean {
  const { id, key, type, endpoint, error, status, errorGroup, parkedUntil = Infinity } = selection;
  const group = key === undefined ? undefined : toSqsId(key);
  const search = selection.search?.toLowerCase();
  const searched = (record: Parked, blocker: Parked) => {
    const { key, type, id, raw } = record.message;
    return [key, type, id, idOf(record), record.error, blocker.error, raw];
  };
  return (record, blocker) =>
    (id === undefined || id === idOf(record) || id === record.message.id) &&
    (selection.record === undefined || selection.record === idOf(record)) &&
    (group ?? record.group) === record.group &&
    (type ?? record.message.type) === record.message.type &&
    (endpoint === undefined || endpoint === endpointOf(record)) &&
    (error === undefined || Boolean(record.error?.includes(error))) &&
    (status === undefined || status === failureOf(record).status) &&
    (search === undefined || searched(record, blocker).some((text) => text?.toLowerCase().includes(search))) &&
    (errorGroup === undefined || errorGroup === errorGroupOf(blocker)) &&
    record.parkedAt <= parkedUntil;
}

/** The record with this id, or none. */
export async function readNamed(ports: Ports, id = ''): Promise<Stored<Parked>[]> {
  const place = parseId(id);
  const stored = place && (await readParked(ports, place));
  return stored ? [stored] : [];
}

/** The selected records, page by page: by key, then endpoint, then in the order that they will run. */
export async function* selectParked(ports: Ports, selection: Selection = {}): AsyncGenerator<Stored<Parked>> {
  const { id, record, key } = selection;
  const named = await readNamed(ports, record ?? id);
  const isNamed = named.length > 0 || record !== undefined;
  const isSelected = selects(selection);
  let blocker: Parked | undefined;
  for await (const stored of isNamed ? named : listParked(ports, key === undefined ? undefined : toSqsId(key))) {
    blocker = blockerOf(stored.value, blocker);
    if (isSelected(stored.value, blocker)) yield stored;
  }
}

export async function selectOne(ports: Ports, selection: Selection): Promise<Outcome<Stored<Parked>>> {
  let found: Stored<Parked> | undefined;
  for await (const stored of selectParked(ports, selection)) {
    if (found) return refuse({ code: 'several-matches' });
    found = stored;
  }
  return found ?? refuse({ code: 'no-match' });
}

export async function* listFailures(ports: Ports, selection: Selection): AsyncGenerator<Failure> {
  for await (const { value } of selectParked(ports, selection)) yield failureOf(value);
}

export async function findFailure(ports: Ports, selection: Selection): Promise<Outcome<Failure>> {
  const stored = await selectOne(ports, selection);
  return isRefused(stored) ? stored : failureOf(stored.value);
}

export async function readFailureDetail(ports: Ports, selection: Selection): Promise<Outcome<FailureDetail>> {
  const stored = await selectOne(ports, selection);
  if (isRefused(stored)) return stored;
  const { raw, attributes = {}, sentAt, cause } = await messageOf(ports, stored.value);
  const { history, stack } = stored.value;
  return { ...failureOf(stored.value), raw, attributes, sentAt, cause, history, stack };
}

export async function countFailures(ports: Ports, selection: Selection): Promise<FailureCount> {
  const counts = { failed: 0, waiting: 0 };
  let parkedUntil = 0;
  for await (const { status, parkedAt } of listFailures(ports, selection)) {
    counts[status]++;
    parkedUntil = Math.max(parkedUntil, parkedAt);
  }
  return { ...counts, selection: { ...selection, parkedUntil } };
}

export async function* selectRejections(ports: Ports, selection: Selection): AsyncGenerator<Rejection> {
  for await (const rejection of listRejections(ports, selection.key)) {
    const fits = (['id', 'type', 'endpoint'] as const).every(
      (name) => (selection[name] ?? rejection[name]) === rejection[name],
    );
    if (fits && rejection.reason.includes(selection.error ?? '')) yield rejection;
  }
}

interface FailureKind extends Pick<Failure, 'endpoint' | 'type'> {
  /** With `#` for each number or id, which would otherwise make every error a group of its own. */
  readonly error: string;
}

export interface FailureGroup extends FailureKind {
  failed: number;
  /** How many wait behind the failed ones. */
  waiting: number;
  /** The id of one of them. */
  readonly example: string;
}

const MOST_GROUPS = 1000;

/** The largest first. Past a thousand kinds of error, the rest are counted together. */
export async function groupFailures(records: AsyncIterable<Stored<Parked>>): Promise<FailureGroup[]> {
  const groups = new Map<string, FailureGroup>();
  const groupOf = (record: Parked) => {
    let kind = kindOf(record);
    if (groups.size >= MOST_GROUPS && !groups.has(JSON.stringify(kind)))
      kind = { endpoint: null, type: '', error: '(others)' };
    const group = groups.get(JSON.stringify(kind)) ?? { ...kind, failed: 0, waiting: 0, example: idOf(record) };
    groups.set(JSON.stringify(kind), group);
    return group;
  };
  let head: { record: Parked; group: FailureGroup } | undefined;
  for await (const { value: record } of records) {
    if (!head || blockerOf(record, head.record) === record) head = { record, group: groupOf(record) };
    head.group[failureOf(record).status]++;
  }
  return [...groups.values()].sort((a, b) => b.failed - a.failed || b.waiting - a.waiting);
}
