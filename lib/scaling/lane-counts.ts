import type { Ports } from '../platform/ports';
import { depthIfExists } from '../platform/sqs/missing-queue';
import { laneEndpoints, type RoutingTable } from '../protocol/routing-table';
import { restOf } from '../routing/groups';
import { isDueForCount } from './rest';
import { storeWakeUp } from './wake-store';

export interface LaneCounts {
  /** By endpoint, the messages that no node is working on. */
  readonly unattended: ReadonlyMap<string, number>;
  /** Whether it found some in the lanes of a sleeping endpoint, and has asked for that to be woken. */
  readonly hasWoken: boolean;
}

export class LaneCounter {
  /** When it last got through a count, by the wall clock. */
  private lastAskedAt = -Infinity;

  /** Counts the messages of the endpoints that are paused or have no node. Call it once a minute. */
  async count(ports: Ports, table: RoutingTable, attended: ReadonlySet<string>): Promise<LaneCounts> {
    const askedAt = ports.clock.wall();
    const unattended = new Map<string, number>();
    let hasWoken = false;
    for (const endpoint of laneEndpoints(table)) {
      const isPaused = table.paused.includes(endpoint);
      const rest = isPaused ? undefined : restOf(table, endpoint);
      if (rest ? !isDueForCount(rest, askedAt, this.lastAskedAt) : attended.has(endpoint) && !isPaused) continue;
      let depth = 0;
      for (const lane of table.lanes)
        if (lane.endpoint === endpoint) depth += (await depthIfExists(ports, lane.url)) ?? 0;
      unattended.set(endpoint, depth);
      if (!rest || depth === 0) continue;
      await storeWakeUp(ports, endpoint);
      hasWoken = true;
    }
    this.lastAskedAt = askedAt;
    return { unattended, hasWoken };
  }
}
