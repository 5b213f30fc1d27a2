// What CloudFormation does for each type of resource. `create` returns what Ref and Fn::GetAtt give.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { arn, permissionsOf, queueArn, roleArn } from './iam';
import { LambdaFunction, startMapping } from './lambda';

const customerKey = (key?: string) => (key?.includes(':key/') ? key : undefined);

/** CloudFormation hands a custom resource every scalar as a string. */
const stringified = (value) =>
  JSON.parse(JSON.stringify(value, (_key, part) => (typeof part === 'object' ? part : String(part))));

/** A resource that is nothing but permissions. */
function policy(permissions) {
  const create = ({ account, id, properties }) => void account.iam.attach(id, permissions(properties));
  return { create, update: create, delete: ({ account, id }) => account.iam.detach(id) };
}

const inert = { create: ({ name, properties }) => ({ Ref: properties.DashboardName ?? name, Arn: name }), update() {} };

const queue = {
  async create({ account, name, properties: { Tags = [], ...attributes } }) {
    const QueueName = attributes.FifoQueue ? `${name}.fifo` : name;
    const { QueueUrl } = await account.sqs.createQueue({ QueueName, Attributes: stringified(attributes) });
    const tags = Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));
    const key = customerKey(attributes.KmsMasterKeyId);
    account.iam.resources.set(queueArn(QueueUrl), { tags, key, url: QueueUrl, ...attributes });
    return { Ref: QueueUrl, Arn: queueArn(QueueUrl), QueueName };
  },
  delete: ({ account, made }) => account.sqs.deleteQueue({ QueueUrl: made.Ref }),
};

const topic = {
  async create({ account, name, properties: { TopicName = name, ...attributes } }) {
    const { TopicArn } = await account.sns.createTopic({ Name: TopicName, Attributes: stringified(attributes) });
    account.iam.resources.set(TopicArn, { key: customerKey(attributes.KmsMasterKeyId) });
    return { Ref: TopicArn, TopicName };
  },
  delete: ({ account, made }) => account.sns.deleteTopic({ TopicArn: made.Ref }),
};

const subscription = {
  async create({ account, properties: { TopicArn, Protocol, Endpoint, RawMessageDelivery = false, FilterPolicy } }) {
    // SNS drops what a queue's policy refuses, and tells no publisher.
    if (!account.iam.authorize('sns.amazonaws.com', 'sqs:SendMessage', Endpoint, { 'aws:SourceArn': TopicArn })) return;
    const Attributes = { RawMessageDelivery: String(RawMessageDelivery), FilterPolicy: JSON.stringify(FilterPolicy) };
    return { Ref: (await account.sns.subscribe({ TopicArn, Protocol, Endpoint, Attributes })).SubscriptionArn };
  },
  delete: ({ account, made }) => account.sns.unsubscribe({ SubscriptionArn: made.Ref }),
};

const table = {
  async create({ account, name: generated, properties }) {
    const { TableName: name = generated, KeySchema, AttributeDefinitions, BillingMode, SSESpecification } = properties;
    await account.dynamodb.createTable({ TableName: name, KeySchema, AttributeDefinitions, BillingMode });
    const Arn = arn('dynamodb', `table/${name}`);
    account.iam.resources.set(Arn, { key: SSESpecification?.KMSMasterKeyId });
    return { Ref: name, Arn };
  },
  delete: ({ account, made }) => account.dynamodb.deleteTable({ TableName: made.Ref }),
};

const key = {
  create({ account, id, properties }) {
    const Arn = arn('kms', `key/${randomUUID()}`);
    const permissions = permissionsOf(properties.KeyPolicy, { on: Arn });
    // Roles' own policies count for a key only while it defers to its account.
    const [deferral, ...others] = permissions;
    expect(deferral).toMatchObject({ effect: 'Allow', principal: arn('iam', 'root'), action: 'kms:*' });
    account.iam.attach(id, others);
    return { Arn };
  },
};

const assetOf = ({ assembly, properties }) => join(assembly, `asset.${properties.Code.S3Key.replace(/\.zip$/, '')}`);

const lambda = {
  create(request) {
    const Arn = arn('lambda', `function:${request.name}`);
    // The CDK's own function, in Python, that sets a bucket's notifications.
    if (request.properties.Code.ZipFile) return { Ref: request.name, Arn };
    request.account.functions.set(Arn, new LambdaFunction(request.account, request.properties, assetOf(request)));
    const { Role, LoggingConfig } = request.properties;
    const stream = arn('logs', `log-group:${LoggingConfig.LogGroup}:log-stream:1`);
    for (const action of ['logs:CreateLogStream', 'logs:PutLogEvents'])
      request.account.iam.authorize(Role, action, stream);
    return { Ref: request.name, Arn };
  },
  update: (request) => request.account.functions.get(request.made.Arn).update(request.properties, assetOf(request)),
  // Lambda would let an invocation run on, without its role. None should be left but a tick's.
  delete: ({ account, made }) => account.eventually(() => expect(account.functions.get(made.Arn).running.size).toBe(0)),
};

const mapping = {
  create({ account, id, properties }) {
    const fn = account.functions.get(arn('lambda', `function:${properties.FunctionName}`));
    const { url, VisibilityTimeout = 30 } = account.iam.resources.get(properties.EventSourceArn);
    // Lambda checks these as it makes the mapping.
    expect(VisibilityTimeout).toBeGreaterThanOrEqual(fn.properties.Timeout);
    for (const action of ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes']) {
      if (!account.iam.authorize(fn.properties.Role, action, properties.EventSourceArn)) {
        throw new Error(`${id}: the function's role lacks ${action}`);
      }
    }
    const Ref = randomUUID();
    const EventSourceMappingArn = arn('lambda', `event-source-mapping:${Ref}`);
    account.mappings.set(EventSourceMappingArn, startMapping(account, fn, url, properties));
    return { Ref, EventSourceMappingArn };
  },
  delete: ({ account, made }) => account.mappings.get(made.EventSourceMappingArn).stop(),
};

const rule = {
  create({ account, id, name, properties, made = { Arn: arn('events', `rule/${name}`) } }) {
    if (!properties.ScheduleExpression) return made;
    const source = { 'aws:SourceArn': made.Arn };
    // A tick waits for the next when its permission, which must name the rule, has yet to be made.
    const permitted = () => account.iam.permissions.some(({ conditions }) => conditions.flat(2).includes(made.Arn));
    account.schedules.set(id, () =>
      (permitted() ? properties.Targets : [])
        .filter(({ Arn }) => account.iam.authorize('events.amazonaws.com', 'lambda:InvokeFunction', Arn, source))
        .map(({ Arn, Input = '{}' }) => account.functions.get(Arn).invoke(JSON.parse(Input))),
    );
    return made;
  },
  update: (request) => rule.create(request),
  delete: ({ account, id }) => account.schedules.delete(id),
};

async function askHook(RequestType: string, { account, id, type, properties, old, made }) {
  const RequestId = randomUUID();
  const ids = { RequestId, StackId: arn('cloudformation', 'stack/test/1'), LogicalResourceId: id };
  let answer;
  account.answers.set(`/${RequestId}`, (body) => (answer = body));
  const fn = account.functions.get(properties.ServiceToken);
  const invoked = fn.invoke({
    ...ids,
    RequestType,
    ServiceToken: properties.ServiceToken,
    ResponseURL: `${account.gateway.url}/${RequestId}`,
    ResourceType: type,
    PhysicalResourceId: made?.Ref,
    ResourceProperties: stringified(properties),
    OldResourceProperties: old && stringified(old),
  });
  await account.eventually(() => expect(answer).toBeDefined());
  await invoked;
  expect(answer).toEqual({ ...ids, Status: 'SUCCESS', PhysicalResourceId: made?.Ref ?? expect.stringMatching(/./) });
  return { Ref: answer.PhysicalResourceId };
}

export const CUSTOM_RESOURCE = {
  create: (request) => askHook('Create', request),
  update: (request) => askHook('Update', request),
  delete: (request) => askHook('Delete', request),
};

export const PROVIDERS = {
  'AWS::SQS::Queue': queue,
  'AWS::SNS::Topic': topic,
  'AWS::SNS::Subscription': subscription,
  'AWS::DynamoDB::Table': table,
  'AWS::KMS::Key': key,
  'AWS::Lambda::Function': lambda,
  'AWS::Lambda::EventSourceMapping': mapping,
  'AWS::Events::Rule': rule,
  'AWS::IAM::Role': { create: ({ id }) => ({ Ref: id, Arn: roleArn(id) }) },
  'AWS::Logs::LogGroup': { create: ({ name }) => ({ Ref: name, Arn: arn('logs', `log-group:${name}:*`) }) },
  'AWS::IAM::Policy': policy(({ Roles, PolicyDocument }) =>
    Roles.flatMap((role) => permissionsOf(PolicyDocument, { role: roleArn(role) })),
  ),
  'AWS::SQS::QueuePolicy': policy(({ Queues, PolicyDocument }) =>
    Queues.flatMap((url) => permissionsOf(PolicyDocument, { on: queueArn(url) })),
  ),
  'AWS::SNS::TopicPolicy': policy(({ Topics, PolicyDocument }) =>
    Topics.flatMap((on) => permissionsOf(PolicyDocument, { on })),
  ),
  'AWS::Lambda::Permission': policy(({ Action, FunctionName, Principal, SourceArn }) => {
    const Condition = SourceArn && { ArnLike: { 'aws:SourceArn': SourceArn } };
    const statement = { Effect: 'Allow', Principal: { Any: Principal }, Action, Resource: FunctionName, Condition };
    return permissionsOf({ Statement: [statement] }, { on: FunctionName });
  }),
  'AWS::S3::Bucket': { create: ({ name }) => ({ Ref: name, Arn: `arn:aws:s3:::${name}` }) },
  'Custom::S3BucketNotifications': inert,
  'AWS::Lambda::EventInvokeConfig': inert,
  'AWS::CloudWatch::Alarm': inert,
  'AWS::CloudWatch::Dashboard': inert,
  'AWS::CDK::Metadata': inert,
};
