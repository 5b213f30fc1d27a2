import { Stack, Token, Validations } from 'aws-cdk-lib';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { isControlPartition } from '../platform/store/control';
import { PARTITIONS } from '../protocol/partitions';
import { LANE_TAGS, type Resources } from './resources';

type Partition = keyof typeof PARTITIONS;

/** What one kind of caller may do. */
export interface Needs {
  /** By DynamoDB action, the partitions that it may touch. */
  readonly table?: Partial<
    Record<'GetItem' | 'Query' | 'Scan' | 'PutItem' | 'DeleteItem', readonly Partition[] | 'all'>
  >;
  /** The crew whose seats `seat` stands for. Omitted: every crew's. */
  readonly crew?: string;
  readonly queues?: readonly (readonly [actions: readonly string[], queues: readonly IQueue[]])[];
  /** SQS actions on an endpoint's lanes, or on all of them. */
  readonly lanes?: { readonly actions: readonly string[]; readonly endpoint?: string };
  readonly topics?: readonly ITopic[];
  readonly functions?: readonly [actions: readonly string[], fn: IFunction];
}

const prefixed = (service: string, actions: readonly string[]) => actions.map((action) => `${service}:${action}`);

function leadingKeys(partitions: readonly Partition[], crew = '*'): object {
  const keys = partitions.map((name) => {
    if (name === 'seat') return PARTITIONS.seat + crew;
    return PARTITIONS[name].endsWith('#') ? `${PARTITIONS[name]}*` : PARTITIONS[name];
  });
  return { 'ForAllValues:StringLike': { 'dynamodb:LeadingKeys': keys } };
}

/** cdk-nag reports the wildcard on the grantee, which may be the user's own role, so only this finding is named. */
function explainLaneWildcard(stack: Stack, { grantPrincipal }: IGrantable, arn: string): void {
  if (!Construct.isConstruct(grantPrincipal)) return;
  const spelled = [stack.partition, stack.region, stack.account]
    .filter((part) => Token.isUnresolved(part))
    .reduce((text, part) => text.replace(part, `<${(stack.resolve(part) as { Ref: string }).Ref}>`), arn);
  const reason = "A condition on the queue's tags limits this to the context's lanes, removed ones included.";
  // A feature flag has the CDK write out the partition.
  for (const resource of new Set([spelled, spelled.replace('<AWS::Partition>', 'aws')])) {
    Validations.of(grantPrincipal).acknowledge({ id: `AwsSolutions-IAM5[Resource::${resource}]`, reason });
  }
}

/** Gives `grantee` what it needs, with the use of any customer's key behind it. */
export function grant(resources: Resources, grantee: IGrantable, needs: Needs): Grant {
  const { table, controlTable, key } = resources;
  const stack = Stack.of(resources);
  const grants: Grant[] = [];
  const allow = (actions: string[], resourceArns: string[], conditions?: object) =>
    grants.push(Grant.addToPrincipal({ grantee, actions, resourceArns, conditions: conditions && { ...conditions } }));

  for (const [action, partitions] of Object.entries(needs.table ?? {})) {
    const actions = [`dynamodb:${action}`];
    if (partitions === 'all') {
      // Those who may read everything get control items by their keys, and query none.
      allow(actions, action === 'GetItem' ? [table.tableArn, controlTable.tableArn] : [table.tableArn]);
      continue;
    }
    // Control items begin in the main table, so they are granted in both.
    allow(actions, [table.tableArn], leadingKeys(partitions, needs.crew));
    const control = partitions.filter((name) => isControlPartition(PARTITIONS[name]));
    if (control.length > 0) allow(actions, [controlTable.tableArn], leadingKeys(control, needs.crew));
  }
  const keys = new Set(key && [key]);
  let writes = Boolean(needs.topics) || Boolean(needs.lanes?.actions.includes('SendMessage'));
  for (const [actions, queues] of needs.queues ?? []) {
    if (queues.length === 0) continue;
    allow(
      prefixed('sqs', actions),
      queues.map((queue) => queue.queueArn),
    );
    if (!actions.includes('SendMessage')) continue;
    writes = true;
    for (const { encryptionMasterKey } of queues) if (encryptionMasterKey) keys.add(encryptionMasterKey);
  }
  if (needs.lanes) {
    const { actions, endpoint } = needs.lanes;
    const arn = stack.formatArn({ service: 'sqs', resource: '*.fifo' });
    const tags = {
      [`aws:ResourceTag/${LANE_TAGS.context}`]: table.tableName,
      ...(endpoint && { [`aws:ResourceTag/${LANE_TAGS.endpoint}`]: endpoint }),
    };
    allow(prefixed('sqs', actions), [arn], { StringEquals: tags });
    explainLaneWildcard(stack, grantee, arn);
  }
  if (needs.topics)
    allow(
      ['sns:Publish'],
      needs.topics.map((topic) => topic.topicArn),
    );
  // Whoever publishes events packs them only while the topic has no outside subscriber.
  if (needs.topics?.includes(resources.events)) allow(['sns:ListSubscriptionsByTopic'], [resources.events.topicArn]);
  if (needs.functions) allow(prefixed('lambda', needs.functions[0]), [needs.functions[1].functionArn]);
  if (keys.size > 0) {
    const via = ['dynamodb', 'sns', 'sqs'].map((service) => `${service}.${stack.region}.amazonaws.com`);
    const actions = writes ? ['kms:Decrypt', 'kms:GenerateDataKey'] : ['kms:Decrypt'];
    allow(
      actions,
      [...keys].map((each) => each.keyArn),
      { StringEquals: { 'kms:ViaService': via } },
    );
  }
  return grants.reduce((all, each) => all.combine(each));
}
