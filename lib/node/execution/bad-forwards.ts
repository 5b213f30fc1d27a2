// The forwards that a node refuses. The checks throw NonRetryableError.
import { suggest } from '../../config/suggest';
import { sinceForkAfter } from '../../protocol/effects';
import { LIMITS } from '../../protocol/limits';
import type { Message } from '../../protocol/message';
import { NonRetryableError } from '../errors';

/** `known` has the endpoints of the context. */
export function checkForward(message: Message, from: string, to: string, known: readonly string[]): void {
  if (!known.includes(to)) refuse(`cannot forward to "${to}", which is not an endpoint; ${suggest(to, known)}`);
  if ((message.forwards ?? 0) >= LIMITS.forwards)
    refuse(`it has been forwarded ${LIMITS.forwards} times; look for handlers that forward in a circle`);
  if (sinceForkAfter(message, from)?.includes(to))
    refuse(
      `cannot forward to "${to}", which has had it since it was forked; for another round, ctx.send a new command`,
    );
}

/** An aggregate passes a second copy on without calling its handler, so a circle that it closes shows only at the next endpoint. */
export const hasClosedCircle = ({ sinceFork = [], forwardTo }: Message, endpoint: string): boolean =>
  forwardTo === endpoint && sinceFork.includes(endpoint);

export function checkArrival(message: Message, endpoint: string): void {
  if (hasClosedCircle(message, endpoint))
    refuse(
      `"${endpoint}" has handled it since it was forked, and "${message.sinceFork?.at(-1)}" has forwarded it back; ` +
        'discard it, and for another round, ctx.send a new command',
    );
}

function refuse(why: string): never {
  throw new NonRetryableError('BadForward', why);
}
