import { Duration, RemovalPolicy, Validations } from 'aws-cdk-lib';
import { AttributeType, BillingMode, Table, TableEncryption, type TableProps } from 'aws-cdk-lib/aws-dynamodb';
import { AnyPrincipal, Effect, PolicyDocument, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { Alias, type IKey } from 'aws-cdk-lib/aws-kms';
import { FifoThroughputScope, Topic } from 'aws-cdk-lib/aws-sns';
import * as sqs from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { controlTableName } from '../platform/store/control';
import type { Config } from '../protocol/config';
import { own } from '../protocol/json';
import { AWS_LIMITS } from '../protocol/limits';
import { TIMING } from '../protocol/timing';
import { feed } from './feed';
import type { LanewayProps } from './props';

/** Grants name lanes by these tags, so that they still cover a lane that a deploy has removed from the template. */
export const LANE_TAGS = { context: 'laneway:context', endpoint: 'laneway:endpoint' } as const;

/** Lambda demands that a mapped queue's visibility timeout be no shorter than its function's timeout. */
export const FORWARDER_TIMEOUT = Duration.seconds(20);
export const REDRIVE_TIMEOUT = Duration.minutes(5);
const RETENTION = Duration.days(14);
const VISIBILITY_MARGIN = Duration.seconds(10);

/** What holds a context's messages and state. Construct ids here make logical ids: a new one replaces the resource. */
export class Resources extends Construct {
  readonly table: Table;
  readonly controlTable: Table;
  readonly entry: sqs.Queue;
  readonly retry: sqs.Queue;
  readonly control: Topic;
  readonly events: Topic;
  readonly inboxes: readonly sqs.Queue[];
  readonly externalQueues: readonly sqs.IQueue[];
  readonly laneUrls: Readonly<Record<string, readonly string[]>>;
  readonly key?: IKey;
  readonly removalPolicy: RemovalPolicy;

  constructor(scope: Construct, id: string, config: Config, props: LanewayProps) {
    super(scope, id);
    const { externalQueues = {} } = props;
    this.key = props.encryptionKey;
    this.removalPolicy = props.removalPolicy ?? RemovalPolicy.RETAIN;
    this.externalQueues = Object.values(externalQueues);

    this.table = this.addTable('Table', { removalPolicy: this.removalPolicy });
    this.controlTable = this.addTable('ControlTable', {
      tableName: controlTableName(this.table.tableName),
      // If the deploy that adds it is rolled back, a table left under this name would make the next attempt fail.
      removalPolicy:
        this.removalPolicy === RemovalPolicy.RETAIN ? RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE : this.removalPolicy,
    });
    this.entry = this.addFifoQueue('Entry', FORWARDER_TIMEOUT);
    this.retry = this.addFifoQueue('Retry', REDRIVE_TIMEOUT);

    const masterKey = this.key ?? Alias.fromAliasName(this, 'TopicKey', 'alias/aws/sns');
    this.control = new Topic(this, 'Control', { masterKey, enforceSSL: true });
    this.events = new Topic(this, 'Events', {
      masterKey,
      enforceSSL: true,
      fifo: true,
      fifoThroughputScope: FifoThroughputScope.MESSAGE_GROUP,
      // The CDK would name it after its path, which two stages can share.
      topicName: `${this.table.tableName}-events.fifo`,
    });
    // The router tells an event from a command by SNS's envelope.
    feed(this.events, this.entry, 'Subscription', { rawMessageDelivery: false });
    this.inboxes = Array.from({ length: config.routers }, (_, index) => this.addInbox(index + 1));

    const lanes = Object.entries(config.endpoints).map(([name, endpoint]) => {
      const external = own(externalQueues, name);
      return [name, external ? [external.queueUrl] : this.addLanes(name, endpoint.lanes)] as const;
    });
    this.laneUrls = Object.fromEntries(lanes);

    for (const queue of [this.entry, this.retry]) {
      (queue.node.findChild('Policy') as sqs.QueuePolicy).applyRemovalPolicy(this.removalPolicy);
    }
    Validations.of(this).acknowledge({
      id: 'AwsSolutions-SQS3',
      reason: "A move to a dead-letter queue lets a key's later commands overtake. Failures are parked in the table.",
    });
  }

  /** Where a source's messages wait for its function. They wait for as long as the entry queue's would. */
  addSourceQueue(scope: Construct, isFifo: boolean): sqs.Queue {
    const queue = new sqs.Queue(scope, 'Queue', {
      ...(isFifo ? this.fifo : { ...this.encryption, retentionPeriod: RETENTION }),
      enforceSSL: true,
      visibilityTimeout: FORWARDER_TIMEOUT.plus(VISIBILITY_MARGIN),
      removalPolicy: this.removalPolicy,
    });
    Validations.of(queue).acknowledge({
      id: 'AwsSolutions-SQS3',
      reason: 'What cannot be sent on is parked in the table.',
    });
    return queue;
  }

  private addTable(id: string, props: Pick<TableProps, 'tableName' | 'removalPolicy'>): Table {
    return new Table(this, id, {
      partitionKey: { name: 'pk', type: AttributeType.STRING },
      sortKey: { name: 'sk', type: AttributeType.STRING },
      timeToLiveAttribute: 'expiresAt',
      billingMode: BillingMode.PAY_PER_REQUEST,
      pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
      ...(this.key && { encryption: TableEncryption.CUSTOMER_MANAGED, encryptionKey: this.key }),
      ...props,
    });
  }

  private get encryption(): sqs.QueueProps {
    return this.key ? { encryptionMasterKey: this.key } : { encryption: sqs.QueueEncryption.SQS_MANAGED };
  }

  private get fifo(): sqs.QueueProps {
    return {
      ...this.encryption,
      fifo: true,
      contentBasedDeduplication: false,
      deduplicationScope: sqs.DeduplicationScope.MESSAGE_GROUP,
      fifoThroughputLimit: sqs.FifoThroughputLimit.PER_MESSAGE_GROUP_ID,
      retentionPeriod: RETENTION,
      maxMessageSizeBytes: AWS_LIMITS.queueMessageBytes,
    };
  }

  private addFifoQueue(id: string, consumerTimeout: Duration): sqs.Queue {
    return new sqs.Queue(this, id, {
      ...this.fifo,
      enforceSSL: true,
      visibilityTimeout: consumerTimeout.plus(VISIBILITY_MARGIN),
      removalPolicy: this.removalPolicy,
    });
  }

  private addInbox(seat: number): sqs.Queue {
    const retentionPeriod = Duration.seconds(TIMING.inboxRetentionSeconds);
    const inbox = new sqs.Queue(this, `Inbox${seat}`, { ...this.encryption, enforceSSL: true, retentionPeriod });
    feed(this.control, inbox, 'Subscription', { rawMessageDelivery: true });
    return inbox;
  }

  /**
   * Lanes are always retained, since a deploy or a rollback that removes one must not delete its commands. Their names
   * are CloudFormation's, so one that is added again is a new queue. They share a policy to spare the stack's quota.
   */
  private addLanes(endpoint: string, count: number): string[] {
    const scope = new Construct(this, `Lanes-${endpoint}`);
    const urls = Array.from({ length: count }, (_, index) => {
      const lane = new sqs.Queue(scope, String(index), { ...this.fifo, removalPolicy: RemovalPolicy.RETAIN });
      const { tags } = lane.node.defaultChild as sqs.CfnQueue;
      tags.setTag(LANE_TAGS.context, this.table.tableName);
      tags.setTag(LANE_TAGS.endpoint, endpoint);
      return lane.queueUrl;
    });
    const tlsOnly = new PolicyStatement({
      effect: Effect.DENY,
      principals: [new AnyPrincipal()],
      actions: ['sqs:*'],
      resources: ['*'],
      conditions: { Bool: { 'aws:SecureTransport': 'false' } },
    });
    const policyDocument = new PolicyDocument({ statements: [tlsOnly] });
    new sqs.CfnQueuePolicy(scope, 'Policy', { queues: urls, policyDocument }).applyRemovalPolicy(RemovalPolicy.RETAIN);
    return urls;
  }
}
