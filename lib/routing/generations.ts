import type { Deployment } from '../protocol/deployment';
import type { NodeBeat } from '../protocol/heartbeat';
import { own } from '../protocol/json';
import {
  currentGeneration,
  oldestGeneration,
  ownerOf,
  type Generation,
  type Lane,
  type RoutingTable,
  type Rules,
  type Succession,
} from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import { resolveKeyLanes } from './key-lanes';
import { movedEvents, movedRoutes, pruneOverrides, spreadsOf } from './overrides';
import { withRerouted } from './rerouted';
import { eventEndpoints, namedTypes, routesFor, typeMatches } from './rules';
import { formerSubscriptions, nameSubscriptions } from './subscriptions';

// Each function here returns the table's next contents. Whoever writes them raises `version` by one.

const same = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other);

/** The table after a deploy. Lanes that the deploy removed stay until they are drained. */
export function applyDeployment(
  before: RoutingTable | undefined,
  deployment: Deployment,
  deploymentRev: string,
): RoutingTable {
  const table = before ?? emptyTable(deployment);
  const lanes = [...table.lanes];
  const known = new Set(lanes.map((lane) => lane.url));
  let { nextLaneId } = table;
  for (const [endpoint, urls] of Object.entries(deployment.laneUrls)) {
    if (own(deployment.config.endpoints, endpoint)?.external) continue;
    urls.forEach((url, index) => {
      if (!known.has(url))
        lanes.push({ id: nextLaneId++, endpoint, index, url, assignment: { state: 'unowned' }, assignedAtVersion: 0 });
    });
  }
  // An endpoint that the deploy removed is no longer paused, since its lanes could otherwise never drain.
  const paused = table.paused.filter((endpoint) => own(deployment.config.endpoints, endpoint));
  return regenerate({ ...table, deployment, deploymentRev, lanes, nextLaneId, paused });
}

function emptyTable(deployment: Deployment): RoutingTable {
  return {
    leaderTerm: 0,
    version: 0,
    rulesVersion: 0,
    deployment,
    deploymentRev: '',
    overrides: { moves: [], pins: [], spreads: [] },
    generations: [],
    successions: [],
    lanes: [],
    nextLaneId: 1,
    paused: [],
    drained: [],
    abilities: {},
    outcomes: [],
  };
}

/** Lanes for an endpoint's pinned and spread keys, by the table's config and overrides. */
export function placeKeys({ deployment, overrides }: RoutingTable, endpoint: string) {
  const mine = (entry: { endpoint: string }) => entry.endpoint === endpoint;
  const lanes = own(deployment.laneUrls, endpoint)?.length ?? 1;
  return resolveKeyLanes(lanes, overrides.pins.filter(mine), spreadsOf(deployment.config, overrides).filter(mine));
}

function rulesOf(table: RoutingTable): Rules {
  const { config, laneUrls } = table.deployment;
  const ids = new Map(table.lanes.map((lane) => [lane.url, lane.id]));
  const external = Object.entries(laneUrls).filter(([name]) => own(config.endpoints, name)?.external);
  const internal = Object.entries(laneUrls).filter(([name]) => !own(config.endpoints, name)?.external);
  return {
    routes: movedRoutes(config, table.overrides.moves).map(({ movedFrom, ...route }) => route),
    subscriptions: config.subscriptions,
    movedEvents: movedEvents(config, table.overrides.moves),
    lanes: Object.fromEntries(internal.map(([name, urls]) => [name, urls.flatMap((url) => ids.get(url) ?? [])])),
    keyLanes: Object.fromEntries(internal.map(([name]) => [name, placeKeys(table, name).keyLanes])),
    external: Object.fromEntries(external.map(([name, [url = '']]) => [name, url])),
  };
}

/** Begins a generation if the table's config and overrides no longer give its current rules. */
export function regenerate(changed: RoutingTable, unordered?: readonly string[]): RoutingTable {
  const table = { ...changed, overrides: pruneOverrides(changed.deployment.config, changed.overrides) };
  const last = table.generations.at(-1);
  const number = (last?.number ?? 0) + 1;
  const withoutNames = rulesOf(table);
  if (last && same({ ...last.rules, subscriptionNames: undefined }, withoutNames)) return table;

  const rules = {
    ...withoutNames,
    subscriptionNames: last && nameSubscriptions(last.rules, withoutNames, number, table),
  };
  const next: Generation = { number, rules, unordered, drains: [] };
  const rulesVersion = table.version + 1;
  if (!last) return { ...table, rulesVersion, generations: [next] };

  const changes = routeChangesBetween(last.rules, rules);
  const lanesChanged = (name: string) =>
    !same(own(last.rules.lanes, name), own(rules.lanes, name)) ||
    !same(own(last.rules.keyLanes, name), own(rules.keyLanes, name));
  const drains = Object.entries(last.rules.lanes)
    .filter(([name]) => lanesChanged(name) || changes.some((change) => change.from === name))
    .flatMap(([, ids]) => ids);
  return {
    ...table,
    rulesVersion,
    formerSubscriptions: formerSubscriptions(table, last.rules, next),
    rerouted: withRerouted(table, changes),
    generations: [...table.generations.slice(0, -1), { ...last, drains }, next],
    lanes: table.lanes.map((lane) => (drains.includes(lane.id) ? { ...lane, drainedFor: next.number } : lane)),
    successions: unordered ? table.successions : addSuccessions(table.successions, changes, next.number),
  };
}

export function beginsGeneration(before: RoutingTable, after: RoutingTable): boolean {
  return currentGeneration(after).number !== currentGeneration(before).number;
}

/** Messages of a type that went to one endpoint may now go to others. */
interface RouteChange {
  readonly type: string;
  readonly from: string;
  /** Where its messages may go instead. */
  readonly to: readonly string[];
}

/**
 * For each type that the rules name, the endpoints that may lose messages of it. It may name too many, which only costs
 * a wait.
 */
function routeChangesBetween(before: Rules, after: Rules): RouteChange[] {
  // A prefix such as "Report*" is looked up as if it were a type. Only it and shorter prefixes match that, so it stands
  // for all the types under it that no other entry names.
  return [...new Set([...namedTypes(before), ...namedTypes(after)])].flatMap((type) => {
    const [old, now] = [before, after].map((rules) =>
      routesFor(rules.routes, type).map(({ when, to }) => ({ when, to })),
    );
    const firstChange = old?.findIndex((route, index) => !same(route, now?.[index])) ?? -1;
    const affected = (routes = old ?? []) => (firstChange < 0 ? [] : routes.slice(firstChange).map(({ to }) => to));
    const [had, has] = [eventEndpoints(before, type), eventEndpoints(after, type)];
    return [
      ...affected(old).map((from) => ({ type, from, to: affected(now) })),
      ...had
        .filter((from) => !has.includes(from))
        .map((from) => ({ type, from, to: has.filter((to) => !had.includes(to)) })),
    ];
  });
}

function addSuccessions(
  known: readonly Succession[],
  changes: readonly RouteChange[],
  generation: number,
): Succession[] {
  const byPair = new Map(known.map((succession) => [`${succession.from} ${succession.to}`, succession]));
  const add = (from: string, to: string, type: string, since: number) => {
    if (from === to) return;
    const pair = byPair.get(`${from} ${to}`);
    const types = [...new Set([...(pair?.types ?? []), type])];
    byPair.set(`${from} ${to}`, { from, to, types, generation: Math.max(since, pair?.generation ?? 0) });
  };
  for (const { type, from, to: destinations } of changes) {
    for (const to of destinations) {
      add(from, to, type, generation);
      // If a type moved from A to B and now moves to C, a message that A parked must still hold its key at C.
      for (const earlier of known) if (earlier.to === from) add(earlier.from, to, type, earlier.generation);
    }
  }
  return [...byPair.values()];
}

/** The lanes that keep the oldest generation alive: their owners have not yet reported that none of it is left. */
function undrainedLanes(table: RoutingTable, nodes: readonly NodeBeat[], isDeleted: (lane: Lane) => boolean): Lane[] {
  const [oldest] = table.generations;
  const clear = new Map<string, number>();
  const busy = new Set<string>();
  for (const node of nodes) {
    for (const lane of node.lanes) clear.set(`${node.id} ${lane.id}`, lane.clear);
    const held = Math.min(node.oldestGeneration ?? Infinity, node.deferredGeneration ?? Infinity);
    if (oldest && held <= oldest.number) busy.add(node.endpoint);
  }
  for (const { endpoint, generation } of table.hidden ?? [])
    if (oldest && generation <= oldest.number) busy.add(endpoint);
  const isClear = (lane: Lane, generation: number) => {
    const owner = ownerOf(lane);
    if ((clear.get(`${owner} ${lane.id}`) ?? 0) > generation) return true;
    // What is left of a deleted lane is in nodes' hands. A silent owner, or one whose lease may hold, may have some.
    return isDeleted(lane) && (lane.assignment.state === 'unowned' || nodes.some(({ id }) => id === owner));
  };
  return table.lanes.filter(
    (lane) => oldest?.drains.includes(lane.id) && (busy.has(lane.endpoint) || !isClear(lane, oldest.number)),
  );
}

/** Retires the oldest generation, if it is drained and another has followed it. */
export function retireGeneration(
  table: RoutingTable,
  nodes: readonly NodeBeat[],
  isDeleted: (lane: Lane) => boolean,
): RoutingTable {
  const [oldest, ...generations] = table.generations;
  if (!oldest || generations.length === 0 || undrainedLanes(table, nodes, isDeleted).length > 0) return table;
  const lanes = table.lanes.map((lane) =>
    oldest.drains.includes(lane.id) ? { ...lane, clearedOf: oldest.number } : lane,
  );
  const onceUnordered = oldest.unordered
    ? [...new Set([...(table.onceUnordered ?? []), ...oldest.unordered])]
    : table.onceUnordered;
  return { ...table, generations, onceUnordered, lanes, rulesVersion: table.version + 1 };
}

/** Whether a type has ever been moved without waiting for its source. */
export function wasMovedUnordered({ generations, onceUnordered = [] }: RoutingTable, type: string): boolean {
  const covers = (moved: string) => typeMatches(moved, type);
  return onceUnordered.some(covers) || generations.some(({ unordered }) => unordered?.some(covers));
}

/** Lanes that no live generation sends to. */
export function unusedLanes(table: RoutingTable): Lane[] {
  const used = new Set(table.generations.flatMap(({ rules }) => Object.values(rules.lanes).flat()));
  return table.lanes.filter((lane) => !used.has(lane.id));
}

/** Endpoints whose lanes must drain even if they have no node, with how long each may be without one first. */
export function endpointsToDrain(table: RoutingTable): Map<string, number> {
  const { rules } = currentGeneration(table);
  const draining = new Set(table.generations.flatMap((generation) => generation.drains));
  const waitedOn = table.successions.filter(({ generation }) => generation > oldestGeneration(table));
  const waitMs = new Map<string, number>();
  for (const { id, endpoint } of table.lanes) {
    const dropped = !own(rules.lanes, endpoint);
    if (table.paused.includes(endpoint) || !(dropped || draining.has(id))) continue;
    // A Lambda node that has been called will come, though if the call is lost only at the next tick.
    const isExpected = table.scale?.groups.some((group) => group.endpoint === endpoint && group.seats > 0);
    const urgent = !isExpected && (dropped || waitedOn.some(({ from }) => from === endpoint));
    waitMs.set(endpoint, urgent ? TIMING.ownerlessMs : TIMING.ownerlessUnhurriedMs);
  }
  return waitMs;
}
