import type { NodeProfile } from '../protocol/heartbeat';
import { own } from '../protocol/json';
import { isRefused, refuse, type Refused, type RequestRefusal } from '../protocol/refusal';
import type { MoveRequest } from '../protocol/requests';
import { currentGeneration, type Move, type RoutingTable, type Rules } from '../protocol/routing-table';
import { regenerate } from './generations';
import { isOfPrefix, routesBefore, routesOfPrefix } from './overrides';
import { shortlist } from './refusals';
import { eventEndpoints, namedTypes, routesFor, typeMatches } from './rules';

/** One type that a move takes from the endpoint that gets it now to another. */
export type MoveStep = Move & { readonly from: string };

/** Whether an endpoint gets any message of a type, as a command or as an event. */
export function receives(rules: Rules, endpoint: string, type: string): boolean {
  return (
    routesFor(rules.routes, type).some(({ to }) => to === endpoint) || eventEndpoints(rules, type).includes(endpoint)
  );
}

/**
 * Whether a route names the type itself. A route by prefix also matches types that are only ever published as events.
 */
function hasExactRoute({ deployment, overrides }: RoutingTable, type: string): boolean {
  return [...deployment.config.routes, ...overrides.moves.filter((move) => !move.event)].some(
    (one) => one.type === type,
  );
}

/** The endpoints that get a type now. Where it could be a command or an event, `from` or an exact route decides. */
function handlersOf(
  table: RoutingTable,
  rules: Rules,
  type: string,
  from?: string,
): { endpoints: readonly string[]; event?: true } {
  if (isOfPrefix({ type })) return { endpoints: [...new Set(routesOfPrefix(rules.routes, type).map(({ to }) => to))] };
  const routed = [...new Set(routesFor(rules.routes, type).map((route) => route.to))];
  const subscribed = eventEndpoints(rules, type);
  const chosen = from !== undefined && routed.includes(from) !== subscribed.includes(from);
  const asEvent = chosen ? subscribed.includes(from) : subscribed.length > 0 && !hasExactRoute(table, type);
  return asEvent ? { endpoints: subscribed, event: true } : { endpoints: routed };
}

/** What a move would do. A type that is already at the destination has no step. */
export function moveSteps(table: RoutingTable, request: MoveRequest): MoveStep[] | Refused<RequestRefusal> {
  const known = Object.keys(table.deployment.config.endpoints);
  for (const endpoint of [request.to, request.from ?? request.to]) {
    if (!known.includes(endpoint))
      return refuse({ code: 'unknown-endpoint', endpoint, known: shortlist(endpoint, known) });
  }
  const steps: MoveStep[] = [];
  for (const type of new Set(request.types)) {
    const step = stepOf(table, type, request);
    if (isRefused(step)) return step;
    if (step) steps.push(step);
  }
  return steps;
}

function stepOf(
  table: RoutingTable,
  type: string,
  { to, from }: MoveRequest,
): MoveStep | undefined | Refused<RequestRefusal> {
  const { rules } = currentGeneration(table);
  if (type.includes('*')) {
    if (routesOfPrefix(rules.routes, type).length === 0) return refuse({ code: 'type-is-pattern', type });
    // Such a move names its source, and would end in silence once the prefix no longer led there.
    const within = table.overrides.moves.find(
      (move) => move.from && !move.event && !isOfPrefix(move) && typeMatches(type, move.type),
    );
    if (within) return refuse({ code: 'moved-within', type, moved: within.type });
  }
  const { endpoints, event } = handlersOf(table, rules, type, from);
  if (endpoints.length === 0) return refuse({ code: 'unknown-type', type, known: shortlist(type, namedTypes(rules)) });
  const sources = endpoints.filter((name) => name !== to && name === (from ?? name));
  const undone = undoneBy(
    table.overrides.moves.filter((move) => move.type === type && move.event === event),
    from,
    to,
  );
  const [source = undone?.to, ...others] = undone ? [] : sources;
  if (!source) {
    if (from === undefined || endpoints.includes(to)) return undefined;
    return refuse({ code: 'wrong-source', type, from, sources: endpoints });
  }
  if (others.length > 0) return refuse({ code: 'several-sources', type, sources });
  if (event && endpoints.includes(to)) {
    if (!from && table.overrides.moves.some((move) => move.type === type && move.to === to)) return undefined;
    return refuse({ code: 'already-subscribed', type, from: source, to });
  }
  return { type, event, from: source, to };
}

/** The table after a move. */
export function applyMove(
  table: RoutingTable,
  request: MoveRequest,
  nodes: readonly NodeProfile[],
): RoutingTable | Refused<RequestRefusal> {
  const steps = moveSteps(table, request);
  if (isRefused(steps)) return steps;
  const { rules } = currentGeneration(table);
  const running = nodes.filter((node) => node.phase === 'running' && !node.caretaker);
  const moves = steps.reduce((known, step) => addMove(table, known, step), table.overrides.moves);
  const checked = steps.flatMap((step) => (isOfPrefix(step) ? stepsUnder(step, rules, running) : step));
  const unordered = [...new Set([...request.types, ...checked.map(({ type }) => type)])];
  const moved = regenerate(
    { ...table, overrides: { ...table.overrides, moves } },
    request.unordered ? unordered : undefined,
  );
  for (const step of checked) {
    const external = [step.from, step.to].find((name) => own(rules.external, name));
    if (external && !request.unordered) return refuse({ code: 'external-move', endpoint: external });
    const refusal =
      (own(rules.external, step.to) ? undefined : whyNotHandled(step, running)) ??
      (request.split ? undefined : whySplit(step, moved, running));
    if (refusal) return refuse(refusal);
  }
  return moved;
}

/**
 * What the move of a prefix does to each type under it that the source's nodes handle, or the destination's if the source
 * has none. If no such type is known, it gives the prefix itself, which no node has a handler for.
 */
function stepsUnder(step: MoveStep, { routes }: Rules, nodes: readonly NodeProfile[]): MoveStep[] {
  const isTaken = (type: string) =>
    routesFor(routes, type).some((route) => route.type === step.type && route.to === step.from);
  const types = [...new Set(witnessesOf(step, nodes).flatMap((node) => node.types))].filter(isTaken);
  return (types.length > 0 ? types : [step.type]).map((type) => ({ ...step, type }));
}

/** A source with no live node cannot say what it handles. The destination's nodes then show which types belong together. */
function witnessesOf({ from, to }: MoveStep, nodes: readonly NodeProfile[]): NodeProfile[] {
  const ofSource = nodes.filter((node) => node.endpoint === from);
  return ofSource.length > 0 ? ofSource : nodes.filter((node) => node.endpoint === to);
}

/**
 * Finds the earlier move of a type that a move to `to` takes back. Only the messages that the earlier move diverted
 * return, so whatever the config itself routes to that move's destination stays there.
 */
function undoneBy(moves: readonly Move[], from: string | undefined, to: string): Move | undefined {
  const move = moves.find((one) => one.from === to && one.to === (from ?? one.to));
  return moves.some((other) => other !== move && other.to === move?.to) ? undefined : move;
}

function addMove(table: RoutingTable, moves: readonly Move[], { type, event, from, to }: MoveStep): Move[] {
  const mine = (move: Move) => move.type === type && move.event === event;
  const others = moves.filter((move) => !mine(move));
  const earlier = moves.filter(mine);
  const configured = new Set(routesBefore(table.deployment.config, moves, type).map((route) => route.to));
  // Naming no source keeps the move in force through a deploy that routes the type somewhere else again.
  if (!event && (configured.size === 1 || earlier.some((move) => !move.from))) return [...others, { type, to }];
  const undone = undoneBy(earlier, from, to);
  if (undone) return moves.filter((move) => move !== undone);
  const onward = earlier.map((move) => (move.to === from ? { ...move, to } : move));
  return [...others, ...onward, ...(earlier.some((move) => move.from === from) ? [] : [{ type, event, from, to }])];
}

/** Every node of the destination needs the handler, since any of them may own a key's lane. */
function whyNotHandled({ type, to }: MoveStep, nodes: readonly NodeProfile[]): RequestRefusal | undefined {
  const destination = nodes.filter((node) => node.endpoint === to);
  if (destination.length === 0) return { code: 'no-live-node', type, endpoint: to };
  const lacking = destination.filter((node) => !node.types.includes(type)).map((node) => node.name);
  return lacking.length > 0 ? { code: 'missing-handler', type, endpoint: to, nodes: lacking } : undefined;
}

/**
 * A key's messages are in order only within one endpoint, so all that change an aggregate must stay together. Any
 * handler on a node with an aggregate may change it, whether it handles a command or an event.
 */
function whySplit(step: MoveStep, moved: RoutingTable, nodes: readonly NodeProfile[]): RequestRefusal | undefined {
  const { type, from, to } = step;
  const keepers = witnessesOf(step, nodes).filter((node) => node.aggregate);
  const aggregate = keepers[0]?.aggregate;
  if (!aggregate) return undefined;
  if (nodes.some((node) => node.endpoint === to && node.aggregate !== aggregate)) {
    return { code: 'state-left-behind', type, from, to, aggregate };
  }
  const staying = [...new Set(keepers.flatMap((node) => node.types))].filter((other) =>
    staysBehind(other, step, moved),
  );
  return staying.length > 0 ? { code: 'splits-aggregate', type, from, aggregate, staying } : undefined;
}

/** Whether a step's source still gets a type after the move. One type can be both a command and an event. */
function staysBehind(type: string, step: MoveStep, moved: RoutingTable): boolean {
  const { rules } = currentGeneration(moved);
  const subscribers = eventEndpoints(rules, type);
  const isEventOnly = subscribers.includes(step.to) && !hasExactRoute(moved, type);
  const asCommand = !isEventOnly && routesFor(rules.routes, type).some((route) => route.to === step.from);
  const asEvent = subscribers.includes(step.from);
  if (type !== step.type) return asCommand || asEvent;
  return step.event ? asCommand : asEvent;
}
