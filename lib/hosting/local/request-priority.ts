import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';

type Call = readonly [IncomingMessage, ServerResponse];

/**
 * Requests for heartbeats, and for the items that leases, placement and `status` need. Each process makes a few a
 * second.
 */
const CONTROL = /-inbox-\d"|-control(&|$)|pk":\{"S":"(lease|table|request|snapshot|watch)"/;
/** Renewals and deletions of messages. If one is late, its messages are delivered a second time. */
const SETTLING = /^AmazonSQS\.(ChangeMessageVisibility|DeleteMessage)/;
const PEEK_BYTES = 1024;

function isUrgent(request: IncomingMessage): boolean {
  if (SETTLING.test(String(request.headers['x-amz-target']))) return true;
  const start = request.read() as Buffer | null;
  if (start) request.unshift(start);
  return CONTROL.test(start?.toString('latin1', 0, PEEK_BYTES) ?? '');
}

/**
 * Serves one request in each round of the event loop, and urgent ones at once. On AWS a flood of commands delays no
 * heartbeat or lease, and here one thread serves them all. Rounds must be short, since Node accepts one connection in
 * each: with long ones, callers time out, connect again, and never catch up.
 */
export function controlTrafficFirst(handle: RequestListener): RequestListener {
  const arrived: Call[] = [];
  const waiting: Call[] = [];

  function serveNext(): void {
    // A round has passed since these arrived, so the start of each body is there for `isUrgent` to look at.
    for (const call of arrived.splice(0)) {
      if (isUrgent(call[0])) handle(...call);
      else waiting.push(call);
    }
    const call = waiting.shift();
    if (waiting.length > 0) setImmediate(serveNext);
    if (call && !call[0].destroyed) handle(...call);
  }

  return (request, response) => {
    if (arrived.push([request, response]) === 1 && waiting.length === 0) setImmediate(serveNext);
  };
}
