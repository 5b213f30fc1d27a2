import { Ingress } from '../messaging/ingress';
import { eachAtOnce } from '../platform/async/locks';
import { warnSparingly } from '../platform/async/loop';
import type { Ports, Received } from '../platform/ports';
import { byGroup, workGroups } from '../platform/sqs/groups';
import type { Stored } from '../platform/store/items';
import { Pace, withPacedPuts } from '../platform/store/pace';
import { own } from '../protocol/json';
import { RETRY_ORDER, type Parked, type Redirect, type Retry } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { requireTable } from '../routing/table-store';
import { isLoose, runnerOf, withFailure } from './chain';
import { readRedirects, redirectChain, redirected } from './redirect-store';
import { readParked, saveParked, unitsOf, unitsToRun } from './store';
import { motionOf, wakeDueChains } from './wakes';

/** Long chains can take longer than a function may run. After this long it leaves the rest to its next batch. */
const BATCH_MS = 20_000;
/** What a retry that changes nothing counts as, for its reads and its wake. */
const LEAST_UNITS = 1;
const AT_ONCE = 16;

interface Batch {
  readonly ports: Ports;
  /** For a write that has been paid for already. */
  readonly unpaced: Ports;
  readonly table: RoutingTable;
  readonly redirects: readonly Redirect[];
  readonly ingress: Ingress;
  /** Waits for its turn to cause this many write units of the parked records. Throws OutOfTime. */
  spend(units: number): Promise<void>;
}

class OutOfTime extends Error {}

/**
 * Works batches of the retry queue, and returns the messages that are not finished. Every step can be done twice. Its
 * pace counts its own writes, and those that nodes will make for each chain that it sets going.
 */
export function redriver(ports: Ports): (messages: readonly Received[]) => Promise<Received[]> {
  let stored: Stored<RoutingTable> | undefined;
  const pace = new Pace(ports.clock);

  return async (messages) => {
    const [table, redirects] = await Promise.all([requireTable(ports, stored), readRedirects(ports)]);
    stored = table;
    const deadline = ports.clock.now() + BATCH_MS;
    const spend = (units: number) => (pace.nextAt > deadline ? Promise.reject(new OutOfTime()) : pace.spend(units));
    const batch: Batch = {
      ports: withPacedPuts(ports, PARTITIONS.parked, { spend }),
      unpaced: ports,
      table: table.value,
      redirects,
      ingress: new Ingress(ports, table.value.deployment),
      spend,
    };
    return workGroups(messages, async (_, members) => {
      for (const [index, { body }] of members.entries()) {
        try {
          await eachAtOnce(byGroup(RETRY_ORDER.decode(body).retries).values(), AT_ONCE, async (retries) => {
            for (const retry of retries) await redrive(batch, retry);
          });
        } catch (error) {
          if (!(error instanceof OutOfTime)) warnSparingly(ports, 'redrive', error);
          return index;
        }
      }
      return members.length;
    });
  };
}

async function redrive(batch: Batch, { group, chain, sequence, index, round }: Retry): Promise<void> {
  const { ports, table, ingress } = batch;
  const named = sequence === undefined ? undefined : await readParked(ports, { group, chain, sequence, index });
  // A record that has failed again since has a later round, and is not retried a second time.
  const failed = named?.value.status === 'failed' && named.value.round === round ? named : undefined;
  if (isLoose(chain)) {
    await batch.spend(failed ? unitsToRun(failed.value) : LEAST_UNITS);
    const stored = failed ? await saveParked(ports, { ...failed.value, status: 'retrying' }, failed) : named;
    if (!sequence || named?.value.isDiscarded) await wakeDueChains(ports, ingress, table.successions, group, chain);
    // A signal that finds its record not yet retried could come again once it is, after later messages of its key.
    else if (stored?.value.status === 'retrying')
      await ingress.signal(group, { kind: 'recall', chain, sequence, index, round: stored.value.round });
    return;
  }
  let units = LEAST_UNITS;
  if (failed ?? (await motionOf(ports, table, group, chain)) === 'stranded') {
    // Nothing of the chain runs while its first record is failed, so that one is changed last.
    const outcome = await redirectChain(ports, batch.redirects, { group, chain }, failed?.rev);
    if (failed || outcome.changed) units = outcome.units;
  }
  // The record stays failed until the chain's turn has come, or the leader's sweep could wake the chain before that.
  await batch.spend(units + (failed ? unitsOf(failed.value) : 0));
  if (failed) await saveParked(batch.unpaced, retried(batch, failed.value), failed);
  await wakeDueChains(ports, ingress, table.successions, group, chain);
}

function retried(batch: Batch, failed: Parked): Parked {
  const record = redirected(failed, batch.redirects);
  const runner = runnerOf(record);
  if (own(currentGeneration(batch.table).rules.lanes, runner)) return { ...record, status: 'retrying' };
  const error = `NoEndpoint: ${runner} is no longer an endpoint; add a redirect from ${record.chain}, then retry`;
  return withFailure(record, { history: [{ at: batch.ports.clock.wall(), node: 'redrive', error }], failures: 0 });
}
