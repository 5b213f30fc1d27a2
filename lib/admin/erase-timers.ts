import { markCancelled } from '../parking/discard-marks';
import { eachAtOnce } from '../platform/async/locks';
import type { Ports } from '../platform/ports';
import { eraseTimer, readTimersOf, unfiredMessageOf } from '../timers/store';
import { isUnawaitedTick } from './timer-doubts';

const ERASED_AT_ONCE = 16;

/**
 * Erases those of a key's timers and delayed commands that are in these slots, and the ticks that no state waits for. Returns how many
 * were pending. Any other comes of a command that was sent during the erasure, and may have a state that relies on it.
 */
export async function eraseTimers(ports: Ports, group: string, slots: ReadonlySet<string>): Promise<number> {
  let count = 0;
  await eachAtOnce(readTimersOf(ports, group), ERASED_AT_ONCE, async (timer) => {
    if (!slots.has(timer.slot) && !(await isUnawaitedTick(ports, timer))) return;
    const { status, command } = timer.value;
    if (status === 'pending') count++;
    // A handler with no aggregate that runs again gives its delayed command another slot.
    if (command.cause && !command.tick && status !== 'cancelled')
      await markCancelled(ports, group, unfiredMessageOf(timer));
    await eraseTimer(ports, timer);
  });
  return count;
}
