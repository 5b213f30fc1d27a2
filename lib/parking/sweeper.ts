import { Ingress } from '../messaging/ingress';
import { eachAtOnce } from '../platform/async/locks';
import { Loop } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { digest, own } from '../protocol/json';
import type { Parked } from '../protocol/parked';
import type { RoutingTable } from '../protocol/routing-table';
import { awaitsNode, isLoose, runnerOf } from './chain';
import { sameChain } from './retry';
import { pageParked } from './store';
import { dueWakes } from './wakes';

export const SWEEP_PAGE = 1000;
const AT_ONCE = 8;
const PAGE_EVERY_MS = 15_000;
const SWEEP_EVERY_MS = 60_000;

/**
 * Wakes the chains of one page of parked records that stand still behind no failure. A write that timed out can bring
 * back a record that has run, and whoever changes a chain can die before sending its wake.
 */
export async function sweepPage(ports: Ports, table: RoutingTable, after?: string) {
  const { records, next } = await pageParked(ports, SWEEP_PAGE, after);
  const ingress = new Ingress(ports, table.deployment);
  const heads = records.filter(({ value }, index) => isIdleHead(table, value, records[index - 1]?.value));
  await eachAtOnce(heads, AT_ONCE, async ({ value: { group, chain }, rev }: Stored<Parked>) => {
    const wake = (await dueWakes(ports, table.successions, group, chain)).find((due) => due.chain === chain);
    // Under one id, SQS lets a chain that is merely slow have a wake only every five minutes.
    // A wake is dropped if its endpoint has gone meanwhile, so new rules, which may bring it back, make a new id.
    if (wake) await ingress.signal(group, wake, digest(`wake ${rev} ${table.rulesVersion}`));
  });
  return { records, next };
}

/** Sweeps page after page, and hands each on to `onSwept`. `table` gives one while the router acts as leader. */
export function runSweeper(
  ports: Ports,
  table: () => RoutingTable | undefined,
  onSwept: (ports: Ports, table: RoutingTable, records: readonly Stored<Parked>[]) => Promise<void>,
): Loop {
  let after: string | undefined;
  async function sweep(): Promise<void> {
    const known = table();
    if (!known) return;
    const { records, next } = await sweepPage(ports, known, after);
    after = next;
    await onSwept(ports, known, records);
  }
  return new Loop(ports, 'wake parked messages', sweep, () => (after === undefined ? SWEEP_EVERY_MS : PAGE_EVERY_MS));
}

function isIdleHead({ abilities, paused }: RoutingTable, record: Parked, previous: Parked | undefined): boolean {
  if (sameChain(record, previous) && !isLoose(record.chain)) return false;
  const runner = runnerOf(record);
  return awaitsNode(record) && !!own(abilities, runner) && !paused.includes(runner);
}
