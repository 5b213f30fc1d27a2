// The types that the page and the server share.
import type { Refused } from '../protocol/refusal';
import type { changes } from './changes';
import type { reads } from './reads';

type Operations = ReturnType<typeof reads> & ReturnType<typeof changes>;

export type OperationName = keyof Operations;

/** The names of the operations that take one method. */
export type Taking<Method> = {
  [Name in OperationName]: Operations[Name]['method'] extends Method ? Name : never;
}[OperationName];

export type InputOf<Name extends OperationName> = Parameters<Operations[Name]['run']>[0];

/** JSON has no undefined, so that comes as null. */
type OverJson<Result> = Result extends undefined ? null : Result;

export type ResultOf<Name extends OperationName> = OverJson<
  Exclude<Awaited<ReturnType<Operations[Name]['run']>>, Refused<unknown>>
>;
