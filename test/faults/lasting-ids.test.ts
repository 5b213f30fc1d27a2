import { eraseKeys } from '../../lib/admin/erase';
import { setState } from '../../lib/admin/state';
import { DAY_MS } from '../../lib/protocol/timing';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, skip } from './kit';

it.each([
  ['nothing happens to it', async () => {}],
  ['it was erased and used again', (world) => world.run(eraseKeys(world.ports, OPERATOR, ['k']))],
  [
    'its state was deleted and then set by an operator',
    async (world) => {
      await world.request('Close', 'k');
      await world.run(setState(world.ports, OPERATOR, 'n', { key: 'k', state: '0' }));
      return 'unused';
    },
  ],
])('a row that lives on keeps its latest ids: %s', async (_name, happen) => {
  const Close = (_command, ctx) => void (ctx.state = undefined);
  const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count, Close } }]);
  await world.request('Count', 'k', {}, { id: 'x' });
  for (let left = 40; left > 0; left--) await world.request('Count', 'k');
  if ((await happen(world)) !== 'unused') await world.request('Count', 'k');
  const before = world.inspect.state('n', 'k');
  await world.nodes[0].stop();
  for (let left = 5; left > 0; left--) await skip(world, 12 * DAY_MS);
  await world.startNode({ endpoint: 'a', aggregate: { name: 'n' }, handlers: { Count } });
  await world.untilPlaced();
  await world.request('Count', 'k', {}, { id: 'x' });
  await world.untilIdle();
  expect(world.inspect.state('n', 'k')).toBe(before);
});
