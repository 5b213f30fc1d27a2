import { seemsLive } from '../../cluster/lease';
import { instant } from '../../platform/async/time';
import type { Functions, Ports } from '../../platform/ports';
import { nameOf } from '../../protocol/heartbeat';
import type { Lease } from '../../protocol/lease';
import type { RoutingTable } from '../../protocol/routing-table';
import { ROUTERS } from '../../protocol/scale';
import { leaseHolds, type Instant } from '../../protocol/timing';
import { isAsleep, nodeGroups, restOf, routerGroup, seatIn } from '../../routing/groups';
import { invokeSeat } from '../../scaling/invoke';
import { storeWakeUp } from '../../scaling/wake-store';

/** While traffic goes on and nothing has woken, a forwarder calls again this often. */
const CALL_AGAIN_MS = 5000;

export interface WakerOptions {
  /** Without it, what sleeps is woken by the schedule's next tick. */
  readonly functions?: Functions;
  /** The lease as it was last read. The leader's own forwarding has none, since it knows that a router runs. */
  lease?(): Lease | undefined;
  onStored?(): void;
}

/** Wakes what a forwarder's messages need. lib/scaling/rest.ts says why no message is missed. */
export class Waker {
  /** The latest attempt to wake each endpoint or the routers, which all the keys of a batch share. */
  private readonly attempts = new Map<string, { cause: number | undefined; at: Instant; done: Promise<unknown> }>();

  constructor(
    private readonly ports: Ports,
    private readonly options: WakerOptions,
  ) {}

  /**
   * `table` must have been current at some moment after the messages were sent to the lanes of `endpoints`. Rejects if
   * a request to wake may not be stored, and the messages must then be forwarded again.
   */
  async wake(table: RoutingTable, endpoints: readonly string[], needsRouter: boolean): Promise<void> {
    const resting = endpoints.filter((endpoint) => restOf(table, endpoint) && !restOf(table, endpoint)?.paused);
    const waking = resting.map((endpoint) =>
      this.once(endpoint, restOf(table, endpoint)?.sinceVersion, () => this.wakeEndpoint(table, endpoint)),
    );
    // A leader that falls asleep after this table looks for work once more, so only one that has gone needs a call.
    if (isAsleep(table) && needsRouter) waking.push(this.once(ROUTERS, table.version, () => this.wakeRouter(table)));
    if (!isAsleep(table) && this.lacksLeader()) waking.push(this.once(ROUTERS, 0, () => this.invokeRouter(table)));
    await Promise.all(waking);
  }

  private lacksLeader(): boolean {
    const { lease } = this.options;
    return lease !== undefined && !seemsLive(lease(), this.ports.clock.wall());
  }

  private async wakeEndpoint(table: RoutingTable, endpoint: string): Promise<void> {
    const { functions } = this.options;
    await this.store(endpoint);
    if (!functions) return;
    // The router goes first, since it takes the longer to start.
    const router = isAsleep(table) && this.invokeRouter(table);
    await Promise.all([router, ...nodeGroups(table, endpoint).map((group) => invokeSeat(this.ports, functions, group, 1))]);
  }

  private async wakeRouter(table: RoutingTable): Promise<void> {
    await this.store(ROUTERS);
    await this.invokeRouter(table);
  }

  private async store(who: string): Promise<void> {
    await storeWakeUp(this.ports, who);
    this.options.onStored?.();
  }

  /** A holder that went silent still has its seat for some seconds, so the next seat is called in its place. */
  private async invokeRouter(table: RoutingTable): Promise<void> {
    const { functions } = this.options;
    const group = routerGroup(table);
    if (!functions || !group) return;
    const lease = this.options.lease?.();
    const hasDied = lease && !lease.released && this.lacksLeader();
    const seat = hasDied ? ((seatIn(group, nameOf(lease.holder)) ?? 0) % group.seats) + 1 : 1;
    await invokeSeat(this.ports, functions, group, seat);
  }

  private once(who: string, cause: number | undefined, attempt: () => Promise<unknown>): Promise<unknown> {
    const now = instant(this.ports.clock);
    const last = this.attempts.get(who);
    if (last && last.cause === cause && leaseHolds(last.at, now, CALL_AGAIN_MS)) return last.done;
    const done = attempt();
    this.attempts.set(who, { cause, at: now, done });
    done.catch(() => this.attempts.get(who)?.done === done && this.attempts.delete(who));
    return done;
  }
}
