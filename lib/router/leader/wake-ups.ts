import type { LeaderTerm } from '../../cluster/leader-term';
import { Loop } from '../../platform/async/loop';
import type { NodeBeat } from '../../protocol/heartbeat';
import type { RoutingTable } from '../../protocol/routing-table';
import { nodeGroups, restOf } from '../../routing/groups';
import { deleteWakeUp, readWakeUps } from '../../scaling/wake-store';
import type { RouterServices } from './services';

/** A node that a forwarder starts is heard at once, which prompts a read. This is for when that call is lost. */
const READ_MS = 3000;
/** Between its last look and its leaving, a node neither polls nor makes way for a new one, so nothing else tells the leader that work has come. */
const FALLING_ASLEEP_READ_MS = 500;

/** Reads the requests to wake, and deletes each once what it asks for runs. */
export class WakeUps {
  /** By whom they are for, the revisions of the stored requests. */
  private stored = new Map<string, string>();
  private readonly fresh = new Set<string>();
  private readonly loop: Loop;
  private readAt = -Infinity;
  private isAsked = true;

  constructor(
    private readonly services: RouterServices,
    private readonly term: LeaderTerm,
    private readonly onFresh: () => void,
  ) {
    this.loop = new Loop(services.ports, 'read requests to wake', () => this.step(), FALLING_ASLEEP_READ_MS);
  }

  /** Whether it has read the requests, and none is left. */
  get areDone(): boolean {
    return this.readAt > -Infinity && this.stored.size === 0;
  }

  /** Whom to wake: those whose requests have come since the last call, or that still rest although they have one. */
  take(table: RoutingTable): ReadonlySet<string> {
    const woken = new Set([...this.fresh, ...[...this.stored.keys()].filter((who) => restOf(table, who))]);
    this.fresh.clear();
    return woken;
  }

  readNow(): void {
    this.isAsked = true;
    this.loop.runNow();
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  private async step(): Promise<void> {
    const { ports, keeper } = this.services;
    // A request may go only if its endpoint is awake at some moment after the request was read. A deposed leader cannot
    // know that, since the next one may have let the endpoint rest again.
    for (const [who, rev] of this.stored) {
      if (!this.term.knowsGeneration || this.fresh.has(who) || !keeper.table || !this.isAnswered(keeper.table, who))
        continue;
      await deleteWakeUp(ports, who, rev);
      this.stored.delete(who);
      this.isAsked = true;
    }
    if (!this.isAsked && ports.clock.now() - this.readAt < this.readEveryMs(keeper.table)) return;
    const startedAt = ports.clock.now();
    this.isAsked = false;
    const found = await readWakeUps(ports).catch((error: unknown) => {
      this.isAsked = true;
      throw error;
    });
    this.readAt = startedAt;
    for (const [who, rev] of found) if (this.stored.get(who) !== rev) this.fresh.add(who);
    this.stored = found;
    if (this.fresh.size > 0) this.onFresh();
  }

  private isAnswered(table: RoutingTable, who: string): boolean {
    if (restOf(table, who)) return false;
    const isExpected = nodeGroups(table, who).some(({ wanted }) => wanted > 0) && !table.paused.includes(who);
    return !isExpected || this.hasNode(who);
  }

  private hasNode(endpoint: string): boolean {
    const { membership, ports } = this.services;
    return membership
      .nodes(ports.clock.now())
      .some(({ beat }) => beat.endpoint === endpoint && beat.phase === 'running');
  }

  private readEveryMs(table: RoutingTable | undefined): number {
    if (!table?.scale) return Infinity;
    const { membership, ports } = this.services;
    const hasStoppedPolling = ({ endpoint, lanes }: NodeBeat) =>
      restOf(table, endpoint) && (lanes.length === 0 || lanes.some(({ emptyAtRest }) => emptyAtRest));
    return membership.nodes(ports.clock.now()).some(({ beat }) => hasStoppedPolling(beat)) ? 0 : READ_MS;
  }
}
