import { markCancelled, mayBeSentAgain } from '../parking/discard-marks';
import type { StorePorts } from '../platform/store/items';
import { latenessMs } from '../protocol/lateness';
import { dueAtOf } from '../protocol/timers';
import { widestSearch } from '../state/id-lookup';
import { readBookkeepings } from '../state/store';
import { storeAsCancelled, unfiredMessageOf, type StoredTimer } from './store';

/** Follows `beginCancel`, and for a tick the signal that tells its aggregate. */
export async function finishCancel(ports: StorePorts, timer: StoredTimer): Promise<void> {
  // A handler with no aggregate that runs again gives its delayed command another slot.
  if (!timer.value.command.tick) await markCancelled(ports, timer.group, unfiredMessageOf(timer));
  await storeAsCancelled(ports, timer);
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
