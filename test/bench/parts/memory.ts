import { atMost, figure, printTable } from '../harness/report';
import { startWorker } from '../harness/workers';

const MARKS = [5000, 100_000, 250_000, 500_000, 1_000_000];
/** The default of `cacheBytes`. */
const CACHE_MB = 64;

export async function memory(): Promise<void> {
  const heaps = await startWorker().heapOverKeys(MARKS.at(-1)!, MARKS);
  printTable(
    "A node's memory over distinct keys with state, on the model",
    ['Keys so far', 'Live heap MB'],
    MARKS.map((keys, at) => [figure(keys), figure(heaps[at], 1)]),
  );
  atMost('A million keys: more heap than at 100,000', 10, 100 * (heaps.at(-1)! / heaps[1] - 1), '%');
  atMost(`A million keys: more heap than at ${figure(MARKS[0])}`, CACHE_MB, heaps.at(-1)! - heaps[0], 'MB');
}
