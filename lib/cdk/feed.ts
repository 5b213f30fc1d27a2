import { Stack, Token, Validations } from 'aws-cdk-lib';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Subscription, SubscriptionProtocol, type ITopic, type SubscriptionOptions } from 'aws-cdk-lib/aws-sns';
import { QueueEncryption, type IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';

function allowSns(actions: string[], resource: string, source: string): PolicyStatement {
  return new PolicyStatement({
    principals: [new ServicePrincipal('sns.amazonaws.com')],
    actions,
    resources: [resource],
    conditions: { ArnLike: { 'aws:SourceArn': source } },
  });
}

/**
 * Subscribes a queue to a topic. The CDK's SqsSubscription names the topic in the policy of the queue's key, which is
 * a cycle where the topic has that key too.
 */
export function feed(
  topic: ITopic,
  queue: IQueue,
  id: string,
  options: Pick<SubscriptionOptions, 'rawMessageDelivery' | 'filterPolicy'>,
  scope: Construct = queue,
): Subscription {
  if (queue.encryptionType === QueueEncryption.KMS_MANAGED) {
    throw new Error(
      `SNS cannot use the key of ${queue.node.path}; encrypt that queue with SQS_MANAGED or your own key`,
    );
  }
  const { account, region } = topic.env;
  const anyTopic = Stack.of(topic).formatArn({ service: 'sns', account, region, resource: '*' });
  const toQueue = queue.addToResourcePolicy(allowSns(['sqs:SendMessage'], queue.queueArn, topic.topicArn));
  const toKey = queue.encryptionMasterKey?.addToResourcePolicy(
    allowSns(['kms:Decrypt', 'kms:GenerateDataKey'], '*', anyTopic),
  );
  const warn = (what: string, actions: string) =>
    Validations.of(queue).addWarning(
      'LanewayImportedPolicy',
      `${what} is imported. Allow sns.amazonaws.com ${actions} in its policy, or SNS will deliver nothing here.`,
    );
  if (!toQueue.statementAdded) warn('This queue', 'sqs:SendMessage');
  if (toKey?.statementAdded === false) warn("This queue's key", 'kms:Decrypt and kms:GenerateDataKey');

  const subscription = new Subscription(scope, id, {
    ...options,
    topic,
    protocol: SubscriptionProtocol.SQS,
    endpoint: queue.queueArn,
    region: Token.isUnresolved(region) || region === queue.env.region ? undefined : region,
  });
  if (toQueue.policyDependable) subscription.node.addDependency(toQueue.policyDependable);
  return subscription;
}
