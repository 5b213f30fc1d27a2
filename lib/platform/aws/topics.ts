import { ListSubscriptionsByTopicCommand, PublishBatchCommand, SNSClient } from '@aws-sdk/client-sns';
import type { Topics } from '../ports';
import { toSdkAttributes } from './attributes';
import { Clients, entryOutcomes, toServiceError, type AwsOptions } from './call';

export function snsTopics(options: AwsOptions): Topics & { close(): void } {
  const clients = new Clients('SNS', options, (settings) => new SNSClient(settings));
  return {
    async publish(TopicArn, messages) {
      const PublishBatchRequestEntries = messages.map((message, index) => ({
        Id: String(index),
        Message: message.body,
        MessageGroupId: message.group,
        MessageDeduplicationId: message.deduplicationId,
        MessageAttributes: toSdkAttributes(message.attributes),
      }));
      try {
        const reply = await (
          await clients.for(TopicArn)
        ).send(new PublishBatchCommand({ TopicArn, PublishBatchRequestEntries }));
        return entryOutcomes('SNS', messages.length, reply);
      } catch (error) {
        throw toServiceError('SNS', error);
      }
    },
    async hasOneSubscriber(TopicArn) {
      try {
        const reply = await (await clients.for(TopicArn)).send(new ListSubscriptionsByTopicCommand({ TopicArn }));
        return reply.Subscriptions?.length === 1 && !reply.NextToken;
      } catch (error) {
        throw toServiceError('SNS', error);
      }
    },
    close: () => clients.close(),
  };
}
