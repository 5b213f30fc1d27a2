// The id of a message that a handler sends must be recognised when the handler's command comes again, whatever has been
// deployed meanwhile. So its stem depends on nothing that a deploy can change. Two messages with one stem are copies of
// each other, unless the rest of their ids proves that they are not, in one of two ways:
//
// - An aggregate has forgotten a command's id, and has run it again as a new command. See `Origin`.
// - A handler has forwarded its command to several endpoints, and each has sent the same. See `branchFor`.

import { digest } from './json';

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

/** A branch has a step for each fork on the way: a hash of the fork's endpoints, and then one of the path taken. */
const FORK_LENGTH = 4;
const PATH_LENGTH = 5;
const STEP = /.{9}/g;
/** Sends pass their branch on, so in a chain that does not end the last step stands for all further forks. */
const MOST_STEPS = 8;

/**
 * It is strict at both ends, so that an id which a user has built from such an id is a stem of its own. What `followedId`
 * puts before the id of another context's event is part of the stem.
 */
const SUFFIX = '~sent';
const SENT_ID = /^((?:from~[\w-]{8}~)?[\w-]{43})~(?:([0-9a-z]{1,9})\.([0-9a-z]{1,9}))?~((?:[\w-]{9}){1,8})?~sent$/;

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

export const stepsOf = (branch = ''): string[] => branch.match(STEP) ?? [];

/** The branch on which a command goes on to `to`, where `all` has a hash of each endpoint that its handler has forwarded it to. */
export function branchFor(branch: string | undefined, all: readonly string[], to: string): string | undefined {
  const endpoints = [...new Set(all)].sort();
  if (endpoints.length < 2) return branch;
  const steps = stepsOf(branch);
  const fork = (steps[MOST_STEPS - 1] ?? digest(endpoints.join())).slice(0, FORK_LENGTH);
  return steps.slice(0, MOST_STEPS - 1).join('') + fork + digest(`${branch} ${to}`).slice(0, PATH_LENGTH);
}

/**
 * Whether two branches part at one fork. Where they part at different forks, or one has none, they come of different runs
 * of a handler, and so prove nothing.
 */
export function areSiblings(one: readonly string[], other: readonly string[]): boolean {
  const parting = one.findIndex((step, index) => step !== other[index]);
  return parting >= 0 && one[parting]?.slice(0, FORK_LENGTH) === other[parting]?.slice(0, FORK_LENGTH);
}
