import { readStatus } from '../../lib/admin/status';
import { Count, defaultWorld, enqueue, every } from '../faults/kit';
import { range } from '../stories/kit';

describe("a plain sender's backlog on one key", () => {
  it('drains at two round trips for each ten beside other traffic, and is named in the status while it lasts', async () => {
    const world = await defaultWorld([{ aggregate: { name: 'count' }, handlers: { Count } }], { latencyMs: 8 });
    const backlogged = async () => (await world.run(readStatus(world.ports))).backloggedKeys.map(({ key }) => key);
    const stop = every(world, 5, (n) => enqueue(world, 'Count', `other-${n % 500}`));
    range(6000).forEach(() => enqueue(world, 'Count', 'hot'));
    await world.advance(8000);
    // SQS allows 5,000 in that time.
    expect(world.inspect.state('count', 'hot')).toBeGreaterThan(4700);
    expect(await backlogged()).toEqual(['hot']);
    stop();
    await world.untilIdle();
    await world.advance(3000);
    expect(await backlogged()).toEqual([]);
  });
});
