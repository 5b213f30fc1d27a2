import { markCancelled } from '../parking/discard-marks';
import type { StorePorts } from '../platform/store/items';
import { storeAsCancelled, unfiredMessageOf, type StoredTimer } from '../timers/store';

/** Follows `beginCancel`, and for a tick the signal that tells its aggregate. */
export async function finishCancel(ports: StorePorts, timer: StoredTimer): Promise<void> {
  // A handler with no aggregate that runs again gives its delayed command another slot.
  if (!timer.value.command.tick) await markCancelled(ports, timer.group, unfiredMessageOf(timer));
  await storeAsCancelled(ports, timer);
}
