// Records a sample of what erasing and setting leave behind: `npx tsx test/formats/record-erased.ts`.
import { eraseKeys } from '../../lib/admin/erase';
import { setState } from '../../lib/admin/state';
import { HOUR_MS } from '../faults/kit';
import { startWorld } from '../model/world';
import { OPERATOR } from '../stories/kit';
import { save } from './samples';
import { CONFIG, nodeOf } from './situation';

async function record() {
  const world = await startWorld({ config: { ...CONFIG, auditRetentionDays: 30 } });
  await world.startNode(nodeOf('a', () => Promise.reject(new Error('broken'))));
  await world.untilPlaced();
  await world.send('Stay', 'erased', { when: { afterMs: HOUR_MS / 2 } }, { id: 'applied' });
  await world.send('Work', 'erased', { n: 0 }, { id: 'parked' });
  await world.untilIdle();
  for (const key of ['erased', 'set by hand'])
    await world.run(setState(world.ports, OPERATOR, 'log', { key, state: '[0]' }));
  await world.run(eraseKeys(world.ports, OPERATOR, ['erased']));
  await world.untilIdle();
  save(world, 'erased.json');
}

void record();
