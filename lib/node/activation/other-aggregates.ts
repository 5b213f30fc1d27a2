// A copy of a command may have been applied to another aggregate than this node's: before a redirect, a rename, or a move of its type.
// Where that aggregate is in Laneway's own store, a node looks for the command's id there too.
import type { KeyOwner } from '../../lanes/key-owner';
import { committersOf } from '../../parking/chain';
import { hasForked } from '../../protocol/branch';
import { own } from '../../protocol/json';
import { latenessMs, OVERTAKEN_MS, sendingAt } from '../../protocol/lateness';
import { idWindowMsAt } from '../../routing/aggregates';
import { earlierAggregates, unreadEndpoints, type Seeker } from '../../routing/rerouted';
import { mayBeSameStore, type Store } from '../../routing/same-store';
import { streamOf } from '../../state/bookkeeping';
import { hasComeSameWay, judge, type Sighting } from '../../state/id-copies';
import { probeFor } from '../../state/id-probe';
import { repositoryFor, type LoadedAggregate } from '../../state/repository';
import type { UnitOfWork } from '../execution/unit-of-work';
import type { Settings } from '../options';
import type { Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import type { EarlierOutboxes } from './earlier-outboxes';
import { IdHistory } from './id-history';

const storeOf = ({ aggregateName, hasOwnStore }: Settings): Store => ({ name: aggregateName, isOwn: hasOwnStore });

/** The name of an endpoint's aggregate, if that is in Laneway's own store and is not this node's. */
export function otherAggregateAt(owner: KeyOwner, { settings }: NodeServices, endpoint: string): string | undefined {
  const store = endpoint === owner.endpoint ? undefined : own(owner.table.stores ?? {}, endpoint);
  return !store || store.isOwn || mayBeSameStore(store, storeOf(settings)) ? undefined : store.name;
}

/** An aggregate to look in, an endpoint that has had it, and which of its entries count. */
interface Place {
  readonly name: string | undefined;
  readonly endpoint: string;
  readonly counts?: (sighting: Sighting) => boolean;
}

/** What an earlier aggregate has forwarded has yet to be applied, perhaps here. */
const hasEnded = ({ remembered }: Sighting) => remembered.ending !== 'forwarded';

const mayBeOwnCopy = ({ message }: Task) => message.resent ?? message.causeSentAt !== undefined;

/** Serves one key for as long as its node's cache of it holds. Its methods throw Interrupted and AttemptError. */
export class OtherAggregates {
  private loaded?: {
    readonly custody: number;
    readonly work: WeakRef<UnitOfWork>;
    readonly byName: Map<string, LoadedAggregate>;
  };

  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
    private readonly outboxes: EarlierOutboxes,
    /** Changes whenever another lane or endpoint may have had the key. */
    private readonly custody: () => number,
  ) {}

  get bytes(): number {
    return [...(this.loaded?.byName.values() ?? [])].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /**
   * Whether another aggregate has applied this very message, which is so only if it `hasComeBefore`. `work` also learns of the copies that
   * others have had. Where there is nothing to read it answers at once, which spares most commands a promise.
   */
  haveApplied(work: UnitOfWork, task: Task, hasComeBefore: boolean): false | Promise<boolean> {
    const places = task.message.tick || task.isDiscarded ? [] : this.placesFor(task);
    return (hasComeBefore || places.length > 0) && this.consult(work, task, hasComeBefore, places);
  }

  /**
   * Whether a message may be Laneway's own second copy of one that was applied before its type was rerouted, in a store that cannot be
   * read here. Bookkeeping that has been carried over from there has that endpoint's mark, and its ids. `landedAt` is by SQS's clock.
   */
  mayHideCopy({ book }: UnitOfWork, task: Task, landedAt: number): boolean {
    const lateMs = latenessMs(task.message, landedAt);
    if (!mayBeOwnCopy(task) || lateMs < OVERTAKEN_MS || !this.hasPredecessors(task)) return false;
    const isUnknown = (endpoint: string) => !own(book.marks, streamOf({ source: task.source, endpoint }));
    return unreadEndpoints(this.owner.table, this.seekerOf(task, landedAt - lateMs), task.message.event === true).some(
      isUnknown,
    );
  }

  private async consult(work: UnitOfWork, task: Task, hasComeBefore: boolean, places: Place[]): Promise<boolean> {
    const isCommitted = hasComeBefore && (await this.outboxes.wasAppliedElsewhere(task));
    if (places.length === 0 || work.isDuplicate(task)) return isCommitted;
    const { endpoint } = this.owner;
    const committers = isCommitted ? [...this.outboxes.otherAggregatesFor(task)] : [];
    const sightings: Sighting[] = [];
    for (const place of [...places, ...committers.map((name) => ({ name, endpoint }))])
      sightings.push(...(await this.search(work, task, place)));
    const found = isCommitted && judge(sightings).copy;
    if (!isCommitted) work.findingsOf(task).learn(sightings);
    else if (found && found.ending !== 'forwarded') work.passOver(task, found);
    return isCommitted;
  }

  private placesFor(task: Task): Place[] {
    const { owner, node } = this;
    const { record, message } = task;
    const runners = record ? [...new Set([task.endpoint, ...committersOf(record.value)])] : [];
    const places: Place[] = runners.map((endpoint) => ({ name: otherAggregateAt(owner, node, endpoint), endpoint }));
    if (!this.hasPredecessors(task)) return places;
    const add = (since: number, followsForwards: boolean, counts: Place['counts']) => {
      for (const [name, endpoint] of earlierAggregates(owner.table, this.seekerOf(task, since), followsForwards))
        places.push({ name, endpoint, counts });
    };
    // An event may have gone there for another subscription, and a publisher's repeat is owed to a subscriber that has not had it.
    const isOwnCopy = (one: Sighting) =>
      hasEnded(one) && one.laterByMs === 0 && (!message.event || hasComeSameWay(one));
    if (mayBeOwnCopy(task)) add(message.causeSentAt ?? message.sentAt, true, isOwnCopy);
    if (!message.event) add(sendingAt(message) - node.settings.idWindowMs, false, hasEnded);
    return places;
  }

  /** A fork is owed to each of its endpoints. And a node with no aggregate cannot tell whether it has made a copy itself. */
  private hasPredecessors({ message }: Task): boolean {
    const { rerouted, aggregatesHeard, stores = {} } = this.owner.table;
    const { settings } = this.node;
    const hasChanged =
      rerouted ?? aggregatesHeard ?? !mayBeSameStore(own(stores, this.owner.endpoint), storeOf(settings));
    return Boolean(settings.aggregate && hasChanged) && !hasForked(message.hops);
  }

  private seekerOf({ message: { type } }: Task, since: number): Seeker {
    return { endpoint: this.owner.endpoint, store: storeOf(this.node.settings), type, since };
  }

  private async search(work: UnitOfWork, task: Task, { name, endpoint, counts }: Place): Promise<readonly Sighting[]> {
    if (name === undefined) return [];
    const { owner, node } = this;
    const { message } = task;
    const loaded = this.loadedFor(work, task);
    const load = () => repositoryFor(owner.ports, { name }).load(message.key);
    const aggregate = loaded.get(name) ?? (await owner.retryWhileOwned('load state', load, { refusalFails: true }));
    loaded.set(name, aggregate);
    const { book } = aggregate;
    const window = { ...node.settings, idWindowMs: idWindowMsAt(owner.table, endpoint) };
    const { sightings = [] } = await new IdHistory(owner, node.idPages, window).find(
      book,
      message,
      probeFor(message, book),
    );
    return counts ? sightings.filter(counts) : sightings;
  }

  /**
   * A sender's first copy is settled before its repeat passes the fence, so one read serves a warm key. Laneway's own first copy, or a
   * parked one, can be applied there at any time, so each unit of work that may have its twin reads afresh.
   */
  private loadedFor(work: UnitOfWork, task: Task): Map<string, LoadedAggregate> {
    const custody = this.custody();
    const { causeSentAt, sentAt } = task.message;
    const mayHaveTwin = () =>
      task.record !== undefined ||
      (mayBeOwnCopy(task) &&
        earlierAggregates(this.owner.table, this.seekerOf(task, causeSentAt ?? sentAt), true).size > 0);
    if (this.loaded?.custody !== custody || (this.loaded.work.deref() !== work && mayHaveTwin()))
      this.loaded = { custody, work: new WeakRef(work), byName: new Map() };
    return this.loaded.byName;
  }
}
