// A parked record is not always the only copy of its message. The node that parked it may have died before it deleted
// the lane message, its write may land a second time, and a router may have sent the message twice, even to two endpoints.
// So a discard leaves a mark, by which nodes know such copies.
import { fromItem, read, readFirstItems, write, type StorePorts } from '../platform/store/items';
import { OUTLIVES_QUEUES_MS } from '../platform/store/payloads';
import { CHECKPOINT } from '../protocol/checkpoint';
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
