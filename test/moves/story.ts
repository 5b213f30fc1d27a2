// Plays a plan on the model.
import { enqueue, HOUR_MS, MINUTE_MS, skip } from '../faults/kit';
import { isDelete, isSend, start } from '../faults/small-contexts';
import { withOperator } from '../state/kit';
import { range } from '../stories/kit';
import { configFor, Context, HOMES, KEY } from './context';
import { Operator } from './operator';

/** The call that a crashing node never gets to make. */
const CALLS = {
  commit: ({ operation, target }) => operation === 'put' && target.startsWith('state'),
  send: isSend,
  acknowledge: isDelete,
  unpark: ({ service, operation }) => service !== 'SQS' && operation.includes('delete'),
};

/** A little less than the window of ids. */
const REPEATS_WITHIN_MS = 23 * HOUR_MS;
/** Longer than any reminder's delay. */
const QUIET_MS = 25_000;
/** By then the leader has parked the commands in a former home's lane. A wake can stay there, so the queues may never be empty. */
const DRAINED_MS = 2 * MINUTE_MS;

export async function play(plan) {
  const world = withOperator(await start([], configFor(HOMES[0]), { routers: 1, recordCalls: false }));
  const story = new Story(new Context(world, plan));
  await story.restart();
  await world.untilPlaced();
  for (const step of plan.steps) {
    await story[step.kind](step);
    await world.advance(step.thenMs);
  }
  await story.finish();
  return story;
}

class Story {
  payments = [];
  /** How many nodes have crashed with a call on its way. */
  interrupted = 0;
  moves = 0;
  world;
  context;
  operator;

  constructor(context) {
    this.world = context.world;
    this.context = context;
    this.operator = new Operator(context);
  }

  send({ payment }) {
    const named = { ...payment, name: `payment-${this.payments.length}`, sentAt: this.world.now };
    this.payments.push(named);
    this.submit(named);
  }

  submit({ via, name, remindMs }) {
    enqueue(this.world, via === 'client' ? 'Pay' : 'Order', KEY, { name, remindMs }, name);
  }

  /** The sender repeats all that it safely may, once SQS has forgotten the ids. A repeat of what was discarded would be a new command. */
  async repeat() {
    await skip(this.world, 6 * MINUTE_MS);
    for (const payment of this.payments) {
      if (this.world.now - payment.sentAt > REPEATS_WITHIN_MS || this.operator.discarded.has(payment.name)) continue;
      payment.isRepeated = true;
      this.submit(payment);
    }
  }

  async fail({ payment }) {
    this.context.isBroken = true;
    this.send({ payment });
    await this.world.advance(1500);
    this.context.isBroken = false;
  }

  /** A node dies while it runs a payment, or the retry of one. It stays away until a later step starts another. */
  async crash({ victim, before, payment, fails }) {
    const { world, context } = this;
    await context.start([victim]);
    await world.untilPlaced();
    const isRetry = victim === 'spare' || (victim === 'home' && (fails || before === 'unpark'));
    if (isRetry) await this.fail({ payment });
    const held = world.hold({ process: context.nodes[victim], where: CALLS[before] });
    if (isRetry) await this.retry({ at: victim });
    else this.send({ payment: victim === 'sender' ? { ...payment, via: 'handler' } : payment });
    await world.advance(900);
    context.nodes[victim].crash();
    if (held.calls.length > 0) this.interrupted++;
  }

  restart() {
    return this.context.start();
  }

  async retry({ at = 'home' }) {
    await this.operator.redirect(at);
    await this.operator.decide();
  }

  async redirect({ to, payment }) {
    await this.fail({ payment });
    await this.retry({ at: to });
  }

  async discard({ isAll, payment }) {
    if (payment) await this.fail({ payment });
    await this.operator.discard(isAll);
  }

  /** Another endpoint becomes the home, with the same aggregate. */
  async reroute({ to }) {
    const { context } = this;
    if (to === context.home) return;
    const old = context.nodes.home;
    context.home = to;
    context.nodes.home = undefined;
    await context.start(['home']);
    await this.deploy();
    await old.stop();
    await this.operator.redirect();
  }

  /** The steps of "Moving state to another aggregate" in docs/state.md. What the old endpoint still has is redirected. */
  async move({ to = this.context.home, store }) {
    const { world, context } = this;
    const isRerouted = to !== context.home;
    if (isRerouted) {
      await world.ask({ kind: 'pause', endpoint: to });
      context.home = to;
      await this.deploy();
    }
    await context.nodes.home.stop();
    await world.advance(6000);
    const rows = await context.stores.home.exportRows();
    context.replaceStore('home', store, `home-${++this.moves}`);
    await context.stores.home.importRows(rows);
    await context.start(['home']);
    if (isRerouted) await world.ask({ kind: 'resume', endpoint: to });
    await this.operator.redirect();
  }

  async deploy() {
    await this.world.deploy(configFor(this.context.home));
    await this.world.advance(8000);
  }

  /** Pushes the ids so far out of the bookkeeping, and into pages. */
  async crowd() {
    range(60).forEach(() => enqueue(this.world, 'Other', KEY));
    await this.world.advance(3000);
  }

  idle() {
    return skip(this.world, 13 * HOUR_MS);
  }

  /** Every node comes back, everything is repeated once more, and the operator decides until nothing is parked. */
  async finish() {
    const { world } = this;
    await this.restart();
    await this.repeat();
    const deadline = world.now + 10 * MINUTE_MS;
    let [busyAt, parkedAt] = [world.now, world.now];
    while (world.now < Math.min(busyAt + QUIET_MS, parkedAt + DRAINED_MS, deadline)) {
      if (!world.inspect.isIdle) busyAt = world.now;
      if (world.inspect.parked().length > 0) {
        await this.retry({});
        busyAt = parkedAt = world.now;
      }
      await world.advance(2000);
    }
  }
}
