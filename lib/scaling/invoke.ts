import { warnSparingly } from '../platform/async/loop';
import type { Functions, Ports } from '../platform/ports';
import type { FunctionSeats } from '../protocol/scale';
import { shiftEvent, type ShiftEvent } from '../protocol/seat';

/** Has Lambda fill a seat, if it needs filling. It never rejects, since the schedule makes up for a lost call. */
export async function invokeSeat(
  ports: Pick<Ports, 'log' | 'clock'>,
  functions: Functions,
  group: FunctionSeats,
  seat: number,
  more: Pick<ShiftEvent, 'isSilent'> = {},
): Promise<void> {
  await functions
    .invoke(group.functionName, { ...shiftEvent(group, seat), ...more })
    .catch((error: unknown) => warnSparingly(ports, `invoke the function of ${group.name}`, error));
}
