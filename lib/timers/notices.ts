import { warnSparingly } from '../platform/async/loop';
import { within } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import { POLL_MS } from './firer';

/** The leader finds a later timer by itself, with time to spare for clocks that disagree and reads that fail. */
const NEAR_MS = 6 * POLL_MS;

/** Notices name multiples of this, which bounds how many times the leader has to remember. */
const STEP_MS = 50;

/** A read that is asked for at least this far ahead has not begun yet, even by a clock that is a little ahead. */
const MARGIN_MS = 20;

/** The leader also polls, so a key waits no longer than this for a control topic that is slow. */
const TELL_MS = 250;

/**
 * Tells the leader of the timers that one forwarder has stored and that are due soon. Each read of the index shows the
 * leader the next timer too, so there is nothing to tell while an earlier read is still to come. That keeps a flood of
 * timers from flooding the control topic.
 */
export class TimerNotices {
  private askedFor = -Infinity;

  constructor(
    private readonly ports: Ports,
    /** Has the leader read the index at that time. */
    private readonly tell: (dueAt: number) => Promise<void> | void,
  ) {}

  /** Call it once the timer is in the index. It never rejects. */
  async stored(dueAt: number): Promise<void> {
    const now = this.ports.clock.wall();
    const readAt = Math.ceil(Math.max(dueAt, now + MARGIN_MS) / STEP_MS) * STEP_MS;
    const isCovered = this.askedFor >= now + MARGIN_MS && this.askedFor <= readAt;
    if (isCovered || dueAt > now + NEAR_MS) return;
    this.askedFor = readAt;
    const told = Promise.resolve(this.tell(readAt)).catch((error: unknown) => {
      this.askedFor = -Infinity;
      warnSparingly(this.ports, 'tell the leader of a timer', error);
    });
    await within(this.ports.clock, TELL_MS, told);
  }
}
