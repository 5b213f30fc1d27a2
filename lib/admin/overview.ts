import { readClusterView } from '../cluster/view-store';
import type { Ports } from '../platform/ports';
import type { NumberedDecision } from '../protocol/cluster-view';
import { nameOf, type Progress } from '../protocol/heartbeat';
import { nextOwnerOf, workerOf } from '../protocol/routing-table';
import { isAsleep } from '../routing/groups';
import { readStatusWithSources, type NodeStatus, type Status } from './status';
import { viewTable } from './table';

export interface LaneStatus {
  readonly endpoint: string;
  readonly index: number;
  /** The live node that works it. */
  readonly node: string | null;
  /** The node that it is being handed to. */
  readonly nextNode?: string;
  /** Null where a quick look has not counted it. Its endpoint's backlog then leaves it out. */
  readonly backlog: number | null;
}

export interface LiveNode extends NodeStatus {
  /** How old its last heartbeat was when the leader stored its view. */
  readonly silentMs: number;
  /** Rises with each heartbeat. */
  readonly heartbeats: number;
  readonly drained: boolean;
}

/** The status, with what a live picture needs besides. */
export interface Overview extends Omit<Status, 'nodes'> {
  readonly nodes: readonly LiveNode[];
  readonly lanes: readonly LaneStatus[];
  /** Endpoints that are someone else's queue. */
  readonly externalEndpoints: readonly string[];
  /** The leader's latest, newest first. */
  readonly decisions: readonly NumberedDecision[];
}

export async function readOverview(ports: Ports, isQuick?: boolean): Promise<Overview> {
  const { status, table, view, depths } = await readStatusWithSources(ports, isQuick);
  const seen = new Map(view?.nodes.map((node) => [node.id, node]));
  const names = new Map(status.nodes.map(({ incarnation, name }) => [incarnation, name]));
  const lanes = table.lanes.map((lane): LaneStatus => {
    const next = nextOwnerOf(lane);
    return {
      endpoint: lane.endpoint,
      index: lane.index,
      node: names.get(workerOf(lane) ?? '') ?? null,
      nextNode: next && nameOf(next),
      backlog: depths.get(lane.id) ?? null,
    };
  });
  const endpoints = Object.entries(table.deployment.config.endpoints);
  return {
    ...status,
    nodes: status.nodes.map((node) => {
      const { silentMs = 0, sequence = 0 } = seen.get(node.incarnation) ?? {};
      return { ...node, silentMs, heartbeats: sequence, drained: table.drained.includes(node.incarnation) };
    }),
    lanes: lanes.sort((a, b) => a.index - b.index),
    externalEndpoints: endpoints.flatMap(([name, { external }]) => (external ? name : [])),
    decisions: view?.decisions.toReversed() ?? [],
  };
}

/** What the nodes have done, as far as the leader's view says. It takes two reads, however many lanes there are. */
export interface Throughput {
  /** When the leader stored that view, by its own clock. */
  readonly seenAt: number | null;
  readonly isAsleep: boolean;
  readonly commandsPerSecond: number;
  /** The age of the oldest message that a node has received and not settled. */
  readonly oldestMs: number;
  /** By incarnation, the counts since it started. */
  readonly progress: ReadonlyMap<string, Progress>;
}

export async function readThroughput(ports: Ports): Promise<Throughput> {
  const [table, view] = await Promise.all([viewTable(ports), readClusterView(ports)]);
  const nodes = isAsleep(table) ? [] : (view?.nodes ?? []);
  return {
    seenAt: view?.at ?? null,
    isAsleep: isAsleep(table),
    commandsPerSecond: nodes.reduce((sum, node) => sum + node.commandsPerSecond, 0),
    oldestMs: Math.max(0, ...nodes.map((node) => node.oldestMs)),
    progress: new Map(nodes.map(({ id, progress }) => [id, progress])),
  };
}
