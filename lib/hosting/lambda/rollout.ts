import { eachAtOnce } from '../../platform/async/locks';
import type { Functions, Ports } from '../../platform/ports';
import type { Deployment } from '../../protocol/deployment';
import { ROUTERS, type FunctionSeats } from '../../protocol/scale';
import { scheduledSeats, shiftEvent } from '../../protocol/seat';
import { publishDeployment } from '../../routing/publish';
import { storeRequest } from '../../routing/request-store';
import { deleteFunction, readFunctions, writeFunction } from '../../scaling/function-store';
import { invokeSeat } from '../../scaling/invoke';
import { storeWakeUp } from '../../scaling/wake-store';
import { SEATS_AT_ONCE, setSeats } from './seat-store';

// What a deploy does to a context that runs in Lambda. Each step can be repeated.

export async function deployContext(ports: Ports, functions: Functions, deployment: Deployment): Promise<void> {
  await publishDeployment(ports, deployment);
  await wakeLeader(ports, functions);
}

/** Opens a function's seats for a build, and starts it. Its endpoint wakes, so that the new code shows heartbeats. */
export async function deployFunction(
  ports: Ports,
  functions: Functions,
  group: FunctionSeats,
  buildId: string,
): Promise<void> {
  const occupied = await setSeats(ports, group.crew, group.seats, buildId);
  await writeFunction(ports, group);
  await storeRequest(ports, { kind: 'deployed' });
  await storeWakeUp(ports, group.endpoint ?? ROUTERS);
  const scheduled = Array.from({ length: scheduledSeats(group) }, (_, index) => index + 1);
  await eachAtOnce(new Set([...scheduled, ...occupied]), SEATS_AT_ONCE, (seat) =>
    functions.invoke(group.functionName, shiftEvent(group, seat)),
  );
  if (group.endpoint !== undefined) await wakeLeader(ports, functions);
}

/** Resolves once the function's shifts have stopped. */
export async function removeFunction(ports: Ports, crew: string, buildId: string): Promise<void> {
  await deleteFunction(ports, crew);
  await storeRequest(ports, { kind: 'deployed' });
  await setSeats(ports, crew, 0, buildId);
}

async function wakeLeader(ports: Ports, functions: Functions): Promise<void> {
  const routers = (await readFunctions(ports)).find(({ endpoint }) => endpoint === undefined);
  if (!routers) return;
  await storeWakeUp(ports, ROUTERS);
  await invokeSeat(ports, functions, routers, 1);
}
