import { lettersIn, readMailbox } from '../messaging/mailbox';
import { isTransient } from '../platform/async/retry';
import type { Ports } from '../platform/ports';
import { toSqsId } from '../protocol/key';
import { addressOf, MAILBOX_SLOTS, newMailbox, newTicket, ticketOf, type Address } from '../protocol/mailbox';
import type { Inquiry, StoredResult } from '../protocol/results';

/** Looking again after a fifth of the time waited adds at most that to it, for few reads. */
export const pauseAfter = (waitedMs: number) => Math.min(Math.max(waitedMs / 5, 1), 1000);

/** A first look is never put off for longer, so that slow handlers do not delay the answers of quick ones. */
const LATEST_FIRST_LOOK_MS = 30;
/** A look reads all the slots from the lowest that is awaited. With more answered ones than this, new requests get a new mailbox. */
const MOST_REREAD = 32;

/** How often a mailbox sends one of its callers to its result's own item, while none has found anything there. */
const PROBE_EVERY_MS = 50;
/** It sends only those who have gone this long without such a look. */
const LATE_MS = 100;
/** Each result that is found there pays for this many more such looks, up to the most. */
const PROBES = { forEachFound: 8, most: 64 };

/** A caller may wait for ever, and Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One caller's wait for its letter. */
export interface Watch {
  /** The result, or undefined when the caller should look at its result's own item, as it should after `mostMs`. */
  next(mostMs: number): Promise<StoredResult | undefined>;
  /** Ends `next` early. */
  wake(): void;
  end(wasInOwnItem: boolean): void;
}

interface Waiter extends Address {
  readonly key: string;
  readonly id: string;
  readonly since: number;
  lookAt: number;
  probedAt: number;
  hasLetter?: boolean;
  result?: StoredResult;
  error?: Error;
  wake?: () => void;
}

interface Mailbox {
  readonly waiters: Map<string, Waiter>;
  lookAt: number;
  probedAt: number;
  cancel?: () => void;
  isLooking?: boolean;
}

/**
 * A client's mailboxes. Each has one look under way at a time, however many callers wait on it.
 *
 * Only a handler's own call is answered by letter, and only by a node of this release. Every other answer, such as `parked`, is in
 * the result's own item. So each look also sends a caller there now and then, and more of them while they find something.
 */
export class Mailboxes {
  private readonly open = new Map<string, Mailbox>();
  private current = { name: '', used: MAILBOX_SLOTS };
  /** How soon the quickest of the recent answers was there. Looking much before that would find nothing. */
  private soonestMs?: number;
  private probes = 0;

  constructor(private readonly ports: Ports) {}

  newTicket(): string {
    if (this.current.used === MAILBOX_SLOTS) this.current = { name: newMailbox(this.ports.newId()), used: 0 };
    return newTicket(this.current.name, this.current.used++, this.ports.newId());
  }

  watch(ticket: string, { key, id }: Pick<Inquiry, 'key' | 'id'>): Watch {
    const { clock } = this.ports;
    const since = clock.now();
    const lookAt = since + Math.floor((this.soonestMs ?? 0) * 0.8);
    const waiter: Waiter = { ...addressOf(ticket), key: toSqsId(key), id: toSqsId(id), since, lookAt, probedAt: since };
    const box = this.open.get(waiter.mailbox) ?? {
      waiters: new Map<string, Waiter>(),
      lookAt: Infinity,
      probedAt: since,
    };
    this.open.set(waiter.mailbox, box);
    box.waiters.set(ticket, waiter);
    this.plan(box, lookAt);
    return {
      async next(mostMs) {
        if (!waiter.result && !waiter.error) {
          let cancel: (() => void) | undefined;
          await new Promise<void>(
            (wake) => (cancel = clock.after(Math.min(mostMs, LONGEST_TIMER_MS), (waiter.wake = wake))),
          );
          cancel?.();
        }
        if (waiter.error) throw waiter.error;
        return waiter.result;
      },
      wake: () => waiter.wake?.(),
      end: (wasInOwnItem) => {
        if (wasInOwnItem && !waiter.hasLetter) this.probes = Math.min(PROBES.most, this.probes + PROBES.forEachFound);
        box.waiters.delete(ticket);
        if (box.waiters.size > 0) return;
        box.cancel?.();
        this.open.delete(waiter.mailbox);
      },
    };
  }

  private plan(box: Mailbox, lookAt: number): void {
    if (box.isLooking || lookAt >= box.lookAt) return;
    const { clock } = this.ports;
    box.cancel?.();
    box.lookAt = lookAt;
    box.cancel = clock.after(Math.max(0, lookAt - clock.now()), () => void this.look(box));
  }

  private async look(box: Mailbox): Promise<void> {
    const startedAt = this.ports.clock.now();
    const asked = [...box.waiters.values()];
    box.isLooking = true;
    try {
      await this.deliver(box, asked, startedAt);
    } catch (error) {
      // The commands have gone, so a passing fault must not look like a failure to send them.
      if (!isTransient(error)) for (const waiter of asked) Object.assign(waiter, { error }).wake?.();
    }
    for (const waiter of asked)
      waiter.lookAt = Math.max(waiter.lookAt, startedAt + pauseAfter(startedAt - waiter.since));
    const left = [...box.waiters.values()].filter(({ result, error }) => !result && !error);
    this.probe(box, left, startedAt);
    Object.assign(box, { isLooking: false, lookAt: Infinity });
    this.plan(box, Math.min(...left.map(({ lookAt }) => lookAt)));
  }

  private async deliver({ waiters }: Mailbox, asked: readonly Waiter[], startedAt: number): Promise<void> {
    const lowest = asked.reduce((a, b) => (a.slot < b.slot ? a : b));
    let reread = 0;
    let soonestMs = Infinity;
    for await (const item of readMailbox(this.ports, lowest)) {
      for (const letter of lettersIn(item)) {
        const waiter = waiters.get(ticketOf(letter));
        if (waiter?.key !== letter.key || waiter.id !== letter.id) {
          reread++;
          continue;
        }
        soonestMs = Math.min(soonestMs, Math.max(0, startedAt - waiter.since));
        waiter.hasLetter = true;
        waiter.result ??= letter.result;
        waiter.wake?.();
      }
    }
    if (reread > MOST_REREAD + asked.length && lowest.mailbox === this.current.name) this.current.used = MAILBOX_SLOTS;
    // It falls at once, and rises slowly.
    if (soonestMs < Infinity)
      this.soonestMs = Math.min(soonestMs, (this.soonestMs ?? Infinity) * 1.1 + 0.1, LATEST_FIRST_LOOK_MS);
  }

  /** Wakes those who have gone longest without a look at their own items. */
  private probe(box: Mailbox, left: readonly Waiter[], now: number): void {
    const due = Math.min(PROBES.most, Math.floor((now - box.probedAt) / PROBE_EVERY_MS));
    if (due + this.probes === 0) return;
    const lateMs = this.probes > 0 ? 0 : LATE_MS;
    const late = left.filter(({ probedAt }) => now - probedAt >= lateMs).sort((a, b) => a.probedAt - b.probedAt);
    for (const waiter of late.slice(0, Math.max(due, this.probes))) {
      this.probes = Math.max(0, this.probes - 1);
      box.probedAt = waiter.probedAt = now;
      waiter.wake?.();
    }
  }
}
