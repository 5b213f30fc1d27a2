// A node's side of lib/parking/diversions.ts: it asks an operator before forwarders' work can be done again. These functions do no I/O.
import { hasLeftWork, isBroughtBack, isDiverted, workOf } from '../../parking/diversions';
import { AttemptError } from '../../platform/attempt-error';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { forwardStep, hasForked, hopsUpTo } from '../../protocol/branch';
import { forwardedTo } from '../../protocol/effects';
import type { Message } from '../../protocol/message';
import { currentGeneration, type RoutingTable } from '../../protocol/routing-table';
import { NonRetryableError } from '../errors';
import type { Outcome } from '../execution/invoke';
import type { Task } from '../retry/retrier';

const BROUGHT_BACK = 'BroughtBack';

const isBackAt = ({ message }: Task, endpoint: string, table: RoutingTable) =>
  isDiverted(message, endpoint) && isBroughtBack(message, endpoint, currentGeneration(table).rules);

/**
 * It is asked about at once, so that it stays in its chain, whose other commands are bound for the same endpoint. That comes before
 * the search for its id too, or an aggregate that has had another branch of its fork would take it for a repeat. Throws AttemptError.
 */
export function refuseBroughtBack(task: Task, endpoint: string, table: RoutingTable): void {
  if (isBackAt(task, endpoint, table) && hasLeftWork(task.message) && !task.isDiscarded) ask(task, endpoint);
}

/** The message as this endpoint is to handle it, and to pass it on. */
export function retraced(task: Task, endpoint: string, table: RoutingTable): Message {
  const { message } = task;
  if (!isBackAt(task, endpoint, table)) return message;
  const { cameThrough = [], hops = '' } = message;
  // A further step counts as a forward to here, or what it sends would be taken for copies of what the first has sent.
  if (hasBeenAsked(task, endpoint)) return { ...message, hops: hops + forwardStep([], endpoint), sinceFork: undefined };
  // It goes on as it did from here the first time. The forwards since then would make its branches seem to be others.
  const isFirst = cameThrough[0] === endpoint || !cameThrough.includes(endpoint);
  return { ...message, hops: isFirst ? undefined : (hopsUpTo(hops, endpoint) ?? hops) };
}

/** What a handler has started from. */
export interface Start {
  readonly endpoint: string;
  readonly state: string | undefined;
  readonly book: Bookkeeping;
}

/**
 * Follows a handler's call. It may be a forwarder under another endpoint's name, which only its work shows, or a gateway that leads
 * back to one. Throws AttemptError.
 */
export function refuseRepeatedWork(task: Task, start: Start, outcome: Outcome): void {
  const { message } = task;
  if (!isDiverted(message, start.endpoint) || !hasLeftWork(message)) return;
  const leadsBack =
    outcome.kind === 'handled' && forwardedTo(outcome.effects).some((to) => message.cameThrough?.includes(to));
  if (leadsBack || repeatsWork(workOf(message), start, outcome)) ask(task, start.endpoint);
}

function repeatsWork(done: readonly string[], { state, book }: Start, outcome: Outcome): boolean {
  if (outcome.kind === 'failed') return false;
  const hasChangedThis = [book.name, ...(book.imported?.names ?? [])].some((name) => name && done.includes(name));
  // A handler that finds its own change in the state may well reject the command.
  if (outcome.kind !== 'handled') return hasChangedThis;
  // One that finishes the command stands in for its destination.
  if (forwardedTo(outcome.effects).length === 0) return false;
  const { sentTo = [], timers } = outcome;
  const doesMore = outcome.state !== state || timers.size > 0 || sentTo.length > 0;
  return sentTo.some((receiver) => done.includes(receiver)) || (hasChangedThis && doesMore);
}

function ask(task: Task, endpoint: string): void {
  if (hasBeenAsked(task, endpoint)) return;
  const onward = 'redirect it to the endpoint that is to have it next';
  const again = 'retry it if this handler, and those that it forwards to, are to run again in full';
  const caveat = hasForked(task.message.hops) ? ', which an aggregate does only for the first branch that comes' : '';
  throw new AttemptError(
    new NonRetryableError(BROUGHT_BACK, `${questionAt(endpoint)}; ${onward}, or ${again}${caveat}`),
  );
}

/** An operator who retries it at the same endpoint has said that it is a further step. One who has had it run elsewhere since has not. */
function hasBeenAsked({ record }: Task, endpoint: string): boolean {
  const question = `${BROUGHT_BACK}: ${questionAt(endpoint)}`;
  const last = record?.value.history.findLast(
    (attempt) => attempt.endpoint !== endpoint || attempt.error.startsWith(question),
  );
  return last?.error.startsWith(question) ?? false;
}

const questionAt = (endpoint: string) => `after a retry, "${endpoint}" may repeat what was done as it was forwarded`;
