// Compiled by kinds.test.ts, and never run. Each marked line must fail to compile, and no other may.
import { command, event, message, query } from '../../lib/protocol/declarations';
import type { BodyAnd, Messages, TypeIn } from '../../lib/protocol/declarations';
import type { Answer } from '../../lib/client/answers';
import type { Client, CommandOptions } from '../../lib/client/client';
import type { HandlingOptions } from '../../lib/node/options';

interface Tree {
  name: string;
  note?: string | null;
  children: Tree[];
}

export const messages = {
  Place: command<{ quantity: number }>().returns<{ total: number } | undefined>(),
  Placed: event(),
  Summary: query().returns<Tree>(),
  Either: message().returns<Date>(),
};

command().returns<void>();
command().returns<[string, Record<string, number>]>();
// @ts-expect-error a Date comes back as text
command().returns<{ at: Date }>();
// @ts-expect-error a Map comes back empty
query().returns<Map<string, number>>();
// @ts-expect-error JSON has no bigint
query().returns<{ sums?: bigint[] }>();
// @ts-expect-error undefined in an array comes back as null
query().returns<(string | undefined)[]>();
// @ts-expect-error an event has no result
event().returns<number>();

export async function use(client: Client<typeof messages>, untyped: Client, anyType: string) {
  await client.send('Place', 'k', { quantity: 1 });
  await client.publish('Placed', 'k');
  const answer = await client.query('Summary', 'k');
  if (answer.status === 'handled') answer.value.children satisfies Tree[];
  await Promise.all([client.send('Either', 'k'), client.publish('Either', 'k'), client.query('Either', 'k')]);
  await Promise.all([untyped.send(anyType, 'k'), untyped.publish('Any', 'k'), untyped.query(anyType, 'k')]);
  // @ts-expect-error a command is not published
  await client.publish('Place', 'k', { quantity: 1 });
  // @ts-expect-error an event is not sent
  await client.send('Placed', 'k');
  // @ts-expect-error a query is not requested
  await client.request('Summary', 'k');
  // @ts-expect-error a command is not a query
  await client.query('Place', 'k', { quantity: 1 });
  // @ts-expect-error the body is still checked
  await client.send('Place', 'k', { quantity: '1' });
}

export async function askAgain(client: Client<typeof messages>, untyped: Client, anyType: string) {
  const typed = await client.result('k', 'id', { type: 'Place', timeoutMs: 1 });
  if (typed.status === 'handled') typed.value satisfies { total: number } | undefined;
  // @ts-expect-error the value has its declared type, and no other
  if (typed.status === 'handled') typed.value satisfies string;
  const plain = await client.result('k', 'id', { timeoutMs: 1 });
  // @ts-expect-error with no type, the value is unknown
  if (plain.status === 'handled') plain.value satisfies object | undefined;
  await Promise.all([client.result('k', 'id'), untyped.result('k', 'id', { type: anyType })]);
  // @ts-expect-error an event has no result
  await client.result('k', 'id', { type: 'Placed' });
  // @ts-expect-error the type is not declared
  await client.result('k', 'id', { type: 'Plaec' });
}

/** A stand-in that was written before `result` took a type. */
export const standIn: Pick<Client<typeof messages>, 'result'> = {
  result: async (key, id): Promise<Answer> => ({ id, status: 'handled', value: key }),
};

/** Code that is generic in its messages, and was written before there were kinds. */
export function sendAny<M extends Messages, T extends TypeIn<M>>(
  client: Client<M>,
  type: T,
  ...rest: BodyAnd<M[T], CommandOptions>
) {
  return client.send(type, 'k', ...rest);
}

export const node: HandlingOptions<typeof messages, Tree> = {
  handlers: {
    Place({ body }, ctx) {
      ctx.publish('Placed');
      // @ts-expect-error a command is not published
      ctx.publish('Place', body);
      // @ts-expect-error an event is not sent
      ctx.send('Placed', 'k');
      // @ts-expect-error a query is not scheduled
      ctx.schedule('later', 'Summary', {}, { afterMs: 1 });
      return { total: body.quantity };
    },
    Placed() {},
    // @ts-expect-error a query is handled under queries
    Summary: () => ({ name: '', children: [] }),
  },
  queries: {
    Summary(_query, ctx) {
      // @ts-expect-error the state is read-only
      ctx.state = undefined;
      // @ts-expect-error and so is all that is in it
      ctx.state?.children[0]?.children.pop();
      // @ts-expect-error a query cannot send
      ctx.send('Place', 'k', { quantity: 1 });
      return ctx.state ?? { name: '', children: [] };
    },
    // @ts-expect-error a command is handled under handlers
    Place: () => undefined,
  },
};
