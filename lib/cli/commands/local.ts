import { statSync, watchFile } from 'node:fs';
import { envLines, openEnvFile } from '../../hosting/local/env-file';
import { startLocalStack, type LocalStack } from '../../hosting/local/stack';
import { connect } from '../../platform/aws/connect';
import type { Log } from '../../platform/ports';
import type { Decision } from '../../protocol/cluster-view';
import type { Config } from '../../protocol/config';
import type { LocalAddress } from '../../protocol/local';
import { counted } from '../../text/numbers';
import { describeError } from '../errors';
import { readConfigFile } from '../input/config-file';
import { jsonLines, note, print } from '../output';
import { openSession } from '../session';
import { signalled } from '../signals';
import { decisionLine } from '../text';
import { serveConsole } from './console';

interface Options {
  readonly config: readonly string[];
  readonly follow?: readonly string[];
  readonly writeEnv?: string;
  readonly routers?: number;
  readonly port?: number;
  readonly json?: boolean;
}

const LOOK_EVERY_MS = 250;

const logWith = (label: string): Log => ({
  info: (message, fields) =>
    message === 'decided' && note(label + decisionLine({ ...(fields as Decision), at: Date.now() })),
  warn: (message, fields) => note(`${label}warning: ${message} ${JSON.stringify(fields ?? {})}`),
});

export async function local(options: Options): Promise<void> {
  const files = await Promise.all(options.config.map(async (file) => ({ file, config: await readConfigFile(file) })));
  const configs = files.map(({ config }) => config);
  const { routers, port } = options;
  const follows = options.follow && parseFollows(options.follow);
  const writeEnv = options.writeEnv === undefined ? undefined : openEnvFile(options.writeEnv);
  const logOf = (name: string) => logWith(configs.length > 1 ? `${name}: ` : '');

  // Nothing outlasts the process, so there is nothing to finish first.
  const stopped = signalled();
  const stack = await Promise.race([startLocalStack(configs, { routers, port, follows }, logOf), stopped]);
  if (!stack) return;
  const addresses = Object.entries(stack.addresses());
  const contexts = await Promise.all(
    addresses.map(async ([name, { env, externalQueues, options: address }]) => {
      const { url } = await serveConsole(await openSession(connect(address, logOf(name)), options));
      return [name, { env, externalQueues, consoleUrl: url }] as const;
    }),
  );
  const first = contexts[0]?.[1];
  const env = first?.env ?? {};
  writeEnv?.(env);
  await print(options.json ? jsonLines({ ...first, contexts: Object.fromEntries(contexts) }) : envLines(env));
  note(
    ...addresses.flatMap(([, address]) => externalLines(address)),
    ...addresses.slice(1).map(
      ([
        name,
        {
          options: { context },
        },
      ]) => `For ${name}, set LANEWAY_CONTEXT=${context}`,
    ),
    ...contexts.map(([name, { consoleUrl }]) => `The console of ${name} is at ${consoleUrl}`),
    ...configs.map(
      (config) =>
        `${config.name} is ready at ${env.AWS_ENDPOINT_URL_SQS}, with ${counted(routers ?? config.routers, 'router')}.`,
    ),
    'It is all in memory. An edit of the config is applied at once. Ctrl-C ends it.',
  );
  for (const { file, config } of files) applyEdits(stack, file, config);
  await stopped;
}

function parseFollows(pairs: readonly string[]): Record<string, string[]> {
  const follows = new Map<string, string[]>();
  for (const pair of pairs) {
    const [, follower, followed] = /^([^=]+)=([^=]+)$/.exec(pair) ?? [];
    if (!follower || !followed) throw new Error(`--follow is "${pair}"; name two contexts, as in shipping=orders`);
    follows.set(follower, [...(follows.get(follower) ?? []), followed]);
  }
  return Object.fromEntries(follows);
}

const externalLines = (address?: LocalAddress) =>
  Object.entries(address?.externalQueues ?? {}).map(([name, url]) => `The external endpoint ${name} is ${url}`);

/** The file is polled, since many editors save by replacing it, which ends a watch by the operating system. */
function applyEdits(stack: LocalStack, file: string, first: Config): void {
  if (file === '-' || !statSync(file, { throwIfNoEntry: false })?.isFile()) return;
  const { name } = first;
  let inForce = JSON.stringify(first);
  async function apply() {
    const config = await readConfigFile(file);
    if (config.name !== name)
      throw new Error(`${file} renames ${name}, which makes it another context; restart for that`);
    if (JSON.stringify(config) === inForce) return;
    await stack.update(config);
    inForce = JSON.stringify(config);
    note(...externalLines(stack.addresses()[name]), `Applied ${file}.`);
  }
  let turn = Promise.resolve();
  const onChange = () => {
    turn = turn.then(apply).catch((error: unknown) => note(...describeError(error), `${name} keeps its last config.`));
  };
  watchFile(file, { interval: LOOK_EVERY_MS }, onChange);
  // The file may have been edited while the stack started.
  onChange();
}
