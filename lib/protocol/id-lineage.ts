// The id of a message that a handler sends must be recognised when the handler's command comes again, whatever has been
// deployed meanwhile. So its stem depends on nothing that a deploy can change. Two messages with one stem are copies of
// each other, unless the rest of their ids proves that they are not, in one of two ways:
//
// - An aggregate has forgotten a command's id, and has run it again as a new command. See `Origin`.
// - An event or a command has gone to several endpoints, and each has sent the same. See branch.ts, and a message's `branch`.
import { branchWith, CHOICES_PATTERN, lastLegs, subscriptionStep } from './branch';
import type { Message } from './message';
import { hasCurrentProtocol } from './version';

/** Set by the first handler with an aggregate in a chain of sends, and passed on by the later ones. */
export interface Origin {
  /** When the chain's first command was sent, by SQS's clock. */
  readonly sentAt: number;
  /** The aggregate would have recognised a copy of that command which was sent less than this long before it. */
  readonly spanMs: number;
}

export interface Lineage {
  readonly stem: string;
  readonly origin?: Origin;
  /** See `choicesOf`. */
  readonly choices: string;
}

/**
 * It is strict at both ends, so that an id which a user has built from such an id is a stem of its own. What `followedId`
 * puts before the id of another context's event is part of the stem.
 */
const SUFFIX = '~sent';
const SENT_ID = new RegExp(
  `^((?:from~[\\w-]{8}~)?[\\w-]{43})~(?:([0-9a-z]{1,9})\\.([0-9a-z]{1,9}))?~(${CHOICES_PATTERN}\\.)?${SUFFIX}$`,
);

export function formatLineage({ stem, origin, choices }: Lineage): string {
  if (!origin && !choices) return stem;
  return `${stem}~${origin ? `${formatMs(origin.sentAt)}.${formatMs(origin.spanMs)}` : ''}~${choices}${SUFFIX}`;
}

/** Any other id is all stem. */
export function lineageOf(id: string): Lineage {
  const [, stem, sentAt, spanMs, choices = ''] = (id.endsWith(SUFFIX) && SENT_ID.exec(id)) || [];
  if (!stem) return { stem: id, choices };
  return { stem, origin: sentAt && spanMs ? { sentAt: parseMs(sentAt), spanMs: parseMs(spanMs) } : undefined, choices };
}

/** At most nine characters, whatever number a sender has put in its message. */
export const formatMs = (ms: number) => Math.round(Math.abs(ms)).toString(36).slice(-9);
export const parseMs = (text: string) => parseInt(text, 36);

export type Subscribed = Pick<Message, 'subscription' | 'isDirect' | 'alongside' | 'protocol'>;

/** The step that an event's subscription adds to its branch. A command has none. */
export function ownStepOf(message: Subscribed): string {
  const { subscription, isDirect = false, alongside = '' } = message;
  if (subscription === undefined) return '';
  // A router or a node of the first release does not say who else has been given a copy.
  return subscriptionStep(subscription, isDirect, hasCurrentProtocol(message) ? alongside : undefined);
}

/**
 * A publisher may give one id to events of several types, and to a command. So whatever is named after an id has this in its name too. An
 * event that was sent straight to the entry queue has none, since other rules would make a command of it.
 */
export function scopeOf({ subscription, isDirect, type }: Subscribed & Pick<Message, 'type'>): string {
  return subscription === undefined || isDirect ? '' : `@${type}`;
}

/** A stem, and the legs of the messages that have led to it. */
export interface Descent {
  readonly stem: string;
  readonly branch: string;
}

export function descentOf({ id, branch }: Pick<Message, 'id' | 'branch'>, { stem, choices } = lineageOf(id)): Descent {
  return { stem, branch: branch ?? branchWith(choices) };
}

/** Those that the message's copies have under the other protocol, given its own `branch`. */
export function otherDescentsOf(message: Pick<Message, 'formerIds' | 'laterId'>, branch: string): Descent[] {
  const { formerIds = [], laterId } = message;
  // The branch of an earlier copy begins with the first message that was routed under protocol 2.
  const former = formerIds.map((stem, sends) => ({ stem, branch: lastLegs(branch, sends + 1) }));
  return laterId ? [...former, descentOf({ id: laterId })] : former;
}
