// A copy of a command may have been applied to another aggregate than this node's: before a redirect, a rename, or a move of its type.
// Where that aggregate is in Laneway's own store, a node looks for the command's id there too.
import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import { committersOf } from '../../parking/chain';
import { hasForked } from '../../protocol/branch';
import { own } from '../../protocol/json';
import { latenessMs, OVERTAKEN_MS, sendingAt } from '../../protocol/lateness';
import { idWindowMsAt } from '../../routing/aggregates';
import { wasMovedUnordered } from '../../routing/generations';
import { earlierAggregates, unreadStores, type EarlierAggregate, type Seeker } from '../../routing/rerouted';
import { mayBeSameStore, type Store } from '../../routing/same-store';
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

/** An aggregate to look in, and an endpoint that has had it. */
interface Place {
  readonly name: string | undefined;
  readonly endpoint: string;
  /** It has had the message's type before. The others have had this very message, or its record. */
  readonly earlier?: EarlierAggregate;
}

const mayBeOwnCopy = ({ message }: Task) => message.resent ?? message.causeSentAt !== undefined;
const firstCopyAt = ({ message }: Task) => message.causeSentAt ?? message.sentAt;

/** What an earlier aggregate has forwarded has yet to be applied, perhaps here. And an event may have gone there for another subscription. */
function isEarlierCopy(sighting: Sighting, { message }: Task): boolean {
  return sighting.remembered.ending !== 'forwarded' && (!message.event || hasComeSameWay(sighting));
}

/** A sender's id does not show its type, so an unrelated command may have had it at an aggregate that the type was never routed to. */
function mayBeUnrelated({ message }: Task, { earlier }: Place): boolean {
  return earlier?.isIndirect === true && !message.cause && !message.resent;
}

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
   * Whether Laneway may have made a copy of a message that has been applied in a store which cannot be read here, and whose bookkeeping has
   * not been moved here. That is an earlier delivery of this very message, or a twin if it is late enough to have one.
   */
  mayHideCopy({ book }: UnitOfWork, task: Task, { landedAt, mayHaveSent }: KeyProgress): boolean {
    if (!this.hasPredecessors) return false;
    const lateMs = mayBeOwnCopy(task) ? latenessMs(task.message, landedAt) : 0;
    const mayHaveTwin = lateMs >= OVERTAKEN_MS;
    const { mayHaveCommitted, mayHaveSentAt } = task.record?.value ?? {};
    const mayHaveRun = task.record ? (mayHaveCommitted ?? mayHaveSentAt !== undefined) : mayHaveSent;
    if (!mayHaveTwin && !mayHaveRun) return false;
    const seeker = this.seekerOf(task, mayHaveTwin ? landedAt - lateMs : task.message.sentAt);
    return unreadStores(this.owner.table, mayHaveTwin ? seeker : { ...seeker, isHereOnly: true }).some(
      (name) => !book.savedIn?.includes(name),
    );
  }

  private async consult(work: UnitOfWork, task: Task, hasComeBefore: boolean, places: Place[]): Promise<boolean> {
    const isCommitted = hasComeBefore && (await this.outboxes.wasAppliedElsewhere(task));
    if (places.length === 0 || work.isDuplicate(task)) return isCommitted;
    const { endpoint } = this.owner;
    const committers = isCommitted ? [...this.outboxes.otherAggregatesFor(task)] : [];
    const sightings: Sighting[] = [];
    for (const place of [...places, ...committers.map((name) => ({ name, endpoint }))]) {
      const seen = await this.search(work, task, place);
      if (!mayBeUnrelated(task, place)) sightings.push(...seen);
      else if (seen.length > 0) work.findingsOf(task).sameIdIn = place.name;
    }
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
    if (!this.hasPredecessors) return places;
    const since = Math.min(firstCopyAt(task), sendingAt(message)) - node.settings.idWindowMs;
    for (const [name, earlier] of earlierAggregates(owner.table, this.seekerOf(task, since)))
      places.push({ name, endpoint: earlier.endpoint, earlier });
    return places;
  }

  /** A node with no aggregate cannot tell whether it has made a copy itself. */
  private get hasPredecessors(): boolean {
    const { rerouted, aggregatesHeard, stores = {} } = this.owner.table;
    const { settings } = this.node;
    const hasChanged =
      rerouted ?? aggregatesHeard ?? !mayBeSameStore(own(stores, this.owner.endpoint), storeOf(settings));
    return Boolean(settings.aggregate && hasChanged);
  }

  /** A fork is owed to each of its endpoints. */
  private seekerOf({ message: { type, subscription, hops }, endpoint }: Task, since: number): Seeker {
    const [endpoints, store] = [[this.owner.endpoint, endpoint], storeOf(this.node.settings)];
    return { endpoints, store, type, subscription, since, isHereOnly: hasForked(hops) };
  }

  private async search(work: UnitOfWork, task: Task, { name, endpoint, earlier }: Place): Promise<readonly Sighting[]> {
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
    return earlier ? sightings.filter((one) => isEarlierCopy(one, task)) : sightings;
  }

  /**
   * A sender's first copy is settled before its repeat passes the fence, so one read serves a warm key. Laneway's own first copy, a
   * parked one, or one that an unordered move has left behind can be applied there at any time, so then each unit of work reads afresh.
   */
  private loadedFor(work: UnitOfWork, task: Task): Map<string, LoadedAggregate> {
    const [custody, { table }] = [this.custody(), this.owner];
    const mayHaveTwin = () =>
      task.record !== undefined ||
      wasMovedUnordered(table, task.message.type) ||
      (mayBeOwnCopy(task) && earlierAggregates(table, this.seekerOf(task, firstCopyAt(task))).size > 0);
    if (this.loaded?.custody !== custody || (this.loaded.work.deref() !== work && mayHaveTwin()))
      this.loaded = { custody, work: new WeakRef(work), byName: new Map() };
    return this.loaded.byName;
  }
}
