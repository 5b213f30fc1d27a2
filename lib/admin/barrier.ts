// A barrier is an inquiry about a command that was never sent. It travels in its key's order, so a node meets it after all
// that was sent before it and ahead of all that is sent later. The node then drops a cached state that is out of date.
import { Ingress } from '../messaging/ingress';
import { deleteResult, readResult, writeResult } from '../messaging/results';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import { backoff } from '../protocol/backoff';
import { toSqsId } from '../protocol/key';
import { isTrueOf, type Inquiry } from '../protocol/results';
import { currentGeneration, laneEndpoints, type RoutingTable } from '../protocol/routing-table';
import { DAY_MS } from '../protocol/timing';
import { hasCurrentProtocol } from '../protocol/version';
import { nodeGroups } from '../routing/groups';
import { laneIn } from '../routing/rules';
import { viewTable } from './table';

/** Long enough for a failover, or for a context to wake from a cold start. */
const PATIENCE_MS = 15_000;

/** The endpoints on which a node may have state in memory. A node that gains a lane begins with none. */
export function endpointsWithCaches({ lanes }: RoutingTable): string[] {
  return [...new Set(lanes.filter(({ assignment }) => assignment.state !== 'unowned').map(({ endpoint }) => endpoint))];
}

/** The endpoints that would answer a barrier, if only after waking. */
function workingEndpoints(table: RoutingTable): string[] {
  const running = endpointsWithCaches(table);
  return laneEndpoints(table).filter(
    (name) => !table.paused.includes(name) && (running.includes(name) || nodeGroups(table, name).length > 0),
  );
}

/** Nodes of the first release know no inquiries. A stale cache loses their next commit, and its command runs again. */
function barriersFor(ports: Ports, table: RoutingTable, key: string, endpoints: readonly string[]) {
  const barrierTo = (forwardTo: string) => ({ id: ports.newId(), type: '', key, copy: 'barrier', forwardTo });
  return hasCurrentProtocol(table) ? endpoints.map(barrierTo) : [];
}

async function send(ports: Ports, table: RoutingTable, barriers: readonly Inquiry[]): Promise<void> {
  const ingress = new Ingress(ports, table.deployment);
  await Promise.all(barriers.map((about) => ingress.signal(toSqsId(about.key), { kind: 'inquiry', about })));
}

/** Call this after changing a key's state. Whatever is sent from then on meets the change. It wakes no node. */
export async function dropCachesOf(ports: Ports, key: string): Promise<void> {
  const table = await viewTable(ports);
  await send(ports, table, barriersFor(ports, table, key, endpointsWithCaches(table)));
}

export interface BarrierOptions {
  /** The endpoints that matter. No other is woken, waited for or returned. @default all that have lanes */
  readonly at?: readonly string[];
  /** Gives the routing table, so that many barriers at once can share their reads of it. */
  readonly view?: () => Promise<RoutingTable>;
  /** Is called again and again. */
  readonly whileWaiting?: () => Promise<void>;
  /** Ends the wait early. */
  readonly isGivenUp?: () => boolean;
}

/**
 * Waits until nodes have dealt with all that has been sent to a key, and have dropped a stale cache of it. Returns the
 * endpoints that may still have some of it queued.
 */
export async function passBarrier(ports: Ports, key: string, options: BarrierOptions = {}): Promise<string[]> {
  const { at, view = () => viewTable(ports), whileWaiting, isGivenUp } = options;
  const { clock } = ports;
  const matters = (endpoint: string) => at?.includes(endpoint) ?? true;
  let table = await view();
  const barriers = barriersFor(ports, table, key, workingEndpoints(table).filter(matters));
  // A node answers an inquiry by adding its copy to the result that it finds, so there must be one to find.
  const placeholder = { status: 'unknown', only: { sequence: '0' } } as const;
  await Promise.all(barriers.map((barrier) => writeResult(ports, barrier, placeholder, DAY_MS)));
  await send(ports, table, barriers);

  const passed = new Set<string>();
  const pending = () => barriers.filter(({ forwardTo: to }) => !passed.has(to) && workingEndpoints(table).includes(to));
  const deadline = clock.now() + PATIENCE_MS;
  for (let looks = 1; pending().length > 0 && clock.now() < deadline && !isGivenUp?.(); looks++) {
    await sleep(clock, backoff(looks, 25, 500));
    for (const barrier of pending()) {
      const result = await readResult(ports, barrier);
      if (result && isTrueOf(result, barrier.copy)) passed.add(barrier.forwardTo);
    }
    if (pending().length === 0) break;
    await whileWaiting?.();
    table = await view();
  }
  await Promise.all(barriers.map((barrier) => deleteResult(ports, barrier)));

  const late = pending().map(({ forwardTo }) => forwardTo);
  const unasked = laneEndpoints(table).filter((name) => matters(name) && !passed.has(name) && !late.includes(name));
  // A barrier that has passed shows that nothing older is left in the entry queue.
  if (passed.size === 0 && (await ports.queues.depth(table.deployment.entryQueueUrl)) > 0) return [...late, ...unasked];
  const backlogs = await Promise.all(unasked.map((name) => laneDepth(ports, table, name, key)));
  return [...late, ...unasked.filter((_, index) => backlogs[index])];
}

async function laneDepth({ queues }: Ports, table: RoutingTable, endpoint: string, key: string): Promise<number> {
  const id = laneIn(currentGeneration(table).rules, endpoint, toSqsId(key));
  const lane = table.lanes.find((one) => one.id === id);
  return lane ? queues.depth(lane.url) : 0;
}
