// A copy of a command may have been applied to another aggregate than this node's: before a redirect, or before its type was moved.
// Where that aggregate is in Laneway's own store, a node looks for the command's id there too.
import type { KeyOwner } from '../../lanes/key-owner';
import { committersOf } from '../../parking/chain';
import { mayBeSentAgain } from '../../parking/discard-marks';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { own } from '../../protocol/json';
import { idWindowMsAt } from '../../routing/aggregates';
import { typeMatches } from '../../routing/rules';
import { mayBeSameStore } from '../../routing/same-store';
import { hasComeSameWay, type Sighting } from '../../state/id-copies';
import { probeFor } from '../../state/id-probe';
import { repositoryFor } from '../../state/repository';
import type { Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';

/** The name of an endpoint's aggregate, if that is in Laneway's own store and is not this node's. */
export function otherAggregateAt(owner: KeyOwner, { settings }: NodeServices, endpoint: string): string | undefined {
  const store = endpoint === owner.endpoint ? undefined : own(owner.table.stores ?? {}, endpoint);
  const mine = { name: settings.aggregateName, isOwn: settings.hasOwnStore };
  return !store || store.isOwn || mayBeSameStore(store, mine) ? undefined : store.name;
}

/** Serves one unit of work, and reads each aggregate once for it. Its methods throw Interrupted and AttemptError. */
export class OtherAggregates {
  private books?: Map<string, Bookkeeping>;

  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
    /** When the lane accepted the messages, by SQS's clock. */
    private readonly landedAt: number,
  ) {}

  /** Whether any may have had a copy of it. */
  mayHave(task: Task): boolean {
    return !task.message.tick && (task.record !== undefined || this.predecessorsOf(task).length > 0);
  }

  /** What they remember of its id. `committers` names more aggregates, of which one has committed this very message. */
  async sightingsOf(task: Task, committers: Iterable<string> = []): Promise<Sighting[]> {
    const { owner, node } = this;
    const { record, endpoint } = task;
    const sightings: Sighting[] = [];
    for (const at of record ? new Set([endpoint, ...committersOf(record.value)]) : [])
      sightings.push(...(await this.search(task, otherAggregateAt(owner, node, at), at)));
    for (const name of committers) sightings.push(...(await this.search(task, name, owner.endpoint)));
    for (const at of this.predecessorsOf(task)) {
      const seen = await this.search(task, otherAggregateAt(owner, node, at), at);
      // What the old endpoint has forwarded has yet to be applied, perhaps here. And an event may have gone there for another subscription.
      const counts = (one: Sighting) =>
        one.remembered.ending !== 'forwarded' && (!task.message.event || hasComeSameWay(one));
      sightings.push(...seen.filter(counts));
    }
    return sightings;
  }

  /** For what may be Laneway's own second copy, the endpoints with other aggregates that have handed its type on to this one. */
  private predecessorsOf({ message, endpoint }: Task): string[] {
    const { owner, node } = this;
    const { successions } = owner.table;
    if (successions.length === 0 || !(message.resent ?? mayBeSentAgain(message, this.landedAt))) return [];
    return successions
      .filter(({ to, types }) => to === endpoint && types.some((pattern) => typeMatches(pattern, message.type)))
      .flatMap(({ from }) => (otherAggregateAt(owner, node, from) === undefined ? [] : from));
  }

  private async search({ message }: Task, name: string | undefined, endpoint: string): Promise<readonly Sighting[]> {
    if (name === undefined) return [];
    const { owner, node } = this;
    const books = (this.books ??= new Map<string, Bookkeeping>());
    const load = () => repositoryFor(owner.ports, { name }).load(message.key);
    const book = books.get(name) ?? (await owner.retryWhileOwned('load state', load, { refusalFails: true })).book;
    books.set(name, book);
    const window = { ...node.settings, idWindowMs: idWindowMsAt(owner.table, endpoint) };
    const found = await new IdHistory(owner, node.idPages, window).find(book, message, probeFor(message, book));
    return found.sightings ?? [];
  }
}
