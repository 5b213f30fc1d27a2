import type { InputOf, ResultOf, Taking } from '../../api';
import type { Problem } from '../../problem';
import { token } from './token';

export class CallError extends Error {
  readonly kind: Problem['kind'] | 'unreachable';
  readonly code?: Problem['code'];

  constructor({ kind, message, code }: Pick<CallError, 'kind' | 'message' | 'code'>) {
    super(message);
    this.kind = kind;
    this.code = code;
  }
}

export const isProblem = (error: unknown, kind: CallError['kind']) => error instanceof CallError && error.kind === kind;

async function call<Result>(path: string, request: RequestInit): Promise<Result> {
  const headers = { authorization: `Bearer ${token()}`, 'content-type': 'application/json' };
  const response = await fetch(`/api/${path}`, { ...request, headers }).catch(() => {
    throw new CallError({ kind: 'unreachable', message: 'the console does not answer; see that it still runs' });
  });
  const { result, problem } = (await response.json()) as { result: Result; problem?: Problem };
  if (problem) throw new CallError(problem);
  return result;
}

export function get<Name extends Taking<'GET'>>(name: Name, input: InputOf<Name>, signal?: AbortSignal) {
  return call<ResultOf<Name>>(`${name}?${new URLSearchParams({ input: JSON.stringify(input) })}`, { signal });
}

export function post<Name extends Taking<'POST'>>(name: Name, input: InputOf<Name>) {
  return call<ResultOf<Name>>(name, { method: 'POST', body: JSON.stringify(input) });
}
