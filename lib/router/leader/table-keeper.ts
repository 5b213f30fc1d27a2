import type { LeaderTerm } from '../../cluster/leader-term';
import { SharedRead } from '../../platform/async/shared-read';
import { invariant } from '../../platform/invariant';
import type { Ports } from '../../platform/ports';
import type { Stored } from '../../platform/store/items';
import type { RoutingTable } from '../../protocol/routing-table';
import { bindsForwarders } from '../../routing/groups';
import { readTable, writeTable } from '../../routing/table-store';

/** A router's copy of the routing table, and the leader's conditional writes of it. */
export class TableKeeper {
  private stored?: Stored<RoutingTable>;
  private readonly reads: SharedRead<RoutingTable | undefined>;

  constructor(private readonly ports: Ports) {
    this.reads = new SharedRead(ports.clock, async () => this.adopt(await readTable(ports, this.stored)));
  }

  get table(): RoutingTable | undefined {
    return this.stored?.value;
  }

  refresh(): Promise<RoutingTable | undefined> {
    return this.reads.next();
  }

  /**
   * Replaces the version of the table that this router holds. Returns false if another has been stored meanwhile.
   * A deposed leader always fails, because its successor writes the table before it acts.
   */
  async write(next: RoutingTable, term: LeaderTerm): Promise<boolean> {
    const { stored } = this;
    invariant((stored?.value.leaderTerm ?? 0) <= term.number, "a leader does not write over a later leader's table");
    term.beginWrite({ bindsForwarders: !!stored && bindsForwarders(stored.value, next) });
    const table = { ...next, leaderTerm: term.number, version: (stored?.value.version ?? 0) + 1 };
    const written = await writeTable(this.ports, table, stored?.rev ?? null).catch((error: unknown) => {
      term.writeInDoubt();
      throw error;
    });
    if (!written) {
      term.writeInDoubt();
      await this.refresh();
      return false;
    }
    term.writeStored();
    this.adopt(written);
    return true;
  }

  /** A slow read can return after a later write, so an older version never replaces a newer one. */
  private adopt(stored: Stored<RoutingTable> | undefined): RoutingTable | undefined {
    if (stored && stored.value.version > (this.table?.version ?? 0)) this.stored = stored;
    return this.table;
  }
}
