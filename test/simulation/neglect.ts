import { idOf, isLoose } from '../../lib/parking/chain';
import type { Item, Received } from '../../lib/platform/ports';
import { fromItem } from '../../lib/platform/store/items';
import { PARKED, type Parked } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { DAY_MS } from '../../lib/protocol/timing';
import type { Call } from '../model/network';
import { causeOf } from './bank';
import type { Simulation } from './simulation';

/** The routers run in between, and make their daily round. Together these outlast every id, outbox and row that expires. */
export const NEGLECT_MS = [2 * DAY_MS, 46 * DAY_MS];

/** Checks that what has been parked for all that time is taken for a possible copy only where there could be one. */
export class Neglect {
  hasBegun = false;
  /** The records that have been parked as such. Each holds its key, and takes a retry of its own. */
  readonly possibleCopies = new Set<string>();
  /** The keys of which a message has come twice, or may have run, or was parked where a copy could overtake it. */
  private readonly doubtful = new Set<string>();

  constructor(private readonly sim: Simulation) {}

  served({ operation }: Call, result: unknown): void {
    if (operation !== 'receive' || this.hasBegun) return;
    for (const { group, receiveCount } of (result ?? []) as Received[]) if (receiveCount > 1) this.doubtful.add(group);
  }

  changed(_before: Item | undefined, after: Item | undefined): void {
    if (after?.pk !== PARTITIONS.parked || this.hasBegun) return;
    const { group, chain, message, mayHaveCommitted } = fromItem(PARKED, after).value;
    if (isLoose(chain) || message.resent || mayHaveCommitted) this.doubtful.add(group);
  }

  /** Whether there is reason to park this as a possible copy. */
  excuses(record: Parked): boolean {
    const { ledger, plan, coverage } = this.sim;
    if (!this.hasBegun || !record.error?.startsWith('PossibleCopy')) return false;
    coverage.count('possible copies');
    this.possibleCopies.add(idOf(record));
    const { key, body } = ledger.dutyIn(record);
    const keys = [key];
    for (let tag = causeOf(body.tag); tag; tag = causeOf(tag)) keys.push(ledger.duties.get(tag)?.key ?? '');
    return plan.gapsMs.length > 0 || keys.some((one) => this.doubtful.has(one));
  }
}
