// A copy of a command may have been applied to another aggregate than this node's: before a redirect, a rename, or a move of its type.
// Where that aggregate is in Laneway's own store, a node looks for the command's id there too.
import type { KeyOwner } from '../../lanes/key-owner';
import { committersOf } from '../../parking/chain';
import { own } from '../../protocol/json';
import type { Places } from '../../routing/rerouted';
import { mayBeSameStore } from '../../routing/same-store';
import { hasComeSameWay, judge, type Sighting } from '../../state/id-copies';
import { isAwaited } from '../../timers/named';
import type { UnitOfWork } from '../execution/unit-of-work';
import { storeOf } from '../options';
import type { Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import { mayHaveTwin } from './copy-places';
import type { EarlierOutboxes } from './earlier-outboxes';
import { leftBehind } from './left-behind';
import type { OtherBooks } from './other-books';

/** A sighting, with the name of the aggregate that has it. */
type Copy = Sighting & { readonly name: string };

const hasEnded = ({ remembered }: Sighting) => remembered.ending !== 'forwarded';
const hasHadId = (name: string) => `before a deploy, the aggregate "${name}" has had a command with its id`;

/** Its methods throw Interrupted and AttemptError. */
export class OtherAggregates {
  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
    private readonly outboxes: EarlierOutboxes,
    private readonly books: OtherBooks,
  ) {}

  /** Whether another aggregate has applied this very message, which is so only if it `hasComeBefore`. `work` also learns of the copies that others have had. */
  async haveApplied(
    work: UnitOfWork,
    task: Task,
    places: Places | undefined,
    hasComeBefore: boolean,
  ): Promise<boolean> {
    const { owner, node } = this;
    const { record, message } = task;
    const commits = hasComeBefore ? await this.outboxes.commitsElsewhere(task) : [];
    const isCommitted = commits.length > 0;
    // A tick that this aggregate still awaits has not changed this state, even if it has changed the one that this was copied from.
    if (message.tick) return isCommitted && !(work.book.exportedFrom && isAwaited(work.book, message.tick));
    if (task.isDiscarded || !(record ?? places ?? isCommitted) || work.isDuplicate(task)) return isCommitted;

    this.books.refresh(isCommitted || mayHaveTwin(owner.table, node.settings, task));
    const copies = places ? await this.earlierCopies(work, task, places) : [];
    for (const endpoint of record ? new Set([task.endpoint, ...committersOf(record.value)]) : []) {
      const name = this.otherAggregateAt(endpoint);
      if (name !== undefined) copies.unshift(...(await this.search(task, name, endpoint)));
    }
    for (const name of isCommitted ? this.outboxes.otherAggregatesFor(task) : [])
      copies.push(...(await this.search(task, name, owner.endpoint)));

    const holders = { ofMessage: commits, ofCopy: copies.filter(hasComeSameWay).map(({ name }) => name) };
    const left = await leftBehind({ owner, settings: node.settings, books: this.books }, work, task, holders);
    const counts = (name: string) => !left?.names.includes(name);
    const counted = copies.filter(({ name }) => counts(name));
    if (!commits.some(counts)) {
      const findings = work.findingsOf(task);
      findings.learn(counted);
      findings.doubt = left?.doubt ?? findings.doubt;
      return false;
    }
    const found = judge(counted).copy;
    if (found && found.ending !== 'forwarded') work.passOver(task, found);
    return true;
  }

  private async search({ message }: Task, name: string, endpoint: string): Promise<Copy[]> {
    return (await this.books.search(message, name, endpoint)).map((sighting) => ({ ...sighting, name }));
  }

  /** The name of an endpoint's aggregate, if that is in Laneway's own store and is not this node's. */
  private otherAggregateAt(endpoint: string): string | undefined {
    const { owner, node } = this;
    const store = endpoint === owner.endpoint ? undefined : own(owner.table.stores ?? {}, endpoint);
    return !store || store.isOwn || mayBeSameStore(store, storeOf(node.settings)) ? undefined : store.name;
  }

  /** The copies that have ended in the aggregates which have had the message's type, or in those that they may have forwarded it to. */
  private async earlierCopies(work: UnitOfWork, task: Task, places: Places): Promise<Copy[]> {
    const { message } = task;
    const findings = work.findingsOf(task);
    // An event may have gone there for another subscription.
    const search = async (name: string, endpoint: string) =>
      (await this.search(task, name, endpoint)).filter((one) => !message.event || hasComeSameWay(one));
    const copies: Copy[] = [];
    for (const [name, endpoint] of places.earlier) {
      const seen = await search(name, endpoint);
      copies.push(...seen.filter(hasEnded));
      // What it has forwarded may be owed to this handler, or this one may do its work again. But this message may be that very forward.
      if (!seen.every(hasEnded) && !message.cameThrough?.includes(endpoint)) findings.doubt = hasHadId(name);
    }
    if (!findings.doubt && !places.hadUnseenGateway) return copies;
    // The fence has not waited for what was forwarded.
    this.books.refresh(true);
    for (const [name, endpoint] of places.beyond) {
      const ended = (await search(name, endpoint)).filter(hasEnded);
      // A sender's id does not show its type, so an unrelated command may have had it there.
      if (places.earlier.has(name) || message.cause || message.resent) copies.push(...ended);
      else if (ended.length > 0) findings.doubt = hasHadId(name);
    }
    return copies;
  }
}
