import type { Wait } from '../protocol/envelope';
import type { FenceAck } from '../protocol/fence-ack';
import { own } from '../protocol/json';
import { formatPosition, type Position } from '../protocol/position';
import { currentGeneration, type Generation, type Lane, type RoutingTable } from '../protocol/routing-table';
import { endpointsFor, isEvent, laneIn, subscriptionName, typeMatches, type Routable } from './rules';
import { hadOtherSubscriptionUntil, isOnlyHeir } from './subscriptions';

export type LaneTarget = { readonly endpoint: string; readonly lane: number; readonly waits: readonly Wait[] };
export type ExternalTarget = { readonly endpoint: string; readonly url: string; readonly lane?: undefined };
export type Target = LaneTarget | ExternalTarget;

export interface Routed extends Routable {
  readonly group: string;
  body(): unknown;
  /**
   * It has never been sent to a lane. Otherwise a copy may be in the old lane, so even an unordered move must wait for
   * it.
   */
  readonly firstTry: boolean;
}

/** Where a message goes under the table's current generation, or undefined if it is unroutable. */
export function targetsFor(table: RoutingTable, message: Routed): Target[] | undefined {
  const { rules } = currentGeneration(table);
  const endpoints = endpointsFor(rules, message, message.body);
  return endpoints?.map((endpoint) => {
    const lane = laneIn(rules, endpoint, message.group);
    if (lane === undefined) return { endpoint, url: own(rules.external, endpoint) ?? '' };
    const waits = new Map<number, number>();
    for (const older of table.generations.slice(0, -1)) {
      // The message always waits for its key's old lane in the same endpoint, because a key's order spans all its
      // types.
      for (const source of [endpoint, ...formerEndpoints(table, older, message, endpoint, endpoints)]) {
        const old = laneIn(older.rules, source, message.group);
        if (old !== undefined && old !== lane) waits.set(old, older.number);
      }
    }
    return { endpoint, lane, waits: [...waits] };
  });
}

/** The endpoints that `endpoint` has replaced for this message since an older generation. */
function formerEndpoints(
  table: RoutingTable,
  older: Generation,
  message: Routed,
  endpoint: string,
  now: readonly string[],
) {
  const skipsFence = (later: Generation) => later.number > older.number && later.unordered?.includes(message.type);
  if (message.firstTry && table.generations.some(skipsFence)) return [];
  const before = endpointsFor(older.rules, message, message.body) ?? [];
  const { rules } = currentGeneration(table);
  // After two moves, the endpoint that had a subscription may have another's.
  const hadSubscription = (former: string) =>
    isEvent(rules, message) &&
    subscriptionName(older.rules, message.type, former) === subscriptionName(rules, message.type, endpoint);
  return before.filter((former) => hadSubscription(former) || !(before.includes(endpoint) || now.includes(former)));
}

/**
 * Whether an old lane that has settled a message has done so in this endpoint's place. An event goes to several lanes, and a router
 * can die between two, so only the lane of its own subscription counts. Otherwise the event runs, unless the state has its id.
 */
export function hadInItsPlace(
  table: RoutingTable,
  [lane, generation]: Wait,
  endpoint: string,
  message: Routable,
): boolean {
  const { type, subscription } = message;
  const former = table.lanes.find(({ id }) => id === lane)?.endpoint;
  if (former === endpoint) return hadOtherSubscriptionUntil(table, endpoint, message) <= generation;
  const [rules, next] = [generation, generation + 1].map(
    (wanted) => table.generations.find(({ number }) => number === wanted)?.rules,
  );
  if (subscription === undefined) return !rules || !isEvent(rules, message);
  if (!rules || !next || former === undefined) return false;
  const name = subscriptionName(rules, type, former);
  return name === subscription || isOnlyHeir(rules, next, type, name, subscription);
}

/**
 * Whether a message that turns up after its generation has retired may still run in the lane where it is. It may not if
 * its type has moved away since, even if it has moved back: later messages of its key may have run elsewhere meanwhile.
 */
export function belongsIn(
  table: RoutingTable,
  lane: Lane,
  generation: number,
  message: Omit<Routed, 'firstTry'>,
): boolean {
  const cameBack = table.successions.some(
    ({ to, types, generation: since }) =>
      to === lane.endpoint && since > generation && types.some((pattern) => typeMatches(pattern, message.type)),
  );
  const isHere = ({ rules }: Generation) =>
    laneIn(rules, lane.endpoint, message.group) === lane.id &&
    endpointsFor(rules, message, message.body)?.includes(lane.endpoint);
  return !cameBack && table.generations.every(isHere);
}

const GENERATIONS_KEPT = 16;

/** A lane's acknowledgement of a key's marker, which keeps how far the key had come under each recent generation. */
export function addFenceAck(
  before: FenceAck | undefined,
  generation: number,
  settled: Position | undefined,
  tableVersion: number,
): FenceAck {
  const kept = Object.entries(before?.settled ?? {}).slice(1 - GENERATIONS_KEPT);
  return {
    generation,
    tableVersion,
    settled: { ...Object.fromEntries(kept), [generation]: settled ? formatPosition(settled) : '' },
  };
}
