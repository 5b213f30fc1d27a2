import type { Decision } from '../protocol/cluster-view';
import { abilitiesOf, nameOf, type NodeBeat } from '../protocol/heartbeat';
import { toSqsId } from '../protocol/key';
import {
  currentGeneration,
  laneEndpoints,
  nextOwnerOf,
  ownerOf,
  type Lane,
  type RoutingTable,
} from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import { aggregatesHeard, storesOf, withIdleTimes } from '../routing/aggregates';
import { isSurplus, nodeGroups } from '../routing/groups';
import { spreadsOf } from '../routing/overrides';
import { laneIn } from '../routing/rules';
import { stepTowards, type Evidence } from './lane-assignment';
import type { Member, Membership } from './membership';
import { placeLanes, type Candidate, type LaneNeeds } from './placement';
import { canRead } from './upgrade';

export interface Situation {
  readonly membership: Membership;
  readonly now: number;
  readonly wall: number;
  /** How long ago this leader first saw the lane cooling in a stored table, or 0. */
  readonly coolingForMs: (lane: Lane) => number;
}

/** Nodes that start together are given this long to be heard, so that the first does not get every lane. */
const GATHER_MS = 700;
/** A node that has been silent for this long has missed a heartbeat, and is given no more lanes. */
const IRREGULAR_MS = TIMING.heartbeatMs * 2;

/** The table with each lane one step nearer to the node that should have it. It is the same object if none moves. */
export function planOwnership(
  table: RoutingTable,
  situation: Situation,
): { table: RoutingTable; decisions: Decision[] } {
  const members = situation.membership.nodes(situation.now).filter(({ beat }) => canRead(beat, table));
  const changed = new Map<number, Lane>();
  const decisions: Decision[] = [];
  for (const endpoint of laneEndpoints(table)) {
    const lanes = table.lanes.filter((lane) => lane.endpoint === endpoint);
    const running = members.filter(
      ({ beat }) => beat.endpoint === endpoint && beat.phase === 'running' && !isSurplus(table, beat),
    );
    const expected = nodeGroups(table, endpoint).reduce((sum, { wanted }) => sum + wanted, 0);
    if (!hasHeardEnough(lanes, running, expected, situation)) continue;
    const placements = placeLanes(needsOf(table, lanes), candidatesOf(table, running, situation.now));
    const moves = new Map<string, { node: string; why: string; lanes: number[] }>();
    for (const lane of lanes) {
      const placement = placements.get(lane.id);
      const next = stepTowards(lane, placement?.node, table.version + 1, evidenceOf(lane, situation));
      if (next !== lane) changed.set(lane.id, next);
      if (next === lane || !placement?.why) continue;
      const name = `${placement.node} ${placement.why}`;
      moves.set(name, {
        node: placement.node,
        why: placement.why,
        lanes: [...(moves.get(name)?.lanes ?? []), lane.index],
      });
    }
    for (const { node, why, lanes: indexes } of moves.values()) {
      const what = `${indexes.length === 1 ? 'lane' : 'lanes'} ${indexes.join(', ')} to ${nameOf(node)}`;
      decisions.push({ kind: 'lanes', endpoint, what, why });
    }
  }
  const moved = changed.size > 0 ? { ...table, lanes: table.lanes.map((lane) => changed.get(lane.id) ?? lane) } : table;
  return { table: withMembers(moved, members, situation), decisions };
}

/**
 * A router that has only just begun to listen moves no lane until it has heard each owner, or is sure that it is dead.
 * `expected` is how many nodes it has asked Lambda for. Once those have come it need not wait for others.
 */
function hasHeardEnough(
  lanes: readonly Lane[],
  running: readonly Member<NodeBeat>[],
  expected: number,
  { membership, now }: Situation,
): boolean {
  const holders = lanes.flatMap((lane) => [ownerOf(lane) ?? [], nextOwnerOf(lane) ?? []].flat());
  if (holders.length > 0) return holders.every((id) => membership.lastBeat(id) ?? membership.isDead(id, now));
  if (expected > 0 && running.length >= expected) return true;
  return membership.hasHeardAll(now) && running.some(({ since }) => now - since >= GATHER_MS);
}

function candidatesOf(table: RoutingTable, running: readonly Member<NodeBeat>[], now: number): Candidate[] {
  return running.map(({ beat, heardAt, since, returned, stallChangedAt }) => {
    // In an outage of AWS all nodes stall, and later recover, a moment apart. Lanes would flee to the last to stall, so
    // a change in a node's stall counts only once it has lasted.
    const settled = now - stallChangedAt >= TIMING.silenceMs;
    const regular = now - heardAt < IRREGULAR_MS && (!returned || heardAt - since >= TIMING.silenceMs);
    const stalled = beat.stalled !== undefined;
    return {
      beat,
      drained: table.drained.includes(beat.id),
      stalled: stalled && settled,
      steady: regular && settled && !stalled,
    };
  });
}

function needsOf(table: RoutingTable, lanes: readonly Lane[]): LaneNeeds[] {
  const { rules } = currentGeneration(table);
  const mine = ({ endpoint }: { endpoint: string }) => endpoint === lanes[0]?.endpoint;
  const laneOfKey = (endpoint: string, key: string) => laneIn(rules, endpoint, toSqsId(key)) ?? 0;
  const pins = new Map(table.overrides.pins.filter(mine).map((pin) => [laneOfKey(pin.endpoint, pin.key), pin.node]));
  const groups = spreadsOf(table.deployment.config, table.overrides)
    .filter(mine)
    .map(({ endpoint, keys }) => keys.map((key) => laneOfKey(endpoint, key)));
  return lanes.map((lane) => ({
    id: lane.id,
    holder: nextOwnerOf(lane) ?? ownerOf(lane),
    pinnedTo: pins.get(lane.id),
    apartFrom: groups.flatMap((group) => (group.includes(lane.id) ? group.filter((other) => other !== lane.id) : [])),
  }));
}

function evidenceOf(lane: Lane, { membership, now, coolingForMs }: Situation): Evidence {
  const owner = ownerOf(lane);
  if (!owner) return { ownerIsDead: false, coolingForMs: coolingForMs(lane) };
  return { ownerBeat: membership.lastBeat(owner), ownerIsDead: membership.isDead(owner, now), coolingForMs: 0 };
}

/** Records what each endpoint's live nodes can handle, and forgets the drained nodes that have died. */
function withMembers(
  table: RoutingTable,
  members: readonly Member<NodeBeat>[],
  { membership, now, wall }: Situation,
): RoutingTable {
  const running = members.map(({ beat }) => beat).filter((beat) => beat.phase === 'running');
  // A node that has not been heard yet may have an ability, so none is removed until every node has been heard.
  // An endpoint whose Lambda nodes sleep has its abilities again as soon as a command needs them.
  const sleeps = (endpoint: string) =>
    nodeGroups(table, endpoint).length > 0 && !running.some((beat) => beat.endpoint === endpoint);
  const kept = Object.entries(table.abilities).filter(([endpoint]) => !membership.hasHeardAll(now) || sleeps(endpoint));
  const sets = new Map(kept.map(([endpoint, known]) => [endpoint, new Set(known)]));
  for (const beat of running) {
    const set = sets.get(beat.endpoint) ?? new Set();
    sets.set(beat.endpoint, set);
    for (const ability of abilitiesOf(beat)) set.add(ability);
  }
  const abilities = Object.fromEntries(
    [...sets.keys()].sort().map((name) => [name, [...(sets.get(name) ?? [])].sort()]),
  );
  const drained = table.drained.filter((id) => membership.lastBeat(id) ?? !membership.isDead(id, now));
  const known = storesOf(running, wall, table.stores);
  const stores = membership.hasHeardAll(now) ? withIdleTimes(known, running, wall) : known;
  const heard = aggregatesHeard(running, wall, table);
  const unchanged =
    drained.length === table.drained.length &&
    JSON.stringify([abilities, stores, heard]) ===
      JSON.stringify([table.abilities, table.stores, table.aggregatesHeard]);
  return unchanged ? table : { ...table, abilities, stores, aggregatesHeard: heard, drained };
}
