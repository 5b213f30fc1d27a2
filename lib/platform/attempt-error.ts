/**
 * Carries, as its cause, what has failed one attempt at a command: an error of the user's own code (a handler, a schema,
 * a migration or a store), or AWS's refusal of the command's own state or messages. Any other error is Laneway's own,
 * counts against no command, and leaves it in its queue.
 */
export class AttemptError extends Error {
  override readonly name = 'AttemptError';

  constructor(cause: unknown) {
    super('an attempt at a command has failed', { cause });
  }
}

/** Runs the user's code, and wraps whatever it throws. */
export async function runUserCode<T>(code: () => T | Promise<T>): Promise<T> {
  try {
    return await code();
  } catch (error) {
    throw new AttemptError(error);
  }
}

/** For `catch`: throws what the user's code threw, without its wrapping. */
export function throwCause(error: unknown): never {
  throw error instanceof AttemptError ? error.cause : error;
}
