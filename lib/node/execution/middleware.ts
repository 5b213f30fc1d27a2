import type { Context, Middleware, MiddlewareCommand } from '../options';

/** What `next` returns. It notes whether anyone has asked for its outcome, which `await` does not show of a plain promise. */
class Watched extends Promise<unknown> {
  static override readonly [Symbol.species] = Promise;
  isAwaited = false;

  override then<A, B>(
    onValue?: ((value: unknown) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(onValue, onError);
  }

  /** Resolves once it has ended, well or not, and does not count as asking. */
  ended(): Promise<unknown> {
    return super.then(undefined, () => undefined);
  }
}

/**
 * Calls a handler inside its middleware, the first outermost. It does not end before the handler has, whatever the
 * middleware does, since the command would then commit, or run again, while its handler is still at work.
 */
export async function throughMiddleware(
  [outer, ...rest]: readonly Middleware[],
  command: MiddlewareCommand,
  ctx: Context,
  handler: () => unknown,
): Promise<unknown> {
  if (!outer) return handler();
  let inner: Watched | undefined;
  let ended: Promise<unknown> | undefined;
  let hasReturned = false;
  const next = () => {
    // The second call would begin from what the first has changed, and send its messages again.
    if (inner || hasReturned)
      throw new Error('a middleware may call next once, before it returns; to try again, let the error through');
    inner = new Watched((resolve) => resolve(throughMiddleware(rest, command, ctx, handler)));
    ended = inner.ended();
    return inner;
  };
  try {
    const value: unknown = await outer(command, ctx, next);
    // A middleware that has forgotten to await must not turn a failure into a success.
    return inner && !inner.isAwaited ? await inner : value;
  } finally {
    hasReturned = true;
    await ended;
  }
}
