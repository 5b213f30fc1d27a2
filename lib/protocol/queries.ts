import { readEntry, signalMessage } from './entry';
import { LIMITS } from './limits';
import type { Message, QueryMessage } from './message';
import { InvalidMessage, type Prepared } from './outgoing';

/** AWS refuses the requests of a process whose clock is much further out than this. */
const CLOCK_ERROR_MS = 900_000;

/** Throws InvalidMessage unless a query can wait for that long. */
function checkTimeout(timeoutMs: unknown): void {
  if (typeof timeoutMs === 'number' && timeoutMs >= 1 && timeoutMs <= LIMITS.queryTimeoutMs) return;
  throw new InvalidMessage(
    `timeoutMs is ${String(timeoutMs)}; give a number of milliseconds from 1 to ${LIMITS.queryTimeoutMs}`,
  );
}

/** What to send for a query that has been prepared as a command would be. Throws InvalidMessage. */
export function querySignal(prepared: Prepared, timeoutMs: number): Prepared {
  checkTimeout(timeoutMs);
  const { message } = readEntry({ ...prepared, sequence: '0', sentAt: 0 }, '') as { message: Message };
  const { id, type, key, raw, attributes, traceHeader } = message;
  const query = { id, type, key, raw, attributes, traceHeader, timeoutMs };
  const signal = signalMessage({ kind: 'query', query }, prepared.group, prepared.deduplicationId);
  const bytes = Buffer.byteLength(signal.body);
  if (bytes <= LIMITS.queryBytes) return signal;
  throw new InvalidMessage(
    `the query is ${bytes} bytes as it is sent, and ${LIMITS.queryBytes} fit; send a smaller body`,
  );
}

/**
 * For how much longer a query's caller may be waiting. Its first receive is timed by SQS's clock, as its sending was, so no
 * wrong clock can drop a query early. A redelivery is later than that, by how much only the wall clock can tell.
 */
export function patienceLeftMs({ sentAt, timeoutMs }: QueryMessage, firstReceivedAt: number, wall: number): number {
  return sentAt + timeoutMs - Math.max(firstReceivedAt, wall - CLOCK_ERROR_MS);
}

/** For how long its answer is kept, so that a caller with a wrong clock does not take it for an expired one. */
export const answerKeepMs = ({ timeoutMs }: QueryMessage) => timeoutMs + 2 * CLOCK_ERROR_MS;
