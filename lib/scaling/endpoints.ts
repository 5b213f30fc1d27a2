import type { Member } from '../cluster/membership';
import type { Decision } from '../protocol/cluster-view';
import type { NodeBeat } from '../protocol/heartbeat';
import { ownerOf, workerOf, type RoutingTable } from '../protocol/routing-table';
import type { Rest, ScaledGroup } from '../protocol/scale';
import { groupOf, isSurplus, restOf } from '../routing/groups';
import type { Load } from './load';
import { initialCount, nextNodeCount, type NodeCount } from './node-count';
import { keysInOutage, planRest } from './rest';
import { leastNodes, wantedSeats } from './seats';
import { nextShortage, type Shortage } from './shortage';
import { assumedTraffic, nextTraffic, type Traffic } from './traffic';

/** An endpoint that never sleeps counts as idle after this long, and its optional nodes then stop. */
const NEVER_SLEEPS_IDLE_MS = 60_000;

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
  isDead(id: string): boolean;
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
  const count = groups.length > 0 ? groups.reduce((sum, { wanted }) => sum + wanted, 0) : members.length;
  const traffic = assumedTraffic(isSteady && count > 1, now);
  return { neededAt: now, traffic, count: initialCount(count, now), shortage: { live: 0 } };
}

/** Decides whether an endpoint rests, and how many of its seats are filled. */
export function planEndpoint(
  table: RoutingTable,
  view: EndpointView,
  last: EndpointMemory,
  { now, wall }: { readonly now: number; readonly wall: number },
): EndpointPlan {
  const { name } = view;
  const lanes = table.lanes.filter((lane) => lane.endpoint === name);
  const members = view.members.filter(({ beat }) => beat.phase === 'running' && !beat.caretaker);
  const nodes = members.map(({ beat }) => beat);
  const containers = nodes.filter((node) => !groupOf(table, node)).length;
  const before = restOf(table, name);
  const isPaused = table.paused.includes(name);
  const { sleepAfterSeconds } = table.deployment.config;
  const sleepAfterMs = sleepAfterSeconds ? sleepAfterSeconds * 1000 : NEVER_SLEEPS_IDLE_MS;
  const seats = view.groups.reduce((sum, group) => sum + group.seats, 0);
  const isAlwaysOn = !sleepAfterSeconds || containers > 0 || view.groups.some(({ fixedSeats }) => fixedSeats > 0);

  // A lane stays with a dead owner until another node comes, and that owner may have left messages hidden.
  const hasDeadOwner = lanes.some((lane) => ownerOf(lane) && view.isDead(ownerOf(lane) ?? ''));
  const reason = view.reason ?? (hasDeadOwner && !isPaused ? 'its node has died' : undefined);
  const idleMs = Math.min(
    reason ? 0 : now - last.neededAt,
    // Nodes of the first release do not say how long they have been idle.
    ...members.map(({ beat, heardAt }) => (beat.idleMs ? beat.idleMs + now - heardAt : 0)),
  );
  const hasNapped = table.scale?.napping.includes(name) ?? false;
  const state = { sleepAfterMs, reason, idleMs, isPaused, hasNapped, lanes, nodes };
  const { rest, why } =
    seats === 0 || isAlwaysOn
      ? { rest: undefined, why: before && 'it has nodes that never sleep' }
      : view.isInformed || reason || before?.state === 'asleep'
        ? planRest(before, state, table.version + 1, wall)
        : { rest: before, why: undefined };
  const decisions: Decision[] = [];
  const decide = (what: string, because: string) =>
    decisions.push({ kind: 'scale', endpoint: name, what, why: because });
  const isAsleep = rest?.state === 'asleep';
  if (why && isAsleep !== (before?.state === 'asleep')) decide(`${name} ${isAsleep ? 'falls asleep' : 'wakes'}`, why);

  const wanted = nodes.filter((node) => !isSurplus(table, node));
  const working = wanted.flatMap((beat) => {
    const load = view.loadOf(beat);
    return load ? { ...load, lanes: beat.lanes.length, inOutage: beat.outage.length > 0 } : [];
  });
  const perSecond = working.reduce((sum, node) => sum + node.perSecond, 0);
  const asked = view.groups.reduce((sum, group) => sum + group.wanted, 0);
  const live = wanted.length - containers;
  const shortage = view.isInformed ? nextShortage(last.shortage, live, asked, now) : last.shortage;
  if (shortage.limit && shortage.limit !== last.shortage.limit)
    decide(
      `${name} makes do with ${shortage.limit.nodes} nodes`,
      `Lambda has started only ${live} of ${asked}; ${SHORTAGE_HELP}`,
    );
  const most = Math.min(lanes.length, seats > 0 ? containers + (shortage.limit?.nodes ?? seats) : Infinity);
  const isSettled =
    view.isInformed && live >= asked && lanes.every((lane) => workerOf(lane) && !view.isDead(workerOf(lane) ?? ''));
  const isIdle = isAsleep || (isAlwaysOn && view.isInformed && nodes.length > 0 && idleMs >= sleepAfterMs);
  const count = isIdle ? initialCount(1, now) : nextNodeCount(last.count, working, { most, isSettled }, now);
  const traffic = isAsleep ? assumedTraffic(false, now) : nextTraffic(last.traffic, perSecond, now);

  const needed = Math.min(most, Math.max(count.count, leastNodes(table, name, traffic.isSteady)));
  // With `sleepAfterSeconds: false` each function keeps a node, and otherwise only its fixed seats stay filled.
  const demand = { nodes: isIdle && sleepAfterSeconds ? 0 : needed, containers };
  const groups = view.groups.map((group) => {
    const heard = wanted.findLast((node) => groupOf(table, node)?.crew === group.crew);
    const profile = heard && { types: heard.types, aggregate: heard.aggregate };
    return { ...group, ...profile, wanted: wantedSeats(table, group, view.groups, demand, nodes) };
  });
  const total = groups.reduce((sum, group) => sum + group.wanted, 0);
  if (total !== asked && decisions.length === 0) {
    const isForLoad = count.count !== last.count.count && count.why;
    const otherwise =
      total > asked ? 'its traffic is steady, or its keys or settings need them' : 'it no longer needs more';
    decide(`${name} runs ${total} Lambda ${total === 1 ? 'node' : 'nodes'}`, isForLoad || otherwise);
  }

  const hasWorked = working.some((node) => node.perSecond > 0) && keysInOutage(nodes) === 0;
  const isNapping = isAsleep ? rest.wakeAt !== undefined : hasNapped && !hasWorked;
  const neededAt = reason || (before?.state === 'asleep' && !isAsleep) ? now : last.neededAt;
  return { memory: { neededAt, traffic, count, shortage }, groups, rest, isNapping, perSecond, decisions };
}

const SHORTAGE_HELP = "raise the account's concurrency quota, or read the function's log for a node that cannot start";
