import { TIMING } from '../protocol/timing';

/**
 * The evidence that a lane holds nothing that was sent before its endpoint became drowsy: a receive that came back empty
 * some seconds afterwards. What is sent later has a request to wake behind it, so the lane need not be polled again.
 */
export class LastLook {
  private readonly endsAt: number;
  private empty = false;

  /** `rest` is the `sinceVersion` of the rest that it is for. */
  constructor(
    readonly rest: number,
    now: number,
  ) {
    this.endsAt = now + TIMING.lastLookMs;
  }

  get isEmpty(): boolean {
    return this.empty;
  }

  /** How long a poll that starts now must wait to be evidence. */
  waitSeconds(now: number): number {
    return Math.max(1, Math.ceil((this.endsAt - now) / 1000));
  }

  /** `count` is undefined for a receive that failed. */
  received(count: number | undefined, now: number): void {
    this.empty = count === 0 && now >= this.endsAt;
  }
}
