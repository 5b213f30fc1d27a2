import type { Ports } from '../platform/ports';
import { readItems } from '../platform/store/items';
import type { Arrival } from '../protocol/message';
import { PARTITIONS } from '../protocol/partitions';
import { isBelowMark } from './bookkeeping';
import { repositoryFor, type LoadedAggregate, type Repository } from './repository';

type Rewritten = Pick<LoadedAggregate, 'state' | 'book'>;
type Change = (base: LoadedAggregate) => Rewritten | Promise<Rewritten>;

/** Changes each aggregate that has the key, and each of `more`. Any commit that is on its way then fails. Returns how many had a state. */
export async function rewriteAggregates(
  ports: Ports,
  group: string,
  more: readonly string[],
  change: Change,
): Promise<number> {
  const names = new Set(more);
  for await (const { sk } of readItems(ports, PARTITIONS.state + group)) names.add(sk);
  let states = 0;
  for (const name of names) if ((await rewriteAggregate(ports, group, name, change)).state !== undefined) states++;
  return states;
}

/** Changes one aggregate, and returns it as it was. */
export async function rewriteAggregate(
  ports: Ports,
  key: string,
  name: string,
  change: Change,
): Promise<LoadedAggregate> {
  const repository = repositoryFor(ports, { name });
  for (;;) {
    const base = await repository.load(key);
    if (await repository.save(key, base, { ...(await change(base)), executed: [] })) return base;
  }
}

/** Returns the stored aggregate. Unless that has applied the message, no commit that was begun before now can succeed. */
export async function rewriteUnlessApplied(repository: Repository, arrival: Arrival): Promise<LoadedAggregate> {
  const { key } = arrival.message;
  for (;;) {
    const stored = await repository.load(key);
    if (isBelowMark(stored.book, arrival) || (await repository.save(key, stored, { ...stored, executed: [] })))
      return stored;
  }
}
