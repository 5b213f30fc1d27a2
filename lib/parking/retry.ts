import { retrying } from '../platform/async/retry';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { Pace } from '../platform/store/pace';
import { RETRY_ORDER, type Parked, type Redirect, type Retry } from '../protocol/parked';
import { positionOf } from '../protocol/position';
import { currentGeneration, type RoutingTable, type Rules } from '../protocol/routing-table';
import { isLoose, runnerOf } from './chain';
import { readRedirects } from './redirect-store';
import { redirectFor } from './redirects';
import { unitsOf } from './store';
import { motionOf } from './wakes';

/** Few enough that the redrive function works a batch of ten such messages in seconds. */
const RETRIES_PER_MESSAGE = 100;

/** Whether two records are in one chain. Such records are listed next to each other. */
export function sameChain(one: Parked, other: Parked | undefined): boolean {
  return one.group === other?.group && one.chain === other.chain;
}

/** Where a record runs when it is retried. */
export type RetryTarget =
  /** A loose record goes through the router again. */
  | { readonly kind: 'router' }
  | { readonly kind: 'endpoint'; readonly endpoint: string }
  /** The endpoint is gone and no redirect names another, so the record is left alone. */
  | { readonly kind: 'stranded'; readonly endpoint: string };

/** A chain that is being run keeps the destinations that it has. */
function targetOf(record: Parked, rules: Rules, redirects: readonly Redirect[], isRunning: boolean): RetryTarget {
  const { chain, message } = record;
  if (isLoose(chain)) return { kind: 'router' };
  const endpoint = isRunning ? runnerOf(record) : (redirectFor(redirects, chain, message.type)?.to ?? chain);
  return { kind: Object.hasOwn(rules.lanes, endpoint) ? 'endpoint' : 'stranded', endpoint };
}

/**
 * What the redrive function is asked to do for a record. A waiting record has not failed, so it needs no retry. Its
 * chain is still woken once, because the last wake may have been lost together with the endpoint that it went to.
 */
function retryOf(record: Parked, previous: Parked | undefined): Retry | undefined {
  const { group, chain, message, status, round } = record;
  if (status !== 'waiting') return { group, chain, ...positionOf(message), round };
  return sameChain(record, previous) ? undefined : { group, chain };
}

export interface RetryHooks {
  /** Calls the hooks, and queues nothing. */
  readonly dryRun?: boolean;
  onRecord(record: Parked, target: RetryTarget): void;
}

/**
 * Queues records for the redrive function. They must come in the order of `listParked`. Nothing is queued until all are listed. The listing
 * could otherwise meet a failure that this very retry has caused, and a retry of a `PossibleCopy` or a `BroughtBack` counts as an operator's decision.
 */
export async function retryRecords(
  ports: Ports,
  table: RoutingTable,
  records: AsyncIterable<Stored<Parked>>,
  hooks: RetryHooks,
): Promise<void> {
  const redirects = await readRedirects(ports);
  const { rules } = currentGeneration(table);
  const retries: Retry[] = [];
  const reading = new Pace(ports.clock);
  const isRunning = async ({ group, chain, status }: Parked) =>
    status !== 'failed' && !isLoose(chain) && (await motionOf(ports, table, group, chain)) === 'running';
  let inHand: { readonly first: Parked; readonly isRunning: boolean } | undefined;
  let previous: Parked | undefined;
  for await (const { value: record } of records) {
    // Nodes read the partition too, so the listing is paced. A read unit is four times as large.
    if (!hooks.dryRun) await reading.spend(unitsOf(record) / 4);
    if (!sameChain(record, inHand?.first)) inHand = { first: record, isRunning: await isRunning(record) };
    const target = targetOf(record, rules, redirects, inHand?.isRunning === true);
    hooks.onRecord(record, target);
    if (target.kind === 'stranded') continue;
    const retry = retryOf(record, previous);
    if (retry && !hooks.dryRun) retries.push(retry);
    previous = record;
  }

  const group = ports.newId();
  for (let at = 0; at < retries.length; at += RETRIES_PER_MESSAGE) {
    const body = RETRY_ORDER.encode({ retries: retries.slice(at, at + RETRIES_PER_MESSAGE) });
    const message = { body, group, deduplicationId: ports.newId() };
    await retrying(ports, 5, async () => {
      const [failure] = await ports.queues.send(table.deployment.retryQueueUrl, [message]);
      if (failure) throw failure;
    });
  }
}
