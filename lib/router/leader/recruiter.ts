import { warnSparingly } from '../../platform/async/loop';
import { Pending } from '../../platform/async/pending';
import type { Functions } from '../../platform/ports';
import { backoff } from '../../protocol/backoff';
import type { RoutingTable } from '../../protocol/routing-table';
import type { ScaledGroup } from '../../protocol/scale';
import { scheduledSeats, seatName } from '../../protocol/seat';
import { TIMING } from '../../protocol/timing';
import { invokeSeat } from '../../scaling/invoke';
import { storeWakeUp } from '../../scaling/wake-store';
import type { RouterServices } from './services';

/** A cold start takes less than this, and the wait doubles with each call that brings nobody. */
const CALL_AGAIN_MS = 4000;
/** A new leader does not know when its predecessor last called, and a shift must not miss its relief. */
const FIRST_TICK_MS = 20_000;

/** Invokes the seats that the table wants filled: at once if they are empty, and each minute in place of a schedule. */
export class Recruiter {
  private readonly calls = new Map<string, { readonly nextAt: number; readonly unanswered: number }>();
  private readonly pending = new Pending();

  constructor(
    private readonly services: RouterServices,
    private readonly functions: Functions,
  ) {}

  follow({ scale }: RoutingTable): void {
    const { ports, membership, name } = this.services;
    const now = ports.clock.now();
    // Until it has heard everyone, a seat that is filled would look empty.
    if (!scale || !membership.hasHeardAll(now)) return;
    const nodes = membership.nodes(now).filter(({ beat }) => beat.phase === 'running');
    const live = new Set([
      ...[{ name }, ...membership.routers(now)].map((router) => ` ${router.name}`),
      ...nodes.map(({ beat }) => `${beat.endpoint} ${beat.name}`),
    ]);
    const wanted = new Set<string>();
    for (const group of scale.groups) {
      // A router that is wanted alone is this one, whichever seat it has.
      const seats = group.endpoint === undefined && group.wanted === 1 ? 0 : group.wanted;
      for (let seat = 1; seat <= seats; seat++) {
        const id = `${group.endpoint ?? ''} ${seatName(group, seat)}`;
        wanted.add(id);
        if (live.has(id)) this.keepFilled(id, group, seat, now);
        else this.fill(id, group, seat, now);
      }
    }
    for (const id of this.calls.keys()) if (!wanted.has(id)) this.calls.delete(id);
  }

  stop(): Promise<unknown> {
    return this.pending.done();
  }

  private keepFilled(id: string, group: ScaledGroup, seat: number, now: number): void {
    const last = this.calls.get(id);
    if (!last || last.unanswered > 0) return void this.calls.set(id, { nextAt: now + FIRST_TICK_MS, unanswered: 0 });
    if (now < last.nextAt || seat <= scheduledSeats(group)) return;
    this.calls.set(id, { nextAt: now + TIMING.tickMs, unanswered: 0 });
    this.pending.add(invokeSeat(this.services.ports, this.functions, group, seat));
  }

  private fill(id: string, group: ScaledGroup, seat: number, now: number): void {
    const { ports, membership } = this.services;
    const { nextAt = now, unanswered = 0 } = this.calls.get(id) ?? {};
    if (unanswered > 0 && now < nextAt) return;
    this.calls.set(id, {
      nextAt: now + backoff(unanswered + 1, CALL_AGAIN_MS, TIMING.tickMs),
      unanswered: unanswered + 1,
    });
    const isSilent = membership.canDetectDeaths(now) || undefined;
    this.pending.add(invokeSeat(ports, this.functions, group, seat, { isSilent }));
    // If this call is lost, the request makes the next tick wait for a dead shift's seat, and not pass it by.
    if (seat > 1 || group.endpoint === undefined) return;
    this.pending.add(
      storeWakeUp(ports, group.endpoint).catch((error) => warnSparingly(ports, 'store a request to wake', error)),
    );
  }
}
