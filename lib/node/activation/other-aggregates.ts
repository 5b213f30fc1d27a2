// A copy of a command may have been applied to another aggregate than this node's: before a redirect, a rename, or a move of its type.
// Where that aggregate is in Laneway's own store, a node looks for the command's id there too.
import type { KeyOwner } from '../../lanes/key-owner';
import { committersOf } from '../../parking/chain';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import { hasForked } from '../../protocol/branch';
import { own } from '../../protocol/json';
import { idWindowMsAt } from '../../routing/aggregates';
import { earlierAggregates } from '../../routing/rerouted';
import { mayBeSameStore } from '../../routing/same-store';
import { hasComeSameWay, type Sighting } from '../../state/id-copies';
import { probeFor } from '../../state/id-probe';
import { repositoryFor } from '../../state/repository';
import type { Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';

const NONE: ReadonlyMap<string, string> = new Map();

/** The name of an endpoint's aggregate, if that is in Laneway's own store and is not this node's. */
export function otherAggregateAt(owner: KeyOwner, { settings }: NodeServices, endpoint: string): string | undefined {
  const store = endpoint === owner.endpoint ? undefined : own(owner.table.stores ?? {}, endpoint);
  const mine = { name: settings.aggregateName, isOwn: settings.hasOwnStore };
  return !store || store.isOwn || mayBeSameStore(store, mine) ? undefined : store.name;
}

/**
 * Whether an earlier aggregate's entry is of the same sending as the message, since a sender's repeat is new to this one. What that aggregate
 * has forwarded has yet to be applied, perhaps here. And an event may have gone there for another subscription.
 */
function isOwnCopy(sighting: Sighting, { message }: Task): boolean {
  const { laterByMs, remembered } = sighting;
  return laterByMs === 0 && remembered.ending !== 'forwarded' && (!message.event || hasComeSameWay(sighting));
}

/** Serves one unit of work, and reads each aggregate once for it. Its methods throw Interrupted and AttemptError. */
export class OtherAggregates {
  private books?: Map<string, Bookkeeping>;

  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
  ) {}

  /** Whether any may have had a copy of it. */
  mayHave(task: Task): boolean {
    return !task.message.tick && (task.record !== undefined || this.predecessorsOf(task).size > 0);
  }

  /** What they remember of its id. `committers` names more aggregates, of which one has committed this very message. */
  async sightingsOf(task: Task, committers: Iterable<string> = []): Promise<Sighting[]> {
    const { owner, node } = this;
    const { record, endpoint } = task;
    const sightings: Sighting[] = [];
    for (const at of record ? new Set([endpoint, ...committersOf(record.value)]) : [])
      sightings.push(...(await this.search(task, otherAggregateAt(owner, node, at), at)));
    for (const name of committers) sightings.push(...(await this.search(task, name, owner.endpoint)));
    for (const [name, at] of this.predecessorsOf(task))
      sightings.push(...(await this.search(task, name, at)).filter((one) => isOwnCopy(one, task)));
    return sightings;
  }

  /** For what may be Laneway's own second copy: the aggregates that have had its type before this one, each with its endpoint. */
  private predecessorsOf({ message }: Task): ReadonlyMap<string, string> {
    const { table, endpoint } = this.owner;
    const { aggregate, aggregateName, hasOwnStore } = this.node.settings;
    const mayBeCopy = message.resent ?? message.causeSentAt !== undefined;
    // A fork is owed to each of its endpoints. And a node with no aggregate cannot tell whether it has made one itself.
    if (!aggregate || !mayBeCopy || hasForked(message.hops)) return NONE;
    const since = message.causeSentAt ?? message.sentAt;
    return earlierAggregates(table, {
      endpoint,
      type: message.type,
      mine: hasOwnStore ? undefined : aggregateName,
      since,
    });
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
