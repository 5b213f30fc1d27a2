import { AttemptError, runUserCode } from '../../platform/attempt-error';
import type { Clock } from '../../platform/ports';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { checkDeclaredBody } from '../../protocol/declarations';
import { forwardedTo, resultEffect, type Effect } from '../../protocol/effects';
import { own } from '../../protocol/json';
import type { Arrival, Message, Tick } from '../../protocol/message';
import { PROTOCOL } from '../../protocol/version';
import { isBelowMark, withApplied } from '../../state/bookkeeping';
import { findId, forwardHash, idEntry, idHash, type Ending } from '../../state/id-log';
import type { LoadedAggregate } from '../../state/repository';
import { afterTick, isAwaited, timerEffects, withTimers, type TimerChanges } from '../../timers/named';
import { HandlerFailed, NonRetryableError } from '../errors';
import type { Settings } from '../options';
import { invoke, type HandlerSettings, type Invocation, type Outcome } from './invoke';
import { SentIds } from './sent-ids';

/** Where a handler runs: on a node, under its leases and timeouts, or in a user's test. */
export interface HandlerHost extends Pick<Invocation, 'attempt' | 'exhaustedBy' | 'fencingToken' | 'endpoints'> {
  /** Runs the body's schema. Throws AttemptError if that takes too long. */
  runSchema<T>(check: () => Promise<T>): Promise<T>;
  /** Starts the handler when it may run, perhaps more than once, and gives the outcome that counts. */
  call(start: (signal: () => AbortSignal) => Promise<Outcome>): Promise<Outcome>;
}

export type ExecutionSettings = HandlerSettings & Pick<Settings, 'endpoint' | 'name'>;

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
  private readonly timers: TimerChanges = new Map();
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

  /** The commit's outbox: each command's own effects, and then the signals for the named timers that have changed. */
  get effects(): Effect[] {
    const { executed, timers } = this;
    const sent = executed.flatMap(({ effects }) => effects);
    if (!executed[0] || timers.size === 0) return sent;
    const fired = executed.map(({ arrival }) => arrival.message.tick?.token);
    return [...sent, ...timerEffects(executed[0].arrival.message.key, this.base.book, timers, fired)];
  }

  /**
   * Where a command is deduplicated. A redelivered message is at or below its stream's watermark, and a command that
   * was sent again has an id that the aggregate remembers. Without an aggregate nothing is remembered. A tick
   * goes by its token, which is gone once it has run, and also once its timer has been cancelled or replaced.
   */
  isDuplicate(arrival: Arrival): boolean {
    const { tick } = arrival.message;
    if (tick) return !isAwaited(this.book, tick) && !(this.isMisrouted(tick) && !tick.instead);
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
    const { message } = arrival;
    const calledAt = this.clock.wall();
    const outcome = message.tick?.instead ? this.unchanged() : await this.call(message, host);
    if (outcome.kind === 'failed') throw new HandlerFailed(outcome.error);

    const effects = outcome.kind === 'handled' ? outcome.effects : this.rejection(message, outcome.reason);
    if (message.tick) this.changeTimers(afterTick(message, new SentIds(message, true).next('tick'), this.clock.wall()));
    if (outcome.kind === 'handled') {
      this.state = outcome.state;
      this.changeTimers(outcome.timers);
    }
    const executed = { arrival, kind: outcome.kind, effects, calledAt };
    if (this.settings.aggregate)
      this.book = withApplied(this.book, arrival, idEntriesOf(executed, this.hashOf(arrival)));
    this.executed.push(executed);
    return executed;
  }

  private async call(message: Message, host: HandlerHost): Promise<Outcome> {
    const { settings, state } = this;
    const { attempt, exhaustedBy, fencingToken, endpoints } = host;
    const { tick } = message;
    if (tick && this.isMisrouted(tick))
      return { kind: 'failed', error: misroutedError(message.type, tick, settings.endpoint) };
    // A timer that fires once no longer counts against the limit while its handler runs.
    const book = tick && !tick.repeat ? withTimers(this.book, new Map([[tick.name, undefined]])) : this.book;
    const checked = settings.messages && (await this.checkBody(message, host));
    const now = () => this.clock.wall();
    return host.call((signal) =>
      invoke(settings, { message, checked, state, book, now, attempt, exhaustedBy, fencingToken, endpoints, signal }),
    );
  }

  private unchanged(): Outcome {
    return { kind: 'handled', state: this.state, effects: [], timers: new Map() };
  }

  /** Whether a tick has come to a node that does not have its aggregate, and so cannot tell whether it is cancelled. */
  private isMisrouted(tick: Tick): boolean {
    return tick.aggregate !== this.settings.aggregateName && !isAwaited(this.book, tick);
  }

  private changeTimers(changes: TimerChanges): void {
    this.book = withTimers(this.book, changes);
    for (const [name, next] of changes) this.timers.set(name, next);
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

function misroutedError(type: string, { name, aggregate }: Tick, endpoint: string): Error {
  return new NonRetryableError(
    'MisroutedTimer',
    `the timer "${name}" belongs to the aggregate "${aggregate}", which ${endpoint} does not have; ` +
      `route ${type} to an endpoint that has it, and redirect this command there`,
  );
}

export function endingOf({ kind, effects }: Executed): Ending {
  return forwardedTo(effects).length > 0 ? 'forwarded' : kind;
}

function idEntriesOf(executed: Executed, hash: string): string {
  const { message } = executed.arrival;
  const destinations = forwardedTo(executed.effects).map((to) => forwardHash(hash, message, to));
  return destinations.join('') + idEntry(hash, endingOf(executed), message.forwards);
}
