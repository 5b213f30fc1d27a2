import { hash } from 'node:crypto';

/** JSON that SQS and SNS accept: `JSON.stringify` leaves U+FFFE and U+FFFF bare, and they refuse both. */
export function toJson(value: unknown): string {
  return JSON.stringify(value).replace(/[\ufffe\uffff]/g, (char) => `\\u${char.charCodeAt(0).toString(16)}`);
}

/** The value of `text`, or undefined if it is not JSON. A byte order mark, which .NET writes first, is passed over. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text.startsWith('\ufeff') ? text.slice(1) : text);
  } catch {
    return undefined;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A lookup by a name that users chose, which may well be `constructor`. */
export function own<T>(record: Readonly<Record<string, T>>, name: string): T | undefined {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

/** 43 characters that SQS accepts as an id. */
export function digest(text: string): string {
  return hash('sha256', text, 'base64url');
}
