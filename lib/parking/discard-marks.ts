// A parked record is not always the only copy of its message. The node that parked it may have died before it deleted
// the lane message, its write may land a second time, and a router may have sent the message twice, even to two endpoints.
// So a discard leaves a mark, by which nodes know such copies.
//
// What a handler sends or forwards can also enter the entry queue twice, at two positions, if its node dies before it has
// acknowledged its own command. Nobody has asked for that repeat, so it has a second mark that does not go by position.
import { fromItem, read, readFirstItems, write, type StorePorts } from '../platform/store/items';
import { OUTLIVES_QUEUES_MS } from '../platform/store/payloads';
import { CHECKPOINT } from '../protocol/checkpoint';
import { digest } from '../protocol/json';
import { AWS_LIMITS } from '../protocol/limits';
import type { Arrival, Message } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import { positionOf, sortablePosition, type Position } from '../protocol/position';

// The marks lie beside the key's checkpoints, whose sort keys are the names of endpoints and so have no space.
const PREFIX = '* ';
const keyOf = (group: string, message: Message) => ({
  pk: PARTITIONS.note + group,
  sk: `${PREFIX}${sortablePosition(message)} ${message.subscription ?? ''}`,
});

/**
 * Lists the keys from which a router's second copy has been discarded. The first copy may still be on its way, and nothing
 * in it tells its node to look for a mark. No message group has a space in it, so this is no key's partition.
 */
const AWAITING_COPIES = `${PARTITIONS.note} awaiting copies`;

/** A message that comes this long after its first copy could have is one that SQS may no longer drop as a repeat. */
export const LATE_MS = AWS_LIMITS.deduplicationMs - 5000;

type Sent = Pick<Message, 'id' | 'sentAt' | 'cause' | 'causeSentAt' | 'delayedMs'> &
  Pick<Message, 'subscription' | 'forwards' | 'forwardTo' | 'branch'>;

const isFromHandler = ({ cause, forwards }: Sent) => cause !== undefined || forwards !== undefined;

/** A sender's own repeat leads to the same ids with another time, so what that sends may run. */
function sendKeyOf(group: string, { id, sentAt, causeSentAt, subscription, forwards, forwardTo, branch }: Sent) {
  const name = JSON.stringify([id, causeSentAt ?? sentAt, subscription, forwards, forwardTo, branch]);
  return { pk: PARTITIONS.note + group, sk: `sent ${digest(name)}` };
}

/** Whether a handler may have sent this before, so long ago that SQS has let it in again. `at` is by SQS's clock. */
export function mayBeSentAgain(message: Sent, at: number): boolean {
  const { sentAt, causeSentAt = sentAt, delayedMs = 0 } = message;
  return isFromHandler(message) && at - causeSentAt - delayedMs > LATE_MS;
}

/** Records that an operator has discarded or cancelled a message, if a handler has sent it. */
export async function markSendDropped(ports: StorePorts, group: string, message: Sent): Promise<void> {
  if (isFromHandler(message))
    await write(ports, CHECKPOINT, sendKeyOf(group, message), {}, { keepMs: OUTLIVES_QUEUES_MS });
}

/** Whether a message that has come at this time is a handler's repeat of one that an operator has dropped. */
export async function isDroppedSend(ports: StorePorts, group: string, message: Sent, at: number): Promise<boolean> {
  return mayBeSentAgain(message, at) && (await read(ports, CHECKPOINT, sendKeyOf(group, message))) !== undefined;
}

export async function markDiscarded(ports: StorePorts, record: Parked): Promise<void> {
  const { group, chain, message, source, generation } = record;
  const options = { keepMs: OUTLIVES_QUEUES_MS };
  if (message.resent) await write(ports, CHECKPOINT, { pk: AWAITING_COPIES, sk: group }, {}, options);
  const mark = { settled: { ...positionOf(message), source, generation }, discardedFrom: chain };
  await write(ports, CHECKPOINT, keyOf(group, message), mark, options);
}

/** The chain from which this message has been discarded, if it has been. */
export async function discardedFrom(ports: StorePorts, group: string, arrival: Arrival): Promise<string | undefined> {
  const mark = (await read(ports, CHECKPOINT, keyOf(group, arrival.message)))?.value;
  return mark?.settled?.source === arrival.source ? mark.discardedFrom : undefined;
}

/** No later message of the key has a mark. */
export async function lastDiscarded(ports: StorePorts, group: string): Promise<Position | undefined> {
  const [item] = await readFirstItems(ports, PARTITIONS.note + group, 1, { prefix: PREFIX, descending: true });
  return item && fromItem(CHECKPOINT, item).value.settled;
}

/** The first of the keys that may yet get a first copy of something discarded, and whether they are all. */
export async function sampleAwaitingCopies({ store }: StorePorts, limit: number) {
  const { items, next } = await store.query(AWAITING_COPIES, { limit });
  return { groups: items.map(({ sk }) => sk), complete: next === undefined };
}
