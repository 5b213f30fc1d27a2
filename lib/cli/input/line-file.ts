import { AWS_LIMITS } from '../../protocol/limits';
import { InvalidMessage } from '../../protocol/outgoing';
import { InputError } from '../errors';
import { nameOfFile, NOT_UTF8, readChunks, toText } from './files';
import { findReusedIds, firstProblems, type IdUse, type LineProblem } from './id-checks';
import { WrongLayout } from './json-line';
import { Spool } from './spool';

const LINE_BYTES = 2 * AWS_LIMITS.queueMessageBytes;
const PROBLEMS_SHOWN = 10;
const NEWLINE = 0x0a;

/** One kind of file of JSON Lines. */
export interface LineRules<Item> {
  /** What has not happened if the file has a problem, such as "nothing was sent". */
  readonly refusal: string;
  /** Says how long a line's contents may be. */
  readonly limit: string;
  /** Reads and checks a line. Two lines clash if their `use` has one key and id, and other contents. Throws InvalidMessage. */
  parse(text: string, line: number): { item: Item; use?: IdUse };
  describeClash(firstLine: number): string;
  /** Gets the uses of a file that has no problem. */
  onChecked?(uses: Spool<IdUse>, count: number): Promise<void>;
  onProgress?(count: number): void;
}

/**
 * Checks every line of a file, and throws if any is wrong. The items wait in a nameless temporary file, so memory stays
 * flat, stdin works too, and what is used is what was checked. They can be read once.
 */
export async function checkLineFile<Item>(file: string, rules: LineRules<Item>) {
  const [items, uses] = await Promise.all([Spool.open<Item>(), Spool.open<IdUse>()]);
  try {
    const { count, problems } = await spoolLines(file, rules, items, uses);
    const clashes = await findReusedIds(uses, PROBLEMS_SHOWN, (line) => rules.describeClash(line));
    const shown = firstProblems([...problems, ...clashes], PROBLEMS_SHOWN);
    if (shown.length > 0) {
      const which = shown.length < PROBLEMS_SHOWN ? '' : `; these are the first ${PROBLEMS_SHOWN}`;
      const lines = shown.map(({ line, problem }) => `line ${line}: ${problem}`);
      throw new InputError(`${rules.refusal}, since ${nameOfFile(file)} has problems${which}:`, lines);
    }
    await rules.onChecked?.(uses, count);
    return { count, items: items.drain() };
  } catch (error) {
    await items.close();
    throw error;
  } finally {
    await uses.close();
  }
}

/** Checks each line by itself, and spools the good ones. It stops once there are enough problems to show. */
async function spoolLines<Item>(file: string, rules: LineRules<Item>, items: Spool<Item>, uses: Spool<IdUse>) {
  const problems: LineProblem[] = [];
  let [line, count] = [0, 0];
  for await (const texts of readLines(file, rules.limit)) {
    for (const text of texts) {
      line++;
      try {
        if (text instanceof InvalidMessage) throw text;
        if (text.trim() === '') continue;
        const { item, use } = rules.parse(text, line);
        items.add(item);
        if (use) uses.add(use);
        count++;
      } catch (error) {
        if (!(error instanceof InvalidMessage)) throw error;
        problems.push({ line, problem: error.message });
        if (problems.length === PROBLEMS_SHOWN || error instanceof WrongLayout) return { count, problems };
      }
    }
    await Promise.all([items.flush(), uses.flush()]);
    rules.onProgress?.(count);
  }
  return { count, problems };
}

/** Lines, a chunk's worth at a time. One that cannot be read is given as the reason, and may end the reading. */
async function* readLines(file: string, limit: string): AsyncGenerator<(string | InvalidMessage)[]> {
  const linesOf = (bytes: Buffer) =>
    toText(bytes)?.replace(/\r$/, '').split('\r') ?? [new WrongLayout(`it ${NOT_UTF8}`)];
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of readChunks(file)) {
    const lines = [];
    rest = Buffer.concat([rest, chunk]);
    for (let end = rest.indexOf(NEWLINE); end >= 0; end = rest.indexOf(NEWLINE)) {
      lines.push(linesOf(rest.subarray(0, end)));
      rest = rest.subarray(end + 1);
    }
    yield lines.flat();
    if (rest.length > LINE_BYTES) {
      return yield [
        new InvalidMessage(`it is over ${LINE_BYTES} bytes long; ${limit}, and each needs a line of its own`),
      ];
    }
  }
  yield linesOf(rest);
}
