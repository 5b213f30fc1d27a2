import { AWS_LIMITS } from '../../protocol/limits';
import { leaseHolds, TIMING, type Instant } from '../../protocol/timing';
import { warnSparingly } from '../async/loop';
import { retrying } from '../async/retry';
import { instant } from '../async/time';
import type { Ports, Received } from '../ports';
import { Batcher } from './batcher';
import { QuietKeys } from './quiet-keys';

/** The messages of one group that came in one receive. */
export interface Delivery {
  readonly group: string;
  /** `HeldMessages.shorten` alone changes these two. */
  messages: readonly Received[];
  bytes: number;
}

export const bytesOf = (messages: readonly Received[]) => messages.reduce((sum, { body }) => sum + body.length, 0);

/** Asked before each renewal of a delivery's visibility. */
export interface RenewalPolicy {
  mayRenew(delivery: Delivery): boolean;
  /** For how long to hide it. Longer takes fewer requests, and delays its key for longer if this process dies. */
  visibilitySeconds?(delivery: Delivery): number;
  /** Told several times a second while anything is in hand. */
  onCheck?(): void;
}

interface Holding {
  readonly receivedAt: number;
  /** When the last renewal was sent, and for how long it hides. */
  renewedAt: number;
  seconds: number;
  renewal?: Promise<unknown>;
  /** When the last renewal that went through was sent, or at first when the messages arrived. */
  confirmed: { readonly at: Instant; readonly seconds: number };
  /** When the receive began. Until a renewal has gone through, the messages are sure to be hidden only from then. */
  requestedAt?: Instant;
  /** A renewal has failed, and may yet land and shorten a later one. */
  hasUnsureRenewal?: boolean;
}

const RENEW_AFTER_MS = 900;
const CHECK_EVERY_MS = 300;
/** Deliveries that are hidden for longer are renewed in rounds this far apart, which fills the batches. */
const ROUND_EVERY_CHECKS = 10;
/** A delivery is left to those rounds only if it is hidden for at least this long. */
const LONG_SECONDS = 12;
const MOST_LINGER_MS = 10;

/** Keeps received messages hidden for as long as they are in hand, then deletes them or gives them back. */
export class HeldMessages {
  private readonly held = new Map<Delivery, Holding>();
  /** Those of them that are looked at in every check, and not only in each round. */
  private readonly urgent = new Map<Delivery, Holding>();
  private readonly deletes: Batcher<string>;
  private readonly changes: Batcher<{ handle: string; seconds: number }>;
  private readonly quietKeys: QuietKeys;
  private cancelCheck?: () => void;
  private checks = 0;

  constructor(
    private readonly ports: Ports,
    url: string,
    private readonly policy: RenewalPolicy,
  ) {
    this.deletes = new Batcher(ports.clock, (handles) => ports.queues.delete(url, handles));
    this.quietKeys = new QuietKeys(ports.clock);
    this.changes = new Batcher(ports.clock, (changes) => ports.queues.setVisibility(url, changes));
  }

  hold(delivery: Delivery, requestedAt: Instant): void {
    const at = instant(this.ports.clock);
    const seconds = TIMING.visibilitySeconds;
    const holding = {
      receivedAt: at.monotonic,
      renewedAt: at.monotonic,
      seconds,
      confirmed: { at, seconds },
      requestedAt,
    };
    this.held.set(delivery, holding);
    this.urgent.set(delivery, holding);
    this.cancelCheck ??= this.ports.clock.after(CHECK_EVERY_MS, () => this.check());
  }

  /**
   * Deletes the first `done` messages, and shows the others again after `seconds`. It never rejects: a message that
   * it fails on comes back by itself. `mayLinger` says that nothing suggests that the key has more to come.
   */
  async settle(delivery: Delivery, done: number, seconds = 0, mayLinger = false): Promise<void> {
    const { renewal, receivedAt = -Infinity } = this.held.get(delivery) ?? {};
    const quietMs = this.quietKeys.lingerMs(delivery.group, receivedAt);
    const lingers = mayLinger && quietMs > 0 && done === delivery.messages.length && this.isHidden(delivery);
    this.forget(delivery);
    // A key's next message is blocked until this one is deleted, so any other delete waits to fill its batch only while
    // there are others to come.
    const lingerMs = Math.max(lingers ? quietMs : 0, Math.min(MOST_LINGER_MS, this.urgent.size));
    const deletes = delivery.messages
      .slice(0, done)
      .map(({ handle }) => retrying(this.ports, 3, () => this.deletes.add(handle, lingerMs)).catch(this.deleteFailed));
    // A key that fills a whole receive has more waiting, so none of its deletes may be left to wait for a batch.
    if (done >= AWS_LIMITS.batchEntries) this.deletes.flush();
    await (deletes.length === 1 ? deletes[0] : Promise.all(deletes));
    if (done === delivery.messages.length) return;
    // A renewal that landed later would hide them again.
    await renewal;
    await this.setVisibility(delivery.messages.slice(done), seconds);
  }

  /** Sends the deletes that are waiting for their batch to fill. */
  flush(): void {
    this.deletes.flush();
  }

  /** Gives back all but a delivery's first `count` messages. SQS hands them to nobody until those are deleted. */
  shorten(delivery: Delivery, count: number): Promise<unknown> {
    const rest = delivery.messages.slice(count);
    delivery.messages = delivery.messages.slice(0, count);
    delivery.bytes = bytesOf(delivery.messages);
    return this.setVisibility(rest, 0);
  }

  /** Stops renewing, and leaves the messages to come back by themselves. */
  forget(delivery: Delivery): void {
    this.held.delete(delivery);
    this.urgent.delete(delivery);
    if (this.held.size > 0) return;
    this.cancelCheck?.();
    this.cancelCheck = undefined;
  }

  /** Renews a delivery now, for as long as the policy says. It never rejects. */
  async renewNow(delivery: Delivery): Promise<void> {
    const holding = this.held.get(delivery);
    await holding?.renewal;
    if (holding && this.held.has(delivery)) await this.renew(delivery, holding);
  }

  /** Whether it is certain that SQS gives nobody else a message of this key, now and until the next check. */
  isHidden(delivery: Delivery): boolean {
    const holding = this.held.get(delivery);
    return holding !== undefined && this.lasts(holding, holding.requestedAt);
  }

  /** Whether everything in hand stays hidden for a moment yet, provided that no receive's reply was slow. */
  areHidden(): boolean {
    return [...this.held.values()].every((holding) => this.lasts(holding));
  }

  private lasts({ confirmed, hasUnsureRenewal }: Holding, since = confirmed.at, forSeconds = 0): boolean {
    const seconds = hasUnsureRenewal ? TIMING.visibilitySeconds : confirmed.seconds;
    return leaseHolds(since, instant(this.ports.clock), (seconds - forSeconds) * 1000 - 1.5 * CHECK_EVERY_MS);
  }

  private check(): void {
    const now = this.ports.clock.now();
    this.cancelCheck = this.ports.clock.after(CHECK_EVERY_MS, () => this.check());
    for (const [delivery, holding] of ++this.checks % ROUND_EVERY_CHECKS === 0 ? this.held : this.urgent) {
      const dueMs = this.urgent.has(delivery) ? RENEW_AFTER_MS : (holding.seconds * 1000) / 2;
      if (now - holding.renewedAt >= dueMs && this.policy.mayRenew(delivery)) void this.renew(delivery, holding);
    }
    this.policy.onCheck?.();
  }

  private renew(delivery: Delivery, holding: Holding): Promise<unknown> {
    const at = instant(this.ports.clock);
    const seconds = this.policy.visibilitySeconds?.(delivery) ?? TIMING.visibilitySeconds;
    Object.assign(holding, { renewedAt: at.monotonic, seconds });
    // If this renewal lands, the messages may be hidden for no longer than it says, even if its reply is lost.
    if (seconds < holding.confirmed.seconds) {
      holding.confirmed = this.lasts(holding, holding.requestedAt, seconds)
        ? { at, seconds }
        : { ...holding.confirmed, seconds };
    }
    this.urgent.set(delivery, holding);
    return (holding.renewal = this.setVisibility(delivery.messages, seconds).then((changed) => {
      if (!changed.every(Boolean)) return void (holding.hasUnsureRenewal = true);
      if (at.monotonic < holding.confirmed.at.monotonic) return;
      const isLatest = at.monotonic === holding.renewedAt;
      holding.confirmed = { at, seconds: isLatest ? seconds : Math.min(seconds, holding.seconds) };
      holding.requestedAt = undefined;
      if (isLatest && seconds >= LONG_SECONDS) this.urgent.delete(delivery);
    }));
  }

  private setVisibility(messages: readonly Received[], seconds: number): Promise<boolean[]> {
    const failed = (error: unknown) => {
      warnSparingly(this.ports, "change a message's visibility", error);
      return false;
    };
    return Promise.all(messages.map(({ handle }) => this.changes.add({ handle, seconds }).then(() => true, failed)));
  }

  private readonly deleteFailed = (error: unknown) => warnSparingly(this.ports, 'delete a message', error);
}
