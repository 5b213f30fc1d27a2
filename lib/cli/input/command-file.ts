import { randomUUID } from 'node:crypto';
import type { NumberedCommand, RawCommand } from '../../admin';
import { checkDelay, delayed } from '../../protocol/delays';
import { AWS_LIMITS, LIMITS } from '../../protocol/limits';
import { InvalidMessage, prepare } from '../../protocol/outgoing';
import { InputError } from '../errors';
import { parseCommandLine, WrongLayout } from './command-line';
import { nameOfFile, NOT_UTF8, readChunks, toText } from './files';
import {
  findBusyKeys,
  findReusedIds,
  firstProblems,
  idUseOf,
  type BusyKey,
  type IdUse,
  type LineProblem,
} from './id-checks';
import { Spool } from './spool';

export interface CheckedFile {
  readonly count: number;
  /** Keys for which sending the file a second time could apply commands twice. */
  readonly busyKeys: readonly BusyKey[];
  /** Can be read once. */
  readonly commands: AsyncIterable<NumberedCommand>;
}

const LINE_BYTES = 2 * AWS_LIMITS.queueMessageBytes;
const PROBLEMS_SHOWN = 10;
const NEWLINE = 0x0a;

/**
 * Checks every line of `send --file`, and throws if any is wrong. The commands wait in a nameless temporary file, so
 * memory stays flat, stdin works too, and what is sent is what was checked. `check` may throw InvalidMessage.
 */
export async function checkCommandFile(file: string, check: (command: RawCommand) => void): Promise<CheckedFile> {
  const [commands, idUses] = await Promise.all([Spool.open<NumberedCommand>(), Spool.open<IdUse>()]);
  try {
    const { count, problems } = await spoolLines(file, check, commands, idUses);
    const shown = firstProblems([...problems, ...(await findReusedIds(idUses, PROBLEMS_SHOWN))], PROBLEMS_SHOWN);
    if (shown.length > 0) {
      const which = shown.length < PROBLEMS_SHOWN ? '' : `; these are the first ${PROBLEMS_SHOWN}`;
      const lines = shown.map(({ line, problem }) => `line ${line}: ${problem}`);
      throw new InputError(`nothing was sent, since ${nameOfFile(file)} has problems${which}:`, lines);
    }
    const busyKeys = count > LIMITS.rememberedIds ? await findBusyKeys(idUses) : [];
    return { count, busyKeys, commands: readOnce(commands) };
  } catch (error) {
    await commands.close();
    throw error;
  } finally {
    await idUses.close();
  }
}

/** Checks each line by itself, and spools the good ones. It stops once there are enough problems to show. */
async function spoolLines(
  file: string,
  check: (command: RawCommand) => void,
  commands: Spool<NumberedCommand>,
  idUses: Spool<IdUse>,
): Promise<{ count: number; problems: LineProblem[] }> {
  const problems: LineProblem[] = [];
  let [line, count] = [0, 0];
  for await (const texts of readLines(file)) {
    for (const text of texts) {
      line++;
      try {
        if (text instanceof InvalidMessage) throw text;
        if (text.trim() === '') continue;
        const command = parseCommandLine(text);
        const prepared = prepare({ ...command, id: command.id ?? randomUUID() }, 'command');
        const delay = checkDelay(command, Date.now());
        const message = delay ? delayed(prepared, delay) : prepared;
        check(command);
        commands.add([line, message]);
        if (command.id !== undefined) idUses.add(idUseOf(command, command.id, line));
        count++;
      } catch (error) {
        if (!(error instanceof InvalidMessage)) throw error;
        problems.push({ line, problem: error.message });
        if (problems.length === PROBLEMS_SHOWN || error instanceof WrongLayout) return { count, problems };
      }
    }
    await Promise.all([commands.flush(), idUses.flush()]);
  }
  return { count, problems };
}

async function* readOnce(commands: Spool<NumberedCommand>): AsyncGenerator<NumberedCommand> {
  try {
    for await (const page of commands.pages()) yield* page;
  } finally {
    await commands.close();
  }
}

/** Lines, a chunk's worth at a time. One that cannot be read is given as the reason, and may end the reading. */
async function* readLines(file: string): AsyncGenerator<(string | InvalidMessage)[]> {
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
      const limit = `a command has at most ${AWS_LIMITS.queueMessageBytes}, and each needs a line of its own`;
      return yield [new InvalidMessage(`it is over ${LINE_BYTES} bytes long; ${limit}`)];
    }
  }
  yield linesOf(rest);
}
