import assert from 'node:assert/strict';
import { Delays, every } from '../../faults/kit';
import { SCANNED } from '../../model/table';
import { customers, customerWorld } from '../../state/kit';
import { OPERATOR } from '../../stories/kit';

/** About 250 bytes, as a small aggregate has. */
export const accountOf = (n: number) => ({
  key: `account-${String(n).padStart(6, '0')}`,
  version: 1,
  state: JSON.stringify({ balance: n, notes: 'x'.repeat(220) }),
});

/** Imports, lists and erases on the model beside 20 commands a second, whose reads share a partition with the scan. */
export async function stateWithinQuotas(count: number) {
  let delays = new Delays();
  const world = await customerWorld([customers('a', { handlers: { Ping: (command) => delays.called(command) } })]);
  world.table.colocate('state#live', SCANNED);
  const measure = async (work: () => Promise<unknown>) => {
    const startedAt = world.now;
    delays = new Delays();
    world.network.meter.reset();
    const stop = every(world, 50, (n) => delays.send(world, 'Ping', `live-${startedAt}-${n}`));
    await world.run(work(), 3_600_000);
    const seconds = (world.now - startedAt) / 1000;
    stop();
    await world.untilIdle();
    const { readUnits, writeUnits } = world.network.meter.total({ process: 'operator' });
    const { throttled } = world.network.meter.total();
    return { seconds, readUnits, writeUnits, throttled, othersP99Ms: delays.percentileMs(0.99) };
  };
  async function* entries() {
    for (let n = 0; n < count; n++) yield accountOf(n);
  }
  const { admin } = world;
  return {
    import: await measure(() => admin.importStates(OPERATOR, 'customer', entries())),
    export: await measure(async () => {
      let found = 0;
      for await (const { key } of admin.states('customer')) found += Number(key.startsWith('account-'));
      assert.equal(found, count);
    }),
    erase: await measure(async () => assert.equal((await admin.erase(OPERATOR, [accountOf(0).key])).states, 1)),
  };
}
