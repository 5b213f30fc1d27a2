import * as z from 'zod/mini';
import type { ItemKey, Ports } from '../platform/ports';
import { parseJson } from '../protocol/json';
import { InvalidMessage } from '../protocol/outgoing';
import { PARTITIONS } from '../protocol/partitions';
import type { StateEntry } from '../protocol/state-text';
import { entryOf } from '../state/listing';
import { shorten } from '../text/lines';
import { cutPage, type Page, type PageRequest } from './pages';

const PREVIEW_LENGTH = 200;

export interface StateLine extends Omit<StateEntry, 'state'> {
  /** How the state begins. */
  readonly preview: string;
  readonly bytes: number;
}

export interface StateFilter {
  readonly aggregate: string;
  /** Text, in either case, that is in the key. */
  readonly search?: string;
}

const cursorSchema = z.tuple([z.string(), z.string()]);
const cursorOf = ({ pk, sk }: ItemKey) => JSON.stringify([pk, sk]);

function parseCursor(cursor: string): ItemKey {
  const { data } = cursorSchema.safeParse(parseJson(cursor));
  if (!data) throw new InvalidMessage('this is no place in the list of states; go back to its first page');
  return { pk: data[0], sk: data[1] };
}

/** In no useful order. Each call scans a megabyte of the table, which `read` counts in read units. */
export async function pageStates(
  { store, clock }: Ports,
  { aggregate, search = '' }: StateFilter,
  { after, limit }: PageRequest,
): Promise<Page<StateLine>> {
  const scan = { prefixes: [PARTITIONS.state], after: after === undefined ? undefined : parseCursor(after) };
  const { items, next, readUnits } = await store.scan(scan);
  const found = items.flatMap((item) => {
    const entry = item.sk === aggregate ? entryOf(item, clock.wall()) : undefined;
    return entry?.key.toLowerCase().includes(search.toLowerCase()) ? { item, entry } : [];
  });
  const page = cutPage(found, limit, ({ item }) => cursorOf(item), { next: next && cursorOf(next), read: readUnits });
  const rows = page.rows.map(({ entry: { state, ...entry } }) => ({
    ...entry,
    preview: shorten(state, PREVIEW_LENGTH),
    bytes: Buffer.byteLength(state),
  }));
  return { ...page, rows };
}
