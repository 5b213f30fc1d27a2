import type { Clock } from '../ports';

/**
 * A value that is read in the background while it is being asked for, so that nobody ever waits for it. A read that fails leaves
 * it unknown until the next is due.
 */
export class Recent<T> {
  private known?: { readonly value: T; readonly readAt: number };
  private triedAt = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly mostAgeMs: number,
    private readonly read: () => Promise<T>,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** What a read found that began within `mostAgeMs`, if one has ended. */
  get value(): T | undefined {
    // A frozen process's monotonic clock may stand still, so this goes by the wall clock, and distrusts one that went back.
    const now = this.clock.wall();
    if (Math.abs(now - this.triedAt) > 0.8 * this.mostAgeMs) {
      this.triedAt = now;
      this.read().then((value) => (this.known = { value, readAt: now }), this.onFailure);
    }
    return this.known && Math.abs(now - this.known.readAt) <= this.mostAgeMs ? this.known.value : undefined;
  }
}
