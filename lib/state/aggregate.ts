import { brand } from '../protocol/brand';
import type { Unchecked } from '../protocol/declarations';

export interface AggregateBase<State> {
  /** The version of the state's shape. @default 1 */
  readonly version?: number;
  /** Brings state of an older version up to `version`. Needed once `version` is above 1. */
  readonly migrate?: (state: Unchecked, fromVersion: number) => State;
  /** How many of a key's latest command ids are remembered however old they are. @default 128 */
  readonly idWindow?: number;
}

/** State in the context's table. */
export interface BuiltInAggregate<State = Unchecked> extends AggregateBase<State> {
  /** Endpoints that give the same name share the state. */
  readonly name: string;
  /**
   * The state expires this long after the last command that changed it. From then on it reads as absent, and its named timers
   * do not fire. @default it never expires
   */
  readonly ttlMs?: number;
  readonly load?: undefined;
  readonly save?: undefined;
}

export interface Loaded<State = Unchecked> {
  readonly state: State | undefined;
  /** Both as the last `save` was given them. State from before Laneway has no bookkeeping. */
  readonly version: number;
  readonly bookkeeping?: string;
}

export interface PublishedEvent {
  readonly id: string;
  readonly type: string;
  readonly key: string;
  readonly body: Unchecked;
  /** The text that was given as `raw`, where `body` as JSON would not give it back. */
  readonly raw?: string;
}

export interface Commit<State = Unchecked> {
  readonly state: State | undefined;
  /** The version that must be stored now: 0 where `load` found nothing. */
  readonly expectedVersion: number;
  /** The version to store: one more. */
  readonly version: number;
  /** The commands that this commit applies, in order, with the events that each published. */
  readonly commands: readonly {
    readonly id: string;
    readonly type: string;
    readonly events: readonly PublishedEvent[];
  }[];
  /** To be stored in the same atomic write, and returned by `load`. */
  readonly bookkeeping: string;
}

/** State in a store of the user's own. */
export interface OwnAggregate<State = Unchecked> extends AggregateBase<State> {
  /** Tells `laneway move` which endpoints share the store. @default "custom" */
  readonly name?: string;
  /** Only the store could keep expired state from being loaded again, so it must do the expiring too. */
  readonly ttlMs?: undefined;
  load(key: string): Loaded<State> | undefined | Promise<Loaded<State> | undefined>;
  /** Stores all of the commit or none. Throws Conflict if the stored version is not the expected one. */
  save(key: string, commit: Commit<State>): unknown;
}

/** Thrown by an aggregate's `save` when the stored version is not the expected one. The commands run again. */
export class Conflict extends Error {
  override readonly name: string = 'Conflict';

  static {
    brand(this, 'Conflict');
  }
}
