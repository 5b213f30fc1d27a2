import type { Attributes } from '../protocol/message';

/** Everything that Laneway's running parts need from outside. lib/platform/aws holds the real ones. */
export interface Ports {
  readonly clock: Clock;
  readonly queues: Queues;
  readonly topics: Topics;
  readonly store: Store;
  readonly log: Log;
  /** A fresh id, unique across processes, of the characters `A-Za-z0-9_-`. */
  newId(): string;
  /** A number in [0, 1). */
  random(): number;
}

export interface Clock {
  /** Monotonic milliseconds. May stand still while the process is frozen. */
  now(): number;
  /** Milliseconds since 1970. May be wrong, and may jump. */
  wall(): number;
  /** Runs `task` after `ms` (0: once the work now queued is done). Returns a function that cancels it. */
  after(ms: number, task: () => void): () => void;
  /** Told of the user's code as it starts. That takes real time, which a virtual clock must not run ahead of. */
  standStillFor?(userCode: Promise<unknown>, timeoutMs: number): void;
}

export interface Log {
  info(message: string, fields?: object): void;
  warn(message: string, fields?: object): void;
}

/** A failed call. It may have taken effect all the same, or may yet. */
export class ServiceError extends Error {
  override readonly name = 'ServiceError';

  constructor(
    readonly service: 'SQS' | 'SNS' | 'DynamoDB' | 'Lambda',
    /** AWS's name for the error, or the system's, such as ECONNREFUSED. */
    readonly code: string,
    /** Whether the same call may succeed later. */
    readonly transient: boolean,
    detail: string,
    options?: ErrorOptions,
  ) {
    super(`${service} ${code}: ${detail}`, options);
  }
}

/** How one entry of a batch went: undefined is success. */
export type EntryOutcome = ServiceError | undefined;

export interface Outgoing {
  readonly body: string;
  readonly group?: string;
  readonly deduplicationId?: string;
  readonly attributes?: Attributes;
  /** SQS only. */
  readonly traceHeader?: string;
}

export interface Received {
  readonly handle: string;
  readonly body: string;
  /** `group`, `deduplicationId` and `sequence` are empty on a standard queue. */
  readonly group: string;
  readonly deduplicationId: string;
  readonly sequence: string;
  readonly attributes: Attributes;
  readonly traceHeader?: string;
  /** Both times are by SQS's clock. */
  readonly sentAt: number;
  readonly firstReceivedAt: number;
  readonly receiveCount: number;
}

export interface ReceiveOptions {
  readonly waitSeconds: number;
  readonly visibilitySeconds: number;
  /** How many messages it may bring. @default 10 */
  readonly most?: number;
}

/** Each method that returns a promise is one SQS request of at most ten entries. */
export interface Queues {
  send(url: string, messages: readonly Outgoing[]): Promise<EntryOutcome[]>;
  receive(url: string, options: ReceiveOptions): Promise<Received[]>;
  /**
   * Whether a queue that is being polled may have one more poll. Each poll takes a connection, so a process has one for
   * each queue that it reads, and a bounded number more that its queues share.
   */
  hasSparePoll(): boolean;
  delete(url: string, handles: readonly string[]): Promise<EntryOutcome[]>;
  setVisibility(url: string, changes: readonly { handle: string; seconds: number }[]): Promise<EntryOutcome[]>;
  /** Approximate count of messages, visible or not. */
  depth(url: string): Promise<number>;
}

export interface Topics {
  publish(arn: string, messages: readonly Outgoing[]): Promise<EntryOutcome[]>;
  /** Whether the topic has exactly one subscription, counting those that are not confirmed yet. */
  hasOneSubscriber(arn: string): Promise<boolean>;
}

/** Lambda takes a while to switch an event source mapping, and gives no bound for how long. */
export type MappingState = 'on' | 'off' | 'switching';

/** Lambda. Only routers, forwarders and the deploy hook call it, so it is not among everyone's ports. */
export interface Functions {
  /** Resolves once Lambda has queued the event. It may yet be dropped, if the function stays throttled. */
  invoke(functionName: string, event: object): Promise<void>;
  mappingState(mappingId: string): Promise<MappingState>;
  /** Begins the switch. Lambda refuses while another is under way. */
  switchMapping(mappingId: string, state: 'on' | 'off'): Promise<void>;
}

export interface ItemKey {
  readonly pk: string;
  readonly sk: string;
}

export interface Item extends ItemKey {
  /** Unique to the write that stored this item. */
  readonly rev: string;
  readonly data: string;
  readonly blob?: Uint8Array;
  /** Seconds since 1970. DynamoDB deletes the item some time afterwards. */
  readonly expiresAt?: number;
}

export interface Query {
  readonly prefix?: string;
  /** The `next` of the page before. */
  readonly after?: string;
  readonly limit?: number;
  readonly descending?: boolean;
}

export interface Scan {
  /** Only the items whose partition key starts with one of these. The others are read and paid for all the same. */
  readonly prefixes: readonly string[];
  /** The `next` of the page before. */
  readonly after?: ItemKey;
}

/** A context's items in DynamoDB. Every read is consistent. */
export interface Store {
  get(key: ItemKey): Promise<Item | undefined>;
  /**
   * With `ifRev`, writes only over that revision (null: only where there is no item) or over this very write, and
   * otherwise returns false. False can also mean that the write took effect and has been overwritten since.
   */
  put(item: Item, ifRev?: string | null): Promise<boolean>;
  /** With `ifRev`, returns false if the item is there with another revision. */
  delete(key: ItemKey, ifRev?: string): Promise<boolean>;
  /** One page, in `sk` order. A page may be short or empty and still have a `next`. */
  query(pk: string, query?: Query): Promise<{ items: Item[]; next?: string }>;
  /** One page of the main table, in no useful order, with what it has cost. It may be empty and still have a `next`. */
  scan(scan: Scan): Promise<{ items: Item[]; next?: ItemKey; readUnits: number }>;
}
