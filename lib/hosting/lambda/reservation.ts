import { DeleteFunctionConcurrencyCommand, LambdaClient, PutFunctionConcurrencyCommand } from '@aws-sdk/client-lambda';
import { clientSettings } from '../../platform/aws/call';
import type { Log } from '../../platform/ports';

/** A seat's shift, the shift that relieves it, and the tick that comes meanwhile. */
const EXECUTIONS_PER_SEAT = 3;
/** Lambda's mapping starts with five forwarders, and each may call a router at the same moment. */
const EXECUTIONS_FOR_CALLS = 5;

export const routerExecutions = (seats: number): number => seats * EXECUTIONS_PER_SEAT + EXECUTIONS_FOR_CALLS;

/**
 * Reserves concurrency for the routers' function, so that it runs even when nodes or other functions have used up the
 * account's. Lambda refuses that in a small account, where a reservation in the template would fail the deploy. This
 * never rejects.
 */
export async function reserveForRouters(log: Log, FunctionName: string, seats: number): Promise<void> {
  const lambda = new LambdaClient(clientSettings({}));
  const executions = routerExecutions(seats);
  try {
    await lambda.send(new PutFunctionConcurrencyCommand({ FunctionName, ReservedConcurrentExecutions: executions }));
    log.info('reserved concurrency for the routers', { executions });
  } catch (error) {
    log.warn("could not reserve concurrency for the routers, so they share the account's with other functions", {
      executions,
      error: String(error),
    });
    // A reservation is also a ceiling, and one that an earlier deploy made for fewer seats would throttle the routers.
    await lambda
      .send(new DeleteFunctionConcurrencyCommand({ FunctionName }))
      .catch((cause: unknown) => log.warn("could not remove the routers' reservation", { error: String(cause) }));
  } finally {
    lambda.destroy();
  }
}
