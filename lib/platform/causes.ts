import { isRecord } from '../protocol/json';

const MOST_CAUSES = 32;

/** An error, then its causes and the members of any AggregateError among them, nearest first. */
export function causesOf(error: unknown): unknown[] {
  // A Set goes on to what is added while it is walked, and meets each cause of a cycle once.
  const causes = new Set([error]);
  for (const one of causes) {
    if (!isRecord(one)) continue;
    const members: unknown[] = Array.isArray(one.errors) ? one.errors.slice(0, MOST_CAUSES) : [];
    for (const next of [one.cause, ...members]) if (next !== undefined && causes.size < MOST_CAUSES) causes.add(next);
  }
  return [...causes];
}

/** What one error says of itself: its message, and its code unless the message has that. */
export function wordsOf(error: unknown): string {
  const { code, message } = isRecord(error) ? error : { code: undefined, message: error };
  const text = typeof message === 'string' ? message : '';
  if (typeof code !== 'string' || text.includes(code)) return text;
  return text ? `${text} (${code})` : code;
}

/**
 * An error's message, followed by whatever its causes add. The message alone often names no reason: `fetch` says "fetch
 * failed", and a connection that is refused at each of a host's addresses gives an AggregateError with no message.
 */
export function messageWithCauses(error: unknown): string {
  const said: string[] = [];
  for (const words of causesOf(error).map(wordsOf))
    if (words && !said.some((earlier) => earlier.includes(words))) said.push(words);
  return said.join('; caused by: ');
}
