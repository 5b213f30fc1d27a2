import type { Ports } from '../platform/ports';
import { readItems } from '../platform/store/items';
import { PARTITIONS } from '../protocol/partitions';
import { repositoryFor, type LoadedAggregate } from './repository';

/** Changes each aggregate that has the key, and each of `more`. Any commit that is on its way then fails. Returns how many had a state. */
export async function rewriteAggregates(
  ports: Ports,
  group: string,
  more: readonly string[],
  change: (base: LoadedAggregate) => Pick<LoadedAggregate, 'state' | 'book'>,
): Promise<number> {
  const names = new Set(more);
  for await (const { sk } of readItems(ports, PARTITIONS.state + group)) names.add(sk);
  let states = 0;
  for (const name of names) {
    const repository = repositoryFor(ports, { name });
    for (;;) {
      const base = await repository.load(group);
      if (!(await repository.save(group, base, { ...change(base), executed: [] }))) continue;
      if (base.state !== undefined) states++;
      break;
    }
  }
  return states;
}
