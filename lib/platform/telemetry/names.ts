// What routers emit and the construct's widgets and alarms read. The construct imports this, so it imports nothing.

export const NAMESPACE = 'Laneway';

/** Every combination of values is a billed metric, so nodes, keys and types are never dimensions. */
export const DIMENSIONS = { context: 'context', endpoint: 'endpoint' } as const;

/** Each metric's unit. These have the dimension `context`. */
export const CONTEXT_METRICS = {
  LiveRouters: 'Count',
  MissingStandbys: 'Count',
  LeaderChanges: 'Count',
  LeaderDeaf: 'Seconds',
  Forwarded: 'Count',
  Parked: 'Count',
  LongestChain: 'Count',
  OverdueTimer: 'Seconds',
} as const;

/** These have the dimensions `context` and `endpoint`. */
export const ENDPOINT_METRICS = {
  Heartbeats: 'Count',
  LiveNodes: 'Count',
  NeededNodes: 'Count',
  Asleep: 'Count',
  Cpu: 'Percent',
  Memory: 'Percent',
  Failovers: 'Count',
  UnownedLanes: 'Count',
  Unattended: 'Count',
  Backlog: 'Count',
  HeldBack: 'Count',
  OldestMessage: 'Seconds',
  Handled: 'Count',
  Delay: 'Milliseconds',
} as const;

export type ContextMetric = keyof typeof CONTEXT_METRICS;
export type EndpointMetric = keyof typeof ENDPOINT_METRICS;

/** The `message` of the log lines that come with each report. */
export const LOG_LINES = { leader: 'leader report', node: 'node report' } as const;
