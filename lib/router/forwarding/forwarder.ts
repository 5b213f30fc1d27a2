import { shareResult, writeQueryResult } from '../../messaging/results';
import { looseChain } from '../../parking/chain';
import { isDroppedSend, mayBeSentAgain } from '../../parking/discard-marks';
import { claimParked, deleteParked, parkLoose, reviseParkedResult } from '../../parking/store';
import { warnSparingly } from '../../platform/async/loop';
import type { Ports, Received } from '../../platform/ports';
import type { Contents } from '../../protocol/envelope';
import type { Message } from '../../protocol/message';
import { formatPosition } from '../../protocol/position';
import type { Parked } from '../../protocol/parked';
import { forCopy } from '../../protocol/results';
import { currentGeneration, type RoutingTable, type Rules } from '../../protocol/routing-table';
import { layoutOf } from '../../routing/aggregates';
import type { Target } from '../../routing/fence';
import { addressFor, isEvent, whyUnroutable } from '../../routing/rules';
import { isDueBeforeNextTick } from '../../scaling/mode';
import type { TimerNotices } from '../../timers/notices';
import { applyTimerOrder, type TimerOrder } from '../../timers/signals';
import { claimTimer, deleteRecord } from '../../timers/store';
import { finishCancel } from '../finish-cancel';
import { Dispatch, type Refused } from './dispatch';
import { decodeEntries, type DecodedEntry } from './entries';
import { ForwardingCursor } from './pack-progress';
import { nextPart, type Part } from './parts';
import type { Waker } from './waker';

/** Where a forwarder gets its table. */
export interface TableSource {
  /**
   * A recent table. It must not be old, because a message that is sent under a retired generation may end up parked.
   */
  table(): RoutingTable | Promise<RoutingTable>;
  /** A table whose generation, and whose resting endpoints, were the current ones at some moment after this call began. */
  confirm(): RoutingTable | Promise<RoutingTable>;
}

export interface ForwardingLimits {
  /** Nothing is begun after this, by the monotonic clock. */
  readonly stopAt?: number;
  /** Takes back all but the first `count` messages, which would otherwise wait in memory behind a slow pack. */
  keepOnly?(count: number): void;
}

/** Sends entry messages to their lanes, each key in order. */
export class Forwarder {
  forwarded = 0;
  readonly dispatch: Dispatch;

  constructor(
    private readonly ports: Ports,
    private readonly name: string,
    private readonly source: TableSource,
    private readonly waker: Waker,
    /** How long a message may wait for others to fill its batch. */
    lingerMs: () => number,
    /** Omitted where no leader fires the timers. */
    private readonly notices?: TimerNotices,
  ) {
    this.dispatch = new Dispatch(ports, lingerMs);
  }

  /** Forwards one key's messages. Returns how many of them may now be deleted from the entry queue. */
  async forward(
    group: string,
    messages: readonly Received[],
    { stopAt = Infinity, keepOnly }: ForwardingLimits = {},
  ): Promise<number> {
    const { ports } = this;
    const cursor = new ForwardingCursor(ports, messages);
    try {
      let entries: readonly DecodedEntry[] = [];
      for (let rerouting = false; !cursor.isAtEnd && ports.clock.now() <= stopAt;) {
        const table = await this.source.table();
        if (entries.length === 0) entries = await decodeEntries(ports, table, cursor.rest, cursor.inPack, rerouting);
        const part = nextPart(table, entries);
        if (!(await this.deliver(table, group, part))) {
          [rerouting, entries] = [true, []];
          continue;
        }
        cursor.advance(table.deployment, part.entries);
        this.forwarded += part.entries.length;
        entries = entries.slice(part.entries.length);
        if (cursor.isSaveDue) await cursor.save();
        if (keepOnly && cursor.isHoldingUpOthers) {
          entries = entries.slice(0, entries.findIndex(({ hasMore }) => !hasMore) + 1);
          keepOnly(cursor.endAfterPack());
        }
      }
    } catch (error) {
      warnSparingly(ports, 'forward a message', error);
    }
    if (cursor.inPack > 0) await cursor.save();
    return cursor.done;
  }

  /** Returns false if the generation or a stored record has changed meanwhile, so that the part must be routed again. */
  private async deliver(table: RoutingTable, group: string, { entries, targets }: Part): Promise<boolean> {
    const { number, rules } = currentGeneration(table);
    const recalled = targets && entries[0]?.recalled;
    if (recalled && !(await claimParked(this.ports, recalled))) return false;
    const { timerOrder, fired, cancelling } = entries[0] ?? {};
    const dueAt = timerOrder && (await this.applyTimerOrder(timerOrder));
    if (fired && !(await claimTimer(this.ports, fired))) return false;
    const refused: Refused[] = [];
    const sends = (targets ?? []).map((target) => this.send(table, group, entries, target, refused));
    await (sends.length === 1 ? sends[0] : Promise.all(sends));
    const confirmed = await this.source.confirm();
    if (!this.isStillCurrent(number, confirmed)) return false;
    if (confirmed.scale) {
      const endpoints = (targets ?? []).map(({ endpoint }) => endpoint);
      await this.waker.wake(
        confirmed,
        endpoints,
        entries[0]?.wakesRouter ?? isDueBeforeNextTick(dueAt, this.ports.clock.wall()),
      );
    }
    for (const one of refused) await this.park(table, group, one);
    const hasLane = targets?.some(({ lane }) => lane !== undefined);
    for (const { message, recalled, problem, inquiry, query } of entries) {
      if (query && problem)
        await writeQueryResult(this.ports, query, { status: 'failed', reason: `Unroutable: ${problem}` });
      if (inquiry && !hasLane) await shareResult(this.ports, inquiry, layoutOf(table));
      if (message && !targets)
        await this.park(
          table,
          group,
          { message, error: `Unroutable: ${problem ?? whyUnroutable(rules, message)}` },
          recalled,
        );
      else if (recalled) await this.unpark(recalled.value, refused.length === 0 && !hasLane);
    }
    if (fired) await deleteRecord(this.ports, fired);
    if (cancelling) await finishCancel(this.ports, cancelling);
    return true;
  }

  /** Removes a record that has been routed again. No node will answer for one that `hasLeft` for an external queue. */
  private async unpark(record: Parked, hasLeft: boolean): Promise<void> {
    const { message } = record;
    if (hasLeft) await reviseParkedResult(this.ports, message, forCopy({ status: 'unknown' }, message));
    await deleteParked(this.ports, record);
  }

  private async park(
    table: RoutingTable,
    group: string,
    { message, endpoint, error }: Refused,
    known?: DecodedEntry['recalled'],
  ): Promise<void> {
    // An operator has just discarded or cancelled this tick, and should not have to do so twice. But a repeating timer goes on only
    // once its aggregate has heard of a discard.
    const { instead, repeat } = message.tick ?? {};
    if (!known && (instead === 'cancel' || (instead && !repeat))) return;
    const generation = currentGeneration(table).number;
    const at = { group, chain: looseChain(endpoint), source: table.deployment.entryId, generation, message };
    await parkLoose(this.ports, at, { node: this.name, error }, known);
    this.ports.log.warn('a message cannot be delivered, and is parked', { id: message.id, key: message.key });
  }

  /** Returns when the timer that it has stored is due, if it has stored one. */
  private async applyTimerOrder(order: TimerOrder): Promise<number | undefined> {
    const { ports } = this;
    const { set, group, sentAt, resent } = order;
    const message = set && { ...set.command, sentAt };
    // SQS does not drop a handler's second copy if a deploy has given it another id, so the marks are read however soon it comes.
    const isHandlers = message?.cause && !message.tick;
    if (isHandlers && (await isDroppedSend(ports, group, { message }, sentAt, Infinity)) === true) return undefined;
    const dueAt = await applyTimerOrder(ports, order, resent ?? (!!message && mayBeSentAgain(message, sentAt)));
    if (dueAt !== undefined) await this.notices?.stored(dueAt);
    return dueAt;
  }

  /**
   * A node drops a message that reaches its lane behind the marker of a newer generation. So a message counts as sent
   * only if its generation was still the current one after the send, when no such marker can have gone before it.
   */
  private isStillCurrent(generation: number, confirmed: RoutingTable): boolean {
    return currentGeneration(confirmed).number === generation;
  }

  /** Adds to `refused` the messages that an external queue can never take. */
  private send(
    table: RoutingTable,
    group: string,
    entries: readonly DecodedEntry[],
    target: Target,
    refused: Refused[],
  ): Promise<unknown> {
    const { rules } = currentGeneration(table);
    const messages: Message[] = [];
    for (const { message } of entries) if (message) messages.push(withSubscription(rules, message, target.endpoint));
    if (target.lane === undefined)
      return this.dispatch.toExternal(table, group, messages, target).then((some) => refused.push(...some));
    const positions = entries.map(({ position }) => formatPosition(position));
    return this.dispatch.toLane(table, group, contentsOf(entries[0], messages), positions, target);
  }
}

function contentsOf(first: DecodedEntry | undefined, messages: readonly Message[]): Contents {
  if (first?.wake) return { kind: 'wake', chain: first.wake };
  if (first?.inquiry) return { kind: 'inquiry', about: first.inquiry };
  return first?.query ? { kind: 'query', query: first.query } : { kind: 'run', messages };
}

/**
 * Records in an event's copy which subscription it is for, so that a retry or forward does not copy it to all again.
 */
function withSubscription(rules: Rules, message: Message, endpoint: string): Message {
  if (message.subscription || !isEvent(rules, message)) return message;
  const isDirect = message.event ? undefined : true;
  return { ...message, event: true, isDirect, ...addressFor(rules, message.type, endpoint) };
}
