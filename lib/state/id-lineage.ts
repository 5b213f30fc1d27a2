// The id of a message that a handler sends must be recognised when the handler's command comes again, whatever has been
// deployed meanwhile. So its stem depends on nothing that a deploy can change. Two messages with one stem are copies of
// each other, unless the rest of their ids proves that they are not, in one of two ways:
//
// - An aggregate has forgotten a command's id, and has run it again as a new command. See `Origin`.
// - A handler has forwarded its command to several endpoints, and each has sent the same. See `branchFor`.

import { digest } from '../protocol/json';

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
  readonly branch?: string;
}

const FORK_LENGTH = 4;
const PATH_LENGTH = 5;

/** It is strict at both ends, so that an id which a user has built from such an id is a stem of its own. */
const SUFFIX = '~sent';
const SENT_ID = /^([\w-]{43})~(?:([0-9a-z]{1,9})\.([0-9a-z]{1,9}))?~([\w-]{9})?~sent$/;

export function formatLineage({ stem, origin, branch = '' }: Lineage): string {
  if (!origin && !branch) return stem;
  return `${stem}~${origin ? `${formatMs(origin.sentAt)}.${formatMs(origin.spanMs)}` : ''}~${branch}${SUFFIX}`;
}

/** Any other id is all stem. */
export function lineageOf(id: string): Lineage {
  const [, stem, sentAt, spanMs, branch] = (id.endsWith(SUFFIX) && SENT_ID.exec(id)) || [];
  if (!stem) return { stem: id };
  return { stem, origin: sentAt && spanMs ? { sentAt: parseMs(sentAt), spanMs: parseMs(spanMs) } : undefined, branch };
}

/** At most nine characters, whatever number a sender has put in its message. */
export const formatMs = (ms: number) => Math.round(Math.abs(ms)).toString(36).slice(-9);
export const parseMs = (text: string) => parseInt(text, 36);

/**
 * The branch on which a command goes on to `to`, one of all the endpoints that its handler has forwarded it to. A branch
 * names the first fork on the command's way, and the path from there.
 */
export function branchFor(branch: string | undefined, all: readonly string[], to: string): string | undefined {
  const endpoints = [...new Set(all)].sort();
  if (endpoints.length < 2) return branch;
  return (branch ?? digest(endpoints.join())).slice(0, FORK_LENGTH) + digest(`${branch} ${to}`).slice(0, PATH_LENGTH);
}

/** Branches of different forks come of different runs of the handler, so they prove nothing. */
export function areSiblings(one: string, other: string): boolean {
  return one !== other && one.startsWith(other.slice(0, FORK_LENGTH));
}
