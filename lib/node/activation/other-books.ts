import type { KeyOwner } from '../../lanes/key-owner';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import type { Message } from '../../protocol/message';
import { idWindowMsAt } from '../../routing/aggregates';
import type { Sighting } from '../../state/id-copies';
import { probeFor } from '../../state/id-probe';
import type { SearchResult } from '../../state/id-search';
import { repositoryFor, type LoadedAggregate } from '../../state/repository';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';

/** One key's ids in the other aggregates of Laneway's own store. Each is read once, until `refresh` forgets it. */
export class OtherBooks {
  private loaded?: Map<string, LoadedAggregate>;
  /** The custody under which the books have been read, and whether that was for the present unit of work. */
  private readUnder?: number;
  private areOfThisWork = false;

  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
    /** Changes whenever another lane or endpoint may have had the key. */
    private readonly custody: () => number,
  ) {}

  get bytes(): number {
    return [...(this.loaded?.values() ?? [])].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  beginWork(): void {
    this.areOfThisWork = false;
  }

  /** Forgets the books if the key has been elsewhere, or with `afresh`, unless they have been read for this unit of work. */
  refresh(afresh: boolean): void {
    const custody = this.custody();
    if (this.readUnder === custody && (!afresh || this.areOfThisWork)) return;
    [this.loaded, this.readUnder, this.areOfThisWork] = [undefined, custody, true];
  }

  /** It looks as far back as the nodes of this endpoint would. Throws Interrupted and AttemptError. */
  async search(message: Message, name: string, endpoint: string): Promise<readonly Sighting[]> {
    const { owner, node } = this;
    const loaded = (this.loaded ??= new Map<string, LoadedAggregate>());
    const load = () => repositoryFor(owner.ports, { name }).load(message.key);
    const aggregate = loaded.get(name) ?? (await owner.retryWhileOwned('load state', load, { refusalFails: true }));
    loaded.set(name, aggregate);
    const { book } = aggregate;
    if (!book.ids && !book.idLog) return [];
    const history = new IdHistory(owner, node.idPages, {
      ...node.settings,
      idWindowMs: idWindowMsAt(owner.table, endpoint),
    });
    return (await history.find(book, message, probeFor(message, book))).sightings ?? [];
  }

  /** Looks through all the ids that a bookkeeping still has, however old. */
  searchWhole(book: Bookkeeping, message: Message): Promise<SearchResult> {
    const history = new IdHistory(this.owner, this.node.idPages, { ...this.node.settings, idWindow: Infinity });
    return history.find(book, message, probeFor(message, book));
  }
}
