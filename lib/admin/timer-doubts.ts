// A stored timer lags behind its aggregate, and may be one of two copies. These say what a cancel of it cannot be sure of.
import type { ParkedCopies } from '../parking/copies';
import { mayBeSentAgain } from '../parking/discard-marks';
import type { StorePorts } from '../platform/store/items';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { own } from '../protocol/json';
import { latenessMs } from '../protocol/lateness';
import type { Tick } from '../protocol/message';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { dueAtOf } from '../protocol/timers';
import { routesFor } from '../routing/rules';
import { mayBeSameStore } from '../routing/same-store';
import { isExpired } from '../state/expiry';
import { widestSearch } from '../state/id-lookup';
import { readBookkeepings } from '../state/store';
import { isAwaited } from '../timers/named';
import { unfiredMessageOf, type StoredTimer } from '../timers/store';

export function isAwaitedIn(books: Map<string, Bookkeeping> | undefined, tick: Tick, now: number): boolean {
  const book = books?.get(tick.aggregate);
  return book !== undefined && isAwaited(book, tick) && !isExpired(book, now);
}

/**
 * Whether Laneway's own store shows that a tick will never run, since a handler has replaced or cancelled it, or its state has expired.
 * An expired state keeps its tokens until its next commit, but a node drops their ticks.
 */
export async function isUnawaitedTick(ports: StorePorts, { group, value }: StoredTimer): Promise<boolean> {
  const { tick } = value.command;
  return tick?.isOwn === false && !isAwaitedIn(await readBookkeepings(ports, group), tick, ports.clock.wall());
}

/**
 * Whether another copy of a stored command can have fired by now. A router's write that lands late stores one again that has been due.
 * A handler that runs again counts its delay anew, and may ask for another, so this can be a second copy or have been overtaken by one.
 */
export async function mayHaveFiredBefore(
  ports: StorePorts,
  timer: StoredTimer,
  parked: ParkedCopies,
): Promise<boolean> {
  const [message, dueAt, now] = [unfiredMessageOf(timer), dueAtOf(timer.slot), ports.clock.wall()];
  if (message.tick) return dueAt <= now;
  if (dueAt <= now || latenessMs({ ...message, excusedMs: 0 }, now) >= 0 || mayBeSentAgain(message, dueAt)) return true;
  if (await parked.has(message.id)) return true;
  const search = widestSearch(ports);
  for (const book of (await readBookkeepings(ports, timer.group)).values())
    if ((await search(timer.group, book, { message })).found) return true;
  return false;
}

/** The endpoints to which a tick's type goes, if none has its aggregate. Its timer may have been moved to theirs, with the bookkeeping. */
export function heirsOf(table: RoutingTable, { aggregate: name, isOwn }: Tick, type: string): string[] {
  const routed = routesFor(currentGeneration(table).rules.routes, type).map(({ to }) => to);
  const storeAt = (endpoint: string) => own(table.stores ?? {}, endpoint);
  return routed.some((endpoint) => mayBeSameStore(storeAt(endpoint), { name, isOwn })) ? [] : routed.filter(storeAt);
}
