import { Duration } from 'aws-cdk-lib';
import { Alarm, ComparisonOperator, TreatMissingData, type AlarmProps } from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import type { Config } from '../protocol/config';
import { LIMITS } from '../protocol/limits';
import { contextMetric, endpointMetric, PERIOD } from './metrics';
import type { LanewayProps } from './props';
import type { Resources } from './resources';

interface AlarmsProps extends Pick<LanewayProps, 'alarmTopic' | 'oldMessageAge'> {
  readonly config: Config;
  readonly resources: Resources;
  /** The functions that messages depend on, by the name that their alarms begin with. */
  readonly functions: Readonly<Record<string, IFunction>>;
}

/** Unless it says otherwise, an alarm is raised by a minute in which its metric reaches 1. */
type Rule = Pick<AlarmProps, 'metric'> & Partial<AlarmProps> & { readonly id: string; readonly says: string };

function routerRules({ config, resources }: AlarmsProps): Rule[] {
  const few = {
    metric: contextMetric(resources, 'LiveRouters'),
    comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
  };
  const noLeader = {
    ...few,
    id: 'NoLeader',
    says: 'no router leads. Read the router log, and check the account for Lambda throttling.',
    evaluationPeriods: 3,
    // Only the leader sends metrics, so missing data means that no router leads.
    treatMissingData: TreatMissingData.BREACHING,
  };
  const noStandby = {
    ...few,
    id: 'NoStandby',
    says: 'the leader hears no standby, so its failure would stop routing for a minute. Read the router log.',
    threshold: 2,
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
  const sum = { period: PERIOD, statistic: 'Sum' };
  // Every throttled call is retried, so one bad minute is not worth an alarm.
  const repeated = { evaluationPeriods: 5, datapointsToAlarm: 2 };
  const ofTable = ['Read', 'Write'].map((kind) => ({
    id: `${kind}sThrottled`,
    says: `DynamoDB throttles ${kind.toLowerCase()}s. Run \`laneway status\` to look for a hot key with a large state.`,
    metric: resources.table.metric(`${kind}ThrottleEvents`, sum),
  }));
  // Only the leader and the seats write to the control table, a few times a second, so it is reads that can run out.
  const ofControlTable = {
    id: 'ControlThrottled',
    says: "DynamoDB throttles reads of the routing table, on which nodes' leases rest. Run fewer nodes.",
    metric: resources.controlTable.metric('ReadThrottleEvents', sum),
  };
  const ofFunctions = Object.entries(functions).map(([name, fn]) => ({
    id: `${name}Throttled`,
    says: `Lambda throttles the ${name.toLowerCase()} function. Raise the account's concurrency quota.`,
    metric: fn.metricThrottles(sum),
  }));
  return [...ofTable, ofControlTable, ...ofFunctions].map((rule) => ({ ...rule, ...repeated }));
}

function messageRules({ resources }: AlarmsProps, threshold: number): Rule[] {
  const period = { period: PERIOD };
  return [
    {
      id: 'Parked',
      says: 'messages are parked, and their keys are held. Run `laneway failures`.',
      metric: contextMetric(resources, 'Parked'),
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
      says: `${endpoint} has work, and no node works it. Start its nodes, or run \`laneway resume ${endpoint}\`.`,
      metric: endpointMetric(resources, 'Unattended', endpoint),
      evaluationPeriods: 5,
    },
    {
      id: `OldMessages-${endpoint}`,
      says: `messages of ${endpoint} wait too long. Run \`laneway status\` to find the stalled node or hot key.`,
      metric: endpointMetric(resources, 'OldestMessage', endpoint),
      threshold,
    },
  ];
}

export function servedEndpoints({ endpoints }: Config): string[] {
  return Object.keys(endpoints).filter((name) => !endpoints[name]?.external);
}

export function addAlarms(scope: Construct, props: AlarmsProps): Alarm[] {
  const { config, resources, alarmTopic, oldMessageAge = Duration.minutes(15) } = props;
  const oldSeconds = oldMessageAge.toSeconds();
  const rules = [
    ...routerRules(props),
    ...messageRules(props, oldSeconds),
    ...throttleRules(props),
    ...servedEndpoints(config).flatMap((endpoint) => endpointRules(props, oldSeconds, endpoint)),
  ];
  return rules.map(({ id, says, ...rule }) => {
    const alarm = new Alarm(scope, id, {
      // The dashboard shows only the start of an alarm's name, so the part that tells alarms apart comes first.
      alarmName: `${id} ${resources.table.tableName}`,
      alarmDescription: `Laneway ${config.name}: ${says}`,
      threshold: 1,
      evaluationPeriods: 1,
      treatMissingData: TreatMissingData.NOT_BREACHING,
      ...rule,
    });
    if (alarmTopic) {
      alarm.addAlarmAction(new SnsAction(alarmTopic));
      alarm.addOkAction(new SnsAction(alarmTopic));
    }
    return alarm;
  });
}
