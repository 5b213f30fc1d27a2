import { isDueAgain } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import type { NodeBeat } from '../protocol/heartbeat';
import { AWS_LIMITS, LIMITS } from '../protocol/limits';
import type { Arrival, Message } from '../protocol/message';

const HOT_KEYS = 5;
const KEYS_COUNTED = 5000;
const KEY_SHOWN = 100;
/** A failover of the leader makes commands wait nearly this long, with no backlog to blame. */
const BACKLOG_MS = 5000;

/** What a node has done, for its heartbeats. */
export class Stats {
  readonly progress = { handled: 0, rejected: 0, parked: 0, delayMs: 0 };
  private counts = new Map<string, number>();
  private longestChain: NodeBeat['longestChain'];
  private entryBacklog: NodeBeat['entryBacklog'];

  constructor(private readonly ports: Ports) {}

  /** `calledAt` is by the wall clock, so the delay is as good as that is. */
  committed({ key, type, sentAt, depth = 0 }: Message, outcome: 'handled' | 'rejected', calledAt: number): void {
    this.progress[outcome]++;
    this.progress.delayMs += Math.max(0, Math.round(calledAt - sentAt));
    if (depth > (this.longestChain?.depth ?? 0)) this.longestChain = { depth, type, key: key.slice(0, KEY_SHOWN) };
    const count = this.counts.get(key);
    if (count !== undefined || this.counts.size < KEYS_COUNTED) this.counts.set(key, (count ?? 0) + 1);
  }

  /** Takes note of a key's run of commands, which its lane accepted at `landedAt` by SQS's clock. */
  arrived(run: readonly Arrival[], landedAt: number): void {
    const { key = '', sentAt = landedAt } = run.at(-1)?.message ?? {};
    const waitedMs = landedAt - sentAt;
    // A router has as many of one key at once only if they have piled up.
    if (run.length >= AWS_LIMITS.batchEntries && waitedMs > (this.entryBacklog?.waitedMs ?? BACKLOG_MS))
      this.entryBacklog = { key: key.slice(0, KEY_SHOWN), waitedMs };
  }

  /** The key whose backlog has waited longest in the entry queue, of those that have arrived since the last call. */
  takeEntryBacklog(): NodeBeat['entryBacklog'] {
    const { entryBacklog: backlog, ports } = this;
    this.entryBacklog = undefined;
    if (backlog && isDueAgain(ports, 'backlog')) ports.log.warn('a key has a backlog in the entry queue', backlog);
    return backlog;
  }

  /** The command since the last call that came of the most sends in a row. It is warned of if that looks like a loop. */
  takeLongestChain(): NodeBeat['longestChain'] {
    const { longestChain: chain, ports } = this;
    this.longestChain = undefined;
    if (chain && chain.depth > LIMITS.chainDepth && isDueAgain(ports, 'loop')) {
      ports.log.warn('handlers may be sending to each other in a loop', chain);
    }
    return chain;
  }

  /** The busiest keys since the last call. */
  takeHotKeys(): NodeBeat['hotKeys'] {
    const hottest = [...this.counts].sort((a, b) => b[1] - a[1]).slice(0, HOT_KEYS);
    this.counts = new Map();
    return hottest.map(([key, count]) => [key.slice(0, KEY_SHOWN), count]);
  }
}
