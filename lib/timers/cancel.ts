import { markCancelled } from '../parking/discard-marks';
import type { StorePorts } from '../platform/store/items';
import type { TimedCommand } from '../protocol/timers';
import { storeAsCancelled, unfiredMessageOf, type StoredTimer } from './store';

/** Follows `beginCancel`, and for a tick the signal that tells its aggregate. */
export async function finishCancel(ports: StorePorts, timer: StoredTimer): Promise<void> {
  // A handler with no aggregate that runs again gives its delayed command another slot.
  if (!timer.value.command.tick) await markCancelled(ports, timer.group, unfiredMessageOf(timer));
  await storeAsCancelled(ports, timer);
}

/**
 * Whether another copy of a delayed command can have been due by now. A handler with no aggregate, whose sends alone have `formerIds`,
 * counts the delay from each of its calls, and the first can have come as soon as its cause was sent.
 */
export function mayHaveFiredBefore({ formerIds, causeSentAt = 0, delayedMs = 0 }: TimedCommand, now: number): boolean {
  return formerIds !== undefined && causeSentAt + delayedMs <= now;
}
