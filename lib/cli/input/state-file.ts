import type { MovedEntry } from '../../admin';
import { isRecord, parseJson } from '../../protocol/json';
import { toSqsId } from '../../protocol/key';
import { LIMITS } from '../../protocol/limits';
import { InvalidMessage } from '../../protocol/outgoing';
import { checkMovedEntry, readBookkeeping } from '../../protocol/state-text';
import { STRICT, syntaxProblem } from '../../text/json';
import { nameOfFile, NOT_UTF8, readChunks, toText } from './files';
import { idUseOf } from './id-checks';
import { JsonLine } from './json-line';
import { checkLineFile } from './line-file';

const SHAPE = {
  // What `state get --json` prints has a revision, which an import has no use for.
  fields: ['key', 'version', 'state', 'expiresAt', 'bookkeeping', 'revision'],
  example: '{ "key", "version", "state" }',
  dataGoes: 'An aggregate\'s data goes inside "state"',
};

/** A file that is indented can be many times the size of its state. */
const FILE_BYTES = 32 * LIMITS.stateBytes;

/** One line of an export. The state is never parsed, so its numbers keep every digit. */
export function formatStateLine(
  { key, version, state, expiresAt, bookkeeping }: MovedEntry,
  revision?: string,
): string {
  const fields = JSON.stringify({ key, version, expiresAt, bookkeeping, revision });
  return state === undefined ? fields : `${fields.slice(0, -1)},"state":${state}}`;
}

/**
 * Checks every line of `state import`, and throws if any is wrong. `versionInUse` is the newest version that the nodes
 * read, if any have been heard.
 */
export async function checkStateFile(
  file: string,
  versionInUse: number | undefined,
  onProgress?: (count: number) => void,
) {
  let hasBookkeeping = false;
  const checked = await checkLineFile<MovedEntry>(file, {
    refusal: 'nothing was imported',
    limit: `a state has at most ${LIMITS.stateBytes}`,
    parse(text, number) {
      const line = new JsonLine(text, SHAPE);
      const bookkeeping = line.value.bookkeeping ?? undefined;
      const book = bookkeeping === undefined ? undefined : readBookkeeping(bookkeeping);
      const [key, state] = [line.name('key'), book ? line.sources.get('state') : line.source('state')];
      const given = line.value.version ?? book?.stateVersion;
      if (given === undefined && (versionInUse ?? 1) > 1)
        throw new InvalidMessage(
          `"version" is missing, and the nodes have version ${versionInUse}; say which this state has`,
        );
      const entry = checkMovedEntry({
        key,
        state,
        version: given ?? 1,
        expiresAt: line.value.expiresAt ?? undefined,
        bookkeeping,
      } as MovedEntry);
      hasBookkeeping ||= entry.bookkeeping !== undefined;
      if (entry.version > (versionInUse ?? Infinity))
        throw new InvalidMessage(
          `it has version ${entry.version}, and the nodes read up to ${versionInUse}; deploy newer ones first`,
        );
      return {
        item: entry,
        use: idUseOf(
          { type: String(entry.version), key: toSqsId(key), raw: `${entry.state} ${entry.bookkeeping}` },
          '',
          number,
        ),
      };
    },
    describeClash: (firstLine) => `it has the key of line ${firstLine}, and another state; remove one of the two`,
    onProgress,
  });
  return { ...checked, hasBookkeeping };
}

/** The one JSON value of `state set`, from the command line or from a file. */
export async function readStateText(text: string | undefined, file: string | undefined): Promise<string> {
  if ((text === undefined) === (file === undefined)) throw new Error('give the state either as JSON or with --file');
  const json = file === undefined ? (text ?? '') : await readWhole(file);
  const value = parseJson(json);
  if (
    isRecord(value) &&
    ['key', 'version', 'revision', 'state'].join() ===
      Object.keys(value)
        .filter((name) => name !== 'expiresAt')
        .join()
  )
    throw new Error('this is all that `state get --json` prints; give its "state" alone, as `state get` prints it');
  if (value !== undefined) return json;
  const problem = syntaxProblem(json, STRICT);
  const where = problem ? ` at line ${problem.line}, column ${problem.column}: ${problem.cause}` : '';
  if (file !== undefined) throw new Error(`${nameOfFile(file)} is not JSON${where}`);
  throw new Error(`the state is not JSON${where}; put it in single quotes, as in '{"balance": 5}'`);
}

async function readWhole(file: string): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of readChunks(file)) {
    chunks.push(chunk);
    if ((bytes += chunk.length) > FILE_BYTES)
      throw new Error(
        `${nameOfFile(file)} is over ${FILE_BYTES} bytes long; for many states, use \`laneway state import\``,
      );
  }
  const text = toText(Buffer.concat(chunks));
  if (text === undefined) throw new Error(`${nameOfFile(file)} ${NOT_UTF8}`);
  return text;
}
