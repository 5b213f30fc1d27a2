import { readClusterView } from '../cluster/view-store';
import { readRedirects } from '../parking/redirect-store';
import { redirectFor } from '../parking/redirects';
import { listParked } from '../parking/store';
import { retrying } from '../platform/async/retry';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import { isRefused } from '../protocol/refusal';
import type { MoveRequest } from '../protocol/requests';
import { currentGeneration, oldestGeneration, type RoutingTable } from '../protocol/routing-table';
import { withSleepingNodes } from '../routing/groups';
import { applyMove, moveSteps, receives, type MoveStep } from '../routing/moves';
import { routesFor } from '../routing/rules';
import { requireTable } from '../routing/table-store';
import { putRedirect } from './redirects';
import type { Outcome } from './refusals';
import { readBacklogs, readLiveLease } from './status';

const LOOK_EVERY_MS = 500;

export interface MovePlan {
  /** What the move changes. A type that goes to the destination already has no step. */
  readonly steps: readonly MoveStep[];
  /** How the types without a step came to the destination. Their old endpoints may still have failures parked. */
  readonly earlierSteps: readonly MoveStep[];
  /** Sources that cannot drain, so that the moved types wait at the destination until these are resumed. */
  readonly pausedSources: readonly string[];
  readonly unordered: boolean;
}

export interface MoveProgress {
  readonly sources: readonly { readonly endpoint: string; readonly backlog: number; readonly paused: boolean }[];
  /** Only a leader can declare the sources drained. */
  readonly hasLeader: boolean;
}

/** A step, with the failures that it leaves behind. */
export interface MoveLeftover extends MoveStep {
  /** How many messages of the type are parked at the source. */
  readonly parked: number;
  /** Whether those hold their keys at the destination too, as they do unless the move is unordered. */
  readonly holdsKeys: boolean;
  /** Whether their retries go to the destination already. */
  readonly redirected: boolean;
}

/**
 * What a move would do. With `checkNodes` it is also judged as the leader would, by its last stored view of the nodes.
 */
export async function planMove(ports: Ports, request: MoveRequest, checkNodes: boolean): Promise<Outcome<MovePlan>> {
  const [{ value: table }, view] = await Promise.all([requireTable(ports), readClusterView(ports)]);
  const steps = moveSteps(table, request);
  if (isRefused(steps)) return steps;
  const checked = checkNodes ? applyMove(table, request, withSleepingNodes(table, view?.nodes ?? [])) : undefined;
  if (isRefused(checked)) return checked;
  const unchanged = request.types.filter((type) => !steps.some((step) => step.type === type));
  const earlierSteps = unchanged.flatMap((type) => stepsThatLedTo(table, type, request.to));
  const sources = [...steps, ...earlierSteps].map(({ from }) => from);
  const pausedSources = request.unordered ? [] : table.paused.filter((name) => sources.includes(name));
  return { steps, earlierSteps, pausedSources, unordered: request.unordered ?? false };
}

function stepsThatLedTo(table: RoutingTable, type: string, to: string): MoveStep[] {
  const { rules } = currentGeneration(table);
  return table.successions
    .filter((one) => one.to === to && one.types.includes(type) && !receives(rules, one.from, type))
    .map(({ from }) => ({ type, from, to }));
}

/** How far the lanes have drained of what was routed before a generation, or undefined once nothing is left. */
export async function readMoveProgress(ports: Ports, generation: number): Promise<MoveProgress | undefined> {
  const { value: table } = await requireTable(ports);
  if (oldestGeneration(table) >= generation) return undefined;
  const ids = new Set(table.generations.filter(({ number }) => number < generation).flatMap(({ drains }) => drains));
  const lanes = table.lanes.filter(({ id }) => ids.has(id));
  const [backlogs, lease] = await Promise.all([readBacklogs(ports, lanes), readLiveLease(ports)]);
  return {
    sources: [...backlogs].map(([endpoint, backlog]) => ({
      endpoint,
      backlog,
      paused: table.paused.includes(endpoint),
    })),
    hasLeader: lease !== undefined,
  };
}

export async function waitForMove(
  ports: Ports,
  generation: number,
  onProgress: (progress: MoveProgress) => void,
): Promise<void> {
  for (;;) {
    const progress = await retrying(ports, 10, () => readMoveProgress(ports, generation));
    if (!progress) return;
    onProgress(progress);
    await sleep(ports.clock, LOOK_EVERY_MS);
  }
}

export async function readLeftovers(ports: Ports, plan: MovePlan): Promise<MoveLeftover[]> {
  const [redirects, { value: table }] = await Promise.all([readRedirects(ports), requireTable(ports)]);
  const isRedirected = ({ from, type, to }: MoveStep) => redirectFor(redirects, from, type)?.to === to;
  const { rules } = currentGeneration(table);
  const leftovers = [...plan.steps, ...plan.earlierSteps].map((step) => ({
    ...step,
    parked: 0,
    holdsKeys: !plan.unordered || plan.earlierSteps.includes(step),
    redirected: isRedirected(step),
  }));
  for await (const { value } of listParked(ports)) {
    const { type } = value.message;
    const atSource = leftovers.filter(({ from }) => from === value.chain);
    let leftover = atSource.find((one) => one.type === type);
    // Redirects and retries take whole types, so each parked type that has moved with a prefix gets an entry of its own.
    const prefix =
      !leftover && atSource.find((one) => routesFor(rules.routes, type).some((route) => route.type === one.type));
    if (prefix) leftovers.push((leftover = { ...prefix, type, redirected: isRedirected({ ...prefix, type }) }));
    if (leftover) leftover.parked++;
  }
  return leftovers;
}

/** Whether retries would still run at the source, which must then keep its handler. */
export function needsRedirect({ parked, redirected }: MoveLeftover): boolean {
  return parked > 0 && !redirected;
}

export async function redirectLeftover(
  ports: Ports,
  actor: Actor,
  leftover: MoveLeftover,
): Promise<Outcome<MoveLeftover>> {
  const { from, to, type } = leftover;
  const outcome = await putRedirect(ports, actor, { from, to, type });
  return isRefused(outcome) ? outcome : { ...leftover, redirected: true };
}
