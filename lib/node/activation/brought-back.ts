// A retry can take a forwarded command elsewhere than it was forwarded to: by a redirect, or by its route if its destination is gone.
// That may bring it back to a handler which has forwarded it. One that only passes it on again does no harm. If it would do more,
// nothing shows whether that repeats its earlier work or is a further step, so an operator decides. These functions do no I/O.
import { BROUGHT_BACK } from '../../parking/redirects';
import { AttemptError } from '../../platform/attempt-error';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { forwardStep, hasForked, hopsUpTo } from '../../protocol/branch';
import { forwardedTo } from '../../protocol/effects';
import { parseJson } from '../../protocol/json';
import type { Message } from '../../protocol/message';
import { currentGeneration, type RoutingTable } from '../../protocol/routing-table';
import { endpointsFor } from '../../routing/rules';
import { NonRetryableError } from '../errors';
import type { Outcome } from '../execution/invoke';
import type { Task } from '../retry/retrier';

const isDiverted = ({ forwards = 0, forwardTo }: Message, endpoint: string) => forwards > 0 && forwardTo !== endpoint;
const workOf = ({ changed = [], sent = [] }: Message) => [...new Set([...changed, ...sent])];

/** A command's route leads to the handler that has had it first, wherever that has been moved since. */
function isBroughtBack(message: Message, endpoint: string, table: RoutingTable): boolean {
  if (!isDiverted(message, endpoint)) return false;
  if (message.forwardTo === undefined || message.cameThrough?.includes(endpoint)) return true;
  const { rules } = currentGeneration(table);
  const routed = endpointsFor(rules, { ...message, forwardTo: undefined }, () => parseJson(message.raw));
  return routed?.includes(endpoint) ?? false;
}

/**
 * One branch of a fork cannot go back as if the forwards had not been made, since its siblings have gone on. And an aggregate that has had
 * a sibling would take it for a repeat, so this comes before the search for its id. Throws AttemptError.
 */
export function refuseBranchBroughtBack(task: Task, endpoint: string, table: RoutingTable): void {
  const { message, isDiscarded } = task;
  if (isDiscarded || !hasForked(message.hops) || !isBroughtBack(message, endpoint, table)) return;
  ask(task, endpoint, ', which an aggregate does only for the first branch of the fork that comes to it');
}

/** The message as this endpoint is to handle it, and to pass it on. */
export function retraced(task: Pick<Task, 'message' | 'record'>, endpoint: string, table: RoutingTable): Message {
  const { message } = task;
  if (!isBroughtBack(message, endpoint, table)) return message;
  const back = { ...message, doneBefore: workOf(message), sinceFork: undefined };
  const { cameThrough = [], hops = '' } = message;
  // A further step counts as a forward to here, or what it sends would be taken for copies of what the first has sent.
  if (hasBeenAsked(task, endpoint)) return { ...back, hops: hops + forwardStep([], endpoint) };
  // It goes on as it did from here the first time. The forwards since then would make its branches seem to be others.
  const isFirst = cameThrough[0] === endpoint || !cameThrough.includes(endpoint);
  return { ...back, hops: isFirst ? undefined : (hopsUpTo(hops, endpoint) ?? hops) };
}

/** An operator who retries it at the same endpoint has said that it is a further step. */
function hasBeenAsked({ record }: Pick<Task, 'record'>, endpoint: string): boolean {
  const question = `${BROUGHT_BACK}: ${questionAt(endpoint)}`;
  return record?.value.history.some(({ error }) => error.startsWith(question)) ?? false;
}

const questionAt = (endpoint: string) => `after a retry, "${endpoint}" may repeat what was done as it was forwarded`;

/** What a handler has started from. */
export interface Start {
  readonly endpoint: string;
  readonly state: string | undefined;
  readonly book: Bookkeeping;
}

/** Follows a handler's call, of a message that is `retraced`. Throws AttemptError. */
export function refuseRepeatedWork(task: Pick<Task, 'message' | 'record'>, start: Start, outcome: Outcome): void {
  if (task.message.forwards && mayRepeatWork(task.message, start, outcome)) ask(task, start.endpoint);
}

function ask(task: Pick<Task, 'record'>, endpoint: string, caveat = ''): void {
  if (hasBeenAsked(task, endpoint)) return;
  const wayOut = 'redirect it to the endpoint that is to have it next, or retry it if this handler is to run in full';
  throw new AttemptError(new NonRetryableError(BROUGHT_BACK, `${questionAt(endpoint)}; ${wayOut}${caveat}`));
}

function mayRepeatWork(message: Message, { endpoint, state, book }: Start, outcome: Outcome): boolean {
  if (outcome.kind === 'failed') return false;
  const isHandled = outcome.kind === 'handled';
  const passesOn = isHandled && forwardedTo(outcome.effects).length > 0;
  // One that finishes the command stands in for its destination. Any other may be a forwarder under another endpoint's name.
  const mayBeForwarder = isDiverted(message, endpoint) && (passesOn || !isHandled);
  const done = mayBeForwarder ? workOf(message) : (message.doneBefore ?? []);
  const sentTo = isHandled ? (outcome.sentTo ?? []) : [];
  if (sentTo.some((receiver) => done.includes(receiver))) return true;
  if (![book.name, ...(book.imported?.names ?? [])].some((name) => name && done.includes(name))) return false;
  // A handler that finds its own change in the state may well reject the command, or drop it.
  return !passesOn || outcome.state !== state || outcome.timers.size > 0 || sentTo.length > 0;
}
