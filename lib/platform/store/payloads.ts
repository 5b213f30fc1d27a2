import type { Format } from '../../protocol/format';
import { PARTITIONS } from '../../protocol/partitions';
import { DAY_MS } from '../../protocol/timing';
import type { ItemKey } from '../ports';
import { newItem, type StorePorts } from './items';

/** A value up to this size stays in the record that it belongs to. A larger one is stored apart, as a payload. */
export const INLINE_BYTES = 8 * 1024;

const CHUNK_BYTES = 350 * 1024;
/** A partition takes this many in a second. Further chunks go one by one, since of many at once some would be throttled at every try. */
const CHUNKS_AT_ONCE = 3;

/** Longer than SQS keeps any message that could refer to a stored thing. */
export const OUTLIVES_QUEUES_MS = 15 * DAY_MS;

export class MissingPayload extends Error {
  override readonly name = 'MissingPayload';
}

const chunkKey = (id: string, index: number, pk?: string) =>
  pk ? { pk, sk: `${id} ${index}` } : { pk: PARTITIONS.payload + id, sk: String(index) };

/** Stores a value of any size, in chunks, in a partition of its own or in `pk`. Returns its id, which also counts them. */
export async function storePayload<T extends object>(
  ports: StorePorts,
  format: Format<T>,
  value: T,
  keepMs?: number,
  pk?: string,
): Promise<string> {
  const { id, stored } = beginPayload(ports, format, value, keepMs, pk);
  await stored;
  return id;
}

/** The same, for a caller that needs the id at once. */
export function beginPayload<T extends object>(
  ports: StorePorts,
  format: Format<T>,
  value: T,
  keepMs?: number,
  pk?: string,
) {
  const bytes = Buffer.from(JSON.stringify(value));
  const count = Math.ceil(bytes.length / CHUNK_BYTES);
  const id = `${count}-${ports.newId()}`;
  const chunks = chunkKeys(id, pk).map((key, index) => ({
    ...newItem(ports, key, format.header(value), keepMs),
    blob: bytes.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES),
  }));
  const store = async () => {
    await Promise.all(chunks.slice(0, CHUNKS_AT_ONCE).map((chunk) => ports.store.put(chunk)));
    for (const chunk of chunks.slice(CHUNKS_AT_ONCE)) await ports.store.put(chunk);
  };
  return { id, stored: store() };
}

function chunkKeys(id: string, pk?: string) {
  // The id can come from a sender, and no value that Laneway stores has this many chunks.
  const count = Math.min(Number.parseInt(id) || 1, 1000);
  return Array.from({ length: count }, (_, index) => chunkKey(id, index, pk));
}

export async function readPayload<T extends object>(
  { store }: StorePorts,
  format: Format<T>,
  id: string,
  pk?: string,
): Promise<T> {
  const chunks: Uint8Array[] = [];
  let header = '';
  for (const key of chunkKeys(id, pk)) {
    const item = await store.get(key);
    if (!item?.blob) throw new MissingPayload(`the stored payload ${id} has expired or been deleted`);
    header = item.data;
    chunks.push(item.blob);
  }
  return format.decodeApart(header, Buffer.concat(chunks).toString());
}

/** For `catch`, where a payload may have expired or been erased. */
export function unlessMissing(error: unknown): undefined {
  if (error instanceof MissingPayload) return undefined;
  throw error;
}

/** The first chunk says whose the payload is, so it goes last, and what a crash leaves behind can still be erased. */
export async function deletePayload({ store }: StorePorts, id: string): Promise<void> {
  const [, ...rest] = chunkKeys(id);
  await Promise.all(rest.map((key) => store.delete(key)));
  await store.delete(chunkKey(id, 0));
}

/** Keeps a payload for this long from now. It leaves a chunk alone that an erasure is just replacing. */
export async function prolongPayload(ports: StorePorts, id: string, keepMs: number): Promise<void> {
  for (const key of chunkKeys(id)) {
    const item = await ports.store.get(key);
    if (item) await ports.store.put({ ...newItem(ports, key, item.data, keepMs), blob: item.blob }, item.rev);
  }
}

export const isChunked = (id: string) => chunkKeys(id).length > 1;

/** The id of the payload that an item is the first chunk of, if it is. */
export function payloadBegunBy({ pk, sk }: ItemKey): string | undefined {
  return pk.startsWith(PARTITIONS.payload) && sk === '0' ? pk.slice(PARTITIONS.payload.length) : undefined;
}

/**
 * Puts a list that fits in one chunk in a payload's place, since whoever refers to the payload would wait for ever if it were
 * deleted. The other chunks become spaces, which JSON ignores. They follow the first, so an empty list in the first of several
 * chunks says that there may be more to do.
 */
export async function replacePayload(ports: StorePorts, id: string, list: readonly object[]): Promise<void> {
  for (const [index, key] of chunkKeys(id).entries()) {
    const item = await ports.store.get(key);
    const blob = Buffer.from(index === 0 ? JSON.stringify(list) : ' ');
    if (item?.blob && !blob.equals(item.blob)) await ports.store.put({ ...item, rev: ports.newId(), blob });
  }
}
