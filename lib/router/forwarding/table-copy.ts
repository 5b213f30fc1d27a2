import { LeaseWatcher } from '../../cluster/lease-watcher';
import { SharedRead } from '../../platform/async/shared-read';
import { instant, sleep } from '../../platform/async/time';
import type { Ports } from '../../platform/ports';
import type { Stored } from '../../platform/store/items';
import type { RoutingTable } from '../../protocol/routing-table';
import { rulesIdOf } from '../../protocol/rules-notice';
import { leaseHolds, TIMING, type Instant } from '../../protocol/timing';
import { readRulesNotice } from '../../routing/rules-notice-store';
import { requireTable, tableReadUnits } from '../../routing/table-store';
import type { TableSource } from './forwarder';

/**
 * The most read units a second that one forwarder spends on reads of the whole table. The default of 250 forwarders,
 * which only an overloaded context has, then use half of what the table's partition gives, and the rest is left for
 * nodes' leases.
 */
const readBudget = ({ scale }: RoutingTable) => (scale?.mode === 'overloaded' ? 6 : 30);

/**
 * A parallel forwarder's copy of the routing table. It checks the copy against the leader's rules notice, which costs
 * one read unit and is in a partition of its own. It reads the whole table only when the rules have changed, or while
 * no notice can be trusted. lib/router/leader/notice-writer.ts says why the check is exact.
 */
export class TableCopy implements TableSource {
  private copy?: { readonly stored: Stored<RoutingTable>; readonly checkedAt: Instant };
  private readonly checks: SharedRead<RoutingTable>;
  readonly lease: LeaseWatcher;
  /** When the reads of the table so far will have been paid for, within its budget. */
  private paidAt = -Infinity;
  private nextCheckAt = -Infinity;

  constructor(private readonly ports: Ports) {
    this.lease = new LeaseWatcher(ports);
    this.checks = new SharedRead(ports.clock, async () => {
      const refreshed = this.lease.refresh();
      // Lambda freezes the process once the batch is done, so no read may be left under way.
      return this.check().finally(() => refreshed);
    });
  }

  /** Under load, the check that confirms one batch serves the next. A pause in Lambda can last for hours. */
  table(): RoutingTable | Promise<RoutingTable> {
    const { copy } = this;
    const isRecent = copy && leaseHolds(copy.checkedAt, instant(this.ports.clock), TIMING.tableReadMs);
    return isRecent ? copy.stored.value : this.nextCheck();
  }

  confirm(): Promise<RoutingTable> {
    return this.nextCheck();
  }

  /** Callers wait before they join a check, so that all the keys of a batch share one. */
  private async nextCheck(): Promise<RoutingTable> {
    const waitMs = this.nextCheckAt - this.ports.clock.now();
    if (waitMs > 0) await sleep(this.ports.clock, waitMs);
    return this.checks.next();
  }

  /** Returns a table whose generation and rests were the current ones at some moment after this call began. */
  private async check(): Promise<RoutingTable> {
    const { ports } = this;
    let stored = this.copy?.stored;
    let checkedAt = instant(ports.clock);
    if (!stored || !(await this.noticeConfirms(stored.value))) {
      if (stored) this.chargeForReadOf(stored.value);
      checkedAt = instant(ports.clock);
      stored = await requireTable(ports, stored);
    }
    this.copy = { stored, checkedAt };
    return stored.value;
  }

  private async noticeConfirms(table: RoutingTable): Promise<boolean> {
    if (this.lease.leaderTerm === undefined) return false;
    const notice = (await readRulesNotice(this.ports))?.value;
    // The term is asked for again, since it must have lasted until the notice was read.
    return notice?.rulesId === rulesIdOf(table) && this.termLasts(notice.leaderTerm);
  }

  private termLasts(leaderTerm: number): boolean {
    return this.lease.leaderTerm === leaderTerm;
  }

  /** After a pause two reads go at once, so that a lone batch, which needs one before and one after, never waits. */
  private chargeForReadOf(table: RoutingTable): void {
    const costMs = (1000 * tableReadUnits(table)) / readBudget(table);
    this.nextCheckAt = Math.max(this.paidAt, this.ports.clock.now());
    this.paidAt = this.nextCheckAt + costMs;
  }
}
