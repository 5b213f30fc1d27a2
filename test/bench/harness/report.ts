/** What the command line chose. */
export interface Settings {
  readonly runs: number;
  readonly json: boolean;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Each figure's median. */
export function medians<T extends Record<string, number>>(samples: readonly T[]): T {
  const names = Object.keys(samples[0]);
  return Object.fromEntries(names.map((name) => [name, median(samples.map((sample) => sample[name]))])) as T;
}

/** Measures each subject in turn, again and again, so that a slow spell of the machine falls on all alike. */
export async function inTurns<Subject, T extends Record<string, number>>(
  runs: number,
  subjects: readonly Subject[],
  measure: (subject: Subject, run: number) => Promise<T>,
): Promise<T[]> {
  const samples = subjects.map((): T[] => []);
  for (let run = 0; run < runs; run++) {
    for (const [index, subject] of subjects.entries()) samples[index].push(await measure(subject, run));
  }
  return samples.map(medians);
}

export const figure = (value: number, digits = 0) =>
  value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });

/** Prints Markdown, as docs/performance.md holds it. */
export function printTable(title: string, head: readonly string[], rows: readonly (readonly string[])[]): void {
  const widths = head.map((_, column) => Math.max(3, ...[head, ...rows].map((row) => row[column].length)));
  const line = (cells: readonly string[]) => `| ${cells.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |`;
  const lines = [head, widths.map((width) => '-'.repeat(width)), ...rows].map(line);
  console.log(`\n### ${title}\n\n${lines.join('\n')}`);
}

const targets: string[][] = [];

function target(what: string, bound: 'at least' | 'at most', limit: number, value: number, unit: string): void {
  const met = bound === 'at least' ? value >= limit : value <= limit;
  const measured = figure(value, Math.abs(value) < 1 ? 3 : Math.abs(value) < 10 ? 2 : 0);
  targets.push([what, `${bound} ${limit}${unit}`, `${measured}${unit}`, met ? 'met' : 'MISSED']);
}

export const atLeast = (what: string, limit: number, value: number, unit = '') =>
  target(what, 'at least', limit, value, unit);
export const atMost = (what: string, limit: number, value: number, unit = '') =>
  target(what, 'at most', limit, value, unit);

/** A miss is reported and fails nothing, since speed depends on the machine. A wrong result throws. */
export function printTargets(): void {
  if (targets.length > 0) printTable('Targets', ['What', 'Target', 'Measured', 'Verdict'], targets);
}
