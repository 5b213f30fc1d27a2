import { inspect } from 'node:util';
import * as z from 'zod';
import { isPlain } from '../protocol/exact-json';
import { suggest } from './suggest';

// Pieces of schemas whose messages name the value received and the way out.

export interface Problem {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

export function describeProblems(subject: string, problems: readonly Problem[]): string {
  const lines = problems.map(
    ({ path, message }) => `  ${path.length > 0 ? `${z.core.toDotPath([...path])}: ` : ''}${message}`,
  );
  return `${subject} ${problems.length === 1 ? 'a problem' : `${problems.length} problems`}:\n${lines.join('\n')}`;
}

/** A value as its writer would know it. JSON would show an instance of a class, a Map or a promise as "{}". */
function show(input: unknown): string {
  if (typeof input === 'function') return 'a function';
  if (typeof input === 'string') return JSON.stringify(input);
  if (typeof input !== 'object' || input === null) return inspect(input);
  if (!Array.isArray(input) && !isPlain(input)) return `an instance of ${input.constructor?.name || 'a class'}`;
  try {
    return JSON.stringify(input);
  } catch {
    return inspect(input, { breakLength: Infinity });
  }
}

const found = (input: unknown) => (input === undefined ? 'is missing' : `is ${show(input).slice(0, 60)}`);
export const needs = (what: string) => ({
  error: ({ input }: { input?: unknown }) => `${found(input)}; it must be ${what}`,
});
export const count = (most: number, least = 1) => {
  const rule = needs(`a whole number from ${least} to ${most}`);
  return z.int(rule).min(least, rule).max(most, rule);
};

/** An object that suggests a setting for each key that it does not know. */
export function settings<Shape extends z.ZodRawShape>(shape: Shape) {
  const unknown = (key: string) => `"${key}" is not a setting; ${suggest(key, Object.keys(shape))}`;
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys' ? issue.keys.map(unknown).join(' ') : needs('an object').error(issue),
  });
}
