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
import type { EndpointReport, Report, SleepReport } from './report';

type Unit = (typeof MetricUnit)[keyof typeof MetricUnit];
/** A metric that has no value now is left out, since a zero would bend its average. */
type Values<Name extends string> = Record<Name, number | undefined>;

/** For values where no data means the same as zero: CloudWatch bills a metric only for the hours in which it is sent. */
const unlessZero = (count: number) => count || undefined;

const percent = (share: number) => Math.round(share * 1000) / 10;

function contextValues(report: Report): Values<ContextMetric> {
  return {
    LiveRouters: report.routers,
    MissingStandbys: unlessZero(report.missingStandbys),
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
    NeededNodes: endpoint.neededNodes,
    Asleep: unlessZero(Number(endpoint.isAsleep)),
    Cpu: busiest('cpu'),
    Memory: busiest('memory'),
    Failovers: endpoint.failovers,
    UnownedLanes: endpoint.unownedLanes,
    Unattended: endpoint.unattended,
    Backlog: unlessZero(endpoint.backlog),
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

/** Returns a function that writes one line of embedded metrics to stdout. */
function emitter(context: string) {
  const metrics = new Metrics({ namespace: NAMESPACE });
  metrics.clearDefaultDimensions();
  return <Name extends string>(units: Record<Name, Unit>, values: Partial<Values<Name>>, endpoint?: string): void => {
    metrics.addDimension(DIMENSIONS.context, context);
    if (endpoint) metrics.addDimension(DIMENSIONS.endpoint, endpoint);
    for (const name in units) {
      const value = values[name];
      if (value !== undefined && Number.isFinite(value)) metrics.addMetric(name, units[name], value);
    }
    metrics.publishStoredMetrics();
  };
}

/** Writes each report to stdout: embedded metrics, and one log line for the leader and for each node. */
export function reportMetrics(context: string): (report: Report) => void {
  const [log, emit] = [jsonLog('router'), emitter(context)];
  return (report) => {
    emit(CONTEXT_METRICS, contextValues(report));
    log.info(LOG_LINES.leader, { state: 'awake', leader: report.leader, routers: report.routers });
    for (const endpoint of report.endpoints) {
      emit(ENDPOINT_METRICS, endpointValues(endpoint), endpoint.name);
      for (const node of endpoint.nodes) log.info(LOG_LINES.node, nodeFields(node));
    }
  };
}

/**
 * Writes what a sleeping context reports. Each metric is billed, so while nothing waits there is only one, which tells
 * the alarm on a missing leader that the silence is meant.
 */
export function reportSleep(context: string): (report: SleepReport) => void {
  const [log, emit] = [jsonLog('router'), emitter(context)];
  return ({ parked, unattended }) => {
    emit(CONTEXT_METRICS, { LiveRouters: 0, Parked: unlessZero(parked) });
    for (const [endpoint, count] of unattended) {
      if (count > 0) emit(ENDPOINT_METRICS, { Unattended: count, Backlog: count, NeededNodes: 1 }, endpoint);
    }
    log.info(LOG_LINES.leader, { state: 'asleep', routers: 0 });
  };
}
