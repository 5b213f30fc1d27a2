import { eachAtOnce } from '../../platform/async/locks';
import { sleep } from '../../platform/async/time';
import type { ItemKey, Ports } from '../../platform/ports';
import { fromItem, read, readItems, write } from '../../platform/store/items';
import { PARTITIONS } from '../../protocol/partitions';
import { SEAT, type Seat } from '../../protocol/seat';
import { isOccupied } from './seat';

const WRITE_ATTEMPTS = 10;
const CLOSING_CHECK_MS = 500;
/** A function can have hundreds of seats, and the deploy hook has two minutes for them. */
export const SEATS_AT_ONCE = 16;

export const seatKey = (groupId: string, seat: number): ItemKey => ({
  pk: PARTITIONS.seat + groupId,
  sk: String(seat),
});

/**
 * Reads a seat, and stores what `change` makes of it, unless that is undefined. It starts again if another writer came
 * first. Returns the seat as it then stands.
 */
export async function changeSeat(
  ports: Ports,
  key: ItemKey,
  change: (seat: Seat | undefined) => Seat | undefined,
): Promise<Seat | undefined> {
  for (let attempt = 0; attempt < WRITE_ATTEMPTS; attempt++) {
    const stored = await read(ports, SEAT, key);
    const next = change(stored?.value);
    if (!next) return stored?.value;
    if (await write(ports, SEAT, key, next, { ifRev: stored?.rev ?? null })) return next;
  }
  throw new Error(`seat ${key.sk} changed during each of ${WRITE_ATTEMPTS} attempts to write it`);
}

export async function readSeat(ports: Ports, key: ItemKey): Promise<Seat | undefined> {
  return (await read(ports, SEAT, key))?.value;
}

/**
 * Opens a group's seats up to `count` for a build, and closes the rest. It waits for the shifts of closed seats to
 * stop, because CloudFormation takes their permissions away next. Returns the open seats that have a shift.
 */
export async function setSeats(ports: Ports, groupId: string, count: number, buildId: string): Promise<number[]> {
  const occupied: number[] = [];
  const seats = Array.from({ length: count }, (_, index) => index + 1);
  await eachAtOnce(seats, SEATS_AT_ONCE, async (seat) => {
    const opened = await changeSeat(ports, seatKey(groupId, seat), (current) => ({
      ...current,
      buildId,
      closed: undefined,
    }));
    if (opened?.shift) occupied.push(seat);
  });
  const closing = [];
  for await (const item of readItems(ports, PARTITIONS.seat + groupId)) {
    const { closed, shift } = fromItem(SEAT, item).value;
    if (Number(item.sk) > count && (!closed || shift)) closing.push({ pk: item.pk, sk: item.sk });
  }
  await Promise.all(closing.map((key) => closeSeat(ports, key)));
  return occupied;
}

/**
 * A closed seat stays stored. A delete could land late, after a deploy has opened the seat again, and a shift's last write could
 * land after the delete. Either would leave a seat that no invocation takes.
 */
async function closeSeat(ports: Ports, key: ItemKey): Promise<void> {
  let seat = await changeSeat(ports, key, (current) => current && { ...current, closed: true });
  while (seat && isOccupied(seat, ports.clock.wall())) {
    await sleep(ports.clock, CLOSING_CHECK_MS);
    seat = await readSeat(ports, key);
  }
}
