import { RemovalPolicy } from 'aws-cdk-lib';
import { Rule } from 'aws-cdk-lib/aws-events';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { Laneway } from 'laneway/cdk';
import { newApp, newStack } from '../cdk/synth';
import { Account } from './account';
import { environmentsThatWork, sparePermissions } from './audit';
import { DeployedStack } from './stack';

/** Whatever reaches the context goes to the queue `Out`. */
function synthesize() {
  const app = newApp();
  const stack = newStack({}, app);
  const laneway = new Laneway(stack, 'Story', {
    config: {
      ...{ name: 'fed', routers: 1, endpoints: { out: { external: true } } },
      ...{ routes: [{ type: '*', to: 'out' }], subscriptions: { Followed: ['out'] } },
    },
    externalQueues: { out: new Queue(stack, 'Out', { fifo: true }) },
    encryptionKey: new Key(stack, 'Key'),
    removalPolicy: RemovalPolicy.DESTROY,
  });
  const rule = new Rule(stack, 'Payments', { eventPattern: { source: ['payments'] } });
  laneway.addSource('Rule', { rule, key: 'detail.account' });
  laneway.addSource('Topic', { topic: new Topic(stack, 'News'), key: 'account', type: 'News' });
  const queue = new Queue(stack, 'Jobs', { encryptionMasterKey: new Key(stack, 'JobsKey') });
  laneway.addSource('Queue', { queue, key: 'account' });
  laneway.addSource('Bucket', { bucket: new Bucket(stack, 'Uploads') });
  laneway.follow(new Topic(stack, 'Other', { fifo: true }));
  laneway.grantRead(new Role(stack, 'Read', { assumedBy: new AccountRootPrincipal() }));
  return app.synth().directory;
}

let account;
let stack;
beforeAll(async () => {
  account = await Account.open();
  stack = new DeployedStack(account, 'Test');
  await stack.deploy(synthesize());
}, 180_000);
afterAll(() => account?.close());

describe("a context that AWS's services feed", () => {
  const made = (type, id) => stack.find(type, id).made;

  /** Delivers as a service does, under the queue's policy and its key's. */
  async function deliver(service, SourceArn, queueArn, body) {
    const context = { 'aws:SourceArn': SourceArn, 'aws:SourceAccount': '000000000000' };
    expect(account.iam.authorize(`${service}.amazonaws.com`, 'sqs:SendMessage', queueArn, context)).toBe(true);
    await account.sqs.sendMessage({
      QueueUrl: account.iam.resources.get(queueArn).url,
      MessageBody: JSON.stringify(body),
    });
  }

  it('gets each message under its key, also after a refused send, and parks the one that has none', async () => {
    const rule = stack.find('AWS::Events::Rule', 'Payments');
    const event = { id: 'e1', 'detail-type': 'Paid', detail: { account: 'by-rule' } };
    for (const body of [event, event, { ...event, id: 'e2', detail: {} }])
      await deliver('events', rule.made.Arn, rule.properties.Targets[0].Arn, body);
    const [{ QueueArn }] = stack.find('Custom::S3BucketNotifications', '').properties.NotificationConfiguration
      .QueueConfigurations;
    const record = { eventSource: 'aws:s3', eventName: 'ObjectCreated:Put', s3: { object: { key: 'by%2Dbucket' } } };
    await deliver('s3', made('AWS::S3::Bucket', 'Uploads').Arn, QueueArn, { Records: [record] });
    await account.sns.publish({ TopicArn: made('AWS::SNS::Topic', 'News').Ref, Message: '{"account":"by-topic"}' });
    account.gateway.refuseOnce(stack.function('StorySourceQueue').role, 'sqs:SendMessage');
    await account.sqs.sendMessage({
      QueueUrl: made('AWS::SQS::Queue', 'Jobs').Ref,
      MessageBody: '{"type":"Job","account":"by-queue"}',
    });
    for (const type of ['Unwanted', 'Followed']) {
      const ids = { MessageGroupId: 'by-following', MessageDeduplicationId: type };
      await account.sns.publish({
        TopicArn: made('AWS::SNS::Topic', 'Other').Ref,
        Message: JSON.stringify({ type }),
        ...ids,
      });
    }

    const got = [];
    const QueueUrl = made('AWS::SQS::Queue', 'Out').Ref;
    await account.eventually(async () => {
      const all = { MessageSystemAttributeNames: ['All'], MaxNumberOfMessages: 10 };
      for (const { ReceiptHandle, Attributes, Body } of (await account.sqs.receiveMessage({ QueueUrl, ...all }))
        .Messages ?? []) {
        got.push([Attributes.MessageGroupId, JSON.parse(Body)]);
        await account.sqs.deleteMessage({ QueueUrl, ReceiptHandle });
      }
      expect(got.toSorted(([a], [b]) => a.localeCompare(b))).toEqual([
        ['by-bucket', record],
        ['by-following', { type: 'Followed' }],
        ['by-queue', { type: 'Job', account: 'by-queue' }],
        ['by-rule', event],
        ['by-topic', { account: 'by-topic' }],
      ]);
      const parked = await account.laneway(
        stack.find('AWS::IAM::Role', 'Read').id,
        stack.output('StoryContext'),
        'failures',
      );
      expect(parked).toMatchObject([{ type: 'Paid', error: expect.stringMatching(/source Rule .* detail\.account/) }]);
    });
  }, 120_000);

  it('gives a source no permission and no setting that it does not need', async () => {
    expect(sparePermissions([account.iam]).filter((permission) => permission.startsWith('SourceQueue'))).toEqual([]);
    const functions = new Map([['source', stack.function('StorySourceQueue')]]);
    expect(await environmentsThatWork(Object.assign(Object.create(account), { functions }))).toEqual([]);
  });
});
