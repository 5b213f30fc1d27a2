import type { Instant } from '../../protocol/timing';
import type { Clock } from '../ports';

/** A clock's timer may fire this much early, so whoever waits in a loop must be content with that. */
export const TIMER_SLACK_MS = 10;

export function instant(clock: Clock): Instant {
  return { monotonic: clock.now(), wall: clock.wall() };
}

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** Whether `work` settles within `ms`. */
export function within(clock: Clock, ms: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = clock.after(ms, () => resolve(false));
    const settled = () => {
      cancel();
      resolve(true);
    };
    work.then(settled, settled);
  });
}

/** Lets any number of waiters sleep until something changes. */
export class Notifier {
  private readonly waiters = new Set<() => void>();

  constructor(private readonly clock: Clock) {}

  /** Resolves at the next ring, or after `ms`. */
  wait(ms = Infinity): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        cancel?.();
        this.waiters.delete(wake);
        resolve();
      };
      const cancel = ms === Infinity ? undefined : this.clock.after(ms, wake);
      this.waiters.add(wake);
    });
  }

  notify(): void {
    for (const wake of [...this.waiters]) wake();
  }
}
