import type { StandardSchemaV1 } from '@standard-schema/spec';
import { own, parseJson } from './json';

/* eslint-disable @typescript-eslint/no-explicit-any -- what users have not declared goes unchecked */

/** What one type of message looks like: `Input` as it is sent, `Output` as its handler sees it. */
export interface Declaration<Input = any, Output = Input, Value = any> {
  readonly schema?: StandardSchemaV1<Input, Output>;
  /** Set by `command`, `event` and `query`. What `message` declares may be used as any of the three. */
  readonly kind?: any;
  /** Declares what the handler returns. */
  returns<Returned>(): Declaration<Input, Output, Returned>;
  /** For the compiler alone. */
  readonly types?: { readonly input: Input; readonly output: Output; readonly value: Value };
}

/** Declarations by type, shared by senders and handlers. */
export type Messages = Readonly<Record<string, Declaration>>;

export type Unchecked = any;

/* eslint-enable */

export type TypeIn<M extends Messages> = keyof M & string;
export type InputOf<D extends Declaration> = NonNullable<D['types']>['input'];
/** A body and its options. The body may be left out only where an empty one would do, or where `raw` stands for it. */
export type BodyAnd<D extends Declaration, Options> =
  Record<string, never> extends InputOf<D>
    ? [body?: InputOf<D>, options?: Options]
    : [body: InputOf<D>, options?: Options] | [body: undefined, options: Options & { readonly raw: string }];
export type OutputOf<D extends Declaration> = NonNullable<D['types']>['output'];
export type ValueOf<D extends Declaration> = NonNullable<D['types']>['value'];

/** Declares a message's body: `message<Body>()` for the compiler, or `message(schema)` for run time as well. */
export function message<Input, Output = Input>(schema?: StandardSchemaV1<Input, Output>): Declaration<Input, Output> {
  return { schema, returns: () => message(schema) };
}

export type MessageKind = 'command' | 'event' | 'query';

/** A declaration that says how its message travels, and whose value comes back from JSON as it was. */
export interface DeclarationOf<Kind extends MessageKind, Input = Unchecked, Output = Input, Value = Unchecked> {
  readonly schema?: StandardSchemaV1<Input, Output>;
  readonly kind: Kind;
  /** Declares what the handler returns. A type that JSON would change, such as a Date or a Map, does not compile. */
  returns<Returned>(this: CanReturn<Kind, Returned>): DeclarationOf<Kind, Input, Output, Returned>;
  /** For the compiler alone. */
  readonly types?: { readonly input: Input; readonly output: Output; readonly value: Value };
}

/** No value has this type, so the compiler shows its text. */
export interface CompileError<Text extends string> {
  readonly error: Text;
}

/** `T`, with `never` for each part that JSON would change. An object with a method, such as a Date, has such a part. */
export type AsJson<T> = unknown extends T
  ? T
  : T extends string | number | boolean | null
    ? T
    : T extends readonly (infer Element)[]
      ? readonly AsJson<Element>[]
      : T extends bigint | symbol | void | ((...args: never) => unknown)
        ? never
        : { readonly [Field in keyof T]: AsJson<T[Field]> | undefined };

export type CanReturn<Kind extends MessageKind, Value> = Kind extends 'event'
  ? CompileError<'an event has no result'>
  : [Value] extends [AsJson<Value> | void]
    ? unknown
    : CompileError<'JSON would change this result; use plain objects, arrays, strings, numbers, booleans and null'>;

/**
 * `unknown` if a declaration is of one of these kinds or has none, and otherwise an error. It is a lookup and not a condition,
 * since the compiler could not settle a condition in code that is generic in its messages.
 */
export type MustBe<D extends Declaration, Kinds extends MessageKind> = KindErrors<Kinds>[D['kind']];

export interface KindErrors<Kinds extends MessageKind> {
  readonly [undeclared: string]: unknown;
  readonly command: 'command' extends Kinds ? unknown : CompileError<'this is a command; use send or request'>;
  readonly event: 'event' extends Kinds ? unknown : CompileError<'this is an event; use publish'>;
  readonly query: 'query' extends Kinds ? unknown : CompileError<'this is a query; use query, and queries on a node'>;
}

const declaring = <Kind extends MessageKind>(kind: Kind) =>
  function declare<Input, Output = Input>(
    schema?: StandardSchemaV1<Input, Output>,
  ): DeclarationOf<Kind, Input, Output> {
    return { schema, kind, returns: () => declare(schema) };
  };

/** Declares a command, as `message` does. It can be sent, requested and scheduled. */
export const command = declaring('command');
/** Declares an event, as `message` does. It can only be published. */
export const event = declaring('event');
/** Declares a query, as `message` does. It can only be asked with `query`, and handled under `queries`. */
export const query = declaring('query');

/** What a body's schema made of it: the value for the handler, or why the body does not fit. */
export type CheckedBody = { readonly value: unknown; readonly problem?: undefined } | { readonly problem: string };

/**
 * Runs a body through the schema that is declared for its type. Returns undefined if there is none, and a promise only
 * if the schema is asynchronous. It takes the text, so that a sender checks exactly what the handler will parse.
 */
export function checkDeclaredBody(
  messages: Messages | undefined,
  type: string,
  raw: string,
): CheckedBody | Promise<CheckedBody> | undefined {
  const result = messages && own(messages, type)?.schema?.['~standard'].validate(parseJson(raw));
  const describe = (done: StandardSchemaV1.Result<unknown>): CheckedBody =>
    done.issues ? { problem: describeIssues(type, done.issues) } : { value: done.value };
  return result && ('then' in result ? result.then(describe) : describe(result));
}

function describeIssues(type: string, issues: readonly StandardSchemaV1.Issue[]): string {
  const described = issues.slice(0, 5).map(({ path = [], message: problem }) => {
    const steps = path.map((step) => String(typeof step === 'object' ? step.key : step));
    return `${['body', ...steps].join('.')}: ${problem}`;
  });
  return `the body does not fit the declaration of ${type} (${described.join('; ')})`;
}
