import { AttemptError, runUserCode } from '../../platform/attempt-error';
import type { Clock } from '../../platform/ports';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { checkDeclaredBody } from '../../protocol/declarations';
import { forwardedTo, resultEffect, type Effect } from '../../protocol/effects';
import { own } from '../../protocol/json';
import type { Arrival, Message } from '../../protocol/message';
import { PROTOCOL } from '../../protocol/version';
import { isBelowMark, withApplied } from '../../state/bookkeeping';
import { findId, forwardHash, idEntry, idHash, type Ending } from '../../state/id-log';
import type { LoadedAggregate } from '../../state/repository';
import { HandlerFailed, NonRetryableError } from '../errors';
import type { HandlingOptions, Settings } from '../options';
import { invoke, type Invocation, type Outcome } from './invoke';

/** Where a handler runs: on a node, under its leases and timeouts, or in a user's test. */
export interface HandlerHost extends Pick<Invocation, 'attempt' | 'exhaustedBy' | 'fencingToken' | 'endpoints'> {
  /** Runs the body's schema. Throws AttemptError if that takes too long. */
  runSchema<T>(check: () => Promise<T>): Promise<T>;
  /** Starts the handler when it may run, perhaps more than once, and gives the outcome that counts. */
  call(start: (signal: () => AbortSignal) => Promise<Outcome>): Promise<Outcome>;
}

export type ExecutionSettings = HandlingOptions & Pick<Settings, 'endpoint' | 'name'>;

/** A command that has run, and waits for its commit. */
export interface Executed {
  readonly arrival: Arrival;
  readonly kind: 'handled' | 'rejected';
  readonly effects: readonly Effect[];
  /** By the wall clock. */
  readonly calledAt: number;
}

/**
 * Consecutive commands of one key that run on one loaded state and commit together. This is the one way that a handler
 * is run, by nodes and by `laneway/testing` alike. It does no I/O of its own.
 */
export class UnitOfWork {
  /** JSON, as the commands so far have left it. */
  state: string | undefined;
  book: Bookkeeping;
  readonly executed: Executed[] = [];
  private readonly hashes = new Map<Arrival, string>();
  /** The arrivals whose ids have been found in the aggregate's pages, and how their earlier copies ended. */
  readonly inPages = new Map<Arrival, Ending>();

  constructor(
    private readonly settings: ExecutionSettings,
    private readonly clock: Pick<Clock, 'wall'>,
    readonly base: LoadedAggregate,
  ) {
    ({ state: this.state, book: this.book } = base);
  }

  get effects(): Effect[] {
    return this.executed.flatMap(({ effects }) => effects);
  }

  /**
   * Where a command is deduplicated. A redelivered message is at or below its stream's watermark, and a command that
   * was sent again has an id that the aggregate remembers. Without an aggregate nothing is remembered.
   */
  isDuplicate(arrival: Arrival): boolean {
    if (!this.settings.aggregate) return false;
    return isBelowMark(this.book, arrival) || this.earlierEnding(arrival) !== undefined;
  }

  /** How the command with this message's id ended, if the aggregate remembers one. */
  earlierEnding(arrival: Arrival): Ending | undefined {
    return findId(this.book.ids, this.hashOf(arrival), arrival.message.forwards) ?? this.inPages.get(arrival);
  }

  /** What the arrival is remembered by. It is needed several times, and hashing is a good part of a command's cost. */
  hashOf(arrival: Arrival): string {
    const hash = this.hashes.get(arrival) ?? idHash(arrival.message, arrival.endpoint);
    this.hashes.set(arrival, hash);
    return hash;
  }

  /** Makes one attempt at a command. If that fails it throws AttemptError, and leaves no trace here. */
  async execute(arrival: Arrival, host: HandlerHost): Promise<Executed> {
    const { settings, state } = this;
    const { message } = arrival;
    const { attempt, exhaustedBy, fencingToken, endpoints } = host;
    const calledAt = this.clock.wall();
    const checked = settings.messages && (await this.checkBody(message, host));
    const outcome = await host.call((signal) =>
      invoke(settings, { message, checked, state, attempt, exhaustedBy, fencingToken, endpoints, signal }),
    );
    if (outcome.kind === 'failed') throw new HandlerFailed(outcome.error);

    const effects = outcome.kind === 'handled' ? outcome.effects : this.rejection(message, outcome.reason);
    if (outcome.kind === 'handled') this.state = outcome.state;
    const executed = { arrival, kind: outcome.kind, effects, calledAt };
    if (settings.aggregate) this.book = withApplied(this.book, arrival, idEntriesOf(executed, this.hashOf(arrival)));
    this.executed.push(executed);
    return executed;
  }

  private async checkBody({ type, raw }: Message, host: HandlerHost): Promise<{ value: unknown } | undefined> {
    const { messages = {} } = this.settings;
    if (!own(messages, type)?.schema) return undefined;
    const checked = await host.runSchema(() => runUserCode(() => checkDeclaredBody(messages, type, raw)));
    if (checked?.problem === undefined) return checked;
    throw new AttemptError(new NonRetryableError('InvalidBody', `${checked.problem}; retry it with a corrected one`));
  }

  private rejection(message: Message, reason: string): Effect[] {
    const { id, type, key, reply } = message;
    const { endpoint, name: node } = this.settings;
    const rejection = { id, type, key, endpoint, node, reason, at: this.clock.wall(), protocol: PROTOCOL };
    const result = reply ? [resultEffect(message, { status: 'rejected', reason }, !!this.settings.aggregate)] : [];
    return [{ kind: 'rejection', rejection }, ...result];
  }
}

export function endingOf({ kind, effects }: Executed): Ending {
  return forwardedTo(effects).length > 0 ? 'forwarded' : kind;
}

function idEntriesOf(executed: Executed, hash: string): string {
  const { message } = executed.arrival;
  const destinations = forwardedTo(executed.effects).map((to) => forwardHash(hash, message, to));
  return destinations.join('') + idEntry(hash, endingOf(executed), message.forwards);
}
