import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  GetQueueAttributesCommand,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  SQSClient,
  type MessageSystemAttributeName,
} from '@aws-sdk/client-sqs';
import { AWS_LIMITS } from '../../protocol/limits';
import type { Attributes } from '../../protocol/message';
import type { Queues, Received } from '../ports';
import { fromSdkAttributes, toSdkAttributes } from './attributes';
import { Clients, entryOutcomes, toServiceError, type AwsOptions } from './call';
import { asSdkBytes, PlainJsonProtocol } from './plain-json';
import { dataConnections, trafficOf } from './traffic';

type SystemAttributes = Partial<Record<MessageSystemAttributeName, string>>;

/** `system` has SQS's own attributes, which the SDK and Lambda's events spell alike. */
export function toReceived(
  handle: string,
  body: string,
  attributes: Attributes,
  system: SystemAttributes = {},
): Received {
  return {
    handle,
    body,
    attributes,
    group: system.MessageGroupId ?? '',
    deduplicationId: system.MessageDeduplicationId ?? '',
    sequence: system.SequenceNumber ?? '',
    traceHeader: system.AWSTraceHeader,
    sentAt: Number(system.SentTimestamp),
    firstReceivedAt: Number(system.ApproximateFirstReceiveTimestamp),
    receiveCount: Number(system.ApproximateReceiveCount),
  };
}

function fail(error: unknown): never {
  throw toServiceError('SQS', error);
}

/** The polls that are under way, by queue. */
class OpenPolls {
  /** How many there are beyond each queue's first. Those of the inbox are control traffic, and do not count. */
  extra = 0;
  private readonly byQueue = new Map<string, number>();

  count<T>(url: string, poll: Promise<T>): Promise<T> {
    if (trafficOf('SQS', url) === 'control') return poll;
    this.add(url, 1);
    return poll.finally(() => this.add(url, -1));
  }

  private add(url: string, change: 1 | -1): void {
    const before = this.byQueue.get(url) ?? 0;
    this.byQueue.set(url, before + change);
    if (Math.max(before, before + change) > 1) this.extra += change;
  }
}

export function sqsQueues(options: AwsOptions): Queues & { close(): void } {
  // URLs come from the table, and must not choose where signed requests go. TLS makes the MD5 check redundant.
  const sqs = { useQueueUrlAsEndpoint: false, md5: false as const, protocol: PlainJsonProtocol };
  const clients = new Clients('SQS', options, (settings) => new SQSClient({ ...settings, ...sqs }));
  const polls = new OpenPolls();
  const mostExtraPolls = dataConnections();
  return {
    async send(QueueUrl, messages) {
      const Entries = messages.map((message, index) => ({
        Id: String(index),
        MessageBody: message.body,
        MessageGroupId: message.group,
        MessageDeduplicationId: message.deduplicationId,
        MessageAttributes: toSdkAttributes(message.attributes, asSdkBytes),
        MessageSystemAttributes: message.traceHeader
          ? { AWSTraceHeader: { DataType: 'String', StringValue: message.traceHeader } }
          : undefined,
      }));
      const reply = await (
        await clients.for(QueueUrl)
      )
        .send(new SendMessageBatchCommand({ QueueUrl, Entries }))
        .catch(fail);
      return entryOutcomes('SQS', Entries.length, reply);
    },

    async receive(QueueUrl, { waitSeconds, visibilitySeconds, most = AWS_LIMITS.batchEntries }) {
      const command = new ReceiveMessageCommand({
        QueueUrl,
        MaxNumberOfMessages: most,
        WaitTimeSeconds: waitSeconds,
        VisibilityTimeout: visibilitySeconds,
        MessageAttributeNames: ['All'],
        MessageSystemAttributeNames: ['All'],
      });
      const { Messages = [] } = await polls.count(QueueUrl, clients.of('poll').send(command)).catch(fail);
      return Messages.map(({ ReceiptHandle = '', Body = '', MessageAttributes, Attributes }) =>
        toReceived(ReceiptHandle, Body, fromSdkAttributes(MessageAttributes), Attributes),
      );
    },

    hasSparePoll: () => polls.extra < mostExtraPolls,

    async delete(QueueUrl, handles) {
      const Entries = handles.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle }));
      const reply = await (
        await clients.for(QueueUrl)
      )
        .send(new DeleteMessageBatchCommand({ QueueUrl, Entries }))
        .catch(fail);
      return entryOutcomes('SQS', Entries.length, reply);
    },

    async setVisibility(QueueUrl, changes) {
      const Entries = changes.map(({ handle, seconds }, index) => ({
        Id: String(index),
        ReceiptHandle: handle,
        VisibilityTimeout: seconds,
      }));
      const reply = await (
        await clients.for(QueueUrl)
      )
        .send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries }))
        .catch(fail);
      return entryOutcomes('SQS', Entries.length, reply);
    },

    async depth(QueueUrl) {
      const AttributeNames = ['ApproximateNumberOfMessages', 'ApproximateNumberOfMessagesNotVisible'] as const;
      const command = new GetQueueAttributesCommand({ QueueUrl, AttributeNames: [...AttributeNames] });
      const { Attributes = {} } = await (await clients.for(QueueUrl)).send(command).catch(fail);
      return AttributeNames.reduce((sum, name) => sum + Number(Attributes[name] ?? 0), 0);
    },

    close: () => clients.close(),
  };
}
