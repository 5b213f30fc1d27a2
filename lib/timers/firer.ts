// Firing a timer is sending a `due` signal to the entry queue, and then deleting its entry in the index. A router swaps
// the signal for the stored command and deletes that, so a second signal finds nothing. Anyone may therefore fire at any
// time, and a deposed leader that still does so breaks nothing.
import { Ingress } from '../messaging/ingress';
import { Loop } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import type { Deployment } from '../protocol/deployment';
import { deleteEntry, readShard, SHARDS, type IndexEntry } from './store';

/** This many entries cost no more to read than one. */
const PAGE = 16;

/** Routers announce the timers that are near, so this matters only if such a notice is lost. */
export const POLL_MS = 20_000;

/** Timers that are due close together share a read of the index. */
const LEAST_REST_MS = 40;

/**
 * With its commit, a timer takes four write units to fire, and two more if it repeats. A new table has 4,000 a second, so
 * this rate leaves room for the commands of other keys.
 */
const FIRED_PER_SECOND = 500;

const SHORT_NOTICE_MS = 2000;
const PROMPT_FOR_MS = 600_000;

interface Round {
  readonly fired: number;
  /** When the earliest of the timers that are left is due. It has passed if there may be more to fire at once. */
  readonly nextAt: number;
}

async function fire(ports: Ports, ingress: Ingress, entry: IndexEntry): Promise<void> {
  await ingress.signal(entry.group, { kind: 'due', slot: entry.slot });
  await deleteEntry(ports, entry);
}

/** Fires up to a page of each shard. `onDue` hears of those entries beforehand. */
async function fireRound(ports: Ports, ingress: Ingress, now: number, onDue?: (due: IndexEntry[]) => void) {
  const fireShard = async (shard: string): Promise<Round> => {
    const entries = await readShard(ports, shard, PAGE);
    const due = entries.filter(({ dueAt }) => dueAt <= now);
    onDue?.(due);
    await allOrFirstError(due.map((entry) => fire(ports, ingress, entry)));
    return { fired: due.length, nextAt: entries[Math.min(due.length, PAGE - 1)]?.dueAt ?? Infinity };
  };
  const rounds = await allOrFirstError(SHARDS.map(fireShard));
  return {
    fired: rounds.reduce((sum, { fired }) => sum + fired, 0),
    nextAt: Math.min(...rounds.map(({ nextAt }) => nextAt)),
  };
}

/** As `Promise.all`, but it leaves nothing running when it rejects. */
async function allOrFirstError<T>(work: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** Fires every timer that is due by `now`, with no leader and at no set pace. Returns how many there were. */
export async function fireDue(ports: Ports, ingress: Ingress, now: number): Promise<number> {
  for (let total = 0; ;) {
    const { fired, nextAt } = await fireRound(ports, ingress, now);
    total += fired;
    if (nextAt > now) return total;
  }
}

/** Fires timers as they fall due, for one term as leader. It holds no timers in memory, only when to look next. */
export class Firer {
  private readonly loop: Loop;
  private ingress?: { readonly deployment: Deployment; readonly value: Ingress };
  /** By the wall clock, what the last read of the index found. It is in the past until there has been one. */
  private indexDueAt = -Infinity;
  /** The times that notices have named. A router counts on a read at each, even if that timer has gone by then. */
  private readonly expected = new Set<number>();
  private shortNoticeAt = -Infinity;
  /** Since when the earliest timer that it knows of is due, or will be. */
  private overdueSince = Infinity;
  /** By the monotonic clock, the soonest and the latest that the next round begins. */
  private nextRound = { from: -Infinity, by: -Infinity };

  /** `deployment` gives undefined until the router knows it. */
  constructor(
    private readonly ports: Ports,
    private readonly deployment: () => Deployment | undefined,
  ) {
    this.loop = new Loop(
      ports,
      'fire timers',
      () => this.step(),
      () => Math.max(1, this.waitMs()),
    );
  }

  /** The earliest time at which it knows that a timer is due: Infinity if none is, and -Infinity until it has looked. */
  get earliestDueAt(): number {
    return Math.min(this.indexDueAt, ...this.expected);
  }

  /** For how long the oldest timer that is due has not been fired. Undefined while it knows of no timer. */
  get overdueMs(): number | undefined {
    return this.overdueSince === Infinity ? undefined : Math.max(0, this.ports.clock.wall() - this.overdueSince);
  }

  /** Has it read the index at that time. */
  expect(dueAt: number): void {
    this.expected.add(dueAt);
    this.loop.runNow();
  }

  /** As `expect`, for a notice that has come by the control topic. */
  hear(dueAt: number): void {
    const { clock } = this.ports;
    if (dueAt - clock.wall() < SHORT_NOTICE_MS) this.shortNoticeAt = clock.now();
    this.expect(dueAt);
  }

  /** Whether timers have lately been set at such short notice that the router must not pause in reading its inbox. */
  get needsPromptNotices(): boolean {
    return this.ports.clock.now() - this.shortNoticeAt < PROMPT_FOR_MS;
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  private waitMs(): number {
    const { clock } = this.ports;
    const { from, by } = this.nextRound;
    return Math.max(from - clock.now(), Math.min(by - clock.now(), this.earliestDueAt - clock.wall()));
  }

  private async step(): Promise<void> {
    if (this.waitMs() > 0) return;
    const { ports } = this;
    const [startedAt, now] = [ports.clock.now(), ports.clock.wall()];
    this.nextRound = { from: startedAt + LEAST_REST_MS, by: startedAt };
    const deployment = this.deployment();
    if (!deployment) return;
    if (this.ingress?.deployment !== deployment) this.ingress = { deployment, value: new Ingress(ports, deployment) };
    // A notice that comes during the read may be of a timer that the read misses, so it must outlast this round.
    for (const dueAt of this.expected) if (dueAt <= now) this.expected.delete(dueAt);

    let oldest = Infinity;
    const { fired, nextAt } = await fireRound(ports, this.ingress.value, now, (due) => {
      oldest = Math.min(oldest, ...due.map(({ dueAt, setAt }) => Math.max(dueAt, setAt)));
      this.overdueSince = Math.min(this.overdueSince, oldest);
    });
    this.indexDueAt = nextAt;
    this.overdueSince = nextAt > now ? nextAt : oldest;
    const from = startedAt + Math.max(LEAST_REST_MS, (1000 * fired) / FIRED_PER_SECOND);
    this.nextRound = { from, by: startedAt + POLL_MS };
  }
}
