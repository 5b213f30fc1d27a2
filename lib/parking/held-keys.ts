import { warnSparingly } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import type { RoutingTable } from '../protocol/routing-table';
import { isLoose } from './chain';
import { sampleAwaitingCopies } from './discard-marks';
import { sampleParked } from './store';

const PAGE = 500;
const RELOAD_AFTER_MS = 60_000;

/**
 * Which keys may be held by parked messages, or may yet get a copy of a discarded one, so that the others need no read.
 * Where there are too many to list, or while the list loads, any key may be.
 */
export class HeldKeys {
  private groups = new Set<string>();
  private complete = false;
  private loadedAt = -Infinity;
  /** The keys that had a loose record when the list was loaded. Undefined stands for any key. */
  private withLooseRecords?: ReadonlySet<string>;

  constructor(
    private readonly ports: Ports,
    private readonly endpoint: string,
  ) {}

  mayBeHeld(group: string): boolean {
    return !this.complete || this.groups.has(group);
  }

  /** A long list is read only in part. For a late message, which is rare, that is not taken on trust. */
  mayHaveLooseRecord(group: string, isLate: boolean): boolean {
    return (isLate && !this.complete) || (this.withLooseRecords?.has(group) ?? true);
  }

  add(group: string): void {
    if (this.groups.size < 2 * PAGE) return void this.groups.add(group);
    // Evicting one key would wrongly call it free, so a list that has grown too long is given up as a whole.
    this.groups = new Set();
    this.complete = false;
  }

  remove(group: string): void {
    this.groups.delete(group);
  }

  /** For whenever others may have parked a key that is now this node's: a new lane, or a change of generations. */
  reload({ successions }: RoutingTable): void {
    const groups = (this.groups = new Set<string>());
    const chains = [this.endpoint, ...successions.filter(({ to }) => to === this.endpoint).map(({ from }) => from)];
    this.complete = false;
    this.withLooseRecords = undefined;
    this.loadedAt = this.ports.clock.now();
    this.sample(chains).then(
      ({ listed, loose, complete }) => {
        if (groups !== this.groups) return;
        for (const group of listed) groups.add(group);
        this.complete = complete;
        // A long list with no loose record in its first page is taken to have none, so that warm keys cost no reads.
        this.withLooseRecords = complete || loose.length === 0 ? new Set(loose) : undefined;
      },
      (error) => warnSparingly(this.ports, 'list the held keys', error),
    );
  }

  reloadIfDue(table: RoutingTable): void {
    const isSettled = this.complete && this.withLooseRecords?.size === 0;
    if (!isSettled && this.ports.clock.now() - this.loadedAt > RELOAD_AFTER_MS) this.reload(table);
  }

  private async sample(chains: readonly string[]): Promise<{ listed: string[]; loose: string[]; complete: boolean }> {
    const parked = await sampleParked(this.ports, PAGE);
    // A discard lists its key before it deletes the record, so reading that list second misses neither.
    const awaiting = await sampleAwaitingCopies(this.ports, PAGE);
    const held = parked.records.filter(({ chain }) => chains.includes(chain)).map(({ group }) => group);
    const loose = parked.records.filter(({ chain }) => isLoose(chain)).map(({ group }) => group);
    return { listed: [...held, ...awaiting.groups], loose, complete: parked.complete && awaiting.complete };
  }
}
