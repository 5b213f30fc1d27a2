import type { NodeView } from '../../protocol/cluster-view';

export interface EndpointReport {
  readonly name: string;
  readonly nodes: readonly NodeView[];
  readonly unownedLanes: number;
  /** Messages queued while the endpoint has no node or is paused. Otherwise zero. */
  readonly unattended: number;
  /** Messages queued then, and also while its nodes are behind. */
  readonly backlog: number;
  readonly isAsleep: boolean;
  /** How many nodes its load needs, whether Lambda or something else runs them. */
  readonly neededNodes: number;
  /** Keys that have failed or waited for seconds, and are not parked. */
  readonly heldBackKeys: number;
  /** How long its oldest known message has waited. */
  readonly oldestMs: number;
  /** These count from the last report. */
  readonly heartbeats: number;
  readonly failovers: number;
  readonly handled: number;
  readonly rejected: number;
  /** The mean time from the entry queue to a handler, if any ran. */
  readonly delayMs?: number;
}

/** What the leader hands to telemetry: on taking the lead, every 20 s, and on leaving. */
export interface Report {
  /** The config's name. */
  readonly name: string;
  readonly leader: string;
  /** The first report of this leader. */
  readonly elected: boolean;
  readonly routers: number;
  /** How many standbys should run and do not. In light traffic none should. */
  readonly missingStandbys: number;
  /** Since the last report, by the leader itself. */
  readonly forwarded: number;
  /** For how long since the last report the leader heard heartbeats too poorly to declare any node dead. */
  readonly deafMs: number;
  /** Parked messages, counted up to a page of them. Undefined until counted. */
  readonly parked?: number;
  /** The most sends in a row that led to a command since the last report. */
  readonly longestChain: number;
  /** For how long the oldest timer that is due has not been fired. Undefined while there are no timers. */
  readonly overdueTimerMs?: number;
  readonly endpoints: readonly EndpointReport[];
}

/** What the tick hands to telemetry each minute, once it has found that a sleeping context has nothing to wake for. */
export interface SleepReport {
  /** Parked messages, counted up to a page of them. */
  readonly parked: number;
  /** By endpoint, the messages that wait while it is paused, or while none of its containers runs. */
  readonly unattended: ReadonlyMap<string, number>;
}
