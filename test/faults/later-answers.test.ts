// What a sender is told about an id must not be what became of another copy under that id.
import { discard } from '../../lib/admin/discard';
import { withOperator } from '../state/kit';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, skip } from './kit';

async function busy(world, key) {
  for (let round = 0; round < 8; round++) {
    range(40).forEach(() => enqueue(world, 'Count', key));
    await world.advance(5000);
  }
}

it('a command that has been applied is not answered "rejected" after an erasure', async () => {
  const world = withOperator(await defaultWorld([{ aggregate: { name: 'n' }, handlers: { Count } }]));
  await world.send('Count', 'k', {}, { id: 'x', afterMs: HOUR_MS });
  await world.request('Count', 'k', {}, { id: 'x' });
  await busy(world, 'k');
  await world.erase('k');
  await skip(world, 6 * MINUTE_MS);
  expect((await world.request('Count', 'k', {}, { id: 'x' })).status).toBe('applied');
});

describe('with no aggregate, a request that SQS drops', () => {
  async function afterDiscard() {
    let isFixed = false;
    const world = await defaultWorld([{ handlers: { Work: () => isFixed || JSON.parse('') } }]);
    await world.request('Work', 'k', {}, { id: 'x' });
    await world.run(discard(world.ports, OPERATOR, {}));
    isFixed = true;
    return world;
  }
  const statusOf = async (world) => (await world.request('Work', 'k', {}, { id: 'x' })).status;

  it('is "discarded" if it repeats a discarded one', async () => {
    expect(await statusOf(await afterDiscard())).toBe('discarded');
  });

  it('is "unknown" if it repeats a later send, which has run', async () => {
    const world = await afterDiscard();
    await skip(world, 6 * MINUTE_MS);
    await world.send('Work', 'k', {}, { id: 'x' });
    expect(await statusOf(world)).toBe('unknown');
  });
});
