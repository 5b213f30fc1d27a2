import { hostname } from 'node:os';
import { connect, giveUp, type ConnectOptions } from '../platform/aws/connect';
import type { Log, Ports } from '../platform/ports';
import { guardedLog } from '../platform/telemetry/guarded-log';
import { jsonLog } from '../platform/telemetry/log';
import type { Messages, Unchecked } from '../protocol/declarations';
import { runNode, type Node, type NodeHost } from './node';
import type { RunOptions } from './options';
import { checkOptions } from './options-schema';
import { processVitals } from './vitals';

export interface NodeOptions<M extends Messages = Messages, State = Unchecked>
  extends RunOptions<M, State>, ConnectOptions {
  /** Where warnings go. Bodies are never logged. @default JSON lines on stderr */
  readonly log?: Log;
}

/** Starts a node of an endpoint. It gets its lanes a moment later, once the leader has heard it. */
export async function startNode<M extends Messages = Messages, State = Unchecked>(
  options: NodeOptions<M, State>,
): Promise<Node> {
  checkOptions(options);
  const { name = `${hostname()}-${process.pid}` } = options;
  const connection = connect(options, options.log ? guardedLog(options.log) : jsonLog(name, process.stderr));
  const node = await startNodeOn(connection, { ...options, name }).catch((error: unknown) => giveUp(connection, error));
  return { ...node, stop: () => node.stop().finally(() => connection.close()) };
}

/** The same, on ports that the caller has opened and will close. */
export async function startNodeOn<M extends Messages, State>(
  ports: Ports,
  options: RunOptions<M, State> & { readonly name: string },
  onTable?: NodeHost['onTable'],
): Promise<Node> {
  const { name, zone = process.env.LANEWAY_ZONE } = options;
  const vitals = processVitals();
  const node = await runNode(ports, { ...options, zone }, { vitals: vitals.sample, onTable }).catch(
    (error: unknown) => {
      vitals.stop();
      throw error;
    },
  );
  return { name, health: node.health, stop: () => node.stop().finally(() => vitals.stop()) };
}
