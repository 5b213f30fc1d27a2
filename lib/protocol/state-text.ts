// State that comes from an operator stays text from the file to the table and back, since parsing would round long numbers.
import { BOOKKEEPING, type Bookkeeping } from './bookkeeping';
import { EARLIEST_LIKELY_TIME } from './delays';
import { toExactJson } from './exact-json';
import { digest, parseJson } from './json';
import { LIMITS } from './limits';
import { checkName, InvalidMessage } from './outgoing';

/** One aggregate's state, as it is exported and imported. */
export interface StateEntry {
  readonly key: string;
  /** The version of the state's shape. */
  readonly version: number;
  /** JSON. */
  readonly state: string;
  /** When its time to live ends, in milliseconds since 1970. */
  readonly expiresAt?: number;
}

/** The same, perhaps with all that its aggregate keeps beside the state. A key that has ids or timers can then have no state. */
export interface MovedEntry extends Omit<StateEntry, 'state'> {
  readonly state?: string;
  /** The text that a store of your own is given under this name. */
  readonly bookkeeping?: string;
}

const STRING_OR_SPACE = /"[^"\\]*(?:\\.[^"\\]*)*"|\s+/g;

/** The same JSON with no spaces and no needless escapes, so that equal states have equal text. Numbers stay as they are. */
export function compactJson(json: string): string {
  return json.replace(STRING_OR_SPACE, (token) => (token.startsWith('"') ? JSON.stringify(JSON.parse(token)) : ''));
}

/** Changes with the state and its version, and not with a command that leaves both as they were. */
export function revisionOf({ version, state }: Omit<StateEntry, 'key'>): string {
  return Buffer.from(digest(`${version} ${compactJson(state)}`), 'base64url').toString('hex', 0, 8);
}

/** Throws InvalidMessage. */
export function readBookkeeping(text: unknown): Bookkeeping {
  const book = typeof text === 'string' ? BOOKKEEPING.tryDecode(text) : undefined;
  if (book) return book;
  throw new InvalidMessage('"bookkeeping" is not what a node has saved; give that text unchanged, as a JSON string');
}

/** As `checkStateEntry`. */
export function checkMovedEntry({ bookkeeping, state, ...entry }: MovedEntry): MovedEntry {
  const checked = checkStateEntry({ ...entry, state: state ?? (bookkeeping === undefined ? '' : 'null') });
  if (bookkeeping === undefined) return checked;
  const { stateVersion } = readBookkeeping(bookkeeping);
  if (state !== undefined && entry.version !== stateVersion) {
    throw new InvalidMessage(
      `"version" is ${entry.version}, and its bookkeeping has ${stateVersion}; it is the version of the state's shape and not a count of commits, so leave it out`,
    );
  }
  return { ...checked, state: state && checked.state, bookkeeping };
}

/** The entry as it is to be stored. Throws InvalidMessage if no node could load and commit it. */
export function checkStateEntry({ key, version, state, expiresAt }: StateEntry): StateEntry {
  checkName('key', key, LIMITS.keyBytes);
  if (!Number.isSafeInteger(version) || version < 1)
    throw new InvalidMessage(`the version is ${JSON.stringify(version)}; it must be a whole number of 1 or more`);
  if (expiresAt !== undefined && !(Number.isSafeInteger(expiresAt) && expiresAt >= EARLIEST_LIKELY_TIME))
    throw new InvalidMessage(
      `"expiresAt" is ${JSON.stringify(expiresAt)}; give milliseconds since 1970, or leave it out`,
    );
  const value = parseJson(state);
  if (value === undefined) throw new InvalidMessage('the state is not JSON');
  try {
    toExactJson(value, 'the state');
  } catch (cause) {
    throw new InvalidMessage((cause as Error).message, { cause });
  }
  const compact = compactJson(state);
  const bytes = Buffer.byteLength(compact);
  if (bytes > LIMITS.stateBytes)
    throw new InvalidMessage(`the state is ${bytes} bytes long; shorten it to ${LIMITS.stateBytes}`);
  return { key, version, state: compact, expiresAt };
}
