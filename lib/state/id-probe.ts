// What a message is looked for by in an aggregate's log of ids.
import type { Bookkeeping } from '../protocol/bookkeeping';
import {
  descentOf,
  lineageOf,
  otherDescentsOf,
  ownStepOf,
  scopeOf,
  type Origin,
  type Subscribed,
} from '../protocol/id-lineage';
import { ID_ENTRY_LENGTH } from '../protocol/id-notes';
import { digest } from '../protocol/json';
import type { Message } from '../protocol/message';
import { hasCurrentProtocol } from '../protocol/version';

/** If two bodies agree by chance, it takes a deploy between two copies to do any harm. */
const BODY_HASH_LENGTH = 4;

/** One way in which a copy of a message may be remembered. */
export interface Identity {
  readonly hash: string;
  readonly branch: string;
  /** It is of the message's `unshiftedStem`, under which `kinshipAt` says whose sends it may stand for. */
  readonly isUnshifted?: boolean;
}

export interface Probe {
  /** The message is remembered by the first, and by an unshifted one. The others are for copies under the other protocol. */
  readonly identities: readonly [Identity, ...Identity[]];
  readonly origin?: Origin;
  /** When the command that began its chain was sent, if it is not that command itself. */
  readonly originAt?: number;
  /** How often this aggregate has forwarded the message on its way here. */
  readonly passes: number;
  /** For what a handler sent: its `senders`, and a hash of its body. */
  readonly senders?: string;
  readonly body?: string;
}

/** A command has no scope. That of an event is its type, or under protocol 1, which has no branches, its subscription. */
export const idHash = (stem: string, scope = ''): string => digest(`${scope} ${stem}`).slice(0, ID_ENTRY_LENGTH);

type Probed = Subscribed &
  Pick<Message, 'id' | 'type' | 'branch' | 'formerIds' | 'laterId' | 'causeSentAt' | 'forwards' | 'via'> &
  Partial<Pick<Message, 'senders' | 'unshiftedStem' | 'raw' | 'sentAt'>>;

export function probeFor(message: Probed, { name, imported }: Bookkeeping): Probe {
  const { id, subscription, forwards = 0, via = [], senders, unshiftedStem, raw = '' } = message;
  const lineage = lineageOf(id);
  const [{ origin }, { stem, branch }] = [lineage, descentOf(message, lineage)];
  const step = ownStepOf(message);
  const scope = scopeOf(message);
  const identitiesOf = (text: string, legs: string): [Identity, ...Identity[]] => {
    const current = { hash: idHash(text, scope), branch: legs + step };
    if (subscription === undefined) return [current];
    const first = { hash: idHash(text, subscription), branch: legs };
    return hasCurrentProtocol(message) ? [current, first] : [first, current];
  };
  const identities = identitiesOf(stem, branch);
  for (const other of otherDescentsOf(message, branch)) identities.push(...identitiesOf(other.stem, other.branch));
  if (unshiftedStem) identities.push({ ...identitiesOf(unshiftedStem, branch)[0], isUnshifted: true });
  // A forward that has left no name counts as this aggregate's, so that a second pass is never taken for a copy. So does one that
  // the source of its bookkeeping has made of a command from before the export.
  const inherited = imported && (message.sentAt ?? 0) <= (imported.sentAt ?? 0) ? imported.names : [];
  const isOwn = (one: string) => one === name || inherited.includes(one);
  const passes = forwards - via.filter((one) => !isOwn(one)).length;
  const body = senders && digest(raw).slice(0, BODY_HASH_LENGTH);
  return { identities, origin, originAt: origin?.sentAt ?? message.causeSentAt, passes, senders, body };
}
