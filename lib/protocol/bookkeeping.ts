import * as z from 'zod/mini';
import { effectSchema } from './effects';
import { flag, Format, type FormatOptions, type Shape } from './format';
import { inFull, shortened } from './id-notes';
import { positionFields } from './position';

export const watermarkSchema = z.object({ ...positionFields, generation: z.number() });

/** How far a stream of messages has come, and the generation that routed the last of them. */
export type Watermark = Shape<typeof watermarkSchema>;

const idLogSchema = z.object({
  /** Random, so that an aggregate which is deleted and made again starts with no ids. */
  name: z.string(),
  /** It has been exported, and its pages are still those of its source. */
  isBorrowed: z.optional(z.boolean()),
  /** How many ids are in pages. */
  sealed: z.number(),
  /** How many of those, the oldest, are in the archive. */
  archived: z.number(),
  /** No command whose id is in a page was sent later than this, by SQS's clock. */
  sentAt: z.number(),
  /** The pages up to this number expire, since the aggregate's own item was due to when they were last written. */
  expiring: z.optional(z.number()),
  /** Those that hold the latest `idWindow` ids are kept until this time at least. */
  keptUntil: z.optional(z.number()),
});

/** Where an aggregate's older command ids are: see lib/state/id-log.ts. */
export type IdLog = Shape<typeof idLogSchema>;

/** `short` says that the notes among its ids are stored in their short form. The code always sees them in full. */
interface WithIds {
  readonly ids: string;
  readonly short?: true;
}

export const storedIds = ({ ids, short }: WithIds): string => (short ? shortened(ids) : ids);

/** Version 2 has that form, which a reader of version 1 would take for other ids. */
function formatWithIds<T extends WithIds>({ name, schema }: Pick<FormatOptions<T, T>, 'name' | 'schema'>): Format<T> {
  return new Format<T>({
    name,
    schema,
    upgrades: [(older) => older],
    versionFor: ({ short }) => (short ? 2 : 1),
    mapping: {
      read: (stored) => (stored.short ? { ...stored, ids: inFull(stored.ids) } : stored),
      write: (value) => (value.short ? { ...value, ids: storedIds(value) } : value),
    },
  });
}

const idPageSchema = z.object({
  /** It stands for the ids of its log from number `start` up to `end`, counted from 0. */
  start: z.number(),
  end: z.number(),
  /** No command before `start` was sent later than this. */
  earlierSentAt: z.number(),
  /** All those ids, or in the archive those of one bucket, back to back. */
  ids: z.string(),
  short: flag,
});

export type IdPage = Shape<typeof idPageSchema>;
export const ID_PAGE = formatWithIds<IdPage>({ name: 'a page of command ids', schema: idPageSchema });

const schema = z.object({
  /** The version of the user's own shape of the state. */
  stateVersion: z.number(),
  /** The key, where the item is named by a hash of it, so that a listing can show it. */
  key: z.optional(z.string()),
  /** By stream, the last message applied. Two endpoints keep no order between them, so each has its own. */
  marks: z.record(z.string(), watermarkSchema),
  /** Hashes of the latest command ids, back to back. */
  ids: z.string(),
  short: flag,
  /** The latest time at which an applied command was sent, by SQS's clock. */
  sentAt: z.optional(z.number()),
  idLog: z.optional(idLogSchema),
  /** From this time the state reads as absent, and its named timers do not fire. See lib/state/expiry.ts. */
  expiresAt: z.optional(z.number()),
  /** A random one for each of the last states that operators have set, who can then tell that a write has landed although others have followed it. */
  setIds: z.optional(z.array(z.string())),
  /** The aggregate of Laneway's own store that it was last exported from. */
  exportedFrom: z.optional(z.string()),
  /** How many ids it had when it was last imported, its `sentAt` then, and each `name` that it had had. */
  imported: z.optional(z.object({ ids: z.number(), sentAt: z.optional(z.number()), names: z.array(z.string()) })),
  /** By name, the token of each timer that is set. */
  timers: z.optional(z.record(z.string(), z.string())),
  /** Given at the aggregate's first forward, so that it can tell a command that comes back to it from a copy. */
  name: z.optional(z.string()),
  /** In a store with no name, the endpoints whose nodes have saved it. See lib/routing/same-store.ts. */
  savedBy: z.optional(z.array(z.string())),
  /** The names of the stores of the user's own that have had it, so that one to which it is moved can tell that it has their ids. */
  savedIn: z.optional(z.array(z.string())),
  /** By stream, the effects of its last commit, or the stored payload that holds them. They may not have gone out. */
  outbox: z.record(z.string(), z.union([z.array(effectSchema), z.string()])),
  /** The last outboxes of streams under earlier generations, stored apart. See `withOutbox`. */
  formerOutboxes: z.optional(
    z.array(z.object({ stream: z.string(), mark: watermarkSchema, payload: z.string(), replacedAt: z.number() })),
  ),
});

/** What is committed with an aggregate's state to make it exact. */
export type Bookkeeping = Shape<typeof schema>;
export const BOOKKEEPING = formatWithIds<Bookkeeping>({ name: "an aggregate's bookkeeping", schema });

const importNoteSchema = z.object({ from: z.optional(z.string()), into: z.string() });

/** That states have been imported into an aggregate, and from which, if their bookkeeping says. See lib/state/moved-books.ts. */
export type ImportNote = Shape<typeof importNoteSchema>;
export const IMPORT_NOTE = new Format<ImportNote>({ name: 'the note of an import', schema: importNoteSchema });
