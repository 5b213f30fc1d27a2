import type { Received } from '../platform/ports';
import { bytesOf, type Delivery } from '../platform/sqs/held';
import { decodeEnvelope, type Envelope, type Stamp } from '../protocol/envelope';
import type { Message } from '../protocol/message';
import { isAfter } from '../protocol/position';

/** Consecutive lane messages that are worked as one. `envelope` is undefined for one that no router wrote. */
export interface Step {
  readonly envelope: Envelope | undefined;
  readonly received: readonly Received[];
}

/** Runs are joined only up to this size, so that large messages are steps of their own, and can be given back. */
const JOINED_BYTES = 256 * 1024;

/** The lane messages of one key that came in one receive. */
export class LaneDelivery {
  steps: readonly Step[];
  /** How many of its messages are done with, and may be deleted. */
  acknowledged = 0;
  /**
   * The oldest generation that it keeps alive, or Infinity. Markers do not count: they keep coming for as long as a
   * move lasts, so they are no sign that it must go on.
   */
  readonly generation: number;
  /** The size of its first step. */
  readonly headBytes: number;
  /** When its key first had to wait. */
  waitingSince?: number;
  /** Until when its messages are kept hidden even without the node's lease, so that a call that has begun can commit. */
  finishingUntil = -Infinity;
  /** For how long they must be hidden at a time, if a handler is about to block the process. */
  hideSeconds = 0;
  private loadedBytes = 0;

  /** Throws FormatError if a newer router wrote one of the messages. */
  constructor(readonly held: Delivery) {
    this.steps = stepsOf(held.messages);
    this.headBytes = bytesOf(this.steps[0]?.received ?? []);
    this.generation = Math.min(
      ...this.steps.map(({ envelope }) => (envelope && envelope.kind !== 'marker' ? envelope.generation : Infinity)),
    );
  }

  get followerBytes(): number {
    return this.held.bytes - this.headBytes;
  }

  /** What it keeps in memory, counting the bodies that its messages only refer to. */
  get bytes(): number {
    return this.held.bytes + this.loadedBytes;
  }

  /** These have been read from the table for the step that is being worked. */
  load(messages: readonly Message[]): void {
    this.loadedBytes = messages.reduce((sum, { raw }) => sum + raw.length, 0);
  }

  /** Keeps the first step alone. Returns how many messages that has. */
  dropFollowers(): number {
    this.steps = this.steps.slice(0, 1);
    return this.steps[0]?.received.length ?? 0;
  }

  /** The most times that any of its messages has been received. */
  get receiveCount(): number {
    return Math.max(...this.held.messages.map(({ receiveCount }) => receiveCount));
  }

  /** Whether it has only commands that nobody waits for. A caller who has had an answer often sends the key's next command at once. */
  get isUnawaited(): boolean {
    return this.steps.every(({ envelope }) => envelope?.kind === 'run' && !envelope.messages.some(({ reply }) => reply));
  }

  acknowledge({ received }: Step): void {
    this.acknowledged += received.length;
  }
}

/** Opens lane messages, and joins the runs that can commit together. */
function stepsOf(messages: readonly Received[]): Step[] {
  const steps: Step[] = [];
  for (const received of messages) {
    const envelope = decodeEnvelope(received.body);
    const { envelope: last, received: earlier = [] } = steps.at(-1) ?? {};
    if (
      last?.kind === 'run' &&
      envelope?.kind === 'run' &&
      sameStamp(last, envelope) &&
      bytesOf(earlier) + received.body.length <= JOINED_BYTES
    ) {
      // A router that died after sending a run is followed by one that sends it again, perhaps longer.
      const more = envelope.messages.filter((message) => isAfter(message, last.messages.at(-1)));
      const overlaps = more.length < envelope.messages.length;
      const known = overlaps ? last.messages.map((message) => ({ ...message, resent: true as const })) : last.messages;
      const joined = { ...last, messages: [...known, ...more] };
      steps[steps.length - 1] = { envelope: joined, received: [...earlier, received] };
    } else steps.push({ envelope, received: [received] });
  }
  return steps;
}

function sameStamp(one: Stamp, other: Stamp): boolean {
  return (
    one.rulesVersion === other.rulesVersion && one.source === other.source && String(one.waits) === String(other.waits)
  );
}
