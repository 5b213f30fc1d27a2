import type { MovedEntry } from '../../admin';
import { suggest, suggestAndList } from '../../config/suggest';
import { AWS_LIMITS } from '../../protocol/limits';
import { indentJson } from '../../text/json';
import { shorten } from '../../text/lines';
import { counted, number } from '../../text/numbers';
import { nameOfFile } from '../input/files';
import { checkStateFile, formatStateLine, readStateText } from '../input/state-file';
import { take } from '../lists';
import { note, print, printJsonTexts, printLines, progress } from '../output';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { sortedByKey, type Keyed } from '../sorted';
import { commandLine } from '../text';

interface ScanFlags {
  readonly limit?: number;
  readonly rate?: number;
  readonly bookkeeping?: boolean;
}

export const megabytesRead = (readUnits: number) =>
  `${number(Math.round((readUnits * AWS_LIMITS.readUnitBytes) / 1e6))} MB of the table read`;

/** A line for each state, sorted by key, so that two exports of the same states are equal whatever table they are from. */
async function* sortedLines(
  { admin }: Session,
  aggregate: string,
  { limit, rate, bookkeeping }: ScanFlags,
  lineOf: (entry: MovedEntry) => string,
): AsyncGenerator<string> {
  const others = new Set<string>();
  let count = 0;
  const entries = admin[bookkeeping ? 'statesWithBookkeeping' : 'states'](aggregate, {
    readUnitsPerSecond: rate,
    onPage: (readUnits) => progress(`${number(count)} found, ${megabytesRead(readUnits)}`),
    onOtherAggregate: (name) => others.add(name),
  });
  async function* keyed(): AsyncGenerator<Keyed> {
    for await (const entry of take<MovedEntry>(entries, limit)) {
      count++;
      yield [entry.key, lineOf(entry)];
    }
  }
  for await (const [, line] of sortedByKey(keyed())) yield line;
  const hint = others.size > 0 ? `; ${suggest(aggregate, [...others])}` : '. State in a store of your own is not seen.';
  note(count > 0 ? `${counted(count, 'key')}.` : `No key has a state in "${aggregate}"${hint}`);
}

export function listStates(session: Session, aggregate: string, flags: ScanFlags): Promise<void> {
  if (!session.json) return printLines(sortedLines(session, aggregate, flags, ({ key }) => key));
  return printJsonTexts(sortedLines(session, aggregate, flags, ({ key }) => JSON.stringify({ key })));
}

export function exportStates(session: Session, aggregate: string, flags: ScanFlags): Promise<void> {
  return (session.json ? printJsonTexts : printLines)(sortedLines(session, aggregate, flags, formatStateLine));
}

export async function getState({ admin, json }: Session, aggregate: string, key: string): Promise<void> {
  const found = await admin.state(aggregate, key);
  if (!found) {
    await admin.context();
    const absent = `"${shorten(key, 80)}" has no state in "${aggregate}"`;
    const known = [...(await admin.aggregates()).keys()].sort();
    if (known.length > 0 && !known.includes(aggregate))
      throw new Error(`${absent}, and no node has that aggregate; ${suggestAndList(aggregate, known)}`);
    throw new Error(`${absent}; \`${commandLine('explain', key)}\` shows what it has`);
  }
  const { state, version, revision } = found;
  if (json) return print([formatStateLine(found, revision)]);
  note(`Version ${version}, revision ${revision}`);
  await print(indentJson(state).split('\n'));
}

/** The version that the aggregate's nodes read. A write under a misspelt name would otherwise go unnoticed. */
async function versionInUse({ admin }: Session, aggregate: string): Promise<number | undefined> {
  const inUse = await admin.aggregates();
  if (inUse.size > 0 && !inUse.has(aggregate))
    note(`warning: no node has the aggregate "${aggregate}"; ${suggest(aggregate, [...inUse.keys()])}`);
  return inUse.get(aggregate);
}

interface SetFlags {
  readonly file?: string;
  readonly stateVersion?: number;
  readonly ifRevision?: string;
}

export async function setState(
  session: Session,
  aggregate: string,
  key: string,
  text: string | undefined,
  flags: SetFlags,
) {
  const change = {
    key,
    state: await readStateText(text, flags.file),
    version: flags.stateVersion,
    ifRevision: flags.ifRevision,
  };
  const actor = await session.beginChange();
  const inUse = await versionInUse(session, aggregate);
  const written = orFail(await session.admin.setState(actor, aggregate, change));
  const { version, revision, previousRevision, isHeld } = written;
  if (version > (inUse ?? version))
    note(`warning: the nodes read up to version ${inUse}, so the key's commands will be parked`);
  const lines = [
    `${revision === previousRevision ? 'It had that state already' : 'Set'}: version ${version}, revision ${revision}.`,
    previousRevision !== null && previousRevision !== revision && '`laneway audit --json` has the state before.',
    isHeld && `The key has parked messages. To run them: ${commandLine('retry', '--key', key)}`,
  ];
  await session.report(
    written,
    lines.filter((line) => typeof line === 'string'),
  );
}

interface ImportFlags {
  readonly file?: string;
  readonly overwrite?: boolean;
  readonly rate?: number;
}

export async function importStates(session: Session, aggregate: string, given: string | undefined, flags: ImportFlags) {
  const file = given ?? flags.file;
  if (file === undefined || (given !== undefined && flags.file !== undefined))
    throw new Error('name one file to import, or - for stdin');
  const inUse = await versionInUse(session, aggregate);
  const { count, items, hasBookkeeping } = await checkStateFile(file, inUse, (soFar) =>
    progress(`${number(soFar)} checked`),
  );
  if (count === 0) note(`warning: ${nameOfFile(file)} has no states; an export that fails can leave an empty file`);
  const actor = await session.beginChange();
  let done = 0;
  const onProgress = (soFar: number) => progress(`${number((done = soFar))} of ${number(count)} imported`);
  const { overwrite, rate: writeUnitsPerSecond } = flags;
  const summary = await session.admin
    .importStates(actor, aggregate, items, { overwrite, writeUnitsPerSecond, onProgress })
    .catch((cause: unknown) => {
      const soFar = `${number(done)} of ${counted(count, 'state')} are done, and it is safe to import the file again`;
      throw new Error(`${soFar}. The cause: ${session.explain(cause)}`, { cause });
    });
  const { imported, overwritten, unchanged, expired, skipped, skippedKeys } = summary;
  const which = skippedKeys.map((key) => shorten(key, 40)).join(', ') + (skipped > skippedKeys.length ? ', ...' : '');
  const cause = overwrite
    ? 'commands keep changing them; pause their endpoint'
    : 'they have another state; --overwrite replaces it';
  const later =
    'they have had commands in this aggregate, whose ids their "bookkeeping" would replace; import into an aggregate with a new name';
  const why = hasBookkeeping ? `${later}. Or ${cause}` : cause;
  const lines = [
    `Imported ${counted(imported + overwritten, 'state')}${overwritten > 0 ? `, ${number(overwritten)} over another` : ''}.`,
    unchanged > 0 && `${number(unchanged)} had that state already.`,
    expired > 0 && `Left out ${counted(expired, 'state')} whose "expiresAt" has passed.`,
    skipped > 0 && `Skipped ${counted(skipped, 'key')} (${which}), since ${why}.`,
  ];
  if (overwrite && skipped > 0) process.exitCode = 1;
  await session.report(
    summary,
    lines.filter((line) => typeof line === 'string'),
  );
}
