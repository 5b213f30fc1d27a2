import { envLines, openEnvFile } from '../../hosting/local/env-file';
import { startLocalStack, type LocalStack } from '../../hosting/local/stack';
import type { Log } from '../../platform/ports';
import type { Decision } from '../../protocol/cluster-view';
import type { Config } from '../../protocol/config';
import { LIMITS } from '../../protocol/limits';
import { counted } from '../../text/numbers';
import { readConfigFile } from '../input/config-file';
import { jsonLines, note, print } from '../output';
import { signalled } from '../signals';
import { decisionLine } from '../text';

interface Options {
  readonly config: string;
  readonly writeEnv?: string;
  readonly routers?: number;
  readonly port?: number;
  readonly json?: boolean;
}

const log: Log = {
  info: (message, fields) => message === 'decided' && note(decisionLine({ ...(fields as Decision), at: Date.now() })),
  warn: (message, fields) => note(`warning: ${message} ${JSON.stringify(fields ?? {})}`),
};

export async function local(options: Options): Promise<void> {
  const declared = await readConfigFile(options.config);
  const { routers = declared.routers, port } = options;
  if (routers > LIMITS.routers) throw new Error(`--routers is ${routers}; lower it to ${LIMITS.routers}`);
  const config = { ...declared, routers: Math.max(declared.routers, routers) };
  const writeEnv = options.writeEnv === undefined ? undefined : openEnvFile(options.writeEnv);

  // Nothing outlasts the process, so there is nothing to finish first.
  const stopped = signalled();
  const stack = await Promise.race([startLocalStack({ config, routers, port, log }), stopped]);
  if (!stack) return;
  writeEnv?.(stack.env);
  await print(
    options.json ? jsonLines({ env: stack.env, externalQueues: externalQueues(config, stack) }) : envLines(stack.env),
  );
  note(
    ...Object.entries(externalQueues(config, stack)).map(([name, url]) => `The external endpoint ${name} is ${url}`),
    `${config.name} is ready at ${stack.env.AWS_ENDPOINT_URL_SQS}, with ${counted(routers, 'router')}. ` +
      'It is all in memory. Ctrl-C ends it.',
  );
  await stopped;
}

function externalQueues({ endpoints }: Config, { deployment }: LocalStack) {
  const names = Object.keys(endpoints).filter((name) => endpoints[name]?.external);
  return Object.fromEntries(names.map((name) => [name, deployment.laneUrls[name]?.[0]]));
}
