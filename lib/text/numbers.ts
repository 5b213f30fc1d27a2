/** `toLocaleString` would spend 10 ms loading its locale. */
export const number = (value: number) => String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ',');

export const counted = (count: number, noun: string) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

export const percent = (share: number) => `${Math.round(share * 100)}%`;

/** Sorted numbers, with runs joined: "0-3,7". */
export function ranges(numbers: readonly number[]): string {
  const runs: [number, number][] = [];
  for (const value of numbers) {
    const run = runs.at(-1);
    if (run?.[1] === value - 1) run[1] = value;
    else runs.push([value, value]);
  }
  return runs.map(([from, to]) => (from === to ? from : `${from}-${to}`)).join(',') || '-';
}

/** The local time of day. */
export const clockTime = (at: number) => new Date(at).toTimeString().slice(0, 8);
