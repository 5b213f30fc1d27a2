import { extendHistory, type Failure } from '../../parking/chain';
import { invariant } from '../../platform/invariant';
import { own } from '../../protocol/json';
import { backoff } from '../../protocol/backoff';
import type { Attempt } from '../../protocol/parked';

export const MOST_BACKOFF_MS = 60_000;

/** However many keys are unavailable, together they are tried about 200 times a second. */
const MS_PER_HELD_KEY = 5;

/** What looks like an outage may be a bug. After this long a probe that fails is parked, where operators can act on it. */
const LONGEST_GUESS_MS = 3_600_000;

/** How a command's calls have gone since it came from its lane, or since an operator last retried it. */
export interface Attempts extends Failure {
  /** Of its `failures`, those that count towards `retry.attempts`. A failure in an outage does not. */
  readonly spent: number;
  /** Of those, the ones that are known to be the command's own fault, and so are not given back if an outage follows. */
  readonly ownFaults: number;
}

export const NO_ATTEMPTS: Attempts = { history: [], failures: 0, spent: 0, ownFaults: 0 };

export interface RetrySettings {
  /** How many calls of a command may fail. @default 5 */
  readonly attempts: number;
  /** The wait after the first failure. It doubles each time, up to a minute. @default 1000 */
  readonly backoffMs: number;
}

export interface RetryOptions<Type extends string = string> extends Partial<RetrySettings> {
  /** Settings for single types. What a type leaves out is the node's. @default none */
  readonly byType?: { readonly [T in Type]?: Partial<RetrySettings> };
}

export function retrySettingsFor(type: string, retry: RetryOptions = {}): RetrySettings {
  const ofType = own(retry.byType ?? {}, type);
  return {
    attempts: ofType?.attempts ?? retry.attempts ?? 5,
    backoffMs: ofType?.backoffMs ?? retry.backoffMs ?? 1000,
  };
}

/** One failed call, with what the node knows of its cause. */
export interface FailedCall {
  readonly attempt: Attempt;
  readonly stack?: string;
  /** The wait that the handler has named, in place of the back-off. */
  readonly afterMs?: number;
  /**
   * - `permanent`: trying again cannot help.
   * - `declared-outage`: the handler has said that what it depends on is down.
   * - `suspected-outage`: a connection has failed, or many keys are failing together.
   * - `own-fault`: it has failed before, and other commands of its type have succeeded since. Or its handler has named a wait.
   * - `unknown`: none of these, so far.
   */
  readonly cause: 'permanent' | 'declared-outage' | 'suspected-outage' | 'own-fault' | 'unknown';
}

/** What becomes of a command after a failed call. */
export type RetryState =
  /** It runs again after the wait, which holds only its own key. */
  | { readonly state: 'backing-off'; readonly attempts: Attempts; readonly waitMs: number }
  /** It runs again, after the wait, once its type works or it is chosen as a probe. */
  | { readonly state: 'held-back'; readonly attempts: Attempts; readonly waitMs: number }
  /** Its attempts are spent, but it may be the first of an outage. It is exhausted unless one shows in a moment. */
  | { readonly state: 'last-chance'; readonly attempts: Attempts }
  /** It goes to `onExhausted`, or is parked. */
  | { readonly state: 'exhausted'; readonly attempts: Attempts };

/** The one decision on whether, and when, a failed command runs again. */
export function afterFailure(
  before: Attempts,
  call: FailedCall,
  settings: RetrySettings,
  keysHeldBack = 0,
): RetryState {
  const { attempt, stack, cause } = call;
  const history = extendHistory(before.history, [attempt]);
  const recorded = { ...before, history, stack, failures: before.failures + 1 };
  if (cause === 'permanent') return { state: 'exhausted', attempts: recorded };

  if (cause === 'declared-outage' || cause === 'suspected-outage') {
    const failingMs = attempt.at - (history[0] ?? attempt).at;
    if (cause === 'suspected-outage' && failingMs > LONGEST_GUESS_MS) return { state: 'exhausted', attempts: recorded };
    // The breaker paces a type that is down. This wait paces a key that alone is unavailable while others succeed.
    const mostMs = Math.min(MOST_BACKOFF_MS, Math.max(2000, keysHeldBack * MS_PER_HELD_KEY));
    return { state: 'held-back', attempts: recorded, waitMs: backoff(recorded.failures, 50, mostMs) };
  }

  const attempts = {
    ...recorded,
    spent: before.spent + 1,
    ownFaults: before.ownFaults + Number(cause === 'own-fault'),
  };
  invariant(attempts.ownFaults <= attempts.spent && attempts.spent <= attempts.failures, 'attempts are miscounted');
  if (attempts.spent >= settings.attempts)
    return { state: cause === 'own-fault' ? 'exhausted' : 'last-chance', attempts };
  const waitMs =
    call.afterMs ?? backoff(attempts.spent, settings.backoffMs, Math.max(settings.backoffMs, MOST_BACKOFF_MS));
  return { state: 'backing-off', attempts, waitMs };
}

/** Once a command's type is found to be down, the attempts that it spent before anyone knew are given back. */
export function refunded(attempts: Attempts): Attempts {
  return { ...attempts, spent: attempts.ownFaults };
}
