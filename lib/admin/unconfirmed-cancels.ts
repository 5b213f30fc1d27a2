// A stored timer lags behind its aggregate, so an operator can cancel one that a handler has already replaced. A store of the user's own
// cannot be read to find that out. But the handler's commit has a signal in its outbox, which deletes the old timer's record whether or
// not that is cancelled. So a cancel was in time if its record is still there once every such signal has been applied.
import { listParked } from '../parking/store';
import { mayHaveCommittedAt } from '../parking/unread-stores';
import { eachAtOnce } from '../platform/async/locks';
import { warnSparingly } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import { own } from '../protocol/json';
import type { Tick } from '../protocol/message';
import { laneEndpoints, type RoutingTable } from '../protocol/routing-table';
import { isCancelled, type TimerRecord } from '../protocol/timers';
import { mayBeSameStore } from '../routing/same-store';
import { readTimersOf, type StoredTimer } from '../timers/store';
import { passBarrier } from './barrier';
import { viewTable } from './table';

/** A barrier is mostly waiting, so more keys have one at once than are cancelled at once. */
const KEYS_AT_ONCE = 64;
/** A few keys may be stuck by themselves. This many suggest that the nodes are, and then each further key would wait in vain. */
const MOST_UNANSWERED = 16;
/** The routing table is one item, which routers and nodes need too. So the barriers share each read of it for this long. */
const TABLE_FRESH_MS = 1000;

export type CancelOutcome = 'cancelled' | 'in doubt' | 'too late';

/** All of these are in memory at once, so one has no body. */
interface Cancel extends Pick<Tick, 'name' | 'aggregate' | 'endpoint'> {
  readonly slot: string;
  readonly mayHaveFired: boolean;
  /** See `heirsOf`. */
  readonly heirs: readonly string[];
}

interface KeyCancels {
  readonly key: string;
  readonly group: string;
  readonly cancels: Cancel[];
}

/** The endpoints whose handlers can have replaced these timers. If none is known to have their aggregate, any may. */
function endpointsOf(table: RoutingTable, cancels: readonly Cancel[]): string[] {
  const all = laneEndpoints(table);
  const perCancel = cancels.map(({ aggregate, endpoint, heirs }) => {
    const hasIt = (name: string) => mayBeSameStore(own(table.stores ?? {}, name), { name: aggregate, isOwn: true });
    return all.filter((name) => name === endpoint || heirs.includes(name) || hasIt(name));
  });
  return perCancel.some(({ length }) => length === 0) ? all : [...new Set(perCancel.flat())];
}

/** What a key's stored timers say of a cancel. `records` are by slot, and `hasCaughtUp` says that they lacked no earlier signal. */
function outcomeOf(cancel: Cancel, records: ReadonlyMap<string, TimerRecord>, hasCaughtUp: boolean): CancelOutcome {
  const record = records.get(cancel.slot);
  if (!record || !isCancelled(record)) return 'too late';
  // A late signal can store a replaced timer again, beside its replacement. Only the aggregate knows which of the two counts.
  const hasNamesake = [...records.values()].some(
    ({ status, command: { tick } }) =>
      status === 'pending' &&
      tick?.name === cancel.name &&
      (tick.aggregate === cancel.aggregate || cancel.heirs.length > 0) &&
      !tick.instead,
  );
  return cancel.mayHaveFired || !hasCaughtUp || hasNamesake ? 'in doubt' : 'cancelled';
}

/** Collects the cancels of named timers whose aggregates cannot be read, or may have been moved, and then finds out whether each was in time. */
export class UnconfirmedCancels {
  private readonly keys = new Map<string, KeyCancels>();
  private unanswered = 0;
  private table?: { readonly value: Promise<RoutingTable>; readonly readAt: number };

  constructor(private readonly ports: Ports) {}

  add(
    { group, slot, value }: StoredTimer,
    { name, aggregate, endpoint }: Tick,
    mayHaveFired: boolean,
    heirs: readonly string[],
  ): void {
    const ofKey = this.keys.get(group) ?? { key: value.command.key, group, cancels: [] };
    ofKey.cancels.push({ slot, name, aggregate, endpoint, mayHaveFired, heirs });
    this.keys.set(group, ofKey);
  }

  async confirm(onOutcome: (outcome: CancelOutcome) => void): Promise<void> {
    await eachAtOnce(this.keys.values(), KEYS_AT_ONCE, async (ofKey) => {
      // The timers are cancelled by now, so a second run would not find them, and could not give the answer that an error withholds.
      const outcomes = await this.outcomesOf(ofKey).catch((error: unknown) => {
        warnSparingly(this.ports, 'find out whether a cancelled timer has been replaced', error);
        this.unanswered++;
        return ofKey.cancels.map((): CancelOutcome => 'in doubt');
      });
      outcomes.forEach((outcome) => onOutcome(outcome));
    });
  }

  private async outcomesOf(ofKey: KeyCancels): Promise<CancelOutcome[]> {
    const hasCaughtUp = await this.catchUp(ofKey);
    const records = new Map<string, TimerRecord>();
    for await (const { slot, value } of readTimersOf(this.ports, ofKey.group))
      if (value.command.tick || isCancelled(value))
        records.set(slot, { ...value, command: { ...value.command, raw: '' } });
    return ofKey.cancels.map((cancel) => outcomeOf(cancel, records, hasCaughtUp));
  }

  /** Returns whether routers have applied the signals of all that was committed for a key before now. */
  private async catchUp({ key, group, cancels }: KeyCancels): Promise<boolean> {
    const { ports, view, isGivenUp } = this;
    const at = endpointsOf(await view(), cancels);
    const pass = async () => {
      const isPassed = !isGivenUp() && (await passBarrier(ports, key, { at, view, isGivenUp })).length === 0;
      if (!isPassed) this.unanswered++;
      return isPassed;
    };
    // A node meets the first barrier once it has sent the outboxes of earlier commands, except those that it has parked.
    if (!(await pass())) return false;
    let mayOweSignal = false;
    for await (const { value } of listParked(ports, group)) mayOweSignal ||= mayHaveCommittedAt(value).length > 0;
    // Their signals may have entered the entry queue behind that barrier, but are ahead of the second.
    return (await pass()) && !mayOweSignal;
  }

  private readonly isGivenUp = (): boolean => this.unanswered >= MOST_UNANSWERED;

  private readonly view = (): Promise<RoutingTable> => {
    const now = this.ports.clock.now();
    if (!this.table || now - this.table.readAt > TABLE_FRESH_MS)
      this.table = { value: viewTable(this.ports), readAt: now };
    return this.table.value;
  };
}
