import type { Config, Route } from '../protocol/config';
import { own } from '../protocol/json';
import type { Move, Overrides, Spread } from '../protocol/routing-table';
import { routesFor, subscribersOf, typeMatches } from './rules';

type MovedRoute = Route & { readonly movedFrom?: string };

/** Whether a move is of a whole route by prefix, such as "Order*". */
export const isOfPrefix = ({ type }: Pick<Move, 'type'>) => type.endsWith('*');

/** Whether a move applies to a route. A move of a prefix takes only the routes that name that very prefix. */
const takes = (move: Move, route: Route) =>
  !move.event &&
  (isOfPrefix(move) ? route.type === move.type : typeMatches(route.type, move.type)) &&
  (move.from ?? route.to) === route.to &&
  route.to !== move.to;

function withMoves(routes: readonly MovedRoute[], moves: readonly Move[]): MovedRoute[] {
  return routes.flatMap((route) => {
    const moved = moves
      .filter((move) => takes(move, route))
      .map((move) => ({ ...route, type: move.type, to: move.to, movedFrom: route.movedFrom ?? route.to }));
    return moved.some(({ type }) => type === route.type) ? moved : [...moved, route];
  });
}

/**
 * The routes that a move of this type changes. Prefixes move first, so that one type under a moved prefix can then be
 * moved on, or back, by itself.
 */
export function routesBefore(config: Config, moves: readonly Move[], type: string): Route[] {
  if (isOfPrefix({ type })) return routesOfPrefix(config.routes, type);
  return routesFor(withMoves(config.routes, moves.filter(isOfPrefix)), type);
}

/** The routes that name a prefix, but for any that an earlier route hides. */
export function routesOfPrefix(routes: readonly Route[], prefix: string): Route[] {
  return routesFor(routes, prefix).filter(({ type }) => type === prefix);
}

/** The config's routes with operators' moves worked in. `movedFrom` is the endpoint that the config names. */
export function movedRoutes(config: Config, moves: readonly Move[]): MovedRoute[] {
  const ofTypes = moves.filter((move) => !isOfPrefix(move));
  return withMoves(withMoves(config.routes, moves.filter(isOfPrefix)), ofTypes);
}

/** The subscribers of each event type that operators have moved. */
export function movedEvents(config: Config, moves: readonly Move[]): Record<string, readonly string[]> {
  const eventMoves = moves.filter((move) => move.event);
  const moved = eventMoves.map(({ type }) => {
    const destination = (from: string) => eventMoves.find((move) => move.type === type && move.from === from)?.to;
    return [type, [...new Set(subscribersOf(config.subscriptions, type).map((from) => destination(from) ?? from))]];
  });
  return Object.fromEntries(moved) as Record<string, readonly string[]>;
}

export function spreadsOf(config: Config, overrides: Overrides): Spread[] {
  const declared = Object.entries(config.endpoints).flatMap(([endpoint, { spread }]) =>
    spread.map((keys) => ({ endpoint, keys })),
  );
  return [...declared, ...overrides.spreads];
}

/** Drops the overrides that a config has made needless, or whose endpoint it has removed. */
export function pruneOverrides(config: Config, { moves, pins, spreads }: Overrides): Overrides {
  const hasLanes = ({ endpoint }: { endpoint: string }) => own(config.endpoints, endpoint)?.external === false;
  const possible = moves.filter((move) => own(config.endpoints, move.to));
  const changesConfig = (move: Move) =>
    move.event
      ? move.from !== move.to && subscribersOf(config.subscriptions, move.type).includes(move.from ?? '')
      : routesBefore(config, possible, move.type).some((route) => takes(move, route));
  const isDeclared = ({ endpoint, keys }: Spread) =>
    own(config.endpoints, endpoint)?.spread.some((group) => keys.every((key) => group.includes(key)));
  return {
    moves: possible.filter(changesConfig),
    pins: pins.filter(hasLanes),
    spreads: spreads.filter((spread) => hasLanes(spread) && !isDeclared(spread)),
  };
}
