import { hash } from 'node:crypto';
import * as z from 'zod/mini';
import { Format, type Shape } from './format';
import { resultSchema } from './results';

/**
 * A client that waits for many results has them delivered to a mailbox: a partition in which one write holds many results, and
 * one query finds them all. A ticket names a mailbox and a numbered slot in it. It is a UUID of version 8, the one that is left to
 * applications, so it can also be the request's id. The last group is random, so that no id can be guessed from another.
 */
const TICKET = /^[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-8[\da-f]{3}-[\da-f]{12}$/;

/** Finding one result by its id reads at most this many. */
export const MAILBOX_SLOTS = 512;

/** A larger result takes a write unit of its own anyway, and in a mailbox every look would read it again. */
export const MAILED_RESULT_BYTES = 1024;

export interface Address {
  readonly mailbox: string;
  /** Three hexadecimal digits, so that slots sort as text. */
  readonly slot: string;
}

export const isTicket = (text: string | undefined): text is string => text !== undefined && TICKET.test(text);

/** `seed` is a fresh id, here and below. */
export const newMailbox = (seed: string) => hash('sha256', seed, 'hex').slice(0, 15);

export function newTicket(mailbox: string, slot: number, seed: string): string {
  const version = `8${slot.toString(16).padStart(3, '0')}`;
  const random = hash('sha256', seed, 'hex').slice(0, 12);
  return `${mailbox.slice(0, 8)}-${mailbox.slice(8, 12)}-${version}-8${mailbox.slice(12)}-${random}`;
}

export function addressOf(ticket: string): Address {
  return { mailbox: ticket.slice(0, 8) + ticket.slice(9, 13) + ticket.slice(20, 23), slot: ticket.slice(15, 18) };
}

const letterSchema = z.object({
  /** Both as SQS carries them. */
  key: z.string(),
  id: z.string(),
  /** Left out where the id is the ticket. */
  ticket: z.optional(z.string()),
  /** Left out where it is too large, and so is only in its own item. */
  result: z.optional(resultSchema),
});

/** One request's entry in a mailbox. */
export type Letter = Shape<typeof letterSchema>;

export const ticketOf = ({ ticket, id }: Letter) => ticket ?? id;

/** The letters of one write. */
export const LETTERS = new Format<{ readonly letters: readonly Letter[] }>({
  name: 'a batch of results',
  schema: z.object({ letters: z.array(letterSchema) }),
});
