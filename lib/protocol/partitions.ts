/**
 * The table's partition keys. Those that end in `#` are prefixes. IAM grants name them through
 * `dynamodb:LeadingKeys`, so each has one kind of writer.
 */
export const PARTITIONS = {
  /** What the last deploy made. Written by the deploy hook. */
  deployment: 'deployment',
  /** Written by routers: the leader's lease and the routing table. */
  lease: 'lease',
  table: 'table',
  /** The rules notice, which the leader writes and each parallel forwarder reads for every batch. */
  rules: 'rules',
  /** The packing notice, which the leader writes and busy senders read every few seconds. */
  packing: 'packing',
  /** How far a router has come in a pack that it could not forward to its end. */
  pack: 'pack#',
  /** The cluster view, which the leader writes for `status`. */
  snapshot: 'snapshot',
  /** Changes that operators and deploys ask of the leader, which deletes them. */
  request: 'request',
  /** Written by readers that want a fresh cluster view every second. */
  watch: 'watch',
  /** Written by operators. */
  redirects: 'redirects',
  audit: 'audit',
  /** The functions that run routers and nodes. Written by the deploy hook. */
  functions: 'functions',
  /** Requests to wake, written by whoever brings work to something that sleeps. The leader deletes them. */
  wake: 'wake',
  /** Which Lambda invocation fills each seat. */
  seat: 'seat#',
  /** Written by nodes, routers, the redrive function and operators. */
  parked: 'parked',
  payload: 'payload#',
  /** A key's pending timers, and the shards of the index that sorts all of them by time. Written by routers and operators. */
  timer: 'timer#',
  due: 'due#',
  /** Written by nodes, and by the leader when it drains a lane that has no node. */
  state: 'state#',
  /** The command ids that an aggregate remembers, beyond the few in its own item. */
  ids: 'ids#',
  /** Fence acknowledgements: a key's old lane has reached the marker. */
  release: 'release#',
  /** Redelivery checkpoints, which count the crashes of a command, and the marks that operators' discards leave. */
  note: 'note#',
  result: 'result#',
  /** Clients' mailboxes, which a grant on results covers. No key's results are here, since SQS allows no space in a key. */
  mailbox: 'result# mailbox#',
  rejected: 'rejected',
} as const;
