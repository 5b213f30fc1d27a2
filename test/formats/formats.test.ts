import { readdirSync } from 'node:fs';
import { listAudit } from '../../lib/admin/audit';
import { retry } from '../../lib/admin/retry';
import { listStates } from '../../lib/state/listing';
import { HOUR_MS, skip } from '../faults/kit';
import { collect } from '../state/kit';
import { each, expectExactState, OPERATOR, range } from '../stories/kit';
import { restore } from './samples';
import { ARCHIVED_ID, BUSY_COMMANDS, PAGED_ID } from './situation';
import { newestVersion } from './versions';

const SAMPLES = readdirSync(__dirname).filter((file) => /^v\d+\.json$/.test(file));

describe('what an earlier release stored', () => {
  it('has a sample for each format version', () => {
    expect(SAMPLES.sort()).toEqual(range(newestVersion(), 1).map((version) => `v${version}.json`));
  });

  it.each(SAMPLES)('%s: a move, a retry, queued commands and an event all run to their end', async (file) => {
    const world = await restore(file);
    await world.send('Work', 'settled', { n: 0 }, { id: 'first' });
    await world.untilIdle();

    expectExactState(world, [
      ['settled', 1],
      ['held', 2],
      ['in a move', 5],
      ['an event', 1],
    ]);
    expect(world.handled('held')[0]).toMatchObject({ endpoint: 'b', body: { bulk: 'x'.repeat(9000) } });
    expect(world.inspect.parked()).toMatchObject([{ message: { key: 'lost', type: 'Unknown' } }]);
    expect(await world.withClient((client) => client.result('settled', 'first'))).toMatchObject({ status: 'handled' });
    expect((await world.run(listAudit(world.ports).next())).value).toMatchObject({ action: 'retry' });
  });

  it.each(SAMPLES.filter((file) => file !== 'v1.json'))(
    '%s: older ids are recognised, and a result is true of its own copy only',
    async (file) => {
      const world = await restore(file);
      for (const id of [ARCHIVED_ID, PAGED_ID, 'new']) await world.send('Count', 'busy', {}, { id });
      await world.untilIdle();
      expect(world.inspect.state('log', 'busy')).toBe(BUSY_COMMANDS + 1);

      expect(await world.withClient((client) => client.result('dropped', 'unwanted'))).toMatchObject({
        status: 'discarded',
      });
      expect(await world.request('Work', 'dropped', { n: 0 }, { id: 'unwanted' })).toMatchObject({ status: 'handled' });
    },
  );

  it('erased.json: a tombstone knows its old commands, and a state that was set is listed by its key', async () => {
    const world = await restore('erased.json');
    await skip(world, HOUR_MS);
    for (const id of ['applied', 'parked', 'new']) await world.send('Work', 'erased', { n: 0 }, { id });
    await world.untilIdle();
    expect(world.handled().map(({ id }) => id)).toEqual(['new']);
    const listed = await world.run(collect(listStates(world.ports, 'log')));
    expect(listed.map(({ key, state }) => `${key} ${state}`).sort()).toEqual(['erased [0]', 'set by hand [0]']);
    expect((await world.run(collect(listAudit(world.ports))))[0]).toMatchObject({ action: 'erase' });
  });

  it('packs.json: packs that are queued, in a lane and parked in part each come to their end', async () => {
    const world = await restore('packs.json');
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.untilIdle();
    expectExactState(world, each(['parked in its middle', 'in its lane', 'at the entry'], 6));
  });

  it('timers.json: timers that are stored, cancelled, queued, fired and parked each come to their end', async () => {
    const world = await restore('timers.json');
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.untilIdle();
    await skip(world, HOUR_MS);
    await world.untilIdle();
    const counts = ['stored', 'repeating', 'delayed', 'being set', 'in its lane', 'fired', 'held'].map((key) => [
      key,
      1,
    ]);
    expectExactState(world, counts);
    expect([world.handled('cancelled'), world.table.scan('due#').length]).toEqual([[], 1]);
  });
});
