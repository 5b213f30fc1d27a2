import { Notifier, sleep, within } from '../../platform/async/time';
import { ServiceError, type ItemKey, type Ports } from '../../platform/ports';
import type { Seat, ShiftEvent } from '../../protocol/seat';
import { planSeat, SHIFT_TIMING, vacate } from './seat';
import { changeSeat, readSeat, seatKey } from './seat-store';

/** What a shift runs: a router or a node. */
export interface Worker {
  stop(): Promise<void>;
}

/** Whether a seat that is filled on demand should be filled now. */
export interface Need {
  readonly isNeeded: boolean;
  /**
   * Work waits, and whoever should do it may be leaving or dead. An invocation that cannot take the seat then goes on
   * looking, because nobody would call again before the next tick.
   */
  readonly isAwaited: boolean;
}

const ALWAYS: Need = { isNeeded: true, isAwaited: false };

export interface Invocation {
  readonly event: ShiftEvent;
  /** Until Lambda ends it. */
  readonly remainingMs: number;
}

export interface ShiftOptions extends Invocation {
  /** Whether the worker may start before the last one of its seat has stopped. */
  readonly overlap: boolean;
  /** Asked only if the event is for a seat that is filled on demand. */
  need?(): Promise<Need>;
  /** The worker calls `dismiss` once it is no longer needed. */
  start(dismiss: (why: string) => void): Worker | Promise<Worker>;
}

/** Handovers are spread over this many moments. With more seats than that, several hand over together. */
const STAGGERED_SEATS = 5;

/** One invocation: works the seat if it needs a new shift, and otherwise returns at once. Returns whether it worked until it was dismissed. */
export async function runShift(ports: Ports, options: ShiftOptions): Promise<boolean> {
  const { crew, seat: number, name } = options.event;
  const lengthMs = options.remainingMs - Math.min(SHIFT_TIMING.stopMs, options.remainingMs / 4);
  const shift = new RunningShift(ports, seatKey(crew, number), lengthMs);
  const why = await shift.take(options);
  if (!why) return false;
  try {
    if (!options.overlap && !(await shift.awaitHandover())) return false;
    const worker = await options.start((reason) => shift.dismiss(reason));
    ports.log.info('shift began', { name, reason: why });
    const reason = await shift.hold();
    await worker.stop();
    ports.log.info('shift ended', { name, reason });
    return reason === shift.whyDismissed;
  } finally {
    await shift.leave();
  }
}

class RunningShift {
  private readonly id: string;
  private readonly deadline: number;
  private readonly dismissal: Notifier;
  whyDismissed?: string;

  constructor(
    private readonly ports: Ports,
    private readonly key: ItemKey,
    lengthMs: number,
  ) {
    this.id = ports.newId();
    this.dismissal = new Notifier(ports.clock);
    this.deadline = ports.clock.now() + lengthMs;
  }

  private get leftMs(): number {
    return this.deadline - this.ports.clock.now();
  }

  private holds(seat: Seat | undefined): seat is Seat & Required<Pick<Seat, 'shift'>> {
    return seat?.shift?.id === this.id;
  }

  /** Returns why it took the seat, if it did. */
  async take({ event, need }: ShiftOptions): Promise<string | undefined> {
    const { clock } = this.ports;
    for (const deadline = clock.now() + SHIFT_TIMING.awaitedMs; ; await sleep(clock, SHIFT_TIMING.awaitedCheckMs)) {
      const [found, { isNeeded, isAwaited }] = await Promise.all([
        readSeat(this.ports, this.key),
        (event.onDemand && need?.()) || ALWAYS,
      ]);
      if (!found || found.closed) return undefined;
      const why = isNeeded ? await this.takeIfFree(found, event) : undefined;
      if (why || !isAwaited || clock.now() >= deadline) return why;
    }
  }

  private async takeIfFree(found: Seat, { seat: number, isSilent }: ShiftEvent): Promise<string | undefined> {
    const { clock } = this.ports;
    const planned = planSeat(found, clock.wall(), isSilent);
    if (planned.kind !== 'take') return undefined;
    if (planned.relieving) await sleep(clock, ((number - 1) % STAGGERED_SEATS) * SHIFT_TIMING.staggerMs);
    const taken = await changeSeat(this.ports, this.key, (seat) => {
      const wall = clock.wall();
      const step = seat && planSeat(seat, wall, isSilent);
      if (!seat || step?.kind !== 'take' || seat.shift?.id === this.id) return undefined;
      const shift = {
        id: this.id,
        buildId: seat.buildId,
        startedAt: wall,
        endsAt: wall + this.leftMs,
        renewedAt: wall,
      };
      return { buildId: seat.buildId, shift, relieving: step.relieving };
    });
    return this.holds(taken) ? planned.why : undefined;
  }

  /** Waits for the shift before this one to stop. Returns false if the seat was lost meanwhile. */
  async awaitHandover(): Promise<boolean> {
    const { clock } = this.ports;
    for (const began = clock.now(); clock.now() - began < SHIFT_TIMING.handoverMs;) {
      try {
        const seat = await this.renew();
        if (!this.holds(seat)) return false;
        if (!seat.relieving) break;
      } catch (error) {
        this.warn(error);
      }
      await sleep(clock, SHIFT_TIMING.handoverCheckMs);
    }
    return true;
  }

  /** Keeps the seat until the shift must end, and returns why. An outage of the table does not end it. */
  async hold(): Promise<string> {
    const { clock } = this.ports;
    let refusedSince: number | undefined;
    for (;;) {
      try {
        const renewal = this.renew();
        // A call to DynamoDB that hangs must not use up the time that is reserved for stopping.
        if (!(await within(clock, this.leftMs, renewal))) break;
        const seat = await renewal;
        if (!seat || seat.closed) return 'its seat was closed';
        if (!this.holds(seat)) return 'a successor took its seat';
        refusedSince = undefined;
      } catch (error) {
        this.warn(error);
        refusedSince = error instanceof ServiceError && error.transient ? undefined : (refusedSince ?? clock.now());
        if (clock.now() - (refusedSince ?? Infinity) >= SHIFT_TIMING.refusedMs) return 'the table refuses it';
      }
      if (this.leftMs <= SHIFT_TIMING.checkMs) break;
      if (!this.whyDismissed) await this.dismissal.wait(SHIFT_TIMING.checkMs);
      if (this.whyDismissed) return this.whyDismissed;
    }
    return 'its time ran out';
  }

  dismiss(why: string): void {
    this.whyDismissed ??= why;
    this.dismissal.notify();
  }

  /**
   * A failure here is harmless: the seat is no longer renewed, so the next invocation takes it as it would after a
   * crash.
   */
  async leave(): Promise<void> {
    await changeSeat(this.ports, this.key, (seat) => seat && vacate(seat, this.id)).catch((error) => this.warn(error));
  }

  private renew(): Promise<Seat | undefined> {
    return changeSeat(this.ports, this.key, (seat) => {
      const wall = this.ports.clock.wall();
      if (!this.holds(seat) || Math.abs(wall - seat.shift.renewedAt) < SHIFT_TIMING.renewMs) return undefined;
      return { ...seat, shift: { ...seat.shift, renewedAt: wall } };
    });
  }

  private warn(error: unknown): void {
    this.ports.log.warn('a shift cannot reach its seat', { error: String(error) });
  }
}
