import * as z from 'zod/mini';
import type { Admin } from '../admin';
import type { Clock } from '../platform/ports';
import { ConsoleError } from './problem';

/** What the console works with. */
export interface ConsoleSession {
  readonly admin: Admin;
  readonly clock: Clock;
  readonly context: string;
  readonly region: string;
  /** For the audit. */
  readonly who: string;
  readonly readOnly: boolean;
  /** What to tell a person about an error. */
  explain(this: void, error: unknown): string;
}

/** One call of the page's API. The page takes the types of its input and its result from here. */
export interface Operation<Method = 'GET' | 'POST', Input = unknown, Result = unknown> {
  readonly method: Method;
  /** A read-only console refuses it. */
  readonly isChange: boolean;
  /** The signal is aborted when the page no longer waits. A change goes on all the same. */
  run(input: Input, signal: AbortSignal): Promise<Result>;
}

function defining<Method>(method: Method, isChange: boolean) {
  return <Fields extends z.core.$ZodLooseShape, Result>(
    fields: Fields,
    run: (input: z.infer<z.ZodMiniObject<Fields, z.core.$strict>>, signal: AbortSignal) => Result | Promise<Result>,
  ): Operation<Method, Parameters<typeof run>[0], Result> => {
    // A misspelt field is refused, since leaving it out could select every message.
    const schema = z.strictObject(fields);
    return {
      method,
      isChange,
      async run(input, signal) {
        const parsed = schema.safeParse(input);
        if (parsed.success) return run(parsed.data, signal);
        const [{ path = [], code = '' } = {}] = parsed.error.issues;
        throw new ConsoleError(
          'invalid',
          `${path.join('.') || 'the request'} is not valid (${code.replace('_', ' ')})`,
        );
      },
    };
  };
}

export const read = defining('GET' as const, false);
/** A read whose input does not fit an address, or that asks something of the leader. */
export const postedRead = defining('POST' as const, false);
export const change = defining('POST' as const, true);

export const text = z.string().check(z.minLength(1));
export const optionalText = z.optional(text);
export const optionalFlag = z.optional(z.boolean());

export const selection = z.strictObject({
  record: optionalText,
  key: optionalText,
  type: z.optional(z.string()),
  endpoint: optionalText,
  status: z.optional(z.enum(['failed', 'waiting'])),
  search: optionalText,
  errorGroup: optionalText,
  parkedUntil: z.optional(z.number()),
});

export const moveFields = {
  types: z.array(text).check(z.minLength(1)),
  to: text,
  from: optionalText,
  unordered: optionalFlag,
  split: optionalFlag,
};
