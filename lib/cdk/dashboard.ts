import { Duration, Stack } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import { LOG_LINES, type ContextMetric, type EndpointMetric } from '../platform/telemetry/names';
import type { Config } from '../protocol/config';
import { servedEndpoints } from './alarms';
import { contextMetric, endpointMetric, PERIOD } from './metrics';
import type { Resources } from './resources';

interface DashboardProps {
  readonly config: Config;
  readonly resources: Resources;
  readonly logGroup: ILogGroup;
  /** Read at synth, so it may still grow. */
  readonly alarms: readonly cloudwatch.IAlarm[];
}

const FULL_WIDTH = 24;
const ALARMS_PER_WIDGET = 100;
const NODE_COLUMNS = ['state', 'lanes', 'cpuPercent', 'memoryPercent', 'loopDelayMs', 'commandsPerSecond', 'zone'];

/** Logs Insights refuses a column that has the same name as a field, so each column's name ends in `Now`. */
const latest = (fields: readonly string[]) => fields.map((field) => `latest(${field}) as ${field}Now`).join(', ');

function alarmWidgets(alarms: readonly cloudwatch.IAlarm[]): cloudwatch.IWidget[] {
  return Array.from({ length: Math.ceil(alarms.length / ALARMS_PER_WIDGET) }, (_, index) => {
    const some = alarms.slice(index * ALARMS_PER_WIDGET, (index + 1) * ALARMS_PER_WIDGET);
    return new cloudwatch.AlarmStatusWidget({
      title: 'What is wrong',
      alarms: some,
      width: FULL_WIDTH,
      height: Math.min(2 + Math.ceil(some.length / 6), 8),
      sortBy: cloudwatch.AlarmStatusWidgetSortBy.STATE_UPDATED_TIMESTAMP,
    });
  });
}

/** The top of the dashboard. It is laid out at synth, since `LambdaNodes` add their alarms after it has been made. */
function alarmSection(alarms: readonly cloudwatch.IAlarm[]): cloudwatch.IWidget {
  const layOut = () => new cloudwatch.Column(...alarmWidgets(alarms));
  return {
    width: FULL_WIDTH,
    get height() {
      return layOut().height;
    },
    position() {},
    toJson() {
      const column = layOut();
      column.position(0, 0);
      return column.toJson() as unknown[];
    },
  };
}

function logWidgets({ logGroupName }: ILogGroup) {
  const table = (title: string, width: number, ...queryLines: string[]) =>
    new cloudwatch.LogQueryWidget({ title, width, logGroupNames: [logGroupName], queryLines });
  return {
    leader: table(
      'Who leads',
      6,
      `filter message = "${LOG_LINES.leader}"`,
      'fields @timestamp, state, leader, routers',
      'sort @timestamp desc',
      'limit 1',
    ),
    nodes: table(
      'Who is alive',
      18,
      `filter message = "${LOG_LINES.node}"`,
      `stats latest(@timestamp) as lastSeen, ${latest(NODE_COLUMNS)} by endpoint, node`,
      'sort lastSeen desc',
      'limit 200',
    ),
    decisions: table(
      'Decisions',
      12,
      'filter message = "decided"',
      'fields @timestamp, endpoint, what, why',
      'sort @timestamp desc',
    ),
    warnings: table(
      'Warnings',
      12,
      'filter level = "WARN"',
      'fields @timestamp, service, message, error',
      'sort @timestamp desc',
    ),
  };
}

function graph(title: string, left: cloudwatch.IMetric[], right?: cloudwatch.IMetric[]): cloudwatch.IWidget[] {
  const axis = { min: 0, showUnits: false };
  const settings = { title, left, right, width: 6, leftYAxis: axis, rightYAxis: axis };
  return left.length > 0 ? [new cloudwatch.GraphWidget(settings)] : [];
}

function graphRows({ config, resources }: DashboardProps): cloudwatch.IWidget[][] {
  const whole = (name: ContextMetric) => [contextMetric(resources, name)];
  const each = (name: EndpointMetric) =>
    servedEndpoints(config).map((endpoint) => endpointMetric(resources, name, endpoint).with({ label: endpoint }));
  const entry = { period: PERIOD, label: 'entry queue' };
  const entryAge = resources.entry.metricApproximateAgeOfOldestMessage(entry);
  const entryDepth = resources.entry.metricApproximateNumberOfMessagesVisible(entry);
  const asleep = new cloudwatch.MathExpression({
    expression: 'IF(routers == 0, 1, 0)',
    usingMetrics: { routers: contextMetric(resources, 'LiveRouters') },
    label: 'the whole context',
    period: PERIOD,
  });
  return [
    [
      graph('Asleep', [asleep, ...each('Asleep')]),
      graph('Needed nodes', each('NeededNodes')),
      graph('Backlog', each('Backlog')),
      graph('Missing standbys', whole('MissingStandbys')),
    ],
    [
      graph('Heartbeats a minute', each('Heartbeats')),
      graph('Live nodes', each('LiveNodes')),
      graph('Live routers (left), changes of leader (right)', whole('LiveRouters'), whole('LeaderChanges')),
      graph(
        'Failovers (left), seconds in which the leader cannot hear (right)',
        each('Failovers'),
        whole('LeaderDeaf'),
      ),
    ],
    [
      graph('Parked messages', whole('Parked')),
      graph('Oldest message, seconds', [entryAge, ...whole('OverdueTimer'), ...each('OldestMessage')]),
      graph('Waiting for a router or a node', [entryDepth, ...each('Unattended')]),
      graph('Unowned lanes', each('UnownedLanes')),
    ],
    [
      graph('Forwarded and handled a minute', [...whole('Forwarded'), ...each('Handled')]),
      graph('Delay from entry to handler, ms', each('Delay')),
      graph('CPU of the busiest node, %', each('Cpu')),
      graph('Memory of the fullest node, %', each('Memory')),
    ],
  ].map((row) => row.flat());
}

export function addDashboard(scope: Construct, props: DashboardProps): cloudwatch.Dashboard {
  const logs = logWidgets(props.logGroup);
  return new cloudwatch.Dashboard(scope, 'Dashboard', {
    // A dashboard's name must be unique across an account's Regions. The table's name is, since it ends in random
    // characters.
    dashboardName: props.resources.table.tableName,
    defaultInterval: Duration.hours(1),
    widgets: [
      [alarmSection(props.alarms)],
      [logs.leader, logs.nodes],
      ...graphRows(props),
      [logs.decisions, logs.warnings],
    ],
  });
}

export function dashboardUrl(dashboard: cloudwatch.Dashboard): string {
  const { region } = Stack.of(dashboard);
  const partitions = { 'cn-': 'console.amazonaws.cn', 'us-gov-': 'console.amazonaws-us-gov.com' };
  const host = Object.entries(partitions).find(([prefix]) => region.startsWith(prefix))?.[1];
  const path = `cloudwatch/home?region=${region}#dashboards/dashboard/${dashboard.dashboardName}`;
  return `https://${host ?? 'console.aws.amazon.com'}/${path}`;
}
