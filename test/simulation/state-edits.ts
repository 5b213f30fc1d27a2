import { eraseKeys } from '../../lib/admin/erase';
import { getState, setState } from '../../lib/admin/state';
import type { Command, Context } from '../../lib/node/options';
import type { Item } from '../../lib/platform/ports';
import { nameOf } from '../../lib/protocol/heartbeat';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { isRefused } from '../../lib/protocol/refusal';
import { enqueue } from '../faults/kit';
import { stateIn } from '../model/inspector';
import type { Process } from '../model/process';
import { causeOf, type Account } from './bank';
import type { Duty } from './ledger';
import { ACTOR } from './operator';
import { COMMANDS } from './plan';
import type { Simulation } from './simulation';

const AGGREGATE = 'account';
const REPEAT_AFTER_MS = 2500;

/** Has an operator set and erase state, and checks that no node hides or undoes either. */
export class StateEdits {
  /** By key, each `set` that has returned: when, and the count that it left in the account. */
  private readonly sets = new Map<string, { at: number; count: number }[]>();
  /** Parked commands that an erasure has taken. */
  private readonly gone = new Set<Duty>();
  private operators = 0;

  constructor(private readonly sim: Simulation) {}

  act(): void {
    const { plan, random, world, ledger } = this.sim;
    const erases = plan.edits === 'erase' && random.chance(0.4);
    const key = (erases && random.pick(world.inspect.parked())?.group) || random.pick(plan.keys);
    if (!ledger.erasing.has(key)) this.sim.background(erases ? this.erase(key) : this.set(key));
  }

  /** A handler is given an account. A node that has lost its lanes is told nothing, and cannot commit. */
  called(process: Process, { key, sentAt }: Command, ctx: Context<Account>): void {
    const { world, ledger, report } = this.sim;
    const last = this.sets.get(key)?.findLast(({ at }) => at < sentAt);
    if (!last || ledger.erasedKeys.has(key) || (ctx.state?.sets ?? 0) >= last.count) return;
    if (world.inspect.table!.lanes.some(({ owner }) => owner && nameOf(owner) === process.name))
      report('exact state', `${process.name} hides set ${last.count} of ${key} from a command that was sent after it`);
  }

  changed(before: Item | undefined, after: Item | undefined): void {
    if (!after?.pk.startsWith(PARTITIONS.state) || after.sk !== AGGREGATE) return;
    const { ledger, report } = this.sim;
    const key = after.pk.slice(PARTITIONS.state.length);
    const [old, account]: (Account | undefined)[] = [stateIn(before), stateIn(after)];
    if (!account) return;
    if ((account.sets ?? 0) < (old?.sets ?? 0)) report('exact state', `set ${old!.sets} of ${key} is undone`);
    const back = this.dutiesIn(old, account).find((duty) => this.gone.has(duty));
    if (back && !ledger.erasing.has(key)) report('erasure', `${back.name} was parked and erased, and is applied`);
  }

  /** The commands that have been applied between two states of an account. */
  private dutiesIn(from: Account | undefined, to: Account | undefined): Duty[] {
    const { journal, duties } = this.sim.ledger;
    return (journal.between(from?.entry ?? 0, to?.entry ?? 0) ?? []).map(({ tag }) => duties.get(tag)!);
  }

  /** An operator whose connection is sometimes slow, which is when races are. */
  private connect(): Process {
    const { world, random } = this.sim;
    const process = world.spawn(`editor-${++this.operators}`, { sheltered: true });
    const where = (call) => call.process === process && call.operation === 'put' && random.chance(0.4);
    world.intercept({ where }, { delayMs: random.between(0, 1000) }, 2);
    return process;
  }

  private async set(key: string): Promise<void> {
    const { world, coverage } = this.sim;
    const { ports } = this.connect();
    const found = await getState(ports, AGGREGATE, key);
    if (!found) return;
    const account: Account = JSON.parse(found.state);
    const count = (account.sets ?? 0) + 1;
    this.sim.trace(() => `OPERATOR makes set ${count} of ${key}`);
    const change = { ...found, state: JSON.stringify({ ...account, sets: count }), ifRevision: found.revision };
    const outcome = await setState(ports, ACTOR, AGGREGATE, change);
    coverage.count(isRefused(outcome) ? 'sets refused' : 'states set');
    if (!isRefused(outcome))
      this.sets.set(key, [...(this.sets.get(key) ?? []), { at: world.ports.clock.wall(), count }]);
  }

  private async erase(key: string): Promise<void> {
    const { world, random, ledger, coverage, report } = this.sim;
    this.sim.trace(() => `OPERATOR erases ${key}`);
    const stored = (): Account | undefined => world.inspect.state(AGGREGATE, key);
    const applied = new Set(this.dutiesIn(undefined, stored()));
    // An erasure can only remember a parked command in an aggregate that it knows of.
    const parked = stored() ? world.inspect.parked(key).map((record) => ledger.dutyIn(record)) : [];
    ledger.beginErasure(key);
    const taken = new Map();
    const start = () => {
      const process = this.connect();
      ledger.discards.set(process, taken);
      return { process, done: eraseKeys(process.ports, ACTOR, [key]) };
    };
    if (random.chance(0.4)) {
      const { process, done } = start();
      done.catch(this.sim.tolerate);
      await this.sleep(random.next() ** 2 * 4000);
      process.crash();
      coverage.count('erasures repeated');
    }
    const summary = await start().done;
    ledger.erasing.delete(key);

    this.sim.trace(() => `${key} is erased: ${JSON.stringify({ ...summary, outOfReach: undefined })}`);
    coverage.count('states erased', summary.states);
    coverage.count('held keys erased', summary.parked);
    const discarded = new Set([...taken.values()].map((record) => ledger.dutyIn(record)));
    for (const duty of parked) if (discarded.has(duty)) this.gone.add(duty);
    const left = this.dutiesIn(undefined, stored()).find((duty) => applied.has(duty));
    if (left) report('erasure', `${left.name} is still in the state of ${key}, which is erased`);
    const ids = new Set([...applied].map((duty) => duty?.id));
    const letter =
      summary.queuedAt.length === 0 && world.inspect.letters().find((one) => one.key === key && ids.has(one.id));
    if (letter) report('erasure', `the result of ${letter.id} is still in a mailbox, and ${key} is erased`);

    // A sender repeats its commands, in some plans after SQS has forgotten them.
    await this.sleep(REPEAT_AFTER_MS);
    for (const { type, id, body } of parked.filter((duty) => this.gone.has(duty) && !causeOf(duty.body.tag)))
      if (COMMANDS.includes(type)) enqueue(world, type, key, body, id);
  }

  private sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.sim.world.time.after(ms, resolve));
  }
}
