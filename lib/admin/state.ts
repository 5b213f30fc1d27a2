import { readChain } from '../parking/store';
import type { Ports } from '../platform/ports';
import { forBulkWork } from '../platform/store/pace';
import type { Actor } from '../protocol/audit';
import type { IdLog } from '../protocol/bookkeeping';
import { digest } from '../protocol/json';
import { toSqsId } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import { checkName } from '../protocol/outgoing';
import { refuse } from '../protocol/refusal';
import { checkStateEntry, revisionOf, type MovedEntry, type StateEntry } from '../protocol/state-text';
import { readDeployment } from '../routing/deployment-store';
import { isExpired } from '../state/expiry';
import { IdPages } from '../state/id-pages';
import { planPageExpiry, withPageExpiry } from '../state/page-expiry';
import { liveEntry } from '../state/listing';
import { repositoryFor, type LoadedAggregate } from '../state/repository';
import { isInOwnStore, readAggregatesInUse } from './aggregates';
import { writeAudit } from './audit';
import { dropCachesOf } from './barrier';
import type { Outcome } from './refusals';
import { viewTable } from './table';

/** A key that is committed more often than an operator can read and write it has to be paused. */
export const WRITE_TRIES = 20;
/** The SDK repeats a write within seconds, and each set waits for the nodes. */
const SETS_REMEMBERED = 8;

export interface StateView extends StateEntry {
  /** For `ifRevision`. */
  readonly revision: string;
}

export interface StateChange extends Pick<StateEntry, 'key' | 'state'> {
  /** @default the version that is stored and that the nodes read. It is refused if those differ. */
  readonly version?: number;
  /** Refuses unless the state still has this revision. `none`: unless there is no state. @default whatever is there */
  readonly ifRevision?: string;
}

export interface StateWritten extends Pick<StateView, 'key' | 'version' | 'revision'> {
  /** Null where there was no state. */
  readonly previousRevision: string | null;
  /** Whether the key has parked messages, which stay parked. */
  readonly isHeld: boolean;
}

/** Laneway's own store of one aggregate, as nodes use it. Throws InvalidMessage. */
export function openAggregate(ports: Ports, name: string) {
  checkName("aggregate's name", name, LIMITS.typeBytes);
  const repository = repositoryFor(ports, { name });
  return {
    async load(key: string): Promise<{ base: LoadedAggregate; found?: StateView }> {
      const base = await repository.load(key);
      const entry = liveEntry(key, base, ports.clock.wall());
      return { base, found: entry && { ...entry, revision: revisionOf(entry) } };
    },
    /** Keeps what makes commands exact, and the timers of a live state. Returns false if `base` is no longer stored. */
    async replace(
      base: LoadedAggregate,
      { key, version: stateVersion, state, expiresAt }: MovedEntry,
    ): Promise<boolean> {
      const timers = isExpired(base.book, ports.clock.wall()) ? undefined : base.book.timers;
      const setId = digest(ports.newId()).slice(0, 8);
      const setIds = [...(base.book.setIds ?? []), setId].slice(-SETS_REMEMBERED);
      const book = { ...base.book, stateVersion, expiresAt, timers, setIds };
      const idLog = book.idLog && (await matchPages(ports, key, book.idLog, repository.keepMs({ state, book })));
      if (await repository.save(key, base, { state, book: { ...book, idLog }, executed: [] })) return true;
      // The SDK repeats a write whose reply is lost, and the repeat fails its condition. To write again would undo later commands.
      return (await repository.load(key)).book.setIds?.includes(setId) === true;
    },
  };
}

/** Has a key's latest ids last as long as its item will. The nodes' settings are not known here, so that is as many as any keeps. */
async function matchPages(ports: Ports, key: string, log: IdLog, keepMs = Infinity): Promise<IdLog> {
  const expiry = planPageExpiry(log, LIMITS.idWindow, ports.clock.wall() + keepMs);
  if (expiry.rewriteAfter < log.sealed)
    await new IdPages(ports, 1).rewrite({ group: toSqsId(key), log: log.name }, expiry.rewriteAfter, expiry.keptUntil);
  return withPageExpiry(log, expiry);
}

export async function getState(ports: Ports, aggregate: string, key: string): Promise<StateView | undefined> {
  checkName('key', key, LIMITS.keyBytes);
  return (await openAggregate(ports, aggregate).load(key)).found;
}

/** `list` is one of those in lib/state/listing.ts. */
export async function* scanStates<T>(ports: Ports, list: (paced: Ports) => AsyncIterable<T>): AsyncGenerator<T> {
  // Any table can be scanned, and one that is no context's must not pass for an empty one.
  await readDeployment(ports);
  yield* list(forBulkWork(ports));
}

/**
 * Replaces one state, and keeps the one before in the audit. The write is on condition of what was read, so a command that
 * commits meanwhile is neither forgotten nor applied twice, and a node that has the old state in memory cannot commit.
 */
export async function setState(
  ports: Ports,
  actor: Actor,
  aggregate: string,
  change: StateChange,
): Promise<Outcome<StateWritten>> {
  const { key, state } = checkStateEntry({ ...change, version: change.version ?? 1 });
  const store = openAggregate(ports, aggregate);
  const table = await viewTable(ports);
  if (isInOwnStore(table, aggregate)) return refuse({ code: 'own-store' });
  const inUse = (await readAggregatesInUse(ports, table)).get(aggregate);
  let audited: string | null | undefined;
  for (let tries = 0; tries < WRITE_TRIES; tries++) {
    const { base, found: before } = await store.load(key);
    const previousRevision = before?.revision ?? null;
    const version = change.version ?? before?.version ?? inUse ?? 1;
    if (change.version === undefined && version !== (inUse ?? version))
      return refuse({ code: 'unclear-state-version', stored: version, inUse: inUse ?? version });
    const revision = revisionOf({ version, state });
    // A repeat of a write that has gone through is not refused, since it may still have to tell the nodes.
    if (revision !== previousRevision) {
      if (change.ifRevision !== undefined && change.ifRevision !== (previousRevision ?? 'none'))
        return refuse({ code: 'state-changed', revision: previousRevision });
      const original = before && {
        id: before.revision,
        type: aggregate,
        key,
        raw: before.state,
        sentAt: 0,
        sequence: '0',
      };
      const details = { aggregate, key, version, previousVersion: before?.version };
      if (audited !== previousRevision) await writeAudit(ports, actor, 'set state', details, original);
      audited = previousRevision;
      if (!(await store.replace(base, { key, version, state, expiresAt: before?.expiresAt }))) continue;
    }
    await dropCachesOf(ports, key);
    const isHeld = (await readChain(ports, toSqsId(key), '', 1)).length > 0;
    return { key, version, revision, previousRevision, isHeld };
  }
  return refuse({ code: 'state-busy' });
}
