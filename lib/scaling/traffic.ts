const AVERAGE_MS = 10_000;
const STEADY = { fromPerSecond: 0.5, afterMs: 30_000 };
const UNSTEADY = { belowPerSecond: 0.2, afterMs: 120_000 };

/** Whether commands come often enough to be worth a standby router, or a second node. */
export interface Traffic {
  readonly isSteady: boolean;
  readonly perSecond: number;
  readonly at: number;
  /** Since when the rate has been past the threshold that would change `isSteady`. */
  readonly crossedAt?: number;
}

export function nextTraffic(traffic: Traffic, perSecondNow: number, now: number): Traffic {
  const { isSteady, crossedAt = now } = traffic;
  // A burst is counted at no more than a few times the threshold, or its average would pass for traffic long after it.
  const counted = Math.min(perSecondNow, 4 * STEADY.fromPerSecond);
  const perSecond = counted + (traffic.perSecond - counted) * Math.exp((traffic.at - now) / AVERAGE_MS);
  const next = { isSteady, perSecond, at: now };
  if (isSteady ? perSecond >= UNSTEADY.belowPerSecond : perSecond < STEADY.fromPerSecond) return next;
  const hasLasted = now - crossedAt >= (isSteady ? UNSTEADY : STEADY).afterMs;
  return hasLasted ? { ...next, isSteady: !isSteady } : { ...next, crossedAt };
}

/** What a new leader assumes: the traffic is as its predecessor left it. */
export function assumedTraffic(isSteady: boolean, now: number): Traffic {
  return { isSteady, perSecond: isSteady ? STEADY.fromPerSecond : 0, at: now };
}
