import { runNodeShift } from '../hosting/lambda/node-shift';
import { SHIFT_TIMING } from '../hosting/lambda/seat';
import { shiftHandler, type ShiftHandler } from '../hosting/lambda/shift-handler';
import { jsonLog } from '../platform/telemetry';
import type { Messages, Unchecked } from '../protocol/declarations';
import { checkOptions } from './options-schema';
import { startNodeOn, type NodeOptions } from './start';

/** Leaves time to say goodbye before Lambda ends the invocation. */
const LONGEST_STOP_MS = SHIFT_TIMING.stopMs - 5000;

/** The handler for the function of a `LambdaNodes` construct. Each node is named after its seat. */
export function lambdaNode<M extends Messages = Messages, State = Unchecked>(
  options: NodeOptions<M, State>,
): ShiftHandler {
  checkOptions(options);
  const { context, aws, log = jsonLog(options.endpoint) } = options;
  const stopDeadlineMs = options.stopDeadlineMs && Math.min(options.stopDeadlineMs, LONGEST_STOP_MS);
  return shiftHandler({ context, aws, log }, (connection, invocation) =>
    runNodeShift(connection, invocation, (onTable) => {
      const { name, endpoint } = invocation.event;
      // Such a node would be given lanes that its role cannot read.
      if (endpoint !== options.endpoint) {
        throw new Error(
          `LambdaNodes has the endpoint "${endpoint}" and lambdaNode "${options.endpoint}"; make them agree`,
        );
      }
      // The shift learns from the node's reads of the routing table that its seat may move to the control table.
      return startNodeOn(connection, { ...options, name, stopDeadlineMs }, onTable);
    }),
  );
}
