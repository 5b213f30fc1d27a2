import { isLoose } from '../../parking/chain';
import { AttemptError, runUserCode } from '../../platform/attempt-error';
import type { Clock } from '../../platform/ports';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { splitBranch } from '../../protocol/branch';
import { checkDeclaredBody } from '../../protocol/declarations';
import { forwardedTo, resultEffect, type Effect } from '../../protocol/effects';
import { descentOf, ownStepOf } from '../../protocol/id-lineage';
import { own } from '../../protocol/json';
import type { Arrival, Message, Tick } from '../../protocol/message';
import { withSiblings } from '../../protocol/siblings';
import { PROTOCOL } from '../../protocol/version';
import { isBelowAnyMark, isBelowMark, mayBeOvertaken, withApplied } from '../../state/bookkeeping';
import { isExpired, withExpiry } from '../../state/expiry';
import { isSibling, judge, type Remembered, type Sighting } from '../../state/id-copies';
import { idEntries, shortHash, withRemembered } from '../../state/id-entries';
import type { Probe } from '../../state/id-probe';
import type { LoadedAggregate } from '../../state/repository';
import { isSameStore, withSaver } from '../../routing/same-store';
import { afterTick, isAwaited, timerEffects, withTimers, type TimerChanges } from '../../timers/named';
import { HandlerFailed, NonRetryableError } from '../errors';
import { storeOf, type Settings } from '../options';
import { IdFindings } from './id-findings';
import { invoke, type HandlerSettings, type Invocation, type Outcome } from './invoke';
import { SentIds, type Memory } from './sent-ids';

/** Where a handler runs: on a node, under its leases and timeouts, or in a user's test. */
export interface HandlerHost extends Pick<Invocation, 'attempt' | 'exhaustedBy' | 'fencingToken' | 'endpoints'> {
  /** The message as the handler is to have it, where that is not as it has arrived. */
  readonly message?: Message;
  /** Runs the body's schema. Throws AttemptError if that takes too long. */
  runSchema<T>(check: () => Promise<T>): Promise<T>;
  /** Starts the handler when it may run, perhaps more than once, and gives the outcome that counts. */
  call(start: (signal: () => AbortSignal) => Promise<Outcome>): Promise<Outcome>;
}

export type ExecutionSettings = HandlerSettings & Pick<Settings, 'endpoint' | 'name' | 'idWindowMs' | 'stateVersion'>;

interface Ran {
  readonly kind: 'handled' | 'rejected';
}

/** A command that has run or been passed over, and waits for its commit. */
export interface Executed {
  readonly arrival: Arrival;
  readonly kind: Ran['kind'] | 'passed over' | 'claimed';
  /** Unless it has run: the copy that has, if it is remembered for that. */
  readonly copy?: Remembered;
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
  /** The size of their effects, as an outbox would hold them. */
  effectBytes = 0;
  readonly timers: TimerChanges = new Map();
  private readonly findings = new Map<Arrival, IdFindings>();

  constructor(
    private readonly settings: ExecutionSettings,
    private readonly clock: Pick<Clock, 'wall'>,
    readonly base: LoadedAggregate,
  ) {
    this.state = base.state;
    this.book = withSaver(base.book, storeOf(settings), settings.endpoint);
    if (isExpired(base.book, clock.wall())) this.expire();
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
   * was sent again has an id that the aggregate remembers. Without an aggregate there are neither. A tick
   * goes by its token, which is gone once it has run, and also once its timer has been cancelled or replaced.
   */
  isDuplicate(arrival: Arrival): boolean {
    const { tick } = arrival.message;
    if (tick) return !isAwaited(this.book, tick) && !(this.isMisrouted(tick) && !tick.instead);
    const isApplied = this.settings.aggregate && isBelowMark(this.book, arrival);
    return (isApplied && !this.isOvertaken(arrival)) || this.earlierCopy(arrival) !== undefined;
  }

  /** Whether later messages of its key have been applied, and it has not. */
  isOvertaken(arrival: Arrival): boolean {
    if (!mayBeOvertaken(this.book, arrival)) return false;
    const { tick } = arrival.message;
    if (tick) return isAwaited(this.book, tick);
    return !this.earlierCopy(arrival) && this.findingsOf(arrival).search?.expiredIds === undefined;
  }

  /** Whether a tick is dropped only because its state has expired, which nothing that is stored shows yet. */
  hasExpired({ message: { tick } }: Arrival): boolean {
    return (
      tick !== undefined &&
      isAwaited(this.base.book, tick) &&
      isExpired(this.base.book, this.clock.wall()) &&
      !isAwaited(this.book, tick)
    );
  }

  /** What the aggregate remembers of an earlier copy of the command. */
  earlierCopy(arrival: Arrival): Remembered | undefined {
    return judge(this.sightingsOf(arrival)).copy;
  }

  /** How a command that this work has dealt with has ended, or its earlier copy has. */
  endingOf(arrival: Arrival): Remembered | undefined {
    const executed = this.executed.find((one) => one.arrival === arrival);
    if (hasRun(executed)) return rememberedOf(executed);
    return executed?.copy ?? this.earlierCopy(arrival);
  }

  /** Whether a deploy has made it impossible to be sure that a command is no duplicate. */
  mayBeCopy(arrival: Arrival): boolean {
    const mayBeFirst = arrival.message.resent && isBelowAnyMark(this.book, arrival);
    return judge(this.sightingsOf(arrival), mayBeFirst).isInDoubt === true;
  }

  sightingsOf(arrival: Arrival): readonly Sighting[] {
    return this.settings.aggregate ? this.findingsOf(arrival).sightingsIn(this.book) : [];
  }

  /** Why this outcome of a handler may repeat another aggregate's work. One that has no state, and passes its command on, repeats nothing. */
  doubtAbout(arrival: Arrival, outcome: Outcome): string | undefined {
    const doubt = this.findings.get(arrival)?.doubt;
    if (doubt === undefined || outcome.kind === 'failed') return undefined;
    const passesOn = outcome.kind === 'handled' && forwardedTo(outcome.effects).length > 0;
    return passesOn && (this.state ?? outcome.state) === undefined ? undefined : doubt;
  }

  findingsOf(arrival: Arrival): IdFindings {
    let findings = this.findings.get(arrival);
    if (!findings) this.findings.set(arrival, (findings = new IdFindings(arrival.message, this.book)));
    return findings;
  }

  /** For a duplicate. If it has come another way than the earlier copy, the commit records its claim to that one's run. */
  claim(arrival: Arrival): void {
    const earlier = arrival.message.tick ? undefined : this.earlierCopy(arrival);
    if (earlier?.claims && !isBelowMark(this.book, arrival)) this.passOver(arrival, earlier, 'claimed');
  }

  memoryOf(arrival: Arrival): Memory | undefined {
    const { aggregate, idWindowMs } = this.settings;
    if (!aggregate) return undefined;
    const { search } = this.findingsOf(arrival);
    const sharesStem = this.sightingsOf(arrival).some((one) => one.senders === 'other' && !isSibling(one));
    return { name: this.book.name, idWindowMs, forgottenUpTo: search?.forgottenUpTo, sharesStem };
  }

  /** Makes one attempt at a command. If that fails it throws AttemptError, and leaves no trace here. */
  async execute(arrival: Arrival, host: HandlerHost): Promise<Executed & Ran> {
    const { message } = arrival;
    const calledAt = this.clock.wall();
    const memory = this.memoryOf(arrival);
    const outcome = message.tick?.instead ? this.unchanged() : await this.call(this.asNew(arrival, host), memory, host);
    if (outcome.kind === 'failed') throw new HandlerFailed(outcome.error);

    const effects = outcome.kind === 'handled' ? outcome.effects : this.rejection(message, outcome.reason);
    if (message.tick) this.endTick(message, message.tick, memory);
    const before = this.state;
    if (outcome.kind === 'handled') {
      this.state = outcome.state;
      this.changeTimers(outcome.timers);
    }
    const ttlMs = this.settings.aggregate?.ttlMs;
    this.book = withExpiry(this.book, { before, after: this.state }, ttlMs, this.clock.wall());
    const executed = { arrival, kind: outcome.kind, effects, calledAt };
    if (this.settings.aggregate) this.book = withExecuted(this.book, executed, this.findingsOf(arrival).probe);
    this.executed.push(executed);
    if (effects.length > 0) this.effectBytes += Buffer.byteLength(JSON.stringify(effects));
    return executed;
  }

  /**
   * Moves the mark past a discarded command or an expired tick, and does not remember its id, so that its sender can send it again. A commit of
   * it may still be on its way from an earlier attempt, with nobody left to send its outbox. This commit makes that one fail.
   * With `elsewhere`, another aggregate has applied the command, and its id is remembered.
   */
  passOver(arrival: Arrival, elsewhere?: Remembered, kind: 'passed over' | 'claimed' = 'passed over'): void {
    if (elsewhere) this.book = withRemembered(this.book, [{ message: arrival.message, remembered: elsewhere }]);
    // A stray has no place in any order.
    if (!isLoose(arrival.endpoint)) this.book = withApplied(this.book, arrival, '');
    this.executed.push({ arrival, kind, copy: elsewhere, effects: [], calledAt: this.clock.wall() });
  }

  /**
   * The message of a command that runs. Where only this aggregate can tell it from a run that has come another way, it names that way as
   * a sibling, so that whoever gets what it sends or forwards does not take that for a copy.
   */
  private asNew(arrival: Arrival, { message = arrival.message }: HandlerHost): Message {
    const alike = message.tick ? [] : this.sightingsOf(arrival).filter((one) => !isSibling(one));
    if (alike.length === 0) return message;
    const branch = descentOf(message).branch + ownStepOf(message);
    return {
      ...message,
      ...splitBranch(
        withSiblings(
          branch,
          alike.map(({ branches: [theirs] }) => theirs),
        ),
      ),
    };
  }

  private async call(message: Message, memory: Memory | undefined, host: HandlerHost): Promise<Outcome> {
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
      invoke(settings, {
        message,
        checked,
        state,
        book,
        memory,
        now,
        attempt,
        exhaustedBy,
        fencingToken,
        endpoints,
        signal,
      }),
    );
  }

  /** The commands begin with no state, and their commit cancels its timers. The marks and ids stay. */
  private expire(): void {
    this.state = undefined;
    this.book = { ...this.book, expiresAt: undefined, stateVersion: this.settings.stateVersion };
    this.changeTimers(new Map(Object.keys(this.book.timers ?? {}).map((name) => [name, undefined])));
  }

  private unchanged(): Outcome {
    return { kind: 'handled', state: this.state, effects: [], timers: new Map() };
  }

  /** Whether a tick has come to a node that does not have its aggregate, and so cannot tell whether it is cancelled. */
  private isMisrouted(tick: Tick): boolean {
    const { book, settings } = this;
    const store = storeOf(settings);
    const { aggregate: name, isOwn = store.isOwn, endpoint: setBy = settings.endpoint } = tick;
    return !isAwaited(book, tick) && !isSameStore(store, book, { name, isOwn }, setBy);
  }

  /** The next tick is of this aggregate, to which the timer may have been moved with its bookkeeping. */
  private endTick(message: Message, tick: Tick, memory: Memory | undefined): void {
    const { endpoint, aggregateName: aggregate = tick.aggregate, hasOwnStore: isOwn } = this.settings;
    const next = new SentIds(message, endpoint, memory).next('tick');
    this.changeTimers(afterTick(message, { endpoint, aggregate, isOwn }, next, this.clock.wall()));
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
    const { id, type, key, event, reply } = message;
    const { endpoint, name: node } = this.settings;
    const rejection = { id, type, key, event, endpoint, node, reason, at: this.clock.wall(), protocol: PROTOCOL };
    const result = reply ? [resultEffect(message, { status: 'rejected', reason }, !!this.settings.aggregate)] : [];
    return [{ kind: 'rejection', rejection }, ...result];
  }
}

function misroutedError(type: string, { name, aggregate, isOwn }: Tick, endpoint: string): Error {
  return new NonRetryableError(
    'MisroutedTimer',
    `the timer "${name}" belongs to the aggregate "${aggregate}"${isOwn ? ' in a store of your own' : ''}, which ${endpoint} does not have; ` +
      `route ${type} to an endpoint that has it, and redirect this command there; if none has it any more, discard the command, which ends the timer`,
  );
}

export const hasRun = (executed: Executed | undefined): executed is Executed & Ran =>
  executed?.kind === 'handled' || executed?.kind === 'rejected';

function rememberedOf({ kind, effects }: Executed & Ran): Remembered {
  const destinations = forwardedTo(effects).map(shortHash);
  const sent = forwardAmong(effects)?.sent ?? [];
  return { ending: destinations.length > 0 ? 'forwarded' : kind, forwardedTo: destinations, sent };
}

const forwardAmong = (effects: readonly Effect[]) => effects.find((effect) => effect.kind === 'forward')?.message;

function withExecuted(book: Bookkeeping, executed: Executed & Ran, probe: Probe): Bookkeeping {
  const { arrival, effects } = executed;
  const applied = withApplied(book, arrival, idEntries(arrival.message, probe, rememberedOf(executed)));
  const via = forwardAmong(effects)?.via;
  return via ? { ...applied, name: book.name ?? via.at(-1) } : applied;
}
