import timers from 'node:timers';
import { MessageChannel } from 'node:worker_threads';
import { KeyedQueue } from '../platform/async/locks';
import { TIMER_SLACK_MS } from '../platform/async/time';
import { invariant } from '../platform/invariant';
import type { Clock } from '../platform/ports';

// A test runner's fake timers replace these later, on the module as well as among the globals.
const { setTimeout, clearTimeout } = timers;

/** A command takes four rounds to cause the next, and this many rounds at one instant are taken for a loop. */
const MOST_ROUNDS = 50_000;

/** How much real time the user's code gets, at least, to return after it has timed out. */
const AFTER_TIMEOUT_MS = 1000;

interface Timer {
  readonly dueAt: number;
  readonly task: () => void;
  isAwake(): boolean;
}

/** The user's code that is running. Virtual time stops at `holdsAt` until it ends, or has had `realMs` of real time. */
interface Hold {
  readonly holdsAt: number;
  readonly realMs: number;
  readonly next?: Hold;
}

const ALWAYS = () => true;

/** Time that jumps from one timer to the next, only during `run`, and never while the user's code is at work. */
export class VirtualTime {
  /** The latest run, if it goes on to a fixed time, whatever happens. */
  skip?: { readonly from: number; readonly until: number };
  private readonly timers = new Set<Timer>();
  private readonly holds = new Map<Promise<unknown>, Hold>();
  private readonly runs = new KeyedQueue();
  private onChange?: () => void;

  constructor(
    /** Milliseconds since 1970. */
    public now: number,
    private readonly onMove?: (now: number) => void,
  ) {}

  /** A clock whose timers are exact. */
  readonly clock: Clock = {
    now: () => this.now,
    wall: () => this.now,
    after: (ms, task) => this.add(ms, task, ALWAYS),
    standStillFor: (userCode, timeoutMs) => this.standStillFor(userCode, timeoutMs),
  };

  /**
   * A node's clock. A node reads the routing table and sends heartbeats all the time, which would make a long skip slow. So
   * while it has no work its timers wait, as those of a frozen process do. Its shortest waits only let batches fill, and
   * take no time here, so that a test's commands leave the clock where it is.
   */
  clockOfNode(hasWork: () => boolean): Clock {
    return {
      ...this.clock,
      after: (ms, task) => (ms <= TIMER_SLACK_MS ? this.add(0, task, ALWAYS) : this.add(ms, task, hasWork)),
    };
  }

  /**
   * Does all that is due, and moves on from timer to timer until `isDone` holds or `ms` have passed. Calls that overlap
   * take turns.
   */
  run(ms: number, isDone?: () => boolean): Promise<void> {
    return this.runs.run('', async () => {
      const endsAt = this.now + ms;
      this.skip = isDone ? undefined : { from: this.now, until: endsAt };
      // No fake timers replace a message between ports, and it arrives only once all promise jobs have run.
      const { port1, port2 } = new MessageChannel();
      const nextTurn = () => {
        port2.postMessage(0);
        return new Promise((resolve) => port1.once('message', resolve));
      };
      try {
        await this.finishInstant(nextTurn);
        while (this.now < endsAt && !isDone?.()) {
          this.moveTo(Math.min(endsAt, this.nextStop()));
          await this.finishInstant(nextTurn);
        }
      } finally {
        port1.close();
      }
    });
  }

  private add(ms: number, task: () => void, isAwake: () => boolean): () => void {
    const timer = { dueAt: this.now + Math.max(0, Math.ceil(ms)), task, isAwake };
    this.timers.add(timer);
    this.onChange?.();
    return () => void this.timers.delete(timer);
  }

  /** Code that takes longer than its timeout in real time times out in virtual time, and then has a while to return. */
  private standStillFor(userCode: Promise<unknown>, timeoutMs: number): void {
    const next = { holdsAt: this.now + timeoutMs, realMs: Math.max(timeoutMs, AFTER_TIMEOUT_MS) };
    this.holds.set(userCode, { holdsAt: this.now, realMs: timeoutMs, next });
    const release = () => {
      this.holds.delete(userCode);
      this.onChange?.();
    };
    userCode.then(release, release);
  }

  private async finishInstant(nextTurn: () => Promise<unknown>): Promise<void> {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      await nextTurn();
      const due = [...this.timers].filter(({ dueAt, isAwake }) => dueAt <= this.now && isAwake());
      for (const timer of due.sort((a, b) => a.dueAt - b.dueAt)) if (this.timers.delete(timer)) timer.task();
      if (due.length > 0) continue;
      const holds = [...this.holds].filter(([, { holdsAt }]) => holdsAt <= this.now);
      if (holds.length === 0) return;
      await this.awaitUserCode(holds);
    }
    throw new Error('the context never comes to rest; look for handlers that send, publish or schedule in a loop');
  }

  /** Waits in real time until anything happens, or until the least patient of these holds runs out. */
  private async awaitUserCode(holds: readonly [Promise<unknown>, Hold][]): Promise<void> {
    const realMs = holds.reduce((least, [, hold]) => Math.min(least, hold.realMs), Infinity);
    const isOver = await new Promise<boolean>((resolve) => {
      const timeout = setTimeout(() => resolve(true), realMs);
      this.onChange = () => {
        clearTimeout(timeout);
        resolve(false);
      };
    });
    this.onChange = undefined;
    for (const [userCode, { next }] of holds.filter(([, hold]) => isOver && hold.realMs === realMs)) {
      if (this.holds.delete(userCode) && next) this.holds.set(userCode, next);
    }
  }

  private nextStop(): number {
    let next = Infinity;
    for (const { dueAt, isAwake } of this.timers) if (dueAt < next && isAwake()) next = dueAt;
    for (const { holdsAt } of this.holds.values()) next = Math.min(next, holdsAt);
    return next;
  }

  private moveTo(time: number): void {
    invariant(Number.isFinite(time), 'what is waited for is done, or has a timer');
    this.now = time;
    this.onMove?.(time);
  }
}
