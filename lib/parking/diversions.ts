// A retry can take a forwarded command elsewhere than it was forwarded to: by a redirect, or by its route if its destination is gone.
// That may bring it back to a handler which has forwarded it. Where the forwarders have only passed it on, that does no harm. If they
// have done more, nothing shows whether another run would repeat their work or be a further step, so an operator decides.
import { hasForked } from '../protocol/branch';
import { parseJson } from '../protocol/json';
import type { Message } from '../protocol/message';
import type { Redirect } from '../protocol/parked';
import type { Rules } from '../protocol/routing-table';
import { endpointsFor, hasEndpoint } from '../routing/rules';
import { redirectFor } from './redirects';

export const isDiverted = ({ forwards = 0, forwardTo }: Message, endpoint: string) =>
  forwards > 0 && forwardTo !== endpoint;

/** The aggregates that its forwarders have changed, and the receivers to which they have sent. */
export const workOf = ({ changed = [], sent = [] }: Message) => [...changed, ...sent];

/** A fork counts, since the other branches have gone on. */
export const hasLeftWork = (message: Message) => workOf(message).length > 0 || hasForked(message.hops);

/** A command's route leads to the handler that has had it first, wherever that has been moved since. */
export function isBroughtBack(message: Message, endpoint: string, rules: Rules): boolean {
  if (!isDiverted(message, endpoint)) return false;
  if (message.forwardTo === undefined || message.cameThrough?.includes(endpoint)) return true;
  const routed = endpointsFor(rules, { ...message, forwardTo: undefined }, () => parseJson(message.raw));
  return routed?.includes(endpoint) ?? false;
}

/**
 * Where a router takes a retried command that was forwarded to an endpoint which is gone. Undefined stands for its route. One that has
 * left work is not brought back. It would be parked there and hold its key, and a redirect onward would take new commands past that handler.
 */
export function inPlaceOfGone(
  gone: string,
  message: Message,
  rules: Rules,
  redirects: readonly Redirect[],
): string | undefined {
  const to = message.forwards ? redirectFor(redirects, gone, message.type)?.to : undefined;
  const isUsable = to !== undefined && hasEndpoint(rules, to);
  if (!hasLeftWork(message)) return isUsable ? to : undefined;
  return isUsable && !isBroughtBack(message, to, rules) ? to : gone;
}
