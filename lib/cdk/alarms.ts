import { Duration } from 'aws-cdk-lib';
import { ComparisonOperator, TreatMissingData, type AlarmProps } from 'aws-cdk-lib/aws-cloudwatch';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Config } from '../protocol/config';
import { LIMITS } from '../protocol/limits';
import { contextMetric, endpointMetric, PERIOD } from './metrics';
import type { LanewayProps } from './props';
import type { Resources } from './resources';

export interface AlarmsProps extends Pick<LanewayProps, 'oldMessageAge'> {
  readonly config: Config;
  readonly resources: Resources;
  /** The functions that messages depend on, by the name that their alarms begin with. */
  readonly functions: Readonly<Record<string, IFunction>>;
}

/** Unless it says otherwise, an alarm is raised by a minute in which its metric reaches 1. */
export type Rule = Pick<AlarmProps, 'metric'> & Partial<AlarmProps> & { readonly id: string; readonly says: string };

const SUM = { period: PERIOD, statistic: 'Sum' };
/** Every throttled call is retried, so one bad minute is not worth an alarm. */
const REPEATED = { evaluationPeriods: 5, datapointsToAlarm: 2 };

/**
 * A sleeping context reports once a minute, so a tick that comes late leaves a minute without data. An alarm that is
 * raised after `minutes` in this way stays raised through such a gap.
 */
const despiteAGap = (minutes: number) => ({ evaluationPeriods: minutes + 1, datapointsToAlarm: minutes });

function routerRules({ config, resources }: AlarmsProps): Rule[] {
  const noLeader = {
    id: 'NoLeader',
    says: 'no router leads, and the context is not asleep. Read the router log, and check for Lambda throttling.',
    // The leader sends this metric, and so does each tick of a sleeping context, as 0. Only silence is a fault.
    metric: contextMetric(resources, 'LiveRouters').with({ statistic: 'SampleCount' }),
    comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
    evaluationPeriods: 3,
    treatMissingData: TreatMissingData.BREACHING,
  };
  const noStandby = {
    id: 'NoStandby',
    says: 'the leader needs a standby and hears none, so its failure would stop routing for a minute. Read the router log.',
    metric: contextMetric(resources, 'MissingStandbys'),
    threshold: config.routers - 1,
    evaluationPeriods: 10,
  };
  const deafLeader = {
    id: 'DeafLeader',
    says: "the leader cannot hear heartbeats, so a dead node's lanes get no new owner. Run `laneway status`.",
    metric: contextMetric(resources, 'LeaderDeaf'),
    threshold: 20,
    evaluationPeriods: 2,
  };
  return config.routers > 1 ? [noLeader, noStandby, deafLeader] : [noLeader, deafLeader];
}

function throttleRules({ resources, functions }: AlarmsProps): Rule[] {
  const ofTable = ['Read', 'Write'].map((kind) => ({
    id: `${kind}sThrottled`,
    says: `DynamoDB throttles ${kind.toLowerCase()}s. Run \`laneway status\` to look for a hot key with a large state.`,
    metric: resources.table.metric(`${kind}ThrottleEvents`, SUM),
  }));
  // Only the leader and the seats write to the control table, a few times a second, so it is reads that can run out.
  const ofControlTable = {
    id: 'ControlThrottled',
    says: "DynamoDB throttles reads of the routing table, on which nodes' leases rest. Run fewer nodes.",
    metric: resources.controlTable.metric('ReadThrottleEvents', SUM),
  };
  const ofFunctions = Object.entries(functions).map(([name, fn]) => ({
    id: `${name}Throttled`,
    says: `Lambda throttles the ${name.toLowerCase()} function. Raise the account's concurrency quota.`,
    metric: fn.metricThrottles(SUM),
  }));
  return [...ofTable, ofControlTable, ...ofFunctions].map((rule) => ({ ...rule, ...REPEATED }));
}

function messageRules({ resources }: AlarmsProps, threshold: number): Rule[] {
  const period = { period: PERIOD };
  return [
    {
      id: 'Parked',
      says: 'messages are parked, and their keys are held. Run `laneway failures`.',
      metric: contextMetric(resources, 'Parked'),
      ...despiteAGap(1),
    },
    {
      id: 'SendLoop',
      says: 'handlers seem to be sending to each other in a loop. Run `laneway status` for its type and key.',
      metric: contextMetric(resources, 'LongestChain'),
      threshold: LIMITS.chainDepth + 1,
    },
    {
      id: 'OldEntry',
      says: 'commands wait in the entry queue. Run `laneway status`, and read the router log.',
      metric: resources.entry.metricApproximateAgeOfOldestMessage(period),
      threshold,
    },
    {
      id: 'OverdueTimers',
      says: 'timers are due, and have not fired. Run `laneway timers --limit 20`, and read the router log.',
      metric: contextMetric(resources, 'OverdueTimer'),
      threshold,
    },
    {
      id: 'OldRetry',
      says: 'retries wait in the retry queue. Unless a bulk retry is under way, read the redrive log.',
      metric: resources.retry.metricApproximateAgeOfOldestMessage(period),
      threshold,
    },
    {
      id: 'UndeliveredEvents',
      says: "SNS could not deliver events to a subscriber. Check that queue's policy and its key's.",
      metric: resources.events.metricNumberOfNotificationsFailed(period),
    },
  ];
}

function endpointRules({ resources }: AlarmsProps, threshold: number, endpoint: string): Rule[] {
  return [
    {
      id: `Unattended-${endpoint}`,
      says: `${endpoint} has work, and no node works it. Start its nodes, read their log, or run \`laneway resume ${endpoint}\`.`,
      metric: endpointMetric(resources, 'Unattended', endpoint),
      ...despiteAGap(5),
    },
    {
      id: `OldMessages-${endpoint}`,
      says: `messages of ${endpoint} wait too long. Run \`laneway status\` to find the stalled node or hot key.`,
      metric: endpointMetric(resources, 'OldestMessage', endpoint),
      threshold,
      // In a long outage the nodes sleep for up to three minutes between tries, and nobody sees the messages meanwhile.
      evaluationPeriods: 5,
      datapointsToAlarm: 1,
    },
  ];
}

export function servedEndpoints({ endpoints }: Config): string[] {
  return Object.keys(endpoints).filter((name) => !endpoints[name]?.external);
}

const oldSecondsOf = ({ oldMessageAge = Duration.minutes(15) }: AlarmsProps) => oldMessageAge.toSeconds();

export function sourceRule(props: AlarmsProps, name: string, queue: IQueue): Rule {
  return {
    id: `OldSource-${name}`,
    says: `messages of the source ${name} wait in its queue. Read the warnings of the service "source".`,
    metric: queue.metricApproximateAgeOfOldestMessage({ period: PERIOD }),
    threshold: oldSecondsOf(props),
  };
}

export function contextRules(props: AlarmsProps): Rule[] {
  const { config } = props;
  const oldSeconds = oldSecondsOf(props);
  return [
    ...routerRules(props),
    ...messageRules(props, oldSeconds),
    ...throttleRules(props),
    ...servedEndpoints(config).flatMap((endpoint) => endpointRules(props, oldSeconds, endpoint)),
  ];
}

export function nodeRules(endpoint: string, fn: IFunction): Rule[] {
  const says = `Lambda throttles the nodes of ${endpoint}, so fewer run than it needs. Raise the account's concurrency quota.`;
  // The leader asks for fewer nodes when some do not come, and for more again after five minutes. So the throttles
  // of one shortage come in short bursts, and one of them must keep the alarm raised until the next.
  return [
    {
      id: `NodesThrottled-${endpoint}`,
      says,
      metric: fn.metricThrottles(SUM),
      evaluationPeriods: 10,
      datapointsToAlarm: 1,
    },
    {
      id: `NodesFailing-${endpoint}`,
      says: `the nodes of ${endpoint} cannot start, or keep crashing, and a router stays awake to call them. Read their log.`,
      metric: fn.metricErrors(SUM),
      // Such a function is called each minute. One command that crashes nodes is parked sooner than this.
      evaluationPeriods: 5,
      datapointsToAlarm: 4,
    },
  ];
}
