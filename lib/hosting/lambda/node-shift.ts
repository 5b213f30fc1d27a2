import { warnSparingly } from '../../platform/async/loop';
import type { Ports } from '../../platform/ports';
import type { RoutingTable } from '../../protocol/routing-table';
import type { ShiftEvent } from '../../protocol/seat';
import { restOf } from '../../routing/groups';
import { readTable } from '../../routing/table-store';
import { isNapOver } from '../../scaling/rest';
import { hasWakeUp } from '../../scaling/wake-store';
import { SHIFT_TIMING } from './seat';
import { runShift, type Invocation, type Need, type Worker } from './shift';

/** A function that the leader has not heard of yet runs one node, so that a deploy shows heartbeats at once. */
function isWanted(table: RoutingTable | undefined, { crew, seat, endpoint = '' }: ShiftEvent, wall: number): boolean {
  const group = table?.scale?.groups.find((one) => one.crew === crew);
  const rest = table && restOf(table, endpoint);
  return seat <= Math.max(group?.wanted ?? 1, Number(rest !== undefined && isNapOver(rest, wall)));
}

/**
 * The leader stores that the seat is wanted before it deletes the request to wake. The request is read first, so one of
 * the two is always seen.
 */
async function needOf(ports: Ports, event: ShiftEvent): Promise<Need> {
  const isAwaited = event.seat === 1 && (await hasWakeUp(ports, event.endpoint ?? ''));
  return { isAwaited, isNeeded: isAwaited || isWanted((await readTable(ports))?.value, event, ports.clock.wall()) };
}

/** One invocation of a function that runs nodes. `start` must tell `onTable` of each table that its node reads. */
export async function runNodeShift(
  ports: Ports,
  invocation: Invocation,
  start: (onTable: (table: RoutingTable) => void) => Promise<Worker>,
): Promise<void> {
  const { event } = invocation;
  const need = () => needOf(ports, event);
  let checking: Promise<void> | undefined;
  let checksAgainAt = -Infinity;
  await runShift(ports, {
    ...invocation,
    overlap: true,
    need,
    start: (dismiss) =>
      start((table) => {
        if (!event.onDemand || isWanted(table, event, ports.clock.wall()) || ports.clock.now() < checksAgainAt) return;
        checking ??= need()
          .then(({ isNeeded }) => {
            // A node that has just been woken reads the table many times before the leader has written it.
            checksAgainAt = ports.clock.now() + SHIFT_TIMING.checkMs;
            if (!isNeeded) dismiss('the leader no longer needs its seat');
          })
          .catch((error: unknown) => warnSparingly(ports, 'learn whether the seat is needed', error))
          .finally(() => (checking = undefined));
      }),
  });
}
