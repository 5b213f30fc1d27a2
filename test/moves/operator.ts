// An operator who knows the truth, since they can see every state.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { idOf, runnerOf } from '../../lib/parking/chain';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { OPERATOR } from '../stories/kit';
import { HOMES } from './context';

/** A second copy of a tick is parked as misrouted, if the state has moved since its timer was set. */
const MAY_BE_COPY = /^(PossibleCopy|MisroutedTimer)/;

const nameIn = ({ message }) => JSON.parse(message.raw).name;

export class Operator {
  /** The names of what has been discarded on purpose, and not as a copy. */
  discarded = new Set();
  /** Those of them that were not applied, where the discard has said that none may have been. */
  ruledOut = new Set();
  context;
  world;

  constructor(context) {
    this.context = context;
    this.world = context.world;
  }

  get failed() {
    return this.world.inspect.parked().filter(({ status }) => status === 'failed');
  }

  /** Has parked payments run at this role's endpoint, and whatever else a former home has parked run at the present one. */
  async redirect(role = 'home') {
    const { context, world } = this;
    const destinations = {
      Pay: context.endpointOf(role),
      Remind: context.home,
      Other: context.home,
    };
    const redirects = Object.entries(destinations).flatMap(([type, to]) =>
      HOMES.filter((from) => from !== to).map((from) => ({ from, to, type })),
    );
    await world.run(changeRedirects(world.ports, () => redirects));
  }

  /** What may be a copy is discarded if it is one. Everything else is retried. */
  async decide() {
    await this.settleFormerHomes();
    const { context, world, failed } = this;
    for (const record of failed) {
      const isCopy = MAY_BE_COPY.test(record.error) && [...context.applied, ...this.discarded].includes(nameIn(record));
      await world.run((isCopy ? discard : retry)(world.ports, OPERATOR, { record: idOf(record) }));
    }
    // What waits for a node of a former home follows the redirects only once it is retried.
    if (failed.length === 0) await world.run(retry(world.ports, OPERATOR, {}));
  }

  /**
   * A record that has been discarded, or has run elsewhere, stays for a node that can read the user's own store, and a former home gets
   * no node again. A second discard takes it to the present home. Sends are given up only once the record's error advises that.
   */
  async settleFormerHomes() {
    const { context, world } = this;
    const isFormerHome = (endpoint) => HOMES.includes(endpoint) && endpoint !== context.home;
    for (const record of world.inspect.parked().filter((one) => one.isDiscarded && isFormerHome(runnerOf(one)))) {
      const dropSends = record.error.includes('--drop-sends');
      await world.run(discard(world.ports, OPERATOR, { record: idOf(record) }, { dropSends }));
    }
  }

  /** Discards what has failed, and with `isAll` what waits behind it too. */
  async discard(isAll) {
    const { context, world } = this;
    const names = (isAll ? world.inspect.parked() : this.failed).map(nameIn);
    const unapplied = names.filter((name) => !context.applied.includes(name));
    const summary = await world.run(discard(world.ports, OPERATOR, isAll ? {} : { status: 'failed' }));
    names.forEach((name) => this.discarded.add(name));
    if (summary.mayHaveApplied + summary.tooLate === 0) unapplied.forEach((name) => this.ruledOut.add(name));
  }
}
