import type { LeaderTerm } from '../../cluster/leader-term';
import { warnSparingly } from '../../platform/async/loop';
import type { Ports } from '../../platform/ports';
import type { RoutingTable } from '../../protocol/routing-table';
import { rulesIdOf } from '../../protocol/rules-notice';
import { readRulesNotice, writeRulesNotice } from '../../routing/rules-notice-store';
import { wantsStandbys } from '../../scaling/mode';
import type { TableKeeper } from './table-keeper';

// Parallel forwarders confirm each batch against the rules notice, because the routing table is too large to read that
// often. The fence needs this to be exact: while a notice is posted and its term's lease holds, no generation begins.
// Nor does an endpoint's rest, for which forwarders must be just as certain, and all that follows holds for both.
//
// - This router withdraws its notice before it begins a generation, and before it releases the lease.
// - If it crashes or freezes, the next leader waits out the lease, and forwarders stop trusting the notice before then.
//   So a new leader need do nothing about an old notice, and neither need a router of a release that has none.
// - Writes are made one at a time, each on condition of the revision. So once a withdrawal is stored, an earlier write
//   that timed out can no longer land.

type NoticeState =
  /** No notice of this router's is stored, and none is on its way. */
  | { readonly name: 'withdrawn' }
  /** One may be. `rulesId` is what it says, if that is known. */
  | { readonly name: 'posted'; readonly leaderTerm: number; readonly rulesId?: string };

/** Whether parallel forwarders may be many. In light traffic, their reading the table costs less than keeping a notice. */
export function needsNotice({ deployment: { config, mappingId }, scale }: RoutingTable): boolean {
  return (config.forwarding === 'parallel' || mappingId !== undefined) && (!scale || wantsStandbys(scale.mode));
}

/** Posts and withdraws a router's rules notice. It works in the background, so a slow write delays no failover. */
export class NoticeWriter {
  private state: NoticeState = { name: 'withdrawn' };
  private writing?: Promise<void>;

  constructor(
    private readonly ports: Ports,
    private readonly keeper: TableKeeper,
  ) {}

  mayBeginGeneration(): boolean {
    return this.state.name === 'withdrawn';
  }

  /** Brings the notice up to date with the keeper's table, if that is needed. Call it again to retry. */
  post(term: LeaderTerm): void {
    this.inBackground(() => this.writePosted(term));
  }

  /** Withdraws the notice, if one is posted. Call it again to retry. */
  withdraw(onWithdrawn: () => void): void {
    if (this.state.name === 'posted') this.inBackground(() => this.writeWithdrawn().then(onWithdrawn));
  }

  /** For a router that has stopped leading for good. Rejects if the notice may still be posted. */
  async close(): Promise<void> {
    await this.writing;
    await this.writeWithdrawn();
  }

  private inBackground(write: () => Promise<void>): void {
    this.writing ??= write()
      .catch((error: unknown) => warnSparingly(this.ports, 'write the rules notice', error))
      .finally(() => (this.writing = undefined));
  }

  private async writePosted(term: LeaderTerm): Promise<void> {
    const { ports, keeper, state } = this;
    const leaderTerm = term.number;
    const currentRules = () => (term.knowsGeneration && keeper.table ? rulesIdOf(keeper.table) : undefined);
    if (state.name === 'posted' && state.leaderTerm === leaderTerm && state.rulesId === currentRules()) return;
    const stored = await readRulesNotice(ports);
    // A generation may have begun during the read, so the rules are taken only now.
    const rulesId = currentRules();
    if (rulesId === undefined || (stored?.value.leaderTerm ?? 0) > leaderTerm) return;
    this.state = { name: 'posted', leaderTerm };
    if (await writeRulesNotice(ports, { leaderTerm, rulesId }, stored?.rev ?? null)) {
      this.state = { name: 'posted', leaderTerm, rulesId };
    }
  }

  private async writeWithdrawn(): Promise<void> {
    if (this.state.name === 'withdrawn') return;
    const { leaderTerm } = this.state;
    this.state = { name: 'posted', leaderTerm };
    const stored = await readRulesNotice(this.ports);
    const replaced = (stored?.value.leaderTerm ?? 0) > leaderTerm;
    if (!replaced && !(await writeRulesNotice(this.ports, { leaderTerm }, stored?.rev ?? null))) {
      throw new Error('the rules notice changed while it was being withdrawn');
    }
    this.state = { name: 'withdrawn' };
  }
}
