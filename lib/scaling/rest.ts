import type { NodeBeat } from '../protocol/heartbeat';
import { workerOf, type Lane, type RoutingTable } from '../protocol/routing-table';
import type { Rest } from '../protocol/scale';
import { TIMING } from '../protocol/timing';

// When an endpoint's Lambda nodes may stop. No message may be left in a lane with nobody coming for it.
//
//   awake ──idle──▶ drowsy ──each lane's last look finds it empty──▶ asleep
//     ▲               │                                                │
//     └───────────────┴──────────────────work──────────────────────────┘
//
// After each send, a forwarder looks at the table, and stores a request to wake any endpoint that is not awake there.
// So a message is either sent before its endpoint is drowsy, and then the last look finds it, or it has such a request.

/** The last look ends about this long after the leader has decided on it, so it begins that much before it is due. */
const DROWSY_MS = TIMING.lastLookMs + 1000;

/** After this long with nothing but an outage, the nodes sleep between tries. */
const LONG_OUTAGE_MS = 300_000;
const NAP_MS = 120_000;
/** Each waiting key is received and looked at again after a nap. With more than this, staying awake costs less. */
const MOST_NAPPING_KEYS = 500;

export interface EndpointState {
  readonly sleepAfterMs: number;
  /** Why it must be awake now, if it must. */
  readonly reason?: string;
  /** For how long neither its nodes nor the leader have had anything to do for it. */
  readonly idleMs: number;
  readonly isPaused: boolean;
  /** It has slept through an earlier part of its outage. */
  readonly hasNapped: boolean;
  readonly lanes: readonly Lane[];
  /** Its running nodes. */
  readonly nodes: readonly NodeBeat[];
}

export interface RestPlan {
  readonly rest: Rest | undefined;
  /** Set if the endpoint falls asleep or wakes. */
  readonly why?: string;
}

export function keysInOutage(nodes: readonly NodeBeat[]): number {
  const groups = nodes.flatMap(({ heldBack = [] }) => heldBack);
  return groups.reduce((sum, { reason, keys }) => sum + (reason === 'outage' ? keys : 0), 0);
}

/** `version` is that of the table which will hold the plan. */
export function planRest(rest: Rest | undefined, endpoint: EndpointState, version: number, wall: number): RestPlan {
  const { sleepAfterMs, reason, idleMs, isPaused, lanes, nodes } = endpoint;
  if (rest?.state === 'asleep') {
    const why = reason ?? whyWake(rest, isPaused, wall);
    return { rest: why ? undefined : rest, why };
  }
  if (reason) return { rest: undefined };
  const seconds = `${sleepAfterMs / 1000} s`;
  if (isPaused) {
    if (idleMs < sleepAfterMs) return { rest: undefined };
    return { rest: { state: 'asleep', sinceVersion: version, at: wall, paused: true }, why: 'it is paused' };
  }

  const waiting = keysInOutage(nodes);
  const dueMs = waiting === 0 || endpoint.hasNapped ? sleepAfterMs : Math.max(sleepAfterMs, LONG_OUTAGE_MS);
  // Messages that a node has put back in their lanes are hidden from the last look.
  const hidesMessages = waiting === 0 && nodes.some(({ deferredMs }) => deferredMs);
  const isIdle = nodes.length > 0 && idleMs >= Math.max(dueMs - DROWSY_MS, TIMING.heartbeatMs);
  if (!isIdle || hidesMessages || waiting > MOST_NAPPING_KEYS) return { rest: undefined };
  if (!rest) return { rest: { state: 'drowsy', sinceVersion: version, at: wall } };
  if (idleMs < dueMs || !lanes.every((lane) => isSeenEmpty(lane, nodes, rest))) return { rest };
  const asleep = { ...rest, state: 'asleep' as const, at: wall };
  if (waiting === 0) return { rest: asleep, why: `it has had no work for ${seconds}` };
  return { rest: { ...asleep, wakeAt: wall + NAP_MS }, why: 'all its work waits for an outage to end' };
}

function isSeenEmpty(lane: Lane, nodes: readonly NodeBeat[], { sinceVersion }: Rest): boolean {
  const owner = nodes.find(({ id }) => id === workerOf(lane));
  return owner?.lanes.find(({ id }) => id === lane.id)?.emptyAtRest === sinceVersion;
}

export const isNapOver = ({ wakeAt = Infinity }: Rest, wall: number): boolean => wall >= wakeAt;

function whyWake(rest: Rest, isPaused: boolean, wall: number): string | undefined {
  if (rest.paused && !isPaused) return 'it was resumed';
  return isNapOver(rest, wall) ? 'it is time to see whether its outage has ended' : undefined;
}

const RECOUNT_MS = 3_600_000;

/**
 * Whether to count the messages in a sleeping endpoint's lanes, which is the last resort: SQS can miss a message in any
 * number of receives, and a node that died can leave one hidden. Asked once a minute, this says yes about twice in the
 * first minutes of a sleep, and then twice an hour, since a count for each lane each minute would double the idle bill.
 * Those minutes can pass with nobody asking, as when leaders lose their leases. So it also says yes to whoever has not asked since they began.
 */
export function isDueForCount({ state, at, wakeAt }: Rest, wall: number, lastAskedAt: number): boolean {
  const lateMs = wall - at - TIMING.countsLagMs;
  if (state !== 'asleep' || wakeAt !== undefined || lateMs < 0) return false;
  const dueForMs = lateMs % RECOUNT_MS;
  return dueForMs < 2 * TIMING.tickMs || lastAskedAt < wall - dueForMs;
}

/** Whether an endpoint has had work so lately that SQS may still count its commands in the entry queue. */
export function hasJustWorked({ scale }: RoutingTable, wall: number): boolean {
  return Object.values(scale?.resting ?? {}).some(({ at }) => Math.abs(wall - at) < TIMING.countsLagMs);
}
