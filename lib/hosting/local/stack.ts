import { devNull } from 'node:os';
import { startEmulatorThread } from './thread.mjs';
import { suggest } from '../../config/suggest';
import { KeyedQueue } from '../../platform/async/locks';
import { connect } from '../../platform/aws/connect';
import type { Log } from '../../platform/ports';
import type { Config } from '../../protocol/config';
import type { Deployment } from '../../protocol/deployment';
import { own } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { LOCAL_PREFIX, type LocalAddress, type LocalSettings } from '../../protocol/local';
import { LocalContext } from './context';
import { provision, subscribe } from './provision';

export interface LocalStack {
  /** By the config's name, in the order given. */
  addresses(): Record<string, LocalAddress>;
  /** Deploys a new config to the context of its name. State, queues and parked messages stay. */
  update(config: Config): Promise<void>;
}

const REGION = 'us-east-1';
export const DUMMY_CREDENTIAL = 'local';

/**
 * Starts contexts on one embedded AWS, and resolves once each has a leader, if it has routers. It is all in memory, and
 * ends with the process or thread.
 */
export async function startLocalStack(
  configs: readonly Config[],
  settings: LocalSettings,
  logOf: (name: string) => Log,
): Promise<LocalStack> {
  const names = configs.map(({ name }) => name);
  checkSettings(names, settings);
  const { routers, follows } = settings;
  forgetAwsSettings();
  const credentials = { accessKeyId: DUMMY_CREDENTIAL, secretAccessKey: DUMMY_CREDENTIAL };
  const aws = { endpoint: await startEmulatorThread(settings.port), region: REGION, credentials };
  const resourcesFor = (config: Config, before?: Deployment) =>
    provision(aws, LOCAL_PREFIX + config.name, { ...config, routers: Math.max(config.routers, routers ?? 0) }, before);

  const made = await Promise.all(configs.map((config) => resourcesFor(config)));
  const contexts = await Promise.all(
    made.map(async (resources) => {
      const { name } = resources.config;
      const followed = follows ? (own(follows, name) ?? []) : names.filter((other) => other !== name);
      const followedTopicArns = made.flatMap((one) => (followed.includes(one.config.name) ? one.eventsTopicArn : []));
      for (const topic of followedTopicArns) await subscribe(aws, topic, resources.entryQueueUrl, false);
      const deployment: Deployment = { ...resources, followedTopicArns };
      const options = { context: LOCAL_PREFIX + name, aws };
      const running = new LocalContext(connect(options, logOf(name)));
      await running.deploy(deployment, routers ?? deployment.config.routers);
      return { name, options, running, deployment };
    }),
  );

  const deploys = new KeyedQueue();
  return {
    addresses: () => Object.fromEntries(contexts.map((one) => [one.name, addressOf(one.options, one.deployment)])),
    update: (config) =>
      deploys.run(config.name, async () => {
        const context = contexts.find(({ name }) => name === config.name);
        if (!context) throw new Error(`${unknownContext(config.name, names)} (a new name needs a restart)`);
        const deployment = await resourcesFor(config, context.deployment);
        await context.running.deploy(deployment, routers ?? config.routers);
        context.deployment = deployment;
      }),
  };
}

const unknownContext = (name: string, names: readonly string[]) =>
  `"${name}" is not one of the contexts; ${suggest(name, names)}`;

function checkSettings(names: readonly string[], { follows = {}, routers = 0 }: LocalSettings): void {
  if (!Number.isInteger(routers) || routers < 0 || routers > LIMITS.routers)
    throw new Error(`routers is ${routers}; give a whole number up to ${LIMITS.routers}`);
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice !== undefined) throw new Error(`two configs have the name "${twice}"; give each its own`);
  for (const [follower, followed] of Object.entries(follows)) {
    const unknown = [follower, ...followed].find((name) => !names.includes(name));
    if (unknown !== undefined) throw new Error(unknownContext(unknown, names));
    if (followed.includes(follower)) throw new Error(`${follower} gets its own events already; name another context`);
  }
}

function addressOf(options: LocalAddress['options'], deployment: Deployment): LocalAddress {
  const { endpoint } = options.aws;
  const external = Object.entries(deployment.laneUrls).filter(([name]) => deployment.config.endpoints[name]?.external);
  return {
    options,
    externalQueues: Object.fromEntries(external.map(([name, [url = '']]) => [name, url])),
    env: {
      LANEWAY_CONTEXT: options.context,
      LANEWAY_ENTRY_QUEUE_URL: deployment.entryQueueUrl,
      LANEWAY_EVENTS_TOPIC_ARN: deployment.eventsTopicArn,
      AWS_ENDPOINT_URL_SQS: endpoint,
      AWS_ENDPOINT_URL_SNS: endpoint,
      AWS_ENDPOINT_URL_DYNAMODB: endpoint,
      AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: 'false',
      AWS_REGION: REGION,
      AWS_DEFAULT_REGION: REGION,
      AWS_ACCESS_KEY_ID: DUMMY_CREDENTIAL,
      AWS_SECRET_ACCESS_KEY: DUMMY_CREDENTIAL,
    },
  };
}

/** Even with an endpoint and credentials given, some AWS_ variables make the SDK contact AWS or refuse the endpoint. */
function forgetAwsSettings(): void {
  const isSetting = (name: string) => name.startsWith('AWS_') && !name.startsWith('AWS_SDK_JS_');
  for (const name of Object.keys(process.env).filter(isSetting)) delete process.env[name];
  Object.assign(process.env, {
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
  });
}
