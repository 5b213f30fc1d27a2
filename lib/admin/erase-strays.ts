// Some of a key's data is in items that the key does not lead to: stored payloads, which are named at random and may have
// outlived whatever referred to them, and the outboxes of other keys that have sent to it, and clients' mailboxes. Only a
// scan finds them.
import { eraseLetters } from '../messaging/mailbox';
import type { Item, Ports } from '../platform/ports';
import {
  deletePayload,
  isChunked,
  payloadBegunBy,
  readPayload,
  replacePayload,
  unlessMissing,
} from '../platform/store/payloads';
import { scanItems, type ScanOptions } from '../platform/store/scan';
import { BOOKKEEPING, type Bookkeeping } from '../protocol/bookkeeping';
import { STORED_OUTBOX, type Effect } from '../protocol/effects';
import { readMeta, readSignal } from '../protocol/entry';
import { PARTITIONS } from '../protocol/partitions';

/** Each takes a key, or its message group. */
export interface ErasureScope {
  isErased(key: string): boolean;
  /**
   * Whether an erased key may have a commit whose outbox has not gone out. What that sends to other keys is theirs, and would
   * be lost if it were erased, so it stays until the key is erased again.
   */
  mayOweSends(key: string): boolean;
}

/** By id, the payloads to erase, each with the list to leave in its place. A single message leaves nothing. */
export type StrayPayloads = Map<string, readonly Effect[] | undefined>;

/** A message has its key before its body. Quotes within a body are escaped, so nothing there can match. */
const FIRST_KEY = /[{,]"key":("[^"\\]*(?:\\.[^"\\]*)*")/;

/** Finds the payloads of the erased keys. It takes what was sent to those keys out of outboxes, and their results out of mailboxes. */
export async function scanForStrays(
  ports: Ports,
  scope: ErasureScope,
  options: ScanOptions,
  counts: { results: number },
): Promise<StrayPayloads> {
  const payloads: StrayPayloads = new Map();
  for await (const item of scanItems(ports, [PARTITIONS.state, PARTITIONS.payload, PARTITIONS.mailbox], options)) {
    if (item.pk.startsWith(PARTITIONS.mailbox))
      counts.results += await eraseLetters(ports, item, (key) => scope.isErased(key));
    if (item.pk.startsWith(PARTITIONS.state) && !scope.isErased(item.pk.slice(PARTITIONS.state.length)))
      await trimOutboxes(ports, item, scope);
    const id = payloadBegunBy(item);
    if (id === undefined || !item.blob) continue;
    const head = Buffer.from(item.blob).toString();
    if (head.startsWith('[{"kind":')) {
      const effects = (await readPayload(ports, STORED_OUTBOX, id).catch(unlessMissing)) ?? [];
      const kept = withoutErased(effects, scope);
      // A payload of several chunks cannot be written in one step, so another key's is left until it expires.
      if (kept.length < effects.length && (kept.length === 0 || !isChunked(id))) payloads.set(id, kept);
    } else if (head === '[]') {
      if (isChunked(id)) payloads.set(id, []);
    } else if (scope.isErased(JSON.parse(FIRST_KEY.exec(head)?.[1] ?? '""') as string)) {
      payloads.set(id, head.startsWith('[') ? [] : undefined);
    }
  }
  return payloads;
}

export async function erasePayloads(ports: Ports, payloads: StrayPayloads): Promise<void> {
  for (const [id, list] of payloads) await (list ? replacePayload(ports, id, list) : deletePayload(ports, id));
}

async function trimOutboxes(ports: Ports, scanned: Item, scope: ErasureScope): Promise<void> {
  for (let item: Item | undefined = scanned; item; item = await ports.store.get(item)) {
    // Another key's item that cannot be read must not keep this key from being erased.
    const book = BOOKKEEPING.tryDecode(item.data);
    if (!book) return;
    const outbox = trimmedOutboxes(book, scope);
    if (Object.entries(book.outbox).every(([stream, { length }]) => outbox[stream]?.length === length)) return;
    if (await ports.store.put({ ...item, rev: ports.newId(), data: BOOKKEEPING.encode({ ...book, outbox }) }, item.rev))
      return;
  }
}

/** An outbox that is stored apart is left to the scan. */
export function trimmedOutboxes({ outbox }: Bookkeeping, scope: ErasureScope): Bookkeeping['outbox'] {
  const trim = (kept: readonly Effect[] | string) => (typeof kept === 'string' ? kept : withoutErased(kept, scope));
  return Object.fromEntries(Object.entries(outbox).map(([stream, kept]) => [stream, trim(kept)]));
}

function withoutErased(effects: readonly Effect[], scope: ErasureScope): Effect[] {
  return effects.filter((effect) => {
    const [receiver, sender] = keysOf(effect);
    return !scope.isErased(receiver) && (sender === undefined || !scope.isErased(sender) || scope.mayOweSends(sender));
  });
}

/** The key that an effect is for, and the key whose handler has caused it. */
function keysOf(effect: Effect): [receiver: string, sender?: string] {
  switch (effect.kind) {
    case 'send':
    case 'publish': {
      const signal = readSignal(effect.message);
      const sent = signal?.kind === 'timer' ? signal.set?.command : readMeta(effect.message.attributes);
      return [effect.message.group, sent?.cause?.key];
    }
    case 'forward':
      return [effect.message.key];
    case 'result':
      return [effect.key];
    case 'rejection':
      return [effect.rejection.key];
  }
}
