import { laneEndpoints, oldestGeneration, ownerOf, type RoutingTable } from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import type { Membership } from './membership';

/** A node that this leader has never heard is taken to have hidden its waiting keys for as long as nodes do. */
const UNHEARD_MS = TIMING.waitingVisibilitySeconds * 1000 + TIMING.clearMs;

type Hidden = NonNullable<RoutingTable['hidden']>[number];

/**
 * A node that has died or left can have messages hidden in its lanes, where no receive shows them, so their generation
 * must not retire yet. Only its heartbeats say so, and the next leader may not have heard those. So the leader records it
 * in the table, and each leader waits the whole time out on its own clock.
 */
export class HiddenMessages {
  private beganAt?: number;
  /** When this leader first saw each record in a stored table. */
  private seenAt = new Map<string, number>();

  /** The table with its `hidden` brought up to date. It is the same object if that has not changed. */
  plan(table: RoutingTable, membership: Membership, now: number): RoutingTable {
    const { hidden: stored = [] } = table;
    const nameOf = ({ endpoint, sinceVersion }: Hidden) => `${endpoint} ${sinceVersion}`;
    this.seenAt = new Map(stored.map(nameOf).map((name) => [name, this.seenAt.get(name) ?? now]));
    const leftMs = (record: Hidden) => (this.seenAt.get(nameOf(record)) ?? now) + record.ms - now;

    let hidden = stored.filter((record) => leftMs(record) > 0);
    for (const { endpoint, generation, ms } of [
      ...membership.leftHidden(now),
      ...this.unheard(table, membership, now),
    ]) {
      const known = hidden.find((record) => record.endpoint === endpoint);
      if (known && known.generation <= generation && leftMs(known) >= ms) continue;
      const merged = {
        endpoint,
        generation: Math.min(generation, known?.generation ?? generation),
        ms: Math.ceil(Math.max(ms, known ? leftMs(known) : 0)),
        sinceVersion: table.version + 1,
      };
      hidden = [...hidden.filter((record) => record !== known), merged];
    }
    const isSame = hidden.length === stored.length && hidden.every((record) => stored.includes(record));
    return isSame ? table : { ...table, hidden: hidden.length > 0 ? hidden : undefined };
  }

  /** Such a node died before this leader began, so the wait for it runs from then. */
  private unheard(table: RoutingTable, membership: Membership, now: number): Omit<Hidden, 'sinceVersion'>[] {
    const ms = (this.beganAt ??= now) + UNHEARD_MS - now;
    if (ms <= 0) return [];
    const isUnheard = (id: string | undefined) => id && !membership.lastBeat(id) && membership.isDead(id, now);
    const lanes = table.lanes.filter((lane) => isUnheard(ownerOf(lane)));
    return laneEndpoints({ ...table, lanes }).map((endpoint) => ({
      endpoint,
      generation: oldestGeneration(table),
      ms,
    }));
  }
}
