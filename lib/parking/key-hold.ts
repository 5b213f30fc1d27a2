import type { Stored } from '../platform/store/items';
import { Pace } from '../platform/store/pace';
import { MissingPayload } from '../platform/store/payloads';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { own } from '../protocol/json';
import type { Arrival } from '../protocol/message';
import type { IdSearch, Parked } from '../protocol/parked';
import { isAfter, type Position } from '../protocol/position';
import {
  addressOf,
  arrivalOf,
  committersOf,
  isHeld,
  mayRun,
  runnerOf,
  withCommitters,
  withFailure,
  type Failure,
  type Predecessor,
} from './chain';
import { markRunElsewhere, mayBeSentAgain } from './discard-marks';
import { withParkedTime } from './excused-time';
import type { HeldKeys } from './held-keys';
import type { HoldOwner } from './hold-owner';
import { KeyDiscards } from './key-discards';
import {
  claimParked,
  deleteDiscarded,
  deleteParked,
  messageOf,
  readChain,
  readNext,
  readParked,
  readPredecessors,
  saveParked,
  tellSender,
  unitsToRun,
  waitingRecord,
} from './store';
import {
  committersElsewhere,
  hasRunElsewhere,
  KEPT_AS_DISCARDED,
  keptForNode,
  mayHaveCommittedAt,
} from './unread-stores';
import { dueWakes, type Wake } from './wakes';

/** How far the key has come in its lane. */
export interface SettledMessages {
  /** When the lane accepted the messages in hand, and first handed them out, by SQS's clock. */
  readonly landedAt: number;
  readonly receivedAt: number;
  /** Whether a node has had them before. */
  readonly isRedelivery: boolean;
  /** Whether a handler's sends may have gone out for those that are not settled. */
  readonly mayHaveSent: boolean;
  isSettled(arrival: Arrival): boolean;
  /** The message has been handled or parked, and so has every one before it. */
  settle(arrival: Pick<Arrival, 'source' | 'generation'> & { message: Position }): void;
}

export interface HoldListener {
  /** What has come of looking for the id of a message that is to be parked, if the key's aggregate could be read. */
  searchFor(arrival: Arrival): IdSearch;
  /** Whether the key's state proves that the message has been applied. Its outbox has gone out if so. */
  wasApplied(arrival: Arrival): Promise<boolean>;
  /** The bookkeeping in this endpoint's store, if that can be read. */
  bookOf(key: string): Promise<Bookkeeping | undefined>;
  onParked(record: Parked): void;
}

/** A parked message whose turn has come. */
export interface DueCommand extends Arrival {
  /** As it is stored. Claiming it gives it another revision. */
  record: Stored<Parked>;
  /** It must not run. If it has been committed, its outbox is still to be sent. */
  readonly isDiscarded?: boolean;
}

const RECORDS_AT_ONCE = 20;

/**
 * Decides whether a key is held at an endpoint, and keeps its chain of parked messages. A key is held
 *
 * - while its chain at this endpoint has any record, so that nothing overtakes a command that failed; and
 * - for a type that has moved here, while the endpoint that it came from has a record from before the move.
 *
 * There is no hold to lift apart from the records. What this caches is true only while the lane keeps its owner.
 */
export class KeyHold {
  /** How often it has read the key's records. While there are any, another endpoint may run them on the same state. */
  reads = 0;
  /** `unknown` leaves it to the list of held keys, and `doubtful` takes a read whatever that list says. */
  private knowledge: 'unknown' | 'doubtful' | 'free' = 'unknown';
  /** The revision of a failed record that is known not to have been applied. */
  private unappliedRev?: string;
  readonly discards: KeyDiscards;

  constructor(
    private readonly owner: HoldOwner,
    private readonly heldKeys: HeldKeys,
    private readonly progress: SettledMessages,
    private readonly listener: HoldListener,
  ) {
    this.discards = new KeyDiscards(owner, heldKeys, progress);
  }

  /** Another node may have parked a message of the key since the list of held keys was read. */
  doubt(): void {
    this.knowledge = 'doubtful';
  }

  /**
   * Leaves out the messages that are settled, and counts how many of the others may run. `hasChain` says whether the
   * key has records here, in which case the chain must be looked at even if nothing is added to it.
   */
  async split(arrivals: readonly Arrival[]): Promise<{ unsettled: Arrival[]; free: number; hasChain: boolean }> {
    const { last, predecessors = [] } = this.mayBeHeld() ? await this.read() : {};
    // Records are written in order, so whatever is not after the last one has been handled or parked.
    if (last) this.progress.settle(last);
    const fresh = arrivals.filter((arrival) => !this.progress.isSettled(arrival));
    const mayBeCopies = this.discards.mayBeAmong(fresh, last !== undefined);
    const unsettled = mayBeCopies || this.discards.areKnown ? await this.discards.without(fresh, mayBeCopies) : fresh;
    const [first] = fresh;
    const isFirstDiscarded = first && (!unsettled[0] || isAfter(unsettled[0].message, first.message));
    if (isFirstDiscarded && this.progress.isRedelivery && (await this.keepForItsOutbox(first)))
      return { unsettled, free: 0, hasChain: true };
    const firstHeld = unsettled.findIndex((arrival) => isHeld(arrival, last, predecessors));
    return { unsettled, free: firstHeld < 0 ? unsettled.length : firstHeld, hasChain: last !== undefined };
  }

  /**
   * An earlier node may have begun a message whose other copy is discarded. Its commit may be made, with the outbox unsent, or be on its
   * way. Unless the state shows it, the message is parked as discarded, so that a node commits past it. One commit serves for the
   * whole delivery. Returns whether it has been parked.
   */
  private async keepForItsOutbox(arrival: Arrival): Promise<boolean> {
    const { table, endpoint } = this.owner;
    if ((await this.listener.wasApplied(arrival)) || !own(table.stores ?? {}, endpoint)) return false;
    await this.park([arrival], undefined, true, KEPT_AS_DISCARDED);
    return true;
  }

  /** Whether any of the key's commands is parked here, or at an endpoint that has handed types on to this one. */
  async hasParked(): Promise<boolean> {
    const { last, predecessors = [] } = this.mayBeHeld() ? await this.read() : {};
    return last !== undefined || predecessors.length > 0;
  }

  /** The last record of the key's chain here. */
  async lastRecord(): Promise<Parked | undefined> {
    return this.mayBeHeld() ? (await this.read()).last : undefined;
  }

  /** Appends messages to the key's chain. `failure` is the first one's, and the others wait behind it. */
  async park(
    arrivals: readonly Arrival[],
    failure: Failure | undefined,
    mayHaveCommitted: boolean,
    more?: Partial<Parked>,
  ): Promise<void> {
    const { owner } = this;
    const { ports, group } = owner;
    for (const [index, arrival] of arrivals.entries()) {
      const { message, source, generation, endpoint } = arrival;
      const at = { group, chain: endpoint, source, generation, message };
      const search = this.listener.searchFor(arrival);
      // Lateness would not do here, since a chain of sends rounds off the few minutes after which SQS lets a repeat in.
      const mayBeRepeat = search.soughtAmong === undefined && mayBeSentAgain(message, this.progress.landedAt);
      const mayHaveSent = this.progress.mayHaveSent || mayBeRepeat;
      const waiting: Parked = {
        ...waitingRecord(ports, at, mayHaveSent),
        mayHaveCommitted: mayHaveCommitted || undefined,
        ...search,
        ...more,
      };
      const record = failure && index === 0 ? withFailure(waiting, failure) : waiting;
      await owner.ready();
      try {
        await owner.retryWhileOwned('park a message', () => saveParked(ports, record));
      } finally {
        // Only now, since a list of the held keys that was read during the write may lack this one.
        this.knowledge = 'unknown';
        this.heldKeys.add(group);
      }
      // The lane's next owner lists the held keys when it starts. If it has started, its list may lack this key, so
      // the message must not be acknowledged: its redelivery makes that owner read the chain.
      await owner.ready();
      this.progress.settle(record);
      await this.announce(record);
    }
  }

  /**
   * Yields the records at the head of a chain for as long as they may run and are this endpoint's to run. The caller
   * passes each to `remove` or `fail`. At the end it wakes whoever can go on. `mustWake` is false where nothing can
   * have changed but the chain's tail, so that a chain which is still blocked by a failure costs one short read.
   */
  async *dueCommands(chain: string, mustWake: boolean): AsyncGenerator<DueCommand[]> {
    const { owner } = this;
    const { ports, group } = owner;
    // The redrive function spaces chains out by their size, and counts on each to go no faster than its own pace.
    const pace = new Pace(ports.clock);
    // Another endpoint's records may have left marks, and nothing else has this one read them.
    if (chain !== owner.endpoint) {
      this.doubt();
      this.heldKeys.add(group);
    }
    for (let changed = mustWake; ; changed = true) {
      await owner.ready();
      const records = await this.reading(() => readNext(ports, group, chain, changed ? RECORDS_AT_ONCE : 1));
      const [head] = records;
      if (head?.value.status === 'failed') {
        if (await this.removeIfApplied(head)) continue;
        if (!changed) return;
      } else {
        const due = await this.removeDiscarded(await this.dueAmong(chain, records));
        if (!due) continue;
        if (due.length > 0) {
          const units = due.reduce((sum, { record }) => sum + unitsToRun(record.value), 0);
          await pace.spend(units);
          yield due;
          continue;
        }
      }
      const wakes = await this.reading(() => dueWakes(ports, owner.table.successions, group, chain));
      const others = wakes.filter((wake) => wake.chain !== chain || wake.endpoint !== owner.endpoint);
      await Promise.all(others.map((wake) => this.send(wake)));
      // A wake for this very chain and endpoint means that it has become due meanwhile.
      if (others.length === wakes.length) return;
    }
  }

  /** Whether a record is still stored as it was read. An operator may have discarded, corrected or redirected it. */
  async isCurrent({ value, rev }: Stored<Parked>): Promise<boolean> {
    const { owner } = this;
    const stored = await owner.retryWhileOwned('read what is parked', () => readParked(owner.ports, addressOf(value)));
    return stored?.rev === rev;
  }

  /** Marks a record whose command is about to commit. Returns false if an operator has changed or discarded it. */
  async claim(command: Pick<DueCommand, 'record'>): Promise<boolean> {
    const { owner } = this;
    const { record } = command;
    const claimed = await owner.retryWhileOwned('claim a parked record', () => claimParked(owner.ports, record));
    command.record = claimed ?? record;
    return claimed !== undefined;
  }

  /**
   * Removes records that have been handled. The hold ends with the chain's last one. A record that was redirected here is kept
   * for another endpoint's node, if that one may have committed it to a store of the user's own, and not made its sends.
   */
  async remove(records: readonly Stored<Parked>[]): Promise<void> {
    const { owner } = this;
    const { ports, table, endpoint } = owner;
    const redirected = records.find(({ value }) =>
      [value.chain, ...committersOf(value)].some((other) => other !== endpoint),
    );
    const book = redirected && (await this.listener.bookOf(redirected.value.message.key));
    const removeOne = async (stored: Stored<Parked>) => {
      // Its first endpoint may get another copy, and no mark in that one's store, if it has any, says that it has run.
      if (hasRunElsewhere(table, stored.value, endpoint, book)) await markRunElsewhere(ports, stored.value);
      const record = withCommitters(stored.value, committersElsewhere(table, stored.value, endpoint, book));
      const kept = record.mayHaveCommitted && keptForNode(table, [], record, { hasTriedHeir: record.isDiscarded });
      return kept ? saveParked(ports, { ...record, ...kept, status: 'waiting' }, stored) : deleteParked(ports, record);
    };
    await owner.retryWhileOwned('remove a parked record', () => Promise.all(records.map(removeOne)));
  }

  /** Records that a retried command has failed again. */
  async fail(command: DueCommand, failure: Failure, mayHaveCommitted: boolean): Promise<void> {
    const { owner } = this;
    const { record: stored } = command;
    // What another endpoint may have committed, this one cannot rule out.
    const committers = committersOf(stored.value).filter((endpoint) => endpoint !== owner.endpoint);
    const record: Parked = {
      ...withCommitters(
        withFailure(stored.value, failure),
        mayHaveCommitted ? [...committers, owner.endpoint] : committers,
      ),
      soughtAmong: this.listener.searchFor(command).soughtAmong ?? stored.value.soughtAmong,
    };
    const saved = await owner.retryWhileOwned('park a message', () => saveParked(owner.ports, record, stored));
    if (saved) await this.announce(record);
  }

  /** Sends a wake round again, for one that has come to a lane which may no longer be its key's. */
  wakeAgain(chain: string): Promise<void> {
    return this.send({ kind: 'wake', endpoint: this.owner.endpoint, chain });
  }

  private mayBeHeld(): boolean {
    return this.knowledge === 'doubtful' || (this.knowledge === 'unknown' && this.heldKeys.mayBeHeld(this.owner.group));
  }

  private async read(): Promise<{ last?: Parked; predecessors?: Predecessor[] }> {
    const { ports, group, endpoint, table } = this.owner;
    const [[tail], predecessors] = await this.reading(() =>
      Promise.all([
        readChain(ports, group, endpoint, 1, true),
        readPredecessors(ports, table.successions, group, endpoint),
      ]),
    );
    // A mark is written before its record is deleted, so reading the marks second misses neither.
    if (!tail || this.knowledge === 'doubtful') await this.discards.readLastMark();
    this.knowledge = tail || predecessors.length > 0 ? 'unknown' : 'free';
    // A key with marks stays listed, so that they are read again if this node drops the key from memory.
    if (this.knowledge === 'free' && !this.discards.areKnown) this.heldKeys.remove(group);
    else this.heldKeys.add(group);
    return { last: tail?.value, predecessors };
  }

  private async dueAmong(chain: string, records: readonly Stored<Parked>[]): Promise<DueCommand[]> {
    const { ports, group, endpoint, table } = this.owner;
    if (records.length === 0) return [];
    const predecessors = await this.reading(() => readPredecessors(ports, table.successions, group, chain));
    const end = records.findIndex(({ value }) => !mayRun(value, predecessors) || runnerOf(value) !== endpoint);
    const open = async (record: Stored<Parked>): Promise<DueCommand> => {
      const message = await messageOf(ports, record.value).catch(async (error: unknown) => {
        // A write that lands late can bring back a record whose body has been erased. It could never run, so it goes.
        if (error instanceof MissingPayload) await deleteParked(ports, record.value, record.rev);
        throw error;
      });
      const due = withParkedTime(message, record.value, ports.clock.wall());
      const reruns = (due.reruns ?? 0) + record.value.round + 1;
      return { ...arrivalOf(record.value), message: { ...due, reruns }, record };
    };
    return this.reading(() => Promise.all((end < 0 ? records : records.slice(0, end)).map(open)));
  }

  /**
   * A write that lands late can bring back a record that has been discarded. Returns undefined if it has removed one. A discarded
   * command that may have been committed stays, so that its outbox is sent first: see unread-stores.ts.
   */
  private async removeDiscarded(due: readonly DueCommand[]): Promise<DueCommand[] | undefined> {
    const unmarked = await this.discards.without(due, true);
    const isDiscarded = (command: DueCommand) => command.record.value.isDiscarded ?? !unmarked.includes(command);
    const mayHaveOutbox = ({ record, message }: DueCommand) =>
      mayHaveCommittedAt({ ...record.value, message }).length > 0;
    const spent = due.filter((command) => isDiscarded(command) && !mayHaveOutbox(command));
    if (spent.length === 0) return due.map((command) => ({ ...command, isDiscarded: isDiscarded(command) }));
    const { owner } = this;
    await owner.retryWhileOwned('remove a parked record', () =>
      Promise.all(spent.map(({ record }) => deleteDiscarded(owner.ports, record))),
    );
    return undefined;
  }

  /** A node that was frozen can park a command that its successor has applied. That record must not hold the key. */
  private async removeIfApplied(record: Stored<Parked>): Promise<boolean> {
    if (this.unappliedRev === record.rev) return false;
    const applied = await this.listener.wasApplied(arrivalOf(record.value));
    if (applied) await this.remove([record]);
    else this.unappliedRev = record.rev;
    return applied;
  }

  private async announce(record: Parked): Promise<void> {
    const { owner } = this;
    const { id, type, key } = record.message;
    this.listener.onParked(record);
    if (record.status === 'failed') owner.ports.log.warn('a command is parked, and holds its key', { id, type, key });
    await owner.retryWhileOwned('store a result', () => tellSender(owner.ports, record));
  }

  private send(wake: Wake): Promise<void> {
    const { owner } = this;
    return owner.retryWhileOwned('wake an endpoint', () => owner.ingress.signal(owner.group, wake));
  }

  private reading<T>(call: () => Promise<T>): Promise<T> {
    this.reads++;
    return this.owner.retryWhileOwned('read what is parked', call);
  }
}
