import { Count, defaultWorld, failedKeys } from '../faults/kit';
import { burst, work } from './kit';

const counting = (handler = Count) => ({ aggregate: { name: 'count' }, handlers: { Work: handler } });

describe('packs whose nodes die', () => {
  it('go on at full speed, although they have come so often that they are suspects', async () => {
    let crashes = 0;
    const Work = (command, ctx, process) =>
      command.body.n === 600 && crashes++ < 2 ? process.crash() : Count(command, ctx);
    const world = await defaultWorld(Array(5).fill(counting(Work)));
    await burst(world, 3000, work);
    await world.until(() => crashes === 2);
    expect(await world.untilIdle()).toBeLessThan(12_000);
    expect(world.inspect.state('count', 'k')).toBe(3000);
  });

  it('have a command that crashes every node parked by its seventh crash, and no other', async () => {
    let crashes = 0;
    const Work = (command, ctx, process) =>
      command.body.n === 150 ? (crashes++, process.crash()) : Count(command, ctx);
    const world = await defaultWorld(Array(9).fill(counting(Work)));
    await burst(world, 300, work);
    await world.untilIdle();
    expect([failedKeys(world), world.inspect.state('count', 'k')]).toEqual([['k'], 150]);
    expect(crashes).toBeLessThanOrEqual(7);
  });
});

it('a leader that dies in a slow pack has little of it sent to an external queue again', async () => {
  const config = { endpoints: { a: {}, out: { external: true } }, routes: [{ type: '*', to: 'out' }] };
  const world = await defaultWorld([counting()], { config });
  const queue = world.queue(world.deployment.laneUrls.out[0]);
  await burst(world, 400, work);
  await world.until(() => queue.depth === 300);
  world.leader().crash();
  await world.until(() => queue.depth === 400);
  expect(world.meter.total({ operation: 'send', target: queue.url }).requests).toBeLessThan(440);
});
