/** No hold grows longer than this. */
const LONGEST_HOLD_MS = 3_600_000;
/** A rise that comes within this many holds of a fall shows that the fall was a mistake. */
const REGRET_HOLDS = 5;

/**
 * Keeps something that rises and falls with load from flapping. It may fall only once a fall has been possible for a
 * whole hold, and each fall that is soon undone doubles the hold.
 */
export interface Damper {
  readonly holdMs: number;
  /** Since when a fall has been possible without a break. */
  readonly calmSince?: number;
  readonly fellAt?: number;
}

export function afterRise({ holdMs, fellAt }: Damper, leastHoldMs: number, now: number): Damper {
  if (fellAt === undefined) return { holdMs };
  return { holdMs: now - fellAt < REGRET_HOLDS * holdMs ? Math.min(LONGEST_HOLD_MS, 2 * holdMs) : leastHoldMs };
}

/** `isCalm` says whether the load would allow a fall now. */
export function whileLevel(damper: Damper, isCalm: boolean, now: number): { damper: Damper; falls: boolean } {
  const calmSince = isCalm ? (damper.calmSince ?? now) : undefined;
  const falls = calmSince !== undefined && now - calmSince >= damper.holdMs;
  return { damper: falls ? { holdMs: damper.holdMs, fellAt: now } : { ...damper, calmSince }, falls };
}
