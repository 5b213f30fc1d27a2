import { createScanner } from 'jsonc-parser';
import { suggest } from '../../config/suggest';
import { isRecord, parseJson } from '../../protocol/json';
import { InvalidMessage } from '../../protocol/outgoing';
import { whyNotJson } from '../../text/json';
import { shorten } from '../../text/lines';

/** The file is not JSON Lines, so the lines after this one have nothing to add. */
export class WrongLayout extends InvalidMessage {}

/** What the lines of one kind of file hold. */
export interface LineShape {
  readonly fields: readonly string[];
  /** The usual fields, as a person would write them. */
  readonly example: string;
  /** Says where a field that is not one of these belongs. */
  readonly dataGoes: string;
}

/** One line of a file of JSON Lines. It keeps the text of each field, since JavaScript would round a long number. */
export class JsonLine {
  readonly value: Record<string, unknown>;
  readonly sources = new Map<string, string>();
  private readonly wayOut: string;

  /** Throws InvalidMessage, as its methods do. */
  constructor(
    line: string,
    private readonly shape: LineShape,
  ) {
    const wayOut = (this.wayOut = `put one whole ${shape.example} object on each line`);
    if (/^\s*\[/.test(line)) throw new WrongLayout(`it opens a list; ${wayOut}, as \`jq -c '.[]'\` does`);
    if (line.trim() === '{')
      throw new WrongLayout(`it opens an object of several lines; ${wayOut}, as \`jq -c .\` does`);
    const value = parseJson(line);
    if (value === undefined) throw new InvalidMessage(`it ${whyNotJson(line)}; ${wayOut}`);
    if (!isRecord(value)) throw new InvalidMessage(`it is no object; ${wayOut}`);
    this.value = value;
    this.readSources(line);
  }

  /** The text of a field that must be there. */
  source(field: string): string {
    const source = this.sources.get(field);
    if (source === undefined) throw new InvalidMessage(`"${field}" is missing; ${this.wayOut}`);
    return source;
  }

  /** A field that is text, or a whole number of any length. */
  name(field: string): string {
    const [given, source] = [this.value[field], this.source(field)];
    if (typeof given === 'string') return given;
    if (/^-?\d+$/.test(source)) return source;
    throw new InvalidMessage(`"${field}" is ${shorten(source, 30)}; it must be text in quotes, or a whole number`);
  }

  private readSources(line: string): void {
    const scanner = createScanner(line, true);
    let [depth, start, field] = [0, 0, ''];
    for (scanner.scan(); scanner.getTokenOffset() < line.length; scanner.scan()) {
      const offset = scanner.getTokenOffset();
      const token = line.charAt(offset);
      if (token === '{' || token === '[') depth++;
      else if (depth === 1 && token === ':') start = offset + 1;
      else if (depth === 1 && token === '"' && start === 0) field = this.checkField(scanner.getTokenValue());
      else if (depth === 1 && (token === ',' || token === '}') && start > 0) {
        this.sources.set(field, line.slice(start, offset).trim());
        start = 0;
      }
      if (token === '}' || token === ']') depth--;
    }
  }

  private checkField(field: string): string {
    const { fields, dataGoes } = this.shape;
    if (this.sources.has(field)) throw new InvalidMessage(`"${field}" is given twice; remove one`);
    if (fields.includes(field)) return field;
    const wayOut = `${suggest(field, fields).replace(/[^?]$/, '$&.')} ${dataGoes}`;
    throw new InvalidMessage(`"${shorten(field, 40)}" is not a field; ${wayOut}`);
  }
}
