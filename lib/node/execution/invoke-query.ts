import { HandlerSpan } from '../../platform/telemetry/tracing';
import { checkDeclaredBody } from '../../protocol/declarations';
import { own, toJson } from '../../protocol/json';
import type { QueryMessage } from '../../protocol/message';
import { NonRetryableError } from '../errors';
import type { Context, QueryContext } from '../options';
import { describeThrown, rejectionReason } from '../retry/thrown';
import { requestOf, resultValue, type HandlerSettings } from './invoke';
import { throughMiddleware } from './middleware';

export type QueryOutcome =
  { readonly status: 'handled'; readonly value: unknown } | { readonly status: 'rejected'; readonly reason: string };

const COMMANDS_ONLY = ['send', 'publish', 'schedule', 'cancel', 'forward'];

/** Checks a query's body, and calls its handler on a copy of the state, which is JSON. Rejects with whatever fails it. */
export async function invokeQuery(
  options: HandlerSettings,
  query: QueryMessage,
  state: string | undefined,
  signal: () => AbortSignal,
): Promise<QueryOutcome> {
  const { queries = {}, messages, middleware } = options;
  const handler = own(queries, query.type);
  if (!handler) throw new NonRetryableError('NoHandler', `there is no handler for "${query.type}" under queries`);
  const checked = await checkDeclaredBody(messages, query.type, query.raw);
  if (checked?.problem !== undefined) throw new NonRetryableError('InvalidBody', checked.problem);
  const { ctx, checkUnchanged } = readOnlyContext(state, signal);
  const request = requestOf(query, checked);
  const handle = (): unknown => handler.call(queries, request, ctx);
  const call = () =>
    middleware
      ? throughMiddleware(middleware, { ...request, attempt: 1, isQuery: true }, ctx as Context, handle)
      : handle();
  const span = HandlerSpan.start(query, options.endpoint);
  try {
    const returned = await (span ? span.run(call) : call());
    checkUnchanged();
    const value = resultValue(returned, options);
    span?.end('handled');
    return { status: 'handled', value };
  } catch (error) {
    const reason = rejectionReason(error);
    span?.end(reason === undefined ? 'failed' : 'rejected', describeThrown(error).name);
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
