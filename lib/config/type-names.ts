const UNSEEN_AT_AN_END = /^[\s\p{Cc}\p{Cf}]|[\s\p{Cc}\p{Cf}]$/u;

/** What is wrong with the spelling of a type, if anything. Such a slip cannot be seen, and the type would never match. */
export function strayCharacterProblem(type: string): string | undefined {
  const stray = UNSEEN_AT_AN_END.exec(type)?.[0].codePointAt(0);
  if (stray === undefined) return undefined;
  const what =
    stray === 0x20 ? 'spaces' : `the invisible character U+${stray.toString(16).toUpperCase().padStart(4, '0')}`;
  return `${JSON.stringify(type)} has ${what} at its start or end, so it would not match the type itself; trim it`;
}

/** The same for a type, or the start of one followed by a star. */
export function typePatternProblem(pattern: string): string | undefined {
  const isWellFormed = /^(?!$)[^*]*\*?$/.test(pattern);
  return (
    strayCharacterProblem(pattern) ??
    (isWellFormed ? undefined : 'must be a type, or the start of one followed by a single "*"')
  );
}
