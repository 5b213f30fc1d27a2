import type { KeyOwner } from '../../lanes/key-owner';
import { resultOfRepeat, reviseResult } from '../../messaging/results';
import { POSSIBLE_COPY } from '../../parking/excused-time';
import { answerFromParking } from '../../parking/store';
import { AttemptError } from '../../platform/attempt-error';
import { forwardEffect, withdrawnResult } from '../../protocol/effects';
import { lineageOf } from '../../protocol/id-lineage';
import { own } from '../../protocol/json';
import { oldestCopyMs, sendingAt } from '../../protocol/lateness';
import { AWS_LIMITS } from '../../protocol/limits';
import type { Arrival, Message } from '../../protocol/message';
import { forCopy, type Inquiry, type StoredResult } from '../../protocol/results';
import type { RoutingTable } from '../../protocol/routing-table';
import { DAY_MS } from '../../protocol/timing';
import { endpointsWithAggregates, layoutOf } from '../../routing/aggregates';
import { mayBeSameStore } from '../../routing/same-store';
import { mayBeForgotten } from '../../state/expiry';
import type { Ending, Remembered } from '../../state/id-copies';
import { shortHash } from '../../state/id-entries';
import { NonRetryableError } from '../errors';
import { hasClosedCircle } from '../execution/bad-forwards';
import type { Outcome } from '../execution/invoke';
import { SentIds, type Memory } from '../execution/sent-ids';
import { hasRun, type UnitOfWork } from '../execution/unit-of-work';
import { storeOf, type Settings } from '../options';
import type { Task } from '../retry/retrier';
import type { CachedAggregate } from './cached-aggregate';
import { sendEffects } from './outbox';

/**
 * For a command whose id its aggregate has not found. Throws AttemptError if the id of an earlier copy may have expired, or
 * `mayBeHidden` in another store, or if a deploy has left in doubt whose run an entry is. A tick goes by its token, which does not expire.
 */
export function refusePossibleCopy(
  task: Task,
  work: UnitOfWork,
  mayBeHidden: boolean,
  { ports, table }: Pick<KeyOwner, 'ports' | 'table'>,
  settings: Settings,
): void {
  const { message } = task;
  const { soughtAmong = 0, wasPossibleCopy } = task.record?.value ?? {};
  const { aggregate, hasOwnStore, idWindowMs } = settings;
  // A parked repeat has no proof from a store of the user's own. Of that store's ids only the archive expires, and that shows.
  // Another copy may have run since this one was parked, so a search at that time answers only for the ids that there were then.
  const lacksProof = hasOwnStore && (work.findingsOf(task).search?.expiredIds ?? 0) > soughtAmong;
  const lateMs = oldestCopyMs(message, ports.clock.wall(), { lacksProof, wasPossibleCopy });
  if (message.tick) return;
  if (aggregate && mayBeForgotten(lateMs, idWindowMs))
    refuse(
      `a copy of it may have been applied ${Math.floor(lateMs / DAY_MS)} days ago, and ids are not kept for so long`,
    );
  if (wasPossibleCopy) return;
  if (mayBeHidden) refuse('a copy of it may have been applied in a store of your own, which this endpoint cannot read');
  if (message.mayBeDiscarded ?? work.mayBeCopy(task))
    refuse('a deploy has changed its subscribers or forwards, and it may be a copy of one that came before that');
  if (isRepeatBroughtBack(message, work.book.name, table, settings) && !hasClosedCircle(message, settings.endpoint))
    refuse('it is a repeat that this aggregate has passed on, and it has come back where its first copy has not');
}

/**
 * An aggregate sends a repeat where it has sent the first copy, and runs a command again that comes back. If the first copy has not
 * come back, it may have been discarded on its way. But it may also have been applied, before a deploy turned the forwards round, or
 * gave this endpoint the aggregate.
 */
function isRepeatBroughtBack(
  message: Message,
  name: string | undefined,
  table: RoutingTable,
  settings: Settings,
): boolean {
  const { firstSentAt, via = [] } = message;
  if (firstSentAt === undefined || !via.some((one) => one === name)) return false;
  const store = own(table.stores ?? {}, settings.endpoint);
  const wouldKnowFirst = mayBeSameStore(store, storeOf(settings)) && (store?.since ?? Infinity) <= firstSentAt;
  return via.at(-1) !== name || !wouldKnowFirst;
}

/** Follows a handler's call. Throws AttemptError if its outcome may repeat what another aggregate has done with a copy. */
export function refuseIfAppliedElsewhere(task: Task, work: UnitOfWork, outcome: Outcome): void {
  const why = task.record?.value.wasPossibleCopy ? undefined : work.doubtAbout(task, outcome);
  if (why !== undefined) refuse(why);
}

function refuse(why: string): never {
  const wayOut = 'retry it if it was never applied, and discard it if it was';
  throw new AttemptError(new NonRetryableError(POSSIBLE_COPY, `${why}; ${wayOut}`));
}

/** Two copies have the very same time too where they have shared a pack, or are branches of one command that meet here. */
function isSameMessage({ sentAt, index, firstSentAt, hops }: Message, earlier: Remembered): boolean {
  return sentAt === earlier.sentAt && index === undefined && firstSentAt === undefined && hops === earlier.hops;
}

/** The inquiry for the next endpoint that may have run the command, if there is one besides this. */
function passOn(inquiry: Inquiry, endpoint: string): Inquiry[] {
  const [forwardTo, ...alsoAt] = inquiry.alsoAt?.filter((other) => other !== endpoint) ?? [];
  return forwardTo ? [{ ...inquiry, forwardTo, alsoAt }] : [];
}

/**
 * Deals with the copies of a key's commands that do not run: it answers their senders, and sends them after a command that
 * was forwarded. Its methods throw Interrupted.
 */
export class Repeats {
  constructor(
    private readonly owner: KeyOwner,
    private readonly aggregate: CachedAggregate,
    private readonly settings: Settings,
  ) {}

  /** Follows a commit. It also answers those who were told that a command, sent without asking, is parked. */
  async afterCommit(work: UnitOfWork, tasks: readonly Task[]): Promise<void> {
    const executions = new Map(work.executed.map((executed) => [executed.arrival, executed]));
    for (const task of tasks) {
      const { message, record } = task;
      const execution = executions.get(task);
      const executed = hasRun(execution) ? execution : undefined;
      const wasParked = (record ?? message.recalled) && !message.event;
      if (execution?.kind === 'passed over' || (executed && !wasParked)) continue;
      const earlier = executed ? undefined : work.earlierCopy(task);
      const ending = (executed ? work.endingOf(task) : earlier)?.ending;
      // A request that has run has its answer in the outbox, unless that is for the next endpoint to give.
      if (executed && message.reply && ending !== 'forwarded') continue;
      if (task.isDiscarded && ending === 'forwarded') continue;
      if (earlier?.ending === 'forwarded') await this.forwardAgain(message, earlier, work.memoryOf(task));
      else if (ending && (message.reply || wasParked)) await this.answer(message, ending);
    }
  }

  /** For a parked command that turns out to have been applied. Its outbox has no result unless its sender had asked for one. */
  async afterProof(message: Message, ending: Ending): Promise<void> {
    if (!message.reply && !message.event) await this.answer(message, ending);
  }

  /** Answers the repeats among commands that are about to be parked behind another, and returns the rest. */
  async withoutRepeats(arrivals: readonly Arrival[]): Promise<Arrival[]> {
    const endings = await this.aggregate.repeatsAmong(arrivals);
    for (const [{ message }, ending] of endings)
      if (message.reply || (message.recalled && !message.event)) await this.answer(message, ending);
    return arrivals.filter((arrival) => !endings.has(arrival));
  }

  async answerInquiry(inquiry: Inquiry): Promise<void> {
    const { owner, aggregate, settings } = this;
    const { ports, endpoint } = owner;
    const { found, name: ownName, isUnread } = await aggregate.recall(inquiry);
    const name = found?.forwarder?.name ?? ownName;
    // Nothing can show that a discarded command has not been applied since. A client that gets no answer says that it may have been.
    if (isUnread && inquiry.firstSentAt !== undefined) return;
    const ending = found?.ending;
    const via = name === undefined ? inquiry.via : [...(inquiry.via ?? []), name];
    const followed = { ...inquiry, forwards: (inquiry.forwards ?? 0) + 1, via };
    const onward = found
      ? this.destinationsOf(found).map((forwardTo) => ({ ...followed, forwardTo }))
      : passOn(inquiry, endpoint);
    await owner.retryWhileOwned('answer an inquiry', async () => {
      if (ending === 'handled' || ending === 'rejected') {
        const revise = (stored?: StoredResult) => resultOfRepeat(ports, inquiry, stored, endpoint, ending);
        await reviseResult(ports, inquiry, revise, settings.idWindowMs);
      } else if (onward.length === 0) await answerFromParking(ports, found ? followed : inquiry, layoutOf(owner.table));
      for (const about of onward) await owner.ingress.signal(owner.group, { kind: 'inquiry', about });
    });
  }

  /** The handler does not run again, but the next endpoint may have to answer, or to run what it has discarded. */
  private async forwardAgain(message: Message, earlier: Remembered, memory: Memory | undefined): Promise<void> {
    const destinations = this.destinationsOf(earlier);
    const isRepeat = !isSameMessage(message, earlier);
    // SQS would have dropped so early a repeat had neither copy been packed, and an endpoint with no aggregate relies on that.
    const apartMs = Math.abs(sendingAt(message) - (earlier.originAt ?? earlier.sentAt ?? -Infinity));
    const isEarly = isRepeat && apartMs < AWS_LIMITS.deduplicationMs;
    const remembering = endpointsWithAggregates(this.owner.table);
    const owed = destinations.filter((to) => !isEarly || remembering.includes(to));
    if (owed.length === 0 && destinations.length > 0) return;
    // It goes on as the first copy did. A later aggregate may be busier than this one, or have a shorter window, and must
    // look as far back. And what a later handler sends must not seem to come of another branch.
    const firstSentAt = Math.min(earlier.sentAt ?? message.sentAt, message.firstSentAt ?? Infinity);
    const firstCauseAt = lineageOf(message.id).origin
      ? undefined
      : Math.min(earlier.originAt ?? firstSentAt, message.firstCauseAt ?? Infinity);
    const repeat = { ...message, ...(isRepeat && { firstSentAt, firstCauseAt }), hops: earlier.hops };
    // Nor must it seem to have passed through here, if the first copy has not.
    const { endpoint, name } = earlier.forwarder ?? { endpoint: this.owner.endpoint, name: memory?.name };
    const ids = new SentIds(repeat, endpoint, memory && { ...memory, name });
    const forwards = owed.map((to) => forwardEffect(repeat, endpoint, to, ids.forward(to)));
    // Only a commit can give the aggregate a name.
    const sent = name === undefined ? forwards : ids.withJourney(forwards, earlier);
    await sendEffects(this.owner, message, [...sent, ...withdrawnResult(message)], this.settings.idWindowMs);
  }

  private destinationsOf(earlier: Remembered): string[] {
    return Object.keys(this.owner.table.deployment.config.endpoints).filter((to) =>
      earlier.forwardedTo.includes(shortHash(to)),
    );
  }

  /** Where the sender has not asked, this only replaces what an earlier request was told. */
  private answer(message: Message, ending: Ending): Promise<void> {
    const { owner, settings } = this;
    const { ports } = owner;
    const revise = async (stored: StoredResult | undefined) => {
      if (!message.reply && !stored) return undefined;
      if (ending === 'forwarded') return forCopy({ status: 'unknown' }, message);
      const result = await resultOfRepeat(ports, message, stored, owner.endpoint, ending);
      return result && !settings.aggregate ? forCopy(result, message) : result;
    };
    return owner.retryWhileOwned('store a result', () => reviseResult(ports, message, revise, settings.idWindowMs));
  }
}
