import type { Membership } from '../cluster/membership';
import type { Decision } from '../protocol/cluster-view';
import type { NodeBeat } from '../protocol/heartbeat';
import { laneEndpoints, type RoutingTable } from '../protocol/routing-table';
import type { FunctionSeats, Mode, Scale, ScaledGroup } from '../protocol/scale';
import { endpointsToDrain, unusedLanes } from '../routing/generations';
import type { Plan } from '../routing/steering';
import { hasNapped, initialMemory, planEndpoint, type EndpointMemory, type EndpointPlan } from './endpoints';
import type { Load } from './load';
import {
  initialOverload,
  modeFor,
  nextOverload,
  routersMaySleep,
  wantsStandbys,
  type Flow,
  type Overload,
} from './mode';
import { assumedTraffic, nextTraffic, type Traffic } from './traffic';

const TRICKLE_PER_SECOND = 0.1;

/** What a leader remembers from one plan to the next. */
export interface ScaleMemory {
  readonly endpoints: ReadonlyMap<string, EndpointMemory>;
  /** The whole context's commands a second, at the last plan. */
  readonly perSecond: number;
  readonly traffic: Traffic;
  readonly overload: Overload;
  /** When something last needed a router, other than an endpoint's being awake. */
  readonly neededAt: number;
}

/** What the leader knows at this moment, besides the table. */
export interface ScaleInputs extends Omit<Flow, 'perSecond'> {
  readonly now: number;
  readonly wall: number;
  readonly functions: readonly FunctionSeats[];
  readonly membership: Membership;
  loadOf(beat: NodeBeat): Load | undefined;
  /** The endpoints that someone has asked to wake since the last plan. */
  readonly woken: ReadonlySet<string>;
  /** How many commands a second the leader itself forwards. */
  readonly forwardedPerSecond: number;
  /** Roughly how many messages a second the mapping forwards. */
  readonly estimatedPerSecond: number;
  /** The mapping is on, and commands wait all the same. */
  readonly isMappingStalled: boolean;
  /** Something has needed a router since the last plan. */
  readonly wasNeeded: boolean;
  /** Nothing keeps the leader but what this plan knows of, and a command would wake a router again. */
  readonly mayLeave: boolean;
}

export interface ScalePlan extends Plan {
  readonly memory: ScaleMemory;
}

export function firstMemory({ scale }: RoutingTable, now: number): ScaleMemory {
  const traffic = assumedTraffic(scale !== undefined && wantsStandbys(scale.mode), now);
  return {
    endpoints: new Map(),
    perSecond: 0,
    traffic,
    overload: initialOverload(scale?.mode === 'overloaded'),
    neededAt: now,
  };
}

/** Decides what runs in Lambda: which endpoints rest, how many nodes the others have, and the routers' mode. */
export function planScale(table: RoutingTable, last: ScaleMemory, inputs: ScaleInputs): ScalePlan {
  const { now, functions } = inputs;
  if (functions.length === 0)
    return { table: table.scale ? { ...table, scale: undefined } : table, decisions: [], memory: last };
  const known = (crew: string) => table.scale?.groups.find((group) => group.crew === crew);
  const groups = functions.map((seats): ScaledGroup => ({ wanted: seats.fixedSeats, ...known(seats.crew), ...seats }));
  // Nodes are matched to their functions through the table, so it must name a new function before that is planned for.
  const mode = table.scale?.mode ?? 'light';
  const listed = { ...table, scale: { resting: {}, napping: [], ...table.scale, mode, groups } };
  const plans = planEndpoints(listed, last, inputs);
  const endpoints = [...plans.values()];

  const perSecond = Math.max(
    inputs.forwardedPerSecond,
    endpoints.reduce((sum, plan) => sum + plan.perSecond, 0),
  );
  // No node reports what the mapping sends to an external or paused endpoint, or an event that nobody subscribes to. If
  // those have overloaded the leader, it must not take their being out of sight for their having stopped.
  const entering = Math.max(perSecond, last.overload.isOverloaded ? inputs.estimatedPerSecond : 0);
  const haveWork = endpoints.some(({ rest, groups }) => !rest && groups.length > 0) || entering > TRICKLE_PER_SECOND;
  const allRest = endpoints.some(({ rest }) => rest) && !haveWork;
  // Switching the mapping on again takes a while, so that begins as soon as the last endpoint is drowsy.
  const traffic = allRest ? assumedTraffic(false, now) : nextTraffic(last.traffic, perSecond, now);
  const overload = allRest
    ? initialOverload(false)
    : nextOverload(last.overload, { ...inputs, perSecond: entering }, now);
  const neededAt = inputs.wasNeeded ? now : last.neededAt;
  const routers = groups.filter(({ endpoint }) => endpoint === undefined);
  const { config } = table.deployment;
  const nextMode = modeFor({
    maySleep: routers.length > 0 && routersMaySleep(config),
    isIdle: now - neededAt >= (config.sleepAfterSeconds || 0) * 1000 && isAllAsleep(table, endpoints, inputs),
    isSteady: traffic.isSteady || inputs.isMappingStalled,
    isOverloaded: overload.isOverloaded,
  });

  const wantedRouters = ({ seats }: ScaledGroup) => (wantsStandbys(nextMode) ? seats : Number(nextMode === 'light'));
  const named = [...plans];
  const scale: Scale = {
    mode: nextMode,
    groups: [
      ...routers.map((group) => ({ ...group, wanted: wantedRouters(group) })),
      ...endpoints.flatMap((plan) => plan.groups),
    ],
    resting: Object.fromEntries(named.flatMap(([name, { rest }]) => (rest ? [[name, rest]] : []))),
    napping: named.flatMap(([name, { isNapping }]) => (isNapping ? name : [])),
  };
  return {
    table: JSON.stringify(scale) === JSON.stringify(table.scale) ? table : { ...table, scale },
    decisions: [
      ...modeDecision(mode, nextMode, config.sleepAfterSeconds),
      ...endpoints.flatMap((plan) => plan.decisions),
    ],
    memory: {
      endpoints: new Map(named.map(([name, plan]) => [name, plan.memory])),
      perSecond,
      traffic,
      overload,
      neededAt,
    },
  };
}

function planEndpoints(table: RoutingTable & { scale: Scale }, last: ScaleMemory, inputs: ScaleInputs) {
  const { now, membership } = inputs;
  const members = membership.nodes(now);
  const draining = endpointsToDrain(table);
  const reasonFor = (name: string) => {
    if (inputs.woken.has(name)) return 'a command or a deploy needs it';
    if (draining.has(name)) return 'its lanes must drain';
    // A node that has left says for how long its messages stay hidden, unless it left to sleep through an outage.
    const isHiding = !hasNapped(table, name) && table.hidden?.some(({ endpoint }) => endpoint === name);
    return isHiding && !table.paused.includes(name) ? 'a node has left messages hidden in its lanes' : undefined;
  };
  const plans = new Map<string, EndpointPlan>();
  for (const name of laneEndpoints(table)) {
    const view = {
      name,
      groups: table.scale.groups.filter(({ endpoint }) => endpoint === name),
      members: members.filter(({ beat }) => beat.endpoint === name),
      loadOf: inputs.loadOf,
      isDead: (id: string) => membership.lastBeat(id)?.phase !== 'gone' && membership.isDead(id, now),
      reason: reasonFor(name),
      isInformed: membership.hasHeardAll(now),
    };
    const memory = last.endpoints.get(name) ?? initialMemory(view, last.traffic.isSteady, now);
    plans.set(name, planEndpoint(table, view, memory, inputs));
  }
  return plans;
}

/** Whether the leader is the last thing that runs, and has nothing left to do. */
function isAllAsleep(table: RoutingTable, endpoints: readonly EndpointPlan[], inputs: ScaleInputs): boolean {
  const { now, membership } = inputs;
  return (
    inputs.mayLeave &&
    membership.hasHeardAll(now) &&
    membership.nodes(now).length === 0 &&
    membership.routers(now).length <= 1 &&
    endpoints.every(({ groups }) => groups.every(({ wanted }) => wanted === 0)) &&
    endpointsToDrain(table).size === 0 &&
    unusedLanes(table).length === 0
  );
}

function modeDecision(from: Mode, to: Mode, sleepAfterSeconds: number | false | undefined): Decision[] {
  if (from === to) return [];
  const [what, why] = {
    asleep: ['the context falls asleep', `nothing has needed it for ${sleepAfterSeconds} s`],
    light:
      from === 'asleep' ? ['the context wakes', 'a router was needed'] : ['one router is enough', 'traffic is light'],
    steady: [
      'the leader has its standbys',
      from === 'overloaded'
        ? 'it can forward alone again'
        : 'traffic is steady, the config keeps routers awake, or the mapping has stalled',
    ],
    overloaded: ["Lambda's mapping helps to forward", 'the leader alone cannot keep up'],
  }[to] as [string, string];
  return [{ kind: 'scale', what, why }];
}
