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
import { readState, writeState } from './store';

/** An aggregate as it is stored. */
export interface LoadedAggregate {
  /** JSON. */
  readonly state: string | undefined;
  readonly book: Bookkeeping;
  /** What the next write is conditional on. Null where nothing is stored. */
  readonly version: string | number | null;
  readonly bytes: number;
}

/** What one commit stores. */
export interface Change extends Pick<LoadedAggregate, 'state' | 'book'> {
  readonly executed: readonly { readonly arrival: Arrival; readonly effects: readonly Effect[] }[];
}

export interface Repository {
  /** Whether it runs the user's code, which may hang, or throw AttemptError for one key alone. */
  readonly isUserCode: boolean;
  load(key: string): Promise<LoadedAggregate>;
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
  // Text can take two bytes a character, and the parsed bookkeeping about as much.
  return { state, book, version, bytes: 2 * ((state?.length ?? 0) + (bookkeeping?.length ?? 0)) };
}

export function repositoryFor(ports: Ports, aggregate: BuiltInAggregate | OwnAggregate): Repository {
  return aggregate.load ? ownRepository(aggregate) : builtInRepository(ports, aggregate.name);
}

function builtInRepository(ports: Ports, name: string): Repository {
  return {
    isUserCode: false,
    async load(key) {
      const stored = await readState(ports, name, toSqsId(key));
      return stored ? loadedFrom(stored.state, stored.bookkeeping, stored.rev) : NOTHING_STORED;
    },
    async save(key, base, { state, book }) {
      const bookkeeping = BOOKKEEPING.encode(withKey(book, key));
      const ifRev = base.version === null ? null : String(base.version);
      const rev = await writeState(ports, name, toSqsId(key), { state, bookkeeping }, ifRev);
      return rev === undefined ? undefined : loadedFrom(state, bookkeeping, rev, book);
    },
  };
}

function ownRepository(aggregate: OwnAggregate): Repository {
  return {
    isUserCode: true,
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
): Promise<LoadedAggregate> {
  const { state: json, book } = loaded;
  const { version: stateVersion = 1 } = aggregate;
  if (book.stateVersion >= stateVersion) return loaded;
  const migrate = (old: string) =>
    toExactJson(aggregate.migrate?.(JSON.parse(old), book.stateVersion), 'the migrated state');
  return { ...loaded, state: json && (await runUserCode(() => migrate(json))), book: { ...book, stateVersion } };
}
