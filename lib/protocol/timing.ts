/** The intervals that routers and nodes must agree on. docs/architecture.md shows how they add up. */
export const TIMING = {
  heartbeatMs: 1000,
  /** Three missed heartbeats. */
  silenceMs: 3000,
  leaderLeaseMs: 3000,
  leaderRenewMs: 1000,
  leaseReadMs: 500,
  nodeLeaseMs: 1500,
  tableReadMs: 500,
  visibilitySeconds: 3,
  /** The least that SQS allows. */
  inboxRetentionSeconds: 60,
  /** How long a lane must show nothing of an older generation before its owner calls it clear. */
  clearMs: 4000,
  /** The longest that a node hides the messages of a key that waits in its memory. */
  waitingVisibilitySeconds: 60,
  /** The longest that a node puts a waiting key back in its lane for. */
  putBackSeconds: 900,
  /** How long an order to park stays in force: until every key that was put back has come round, with time to spare. */
  parkOrderMs: 1_200_000,
  /** How long a draining lane may have no node before the leader drains it into parking. */
  ownerlessMs: 20_000,
  /** The same, where the endpoint stays and no other waits on it: its nodes may only be restarting. */
  ownerlessUnhurriedMs: 300_000,
  /** How long a node goes on polling a lane once its endpoint is drowsy. A dead process's poll hides a message for less. */
  lastLookMs: 3500,
  /** SQS's counts of a queue's messages can lag by this much. */
  countsLagMs: 60_000,
  /** How often the schedule invokes the functions of routers and nodes. */
  tickMs: 60_000,
  /** CloudFormation rolls a stack back if any later resource fails, which it can take an hour to find out. */
  rollbackMs: 3_600_000,
} as const;

/** A lease's holder stops at this share of its length, which allows for clocks that run at different rates. */
export const LEASE_SAFETY = 0.95;

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

/** The margin where a process's wall clock is compared with SQS's. */
export const CLOCKS_APART_MS = 60_000;

/** A moment by both of a process's clocks. */
export interface Instant {
  readonly monotonic: number;
  readonly wall: number;
}

/**
 * A lease ends when either clock says so, since the monotonic one may stand still in a freeze and the wall one may jump
 * back.
 */
export function leaseHolds(start: Instant, now: Instant, lengthMs: number): boolean {
  return Math.max(now.monotonic - start.monotonic, now.wall - start.wall) < lengthMs * LEASE_SAFETY;
}

/** For how long a sender's repeat is recognised, and a result kept, unless a node says otherwise. */
export const DEFAULT_ID_WINDOW_MS = DAY_MS;
