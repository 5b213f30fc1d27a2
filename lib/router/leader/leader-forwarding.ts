import type { LeaderTerm } from '../../cluster/leader-term';
import { Pending } from '../../platform/async/pending';
import type { RoutingTable } from '../../protocol/routing-table';
import type { Firer } from '../../timers/firer';
import { TimerNotices } from '../../timers/notices';
import { Intake } from '../forwarding/intake';
import { Waker } from '../forwarding/waker';
import type { Scaler } from './scaler';
import type { RouterServices } from './services';

/** Runs the leader's intake of the entry queue while the leader forwards. */
export class LeaderForwarding {
  private mode: { readonly state: 'off' } | { readonly state: 'on'; readonly intake: Intake } = { state: 'off' };
  private readonly ending = new Pending();

  constructor(
    private readonly services: RouterServices,
    private readonly term: LeaderTerm,
    private readonly firer: Firer,
    private readonly scaler: Scaler,
  ) {}

  follow(table: RoutingTable): void {
    if (!this.scaler.leaderForwards(table)) {
      this.scaler.entry.countForwarded(0, Infinity);
      if (this.mode.state === 'on') this.ending.add(this.stop().then(({ ended }) => ended));
      return;
    }
    const intake = this.mode.state === 'on' ? this.mode.intake : this.start(table);
    intake.poll();
    this.services.reporter.forwarded += intake.forwarder.forwarded;
    this.scaler.entry.countForwarded(intake.forwarder.forwarded, intake.takeShortestWaitMs());
    intake.forwarder.forwarded = 0;
  }

  /** Resolves once what was being forwarded is finished. `ended` resolves once the last polls have returned too. */
  async stop(): Promise<{ ended: Promise<unknown> }> {
    const { mode } = this;
    const earlier = this.ending.done();
    this.mode = { state: 'off' };
    const stopped = mode.state === 'on' ? await mode.intake.stop() : undefined;
    return { ended: Promise.all([earlier, stopped?.ended]) };
  }

  private start(first: RoutingTable): Intake {
    const { term, services } = this;
    const { ports, name, keeper, functions } = services;
    const table = async () => (term.knowsGeneration ? keeper.table : await keeper.refresh()) ?? first;
    const waker = new Waker(ports, { functions, onStored: () => this.scaler.wakeUps.readNow() });
    const notices = new TimerNotices(ports, (dueAt) => this.firer.expect(dueAt));
    const { entryQueueUrl } = first.deployment;
    const intake = new Intake(ports, name, entryQueueUrl, { table, confirm: table }, waker, () => term.leads, notices);
    this.mode = { state: 'on', intake };
    return intake;
  }
}
