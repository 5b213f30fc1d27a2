import { Spool } from './input/spool';

/** How much is sorted in memory at a time, in characters. Each item counts for some more than its text. */
const RUN_SIZE = 4 * 1024 * 1024;
const ITEM_SIZE = 100;
/** Each open run takes a file descriptor and a page of memory. */
const MOST_RUNS = 32;

export type Keyed = readonly [key: string, text: string];

const byKey = ([one]: Keyed, [other]: Keyed) => (one < other ? -1 : Number(one > other));

/** Sorts any number of items by key in bounded memory, by merging sorted runs that wait in temporary files. */
export async function* sortedByKey(items: AsyncIterable<Keyed>, runSize = RUN_SIZE): AsyncGenerator<Keyed> {
  // A run of one level is merged from those of the level below, so each item is written only a few times.
  const levels: Spool<Keyed>[][] = [];
  const addRun = async (sorted: Iterable<Keyed> | AsyncIterable<Keyed>, level: number) => {
    const runs = (levels[level] ??= []);
    if (runs.push(await spool(sorted)) === MOST_RUNS) await addRun(merge(runs.splice(0)), level + 1);
  };
  let run: Keyed[] = [];
  let size = 0;
  for await (const item of items) {
    run.push(item);
    if ((size += item[0].length + item[1].length + ITEM_SIZE) < runSize) continue;
    await addRun(run.sort(byKey), 0);
    [run, size] = [[], 0];
  }
  if (levels.length === 0) return yield* run.sort(byKey);
  await addRun(run.splice(0).sort(byKey), 0);
  yield* merge(levels.flat());
}

async function spool(items: Iterable<Keyed> | AsyncIterable<Keyed>): Promise<Spool<Keyed>> {
  const run = await Spool.open<Keyed>();
  let unwritten = 0;
  for await (const item of items) {
    run.add(item);
    if ((unwritten += item[1].length + ITEM_SIZE) < RUN_SIZE / MOST_RUNS) continue;
    await run.flush();
    unwritten = 0;
  }
  await run.flush();
  return run;
}

async function* merge(runs: readonly Spool<Keyed>[]): AsyncGenerator<Keyed> {
  const heads: { item: Keyed; rest: AsyncGenerator<Keyed> }[] = [];
  const advance = async (rest: AsyncGenerator<Keyed>) => {
    const next = await rest.next();
    if (!next.done)
      heads.splice(heads.findLastIndex(({ item }) => byKey(item, next.value) < 0) + 1, 0, { item: next.value, rest });
  };
  for (const run of runs) await advance(run.drain());
  for (let least = heads.shift(); least; least = heads.shift()) {
    yield least.item;
    await advance(least.rest);
  }
}
