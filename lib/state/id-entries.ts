// How the id of one command is written in an aggregate's log, and read again. lib/protocol/id-notes.ts has the layout.
import type { Bookkeeping } from '../protocol/bookkeeping';
import { formatMs, parseMs } from '../protocol/id-lineage';
import { bucketOf, ID_ENTRY_LENGTH, IDENTITY_LENGTH, isNoteAt, markAt, NOTE_LENGTH, NOTES } from '../protocol/id-notes';
import { digest } from '../protocol/json';
import type { Message } from '../protocol/message';
import { kinshipAt, SENDERS_LENGTH } from '../protocol/senders';
import { hasCurrentProtocol } from '../protocol/version';
import { hasComeSameWay, type Remembered, type Sighting } from './id-copies';
import { probeFor, type Identity, type Probe } from './id-probe';

/** Stands for the last character where the handler rejected the command. */
const REJECTED = '!';
/** Or where the handler forwarded it, one of these, by how often this aggregate had forwarded it before. */
const FORWARDED = '#$%&()*+';

/** A hash that fits in a note. */
export const shortHash = (text: string) => digest(text).slice(0, NOTE_LENGTH);

/** The entries of a command that has just run, or has been found to be a copy. */
export function idEntries(message: Message, probe: Probe, remembered: Remembered): string {
  const [own] = probe.identities;
  const unshifted = probe.identities.find(({ isUnshifted }) => isUnshifted);
  const entry = entryOf(message, probe, own, remembered);
  if (!unshifted) return entry;
  const claims = remembered.claims ?? runOf(own.hash, own.branch, probe.senders);
  const { sentAt, hops } = remembered.claims ? remembered : message;
  return entry + entryOf(message, probe, unshifted, { ...remembered, sentAt, hops, claims });
}

/** One entry, with its notes. */
function entryOf(message: Message, probe: Probe, identity: Identity, remembered: Remembered): string {
  const { origin, originAt, passes, senders, body } = probe;
  const { hash, branch, isUnshifted } = identity;
  const { ending, forwardedTo, sent, claims } = remembered;
  const { sentAt = message.sentAt, hops } = claims ? remembered : message;
  const notes = (kind: string, texts: readonly string[]) =>
    texts.map((text) => text.padStart(NOTE_LENGTH, '0') + bucketOf(hash) + kind).join('');
  // A node of the first release would count notes among the few ids that it keeps.
  const isCurrent = hasCurrentProtocol(message);
  const mark = ending === 'rejected' ? REJECTED : FORWARDED.charAt(passes);
  let entries = ending === 'handled' ? hash : hash.slice(0, IDENTITY_LENGTH) + mark;
  if (originAt !== undefined && (isCurrent || origin)) entries += notes(NOTES.originAt, [formatMs(originAt)]);
  if (senders) entries += notes(isUnshifted ? NOTES.unshiftedSenders : NOTES.senders, [senders + body]);
  if (branch) entries += notes(NOTES.branch, inPieces(branch));
  if (claims) entries += notes(NOTES.claims, [claims]);
  if (ending !== 'forwarded') return entries;
  if (isCurrent) entries += notes(NOTES.sentAt, [formatMs(sentAt)]);
  return entries + notes(NOTES.forwardedTo, forwardedTo) + notes(NOTES.sent, sent) + notes(NOTES.hops, inPieces(hops));
}

const runOf = (hash: string, branch: string, senders = '') => shortHash(hash + branch + senders);

/** No branch has this in it. */
const FILLER = ' ';
const PIECE = new RegExp(`.{1,${NOTE_LENGTH}}`, 'g');
const inPieces = (text = '') => (text.match(PIECE) ?? []).map((piece) => piece.padEnd(NOTE_LENGTH, FILLER));
const joined = (pieces: readonly string[]) => pieces.join('').trimEnd();

export interface EndedCommand {
  readonly message: Message;
  readonly remembered: Remembered;
}

/** The bookkeeping with the ids of commands that its aggregate has not run, so that no copy of one does. */
export function withRemembered(book: Bookkeeping, commands: readonly EndedCommand[]): Bookkeeping {
  let { ids, sentAt } = book;
  for (const { message, remembered } of commands) {
    const probe = probeFor(message, book);
    if (!sightingsIn(ids, probe).some(hasComeSameWay)) ids += idEntries(message, probe, remembered);
    sentAt = Math.max(sentAt ?? 0, message.sentAt);
  }
  return { ...book, ids, sentAt };
}

/** What an entry adds to the count of commands. One with a claim is for a run that another entry stands for, and takes no place in a window. */
const weightAt = (ids: string, at: number) => (markAt(ids, at) === NOTES.claims ? -1 : isNoteAt(ids, at) ? 0 : 1);

/** How many commands these entries are for. */
export function countIds(ids: string): number {
  let count = 0;
  for (let at = 0; at < ids.length; at += ID_ENTRY_LENGTH) count += weightAt(ids, at);
  return count;
}

/** The entries of all but the last `count` commands. */
export function withoutLatest(ids: string, count: number): string {
  let end = ids.length;
  for (let left = count; left > 0 && end > 0;) left -= weightAt(ids, (end -= ID_ENTRY_LENGTH));
  return ids.slice(0, end);
}

/** The entries among `ids` that may be of a copy of a message. Under each of its identities, the oldest is first. */
export function sightingsIn(ids: string, probe: Probe): Sighting[] {
  const sightings: Sighting[] = [];
  for (const identity of probe.identities) {
    const start = identity.hash.slice(0, IDENTITY_LENGTH);
    for (let at = ids.indexOf(start); at >= 0; at = ids.indexOf(start, at + 1)) {
      const sighting = at % ID_ENTRY_LENGTH === 0 && sightingAt(ids, at, identity, probe);
      if (sighting) sightings.push(sighting);
    }
  }
  return sightings;
}

/**
 * A forwarded command has yet to be applied, perhaps to this very state, so having been forwarded counts only against a copy that has
 * passed through here just as often.
 */
function sightingAt(ids: string, at: number, sought: Identity, probe: Probe): Sighting | undefined {
  const { origin } = probe;
  const mark = markAt(ids, at);
  const ending = FORWARDED.includes(mark) ? 'forwarded' : mark === REJECTED ? 'rejected' : 'handled';
  const notes = (kind: string) => notesAfter(ids, at, kind);
  if (ending === 'forwarded' && FORWARDED.indexOf(mark) !== probe.passes) return undefined;
  const [originAt] = notes(NOTES.originAt).map(parseMs);
  if (origin && originAt !== undefined && Math.abs(originAt - origin.sentAt) >= origin.spanMs) return undefined;
  const [sentAt] = notes(NOTES.sentAt).map(parseMs);
  const hops = joined(notes(NOTES.hops)) || undefined;
  const [claimed] = notes(NOTES.claims);
  const branch = joined(notes(NOTES.branch));
  const [unshifted] = notes(NOTES.unshiftedSenders);
  const [sending = unshifted] = notes(NOTES.senders);
  const senders = sending?.slice(0, SENDERS_LENGTH);
  const kinship = kinshipAt(
    { senders, branch, isUnshifted: unshifted !== undefined },
    { ...sought, senders: probe.senders },
  );
  if (!kinship || (kinship === 'forwarder' && claimed === undefined)) return undefined;
  return {
    remembered: { ending, forwardedTo: notes(NOTES.forwardedTo), sent: notes(NOTES.sent), sentAt, originAt, hops },
    run: claimed ?? runOf(sought.hash, branch, senders),
    isClaim: claimed !== undefined,
    branches: [branch, sought.branch],
    senders: kinship,
    hasSameBody: sending?.slice(SENDERS_LENGTH) === probe.body,
    laterByMs: originAt === undefined || probe.originAt === undefined ? 0 : probe.originAt - originAt,
  };
}

function notesAfter(ids: string, entryAt: number, kind: string): string[] {
  const texts: string[] = [];
  for (let at = entryAt + ID_ENTRY_LENGTH; isNoteAt(ids, at); at += ID_ENTRY_LENGTH) {
    if (markAt(ids, at) === kind) texts.push(ids.slice(at, at + NOTE_LENGTH));
  }
  return texts;
}
