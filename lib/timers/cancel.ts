import { markCancelled, mayBeSentAgain } from '../parking/discard-marks';
import type { StorePorts } from '../platform/store/items';
import { latenessMs } from '../protocol/lateness';
import { dueAtOf } from '../protocol/timers';
import { storeAsCancelled, unfiredMessageOf, type StoredTimer } from './store';

/** Follows `beginCancel`, and for a tick the signal that tells its aggregate. */
export async function finishCancel(ports: StorePorts, timer: StoredTimer): Promise<void> {
  // A handler with no aggregate that runs again gives its delayed command another slot.
  if (!timer.value.command.tick) await markCancelled(ports, timer.group, unfiredMessageOf(timer));
  await storeAsCancelled(ports, timer);
}

/**
 * Whether another copy of a stored command can have fired by now. A router's write that lands late stores one again that has been due.
 * A handler that runs again counts its delay anew, and may ask for another, so its first copy may have been due long before.
 */
export function mayHaveFiredBefore(timer: StoredTimer, now: number): boolean {
  const [message, dueAt] = [unfiredMessageOf(timer), dueAtOf(timer.slot)];
  if (message.tick ?? !message.cause) return dueAt <= now;
  return latenessMs({ ...message, excusedMs: 0 }, now) >= 0 || mayBeSentAgain(message, dueAt);
}
