import assert from 'node:assert/strict';
import { defaultWorld } from '../../faults/kit';
import { keysOf } from '../../stories/kit';
import { figure, median, printTable } from '../harness/report';

const KEYS = keysOf(300);
const STATE = 'x'.repeat(200);

const Read = (_request, ctx) => ctx.state;
const Put = (_command, ctx) => void (ctx.state = STATE);

const WAYS = {
  '`client.state`': async (client, key) => (await client.state('thing', key)).state,
  '`client.query`': async (client, key) => (await client.query('Read', key)).value,
  '`client.request`': async (client, key) => (await client.request('Read', key)).value,
};

/** Reads warm keys one after another. The model's time is virtual, so one run is enough. */
export async function reads(): Promise<void> {
  const world = await defaultWorld([{ aggregate: { name: 'thing' }, handlers: { Put, Read }, queries: { Read } }]);
  await world.withClient((client) => Promise.all(KEYS.map((key) => client.request('Put', key))));
  const rows = [];
  for (const [name, read] of Object.entries(WAYS)) {
    await world.untilIdle();
    world.meter.reset();
    const times = [];
    for (const key of KEYS) {
      const startedAt = world.now;
      assert.equal(await world.withClient((client) => read(client, key)), STATE);
      times.push(world.now - startedAt);
    }
    const { readUnits, writeUnits } = world.meter.total({ target: /^(state|result|ids)#/ });
    const units = [readUnits, writeUnits].map((total) => figure(total / KEYS.length, 1));
    rows.push([name, figure(median(times)), figure(Math.max(...times)), ...units]);
  }
  world.close();
  printTable(
    `Reading ${STATE.length} bytes of a warm key's state, on the model`,
    ['Read by', 'Median ms', 'Most ms', 'Read units', 'Write units'],
    rows,
  );
}
