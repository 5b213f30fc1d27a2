/** What AWS allows. */
export const AWS_LIMITS = {
  batchEntries: 10,
  queueMessageBytes: 1_048_576,
  topicMessageBytes: 262_144,
  attributes: 10,
  itemBytes: 400 * 1024,
  /** A consistent read costs one unit for each of these. */
  readUnitBytes: 4096,
  /** Each second, for one partition and so for one item. */
  partitionReadUnits: 3000,
  /** For how long a FIFO queue drops a message whose deduplication id it has seen. */
  deduplicationMs: 300_000,
} as const;

/** What Laneway allows. */
export const LIMITS = {
  keyBytes: 4096,
  idBytes: 1024,
  typeBytes: 256,
  /** A node allows 128 characters, and each can take three bytes. */
  aggregateNameBytes: 384,
  /** Of SQS's ten, Laneway's own senders use two. */
  attributes: 8,
  /** Commands or events of one key in one entry message. */
  packedMessages: 500,
  configBytes: 256 * 1024,
  endpoints: 50,
  lanesPerEndpoint: 256,
  lanes: 1024,
  routes: 2000,
  routers: 5,
  /** Live nodes of all endpoints together. A large routing table allows fewer: see lib/cluster/node-limit.ts. */
  nodes: 500,
  patternDepth: 10,
  /** Pinned and spread keys together. */
  placedKeys: 500,
  liveGenerations: 8,
  redirects: 500,
  /** Orders to park that are in force at once. */
  parkOrders: 50,
  stateBytes: 300 * 1024,
  /** Room for any state of Laneway's own store, with more around it. A store of the user's own lifts both limits. */
  resultBytes: 350 * 1024,
  /** A query as it is sent, with its body and attributes. */
  queryBytes: 256 * 1024,
  queryTimeoutMs: 900_000,
  /** A timer or a delayed command as it is stored, with its body and attributes. */
  timerBytes: 256 * 1024,
  timerNameBytes: 128,
  /** Named timers of one aggregate, which are all in its bookkeeping. */
  namedTimers: 100,
  delayYears: 100,
  forwards: 8,
  /** Through this many handlers with no aggregate in a row, a send is matched with a copy from before protocol 2. */
  formerIds: 4,
  /** A chain of more sends than this is reported as a likely loop. It is not stopped. */
  chainDepth: 1000,
  /** This many keys that fail, with no success of their types in between, are an outage and not bad commands. */
  outageKeys: 8,
  /** The longest wait that a handler can name. Its key's later commands wait as long, so beyond this a timer is better. */
  retryAfterMs: 3_600_000,
  /** As long as a queue keeps a message. */
  idWindowHours: 14 * 24,
  /** The most of a key's latest ids that can be remembered however old they are. */
  idWindow: 2000,
  /** Within that window, how many of a key's latest ids a sender's repeat is compared with. */
  rememberedIds: 100_000,
} as const;
