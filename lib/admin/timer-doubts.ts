// A stored timer lags behind its aggregate, and may be one of two copies. These say what a cancel of it cannot be sure of.
import { mayBeSentAgain } from '../parking/discard-marks';
import type { StorePorts } from '../platform/store/items';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { latenessMs } from '../protocol/lateness';
import type { Tick } from '../protocol/message';
import { dueAtOf } from '../protocol/timers';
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
export async function mayHaveFiredBefore(ports: StorePorts, timer: StoredTimer): Promise<boolean> {
  const [message, dueAt, now] = [unfiredMessageOf(timer), dueAtOf(timer.slot), ports.clock.wall()];
  if (message.tick) return dueAt <= now;
  if (dueAt <= now || latenessMs({ ...message, excusedMs: 0 }, now) >= 0 || mayBeSentAgain(message, dueAt)) return true;
  const search = widestSearch(ports);
  for (const book of (await readBookkeepings(ports, timer.group)).values())
    if ((await search(timer.group, book, { message })).found) return true;
  return false;
}
