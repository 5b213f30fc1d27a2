import type { StorePorts } from '../platform/store/items';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { LIMITS } from '../protocol/limits';
import type { Arrival } from '../protocol/message';
import { HOUR_MS } from '../protocol/timing';
import { IdPages } from './id-pages';
import { probeFor } from './id-probe';
import { searchIds, type SearchResult } from './id-search';

/** For each of the keys that are worked on at once. */
const ID_CACHE_BYTES = 4 * 1024 * 1024;

export const WIDEST_WINDOW = { idWindow: LIMITS.rememberedIds, idWindowMs: LIMITS.idWindowHours * HOUR_MS };

export type WidestSearch = (
  group: string,
  book: Bookkeeping,
  arrival: Pick<Arrival, 'message'>,
) => Promise<SearchResult>;

/** For routers and operators, who do not know the nodes' settings: it looks for an id as far back as any node could. */
export function widestSearch(ports: StorePorts): WidestSearch {
  const pages = new IdPages(ports, ID_CACHE_BYTES);
  const source = { window: WIDEST_WINDOW, cached: pages.cached.bind(pages), extend: pages.extend.bind(pages) };
  return (group, book, { message }) => searchIds(book, message, probeFor(message, book), { ...source, group });
}
