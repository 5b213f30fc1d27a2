import type { KeyOwner } from '../../lanes/key-owner';
import type { Message } from '../../protocol/message';
import { idWindowMsAt } from '../../routing/aggregates';
import type { Sighting } from '../../state/id-copies';
import { probeFor } from '../../state/id-probe';
import { repositoryFor, type LoadedAggregate } from '../../state/repository';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';

/** One key's ids in the other aggregates of Laneway's own store. Each is read once, until `forget`. */
export class OtherBooks {
  private loaded?: Map<string, LoadedAggregate>;

  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
  ) {}

  get bytes(): number {
    return [...(this.loaded?.values() ?? [])].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  forget(): void {
    this.loaded = undefined;
  }

  /** It looks as far back as the nodes of this endpoint would. Throws Interrupted and AttemptError. */
  async search(message: Message, name: string, endpoint: string): Promise<readonly Sighting[]> {
    const { owner, node } = this;
    const loaded = (this.loaded ??= new Map<string, LoadedAggregate>());
    const load = () => repositoryFor(owner.ports, { name }).load(message.key);
    const aggregate = loaded.get(name) ?? (await owner.retryWhileOwned('load state', load, { refusalFails: true }));
    loaded.set(name, aggregate);
    const { book } = aggregate;
    const history = new IdHistory(owner, node.idPages, {
      ...node.settings,
      idWindowMs: idWindowMsAt(owner.table, endpoint),
    });
    return (await history.find(book, message, probeFor(message, book))).sightings ?? [];
  }
}
