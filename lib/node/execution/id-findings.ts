import type { Bookkeeping } from '../../protocol/bookkeeping';
import type { Message } from '../../protocol/message';
import type { Sighting } from '../../state/id-copies';
import { sightingsIn } from '../../state/id-entries';
import { probeFor, type Probe } from '../../state/id-probe';
import type { SearchResult } from '../../state/id-search';

/**
 * What one unit of work has found of a message's id. It is asked for several times, and hashing and searching are a good part of a
 * command's cost, so each is done once. The bookkeeping's ids only grow during a unit of work.
 */
export class IdFindings {
  readonly probe: Probe;
  /** What a search of the aggregate's pages has come to. */
  search?: SearchResult;
  /** Why it may repeat what another aggregate has done. */
  doubt?: string;
  private seen: readonly Sighting[] = [];
  /** How much of the bookkeeping's ids `seen` covers. */
  private searchedLength = 0;

  constructor(message: Message, book: Bookkeeping) {
    this.probe = probeFor(message, book);
  }

  /** Takes note of a search that has gone through this bookkeeping and its pages. */
  searched({ ids }: Bookkeeping, search: SearchResult): void {
    [this.search, this.seen, this.searchedLength] = [search, search.sightings ?? [], ids.length];
  }

  /** Takes note of copies that the aggregate's own ids may not show: they are in a proof, or in another aggregate. */
  learn(sightings: readonly Sighting[]): void {
    this.seen = [...sightings, ...this.seen];
  }

  sightingsIn({ ids }: Bookkeeping): readonly Sighting[] {
    const latest = ids.length > this.searchedLength ? sightingsIn(ids.slice(this.searchedLength), this.probe) : [];
    if (latest.length > 0) this.seen = [...this.seen, ...latest];
    this.searchedLength = ids.length;
    return this.seen;
  }
}
