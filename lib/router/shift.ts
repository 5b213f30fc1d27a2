import { seemsLive } from '../cluster/lease';
import { readLease } from '../cluster/lease-store';
import { runShift, type Invocation, type Need } from '../hosting/lambda/shift';
import type { Functions, Ports } from '../platform/ports';
import type { Report, SleepReport } from '../platform/telemetry/report';
import { nameOf } from '../protocol/heartbeat';
import type { ShiftEvent } from '../protocol/seat';
import { readTable } from '../routing/table-store';
import { wantsStandbys } from '../scaling/mode';
import { readWakeUps } from '../scaling/wake-store';
import { hasStoredWork, NightWatch } from './night-watch';
import { runRouter } from './router';

/** A router of 256 MB forwards about 135 commands a second. Lambda gives CPU in proportion to memory, up to a core. */
const COMMANDS_PER_MB = 135 / 256;
const MB_PER_CORE = 1769;

export interface RouterHost {
  readonly functions: Functions;
  readonly memoryMb: number;
  onReport?(report: Report): void;
  onSleepReport?(report: SleepReport): void;
}

/** Returns what serves each invocation of the routers' function. Make one for each process. */
export function routerShifts(host: RouterHost): (ports: Ports, invocation: Invocation) => Promise<void> {
  const { functions, memoryMb, onReport } = host;
  const capacity = COMMANDS_PER_MB * Math.min(memoryMb, MB_PER_CORE);
  const watch = new NightWatch(functions);

  async function needOf(ports: Ports, event: ShiftEvent, hasLed: boolean): Promise<Need> {
    // These are read one by one, since each further connection costs a small function more time than a read does.
    const table = (await readTable(ports))?.value;
    if (!table?.scale || wantsStandbys(table.scale.mode)) return { isNeeded: true, isAwaited: false };
    if (table.scale.mode === 'light') {
      const lease = await readLease(ports);
      if (!seemsLive(lease?.value, ports.clock.wall())) return { isNeeded: true, isAwaited: true };
      // The one router that runs is relieved in its own seat.
      return { isNeeded: nameOf(lease?.value.holder ?? '') === event.name, isAwaited: false };
    }
    if ((await readWakeUps(ports)).size > 0 || (hasLed && (await hasStoredWork(ports))))
      return { isNeeded: true, isAwaited: true };
    // The first seat's tick keeps the watch.
    if (event.seat > 1 || hasLed) return { isNeeded: false, isAwaited: false };
    const found = await watch.look(ports, table);
    if (typeof found === 'string') ports.log.info('the context must wake', { reason: found });
    else host.onSleepReport?.(found);
    return { isNeeded: typeof found === 'string', isAwaited: typeof found === 'string' };
  }

  async function serve(ports: Ports, invocation: Invocation, hasLed = false): Promise<void> {
    const { event, remainingMs } = invocation;
    const endsAt = ports.clock.now() + remainingMs;
    const wasDismissed = await runShift(ports, {
      ...invocation,
      // Two routers of one seat would each get half of its inbox, and take the missing heartbeats for deaths.
      overlap: false,
      need: () => needOf(ports, event, hasLed),
      async start(onSurplus) {
        const router = runRouter(ports, { seat: event.seat, onReport, lambda: { functions, capacity, onSurplus } });
        await router.started;
        return router;
      },
    });
    // Whoever brought work while it was falling asleep may have seen it awake, and so called nobody.
    if (wasDismissed)
      await serve(ports, { event: { ...event, isSilent: undefined }, remainingMs: endsAt - ports.clock.now() }, true);
  }
  return serve;
}
