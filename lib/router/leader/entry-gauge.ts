import { Loop } from '../../platform/async/loop';
import { TIMING } from '../../protocol/timing';
import type { RouterServices } from './services';

const COUNT_MS = 10_000;
/** SQS's counts lag, and include what is being forwarded, so one or two of them show nothing. */
const STALLED_AFTER_COUNTS = 3;
/** A message that the mapping forwards is in the entry queue for about this long. */
const IN_ENTRY_SECONDS = 0.1;
const COUNTS_AVERAGED = 3;
const AVERAGE_MS = 2000;
/** One command lifts the average above this for a few seconds. */
const RECENT_COMMAND_PER_SECOND = 0.05;
const DELAY_KEPT_MS = 1000;

/** What the leader sees of the entry queue: what it forwards itself, and whether the mapping keeps up with the rest. */
export class EntryGauge {
  /** How many commands a second the leader forwards. */
  perSecond = 0;
  private countedAt = -Infinity;
  private mappingWorkedAt = -Infinity;
  private delay = { ms: 0, at: -Infinity };
  /** How many counts in a row have found messages waiting that the leader would have forwarded sooner. */
  private backlogCounts = 0;
  private depths = Array<number>(COUNTS_AVERAGED).fill(0);
  private readonly loop: Loop;

  constructor(
    private readonly services: RouterServices,
    /** How many commands a second all the nodes handle. */
    private readonly handledPerSecond: () => number,
  ) {
    this.loop = new Loop(services.ports, 'count the entry queue', () => this.count(), COUNT_MS);
  }

  /** How long even the freshest of the messages that the leader has just received had waited. */
  get delayMs(): number {
    return this.services.ports.clock.now() - this.delay.at < DELAY_KEPT_MS ? this.delay.ms : 0;
  }

  /** Roughly how many messages a second pass through the mapping, from how many are in the queue at a time. */
  get estimatedPerSecond(): number {
    // A count can catch a single message at any rate, so the first says nothing.
    return this.depths.reduce((sum, depth) => sum + Math.max(0, depth - 1), 0) / COUNTS_AVERAGED / IN_ENTRY_SECONDS;
  }

  /** Commands wait, and the mapping forwards fewer than the leader could. Its function may be throttled or broken. */
  get needsLeader(): boolean {
    return this.backlogCounts > 0;
  }

  /** That has lasted. The mapping's pollers then only take messages and hide them, so it is better off. */
  get isMappingStalled(): boolean {
    return this.backlogCounts >= STALLED_AFTER_COUNTS;
  }

  /** Takes in what the leader has forwarded since the last call, and the least that any of it had waited. */
  countForwarded(count: number, shortestWaitMs: number): void {
    const at = this.services.ports.clock.now();
    this.perSecond = this.perSecond * Math.exp((this.countedAt - at) / AVERAGE_MS) + (1000 * count) / AVERAGE_MS;
    this.countedAt = at;
    if (this.handledPerSecond() - this.perSecond > RECENT_COMMAND_PER_SECOND) this.mappingWorkedAt = at;
    if (shortestWaitMs < Infinity) this.delay = { ms: shortestWaitMs, at };
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  private async count(): Promise<void> {
    const { ports, keeper, capacity } = this.services;
    const { scale, deployment } = keeper.table ?? {};
    const isLeftToMapping =
      scale && (scale.mode !== 'steady' || this.isMappingStalled) && deployment?.config.forwarding === 'auto';
    const isSlow = this.handledPerSecond() - this.perSecond < capacity;
    // In light traffic a count may be of commands that were forwarded a minute ago, and would keep the context awake.
    const mayLag = scale?.mode === 'light' && ports.clock.now() - this.mappingWorkedAt < TIMING.countsLagMs;
    const depth = isLeftToMapping && isSlow && !mayLag ? await ports.queues.depth(deployment.entryQueueUrl) : 0;
    this.depths = [...this.depths.slice(1), depth];
    this.backlogCounts = depth > 0 ? this.backlogCounts + 1 : 0;
  }
}
