import { checkDeclaredBody } from '../../protocol/declarations';
import { own, toJson } from '../../protocol/json';
import type { QueryMessage } from '../../protocol/message';
import { NonRetryableError } from '../errors';
import type { HandlingOptions, QueryContext } from '../options';
import { rejectionReason } from '../retry/thrown';
import { requestOf, resultValue } from './invoke';

export type QueryOutcome =
  { readonly status: 'handled'; readonly value: unknown } | { readonly status: 'rejected'; readonly reason: string };

const COMMANDS_ONLY = ['send', 'publish', 'schedule', 'cancel', 'forward'];

/** Checks a query's body, and calls its handler on a copy of the state, which is JSON. Rejects with whatever fails it. */
export async function invokeQuery(
  options: HandlingOptions,
  query: QueryMessage,
  state: string | undefined,
  signal: () => AbortSignal,
): Promise<QueryOutcome> {
  const { queries = {}, messages } = options;
  const handler = own(queries, query.type);
  if (!handler) throw new NonRetryableError('NoHandler', `there is no handler for "${query.type}" under queries`);
  const checked = await checkDeclaredBody(messages, query.type, query.raw);
  if (checked?.problem !== undefined) throw new NonRetryableError('InvalidBody', checked.problem);
  const { ctx, checkUnchanged } = readOnlyContext(state, signal);
  try {
    const value: unknown = await handler.call(queries, requestOf(query, checked), ctx);
    checkUnchanged();
    return { status: 'handled', value: resultValue(value, options) };
  } catch (error) {
    const reason = rejectionReason(error);
    if (reason === undefined) throw error;
    return { status: 'rejected', reason };
  }
}

function refuse(what: string): never {
  throw new NonRetryableError('ReadOnly', `a query cannot ${what}; work on a copy, or make it a command`);
}

/** The state is compared afterwards and not frozen, since code outside strict mode writes to a frozen object with no error. */
function readOnlyContext(json: string | undefined, signal: () => AbortSignal) {
  let copy: { readonly value: unknown } | undefined;
  const ctx: QueryContext = {
    ...Object.fromEntries(COMMANDS_ONLY.map((name) => [name, () => refuse(`call ctx.${name}`)])),
    get state() {
      return json === undefined ? undefined : (copy ??= { value: JSON.parse(json) }).value;
    },
    set state(_value) {
      refuse('change ctx.state');
    },
    get signal() {
      return signal();
    },
  };
  const checkUnchanged = () => {
    const after = copy && toJson(copy.value);
    // State that an operator has stored may be spelt in another way, such as 1.0 for 1.
    if (json && after && after !== json && after !== toJson(JSON.parse(json))) refuse('change ctx.state');
  };
  return { ctx, checkUnchanged };
}
