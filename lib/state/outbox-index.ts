// An outbox that is stored apart expires, and a parked command may need it for any time. Routers send such an outbox once a
// day has passed, but they cannot read a store of the user's own. So each outbox that belongs to one is listed under its key,
// and routers keep it for as long as a command that it may be of is parked.
import { readItems, write, type StorePorts } from '../platform/store/items';
import { prolongPayload } from '../platform/store/payloads';
import { CHECKPOINT } from '../protocol/checkpoint';
import { OUTLIVES_COPIES_MS } from '../protocol/lateness';
import { PARTITIONS } from '../protocol/partitions';
import { sortablePosition, type Position } from '../protocol/position';

/** Failed commits of one run end at few positions, so a command's outbox is among the first few from its own on. */
const CANDIDATES = 64;

/** This leaves room for routers that do not run for a long time. */
const PROLONGED_MS = 2 * OUTLIVES_COPIES_MS;

/** A place in one of a key's streams. */
interface Place {
  readonly group: string;
  readonly stream: string;
  readonly position: Position;
}

// The entries lie beside the key's checkpoints, whose sort keys have no space.
const prefixOf = ({ stream }: Place) => `outbox ${stream} `;
const startOf = (place: Place) => prefixOf(place) + sortablePosition(place.position);

/** `place` is that of the last command in the outbox's commit. */
export async function listOutbox(ports: StorePorts, place: Place, payload: string): Promise<void> {
  const key = { pk: PARTITIONS.note + place.group, sk: `${startOf(place)} ${payload}` };
  await write(ports, CHECKPOINT, key, {}, { keepMs: OUTLIVES_COPIES_MS });
}

/**
 * Keeps the listed outboxes that may hold the sends of the command at this place. A commit that has failed leaves an entry too, so
 * any number may come first, and each attempt adds one. So what is counted is the positions at which commits have ended.
 */
export async function prolongOutboxes(ports: StorePorts, place: Place): Promise<void> {
  const query = { prefix: prefixOf(place), after: startOf(place) };
  const ends = new Set<string>();
  for await (const { pk, sk, expiresAt = 0 } of readItems(ports, PARTITIONS.note + place.group, query)) {
    if (ends.add(sk.slice(0, sk.lastIndexOf(' '))).size > CANDIDATES) return;
    if (expiresAt * 1000 > ports.clock.wall() + OUTLIVES_COPIES_MS) continue;
    await prolongPayload(ports, sk.slice(sk.lastIndexOf(' ') + 1), PROLONGED_MS);
    await write(ports, CHECKPOINT, { pk, sk }, {}, { keepMs: PROLONGED_MS });
  }
}
