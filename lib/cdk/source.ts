import type { Alarm } from 'aws-cdk-lib/aws-cloudwatch';
import { SqsQueue } from 'aws-cdk-lib/aws-events-targets';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import { SqsDestination } from 'aws-cdk-lib/aws-s3-notifications';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { S3_KEY, SOURCE_SETTINGS, SOURCE_VARIABLE } from '../protocol/source';
import { feed } from './feed';
import { BundledFunction, consume, LOOPS_ALLOWED } from './functions';
import type { Monitoring } from './monitoring';
import * as needs from './needs';
import { refuse } from './props';
import { FORWARDER_TIMEOUT } from './resources';
import type { ShiftHost } from './shifts';
import { bucketEventsOf, sourceProblems, type SourceProps } from './source-props';

/** What `addSource` has made. */
export interface Source {
  /** Where the messages wait: the queue that was given, or one that the rule, topic or bucket feeds. */
  readonly queue: IQueue;
  readonly function: IFunction;
  /** Raised when messages wait too long. It is among the context's `alarms` too. */
  readonly alarms: readonly Alarm[];
}

interface Parts {
  readonly host: ShiftHost;
  readonly monitoring: Monitoring;
  readonly logGroup: ILogGroup;
}

const MEMORY_MB = 256;
const MAX_CONCURRENCY = 20;

/** A queue, and a function that gives each of its messages a key and an id and sends it to the entry queue. */
export function addSource(laneway: Construct, name: string, props: SourceProps, parts: Parts): Source {
  const scope = new Construct(laneway, `Source-${name}`);
  const problems = sourceProblems(scope, props);
  if (!/^[\w-]{1,40}$/.test(name)) problems.push('its name must have at most 40 letters, digits, "-" or "_"');
  if (problems.length > 0) refuse(scope, problems);
  const { rule, topic, bucket, filter, key = S3_KEY, id, type } = props;
  const { resources, deployment } = parts.host;

  const queue = props.queue ?? resources.addSourceQueue(scope, topic?.fifo ?? false);
  rule?.addTarget(new SqsQueue(queue));
  // Raw delivery would lose SNS's id for the message, and drop one with over ten attributes.
  if (topic) feed(topic, queue, 'Subscription', { rawMessageDelivery: false });
  for (const event of bucketEventsOf(props))
    bucket?.addEventNotification(event, new SqsDestination(queue), ...(filter ? [filter] : []));

  const settings = { name, entryQueueUrl: resources.entry.queueUrl, isFromTopic: Boolean(topic), key, id, type };
  const fn = new BundledFunction(scope, 'Feeder', resources, parts.logGroup).create({
    ...LOOPS_ALLOWED,
    bundle: 'source',
    description: `Laneway: feeds the entry queue from the source ${name}`,
    memorySize: MEMORY_MB,
    timeout: FORWARDER_TIMEOUT,
    environment: { [SOURCE_VARIABLE]: SOURCE_SETTINGS.encode(settings) },
    needs: needs.source(resources, queue),
  });
  if (queue.encryptionMasterKey !== resources.key) queue.encryptionMasterKey?.grantDecrypt(fn);
  // Routers from before this deploy might not know to park what has no key.
  consume(fn, queue, props.maxConcurrency ?? MAX_CONCURRENCY).node.addDependency(deployment);
  return { queue, function: fn, alarms: parts.monitoring.watchSource(scope, name, queue) };
}
