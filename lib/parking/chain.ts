import type { Arrival } from '../protocol/message';
import type { Attempt, Parked } from '../protocol/parked';
import { formatPosition, isAfter, parsePosition, positionOf, type Position } from '../protocol/position';
import type { Succession } from '../protocol/routing-table';
import { typeMatches } from '../routing/rules';
import { POSSIBLE_COPY } from './excused-time';

export type ParkedAddress = Pick<Parked, 'group' | 'chain'> & Position;

/** A loose record is a message with no place in its key's order, such as an unroutable one. It holds nothing. */
export const looseChain = (endpoint = '') => `-${endpoint}`;
export const isLoose = (chain: string) => chain.startsWith('-');

/** The endpoint where a record was parked. An unroutable message has none. */
export const endpointOf = ({ chain }: Pick<Parked, 'chain'>) => (isLoose(chain) ? chain.slice(1) : chain) || undefined;

/** A record keeps its place in the order of the endpoint that parked it, wherever it runs. */
export function arrivalOf({ message, source, generation, chain }: Parked): Arrival {
  return { message, source, generation, endpoint: chain };
}

/** The endpoint that is to run a record. */
export const runnerOf = (record: Parked) => record.destination ?? record.chain;

/** Whether a node takes the record once its turn has come. A loose one that is retried goes through a router instead. */
export const awaitsNode = ({ status, chain, isDiscarded }: Parked) =>
  status !== 'failed' && (!isLoose(chain) || isDiscarded === true);

/** The endpoints whose nodes may have committed the record's command. */
export function committersOf({ mayHaveCommitted, committers, chain }: Parked): readonly string[] {
  return mayHaveCommitted && !isLoose(chain) ? (committers ?? [chain]) : [];
}

export function withCommitters(record: Parked, endpoints: readonly string[]): Parked {
  const committers = endpoints.every((endpoint) => endpoint === record.chain) ? undefined : [...new Set(endpoints)];
  return { ...record, mayHaveCommitted: endpoints.length > 0 || undefined, committers };
}

export const addressOf = ({ group, chain, message }: Parked): ParkedAddress => ({
  group,
  chain,
  ...positionOf(message),
});

/** A record's id, for operators. */
export const idOf = ({ group, chain, message }: Parked) => `${formatPosition(message)}:${chain}:${group}`;

export function parseId(id: string): ParkedAddress | undefined {
  const [, at = '', chain, group] = /^(\d{1,39}(?:\.\d{1,6})?):([\w-]+):([!-~]{1,128})$/.exec(id) ?? [];
  const position = parsePosition(at);
  return position && chain && group ? { group, chain, ...position } : undefined;
}

const HISTORY_KEPT = 20;

/** A history with more attempts, cut down to the first and the latest ones. */
export function extendHistory(history: readonly Attempt[], more: readonly Attempt[]): Attempt[] {
  const all = [...history, ...more];
  return all.toSpliced(1, Math.max(0, all.length - HISTORY_KEPT));
}

/** How a command failed, over all its attempts since it was last parked. */
export interface Failure {
  readonly history: readonly Attempt[];
  readonly failures: number;
  readonly stack?: string;
}

/** The record after more failed attempts. */
export function withFailure(record: Parked, { history: more, failures, stack }: Failure): Parked {
  const history = extendHistory(record.history, more);
  const counts = { round: record.round + 1, attempts: record.attempts + failures };
  const error = history.at(-1)?.error;
  const failed: Parked = { ...record, ...counts, status: 'failed', history, error, stack };
  return error?.startsWith(`${POSSIBLE_COPY}:`)
    ? { ...failed, wasPossibleCopy: true, mayHaveSentAt: undefined }
    : failed;
}

/** The head of a chain at an endpoint that has handed types on. */
export interface Predecessor {
  readonly succession: Succession;
  readonly head: Parked;
}

/** Whether a message must wait for what was parked before its type moved. */
function waitsForPredecessor(
  { succession, head }: Predecessor,
  { message, generation }: Pick<Parked, 'message' | 'generation'>,
) {
  return (
    head.generation < Math.min(succession.generation, generation) &&
    !isAfter(head.message, message) &&
    succession.types.some((pattern) => typeMatches(pattern, message.type))
  );
}

/** Whether a message from a lane must be parked, given the last record of its key's chain at that endpoint. */
export function isHeld(arrival: Arrival, last: Parked | undefined, predecessors: readonly Predecessor[]): boolean {
  return last !== undefined || predecessors.some((predecessor) => waitsForPredecessor(predecessor, arrival));
}

/** Whether the first record of a chain may run. */
export function mayRun(record: Parked, predecessors: readonly Predecessor[]): boolean {
  return record.status !== 'failed' && !predecessors.some((predecessor) => waitsForPredecessor(predecessor, record));
}

export function whyNoHandler(endpoint: string, type: string): string {
  return `no live node of ${endpoint} has a handler for "${type}"; deploy one or add a redirect, then retry`;
}
