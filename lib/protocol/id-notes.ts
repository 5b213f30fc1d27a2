// The text in which an aggregate keeps the ids of its commands. Entries are of one length and stand back to back, so that an id is
// found by a plain search. A command's entry may be followed by notes, which are entries with other last characters.
//
// The notes of a key's commands are much alike: they name the same senders and branches, and times that are close together. In full
// they would fill a page with a few commands, and each page costs write units. So they are stored in a short form, in which a note
// refers to an earlier one and adds only what differs.

/** Characters of base64. The first ten, 60 bits, identify the command. */
export const ID_ENTRY_LENGTH = 11;
export const IDENTITY_LENGTH = 10;
export const BASE64 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

/** A note has this much text, then its command's bucket, so that the two stay together in the archive, then its kind. */
export const NOTE_LENGTH = 9;
export const NOTES = {
  originAt: ':',
  senders: ',',
  unshiftedSenders: '.',
  branch: ';',
  forwardedTo: '>',
  sent: '=',
  sentAt: '<',
  hops: '?',
  claims: '^',
};
const NOTE_KINDS = Object.values(NOTES).join('');

/** Searching goes by a hash's first character, so the bucket is chosen by another. */
export const bucketOf = (hash: string) => hash.charAt(IDENTITY_LENGTH - 1);

export const markAt = (ids: string, at: number) => ids.charAt(at + IDENTITY_LENGTH);
export const isNoteAt = (ids: string, at: number) => at < ids.length && NOTE_KINDS.includes(markAt(ids, at));

/** A note refers to the latest one of its kind that begins with the same this many characters. */
const LEAST_SHARED = 4;
/** Begins such a reference, by how many characters the two share beyond that. No command's entry or note's kind has one of these first. */
const SHARED = '!#$%&(';

/**
 * A command's entry stays as it is. A note becomes its kind and its text, or else a character of `SHARED`, a digit for how many notes
 * stand between it and the earlier one, and the rest of its text.
 */
export function shortened(ids: string): string {
  const latest = new Map<string, { readonly text: string; readonly number: number }>();
  let [short, number] = ['', 0];
  for (let at = 0; at < ids.length; at += ID_ENTRY_LENGTH) {
    if (!isNoteAt(ids, at)) {
      short += ids.slice(at, at + ID_ENTRY_LENGTH);
      continue;
    }
    const [kind, text] = [markAt(ids, at), ids.slice(at, at + NOTE_LENGTH)];
    const start = kind + text.slice(0, LEAST_SHARED);
    const earlier = latest.get(start);
    const distance = earlier && BASE64.charAt(number - earlier.number - 1);
    let shared = LEAST_SHARED;
    while (shared < NOTE_LENGTH && text[shared] === earlier?.text[shared]) shared++;
    short += distance ? SHARED.charAt(shared - LEAST_SHARED) + distance + text.slice(shared) : kind + text;
    latest.set(start, { text, number: number++ });
  }
  return short;
}

/** Undoes `shortened`. */
export function inFull(short: string): string {
  const entries: string[] = [];
  const notes: string[] = [];
  let [at, bucket] = [0, ''];
  const take = (length: number) => short.slice(at, (at += length));
  while (at < short.length) {
    const first = take(1);
    if (BASE64.includes(first)) {
      const entry = first + take(ID_ENTRY_LENGTH - 1);
      entries.push(entry);
      bucket = bucketOf(entry);
      continue;
    }
    const shared = SHARED.includes(first) ? LEAST_SHARED + SHARED.indexOf(first) : 0;
    const earlier = shared > 0 ? (notes.at(-1 - BASE64.indexOf(take(1))) ?? '') : '';
    const note = earlier.slice(0, shared) + take(NOTE_LENGTH - shared) + bucket + (markAt(earlier, 0) || first);
    entries.push(note);
    notes.push(note);
  }
  return entries.join('');
}
