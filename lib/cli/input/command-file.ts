import { randomUUID } from 'node:crypto';
import type { NumberedCommand, RawCommand } from '../../admin';
import { checkDelay, delayed } from '../../protocol/delays';
import { AWS_LIMITS, LIMITS } from '../../protocol/limits';
import { prepare } from '../../protocol/outgoing';
import { parseCommandLine } from './command-line';
import { findBusyKeys, idUseOf, type BusyKey } from './id-checks';
import { checkLineFile } from './line-file';

export interface CheckedFile {
  readonly count: number;
  /** Keys for which sending the file a second time could apply commands twice. */
  readonly busyKeys: readonly BusyKey[];
  /** Can be read once. */
  readonly commands: AsyncIterable<NumberedCommand>;
}

/** Checks every line of `send --file`, and throws if any is wrong. `check` may throw InvalidMessage. */
export async function checkCommandFile(file: string, check: (command: RawCommand) => void): Promise<CheckedFile> {
  let busyKeys: BusyKey[] = [];
  const { count, items: commands } = await checkLineFile<NumberedCommand>(file, {
    refusal: 'nothing was sent',
    limit: `a command has at most ${AWS_LIMITS.queueMessageBytes}`,
    parse(text, line) {
      const command = parseCommandLine(text);
      const prepared = prepare({ ...command, id: command.id ?? randomUUID() }, 'command');
      const delay = checkDelay(command, Date.now());
      const message = delay ? delayed(prepared, delay) : { ...prepared, isUnrepeatable: command.id === undefined };
      check(command);
      return { item: [line, message], use: command.id === undefined ? undefined : idUseOf(command, command.id, line) };
    },
    describeClash: (firstLine) =>
      `it has the key and id of line ${firstLine}, so it would be dropped; give it its own id`,
    async onChecked(uses, lines) {
      if (lines > LIMITS.rememberedIds) busyKeys = await findBusyKeys(uses);
    },
  });
  return { count, busyKeys, commands };
}
