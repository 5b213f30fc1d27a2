import { AttemptError, runUserCode } from '../platform/attempt-error';
import type { Ports } from '../platform/ports';
import { BOOKKEEPING, type Bookkeeping } from '../protocol/bookkeeping';
import type { Effect } from '../protocol/effects';
import { toExactJson } from '../protocol/exact-json';
import { parseJson } from '../protocol/json';
import { toSqsId } from '../protocol/key';
import type { Arrival } from '../protocol/message';
import { readPrepared } from '../protocol/outgoing';
import { Conflict, type BuiltInAggregate, type Loaded, type OwnAggregate, type PublishedEvent } from './aggregate';
import { NO_BOOKKEEPING, withKey } from './bookkeeping';
import { isExpired, itemKeepMs } from './expiry';
import { readState, writeState } from './store';

/** An aggregate as it is stored. */
export interface LoadedAggregate {
  /** JSON. */
  readonly state: string | undefined;
  readonly book: Bookkeeping;
  /** What the next write is conditional on. Null where nothing is stored. */
  readonly version: string | number | null;
  readonly bytes: number;
  /** From this time DynamoDB may delete the item, so a copy in memory may no longer be what is stored. */
  readonly deletableAt?: number;
  /** What is stored, where `state` is a migration of it. */
  readonly unmigrated?: { readonly state: string; readonly stateVersion: number };
}

/** What one commit stores. */
export interface Change extends Pick<LoadedAggregate, 'state' | 'book'> {
  readonly executed: readonly { readonly arrival: Arrival; readonly effects: readonly Effect[] }[];
}

export interface Repository {
  /** Whether it runs the user's code, which may hang, or throw AttemptError for one key alone. */
  readonly isUserCode: boolean;
  load(key: string): Promise<LoadedAggregate>;
  /** For how long an aggregate that is saved now is kept. Undefined means for ever. */
  keepMs(aggregate: Pick<Change, 'state' | 'book'>): number | undefined;
  /** Returns undefined if `base` is no longer what is stored. */
  save(key: string, base: LoadedAggregate, change: Change): Promise<LoadedAggregate | undefined>;
}

export const NOTHING_STORED: LoadedAggregate = { state: undefined, book: NO_BOOKKEEPING, version: null, bytes: 0 };

function loadedFrom(
  state: string | undefined,
  bookkeeping: string | undefined,
  version: LoadedAggregate['version'],
  known?: Bookkeeping,
) {
  const book = known ?? (bookkeeping ? BOOKKEEPING.decode(bookkeeping) : NO_BOOKKEEPING);
  // Text can take two bytes a character, and the parsed bookkeeping about as much. Short ids are held in full.
  const bytes = 2 * ((state?.length ?? 0) + (bookkeeping?.length ?? 0)) + (book.short ? book.ids.length : 0);
  return { state, book, version, bytes };
}

export function repositoryFor(ports: Ports, aggregate: BuiltInAggregate | OwnAggregate): Repository {
  return aggregate.load ? ownRepository(aggregate) : builtInRepository(ports, aggregate.name);
}

function builtInRepository(ports: Ports, name: string): Repository {
  const keepMs: Repository['keepMs'] = ({ state, book }) => itemKeepMs(state, book, ports.clock.wall());
  return {
    isUserCode: false,
    keepMs,
    async load(key) {
      const stored = await readState(ports, name, toSqsId(key));
      if (!stored) return NOTHING_STORED;
      const deletableAt = stored.expiresAt && stored.expiresAt * 1000;
      return { ...loadedFrom(stored.state, stored.bookkeeping, stored.rev), deletableAt };
    },
    async save(key, base, change) {
      const { state } = change;
      // No state has no shape, and a version here would only keep older nodes from the key after a rollback.
      const book = state === undefined ? { ...change.book, stateVersion: 1 } : change.book;
      const record = { state, bookkeeping: BOOKKEEPING.encode(withKey(book, key)), keepMs: keepMs(change) };
      const deletableAt = record.keepMs && ports.clock.wall() + record.keepMs;
      const ifRev = base.version === null ? null : String(base.version);
      const rev = await writeState(ports, name, toSqsId(key), record, ifRev);
      return rev === undefined ? undefined : { ...loadedFrom(state, record.bookkeeping, rev, book), deletableAt };
    },
  };
}

function ownRepository(aggregate: OwnAggregate): Repository {
  return {
    isUserCode: true,
    keepMs: () => undefined,
    async load(key) {
      const loaded = await runUserCode(async () => checkLoaded(await aggregate.load(key)));
      return loaded ? loadedFrom(loaded.state, loaded.bookkeeping, loaded.version) : NOTHING_STORED;
    },
    async save(key, base, { state, book, executed }) {
      const expectedVersion = Number(base.version);
      const commit = {
        state: state && parseJson(state),
        expectedVersion,
        version: expectedVersion + 1,
        commands: executed.map(
          ({
            arrival: {
              message: { id, type },
            },
            effects,
          }) => ({ id, type, events: effects.flatMap(eventOf) }),
        ),
        bookkeeping: BOOKKEEPING.encode(book),
      };
      try {
        // A store that answers false has not saved, and to go on as if it had would lose the commands.
        if ((await aggregate.save(key, commit)) === false) return undefined;
      } catch (error) {
        if (error instanceof Conflict) return undefined;
        throw new AttemptError(error);
      }
      return loadedFrom(state, commit.bookkeeping, commit.version, book);
    },
  };
}

function checkLoaded(loaded: Loaded | undefined): Loaded<string> | undefined {
  if (!loaded) return undefined;
  const { state, version, bookkeeping } = loaded;
  if (!Number.isSafeInteger(version)) {
    throw new TypeError('load returned no version; return { state, version, bookkeeping } as save was given them');
  }
  return { state: state === undefined ? undefined : toExactJson(state, 'the loaded state'), version, bookkeeping };
}

function eventOf(effect: Effect): PublishedEvent[] {
  return effect.kind === 'publish' ? [readPrepared(effect.message)] : [];
}

/** Brings loaded state up to the aggregate's version. State that is newer is left as it is. Throws AttemptError. */
export async function migrated(
  loaded: LoadedAggregate,
  aggregate: BuiltInAggregate | OwnAggregate,
  now: number,
): Promise<LoadedAggregate> {
  const { state: json, book } = loaded;
  const { version: stateVersion = 1 } = aggregate;
  if (book.stateVersion >= stateVersion) return loaded;
  const current = { ...loaded, book: { ...book, stateVersion } };
  if (json === undefined || isExpired(book, now)) return { ...current, state: undefined };
  const migrate = () => toExactJson(aggregate.migrate?.(JSON.parse(json), book.stateVersion), 'the migrated state');
  const state = await runUserCode(migrate);
  const unmigrated = { state: json, stateVersion: book.stateVersion };
  return { ...current, state, unmigrated, bytes: loaded.bytes + 2 * state.length };
}

/**
 * What to store after some commands have run on `base`. A migration is stored only with a change that rests on it, so
 * that a faulty `migrate` cannot destroy state that was merely read.
 */
export function toStore(base: LoadedAggregate, state: string | undefined, book: Bookkeeping) {
  const { unmigrated } = base;
  if (!unmigrated || state !== base.state) return { state, book };
  return { state: unmigrated.state, book: { ...book, stateVersion: unmigrated.stateVersion } };
}

/** What was saved, in the shape that the handlers know, so that the next command need not migrate it again. */
export function asHandled(
  saved: LoadedAggregate,
  { state, book: { stateVersion } }: Pick<Change, 'state' | 'book'>,
): LoadedAggregate {
  if (saved.book.stateVersion === stateVersion) return saved;
  const unmigrated =
    saved.state === undefined ? undefined : { state: saved.state, stateVersion: saved.book.stateVersion };
  const bytes = saved.bytes + 2 * (state?.length ?? 0);
  return { ...saved, state, book: { ...saved.book, stateVersion }, unmigrated, bytes };
}
