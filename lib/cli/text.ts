import Table from 'cli-table3';
import type { Decision } from '../protocol/cluster-view';
import { safe } from '../text/lines';
import { clockTime } from '../text/numbers';

export const timestamp = (at: number) => `${new Date(at).toISOString().slice(0, 19)}Z`;

/** A command line that a shell reads back as these words. */
export function commandLine(...words: string[]): string {
  const quoted = words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`));
  return ['laneway', ...quoted].join(' ');
}

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => string;
  readonly align?: 'right';
  /** Where a table is too wide, columns that have this are left out, the highest first. */
  readonly spare?: number;
}

const EDGES = ['top', 'top-mid', 'top-left', 'top-right', 'bottom', 'bottom-mid', 'bottom-left', 'bottom-right'];
const RULES = ['left', 'left-mid', 'mid', 'mid-mid', 'right', 'right-mid'];
const GAP = '  ';
const CHARS = { ...Object.fromEntries([...EDGES, ...RULES].map((name) => [name, ''])), middle: GAP };
const STYLE = { head: [], border: [], 'padding-left': 0, 'padding-right': 0 };

export const screenWidth = () => (process.stdout.isTTY && process.stdout.columns) || Infinity;

/** Aligned lines, with the titles first. Columns with nothing in them are left out. */
export function table<Row>(rows: readonly Row[], columns: readonly Column<Row>[], width = screenWidth()): string[] {
  let shown = columns
    .map((column) => ({ ...column, cells: rows.map((row) => safe(column.cell(row))) }))
    .filter(({ cells }) => cells.some(Boolean));
  const widthOf = ({ title, cells }: (typeof shown)[number]) => Math.max(title.length, ...cells.map((c) => c.length));
  while (shown.reduce((sum, column) => sum + GAP.length + widthOf(column), -GAP.length) > width) {
    const most = Math.max(...shown.map(({ spare = 0 }) => spare));
    if (most === 0) break;
    shown = shown.filter(({ spare }) => spare !== most);
  }
  const drawn = new Table({ chars: CHARS, style: STYLE, colAligns: shown.map(({ align }) => align ?? 'left') });
  drawn.push(
    shown.map(({ title }) => title),
    ...rows.map((_, index) => shown.map(({ cells }) => cells[index])),
  );
  return rows.length === 0
    ? []
    : drawn
        .toString()
        .split('\n')
        .map((line) => line.trimEnd());
}

/** Blocks of lines, with an empty line between those that have any. */
export const paragraphs = (...blocks: (readonly string[])[]) =>
  blocks.filter((block) => block.length > 0).flatMap((block, index) => (index === 0 ? block : ['', ...block]));

export function decisionLine({ at, endpoint, what, why }: Decision & { at: number }): string {
  return `${clockTime(at)}  ${endpoint ? `${endpoint}: ` : ''}${what} (${why})`;
}

/** Breaks a line between words. The lines after the first are indented. */
export function wrap(text: string, width = screenWidth(), indent = '  '): string[] {
  const lines: string[] = [];
  for (const word of safe(text).split(/(?<=\S)(?= )/)) {
    const last = lines.at(-1);
    if (last === undefined) lines.push(word);
    else if (last.length + word.length <= width) lines[lines.length - 1] += word;
    else lines.push(indent + word.trimStart());
  }
  return lines;
}
