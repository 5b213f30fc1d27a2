import { hash, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { CreateTableCommand, DescribeTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { CreateTopicCommand, SNSClient, SubscribeCommand } from '@aws-sdk/client-sns';
import { CreateQueueCommand, GetQueueAttributesCommand, SQSClient } from '@aws-sdk/client-sqs';
import type { AwsOptions } from '../../platform/aws/call';
import { controlTableName } from '../../platform/store/control';
import type { Config } from '../../protocol/config';
import type { Deployment } from '../../protocol/deployment';
import { own } from '../../protocol/json';
import { TIMING } from '../../protocol/timing';

const FIFO = { FifoQueue: 'true', DeduplicationScope: 'messageGroup', FifoThroughputLimit: 'perMessageGroupId' };
const INBOX = { MessageRetentionPeriod: String(TIMING.inboxRetentionSeconds) };

/**
 * Makes in the emulators what the construct makes on AWS. Given the deployment before, it adds what the config has gained.
 *
 * The ways into a context have the same names at each start, so that a client outlives a restart. A lane's name is new
 * each time, as on AWS, so that no node can take the lane of a later start, or one that is added again, for the old one.
 */
export async function provision(
  aws: AwsOptions,
  context: string,
  config: Config,
  before?: Deployment,
): Promise<Deployment> {
  const sqs = new SQSClient(aws);
  const sns = new SNSClient(aws);
  // A context's name and an endpoint's together could pass SQS's 80 characters.
  const prefix = hash('sha256', context).slice(0, 8);
  const queue = async (name: string, Attributes: Record<string, string>) =>
    (await sqs.send(new CreateQueueCommand({ QueueName: `${prefix}-${name}`, Attributes }))).QueueUrl ?? '';
  const topic = async (name: string) =>
    (await sns.send(new CreateTopicCommand({ Name: `${prefix}-${name}` }))).TopicArn ?? '';
  const several = (count: number, make: (index: number) => string | Promise<string>) =>
    Promise.all(Array.from({ length: count }, async (_, index) => make(index)));

  try {
    if (!before) await Promise.all([context, controlTableName(context)].map((name) => createTable(aws, name)));
    const lanes = Object.entries(config.endpoints).map(async ([name, { lanes: count, external }]) => {
      const wasExternal = own(before?.config.endpoints ?? {}, name)?.external;
      const kept = wasExternal === false ? own(before?.laneUrls ?? {}, name) : undefined;
      const lane = (index: number) =>
        kept?.[index] ?? queue(`lane-${name}-${index}-${randomBytes(4).toString('hex')}.fifo`, FIFO);
      return [name, external ? [await queue(`external-${name}.fifo`, FIFO)] : await several(count, lane)] as const;
    });
    const deployment = {
      ...before,
      config,
      laneUrls: Object.fromEntries(await Promise.all(lanes)),
      entryQueueUrl: await queue('entry.fifo', FIFO),
      entryId: before?.entryId ?? randomBytes(6).toString('base64url'),
      inboxUrls: await several(config.routers, (index) => queue(`inbox-${index + 1}`, INBOX)),
      retryQueueUrl: await queue('retry.fifo', FIFO),
      controlTopicArn: await topic('control'),
      eventsTopicArn: await topic('events.fifo'),
    };
    for (const url of deployment.inboxUrls) await subscribe(aws, deployment.controlTopicArn, url, true);
    await subscribe(aws, deployment.eventsTopicArn, deployment.entryQueueUrl, false);
    return deployment;
  } finally {
    sqs.destroy();
    sns.destroy();
  }
}

/** Has a topic feed a queue. To do so again changes nothing. */
export async function subscribe(aws: AwsOptions, TopicArn: string, QueueUrl: string, raw: boolean): Promise<void> {
  const sqs = new SQSClient(aws);
  const sns = new SNSClient(aws);
  try {
    const { Attributes } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['QueueArn'] }));
    const subscription = { TopicArn, Protocol: 'sqs', Endpoint: Attributes?.QueueArn };
    await sns.send(new SubscribeCommand({ ...subscription, Attributes: { RawMessageDelivery: String(raw) } }));
  } finally {
    sqs.destroy();
    sns.destroy();
  }
}

export async function createTable(aws: AwsOptions, TableName: string): Promise<void> {
  const client = new DynamoDBClient(aws);
  await client.send(
    new CreateTableCommand({
      TableName,
      BillingMode: 'PAY_PER_REQUEST',
      AttributeDefinitions: ['pk', 'sk'].map((AttributeName) => ({ AttributeName, AttributeType: 'S' })),
      KeySchema: [
        { AttributeName: 'pk', KeyType: 'HASH' },
        { AttributeName: 'sk', KeyType: 'RANGE' },
      ],
    }),
  );
  while ((await client.send(new DescribeTableCommand({ TableName }))).Table?.TableStatus !== 'ACTIVE') await sleep(5);
  client.destroy();
}
