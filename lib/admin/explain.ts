import { readClusterView } from '../cluster/view-store';
import { endpointOf, isLoose } from '../parking/chain';
import { holdAt } from '../parking/holds';
import { pageBehindChain, pageParked } from '../parking/store';
import type { Ports } from '../platform/ports';
import { nameOf } from '../protocol/heartbeat';
import { own, parseJson } from '../protocol/json';
import { toSqsId } from '../protocol/key';
import type { Parked } from '../protocol/parked';
import { currentGeneration, laneEndpoints, nextOwnerOf, workerOf, type RoutingTable } from '../protocol/routing-table';
import { spreadsOf } from '../routing/overrides';
import { laneIn } from '../routing/rules';
import { readStates } from '../state/store';
import { failureOf, type Failure } from './failures';
import { readKeyWaits, type HeldBack } from './held-back';
import { RECORDS_A_STEP } from './pages';
import { wakefulnessOf, type Wakefulness } from './sleep';
import { viewTable } from './table';
import { listTimers, type Timer } from './timers';

/** Where a key's messages go in one endpoint. */
export interface KeyPlace {
  /** The index of its lane. Null where the endpoint has no lanes. */
  readonly lane: number | null;
  /** The live node that works that lane. */
  readonly node: string | null;
  /** The node that the lane is being handed to. */
  readonly nextNode?: string;
  readonly external?: true;
  readonly paused?: true;
  /** The endpoint has no node because it sleeps. */
  readonly asleep?: true;
  readonly wakeAt?: Wakefulness['wakeAt'];
  readonly pinnedTo?: string;
  /** The keys that it is kept apart from. */
  readonly spreadFrom?: readonly string[];
}

export interface KeyAtEndpoint extends KeyPlace {
  /** How many of its messages are parked here. */
  readonly parked: number;
  /** How many of those hold nothing, since they are strays or could not be delivered. */
  readonly loose: number;
  /** The parked message that the key waits for here. After a move it may be parked at another endpoint. */
  readonly heldBy: Failure | null;
  /** The types or prefixes that wait, where only those that have moved here do. */
  readonly heldTypes?: readonly string[];
  /** What the key waits for here, if it is neither running nor parked. */
  readonly heldBack: HeldBack | null;
}

export interface Explanation {
  readonly key: string;
  readonly endpoints: Readonly<Record<string, KeyAtEndpoint>>;
  /** By aggregate. */
  readonly state: Readonly<Record<string, unknown>>;
  /** How many of its messages are parked because they had no route. They hold nothing. */
  readonly unroutable: number;
  /** Its earliest pending timers and delayed commands. */
  readonly timers: readonly Timer[];
  readonly hasMoreTimers: boolean;
}

const TIMERS_SHOWN = 100;

/** What a key has parked. */
interface KeyRecords {
  /** The first record of each chain. */
  readonly heads: Map<string, Parked>;
  /** By endpoint. Messages that had no route have none. */
  readonly counts: Map<string | undefined, { parked: number; loose: number }>;
}

/** Where a key lives in each endpoint, what holds it there, its timers, and its state in Laneway's own store. */
export async function explainKey(ports: Ports, key: string, mostCounted = Infinity): Promise<Explanation> {
  const group = toSqsId(key);
  const [table, view, states, { heads, counts }, timers] = await Promise.all([
    viewTable(ports),
    readClusterView(ports),
    readStates(ports, group),
    readRecords(ports, group, mostCounted),
    readFirstTimers(ports, key),
  ]);
  const waits = await readKeyWaits(ports, view, laneEndpoints(table), key);
  const alive = new Set(view?.nodes.map((node) => node.id));
  const names = new Set([...Object.keys(table.deployment.config.endpoints), ...counts.keys()]);
  const endpoints = [...names]
    .filter((name) => name !== undefined)
    .map((name) => {
      const { parked = 0, loose = 0 } = counts.get(name) ?? {};
      const hold = holdAt(table, name, heads);
      const heldBy = hold ? failureOf(hold.record) : null;
      const heldBack = waits.find(({ endpoint }) => endpoint === name) ?? null;
      const holds = { heldBy, heldTypes: hold?.types, heldBack };
      return [name, { ...placeIn(table, name, key, alive), parked, loose, ...holds }] as const;
    });
  return {
    key,
    endpoints: Object.fromEntries(endpoints),
    state: Object.fromEntries([...states].map(([aggregate, json]) => [aggregate, parseJson(json)])),
    unroutable: counts.get(undefined)?.parked ?? 0,
    ...timers,
  };
}

async function readFirstTimers(ports: Ports, key: string): Promise<Pick<Explanation, 'timers' | 'hasMoreTimers'>> {
  const timers: Timer[] = [];
  for await (const timer of listTimers(ports, { key })) {
    if (timers.length === TIMERS_SHOWN) return { timers, hasMoreTimers: true };
    timers.push(timer);
  }
  return { timers, hasMoreTimers: false };
}

/** A key's records, but no more than `most` of each chain. */
async function* listFirstOfChains(ports: Ports, group: string, most: number): AsyncGenerator<Parked> {
  const counts = new Map<string, number>();
  let after: string | undefined;
  do {
    const { records, next } = await pageParked(ports, Math.min(most, RECORDS_A_STEP), after, group);
    after = next;
    for (const { value: record } of records) {
      const count = (counts.get(record.chain) ?? 0) + 1;
      counts.set(record.chain, count);
      yield record;
      if (count < most) continue;
      after = pageBehindChain(record);
      break;
    }
  } while (after !== undefined);
}

async function readRecords(ports: Ports, group: string, mostCounted: number): Promise<KeyRecords> {
  const { heads, counts }: KeyRecords = { heads: new Map(), counts: new Map() };
  for await (const record of listFirstOfChains(ports, group, mostCounted)) {
    if (!heads.has(record.chain)) heads.set(record.chain, record);
    const { parked = 0, loose = 0 } = counts.get(endpointOf(record)) ?? {};
    counts.set(endpointOf(record), { parked: parked + 1, loose: loose + Number(isLoose(record.chain)) });
  }
  return { heads, counts };
}

function placeIn(table: RoutingTable, endpoint: string, key: string, alive: ReadonlySet<string>): KeyPlace {
  const { config } = table.deployment;
  const id = laneIn(currentGeneration(table).rules, endpoint, toSqsId(key));
  const lane = table.lanes.find((one) => one.id === id);
  const worker = lane && workerOf(lane);
  const next = lane && nextOwnerOf(lane);
  const spreads = spreadsOf(config, table.overrides).filter(
    (one) => one.endpoint === endpoint && one.keys.includes(key),
  );
  const { state, wakeAt } = wakefulnessOf(table, endpoint);
  return {
    lane: lane?.index ?? null,
    node: worker && alive.has(worker) ? nameOf(worker) : null,
    nextNode: next && nameOf(next),
    external: own(config.endpoints, endpoint)?.external || undefined,
    paused: table.paused.includes(endpoint) || undefined,
    asleep: state === 'asleep' || undefined,
    wakeAt,
    pinnedTo: table.overrides.pins.find((pin) => pin.endpoint === endpoint && pin.key === key)?.node,
    spreadFrom: spreads.length > 0 ? spreads.flatMap(({ keys }) => keys.filter((other) => other !== key)) : undefined,
  };
}
