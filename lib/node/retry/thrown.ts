import { inspect, types } from 'node:util';
import { causesOf, messageWithCauses, wordsOf } from '../../platform/causes';
import { NonRetryableError, Rejected, RetryLater, Unavailable } from '../errors';

const ERROR_LENGTH = 2000;
const STACK_LENGTH = 8000;

/** How the system and the common HTTP clients say that a connection was refused or timed out. */
const CONNECTION_FAILED = /\b(ECONNREFUSED|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)\b/;

/** What is kept of something that the user's code has thrown. */
export interface Thrown {
  /**
   * - `permanent`: trying again cannot help.
   * - `unavailable`: the handler says that what it depends on is down.
   * - `connection`: it, or one of its causes, is a refused or timed-out connection.
   */
  readonly kind: 'permanent' | 'unavailable' | 'connection' | 'other';
  /** Safe to log. The text and the stack are not, since an error's message often quotes the body. */
  readonly name?: string;
  readonly text: string;
  readonly stack?: string;
  /** The wait that the handler has named. */
  readonly afterMs?: number;
}

/** Anything can be thrown, and reading it runs the user's getters and proxies, which can throw in turn. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const UNREADABLE = '(a value that cannot be made text)';

function textOf(read: () => unknown): string {
  const text = attempt(() => {
    const value = read();
    return typeof value === 'string' ? value : inspect(value);
  });
  return (text ?? UNREADABLE).slice(0, ERROR_LENGTH);
}

/** It never throws. */
export function describeThrown(thrown: unknown): Thrown {
  const kind = attempt(() => kindOf(thrown)) ?? 'other';
  if (!attempt(() => types.isNativeError(thrown) || thrown instanceof Error))
    return { kind, text: textOf(() => thrown) };
  const error = thrown as Error;
  const name = textOf(() => error.name);
  // The stack of a permanent error shows only Laneway's own code.
  const stack = kind === 'permanent' ? undefined : attempt(() => inspect(error).slice(0, STACK_LENGTH));
  const afterMs = attempt(() => (error instanceof RetryLater ? error.afterMs : undefined));
  const message =
    attempt(() => typeof error.message === 'string' && messageWithCauses(error)) || textOf(() => error.message);
  return { kind, name, text: `${name}: ${message}`.slice(0, ERROR_LENGTH), stack, afterMs };
}

/** What was thrown if it is an Error, and otherwise an Error that has it as its cause. */
export function asError(thrown: unknown): Error {
  const { name, text } = describeThrown(thrown);
  return name === undefined ? new Error(text, { cause: thrown }) : (thrown as Error);
}

/** The reason, if what was thrown is a handler's refusal. It never throws. */
export function rejectionReason(thrown: unknown): string | undefined {
  return attempt(() => thrown instanceof Rejected) ? textOf(() => (thrown as Rejected).message) : undefined;
}

function kindOf(thrown: unknown): Thrown['kind'] {
  if (thrown instanceof NonRetryableError) return 'permanent';
  if (thrown instanceof Unavailable) return 'unavailable';
  return causesOf(thrown).some((cause) => CONNECTION_FAILED.test(wordsOf(cause))) ? 'connection' : 'other';
}
