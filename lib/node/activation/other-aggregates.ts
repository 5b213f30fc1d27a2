// A copy of a command may have been applied to another aggregate than this node's: before a redirect, a rename, or a move of its type.
// Where that aggregate is in Laneway's own store, a node looks for the command's id there too.
import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import { committersOf } from '../../parking/chain';
import { hasForked } from '../../protocol/branch';
import { own } from '../../protocol/json';
import { latenessMs, OVERTAKEN_MS, sendingAt } from '../../protocol/lateness';
import { wasMovedUnordered } from '../../routing/generations';
import {
  aggregatesBeyond,
  earlierAggregates,
  hadUnseenGateway,
  unreadStores,
  type Seeker,
} from '../../routing/rerouted';
import { mayBeSameStore, type Store } from '../../routing/same-store';
import { hasComeSameWay, judge, type Sighting } from '../../state/id-copies';
import { readImportSource } from '../../state/moved-books';
import { isAwaited } from '../../timers/named';
import type { UnitOfWork } from '../execution/unit-of-work';
import type { Settings } from '../options';
import type { Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import type { EarlierOutboxes } from './earlier-outboxes';
import { OtherBooks } from './other-books';

const storeOf = ({ aggregateName, hasOwnStore }: Settings): Store => ({ name: aggregateName, isOwn: hasOwnStore });

/** The name of an endpoint's aggregate, if that is in Laneway's own store and is not this node's. */
export function otherAggregateAt(owner: KeyOwner, { settings }: NodeServices, endpoint: string): string | undefined {
  const store = endpoint === owner.endpoint ? undefined : own(owner.table.stores ?? {}, endpoint);
  return !store || store.isOwn || mayBeSameStore(store, storeOf(settings)) ? undefined : store.name;
}

const mayBeOwnCopy = ({ message }: Task) => message.resent ?? message.causeSentAt !== undefined;
const firstCopyAt = ({ message }: Task) => message.causeSentAt ?? message.sentAt;
const hasEnded = ({ remembered }: Sighting) => remembered.ending !== 'forwarded';
const hasHadId = (name: string) => `before a deploy, the aggregate "${name}" has had a command with its id`;

/** Serves one key for as long as its node's cache of it holds. Its methods throw Interrupted and AttemptError. */
export class OtherAggregates {
  private readonly books: OtherBooks;
  /** When the books were last forgotten. */
  private readFor?: { readonly custody: number; readonly work: WeakRef<UnitOfWork> };

  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
    private readonly outboxes: EarlierOutboxes,
    /** Changes whenever another lane or endpoint may have had the key. */
    private readonly custody: () => number,
  ) {
    this.books = new OtherBooks(owner, node);
  }

  get bytes(): number {
    return this.books.bytes;
  }

  /** Whether to call `haveApplied` for a command that has not come before. For most there is nothing to read. */
  mayHave(task: Task): boolean {
    if (task.message.tick || !this.hasPredecessors) return false;
    const [{ table }, seeker] = [this.owner, this.seekerOfRepeat(task)];
    return earlierAggregates(table, seeker).size > 0 || hadUnseenGateway(table, seeker);
  }

  /** Whether another aggregate has applied this very message, which is so only if it `hasComeBefore`. `work` also learns of the copies that others have had. */
  async haveApplied(work: UnitOfWork, task: Task, hasComeBefore: boolean): Promise<boolean> {
    const { owner, node } = this;
    const { record, message } = task;
    const isCommitted = hasComeBefore && (await this.outboxes.wasAppliedElsewhere(task));
    // A tick that this aggregate still awaits has not changed this state, even if it has changed the one that this was copied from.
    if (message.tick) return isCommitted && !(work.book.exportedFrom && isAwaited(work.book, message.tick));
    if (task.isDiscarded || !(record ?? this.mayHave(task)) || work.isDuplicate(task)) return isCommitted;
    this.refresh(work, this.mayHaveTwin(task));
    if (this.hasPredecessors && (await this.wasLeftBehind(work, task))) return false;
    const sightings: Sighting[] = [];
    for (const endpoint of record ? new Set([task.endpoint, ...committersOf(record.value)]) : []) {
      const name = otherAggregateAt(owner, node, endpoint);
      if (name !== undefined) sightings.push(...(await this.books.search(message, name, endpoint)));
    }
    if (this.hasPredecessors) sightings.push(...(await this.earlierCopies(work, task)));
    for (const name of isCommitted ? this.outboxes.otherAggregatesFor(task) : [])
      sightings.push(...(await this.books.search(message, name, owner.endpoint)));
    const found = isCommitted && judge(sightings).copy;
    if (!isCommitted) work.findingsOf(task).learn(sightings);
    else if (found && found.ending !== 'forwarded') work.passOver(task, found);
    return isCommitted;
  }

  /**
   * Whether Laneway may have made a copy of a message that has been applied in a store which cannot be read here, and whose bookkeeping has
   * not been moved here. That is an earlier delivery of this very message, or a twin if it is late enough to have one.
   */
  mayHideCopy({ book }: UnitOfWork, task: Task, { landedAt, mayHaveSent }: KeyProgress): boolean {
    if (!this.hasPredecessors) return false;
    const lateMs = mayBeOwnCopy(task) ? latenessMs(task.message, landedAt) : 0;
    const isLate = lateMs >= OVERTAKEN_MS;
    const { mayHaveCommitted, mayHaveSentAt } = task.record?.value ?? {};
    const mayHaveRun = task.record ? (mayHaveCommitted ?? mayHaveSentAt !== undefined) : mayHaveSent;
    if (!isLate && !mayHaveRun) return false;
    const seeker = isLate
      ? this.seekerOf(task, landedAt - lateMs)
      : { ...this.seekerOf(task, task.message.sentAt), isHereOnly: true };
    return unreadStores(this.owner.table, seeker).some((name) => !book.savedIn?.includes(name));
  }

  /** An export has the ids of all that its state shows. So if only its source has a command, that was committed after the export. */
  private async wasLeftBehind(work: UnitOfWork, task: Task): Promise<boolean> {
    const { owner, node } = this;
    const { exportedFrom, setIds } = work.book;
    const { aggregateName = '', hasOwnStore } = node.settings;
    // A key that had no row at the export has been given none.
    const hasNoRow = !setIds && !hasOwnStore;
    const readSource = () => owner.retryWhileOwned('load state', () => readImportSource(owner.ports, aggregateName));
    const seeker = this.seekerOfRepeat(task);
    const candidates = hadUnseenGateway(owner.table, seeker) ? aggregatesBeyond : earlierAggregates;
    for (const [name, endpoint] of candidates(owner.table, seeker)) {
      if ((name !== exportedFrom && !hasNoRow) || task.message.cameThrough?.includes(endpoint)) continue;
      if (!(await this.books.search(task.message, name, endpoint)).some(hasComeSameWay)) continue;
      if (name !== (exportedFrom ?? (await readSource()))) continue;
      work.findingsOf(task).doubt =
        `the aggregate "${name}" has had it since the export, so it was never applied to the state that is here`;
      return true;
    }
    return false;
  }

  /** The copies that have ended in the aggregates which have had the message's type, or in those that they may have forwarded it to. */
  private async earlierCopies(work: UnitOfWork, task: Task): Promise<Sighting[]> {
    const { message } = task;
    const [{ table }, seeker, findings] = [this.owner, this.seekerOfRepeat(task), work.findingsOf(task)];
    // An event may have gone there for another subscription.
    const search = async (name: string, endpoint: string) =>
      (await this.books.search(message, name, endpoint)).filter((one) => !message.event || hasComeSameWay(one));
    const copies: Sighting[] = [];
    const earlier = earlierAggregates(table, seeker);
    for (const [name, endpoint] of earlier) {
      const seen = await search(name, endpoint);
      copies.push(...seen.filter(hasEnded));
      // What it has forwarded may be owed to this handler, or this one may do its work again. But this message may be that very forward.
      if (!seen.every(hasEnded) && !message.cameThrough?.includes(endpoint)) findings.doubt = hasHadId(name);
    }
    if (!findings.doubt && !hadUnseenGateway(table, seeker)) return copies;
    // The fence has not waited for what was forwarded.
    this.refresh(work, true);
    for (const [name, endpoint] of aggregatesBeyond(table, seeker)) {
      const ended = (await search(name, endpoint)).filter(hasEnded);
      // A sender's id does not show its type, so an unrelated command may have had it there.
      if (earlier.has(name) || message.cause || message.resent) copies.push(...ended);
      else if (ended.length > 0) findings.doubt = hasHadId(name);
    }
    return copies;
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
  private seekerOf({ message: { type, subscription, cameThrough, hops }, endpoint }: Task, since: number): Seeker {
    const [endpoints, store] = [[this.owner.endpoint, endpoint], storeOf(this.node.settings)];
    return { endpoints, store, type, subscription, cameThrough, since, isHereOnly: hasForked(hops) };
  }

  private seekerOfRepeat(task: Task): Seeker {
    return this.seekerOf(task, Math.min(firstCopyAt(task), sendingAt(task.message)) - this.node.settings.idWindowMs);
  }

  /**
   * A sender's first copy is settled before its repeat passes the fence, so one read serves a warm key. No fence orders Laneway's own copies,
   * parked or forwarded ones, or those on both sides of an unordered move. Their twins can be applied at any time.
   */
  private mayHaveTwin(task: Task): boolean {
    const { table } = this.owner;
    const { record, message } = task;
    if (record ?? message.forwards ?? wasMovedUnordered(table, message.type)) return true;
    return mayBeOwnCopy(task) && earlierAggregates(table, this.seekerOf(task, firstCopyAt(task))).size > 0;
  }

  /** Forgets the books if the key has been elsewhere, or with `afresh`, unless they have been read for this unit of work. */
  private refresh(work: UnitOfWork, afresh: boolean): void {
    const custody = this.custody();
    if (this.readFor?.custody === custody && (!afresh || this.readFor.work.deref() === work)) return;
    this.readFor = { custody, work: new WeakRef(work) };
    this.books.forget();
  }
}
