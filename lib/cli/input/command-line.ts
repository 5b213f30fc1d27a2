import { createScanner } from 'jsonc-parser';
import type { RawCommand } from '../../admin';
import { suggest } from '../../config/suggest';
import { DELAY_OPTIONS, type DelayOptions } from '../../protocol/delays';
import { isRecord, parseJson } from '../../protocol/json';
import { InvalidMessage } from '../../protocol/outgoing';
import { shorten } from '../text';
import { whyNotJson } from './syntax';
import { parseTime, TIME_SHAPE } from './times';

const FIELDS = ['type', 'key', 'body', 'id', ...DELAY_OPTIONS];
const SHAPE = 'put one whole { "type", "key", "body" } object on each line';

/** The file is not JSON Lines, so the lines after this one have nothing to add. */
export class WrongLayout extends InvalidMessage {}

/** Reads one line of `send --file`. Throws InvalidMessage. */
export function parseCommandLine(line: string): RawCommand {
  if (/^\s*\[/.test(line)) throw new WrongLayout(`it opens a list; ${SHAPE}, as \`jq -c '.[]'\` does`);
  if (line.trim() === '{') throw new WrongLayout(`it opens an object of several lines; ${SHAPE}, as \`jq -c .\` does`);
  const value = parseJson(line);
  if (value === undefined) throw new InvalidMessage(`it ${whyNotJson(line)}; ${SHAPE}`);
  if (!isRecord(value)) throw new InvalidMessage(`it is no object; ${SHAPE}`);
  const sources = fieldSources(line);
  const name = (field: string) => {
    const given = value[field];
    if (typeof given === 'string') return given;
    // JavaScript would round a long number.
    if (typeof given === 'number' && /^-?\d+$/.test(sources.get(field) ?? '')) return sources.get(field) ?? '';
    if (given === undefined) throw new InvalidMessage(`"${field}" is missing; ${SHAPE}`);
    const found = shorten(sources.get(field) ?? '', 30);
    throw new InvalidMessage(`"${field}" is ${found}; it must be text in quotes, or a whole number`);
  };
  const id = (value.id ?? undefined) === undefined ? undefined : name('id');
  return { type: name('type'), key: name('key'), id, raw: sources.get('body') ?? '{}', ...delayIn(value) };
}

/** Whoever sends the command checks the numbers. */
function delayIn({ afterMs, at }: Record<string, unknown>): DelayOptions {
  const time = typeof at === 'string' ? parseTime(at) : at;
  if (at !== undefined && time === undefined) throw new InvalidMessage(`"at" must be ${TIME_SHAPE}`);
  return { afterMs: afterMs ?? undefined, at: time ?? undefined } as DelayOptions;
}

/** The text of each field of a line that is known to be a JSON object. */
function fieldSources(line: string): Map<string, string> {
  const sources = new Map<string, string>();
  const scanner = createScanner(line, true);
  let [depth, start, field] = [0, 0, ''];
  for (scanner.scan(); scanner.getTokenOffset() < line.length; scanner.scan()) {
    const offset = scanner.getTokenOffset();
    const token = line.charAt(offset);
    if (token === '{' || token === '[') depth++;
    else if (depth === 1 && token === ':') start = offset + 1;
    else if (depth === 1 && token === '"' && start === 0) field = checkField(scanner.getTokenValue(), sources);
    else if (depth === 1 && (token === ',' || token === '}') && start > 0) {
      sources.set(field, line.slice(start, offset).trim());
      start = 0;
    }
    if (token === '}' || token === ']') depth--;
  }
  return sources;
}

function checkField(field: string, earlier: ReadonlyMap<string, string>): string {
  if (earlier.has(field)) throw new InvalidMessage(`"${field}" is given twice; remove one`);
  if (FIELDS.includes(field)) return field;
  const wayOut = `${suggest(field, FIELDS).replace(/[^?]$/, '$&.')} A command's data goes inside "body"`;
  throw new InvalidMessage(`"${shorten(field, 40)}" is not a field; ${wayOut}`);
}
