import { Resource, Stack, Token } from 'aws-cdk-lib';
import type { Rule } from 'aws-cdk-lib/aws-events';
import { EventType, type IBucket, type NotificationKeyFilter } from 'aws-cdk-lib/aws-s3';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { CfnQueue, IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { optionsProblem } from '../config/options';
import { strayCharacterProblem } from '../config/type-names';
import { isRecord } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { parsePath, type MessageField } from '../protocol/source';
import { rangeProblems } from './props';
import { FORWARDER_TIMEOUT } from './resources';

/** Give exactly one of `rule`, `queue`, `topic` and `bucket`. */
export interface SourceProps {
  /** An EventBridge rule of this stack. Each event is a command, with the whole event as its body. */
  readonly rule?: Rule;
  /** A queue that nothing else reads. */
  readonly queue?: IQueue;
  readonly topic?: ITopic;
  /** A bucket of this stack, or an imported one. Each record of a notification is a command's body. */
  readonly bucket?: IBucket;
  /** Which of the bucket's events. @default [EventType.OBJECT_CREATED] */
  readonly events?: readonly EventType[];
  /** Which of the bucket's objects. @default all */
  readonly filter?: NotificationKeyFilter;
  /** Where the aggregate's key is, such as `'detail.orderId'`. @default for a bucket, the object's key. Others need it */
  readonly key?: MessageField;
  /** Where the id is by which a repeat is known. @default the id that EventBridge, S3, SNS or SQS has given it */
  readonly id?: MessageField;
  /** The type of every command. @default its `type` attribute, its body's `type` or `detail-type`, or S3's `eventName` */
  readonly type?: string;
  /** The most invocations at once, from 2 to 1,000. @default 20 */
  readonly maxConcurrency?: number;
}

/** The notifications that a source gets. One with no bucket gets none. */
export function bucketEventsOf({ bucket, events = [EventType.OBJECT_CREATED] }: SourceProps): readonly EventType[] {
  return bucket ? events : [];
}

const ORIGINS = ['rule', 'queue', 'topic', 'bucket'] as const;
const PROP_NAMES = [...ORIGINS, 'events', 'filter', 'key', 'id', 'type', 'maxConcurrency'];

function fieldProblems(name: string, field: unknown): string[] {
  const isValid =
    typeof field === 'string'
      ? parsePath(field)
      : isRecord(field) && typeof field.attribute === 'string' && field.attribute;
  if (isValid) return [];
  const found = field === undefined ? 'is missing' : `is ${JSON.stringify(field)}`;
  return [`${name}: ${found}; give a path in the body, such as 'detail.orderId', or { attribute: 'orderId' }`];
}

function typeProblems(type: unknown): string[] {
  if (typeof type !== 'string' || type === '' || Buffer.byteLength(type) > LIMITS.typeBytes)
    return [`type: must be text of up to ${LIMITS.typeBytes} bytes`];
  const problem = strayCharacterProblem(type);
  return problem ? [`type: ${problem}`] : [];
}

function originProblems(scope: Construct, props: SourceProps): string[] {
  const { queue, bucket, events, filter } = props;
  const problems: string[] = [];
  const given = ORIGINS.filter((name) => props[name]);
  if (given.length !== 1) problems.push(`has ${given.join(' and ') || 'no origin'}; give one of ${ORIGINS.join(', ')}`);
  if (!bucket && (events ?? filter)) problems.push('events, filter: only a bucket has these; remove them');
  if (events?.length === 0) problems.push('events: is empty; omit it to get each object that is created');
  // Each would name the source's queue, whose policy names it in turn.
  for (const name of ['rule', 'bucket'] as const) {
    const origin = props[name];
    if (origin && Stack.of(origin) !== Stack.of(scope))
      problems.push(`${name}: is in another stack, which makes a cycle; have it send to a topic, and give that here`);
  }
  const owned = queue && Resource.isOwnedResource(queue) ? (queue.node.defaultChild as CfnQueue) : undefined;
  const [visibility, least] = [owned?.visibilityTimeout ?? Infinity, FORWARDER_TIMEOUT.toSeconds()];
  if (!Token.isUnresolved(visibility) && visibility < least)
    problems.push(`queue: its visibilityTimeout is ${visibility} s, and Lambda needs ${least} or more; raise it`);
  return problems;
}

/** All that an event of EventBridge has. Whatever its sender put in it is under `detail`. */
const EVENT_FIELDS = 'version id detail-type source account time region resources replay-name detail'.split(' ');

function eventFieldProblems(name: string, field: MessageField | undefined): string[] {
  const path = typeof field === 'string' ? parsePath(field) : undefined;
  if (isRecord(field)) return [`${name}: a rule's events have no attributes; give a path, such as 'detail.orderId'`];
  if (!path || EVENT_FIELDS.includes(String(path[0]))) return [];
  return [`${name}: an event has no field "${path[0]}"; its sender's data is under detail, as in 'detail.${path[0]}'`];
}

export function sourceProblems(scope: Construct, props: SourceProps): string[] {
  const { rule, bucket, key, id, type, maxConcurrency } = props;
  return [
    ...[optionsProblem('addSource', props, PROP_NAMES) ?? []].flat(),
    ...originProblems(scope, props),
    ...(bucket && key === undefined ? [] : fieldProblems('key', key)),
    ...(id === undefined ? [] : fieldProblems('id', id)),
    ...(rule ? [...eventFieldProblems('key', key), ...eventFieldProblems('id', id)] : []),
    ...(type === undefined ? [] : typeProblems(type)),
    ...rangeProblems('maxConcurrency', maxConcurrency, 2, 1000),
  ];
}
