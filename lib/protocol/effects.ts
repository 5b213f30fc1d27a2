import { hasForked } from './branch';
import * as z from 'zod/mini';
import { Format, type Shape } from './format';
import { isTicket } from './mailbox';
import { attributesSchema, messageSchema, type Message } from './message';
import { confirmedFor, forCopy, rejectionSchema, resultSchema, type StoredResult } from './results';

const preparedSchema = z.object({
  body: z.string(),
  group: z.string(),
  deduplicationId: z.string(),
  attributes: attributesSchema,
  traceHeader: z.optional(z.string()),
});

export const effectSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.enum(['send', 'publish']), message: preparedSchema }),
  z.object({ kind: z.literal('forward'), message: messageSchema, id: z.string() }),
  z.object({
    kind: z.literal('result'),
    key: z.string(),
    id: z.string(),
    result: resultSchema,
    /** Its sender waits at a mailbox. `true` stands for the id, which keeps an outbox small. */
    ticket: z.optional(z.union([z.literal(true), z.string()])),
  }),
  z.object({ kind: z.literal('rejection'), rejection: rejectionSchema }),
]);

/** Something that a committed command causes outside its state. Doing one twice does no more than doing it once. */
export type Effect = Shape<typeof effectSchema>;

/** A commit's effects, where they are too large to stay beside its state. */
export const STORED_OUTBOX = new Format<readonly Effect[]>({ name: 'an outbox', schema: z.array(effectSchema) });

/** The effect that answers a request. An answer is final where an aggregate remembers the id, so that no copy runs. */
export function resultEffect(message: Message, result: StoredResult, isFinal: boolean): Effect {
  const { key, id, copy } = message;
  const effect = {
    kind: 'result',
    key,
    id,
    result: isFinal ? confirmedFor(result, message) : forCopy(result, message),
  } as const;
  return isTicket(copy) ? { ...effect, ticket: copy === id || copy } : effect;
}

export function forwardEffect(message: Message, from: string, forwardTo: string, id: string): Effect {
  // A tick has used up its token by now, and a stray has run, so either goes on as an ordinary command.
  const { tick: _used, scheduledRaw: _next, strayedFrom: _ran, mayBeDiscarded: _retried, ...command } = message;
  const cameThrough = [...new Set([...(message.cameThrough ?? []), message.forwardTo ?? from, from])];
  const forwards = (message.forwards ?? 0) + 1;
  const sinceFork = sinceForkAfter(message, from);
  return { kind: 'forward', id, message: { ...command, forwardTo, cameThrough, sinceFork, forwards } };
}

/**
 * Where a command can no longer go once this endpoint has forwarded it. An aggregate runs a command again each time that it comes
 * back, and once for all the branches that meet there. A forked command that went in a circle would be both at once, and what
 * counted would depend on which branch was faster. So from its first fork on, a command comes to each endpoint at most once.
 */
export function sinceForkAfter(message: Message, endpoint: string): string[] | undefined {
  return hasForked(message.hops) ? [...(message.sinceFork ?? []), endpoint] : undefined;
}

/** The next endpoint answers a forwarded request. Until it has, what an earlier copy was told no longer holds. */
export function withdrawnResult(message: Message): Effect[] {
  return message.copy && message.copy !== message.id ? [resultEffect(message, { status: 'unknown' }, false)] : [];
}

/** The endpoints that a handler has forwarded its command to. */
export function forwardedTo(effects: readonly Effect[]): string[] {
  return effects.flatMap((effect) => (effect.kind === 'forward' ? (effect.message.forwardTo ?? []) : []));
}
