import type { Ports } from '../platform/ports';
import type { Deployment } from '../protocol/deployment';
import { signalMessage } from '../protocol/entry';

/**
 * Wakes a router on behalf of an operator or of a node in a container. It goes by way of the entry queue and its
 * forwarder, so they need no permission to invoke a function.
 */
export async function wakeRouter(ports: Ports, { entryQueueUrl }: Deployment): Promise<void> {
  const id = ports.newId();
  const [failure] = await ports.queues.send(entryQueueUrl, [
    signalMessage({ kind: 'nudge', wakesRouter: true }, id, id),
  ]);
  if (failure) throw failure;
}
