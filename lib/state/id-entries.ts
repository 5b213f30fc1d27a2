// How the id of one command is written in an aggregate's log, and how a later copy is matched with it. Entries are of one
// length and stand back to back. A command's entry may be followed by notes, which are entries with other last characters.

import type { Bookkeeping } from '../protocol/bookkeeping';
import { digest } from '../protocol/json';
import type { Arrival, Message } from '../protocol/message';
import { hasCurrentProtocol } from '../protocol/version';
import { areSiblings, formatMs, lineageOf, parseMs, stepsOf, type Lineage } from '../protocol/id-lineage';

/** Characters of base64. The first ten, 60 bits, identify the command. */
export const ID_ENTRY_LENGTH = 11;
const IDENTITY_LENGTH = 10;
/** Stands for the last character where the handler rejected the command. */
const REJECTED = '!';
/** Or where the handler forwarded it, one of these, by how often this aggregate had forwarded it before. */
const FORWARDED = '#$%&()*+';

/** A note has this much text, then its command's bucket, so that the two stay together in the archive, then its kind. */
const NOTE_LENGTH = 9;
const NOTES = { originAt: ':', branch: ';', forwardedTo: '>', sent: '=', sentAt: '<', cameBy: '?' };
/**
 * An alias is the hash that a rival's copy of the command has, with this for its last character, and notes of its own. Only that copy matches it. Any other
 * subscriber has the same rival, and must still apply its own.
 */
const ALIAS = '^';
const NOTE_KINDS = Object.values(NOTES).join('') + ALIAS;

export type Ending = 'handled' | 'rejected' | 'forwarded';

/** What is remembered of a command. The lists are of short hashes, and are empty unless it was forwarded. */
export interface Remembered {
  readonly ending: Ending;
  readonly forwardedTo: readonly string[];
  /** The `sent` of the message as it was forwarded. */
  readonly sent: readonly string[];
  /** When the entry queue accepted a command that was forwarded. */
  readonly sentAt?: number;
  /** When the command that began its chain was sent, if it is not that command itself. */
  readonly originAt?: number;
  /** The `branch` that such a command came by. */
  readonly branch?: string;
}

/** What a message is looked for by, in one aggregate's log. */
export interface Probe extends Lineage {
  readonly hash: string;
  /** Those of its `rivalIds`, and those by which its `rivals` would remember it. */
  readonly rivalHashes?: readonly string[];
  /** The same, and those of its `formerIds`. */
  readonly formerHashes?: readonly string[];
  /** How often this aggregate has forwarded the message on its way here. */
  readonly passes: number;
}

/** A hash that fits in a note. */
export const shortHash = (text: string) => digest(text).slice(0, NOTE_LENGTH);

/**
 * What a message is remembered by. An event's hash includes its subscription, because every subscriber gets it under
 * the same id, and subscribers that share an aggregate must each apply it.
 */
export function idHash(
  { id, event, subscription }: Pick<Message, 'id' | 'event' | 'subscription'>,
  endpoint: string,
): string {
  return digest(event ? `${subscription ?? endpoint} ${id}` : ` ${id}`).slice(0, ID_ENTRY_LENGTH);
}

export function probeFor(
  message: Pick<Message, 'id' | 'formerIds' | 'rivalIds' | 'event' | 'subscription' | 'rivals' | 'forwards' | 'via'>,
  endpoint: string,
  { name }: Bookkeeping,
): Probe {
  const { id, formerIds, rivalIds, event, subscription, rivals, forwards = 0, via } = message;
  const { stem, origin, branch } = lineageOf(id);
  // A forward that has left no name counts as this aggregate's, so that a second pass is never taken for a copy.
  const passes = forwards - (via?.filter((other) => other !== name).length ?? 0);
  const hashOf = (text: string) => idHash({ id: text, event, subscription }, endpoint);
  const asRival = (rival: string) =>
    [stem, ...(rivalIds ?? [])].map((text) =>
      idHash({ id: text, event: rival ? true : undefined, subscription: rival }, endpoint),
    );
  const rivalHashes = (rivalIds ?? rivals) && [...(rivalIds ?? []).map(hashOf), ...(rivals ?? []).flatMap(asRival)];
  const formerHashes = formerIds ? [...formerIds.map(hashOf), ...(rivalHashes ?? [])] : rivalHashes;
  return { stem, origin, branch, passes, hash: hashOf(stem), rivalHashes, formerHashes };
}

/** The entry of a command that has just run, with its notes. */
export function idEntries(message: Message, probe: Probe, { ending, forwardedTo, sent }: Remembered): string {
  const { hash, origin, branch, passes } = probe;
  const mark = ending === 'rejected' ? REJECTED : FORWARDED.charAt(passes);
  // A node of the first release would count notes among the few ids that it keeps.
  const isCurrent = hasCurrentProtocol(message);
  const originAt = origin?.sentAt ?? (isCurrent ? message.causeSentAt : undefined);
  const lineage = (of: string) =>
    notesOf(of, NOTES.originAt, originAt === undefined ? [] : [formatMs(originAt)]) +
    notesOf(of, NOTES.branch, stepsOf(branch));
  let entries = (ending === 'handled' ? hash : hash.slice(0, IDENTITY_LENGTH) + mark) + lineage(hash);
  if (ending === 'forwarded') {
    entries += notesOf(hash, NOTES.sentAt, isCurrent ? [formatMs(message.sentAt)] : []);
    entries += notesOf(hash, NOTES.forwardedTo, forwardedTo) + notesOf(hash, NOTES.sent, sent);
    entries += notesOf(hash, NOTES.cameBy, stepsOf(message.branch));
  }
  for (const rival of (isCurrent && probe.rivalHashes) || [])
    entries += rival.slice(0, IDENTITY_LENGTH) + ALIAS + lineage(rival);
  return entries;
}

/** The bookkeeping with the ids of commands that its aggregate has not run, so that no copy of one does. */
export function withRemembered(
  book: Bookkeeping,
  commands: readonly (Pick<Arrival, 'message' | 'endpoint'> & { readonly remembered: Remembered })[],
): Bookkeeping {
  let { ids, sentAt } = book;
  for (const { message, endpoint, remembered } of commands) {
    const probe = probeFor(message, endpoint, book);
    if (!findId(ids, probe)) ids += idEntries(message, probe, remembered);
    sentAt = Math.max(sentAt ?? 0, message.sentAt);
  }
  return { ...book, ids, sentAt };
}

function notesOf(hash: string, kind: string, texts: readonly string[]): string {
  return texts.map((text) => text.padStart(NOTE_LENGTH, '0') + bucketOf(hash) + kind).join('');
}

/** Searching goes by a hash's first character, so the bucket is chosen by another. */
export const bucketOf = (hash: string) => hash.charAt(IDENTITY_LENGTH - 1);

const markAt = (ids: string, at: number) => ids.charAt(at + IDENTITY_LENGTH);
const isNoteAt = (ids: string, at: number) => at < ids.length && NOTE_KINDS.includes(markAt(ids, at));

/** How many commands these entries are for. */
export function countIds(ids: string): number {
  let count = 0;
  for (let at = 0; at < ids.length; at += ID_ENTRY_LENGTH) if (!isNoteAt(ids, at)) count++;
  return count;
}

/** The entries of all but the last `count` commands. */
export function withoutLatest(ids: string, count: number): string {
  let end = ids.length;
  for (let left = count; left > 0 && end > 0;) if (!isNoteAt(ids, (end -= ID_ENTRY_LENGTH))) left--;
  return ids.slice(0, end);
}

/**
 * The latest copy of a message that is among `ids`. A forwarded command has yet to be applied, perhaps to this very
 * state, so having been forwarded counts only against a copy that has passed through here just as often.
 */
export function findId(ids: string, probe: Probe): Remembered | undefined {
  let found = findHash(ids, probe.hash, probe);
  for (const hash of probe.formerHashes ?? []) found ??= findHash(ids, hash, probe);
  return found;
}

function findHash(ids: string, hash: string, probe: Probe): Remembered | undefined {
  const identity = hash.slice(0, IDENTITY_LENGTH);
  let found: Remembered | undefined;
  for (let at = ids.indexOf(identity); at >= 0; at = ids.indexOf(identity, at + 1)) {
    if (at % ID_ENTRY_LENGTH !== 0) continue;
    const mark = markAt(ids, at);
    if (mark === ALIAS && hash !== probe.hash) continue;
    const ending = FORWARDED.includes(mark) ? 'forwarded' : mark === REJECTED ? 'rejected' : 'handled';
    if (ending === 'forwarded' && FORWARDED.indexOf(mark) !== probe.passes) continue;
    const notes = (kind: string) => notesAfter(ids, at, kind);
    const { origin, branch } = probe;
    if (origin && notes(NOTES.originAt).some((ms) => Math.abs(parseMs(ms) - origin.sentAt) >= origin.spanMs)) continue;
    if (branch && areSiblings(stepsOf(branch), notes(NOTES.branch))) continue;
    const [sentAt] = notes(NOTES.sentAt).map(parseMs);
    const [originAt] = notes(NOTES.originAt).map(parseMs);
    const way = { sentAt, originAt, branch: notes(NOTES.cameBy).join('') || undefined };
    found = { ending, forwardedTo: notes(NOTES.forwardedTo), sent: notes(NOTES.sent), ...way };
  }
  return found;
}

function notesAfter(ids: string, entryAt: number, kind: string): string[] {
  const texts: string[] = [];
  for (let at = entryAt + ID_ENTRY_LENGTH; isNoteAt(ids, at) && markAt(ids, at) !== ALIAS; at += ID_ENTRY_LENGTH) {
    if (markAt(ids, at) === kind) texts.push(ids.slice(at, at + NOTE_LENGTH));
  }
  return texts;
}
