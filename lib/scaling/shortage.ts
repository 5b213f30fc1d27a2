/** Lambda starts a node within seconds, unless it is throttled or the node fails as it starts. */
const OVERDUE_MS = 20_000;
const TRY_AGAIN_MS = 300_000;
/** A router's next shift and a forwarder each need an execution that no node has. */
const SPARE_EXECUTIONS = 2;

/** Whether Lambda starts all the nodes that the leader asks for. */
export interface Shortage {
  /** Since when some have been missing, with none arriving. */
  readonly missingSince?: number;
  readonly live: number;
  /** The most to ask for until `until`. */
  readonly limit?: { readonly nodes: number; readonly until: number };
}

/**
 * When the account's concurrency has run out, nodes that wait to start would take every execution that comes free. So
 * the leader then asks for a few fewer than it has, and tries for more some minutes later.
 */
export function nextShortage(last: Shortage, live: number, wanted: number, now: number): Shortage {
  const limit = last.limit && now < last.limit.until ? last.limit : undefined;
  if (live >= wanted || wanted <= 1) return { live, limit };
  const missingSince = live > last.live ? now : (last.missingSince ?? now);
  if (now - missingSince < OVERDUE_MS) return { live, limit, missingSince };
  return { live, limit: { nodes: Math.max(1, live - SPARE_EXECUTIONS), until: now + TRY_AGAIN_MS } };
}
