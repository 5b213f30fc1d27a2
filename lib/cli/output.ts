import { createInterface } from 'node:readline';
import { safe } from '../text/lines';

// Senders choose keys, types and error text, so all that the command prints goes through `safe`.

const joined = (lines: readonly string[]) => lines.map((line) => `${safe(line)}\n`).join('');

/** Resolves once stdout has taken the lines, so a slow reader slows the command. A closed pipe ends it. */
export function print(lines: readonly string[]): Promise<void> {
  endProgress();
  return new Promise((resolve, reject) => {
    process.stdout.write(joined(lines), (error?: NodeJS.ErrnoException | null) => {
      if (error?.code === 'EPIPE') process.exit();
      else if (error) reject(error);
      else resolve();
    });
  });
}

export const jsonLines = (value: unknown) => JSON.stringify(value, undefined, 2).split('\n');

/** How many characters are printed at a time. */
const PAGE_LENGTH = 32 * 1024;

/** Any number of lines, in bounded memory. */
export async function printLines(lines: AsyncIterable<string>): Promise<void> {
  const page: string[] = [];
  let length = 0;
  for await (const line of lines) {
    page.push(line);
    if ((length += line.length + 1) < PAGE_LENGTH) continue;
    await print(page.splice(0));
    length = 0;
  }
  await print(page);
}

async function* listLines<Item>(items: AsyncIterable<Item>, toJson: (item: Item) => string): AsyncGenerator<string> {
  let last: string | undefined;
  for await (const item of items) {
    yield last === undefined ? '[' : `${last},`;
    last = `  ${toJson(item)}`;
  }
  yield* last === undefined ? ['[]'] : [last, ']'];
}

/** One JSON array of any length, an item a line. */
export const printJsonList = (items: AsyncIterable<unknown>) => printLines(listLines(items, JSON.stringify));

/** The same, of items that are JSON already. */
export const printJsonTexts = (texts: AsyncIterable<string>) => printLines(listLines(texts, String));

const CLEAR_LINE = '\r\x1b[K';
const progressShown = { text: '', at: 0, onScreen: false };

/** For people, on stderr, so that stdout stays the result alone. */
export function note(...lines: string[]): void {
  endProgress();
  process.stderr.write(joined(lines));
}

function endProgress(): void {
  if (progressShown.onScreen) process.stderr.write(CLEAR_LINE);
  progressShown.onScreen = false;
}

/** One line that is drawn over itself in a terminal, and written every two seconds elsewhere. Quick jobs show none. */
export function progress(text: string): void {
  const { isTTY, columns } = process.stderr;
  const now = performance.now();
  if (text === progressShown.text || now - progressShown.at < (isTTY ? 100 : 2000)) return;
  Object.assign(progressShown, { text, at: now, onScreen: isTTY });
  process.stderr.write(isTTY ? CLEAR_LINE + safe(text).slice(0, (columns || 80) - 1) : joined([text]));
}

export const canAsk = () => process.stdin.isTTY && process.stderr.isTTY;

export async function confirm(question: string): Promise<boolean> {
  endProgress();
  const reader = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D close the reader, with no answer.
  const answer = await new Promise<string>((resolve) => {
    reader.on('close', () => resolve('')).question(`${safe(question)} [y/N] `, resolve);
  });
  reader.close();
  return /^y(es)?$/i.test(answer.trim());
}

export async function flush(): Promise<void> {
  endProgress();
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
}
