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
