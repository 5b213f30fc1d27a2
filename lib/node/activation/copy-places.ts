// Where else than in its node's aggregate a copy of a command may have been applied, after a rename or a change of routes. These
// only decide, and other-aggregates.ts does the reading.
import type { KeyProgress } from '../../lanes/key-progress';
import { committersElsewhere } from '../../parking/unread-stores';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { hasForked } from '../../protocol/branch';
import { own } from '../../protocol/json';
import { latenessMs, OVERTAKEN_MS, sendingAt } from '../../protocol/lateness';
import type { Arrival } from '../../protocol/message';
import type { RoutingTable } from '../../protocol/routing-table';
import { wasMovedUnordered } from '../../routing/generations';
import { placesOfCopies, unreadStores, type Places, type Seeker } from '../../routing/rerouted';
import { mayBeSameStore } from '../../routing/same-store';
import { storeOf, type Settings } from '../options';
import type { Task } from '../retry/retrier';

const mayBeOwnCopy = ({ message }: Task) => message.resent ?? message.causeSentAt !== undefined;
const firstCopyAt = ({ message }: Task) => message.causeSentAt ?? message.sentAt;

/** A node with no aggregate cannot tell whether it has made a copy itself. */
function hasPredecessors({ rerouted, aggregatesHeard, stores = {} }: RoutingTable, settings: Settings): boolean {
  if (!settings.aggregate) return false;
  return Boolean(rerouted ?? aggregatesHeard ?? !mayBeSameStore(own(stores, settings.endpoint), storeOf(settings)));
}

/** A fork is owed to each of its endpoints. */
function seekerOf(settings: Settings, { message, endpoint }: Arrival, since: number): Seeker {
  const { type, subscription, cameThrough, hops } = message;
  const [endpoints, store] = [[settings.endpoint, endpoint], storeOf(settings)];
  return { endpoints, store, type, subscription, cameThrough, since, isHereOnly: hasForked(hops) };
}

/** Undefined where there is nothing to read, as for most commands. */
export function placesFor(table: RoutingTable, settings: Settings, task: Task): Places | undefined {
  if (task.message.tick || !hasPredecessors(table, settings)) return undefined;
  const since = Math.min(firstCopyAt(task), sendingAt(task.message)) - settings.idWindowMs;
  return placesOfCopies(table, seekerOf(settings, task, since));
}

/**
 * A sender's first copy is settled before its repeat passes the fence, so one read serves a warm key. No fence orders Laneway's own copies,
 * parked or forwarded ones, or those on both sides of an unordered move. Their twins can be applied at any time.
 */
export function mayHaveTwin(table: RoutingTable, settings: Settings, task: Task): boolean {
  const { record, message } = task;
  if (record ?? message.forwards ?? wasMovedUnordered(table, message.type)) return true;
  return (
    mayBeOwnCopy(task) && Boolean(placesOfCopies(table, seekerOf(settings, task, firstCopyAt(task)))?.earlier.size)
  );
}

/**
 * Whether Laneway may have made a copy of a message that has been applied in a store which cannot be read here, and whose bookkeeping has
 * not been moved here. That is an earlier delivery of this very message, also before a redirect, or a twin if it is late enough to have one.
 */
export function mayHideCopy(
  table: RoutingTable,
  settings: Settings,
  task: Task,
  book: Bookkeeping,
  { landedAt, mayHaveSent }: Pick<KeyProgress, 'landedAt' | 'mayHaveSent'>,
): boolean {
  const committers = task.record ? committersElsewhere(table, task.record.value, settings.endpoint, book) : [];
  if (committers.some((endpoint) => own(table.stores ?? {}, endpoint)?.isOwn)) return true;
  if (!hasPredecessors(table, settings)) return false;
  const lateMs = mayBeOwnCopy(task) ? latenessMs(task.message, landedAt) : 0;
  if (lateMs >= OVERTAKEN_MS) return unreadAmong(table, seekerOf(settings, task, landedAt - lateMs), book).length > 0;
  const { mayHaveCommitted, mayHaveSentAt } = task.record?.value ?? {};
  const mayHaveRun = task.record ? (mayHaveCommitted ?? mayHaveSentAt !== undefined) : mayHaveSent;
  return mayHaveRun && formerStoresFor(table, settings, task, book).length > 0;
}

/** The stores of the user's own to which an earlier node of this endpoint may have committed this very message, unseen from here. */
export function formerStoresFor(
  table: RoutingTable,
  settings: Settings,
  arrival: Arrival,
  book?: Bookkeeping,
): string[] {
  return unreadAmong(table, { ...seekerOf(settings, arrival, arrival.message.sentAt), isHereOnly: true }, book);
}

const unreadAmong = (table: RoutingTable, seeker: Seeker, book?: Bookkeeping) =>
  unreadStores(table, seeker).filter((name) => !book?.savedIn?.includes(name));
