import { connect, type Connection, type ConnectOptions } from '../../platform/aws/connect';
import type { Log } from '../../platform/ports';
import type { ShiftEvent } from '../../protocol/seat';
import type { Invocation } from './shift';

/** The handler of a Lambda function that works in shifts. */
export type ShiftHandler = (event: ShiftEvent, context: { getRemainingTimeInMillis(): number }) => Promise<void>;

export function shiftHandler(
  { log, ...where }: ConnectOptions & { readonly log: Log },
  work: (connection: Connection, invocation: Invocation) => Promise<void>,
): ShiftHandler {
  return async (event, context) => {
    if (typeof event?.crew !== 'string' || !Number.isInteger(event.seat)) {
      throw new Error("the event names no seat; only Laneway's schedule and functions should invoke this function");
    }
    // Lambda freezes the process between invocations, so each invocation opens its own sockets and closes them.
    const connection = connect(where, log);
    try {
      await work(connection, { event, remainingMs: context.getRemainingTimeInMillis() });
    } finally {
      connection.close();
    }
  };
}
