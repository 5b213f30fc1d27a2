// `program.ts` imports this before any command has loaded, so it imports nothing.

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export const DURATION_SHAPE = 'a number with a unit of ms, s, m, h or d, such as 15m';
export const TIME_SHAPE = 'a time with its zone, such as 2030-01-31T09:00:00Z or 2030-01-31T10:00+01:00';

/** In milliseconds. Undefined if the text is not a duration. */
export function parseDuration(text: string): number | undefined {
  const [, count, unit = ''] = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(text) ?? [];
  const unitMs = UNIT_MS[unit];
  return unitMs && Math.round(Number(count) * unitMs);
}

/** In milliseconds since 1970. Undefined if the text is no time, or has no zone, and so could mean several. */
export function parseTime(text: string): number | undefined {
  const [, day] = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)$/.exec(text) ?? [];
  const time = Date.parse(text);
  // `Date.parse` takes the 30th of February for a day in March.
  return day && !Number.isNaN(time) && new Date(day).toISOString().startsWith(day) ? time : undefined;
}
