import * as z from 'zod/mini';
import { flag, Format, type Shape } from './format';
import type { FunctionSeats } from './scale';

// Routers and Lambda nodes run for longer than Lambda's timeout by working in shifts. A seat is the place of one router
// or node, and a shift is one invocation that fills it. Each shift is relieved by the next before its time runs out.

/** The seats of one function. These field names are in deployed schedules and custom resources. */
export interface SeatGroup {
  /** The group's id, which is part of its seats' partition key. */
  readonly crew: string;
  /** Seat N is called `<name>-N`. */
  readonly name: string;
  /** The endpoint whose lanes the function is granted. Routers have none. */
  readonly endpoint?: string;
}

/** What a shift's function is invoked with: by its schedule, the deploy hook, the leader or a forwarder. */
export interface ShiftEvent extends SeatGroup {
  /** From 1. */
  readonly seat: number;
  /** What the seat's router or node is called. */
  readonly name: string;
  /** The seat is filled only while the leader wants it to be, or work waits for it. Without this it always is. */
  readonly onDemand?: true;
  /** The leader hears nothing from this seat, so a shift that has had time to start is dead or cut off. */
  readonly isSilent?: true;
}

const shiftSchema = z.object({
  id: z.string(),
  /** The stored name of `buildId`. */
  release: z.string(),
  /** These times are by the wall clock of the shift's own invocation. */
  startedAt: z.optional(z.number()),
  endsAt: z.number(),
  renewedAt: z.number(),
});

/** The invocation that fills a seat. */
export interface Shift extends Omit<Shape<typeof shiftSchema>, 'release'> {
  /** The seat's build when this shift took it. */
  readonly buildId: string;
}

const seatSchema = z.object({
  /** The stored name of `buildId`. */
  release: z.string(),
  shift: z.optional(shiftSchema),
  /** The id of the shift that held the seat before this one. That shift clears it when it has stopped. */
  relieving: z.optional(z.string()),
  /** A deploy is removing the seat, and waits for its shift to stop. */
  closed: flag,
});

type StoredSeat = Shape<typeof seatSchema>;

/** A place for one Lambda invocation at a time. It exists from the deploy that opens it to the one that closes it. */
export interface Seat extends Omit<StoredSeat, 'release' | 'shift'> {
  /** Changes with each deploy of new code or settings. */
  readonly buildId: string;
  readonly shift?: Shift;
}

const readBuildId = <T extends { release: string }>({ release, ...rest }: T) => ({ ...rest, buildId: release });
const writeBuildId = <T extends { buildId: string }>({ buildId, ...rest }: T) => ({ ...rest, release: buildId });

export const SEAT = new Format<Seat, StoredSeat>({
  name: 'a seat',
  schema: seatSchema,
  mapping: {
    read: (seat) => ({ ...readBuildId(seat), shift: seat.shift && readBuildId(seat.shift) }),
    write: (seat) => ({ ...writeBuildId(seat), shift: seat.shift && writeBuildId(seat.shift) }),
  },
});

export const seatName = ({ name }: SeatGroup, seat: number): string => `${name}-${seat}`;

export function shiftEvent(group: SeatGroup & { readonly fixedSeats: number }, seat: number): ShiftEvent {
  const { crew, endpoint, fixedSeats } = group;
  return { crew, endpoint, seat, name: seatName(group, seat), onDemand: seat > fixedSeats || undefined };
}

/**
 * How many of a function's seats the schedule invokes every minute. A tick for each seat that nodes can scale to would
 * cost more than the rest of a sleeping context, so the leader invokes those.
 */
export function scheduledSeats({ endpoint, seats, fixedSeats }: Omit<FunctionSeats, 'functionName'>): number {
  return endpoint === undefined ? seats : Math.min(seats, Math.max(1, fixedSeats));
}
