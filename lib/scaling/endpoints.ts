import type { Member } from '../cluster/membership';
import type { Decision } from '../protocol/cluster-view';
import type { NodeBeat } from '../protocol/heartbeat';
import { ownerOf, workerOf, type Lane, type RoutingTable } from '../protocol/routing-table';
import type { Rest, ScaledGroup } from '../protocol/scale';
import { groupOf, isSurplus, restOf } from '../routing/groups';
import type { Load } from './load';
import { initialCount, nextNodeCount, type NodeCount } from './node-count';
import { keysInOutage, planRest, type RestPlan } from './rest';
import { leastNodes, wantedSeats } from './seats';
import { nextShortage, type Shortage } from './shortage';
import { assumedTraffic, nextTraffic, type Traffic } from './traffic';

/** A node that wakes must receive its keys, try them and report them before the leader knows that they still wait. */
const OUTAGE_SHOWS_MS = 15_000;
const SHORTAGE_HELP = "raise the account's concurrency quota, or read the function's log for a node that cannot start";
const STEADY_REASON = 'its traffic is steady, and a second node shortens a failover';

/** What a leader remembers of one endpoint. None of it is stored, so a new leader begins from the table. */
export interface EndpointMemory {
  /** When something last needed it to be awake, other than the work that its nodes report. */
  readonly neededAt: number;
  readonly traffic: Traffic;
  readonly count: NodeCount;
  readonly shortage: Shortage;
}

/** What the leader knows of one endpoint at this moment. */
export interface EndpointView {
  readonly name: string;
  readonly groups: readonly ScaledGroup[];
  /** Its live nodes. */
  readonly members: readonly Member<NodeBeat>[];
  loadOf(beat: NodeBeat): Load | undefined;
  readonly isDead: (id: string) => boolean;
  /** Why it must be awake now, if it must. */
  readonly reason?: string;
  /** Whether the leader has listened for long enough to have heard every node. */
  readonly isInformed: boolean;
}

export interface EndpointPlan {
  readonly memory: EndpointMemory;
  readonly groups: readonly ScaledGroup[];
  readonly rest: Rest | undefined;
  readonly isNapping: boolean;
  readonly perSecond: number;
  readonly decisions: readonly Decision[];
}

export function initialMemory({ groups, members }: EndpointView, isSteady: boolean, now: number): EndpointMemory {
  const count = groups.length > 0 ? totalWanted(groups) : members.length;
  const traffic = assumedTraffic(isSteady && count > 1, now);
  return { neededAt: now, traffic, count: initialCount(count, now), shortage: { live: 0 } };
}

interface Moment {
  readonly now: number;
  readonly wall: number;
}

/** An endpoint's view, with what both decisions derive from it. */
interface Endpoint extends EndpointView {
  readonly lanes: readonly Lane[];
  /** The users' nodes that are running. */
  readonly nodes: readonly NodeBeat[];
  /** How many of those no function runs. */
  readonly containers: number;
  /** The most nodes that its functions may run. */
  readonly seats: number;
  readonly sleepAfterMs: number;
  readonly idleMs: number;
}

/** Decides whether an endpoint rests, and how many of its seats are filled. */
export function planEndpoint(
  table: RoutingTable,
  view: EndpointView,
  last: EndpointMemory,
  moment: Moment,
): EndpointPlan {
  const { now } = moment;
  const endpoint = describe(table, view, last, now);
  const { name } = endpoint;
  const wasAsleep = restOf(table, name)?.state === 'asleep';
  const { rest, why } = decideRest(table, endpoint, moment);
  const isAsleep = rest?.state === 'asleep';
  const { groups, decided, perSecond, ...remembered } = decideSeats(table, endpoint, last, isAsleep, now);
  if (why && isAsleep !== wasAsleep)
    decided.splice(0, Infinity, [`${name} ${isAsleep ? 'falls asleep' : 'wakes'}`, why]);

  const neededAt = endpoint.reason || (wasAsleep && !isAsleep) ? Math.max(now, last.neededAt) : last.neededAt;
  const isOutageOver = keysInOutage(endpoint.nodes) === 0 && now - neededAt > OUTAGE_SHOWS_MS;
  return {
    ...{ groups, rest, perSecond },
    memory: { ...remembered, neededAt },
    isNapping: isAsleep ? rest.wakeAt !== undefined : hasNapped(table, name) && !isOutageOver,
    decisions: decided.map(([what, why]) => ({ kind: 'scale', endpoint: name, what, why })),
  };
}

export const hasNapped = ({ scale }: RoutingTable, endpoint: string): boolean =>
  scale?.napping.includes(endpoint) ?? false;

function describe(table: RoutingTable, view: EndpointView, { neededAt }: EndpointMemory, now: number): Endpoint {
  const lanes = table.lanes.filter((lane) => lane.endpoint === view.name);
  const members = view.members.filter(({ beat }) => beat.phase === 'running' && !beat.caretaker);
  const nodes = members.map(({ beat }) => beat);
  // A lane stays with a dead owner until another node comes, and that owner may have left messages hidden.
  const hasDeadOwner = lanes.flatMap((lane) => ownerOf(lane) ?? []).some(view.isDead);
  const reason = view.reason ?? (hasDeadOwner && !table.paused.includes(view.name) ? 'its node has died' : undefined);
  // Nodes of the first release do not say how long they have been idle, and so never are.
  const idleTimes = members.map(({ beat, heardAt }) => (beat.idleMs ? beat.idleMs + now - heardAt : 0));
  return {
    ...{ ...view, lanes, nodes, reason },
    containers: nodes.filter((node) => !groupOf(table, node)).length,
    seats: view.groups.reduce((sum, { seats }) => sum + seats, 0),
    sleepAfterMs: (table.deployment.config.sleepAfterSeconds || Infinity) * 1000,
    idleMs: Math.min(reason ? 0 : now - neededAt, ...idleTimes),
  };
}

function mayRest({ seats, sleepAfterMs, containers, groups }: Endpoint): boolean {
  return seats > 0 && sleepAfterMs < Infinity && containers === 0 && groups.every(({ fixedSeats }) => fixedSeats === 0);
}

function decideRest(table: RoutingTable, endpoint: Endpoint, { wall }: Moment): RestPlan {
  const { name, isInformed, reason } = endpoint;
  const rest = restOf(table, name);
  if (!mayRest(endpoint)) return { rest: undefined, why: 'it has nodes that never sleep' };
  // A node that has not been heard yet may have work, so only waking can be decided early.
  if (!isInformed && !reason && rest?.state !== 'asleep') return { rest };
  const state = { ...endpoint, isPaused: table.paused.includes(name), hasNapped: hasNapped(table, name) };
  return planRest(rest, state, table.version + 1, wall);
}

function decideSeats(table: RoutingTable, endpoint: Endpoint, last: EndpointMemory, isAsleep: boolean, now: number) {
  const { name, lanes, nodes, containers, seats, isInformed } = endpoint;
  const staying = nodes.filter((node) => !isSurplus(table, node));
  const working = staying.flatMap((beat) => {
    const load = endpoint.loadOf(beat);
    return load ? { ...load, lanes: beat.lanes.length } : [];
  });
  const perSecond = working.reduce((sum, node) => sum + node.perSecond, 0);
  const traffic = isAsleep ? assumedTraffic(false, now) : nextTraffic(last.traffic, perSecond, now);

  const [started, asked] = [staying.length - containers, totalWanted(endpoint.groups)];
  const canYield = isInformed && endpoint.groups.some(({ wanted, fixedSeats }) => wanted > fixedSeats);
  const shortage = nextShortage(last.shortage, started, canYield ? asked : 0, now);
  const most = Math.min(lanes.length, seats > 0 ? containers + (shortage.limit?.nodes ?? seats) : Infinity);
  const isWorked = (lane: Lane) => nodes.some(({ id }) => id === workerOf(lane));
  const isSettled = isInformed && started >= asked && lanes.every(isWorked);
  // An endpoint that cannot rest has nodes that stay. Once it is idle, the others go.
  const isIdle =
    isAsleep || (!mayRest(endpoint) && isInformed && nodes.length > 0 && endpoint.idleMs >= endpoint.sleepAfterMs);
  const count = isIdle ? initialCount(1, now) : nextNodeCount(last.count, working, { most, isSettled }, now);

  const needed = isIdle ? 0 : Math.min(most, Math.max(count.count, leastNodes(table, name, traffic.isSteady)));
  const groups = endpoint.groups.map((group) => {
    const heard = staying.findLast((node) => groupOf(table, node)?.crew === group.crew);
    const wanted = wantedSeats(table, group, endpoint.groups, { nodes: needed, containers }, nodes);
    return { ...group, ...(heard && { types: heard.types, aggregate: heard.aggregate }), wanted };
  });

  const decided: [what: string, why: string][] = [];
  const total = totalWanted(groups);
  const what = `${name} runs ${total} Lambda ${total === 1 ? 'node' : 'nodes'}`;
  if (shortage.limit && shortage.limit !== last.shortage.limit) {
    decided.push([what, `Lambda has started only ${started} of ${asked}; ${SHORTAGE_HELP}`]);
  } else if (count.why && count.count !== last.count.count && total !== asked) decided.push([what, count.why]);
  else if (total < asked) decided.push([what, 'it no longer needs more']);
  else if (total > asked)
    decided.push([
      what,
      traffic.isSteady && !last.traffic.isSteady ? STEADY_REASON : 'it needs that many whatever its load',
    ]);
  return { groups, decided, perSecond, traffic, count, shortage };
}

const totalWanted = (groups: readonly ScaledGroup[]) => groups.reduce((sum, { wanted }) => sum + wanted, 0);
