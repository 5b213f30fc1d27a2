import { range } from '../../stories/kit';
import { timerWorld } from '../../timers/kit';
import { minuteOfPolling, worldWithPending } from '../../timers/measures';

export { burst as timerBurst, lateness as timerLateness } from '../../timers/measures';

function heapMb(): number {
  gc!();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

/** The model holds the timers in this process too, so the heap is compared with what it was before the router started. */
export async function pendingTimers(count: number) {
  const world = await worldWithPending(count);
  const before = heapMb();
  const used = await minuteOfPolling(world);
  const routerMb = heapMb() - before;
  world.close();
  return { ...used, routerMb };
}

/** How many of one key's delayed commands are stored a second, and how many run once they are all due. */
export async function timersOfOneKey(count: number) {
  const world = await timerWorld();
  const [startedAt, at] = [world.now, world.wall() + 30_000];
  await world.withClient((client) =>
    Promise.all(range(count).map((label) => client.send('Ring', 'key', { label }, { at }))),
  );
  await world.untilIdle();
  const stored = (1000 * count) / (world.now - startedAt);
  await world.until(() => world.rings().length === count);
  return { stored, fired: (1000 * count) / (world.wall() - at) };
}
