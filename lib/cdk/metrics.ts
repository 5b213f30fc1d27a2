import { Duration } from 'aws-cdk-lib';
import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import { DIMENSIONS, NAMESPACE, type ContextMetric, type EndpointMetric } from '../platform/telemetry/names';
import type { Resources } from './resources';

export const PERIOD = Duration.minutes(1);

/**
 * The leader reports several times in a period. Counts cover the time since its last report, so they are summed.
 * Levels, such as the number of nodes, must not be.
 */
const STATISTICS: Record<ContextMetric | EndpointMetric, string> = {
  LiveRouters: 'Maximum',
  MissingStandbys: 'Maximum',
  LeaderChanges: 'Sum',
  LeaderDeaf: 'Sum',
  Forwarded: 'Sum',
  Parked: 'Maximum',
  LongestChain: 'Maximum',
  OverdueTimer: 'Maximum',
  Heartbeats: 'Sum',
  LiveNodes: 'Maximum',
  NeededNodes: 'Maximum',
  Asleep: 'Maximum',
  Cpu: 'Maximum',
  Memory: 'Maximum',
  Failovers: 'Sum',
  UnownedLanes: 'Minimum',
  Unattended: 'Maximum',
  Backlog: 'Maximum',
  HeldBack: 'Maximum',
  OldestMessage: 'Maximum',
  Handled: 'Sum',
  Delay: 'Average',
};

export function contextMetric({ table }: Resources, metricName: ContextMetric | EndpointMetric): Metric {
  return new Metric({
    namespace: NAMESPACE,
    metricName,
    dimensionsMap: { [DIMENSIONS.context]: table.tableName },
    statistic: STATISTICS[metricName],
    period: PERIOD,
  });
}

export function endpointMetric(resources: Resources, metricName: EndpointMetric, endpoint: string): Metric {
  const metric = contextMetric(resources, metricName);
  return metric.with({ dimensionsMap: { ...metric.dimensions, [DIMENSIONS.endpoint]: endpoint } });
}
