import { checkOptionNames } from '../config/options';
import { AttemptError } from '../platform/attempt-error';
import { brand } from '../protocol/brand';
import { LIMITS } from '../protocol/limits';

/** Thrown by a handler that refuses a command. The refusal is recorded, nothing is retried, and the key goes on. */
export class Rejected extends Error {
  override readonly name: string = 'Rejected';

  static {
    brand(this, 'Rejected');
  }
}

/** Thrown by a handler when what it depends on is down. The node backs off and probes, and spends no attempt. */
export class Unavailable extends Error {
  override readonly name: string = 'Unavailable';

  static {
    brand(this, 'Unavailable');
  }
}

/**
 * Thrown by a handler that knows when to try again, as from a `Retry-After` header. It spends an attempt, and its key
 * waits for `afterMs` in place of the back-off. A longer wait than an hour is cut to that.
 */
export class RetryLater extends Error {
  override readonly name: string = 'RetryLater';
  readonly afterMs: number;

  static {
    brand(this, 'RetryLater');
  }

  constructor(message: string, options: { readonly afterMs: number; readonly cause?: unknown }) {
    super(message, options);
    checkOptionNames('RetryLater', options, ['afterMs', 'cause']);
    const afterMs: unknown = options?.afterMs;
    if (typeof afterMs !== 'number' || Number.isNaN(afterMs)) {
      const found = typeof afterMs === 'string' ? 'text' : String(afterMs);
      throw new TypeError(`afterMs is ${found}; give a number, as in new RetryLater('why', { afterMs: 5000 })`);
    }
    this.afterMs = Math.min(Math.max(0, afterMs), LIMITS.retryAfterMs);
  }
}

/** An attempt that has failed in the handler itself, and not in what comes before or after it. */
export class HandlerFailed extends AttemptError {}

/** A failure that trying again cannot fix, so the command is parked at once. */
export class NonRetryableError extends Error {
  constructor(
    override readonly name: string,
    message: string,
  ) {
    super(message);
  }
}

export function timeoutError(what: string, ms: number): Error {
  const error = new Error(`${what} took over ${ms} ms; make it faster, or raise handlerTimeoutMs`);
  return Object.assign(error, { name: 'TimeoutError' });
}
