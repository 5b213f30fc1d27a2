// The thread on which `startLocal` runs a stack. The build makes it dist/bin/stack.js.
import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { jsonLog } from '../../platform/telemetry/log';
import type { Config } from '../../protocol/config';
import type { LocalSettings } from '../../protocol/local';
import { startLocalStack } from './stack';

const { configs, settings } = workerData as { configs: Config[]; settings: LocalSettings };

const started = startLocalStack(configs, settings, (name) => ({ ...jsonLog(name, process.stderr), info() {} }));
// Each question gets this failure as its answer.
started.catch(() => undefined);

/** Deploys the config, if there is one, and answers with the addresses. */
async function answer(config: Config | undefined) {
  const stack = await started;
  if (config) await stack.update(config);
  return { addresses: stack.addresses() };
}

parentPort?.on('message', ({ config, reply }: { config?: Config; reply: MessagePort }) => {
  void answer(config)
    .catch((error: Error) => ({ error: error.message }))
    .then((outcome) => reply.postMessage(outcome));
});
