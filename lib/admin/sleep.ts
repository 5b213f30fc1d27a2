import type { Ports } from '../platform/ports';
import { laneEndpoints, type RoutingTable } from '../protocol/routing-table';
import { restOf } from '../routing/groups';
import { viewTable } from './table';

/** Whether an endpoint's Lambda nodes run. One without Lambda nodes is always awake. */
export interface Wakefulness {
  /** A drowsy endpoint's nodes take a last look at their lanes before they stop. */
  readonly state: 'awake' | 'drowsy' | 'asleep';
  /** Its commands wait out an outage in their lanes, and it wakes at this time to try them again. */
  readonly wakeAt?: number;
}

export function wakefulnessOf(table: RoutingTable, endpoint: string): Wakefulness {
  const { state = 'awake', wakeAt } = restOf(table, endpoint) ?? {};
  return { state, wakeAt };
}

/** The endpoints that sleep through an outage, or only the given one if it does. No node reports their waiting keys. */
export async function readNapping(ports: Ports, endpoint?: string): Promise<string[]> {
  const table = await viewTable(ports);
  return laneEndpoints(table).filter((name) => name === (endpoint ?? name) && restOf(table, name)?.wakeAt);
}
