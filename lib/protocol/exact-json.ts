import { toJson } from './json';

type Flaw = { path: string; found: string };

const MOST_DEPTH = 200;

/**
 * JSON for a value that must come back as it is. Throws, naming the place, where it would not.
 * `lenient` lets dates and class instances through, as senders expect of a message.
 */
export function toExactJson(value: unknown, what: string, lenient = false): string {
  const flaw = findFlaw(value, lenient, 0);
  if (!flaw) return toJson(value);
  throw new TypeError(
    `${what}${flaw.path.slice(0, 200)} is ${flaw.found}, which JSON cannot hold; ` +
      'use plain objects, arrays, strings, finite numbers, booleans and null',
  );
}

function findFlaw(value: unknown, lenient: boolean, depth: number): Flaw | undefined {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : { path: '', found: String(value) };
  if (typeof value !== 'object') return { path: '', found: value === undefined ? 'undefined' : `a ${typeof value}` };
  if (depth > MOST_DEPTH) return { path: '', found: `circular, or nested over ${MOST_DEPTH} deep` };
  if (lenient && typeof (value as { toJSON?: unknown }).toJSON === 'function') return undefined;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const flaw = findFlaw(value[index], lenient, depth + 1);
      if (flaw) return { ...flaw, path: `[${index}]${flaw.path}` };
    }
    return undefined;
  }
  if (lenient ? Symbol.toStringTag in value : !isPlain(value))
    return { path: '', found: `a ${value.constructor?.name}` };
  for (const name in value) {
    const field = (value as Record<string, unknown>)[name];
    // A field that is undefined reads the same when it is left out.
    const flaw = field === undefined ? undefined : findFlaw(field, lenient, depth + 1);
    if (flaw) return { ...flaw, path: `.${name}${flaw.path}` };
  }
  return undefined;
}

/** Also true of an object from another realm, such as a test runner's. */
export function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
