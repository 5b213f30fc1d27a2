import { SWEEP_PAGE, sweepPage } from '../parking/sweeper';
import { warnSparingly } from '../platform/async/loop';
import type { Functions, Ports } from '../platform/ports';
import type { SleepReport } from '../platform/telemetry/report';
import { CONTROL_MESSAGE } from '../protocol/heartbeat';
import type { RoutingTable } from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import { groupOf } from '../routing/groups';
import { readRequests } from '../routing/request-store';
import { LaneCounter } from '../scaling/lane-counts';
import { isDueBeforeNextTick } from '../scaling/mode';
import { hasJustWorked, isNapOver } from '../scaling/rest';
import { earliestDueAt } from '../timers/store';
import { keepProofs } from './parked-proofs';

/**
 * The last resort of a sleeping context, run by each minute's tick. It looks for work whose wake-up was lost or never
 * sent, and does the little that the leader would do each minute.
 */
export class NightWatch {
  /** Where the sweep of parked messages goes on, for as long as Lambda keeps this process. */
  private sweptTo?: string;
  private readonly lanes = new LaneCounter();

  constructor(private readonly functions: Functions) {}

  /** Returns why a router must run, or else a report. */
  async look(ports: Ports, table: RoutingTable): Promise<string | SleepReport> {
    const { entryQueueUrl, mappingId } = table.deployment;
    const checks: Record<string, () => Promise<boolean> | boolean> = {
      'a request or a near timer is stored': () => hasStoredWork(ports),
      'commands wait in the entry queue': async () =>
        !hasJustWorked(table, ports.clock.wall()) && (await ports.queues.depth(entryQueueUrl)) > 0,
      "Lambda's mapping is not on": async () => !mappingId || (await this.functions.mappingState(mappingId)) !== 'on',
      'a node in a container has started': () => hearsContainer(ports, table),
      'a nap is over': () =>
        Object.values(table.scale?.resting ?? {}).some((rest) => isNapOver(rest, ports.clock.wall())),
    };
    const found = await Promise.all(
      Object.entries(checks).map(async ([why, check]) => {
        try {
          return (await check()) ? why : [];
        } catch (error) {
          // The other checks must still be made. The next tick makes this one again.
          warnSparingly(ports, `check whether ${why}`, error);
          return [];
        }
      }),
    );
    const [why] = found.flat();
    if (why) return why;
    const { unattended, hasWoken } = await this.lanes.count(ports, table, new Set()).catch((error: unknown) => {
      warnSparingly(ports, "count sleeping endpoints' messages", error);
      return { unattended: new Map<string, number>(), hasWoken: false };
    });
    if (hasWoken) return "a sleeping endpoint's lanes hold messages";
    const { sweptTo } = this;
    const { records, next } = await sweepPage(ports, table, sweptTo);
    this.sweptTo = next;
    await keepProofs(ports, table, records);
    // A later page may be nearly empty, but there is a full one before it.
    return { parked: Math.max(records.length, sweptTo === undefined ? 0 : SWEEP_PAGE), unattended };
  }
}

/** Whether there is work of the kinds that are stored with no request to wake, if a leader seems to be there. */
export async function hasStoredWork(ports: Ports): Promise<boolean> {
  if ((await readRequests(ports)).length > 0) return true;
  return isDueBeforeNextTick(await earliestDueAt(ports), ports.clock.wall());
}

/** A node of this release wakes a router itself. One of the first release only sends heartbeats. */
async function hearsContainer({ queues }: Ports, table: RoutingTable): Promise<boolean> {
  const [url = ''] = table.deployment.inboxUrls;
  const messages = await queues.receive(url, { waitSeconds: 0, visibilitySeconds: 2 * TIMING.inboxRetentionSeconds });
  return messages.some(({ body }) => {
    const beat = CONTROL_MESSAGE.tryDecode(body);
    return beat?.kind === 'node' && beat.phase === 'running' && !beat.caretaker && !groupOf(table, beat);
  });
}
