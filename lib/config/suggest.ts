import { closest, distance } from 'fastest-levenshtein';

function didYouMean(name: string, known: readonly string[]): string | undefined {
  const nearest = closest(name.slice(0, 100), known);
  const near = distance(name.slice(0, 100).toLowerCase(), nearest.toLowerCase()) <= Math.max(2, name.length / 3);
  return near ? `did you mean "${nearest}"?` : undefined;
}

const chooseFrom = (known: readonly string[]) =>
  `choose from ${known.slice(0, 12).join(', ')}${known.length > 12 ? ', ...' : ''}`;

/** The advice for a mistyped name: the name that was probably meant, or else the names that exist. */
export function suggest(name: string, known: readonly string[]): string {
  if (known.length === 0) return 'there are none';
  return didYouMean(name, known) ?? chooseFrom(known);
}

/** Both, for names that a user cannot look up in a config or in the docs. */
export function suggestAndList(name: string, known: readonly string[]): string {
  const guess = known.length > 1 && didYouMean(name, known);
  return guess ? `${chooseFrom(known)}; ${guess}` : suggest(name, known);
}
