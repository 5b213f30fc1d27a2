import { Metrics, type MetricUnit } from '@aws-lambda-powertools/metrics';
import type { NodeView } from '../../protocol/cluster-view';
import { jsonLog } from './log';
import {
  CONTEXT_METRICS,
  DIMENSIONS,
  ENDPOINT_METRICS,
  LOG_LINES,
  NAMESPACE,
  type ContextMetric,
  type EndpointMetric,
} from './names';
import type { EndpointReport, Report } from './report';

type Unit = (typeof MetricUnit)[keyof typeof MetricUnit];
/** A metric that has no value now is left out, since a zero would bend its average. */
type Values<Name extends string> = Record<Name, number | undefined>;

/** For values where no data means the same as zero: CloudWatch bills a metric only for the hours in which it is sent. */
const unlessZero = (count: number) => count || undefined;

const percent = (share: number) => Math.round(share * 1000) / 10;

function contextValues(report: Report): Values<ContextMetric> {
  return {
    LiveRouters: report.routers,
    LeaderChanges: Number(report.elected),
    LeaderDeaf: Math.round(report.deafMs / 1000),
    Forwarded: unlessZero(report.forwarded),
    Parked: report.parked,
    LongestChain: unlessZero(report.longestChain),
    OverdueTimer: report.overdueTimerMs && Math.round(report.overdueTimerMs / 1000),
  };
}

function endpointValues(endpoint: EndpointReport): Values<EndpointMetric> {
  const { nodes } = endpoint;
  const busiest = (share: 'cpu' | 'memory') =>
    nodes.length > 0 ? percent(Math.max(...nodes.map((node) => node[share]))) : undefined;
  return {
    Heartbeats: endpoint.heartbeats,
    LiveNodes: nodes.length,
    Cpu: busiest('cpu'),
    Memory: busiest('memory'),
    Failovers: endpoint.failovers,
    UnownedLanes: endpoint.unownedLanes,
    Unattended: endpoint.unattended,
    HeldBack: unlessZero(endpoint.heldBackKeys),
    OldestMessage: Math.round(endpoint.oldestMs / 1000),
    Handled: unlessZero(endpoint.handled),
    Delay: endpoint.delayMs,
  };
}

/** Keys stay out, since they often identify people. */
function nodeFields(node: NodeView) {
  const outage = node.outage.length > 0 ? `outage: ${node.outage.join(', ')}` : undefined;
  return {
    endpoint: node.endpoint,
    node: node.name,
    incarnation: node.id,
    zone: node.zone,
    state: node.stalled ? `stalled: ${node.stalled}` : (outage ?? node.phase),
    lanes: node.lanes.length,
    cpuPercent: percent(node.cpu),
    memoryPercent: percent(node.memory),
    loopDelayMs: Math.round(node.loopDelayMs),
    commandsPerSecond: Math.round(node.commandsPerSecond * 10) / 10,
    oldestMs: Math.round(node.oldestMs),
  };
}

/** Writes each report to stdout: embedded metrics, and one log line for the leader and for each node. */
export function reportMetrics(context: string): (report: Report) => void {
  const log = jsonLog('router');
  const metrics = new Metrics({ namespace: NAMESPACE });
  metrics.clearDefaultDimensions();

  function emit<Name extends string>(units: Record<Name, Unit>, values: Values<Name>, endpoint?: string): void {
    metrics.addDimension(DIMENSIONS.context, context);
    if (endpoint) metrics.addDimension(DIMENSIONS.endpoint, endpoint);
    for (const name in units) {
      const value = values[name];
      if (value !== undefined && Number.isFinite(value)) metrics.addMetric(name, units[name], value);
    }
    metrics.publishStoredMetrics();
  }

  return (report) => {
    emit(CONTEXT_METRICS, contextValues(report));
    log.info(LOG_LINES.leader, { leader: report.leader, routers: report.routers });
    for (const endpoint of report.endpoints) {
      emit(ENDPOINT_METRICS, endpointValues(endpoint), endpoint.name);
      for (const node of endpoint.nodes) log.info(LOG_LINES.node, nodeFields(node));
    }
  };
}
