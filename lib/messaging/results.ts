import type { Item } from '../platform/ports';
import { newItem, read, readAll, write, type StorePorts } from '../platform/store/items';
import { readPayload, storePayload } from '../platform/store/payloads';
import { toSqsId } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import { isTicket, MAILED_RESULT_BYTES } from '../protocol/mailbox';
import type { QueryMessage } from '../protocol/message';
import { answerKeepMs } from '../protocol/queries';
import { PARTITIONS } from '../protocol/partitions';
import {
  confirmedFor,
  inPlaceOf,
  isConfirmedFor,
  isFinal,
  isTrueOf,
  mayRepeatCopy,
  REJECTION,
  RESULT,
  sharedWith,
  supersedes,
  type Asker,
  type Inquiry,
  type QueryResult,
  type Rejection,
  type StoredResult,
} from '../protocol/results';
import { CLOCKS_APART_MS, DAY_MS } from '../protocol/timing';
import { hasCurrentProtocol } from '../protocol/version';
import { isUnexpired, letterFor, post } from './mailbox';

const REJECTION_MS = 14 * DAY_MS;

/** The most of a result that is kept in one item. Only the state in a store of the user's own makes a larger one. */
const ITEM_BYTES = LIMITS.resultBytes + 16 * 1024;

/** For writers that do not know the node's `idWindowHours`: the longest that it can be. */
export const LONGEST_RESULT_MS = LIMITS.idWindowHours * 3_600_000;

type Named = { readonly key: string; readonly id: string };

const resultKey = ({ key, id }: Named) => ({ pk: PARTITIONS.result + toSqsId(key), sk: toSqsId(id) });

/** Stores how a handler's call ended, over whatever was said before. */
export async function writeResult(
  ports: StorePorts,
  command: Named,
  result: StoredResult,
  keepMs: number,
): Promise<void> {
  const key = resultKey(command);
  let data = RESULT.encode(result);
  // Its chunks stay among the key's results, which are all that a sender may read.
  if (data.length * 3 > ITEM_BYTES && Buffer.byteLength(data) > ITEM_BYTES) {
    const payload = await storePayload(ports, RESULT, result, keepMs, key.pk);
    data = RESULT.encode({ status: 'handled', payload, confirmed: result.confirmed });
  }
  await ports.store.put(newItem(ports, key, data, keepMs));
}

/**
 * The same for a sender who may wait at a mailbox. An id that is a ticket leads to its letter, so a small result then needs no item
 * of its own. Any other gets that first, so that whoever has read the letter can also find the result by its id.
 */
export async function deliverResult(
  ports: StorePorts,
  command: Named,
  result: StoredResult,
  keepMs: number,
  ticket: string | undefined,
): Promise<void> {
  if (!isTicket(ticket)) return writeResult(ports, command, result, keepMs);
  const [key, id] = [toSqsId(command.key), toSqsId(command.id)];
  const note = { key, id, ticket: ticket === id ? undefined : ticket };
  const bytes = Buffer.byteLength(JSON.stringify({ ...note, result }));
  const fits = bytes <= MAILED_RESULT_BYTES;
  if (!fits || note.ticket) await writeResult(ports, command, result, keepMs);
  await post(ports, fits ? { ...note, result } : note, Math.min(bytes, MAILED_RESULT_BYTES), keepMs);
}

export function writeQueryResult(ports: StorePorts, query: QueryMessage, result: QueryResult): Promise<void> {
  return deliverResult(ports, query, result, answerKeepMs(query), query.id);
}

export const deleteResult = ({ store }: StorePorts, command: Named) => store.delete(resultKey(command));

/** Stores what `revise` makes of the stored result, unless that is undefined or must not take its place. */
export async function reviseResult(
  ports: StorePorts,
  command: Named,
  revise: (stored: StoredResult | undefined) => StoredResult | undefined | Promise<StoredResult | undefined>,
  keepMs = LONGEST_RESULT_MS,
): Promise<void> {
  for (;;) {
    let item = await ports.store.get(resultKey(command));
    let stored = unexpired(ports, item);
    const mailed = await findLetter(ports, command, stored);
    if (mailed) {
      // Whoever repeats the request looks in its own item, and may be too old to know of mailboxes.
      const copy = { ...newItem(ports, resultKey(command), RESULT.encode(mailed.result)), expiresAt: mailed.expiresAt };
      if (!(await ports.store.put(copy, item?.rev ?? null))) continue;
      [item, stored] = [copy, mailed.result];
    }
    const next = await revise(stored);
    if (!next || (stored && !supersedes(next, stored))) return;
    const revised = newItem(ports, resultKey(command), RESULT.encode(inPlaceOf(stored, next)), keepMs);
    // Confirming a result does not lengthen its life, or it would outlast the chunks of a large one.
    const expiresAt = stored && isFinal(stored) && stored.status === next.status ? item?.expiresAt : revised.expiresAt;
    if (await ports.store.put({ ...revised, expiresAt }, item?.rev ?? null)) return;
  }
}

/**
 * Tells the sender of a copy that never came that the result of the copy before it holds for it too. `layout` is that of the table by
 * which the inquiry has been answered. Whoever has left an aggregate unread gives none.
 */
export function shareResult(ports: StorePorts, inquiry: Inquiry, layout: string | undefined): Promise<void> {
  return reviseResult(ports, inquiry, (stored) => {
    if (!stored || isTrueOf(stored, inquiry.copy) || !mayRepeatCopy(stored, inquiry)) return undefined;
    const shared = sharedWith(stored, [inquiry.copy]);
    // A resend may have been applied where the inquiry could not look.
    const mayHaveMissed = inquiry.firstSentAt !== undefined && (!layout || layout !== (stored.only?.layout ?? layout));
    // Or it has come by an aggregate that has committed some copy of the command, and has forwarded that.
    const isInDoubt = mayHaveMissed || inquiry.forwards;
    return shared.status === 'discarded' && isInDoubt ? { ...shared, mayHaveApplied: true } : shared;
  });
}

/**
 * What to store for a repeat that an aggregate has recognised: the stored result if that agrees with how the command ended, confirmed
 * for this copy. Undefined where that would tell its sender nothing new.
 */
export async function resultOfRepeat(
  ports: StorePorts,
  repeat: Named & Asker & { readonly type: string },
  stored: StoredResult | undefined,
  endpoint: string,
  ending: 'handled' | 'rejected',
): Promise<StoredResult | undefined> {
  const isFinalResult = stored !== undefined && isFinal(stored);
  if (isFinalResult && isConfirmedFor(stored, repeat.copy, (repeat.sentAt ?? 0) + CLOCKS_APART_MS)) return undefined;
  // A command that was forwarded to several endpoints may have ended one way at each, and then the one that has applied it counts.
  const isRejected = ending === 'rejected';
  const agrees = isFinalResult && (stored.status === 'rejected' ? isRejected : !isRejected || repeat.forwards);
  return agrees ? confirmedFor(stored, repeat) : resultOfEnding(ports, repeat, endpoint, ending);
}

/** The result of a command that left none or whose result has expired, from how its aggregate says that it ended. */
export async function resultOfEnding(
  ports: StorePorts,
  command: Named & Asker & { readonly type: string },
  endpoint: string,
  ending: 'handled' | 'rejected',
): Promise<StoredResult> {
  const rejection = await readRejection(ports, command, endpoint);
  // The first release remembered the id of a rejected command as it did any other, so there the record decides.
  const counts = rejection?.type === command.type && (ending === 'rejected' || !hasCurrentProtocol(rejection));
  if (!counts && ending === 'handled') return confirmedFor({ status: 'applied' }, command);
  const reason = counts
    ? rejection.reason
    : 'it was rejected earlier; `laneway failures --rejected` may have the reason';
  return confirmedFor({ status: 'rejected', reason }, command);
}

/** A command's result, wherever it is. */
export async function readResult(ports: StorePorts, command: Named): Promise<StoredResult | undefined> {
  const stored = await readOwnResult(ports, command);
  return (await findLetter(ports, command, stored))?.result ?? stored;
}

/** The result in the mailbox that a command's id names, unless the one in its own item is as good or later. */
async function findLetter(ports: StorePorts, { key, id }: Named, own: StoredResult | undefined) {
  if (!isTicket(id) || (own?.status === 'handled' && isFinal(own))) return undefined;
  const found = await letterFor(ports, toSqsId(key), id);
  const result = found?.letter.result;
  return result && !(own && supersedes(own, result)) ? { result, expiresAt: found.expiresAt } : undefined;
}

/** The result in a command's own item, which is all that there can be unless its id is a ticket. */
export async function readOwnResult(ports: StorePorts, command: Named): Promise<StoredResult | undefined> {
  const key = resultKey(command);
  const stored = unexpired(ports, await ports.store.get(key));
  if (stored?.status !== 'handled' || !stored.payload) return stored;
  return { ...(await readPayload(ports, RESULT, stored.payload, key.pk)), confirmed: stored.confirmed };
}

function unexpired({ clock }: StorePorts, item: Item | undefined): StoredResult | undefined {
  return item && isUnexpired(clock, item) ? RESULT.decode(item.data) : undefined;
}

const rejectionKey = ({ key, id }: Named, endpoint: string, eventType?: string) => ({
  pk: PARTITIONS.rejected,
  sk: `${toSqsId(key)} ${endpoint} ${toSqsId(id)}${eventType === undefined ? '' : ` ${toSqsId(eventType)}`}`,
});

async function readRejection(ports: StorePorts, command: Named, endpoint: string): Promise<Rejection | undefined> {
  return (await read(ports, REJECTION, rejectionKey(command, endpoint)))?.value;
}

export async function writeRejection(ports: StorePorts, rejection: Rejection): Promise<void> {
  const key = rejectionKey(rejection, rejection.endpoint, rejection.event && rejection.type);
  await write(ports, REJECTION, key, rejection, { keepMs: REJECTION_MS });
}

export async function* listRejections(ports: StorePorts, key?: string): AsyncGenerator<Rejection> {
  const prefix = key === undefined ? undefined : `${toSqsId(key)} `;
  for await (const { value } of readAll(ports, REJECTION, PARTITIONS.rejected, { prefix })) {
    const { protocol, event, ...rejection } = value;
    yield rejection;
  }
}
