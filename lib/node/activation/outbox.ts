import type { KeyOwner } from '../../lanes/key-owner';
import { performEffect } from '../../messaging/effects';
import { INLINE_BYTES, OUTLIVES_QUEUES_MS, storePayload } from '../../platform/store/payloads';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { STORED_OUTBOX, type Effect } from '../../protocol/effects';
import { own } from '../../protocol/json';
import { OUTLIVES_COPIES_MS } from '../../protocol/lateness';
import { LIMITS } from '../../protocol/limits';
import type { Arrival, Message } from '../../protocol/message';
import type { Position } from '../../protocol/position';
import { streamOf } from '../../state/bookkeeping';
import { listOutbox } from '../../state/outbox-index';

/**
 * `next` with the outbox of an arrival's stream replaced by a commit's effects. `marks` are those before the commit. The outbox
 * before it has gone out, or its lane would not have gone on. Large effects are stored apart, so that they cannot crowd the state out of its item.
 *
 * An outbox holds bodies and results, and only its own stream's next commit drops it. That may never come once the state is
 * deleted, or once the routes have changed. Nobody here can tell whether it has gone out, so it is then stored apart too,
 * where it expires.
 *
 * The same goes for the stream's own outbox at its first commit of a generation. The key may have changed lanes, and its
 * fence may have fallen while the command that is to send that outbox was hidden in the old one.
 */
export async function withOutbox(
  owner: KeyOwner,
  { marks }: Pick<Bookkeeping, 'marks'>,
  next: Bookkeeping,
  arrival: Arrival,
  effects: readonly Effect[],
  { isDeletion, isUserCode }: { readonly isDeletion: boolean; readonly isUserCode: boolean },
): Promise<Bookkeeping> {
  const { sentAt: now } = arrival.message;
  // Routers cannot send the outbox of a store of the user's own, so a stray may be parked, and need it for any time.
  const former = next.formerOutboxes?.filter(({ replacedAt }) => isUserCode || now - replacedAt < OUTLIVES_QUEUES_MS);
  let book = former ? { ...next, formerOutboxes: former.length > 0 ? former : undefined } : next;
  if (effects.length === 0 && Object.keys(book.outbox).length === 0) return book;
  const storeApart = (kept: readonly Effect[], stream: string, position: Position | undefined) => {
    const { ports, group } = owner;
    const store = async () => {
      const payload = await storePayload(ports, STORED_OUTBOX, kept, OUTLIVES_COPIES_MS);
      if (isUserCode && position) await listOutbox(ports, { group, stream, position }, payload);
      return payload;
    };
    return owner.retryWhileOwned('store an outbox', store, { refusalFails: true });
  };
  const stream = streamOf(arrival);
  const { [stream]: last, ...others } = book.outbox;
  const mark = own(marks, stream);
  if (last && mark && mark.generation < (own(next.marks, stream)?.generation ?? 0)) {
    const replaced = {
      stream,
      mark,
      payload: typeof last === 'string' ? last : await storeApart(last, stream, mark),
      replacedAt: now,
    };
    book = { ...book, formerOutboxes: [...(former ?? []), replaced].slice(-LIMITS.liveGenerations) };
  }
  const outbox = { ...others };
  for (const [other, kept] of Object.entries(others)) {
    const mayBeLeft = isDeletion || (own(book.marks, other)?.generation ?? 0) < arrival.generation;
    if (mayBeLeft && typeof kept !== 'string') outbox[other] = await storeApart(kept, other, own(book.marks, other));
  }
  if (effects.length === 0) return { ...book, outbox };
  const stays = !isDeletion && Buffer.byteLength(JSON.stringify([outbox, effects])) <= INLINE_BYTES;
  return {
    ...book,
    outbox: { ...outbox, [stream]: stays ? effects : await storeApart(effects, stream, own(next.marks, stream)) },
  };
}

/**
 * Carries out committed effects. The messages for any one key keep their order. Throws Interrupted, or AttemptError if
 * AWS refuses one for good.
 */
export async function sendEffects(
  owner: KeyOwner,
  { type, id }: Message,
  effects: readonly Effect[],
  keepResultsMs: number,
): Promise<void> {
  if (effects.length === 0) return;
  const { delivery } = owner;
  // A key that has been put back sends all its effects again when it returns.
  const isWanted = () => owner.isWorking(delivery);
  let left = effects;
  let error: string | undefined;
  const sendLeft = async () => {
    const outcomes = await Promise.allSettled(
      left.map((effect) => performEffect(owner, effect, keepResultsMs, isWanted)),
    );
    left = left.filter((_, index) => outcomes[index]?.status === 'rejected');
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  };
  const options = { refusalFails: true, onFailure: (failure: unknown) => (error = String(failure)) };
  await owner.waitIfSlow(
    () => ({ reason: 'outbox', type, id, error }),
    owner.retryWhileOwned('send what a handler has sent', sendLeft, options),
  );
}
