import { seemsLive } from '../cluster/lease';
import { readLease } from '../cluster/lease-store';
import { readClusterView } from '../cluster/view-store';
import { sampleParked } from '../parking/store';
import { eachAtOnce } from '../platform/async/locks';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import { depthIfExists } from '../platform/sqs/missing-queue';
import type { ClusterView, NodeView, SendLoop } from '../protocol/cluster-view';
import { nameOf } from '../protocol/heartbeat';
import { own } from '../protocol/json';
import type { Lease } from '../protocol/lease';
import { laneEndpoints, workerOf, type Lane, type RoutingTable } from '../protocol/routing-table';
import type { Mode } from '../protocol/scale';
import { TIMING } from '../protocol/timing';
import { isAsleep } from '../routing/groups';
import { readWakeUps } from '../scaling/wake-store';
import { heldBackOf, type HeldBack } from './held-back';
import { wakefulnessOf, type Wakefulness } from './sleep';
import { readPendingDeploy, viewTable, type PendingDeploy } from './table';

export interface Status {
  readonly name: string;
  /** Null where no router or node runs in Lambda, as in `laneway local`. */
  readonly mode: Mode | null;
  /** It is asleep, and something has asked it to wake. */
  readonly waking: boolean;
  /** Null while the context is asleep. At any other time that is a fault. */
  readonly leader: string | null;
  /** The leader cannot hear heartbeats, so it declares no node dead. */
  readonly deaf: boolean;
  /** How far the leader's inbox has fallen behind, if that is why it cannot hear. */
  readonly inboxDelayMs?: number;
  /** When the leader stored its view of the routers and nodes. */
  readonly seenAt: number | null;
  readonly routers: readonly RouterStatus[];
  /** While no router leads, these are the nodes that the last leader saw. */
  readonly nodes: readonly NodeStatus[];
  readonly endpoints: readonly EndpointStatus[];
  readonly entryBacklog: number;
  /** Only the first page is counted, and `more` says whether there are others. */
  readonly parked: { readonly count: number; readonly more: boolean };
  /** The largest groups first. */
  readonly heldBack: readonly HeldBack[];
  readonly sendLoop: SendLoop | null;
  /** Keys whose commands pile up in the entry queue, with how long they wait there. */
  readonly backloggedKeys: readonly { readonly key: string; readonly waitedMs: number }[];
  readonly drainingGenerations: number;
  readonly pendingDeploy: PendingDeploy | null;
}

export interface RouterStatus {
  readonly name: string;
  readonly role: 'leader' | 'standby';
}

export interface NodeStatus extends Pick<
  NodeView,
  'name' | 'endpoint' | 'zone' | 'cpu' | 'memory' | 'loopDelayMs' | 'commandsPerSecond' | 'oldestMs' | 'types'
> {
  /** The indexes of the lanes that it works. */
  readonly lanes: readonly number[];
  /** Empty where all is well. */
  readonly conditions: readonly string[];
  readonly incarnation: string;
  readonly handled: number;
  readonly hotKeys: readonly { readonly key: string; readonly commands: number }[];
}

export interface EndpointStatus extends Wakefulness {
  readonly name: string;
  readonly nodes: number;
  readonly lanes: number;
  /** A sleeping endpoint needs no owners, so it has none of these. */
  readonly unownedLanes: number;
  /** Counts lane messages, each of which may hold several commands. */
  readonly backlog: number;
  readonly paused: boolean;
  /** The config no longer has it, and its lanes are being drained. */
  readonly removed: boolean;
}

const PARKED_COUNTED = 100;
const DEPTHS_AT_ONCE = 32;

const compare = (one: string, other: string) => Number(one > other) - Number(one < other);

export async function readStatus(ports: Ports): Promise<Status> {
  return (await readStatusWithSources(ports)).status;
}

/**
 * The lanes that a quick look counts. Where they are too many to count at once, it takes only those that nobody works,
 * since that is where a backlog needs attention.
 */
function lanesToCountFirst({ lanes, paused }: RoutingTable, nodes: readonly NodeView[]): readonly Lane[] {
  if (lanes.length <= DEPTHS_AT_ONCE) return lanes;
  const attended = new Set(nodes.map(({ endpoint }) => endpoint));
  return lanes.filter(({ endpoint }) => paused.includes(endpoint) || !attended.has(endpoint));
}

/** The status, and what it was made from. `depths` has the backlog of each lane that was counted, by the lane's id. */
export async function readStatusWithSources(ports: Ports, isQuick = false) {
  const lease = await readLiveLease(ports);
  const [table, view, parked] = await Promise.all([
    viewTable(ports),
    readClusterView(ports),
    sampleParked(ports, PARKED_COUNTED),
  ]);
  const [entryBacklog, depths, pendingDeploy, waking] = await Promise.all([
    ports.queues.depth(table.deployment.entryQueueUrl),
    readDepths(ports, isQuick ? lanesToCountFirst(table, view?.nodes ?? []) : table.lanes),
    readPendingDeploy(ports, table),
    isAsleep(table) && readWakeUps(ports).then(({ size }) => size > 0),
  ]);
  // The last leader may have failed to store the view in which its nodes had left.
  const nodes = isAsleep(table) && !lease ? [] : (view?.nodes ?? []);
  const backlogs = sumByEndpoint(table.lanes, depths);
  const status: Status = {
    name: table.deployment.config.name,
    mode: table.scale?.mode ?? null,
    waking,
    leader: lease ? nameOf(lease.holder) : null,
    deaf: Boolean(lease && view?.deaf),
    inboxDelayMs: lease && view?.inboxDelayMs,
    seenAt: view?.at ?? null,
    routers: lease ? routersOf(lease, view) : [],
    nodes: nodes
      .map((node) => nodeStatus(table, node))
      .sort((a, b) => compare(a.endpoint, b.endpoint) || compare(a.name, b.name)),
    endpoints: laneEndpoints(table).map((name) => endpointStatus(table, name, nodes, backlogs.get(name) ?? 0)),
    entryBacklog,
    parked: { count: parked.records.length, more: !parked.complete },
    heldBack: (view?.heldBack ?? []).map(heldBackOf),
    sendLoop: view?.sendLoop ?? null,
    backloggedKeys: view?.nodes.flatMap((node) => node.entryBacklog ?? []) ?? [],
    drainingGenerations: table.generations.length - 1,
    pendingDeploy,
  };
  return { status, table, view, depths };
}

/** The lease, if its holder is alive. One that looks old is watched for a renewal, since the two clocks may differ. */
export async function readLiveLease(ports: Ports): Promise<Lease | undefined> {
  const first = await readLease(ports);
  if (!first || first.value.released) return undefined;
  if (seemsLive(first.value, ports.clock.wall())) return first.value;
  await sleep(ports.clock, TIMING.leaderRenewMs * 1.3);
  const second = await readLease(ports);
  return second?.rev === first.rev || second?.value.released ? undefined : second?.value;
}

function routersOf({ holder, leaderTerm }: Lease, view: ClusterView | undefined): RouterStatus[] {
  const name = nameOf(holder);
  // A new leader may not have stored a view yet, and the previous leader's view still lists that router as leading.
  const others = view?.routers.filter(
    (one) => one.name !== name && (view.leaderTerm >= leaderTerm || one.role !== 'leader'),
  );
  return [
    { name, role: 'leader' as const },
    ...(others ?? []).map((one) => ({ name: one.name, role: 'standby' as const })),
  ].sort((a, b) => compare(a.name, b.name));
}

export function nodeStatus(table: RoutingTable, node: NodeView): NodeStatus {
  const { name, endpoint, zone, cpu, memory, loopDelayMs, commandsPerSecond, oldestMs, hotKeys, types, progress } =
    node;
  const conditions = [
    node.phase !== 'running' && node.phase,
    node.caretaker && 'draining its lanes into parking',
    table.drained.includes(node.id) && 'drained',
    node.stalled !== undefined && `stalled: ${node.stalled}`,
    node.outage.length > 0 && `outage: ${node.outage.join(', ')}`,
    node.strained && 'strained',
  ];
  return {
    name,
    endpoint,
    lanes: table.lanes.flatMap((lane) => (workerOf(lane) === node.id ? lane.index : [])).sort((a, b) => a - b),
    conditions: conditions.filter((condition) => typeof condition === 'string'),
    ...{ incarnation: node.id, zone, cpu, memory, loopDelayMs, commandsPerSecond, oldestMs, types },
    handled: progress.handled,
    hotKeys: hotKeys.map(([key, commands]) => ({ key, commands })),
  };
}

function endpointStatus(table: RoutingTable, name: string, all: readonly NodeView[], backlog: number): EndpointStatus {
  const lanes = table.lanes.filter((lane) => lane.endpoint === name);
  const nodes = all.filter((node) => node.endpoint === name);
  const wakefulness = wakefulnessOf(table, name);
  const unowned = lanes.filter((lane) => !nodes.some((node) => node.id === workerOf(lane)));
  return {
    name,
    ...wakefulness,
    nodes: nodes.length,
    lanes: lanes.length,
    unownedLanes: wakefulness.state === 'asleep' ? 0 : unowned.length,
    backlog,
    paused: table.paused.includes(name),
    removed: !own(table.deployment.config.endpoints, name),
  };
}

/** By endpoint, SQS's approximate count of the messages in these lanes. */
export async function readBacklogs(ports: Ports, lanes: readonly Lane[]): Promise<Map<string, number>> {
  return sumByEndpoint(lanes, await readDepths(ports, lanes));
}

async function readDepths(ports: Ports, lanes: readonly Lane[]): Promise<Map<number, number>> {
  const depths = new Map<number, number>();
  await eachAtOnce(lanes, DEPTHS_AT_ONCE, async ({ id, url }) => {
    depths.set(id, (await depthIfExists(ports, url)) ?? 0);
  });
  return depths;
}

function sumByEndpoint(lanes: readonly Lane[], depths: ReadonlyMap<number, number>): Map<string, number> {
  const sums = new Map<string, number>();
  for (const { id, endpoint } of lanes) sums.set(endpoint, (sums.get(endpoint) ?? 0) + (depths.get(id) ?? 0));
  return sums;
}
