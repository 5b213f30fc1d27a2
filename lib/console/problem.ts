import { wordRefusal, type Refusal } from '../admin';
import { isDenied } from '../platform/denied';
import { InvalidMessage } from '../protocol/outgoing';
import { toSentence } from '../routing/refusals';

export const HTTP_STATUS = {
  invalid: 400,
  token: 401,
  foreign: 403,
  'read-only': 403,
  /** AWS has refused the operator's credentials. */
  denied: 403,
  'not-found': 404,
  method: 405,
  /** The admin API has refused the operation. */
  refused: 409,
  'too-large': 413,
  busy: 429,
  failed: 502,
} as const;

/** Why a request was not served, as the page gets it. */
export interface Problem {
  readonly kind: keyof typeof HTTP_STATUS;
  readonly message: string;
  readonly code?: Refusal['code'];
}

export class ConsoleError extends Error {
  constructor(
    readonly kind: Problem['kind'],
    message: string,
  ) {
    super(message);
  }
}

export function problemOf(error: unknown, explain: (error: unknown) => string): Problem {
  if (error instanceof ConsoleError) return { kind: error.kind, message: error.message };
  if (error instanceof InvalidMessage) return { kind: 'invalid', message: error.message };
  return { kind: isDenied(error) ? 'denied' : 'failed', message: explain(error) };
}

export function refusalProblem(refusal: Refusal): Problem {
  return { kind: 'refused', code: refusal.code, message: toSentence(wordRefusal(refusal)) };
}
