import { RemovalPolicy, Stack, Token, type Duration } from 'aws-cdk-lib';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import type { RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { optionsProblem } from '../config/options';
import { ConfigError, parseConfig } from '../config/parse';
import { suggest } from '../config/suggest';
import type { Config, LanewayConfig } from '../protocol/config';
import { isRecord, own } from '../protocol/json';
import { sizeProblems } from './size';

export interface LanewayProps {
  readonly config: LanewayConfig;
  /** The queue of each endpoint that the config marks `external`. @default none */
  readonly externalQueues?: Readonly<Record<string, IQueue>>;
  /** Encrypts the queues, the topics and the table. @default keys that AWS manages */
  readonly encryptionKey?: IKey;
  /** Whether the table, the queues and the logs outlive the stack: RETAIN or DESTROY. @default RemovalPolicy.RETAIN */
  readonly removalPolicy?: RemovalPolicy;
  /** Each router's memory in MB, which also sets its share of a CPU. @default 256 */
  readonly routerMemorySize?: number;
  /** The most forwarders that Lambda's mapping runs at once, from 2 to 1,000. @default 250 */
  readonly maxForwarders?: number;
  /** Whether to make the CloudWatch dashboard. @default true */
  readonly dashboard?: boolean;
  /** Whether to make the CloudWatch alarms, those of `LambdaNodes` included. @default true */
  readonly alarms?: boolean;
  /** Told when an alarm is raised and when it clears. @default alarms notify nobody */
  readonly alarmTopic?: ITopic;
  /** How long a message may wait before an alarm is raised. @default Duration.minutes(15) */
  readonly oldMessageAge?: Duration;
  /** @default RetentionDays.ONE_MONTH */
  readonly logRetention?: RetentionDays;
}

const PROP_NAMES = Object.keys({
  ...{ config: 0, externalQueues: 0, encryptionKey: 0, removalPolicy: 0, routerMemorySize: 0, maxForwarders: 0 },
  ...{ dashboard: 0, alarms: 0, alarmTopic: 0, oldMessageAge: 0, logRetention: 0 },
} satisfies Record<keyof LanewayProps, 0>);

const LONGEST_ALARM_AGE_DAYS = 7;

export function rangeProblems(name: string, value: number | undefined, least: number, most: number): string[] {
  if (value === undefined || Token.isUnresolved(value)) return [];
  const valid = Number.isInteger(value) && value >= least && value <= most;
  return valid ? [] : [`${name}: is ${value}; it must be a whole number from ${least} to ${most}`];
}

export function refuse(construct: Construct, problems: readonly string[]): never {
  throw new Error(`${construct.node.path} cannot be deployed:\n${problems.map((line) => `  ${line}`).join('\n')}`);
}

/** Takes the config before it is parsed, so that these problems are reported even when the config has others. */
function externalProblems(scope: Construct, { config, externalQueues = {} }: LanewayProps): string[] {
  const endpoints = isRecord(config?.endpoints) ? config.endpoints : {};
  const external = Object.keys(endpoints).filter((name) => endpoints[name]?.external === true);
  const problems = external
    .filter((name) => !own(externalQueues, name))
    .map((name) => `externalQueues: has no queue for the external endpoint "${name}"; add one`);
  const { region } = Stack.of(scope);
  for (const [name, queue] of Object.entries(externalQueues)) {
    const path = `externalQueues.${name}`;
    if (!own(endpoints, name)) problems.push(`${path}: is not an endpoint; ${suggest(name, Object.keys(endpoints))}`);
    else if (!external.includes(name)) problems.push(`${path}: set "external": true on that endpoint, or remove this`);
    const where = queue?.env.region ?? region;
    if (!Token.isUnresolved(where) && !Token.isUnresolved(region) && where !== region) {
      problems.push(`${path}: is in ${where}; routers can send only to a queue in ${region}`);
    }
  }
  return problems;
}

function settingProblems(props: LanewayProps): string[] {
  const { removalPolicy, routerMemorySize, maxForwarders, oldMessageAge, dashboard = true, alarms = true } = props;
  const problems = [
    ...rangeProblems('routerMemorySize', routerMemorySize, 192, 10_240),
    ...rangeProblems('maxForwarders', maxForwarders, 2, 1000),
    ...rangeProblems('oldMessageAge, in seconds', oldMessageAge?.toSeconds(), 60, LONGEST_ALARM_AGE_DAYS * 86_400),
  ];
  for (const [name, value] of Object.entries({ dashboard, alarms })) {
    if (typeof value !== 'boolean') problems.push(`${name}: is of the type ${typeof value}; it must be true or false`);
  }
  if (removalPolicy && removalPolicy !== RemovalPolicy.RETAIN && removalPolicy !== RemovalPolicy.DESTROY) {
    problems.push(`removalPolicy: is ${removalPolicy}; it must be RETAIN or DESTROY`);
  }
  return problems;
}

/** Returns the parsed config, or throws an error that lists every problem of the props. */
export function checkProps(scope: Construct, props: LanewayProps): Config {
  const problems = [...externalProblems(scope, props), ...settingProblems(props)];
  const misnamed = optionsProblem('Laneway', props, PROP_NAMES);
  if (misnamed) problems.push(misnamed);
  if (Token.isUnresolved(JSON.stringify(props.config) ?? '')) {
    problems.push('config: holds a value that is known only at deploy time; use plain values');
  }
  let config: Config;
  try {
    config = parseConfig(props.config);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    refuse(scope, [error.message.replaceAll('\n', '\n  '), ...problems]);
  }
  problems.push(...sizeProblems(scope, config));
  return problems.length > 0 ? refuse(scope, problems) : config;
}
