import { counted } from '../text/numbers';
import { inPages } from '../platform/async/pages';
import { print, printJsonList } from './output';
import type { Session } from './session';
import { table, type Column } from './text';

const PAGE_ROWS = 100;

/** The first `limit` items, or all of them. No item is read beyond the limit. */
export async function* take<Item>(items: AsyncIterable<Item>, limit = Infinity): AsyncGenerator<Item> {
  let count = 0;
  for await (const item of items) {
    yield item;
    if (++count >= limit) return;
  }
}

/** Only one page is in memory at a time, so each page has its own titles and column widths. */
export async function printList<Row>(
  { json }: Session,
  rows: AsyncIterable<Row>,
  columns: Column<Row>[],
  noun: string,
) {
  if (json) return printJsonList(rows);
  let count = 0;
  for await (const page of inPages(rows, PAGE_ROWS)) {
    count += page.length;
    await print([...table(page, columns), '']);
  }
  await print([count === 0 ? `No ${noun}s.` : `${counted(count, noun)}.`]);
}
