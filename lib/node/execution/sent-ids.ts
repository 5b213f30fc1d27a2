import { branchOfSend, choicesOf, forwardStep } from '../../protocol/branch';
import { forwardedTo, type Effect } from '../../protocol/effects';
import {
  descentOf,
  formatLineage,
  lineageOf,
  ownStepOf,
  scopeOf,
  type Lineage,
  type Origin,
} from '../../protocol/id-lineage';
import { digest } from '../../protocol/json';
import { eventDeduplicationId, sendingDeduplicationId } from '../../protocol/key';
import { latenessMs, sendingAt, type Times } from '../../protocol/lateness';
import { LIMITS } from '../../protocol/limits';
import type { Message } from '../../protocol/message';
import { formatPosition } from '../../protocol/position';
import { sendersAfter, shiftedBy } from '../../protocol/senders';
import { DAY_MS, HOUR_MS } from '../../protocol/timing';
import { hasCurrentProtocol } from '../../protocol/version';
import type { Remembered } from '../../state/id-copies';
import { shortHash } from '../../state/id-entries';

/**
 * How much further the time of a chain moves on at each step, so that the steps' own durations do not add up for ever. A
 * receiver's window for senders' repeats reaches back further than this.
 */
const CATCH_UP_MS = 60_000;

export type SentId = Pick<Message, 'id' | 'branch' | 'senders' | 'unshiftedStem' | 'formerIds' | 'laterId'>;

/** What an aggregate knows as it runs a command. */
export interface Memory {
  /** The name in its bookkeeping, if it has one yet. */
  readonly name: string | undefined;
  readonly idWindowMs: number;
  /** It may have forgotten a copy of the command that was sent by this time, even within the window. */
  readonly forgottenUpTo?: number;
  /** It has had another handler's send under the command's stem, so what the two send needs stems of their own. */
  readonly sharesStem?: boolean;
}

/** What is known of a call that has forwarded its command. Of an earlier one, that is the short hashes of its sends and of its fork. */
interface Call extends Partial<Pick<Remembered, 'sent' | 'forwardedTo'>> {
  /** It has left the state and the timers as they were. */
  readonly isUnchanged?: boolean;
}

/**
 * Makes the ids of what one call of a handler sends, as lib/protocol/id-lineage.ts describes. `memory` is undefined on a
 * node with no aggregate.
 */
export class SentIds {
  private counts?: Map<string, number>;
  /** How many messages the call has sent and forwarded. */
  private total = 0;
  private lineage?: ReturnType<SentIds['lineageToPassOn']>;

  constructor(
    private readonly message: Message,
    private readonly endpoint: string,
    private readonly memory: Memory | undefined,
  ) {}

  /**
   * No copy of what the handler sends is older than `causeSentAt`. The command may itself be a late copy, and an earlier
   * one has then sent the same before it. An aggregate rules that out only if it was there for the earlier copy.
   *
   * Every search for an id goes back to that time, so in a chain that does not end it must move on. It moves by the delays
   * that were asked for, which an earlier copy has waited out too, and not by however late this copy is. A chain's first
   * aggregate leaves it, since the handlers before it run for every copy, and may have asked for another delay each time.
   */
  causeTimes(now: number): Omit<Times, 'sentAt'> {
    const { message, memory } = this;
    const { id, cause, sentAt, delayedMs, depth = 0 } = message;
    const causeSentAt = firstCauseAt(message);
    const movesOn = memory && (depth === 0 || depth > LIMITS.chainDepth) && (!cause || lineageOf(id).origin);
    const times = movesOn
      ? { causeSentAt: Math.min(sentAt, causeSentAt + (delayedMs ?? 0) + CATCH_UP_MS) }
      : { causeSentAt, delayedMs };
    const excusedMs = Math.round(latenessMs({ sentAt, ...times }, now) - this.latenessToPassOn(now));
    return excusedMs > CATCH_UP_MS ? { ...times, excusedMs } : times;
  }

  /**
   * What the handler sends is as late as its command. But in a chain that does not end, the ordinary waits of its steps must
   * not add up until all that it sends is a possible copy. An aggregate has found the command to be new, so it makes up for
   * a day. Any other handler may be running a second copy of the whole chain, which never catches up, so it only rounds.
   */
  private latenessToPassOn(now: number): number {
    const { message, memory } = this;
    const { delayedMs, depth = 0 } = message;
    // An aggregate has looked back to a first copy, and so knows that it has sent nothing.
    const lateMs = latenessMs(memory ? message : { ...message, causeSentAt: firstCauseAt(message) }, now);
    if (delayedMs === undefined && depth <= LIMITS.chainDepth) return lateMs;
    return memory ? Math.max(0, lateMs - DAY_MS) : Math.round(lateMs / HOUR_MS) * HOUR_MS;
  }

  /**
   * Messages are numbered for each receiver apart, since a handler that awaits several things at once may send in
   * another order the next time. The numbers go on from those of the handlers that have forwarded the command, so they do
   * not depend on how many those are. `receiver` is the kind of message, and where it goes.
   */
  next(...receiver: string[]): SentId {
    const { message, memory } = this;
    const inRow = this.total++;
    const { key, type, sent, formerIds = [] } = message;
    const { stem, dropped, branch, senders, ...rest } = (this.lineage ??= this.lineageToPassOn());
    const name = JSON.stringify(receiver);
    const hash = sent && shortHash(name);
    const [own, shift] = [this.count(name), sent?.filter((other) => other === hash).length ?? 0];
    const stemAfter = (cause: string, legs?: string, number = own + shift) =>
      digest(JSON.stringify([key, cause, type, legs, number, receiver]));
    const id = formatLineage({ stem: stemAfter(stem, dropped), ...rest });
    // Another copy of the command may reach this handler past no forwarder that sends alike.
    const unshifted = (message.unshiftedStem && message.unshiftedStem + this.salt) ?? (shift > 0 ? stem : undefined);
    const ids = unshifted
      ? { id, branch, senders: shiftedBy(senders, shift), unshiftedStem: stemAfter(unshifted, dropped, own) }
      : { id, branch, senders };
    // Under protocol 1 an aggregate's ids depended on the copy, and it runs no second copy anyway.
    if (memory) return hasCurrentProtocol(message) ? ids : { id: this.ofProtocol1(message.id, inRow) };
    // A second copy may run under protocol 2, and what that sends may arrive first.
    if (!hasCurrentProtocol(message)) return { id: this.ofProtocol1(message.id, inRow), laterId: id };
    // Protocol 2 may have come into force after this handler's earlier call, or after that of any handler before it.
    const former = [this.ofProtocol1(formerIds[0] ?? message.id, inRow), ...formerIds.map((cause) => stemAfter(cause))];
    return { ...ids, formerIds: former.slice(0, LIMITS.formerIds) };
  }

  /** The command's stem, with the origin, the branch and the senders of all that its handler sends. */
  private lineageToPassOn(): Lineage & {
    readonly senders: string;
    readonly branch?: string;
    readonly dropped?: string;
  } {
    const { message, memory } = this;
    const laterId = hasCurrentProtocol(message) ? undefined : message.laterId;
    const { stem, branch: inherited } = descentOf(laterId ? { id: laterId } : message);
    const { branch, dropped, dropsFork } = branchOfSend(inherited + ownStepOf(message) + (message.hops ?? ''));
    const origin = lineageOf(message.id).origin ?? (memory && originOf(message, memory));
    return {
      // Two sends may have one place in the rows of two branches. Once nothing shows that fork, their own numbers must tell them apart.
      stem: stem + this.salt + ((dropsFork && message.unshiftedStem) || ''),
      origin,
      choices: branch && choicesOf(branch),
      branch: branch || undefined,
      senders: sendersAfter(message, this.endpoint),
      dropped,
    };
  }

  private get salt(): string {
    return this.memory?.sharesStem ? ` ${this.message.senders}` : '';
  }

  /** The deduplication id of what is sent or published at once, where that is not its own id. */
  deduplicationId(id: string, kind: 'command' | 'event'): string | undefined {
    const { sending } = this;
    if (sending !== undefined) return sendingDeduplicationId(id, sending);
    return kind === 'event' && hasCurrentProtocol(this.message) ? eventDeduplicationId(id) : undefined;
  }

  /** The deduplication id of a forward. Only SQS sees it, since the command keeps its own id. */
  forward(endpoint: string): string {
    const { key, id, forwards, forwardTo, subscription, hops, reruns } = this.message;
    const inRow = this.total++;
    if (!hasCurrentProtocol(this.message)) return this.ofProtocol1(id, inRow);
    const copy = this.copy ?? this.sending;
    // An operator may have discarded the earlier forward, and SQS must not drop that of the copy which was left.
    const way = [forwards, forwardTo, subscription, hops, ...(reruns ? [reruns] : [])];
    return digest(JSON.stringify([key, id, scopeOf(this.message), ...way, copy, ['forward', endpoint]]));
  }

  /**
   * With no aggregate, what tells one sending of the chain's first command from another, and is the same for all the copies that
   * Laneway makes of it. It goes into deduplication ids. SQS's five minutes start anew at each step, so after a slow step SQS would
   * drop a sender's repeat of a command that has been discarded further on.
   */
  get sending(): number | undefined {
    const { message, memory } = this;
    return memory || !hasCurrentProtocol(message) ? undefined : sendingAt(message);
  }

  /** What gives the handler's sends the same `sendingAt` as its command, where their id or cause has the time of an earlier copy. */
  get repeatMs(): number | undefined {
    const { message } = this;
    return sendingAt(message) - (lineageOf(message.id).origin?.sentAt ?? firstCauseAt(message)) || undefined;
  }

  /** The call's effects, with each forwarded command told of the way that it has come. */
  withJourney(effects: Effect[], call: Call): Effect[] {
    const { message, memory } = this;
    const all = call.forwardedTo ?? forwardedTo(effects).map(shortHash);
    // A node of the first release would drop an aggregate's name from its bookkeeping.
    if (all.length === 0 || !hasCurrentProtocol(message)) return effects;
    const name = memory ? (memory.name ?? newName(message, this.endpoint)) : '';
    const journey = {
      via: [...(message.via ?? []), name],
      changed: name && !call.isUnchanged ? [...(message.changed ?? []), name] : message.changed,
      sent: [...(call.sent ?? [...(message.sent ?? []), ...this.sentTo])],
    };
    return effects.map((effect) => {
      if (effect.kind !== 'forward') return effect;
      const hops = (message.hops ?? '') + forwardStep(all, effect.message.forwardTo ?? '');
      return { ...effect, message: { ...effect.message, ...journey, hops } };
    });
  }

  /** A short hash of the receiver of each of the call's sends. */
  get sentTo(): string[] {
    return [...(this.counts ?? [])].flatMap(([name, count]) => Array<string>(count).fill(shortHash(name)));
  }

  /** With an aggregate, which copy of the command this is. */
  private get copy(): string | undefined {
    return this.memory && formatPosition(this.message);
  }

  /** The id that a node of the first release gives. It numbers all that a handler sends and forwards in one row. */
  private ofProtocol1(causeId: string, inRow: number): string {
    const { key, forwards, subscription } = this.message;
    return digest(`${inRow} ${key} ${causeId} ${forwards} ${subscription} ${this.copy}`);
  }

  private count(name: string): number {
    const counts = (this.counts ??= new Map<string, number>());
    const earlier = counts.get(name) ?? 0;
    counts.set(name, earlier + 1);
    return earlier;
  }
}

/** No other aggregate first forwards the message at this position and endpoint. An event is at one position for all its subscribers. */
function newName(message: Message, endpoint: string): string {
  return shortHash(`${endpoint} ${formatPosition(message)}`);
}

/** The time of the command's cause. For a repeat that an aggregate has forwarded again, it is that of the first copy's. */
function firstCauseAt(message: Message): number {
  const { sentAt, causeSentAt = sentAt, delayedMs = 0, firstSentAt = Infinity } = message;
  return Math.min(causeSentAt, message.firstCauseAt ?? firstSentAt - delayedMs);
}

function originOf(message: Message, { idWindowMs, forgottenUpTo = -Infinity }: Memory): Origin {
  const sentAt = firstCauseAt(message);
  return { sentAt, spanMs: Math.min(idWindowMs, sentAt - forgottenUpTo) };
}
