import { LRUCache } from 'lru-cache';
import { Ingress } from '../messaging/ingress';
import { isLoose } from '../parking/chain';
import { ParkedCopies } from '../parking/copies';
import { messageOf } from '../parking/store';
import { eachAtOnce } from '../platform/async/locks';
import { inPages } from '../platform/async/pages';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { inPlaceOfTick } from '../protocol/delays';
import { toSqsId } from '../protocol/key';
import type { Repeat } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import type { RoutingTable } from '../protocol/routing-table';
import { dueAtOf, isCancelled } from '../protocol/timers';
import { finishCancel } from '../router/finish-cancel';
import { readDeployment } from '../routing/deployment-store';
import { readBookkeepings } from '../state/store';
import {
  beginCancel,
  hasFired,
  readAllTimers,
  readTimer,
  readTimersOf,
  unfiredMessageOf,
  type StoredTimer,
} from '../timers/store';
import { openAudit } from './audit';
import { viewTable } from './table';
import { heirsOf, isAwaitedIn, isUnawaitedTick, mayHaveFiredBefore } from './timer-doubts';
import { UnconfirmedCancels, type CancelOutcome } from './unconfirmed-cancels';

/** A timer that has yet to fire. */
export interface Timer {
  readonly key: string;
  /** Null for a delayed command. */
  readonly name: string | null;
  readonly type: string;
  /** In milliseconds since 1970. */
  readonly dueAt: number;
  /** The id of its command. */
  readonly id: string;
  readonly aggregate?: string;
  readonly repeat?: Repeat;
}

/** Each field that is given must be equal. Without `key`, every timer of the context is read. */
export type TimerSelection = Partial<Record<'key' | 'name' | 'type' | 'id', string>>;

export interface CancelSummary {
  /** Their commands will not run. */
  readonly cancelled: number;
  /** Left alone, since they fired first, or a handler set or cancelled them. */
  readonly tooLate: number;
  /**
   * Those of the cancelled of which another copy may have fired, or that a handler may have replaced in a store of your own, so that
   * the replacement will fire. It is left out if there are none.
   */
  readonly mayHaveApplied?: number;
}

const AT_ONCE = 16;

function timerOf({ slot, value: { command } }: StoredTimer): Timer {
  const { key, type, id, tick } = command;
  return {
    key,
    name: tick?.name ?? null,
    type,
    dueAt: dueAtOf(slot),
    id,
    aggregate: tick?.aggregate,
    repeat: tick?.repeat,
  };
}

async function* selectStored(ports: Ports, selection: TimerSelection): AsyncGenerator<StoredTimer> {
  const { key } = selection;
  for await (const stored of key === undefined ? readAllTimers(ports) : readTimersOf(ports, toSqsId(key))) {
    const { status, command } = stored.value;
    const timer = timerOf(stored);
    // The key is not compared, since only its timers are read, and it may be given as its hash.
    const fits = (['name', 'type', 'id'] as const).every(
      (field) => (selection[field] ?? timer[field]) === timer[field],
    );
    if (fits && (status === 'pending' || status === 'cancelling') && !command.tick?.instead) yield stored;
  }
}

/**
 * The signal that sets a tick can come after the one that unsets it, from a dead node's outbox or a frozen router. Only its aggregate
 * knows that such a tick will not run, and neither a store of the user's own nor one that it has been moved from can be asked.
 */
async function* selectTimers(
  ports: Ports,
  table: RoutingTable,
  selection: TimerSelection,
): AsyncGenerator<StoredTimer> {
  for await (const page of inPages(selectStored(ports, selection), AT_ONCE)) {
    const books = new Map<string, Promise<Map<string, Bookkeeping>>>();
    const isLive = async (stored: StoredTimer) => {
      const { group } = stored;
      const { command, status } = stored.value;
      // The timers of all keys are found by the index.
      if (selection.key !== undefined && status === 'pending' && (await hasFired(ports, stored))) return false;
      if (command.tick?.isOwn !== false || heirsOf(table, command.tick, command.type).length > 0) return true;
      if (!books.has(group)) books.set(group, readBookkeepings(ports, group));
      return isAwaitedIn(await books.get(group), command.tick, ports.clock.wall());
    };
    const live = await Promise.all(page.map(isLive));
    yield* page.filter((_, index) => live[index]);
  }
}

/** The earliest first. One whose cancelling was cut short is among them, so that it is cancelled again. */
export async function* listTimers(ports: Ports, selection: TimerSelection): AsyncGenerator<Timer> {
  for await (const stored of selectTimers(ports, await viewTable(ports), selection)) yield timerOf(stored);
}

/** Cancels the selected timers, and keeps their bodies in the audit. A repeating one ends for good. */
export async function cancelTimers(
  ports: Ports,
  actor: Actor,
  selection: TimerSelection,
  onProgress?: (count: number) => void,
): Promise<CancelSummary> {
  const ingress = new Ingress(ports, await readDeployment(ports));
  const table = await viewTable(ports);
  const audit = openAudit(ports, actor);
  const summary = { cancelled: 0, tooLate: 0 };
  let mayHaveApplied = 0;
  const count = (outcome: CancelOutcome) => {
    summary[outcome === 'too late' ? 'tooLate' : 'cancelled']++;
    if (outcome === 'in doubt') mayHaveApplied++;
  };
  const unconfirmed = new UnconfirmedCancels(ports);
  // A key with many timers has its parked records listed once.
  const parked = new LRUCache({ max: 64, memoMethod: (group: string) => new ParkedCopies(ports, group) });
  let progress = 0;
  await eachAtOnce(selectTimers(ports, table, selection), AT_ONCE, async (stored) => {
    const { command } = stored.value;
    const { key, name, type, dueAt } = timerOf(stored);
    const original = unfiredMessageOf(stored);
    await audit('cancel timer', { key, name: name ?? undefined, type, dueAt }, original);
    const claimed = await beginCancel(ports, stored);
    if (!claimed) {
      // Another operator may have cancelled it.
      const current = await readTimer(ports, stored);
      if (!current || !isCancelled(current.value)) count('too late');
      return;
    }
    const { tick } = command;
    const heirs = tick ? heirsOf(table, tick, type) : [];
    const isTooLate = heirs.length === 0 && (await isUnawaitedTick(ports, stored));
    const signal = inPlaceOfTick(command, 'cancel');
    if (signal) await ingress.commands.send(signal);
    const isInDoubt = await mayHaveFiredBefore(ports, stored, parked.memo(stored.group));
    await finishCancel(ports, claimed);
    if (isTooLate) return count('too late');
    if (tick && (tick.isOwn !== false || heirs.length > 0)) unconfirmed.add(stored, tick, isInDoubt, heirs);
    else count(isInDoubt ? 'in doubt' : 'cancelled');
    onProgress?.(++progress);
  });
  // This comes last, so that no timer fires while the cancel waits for the nodes of other keys.
  await unconfirmed.confirm(count);
  return mayHaveApplied > 0 ? { ...summary, mayHaveApplied } : summary;
}

/** Lets a repeating timer go on after its tick is discarded. */
export async function skipTick(ports: Ports, record: Parked, ingress: Ingress): Promise<void> {
  // No endpoint had its aggregate when it was first discarded, so a second discard ends the timer.
  if (!record.message.tick || (record.message.tick.instead && isLoose(record.chain))) return;
  const signal = inPlaceOfTick(await messageOf(ports, record), 'skip');
  if (signal) await ingress.commands.send(signal);
}
