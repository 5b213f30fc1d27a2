import type { Seat } from '../../protocol/seat';

export const SHIFT_TIMING = {
  /** How often a shift reads its seat. */
  checkMs: 2000,
  /** How often it writes the seat, to show that it is alive. */
  renewMs: 7000,
  /** A shift that has not written its seat for this long is taken for dead. */
  deadMs: 15_000,
  /**
   * A shift is relieved this long before its end. The schedule fires twice in that time, so one lost call leaves no
   * gap.
   */
  reliefMs: 135_000,
  /** A shift ends this long before the function's timeout, so that its router or node has time to stop. */
  stopMs: 30_000,
  /** While a new shift waits for the last one to stop: how often it reads the seat, and when it stops waiting. */
  handoverCheckMs: 100,
  handoverMs: 10_000,
  /** The time between the handovers of neighbouring seats, so that they are never all empty together. */
  staggerMs: 4000,
  /** The leader may find a shift silent before this, only because it has not yet started its router or node. */
  startMs: 3000,
  /** While work waits for a seat that is not free: how often an invocation looks again, and when it gives up. */
  awaitedCheckMs: 200,
  awaitedMs: 20_000,
  /** A shift ends once DynamoDB has refused its calls for this long, which means that its stack has been deleted. */
  refusedMs: 60_000,
} as const;

export type SeatStep =
  { readonly kind: 'leave' } | { readonly kind: 'take'; readonly why: string; readonly relieving?: string };

/**
 * Whether a fresh invocation takes the seat. This compares two machines' clocks, which is safe because leases, not
 * seats, keep two processes from doing the same work. A wrong answer only makes a handover early or late.
 */
export function planSeat({ shift, buildId, closed }: Seat, wall: number, isSilent = false): SeatStep {
  if (closed) return { kind: 'leave' };
  if (!shift) return { kind: 'take', why: 'the seat was free' };
  if (wall - shift.renewedAt > SHIFT_TIMING.deadMs) return { kind: 'take', why: 'the last shift went silent' };
  if (isSilent && wall - (shift.startedAt ?? -Infinity) > SHIFT_TIMING.startMs)
    return { kind: 'take', why: 'the leader hears nothing from the last shift' };
  if (shift.buildId !== buildId) return { kind: 'take', why: 'a deploy brought a new release', relieving: shift.id };
  if (shift.endsAt - wall > SHIFT_TIMING.reliefMs) return { kind: 'leave' };
  return { kind: 'take', why: 'the last shift was near its end', relieving: shift.id };
}

/** The seat once shift `id` has stopped, or undefined if that changes nothing. */
export function vacate(seat: Seat, id: string): Seat | undefined {
  if (seat.shift?.id === id) return { ...seat, shift: undefined, relieving: undefined };
  return seat.relieving === id ? { ...seat, relieving: undefined } : undefined;
}

/**
 * Whether a shift may still be at work in a closed seat. A stopping shift no longer renews, so its time to stop is
 * added.
 */
export function isOccupied({ shift }: Seat, wall: number): boolean {
  return shift !== undefined && wall - shift.renewedAt < SHIFT_TIMING.renewMs + SHIFT_TIMING.stopMs;
}
