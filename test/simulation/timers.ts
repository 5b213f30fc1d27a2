import { cancelTimers } from '../../lib/admin/timers';
import type { Client } from '../../lib/client/client';
import type { Command, Context } from '../../lib/node/options';
import { idOf } from '../../lib/parking/chain';
import type { Item } from '../../lib/platform/ports';
import { fromItem } from '../../lib/platform/store/items';
import { readSignal, type Signal } from '../../lib/protocol/entry';
import { PARKED, type Parked } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { dueAtOf, TIMER, type TimedCommand } from '../../lib/protocol/timers';
import { stateIn } from '../model/inspector';
import type { Call } from '../model/network';
import type { Process } from '../model/process';
import { Random } from '../model/random';
import { OWN_PARTITION, type Account, type Body } from './bank';
import type { Duty } from './ledger';
import { ACTOR } from './operator';
import type { Simulation } from './simulation';

/** Few, so that timers often replace and cancel each other. */
const NAMES = ['soon', 'late'];
const DELAYS_MS = [0, 100, 700, 2000, 5000];
/** A repeating timer's own handler cancels it at this tick. */
const LAST_TICK = 3;
/** In a still run, how long after it is due and stored a timer may be fired. A notice can wait in the inbox. */
const LATE_MS = 1000;
/** A receive may return only some of what waits, and a forwarder's notice that it misses waits out another pause. */
const MISSED_NOTICE_MS = 600;

/** What a command's handler does with timers. `body` is the body of the command that comes later. */
export type TimerOrder =
  | { readonly kind: 'cancel'; readonly name: string }
  | {
      readonly kind: 'schedule';
      readonly name: string;
      readonly ms: number;
      readonly repeats: boolean;
      readonly body: Body;
    }
  | { readonly kind: 'send'; readonly key: string; readonly ms: number; readonly body: Body };

/** By name, the timers that an account's handlers have set and not ended. It is kept in the state, as a check on the tokens. */
export type Wanted = Record<string, { tag: string; repeats: boolean; ticks: number }>;

/** One timer or delayed command, through all its ticks. It is named by its body's tag. */
interface Timer {
  /** One for each tick. */
  readonly duties: Duty[];
  /** When a commit replaced, cancelled or ended it. */
  endedAt?: number;
  isCancelledByOperator?: boolean;
}

const setterOf = (tag: string) => /^(.+)~$/.exec(tag)?.[1];

/** Has traffic set timers and delay commands, and checks that each runs when it should, and only then. */
export class Timers {
  private readonly random: Random;
  private readonly timers = new Map<string, Timer>();
  /** By key and slot. */
  private readonly slots = new Map<string, { duty: Duty; storedAt: number }>();
  private readonly claimed = new Set<Duty>();
  /** The ticks that an operator has been told will not run. */
  private readonly promisedCancelled = new Set<Duty>();
  /** The latest that each router's clock has shown as it read the index. */
  private readonly readAt = new WeakMap<Process, number>();
  private delayed = 0;

  constructor(private readonly sim: Simulation) {
    this.random = new Random(sim.seed + 0.5e9);
  }

  /** Whether the index is empty. A skewed clock can set a timer minutes ahead, so the leader's is then put forward. */
  hurry(): boolean {
    const { world, plan } = this.sim;
    const entries = world.table.scan(PARTITIONS.due);
    const leader = world.leader();
    if (leader && entries.length > 0 && plan.actions.includes('skew')) {
      const aheadMs = Math.min(...entries.map(({ sk }) => dueAtOf(sk))) - leader.ports.clock.wall();
      if (aheadMs > Math.max(...DELAYS_MS)) leader.skew(aheadMs);
    }
    return entries.length === 0;
  }

  /** What the handler of the command with this tag should do, if anything. */
  orderFor(tag: string): TimerOrder | undefined {
    const { random } = this;
    const { plan } = this.sim;
    if (!plan.timers || random.chance(0.3)) return undefined;
    const [name, ms, repeats] = [random.pick(NAMES), random.pick(DELAYS_MS), random.chance(0.3)];
    const body = { tag: `${tag}~` };
    if (plan.store === 'none' || random.chance(0.25)) return { kind: 'send', key: random.pick(plan.keys), ms, body };
    return random.chance(0.3) ? { kind: 'cancel', name } : { kind: 'schedule', name, ms, repeats, body };
  }

  /** A client delays a command, or an operator cancels a key's timers. */
  act(client: Client): void {
    const { random, sim } = this;
    const key = random.pick(sim.plan.keys);
    if (random.chance(0.3)) return this.cancelAllOf(key);
    const body = { tag: `d${++this.delayed}` };
    const sent = client.send('Add', key, body, { id: body.tag, afterMs: random.pick(DELAYS_MS) });
    sim.background(sent.then(() => sim.answers.sent({ id: body.tag, type: 'Add' })));
  }

  /** The part of each handler that has to do with timers. */
  handle({ body: { tag, timer: order }, timer: tick }: Command<Body>, ctx: Context<Account>, duty: Duty): void {
    if (this.promisedCancelled.has(duty)) this.sim.report('true answers', `${duty.name} runs, and was cancelled`);
    if (tick) this.ticked(tick.name, tag, ctx, duty);
    if (order?.kind === 'send') ctx.send('Credit', order.key, order.body, { afterMs: order.ms });
    if (order?.kind === 'cancel') cancel(ctx, order.name);
    if (order?.kind !== 'schedule') return;
    const { name, ms, repeats, body } = order;
    ctx.schedule(name, 'Add', body, repeats ? { everyMs: ms + 100 } : { afterMs: ms });
    (ctx.state!.timers ??= {})[name] = { tag: body.tag, repeats, ticks: 0 };
  }

  /** The entry queue has accepted a signal. Returns the duties that it is a copy of. */
  signalled(signal: Signal, key: string): Duty[] {
    if (signal.kind === 'timer' && signal.set) this.set(signal.set.command);
    if (signal.kind !== 'due') return [];
    const { world, plan, report } = this.sim;
    const { duty, storedAt } = this.slots.get(`${key} ${signal.slot}`)!;
    if (duty.sendings.size === 0) duty.acceptedAt = world.now;
    const lateMs = Math.min(world.ports.clock.wall() - dueAtOf(signal.slot), world.now - storedAt);
    const mostMs = LATE_MS + (plan.parallel && plan.weather.ragged > 0 ? MISSED_NOTICE_MS : 0);
    if (plan.mood === 'still' && lateMs > mostMs) report('progress', `${duty.name} is fired ${lateMs} ms late`);
    if (this.random.chance(0.1)) this.operate(2 * plan.latencyMs[1], () => this.cancelAllOf(key));
    return [duty];
  }

  /** A call is about to leave its process. */
  calling({ process, operation, target, input }: Call): void {
    if (target.startsWith(PARTITIONS.due) && operation === 'query')
      this.readAt.set(process, Math.max(this.readAt.get(process) ?? 0, process.ports.clock.wall()));
    if (operation !== 'send' || target !== this.sim.world.deployment.entryQueueUrl) return;
    for (const signal of (input as Parameters<typeof readSignal>[0][]).map(readSignal)) {
      const earlyMs = signal?.kind === 'due' ? dueAtOf(signal.slot) - this.readAt.get(process)! : 0;
      if (earlyMs > 0) this.sim.report('on time', `${process.name} fires a timer ${earlyMs} ms early by its own clock`);
    }
  }

  changed(before: Item | undefined, after: Item | undefined): void {
    if (!before && after?.pk === PARTITIONS.parked) return this.parked(fromItem(PARKED, after).value);
    if (after?.pk.startsWith(PARTITIONS.timer)) return this.stored(after);
    if (!after || !before || !after.pk.startsWith(this.statePartition)) return;
    const kept = wantedIn(after).map(({ tag }) => tag);
    for (const { tag } of wantedIn(before)) if (!kept.includes(tag)) this.timer(tag).endedAt ??= this.sim.world.now;
  }

  /** At rest, every timer that the handlers have asked for has been set and has run to its end. */
  checkAllEnded(): void {
    const { world, plan, ledger, report } = this.sim;
    for (const { body, applied, discarded, completions } of ledger.duties.values()) {
      const hasSent = body.timer?.kind === 'send' && !discarded && (plan.store === 'none' ? completions : applied);
      if (hasSent && !ledger.duties.has(`${body.tag}~`)) report('nothing is lost', `${body.tag}~ was never sent`);
    }
    for (const item of world.table.scan(this.statePartition)) {
      for (const { tag, repeats } of wantedIn(item)) {
        const { duties, isCancelledByOperator } = this.timer(tag);
        const isDiscarded = [...duties, ledger.duties.get(setterOf(tag)!)!].some(({ discarded }) => discarded);
        // A discard cannot send the outbox of a commit to a store of the user's own.
        const mayHaveEnded = isDiscarded && (plan.store === 'own' || !repeats);
        if (!mayHaveEnded && !isCancelledByOperator) report('nothing is lost', `the timer ${tag} has stopped`);
      }
      if (plan.store === 'built-in' && JSON.parse(item.data).timers)
        report('progress', `${item.pk} keeps the token of a timer that is gone`);
    }
  }

  private get statePartition(): string {
    return this.sim.plan.store === 'own' ? OWN_PARTITION : PARTITIONS.state;
  }

  private cancelAllOf(key: string): void {
    this.sim.trace(() => `OPERATOR cancels the timers of ${key}`);
    this.sim.background(cancelTimers(this.sim.world.ports, ACTOR, { key }));
  }

  private parked(record: Parked): void {
    if (record.message.tick && this.random.chance(0.4))
      this.operate(1000, () => this.sim.background(this.sim.answers.discard(record.group, { id: idOf(record) })));
  }

  /** Has an operator act just as something happens to a timer, which is when races are. */
  private operate(withinMs: number, act: () => void): void {
    const { sim } = this;
    if (!sim.healed) sim.world.time.after(this.random.next() * withinMs, () => sim.healed || act());
  }

  /** The body by which the ledger and the handlers know one tick, or a delayed command. Some fail until they are parked. */
  private bodyOf({ id, raw, tick }: TimedCommand): Body {
    const { plan, healed } = this.sim;
    const { tag }: Body = JSON.parse(raw);
    const fails = plan.mood === 'rough' && !healed && this.random.chance(0.15);
    return { tag: tick ? `${tag} ${id.slice(0, 6)}` : tag, flaky: fails ? 2 : undefined };
  }

  private timer(tag: string): Timer {
    if (!this.timers.has(tag)) this.timers.set(tag, { duties: [] });
    return this.timers.get(tag)!;
  }

  private set(command: TimedCommand): void {
    const { ledger, coverage, report } = this.sim;
    if (ledger.hasAccepted(command)) return;
    const { key, tick } = command;
    const body: Body = JSON.parse(command.raw);
    const setter = ledger.duties.get(setterOf(body.tag) ?? '');
    if (setter && !ledger.hasSucceeded(setter))
      report('exact state', `${body.tag} was set by a call that did not commit`);
    coverage.count(tick ? `ticks ${tick.instead ? `to ${tick.instead}` : 'set'}` : 'delayed commands');
    const timer = this.timer(body.tag);
    const isUnwanted = () => {
      const state = this.sim.world.table.get({ pk: this.statePartition + key, sk: 'account' });
      return !wantedIn(state).some(({ tag }) => tag === body.tag);
    };
    const duty: Duty = ledger.openTimed(
      command,
      this.bodyOf(command),
      () => !!(timer.isCancelledByOperator || (tick && (tick.instead || duty.discarded || isUnwanted()))),
    );
    timer.duties.push(duty);
  }

  private stored(item: Item): void {
    const { world, ledger, coverage } = this.sim;
    const { command, status } = TIMER.decode(item.data);
    const duty = ledger.dutyOf(command);
    const slot = `${command.key} ${item.sk}`;
    if (!this.slots.has(slot)) this.slots.set(slot, { duty, storedAt: world.now });
    if (status === 'firing') this.claimed.add(duty);
    if (status !== 'cancelling' && status !== 'cancelled') return;
    coverage.count('timers cancelled by an operator');
    this.timer(duty.name.split(' ')[0]!).isCancelledByOperator = true;
    // A delayed command that is sent twice is two timers, and one that is set again after it has fired is a new one.
    if (command.tick && !this.claimed.has(duty)) this.promisedCancelled.add(duty);
  }

  private ticked(name: string, tag: string, ctx: Context<Account>, duty: Duty): void {
    const { coverage, report } = this.sim;
    const wanted = ctx.state!.timers?.[name];
    const base = tag.split(' ')[0]!;
    if (wanted?.tag !== base)
      return report('exact state', `${tag} runs, and its timer is ${wanted ? 'replaced' : 'gone'}`);
    // A node reads the state after it has received the tick, so it must know of what was committed before.
    if ((this.timer(base).endedAt ?? Infinity) < duty.acceptedAt)
      report('exact state', `${tag} runs, and its timer had ended before it was fired`);
    coverage.count('repeated ticks', wanted.ticks > 0);
    if (!wanted.repeats) delete ctx.state!.timers![name];
    else if (++wanted.ticks === LAST_TICK) cancel(ctx, name);
  }
}

function cancel(ctx: Context<Account>, name: string): void {
  ctx.cancel(name);
  delete ctx.state!.timers?.[name];
}

const wantedIn = (item: Item | undefined) => Object.values((stateIn(item) as Account | undefined)?.timers ?? {});
