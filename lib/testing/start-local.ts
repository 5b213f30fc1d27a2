import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { MessageChannel, Worker } from 'node:worker_threads';
import { checkOptionNames } from '../config/options';
import { parseConfig } from '../config/parse';
import { suggest } from '../config/suggest';
import type { Config, LanewayConfig } from '../protocol/config';
import { own } from '../protocol/json';
import type { LocalAddress, LocalSettings } from '../protocol/local';

export interface LocalOptions extends LocalSettings {
  /** One context, or several. */
  readonly config: LanewayConfig | readonly LanewayConfig[];
}

/** A running `laneway local`. Its own address is that of its first context. */
export interface Local extends LocalAddress {
  /** The address of the context whose config has this name. */
  context(name: string): LocalAddress;
  /** Deploys a new config to the context of its name, and resolves once it is in force. Nothing is lost. */
  update(config: LanewayConfig): Promise<void>;
  /** Ends it, with all that it holds. Stop its nodes and close its clients first. */
  stop(): Promise<void>;
}

type Addresses = Record<string, LocalAddress>;

/**
 * Starts what `laneway local` runs, on a thread of its own. So a test runner's fake timers and module loader do not touch
 * it, it leaves this process's environment alone, and it cannot outlive the test.
 *
 * @example
 * const local = await startLocal({ config });
 * const node = await startNode({ ...accounts, ...local.options });
 */
export async function startLocal(options: LocalOptions): Promise<Local> {
  checkOptionNames('startLocal', options, ['config', 'follows', 'routers', 'port']);
  const { config, ...settings } = options;
  const configs = [config].flat().map(parseConfig);
  const [first] = configs;
  if (!first) throw new TypeError('config is an empty list; give at least one');
  // The package's root is at a different depth from the sources and from the build.
  const script = join(dirname(require.resolve('laneway/package.json')), 'dist', 'bin', 'stack.js');
  // The thread needs none of the loaders and instrumentation that this process may have been started with.
  const env = { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' };
  const worker = new Worker(script, { workerData: { configs, settings }, execArgv: [], env });
  const ended = once(worker, 'exit').then(() => Promise.reject(new Error('the local stack has stopped')));
  ended.catch(() => undefined);

  async function ask(update?: Config): Promise<Addresses> {
    const { port1, port2: reply } = new MessageChannel();
    worker.postMessage({ config: update, reply }, [reply]);
    const [answer] = (await Promise.race([once(port1, 'message'), ended]).finally(() => port1.close())) as [
      { addresses: Addresses } | { error: string },
    ];
    if ('error' in answer) throw new Error(answer.error);
    return answer.addresses;
  }

  const stop = async () => void (await worker.terminate());
  let addresses = await ask().catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  const context = (name: string) => {
    const address = own(addresses, name);
    if (!address) throw new Error(`"${name}" is not one of the contexts; ${suggest(name, Object.keys(addresses))}`);
    return address;
  };
  return {
    ...context(first.name),
    get externalQueues() {
      return context(first.name).externalQueues;
    },
    context,
    update: async (next) => void (addresses = await ask(parseConfig(next))),
    stop,
  };
}
