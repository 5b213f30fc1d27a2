import type { RawCommand } from '../../admin';
import { DELAY_OPTIONS, type DelayOptions } from '../../protocol/delays';
import { InvalidMessage } from '../../protocol/outgoing';
import { JsonLine } from './json-line';
import { parseTime, TIME_SHAPE } from './times';

const SHAPE = {
  fields: ['type', 'key', 'body', 'id', ...DELAY_OPTIONS],
  example: '{ "type", "key", "body" }',
  dataGoes: 'A command\'s data goes inside "body"',
};

/** Reads one line of `send --file`. Throws InvalidMessage. */
export function parseCommandLine(text: string): RawCommand {
  const line = new JsonLine(text, SHAPE);
  const { value, sources } = line;
  const id = (value.id ?? undefined) === undefined ? undefined : line.name('id');
  return { type: line.name('type'), key: line.name('key'), id, raw: sources.get('body') ?? '{}', ...delayIn(value) };
}

/** Whoever sends the command checks the numbers. */
function delayIn({ afterMs, at }: Record<string, unknown>): DelayOptions {
  const time = typeof at === 'string' ? parseTime(at) : at;
  if (at !== undefined && time === undefined) throw new InvalidMessage(`"at" must be ${TIME_SHAPE}`);
  return { afterMs: afterMs ?? undefined, at: time ?? undefined } as DelayOptions;
}
