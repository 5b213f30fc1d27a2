// Plays a plan on the model. Each credit names the handler that has sent it, so the shop shows which were doubled or lost.
import { retry } from '../../lib/admin/retry';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore, skip } from '../faults/kit';
import { discardAll, failIfBroken } from '../faults/payers';
import { OPERATOR, range } from '../stories/kit';
import { ENDPOINTS } from './plan';

const DELAY_MS = 7 * MINUTE_MS;
const SHOP = {
  endpoint: 'shop',
  aggregate: { name: 'shop' },
  handlers: { Credit: ({ body }, ctx) => (ctx.state = [...(ctx.state ?? []), body]), Other() {} },
};

const configOf = (hasGateway) => ({
  name: 'trees',
  endpoints: Object.fromEntries([...ENDPOINTS, 'gateway', 'shop'].map((name) => [name, { lanes: 1 }])),
  routes: [
    ...ENDPOINTS.map((to, at) => ({ type: `T${at}`, to: at === 0 && hasGateway ? 'gateway' : to })),
    { type: '*', to: 'shop' },
  ],
  subscriptions: Object.fromEntries(ENDPOINTS.map((to, at) => [`E${at}`, [to]])),
});

const PASS_ON = {
  forward: (ctx, to) => ctx.forward(ENDPOINTS[to]),
  send: (ctx, to) => ctx.send(`T${to}`, 'k'),
  publish: (ctx, to) => ctx.publish(`E${to}`),
  delay: (ctx, to) => ctx.send(`T${to}`, 'k', {}, { afterMs: DELAY_MS }),
};

const forEveryType = (handler) =>
  Object.fromEntries(ENDPOINTS.flatMap((_, at) => [`T${at}`, `E${at}`].map((type) => [type, handler])));

export class Story {
  mode = { is: 'broken' };
  hasGateway = false;
  /** How many commands have been discarded. */
  discarded = 0;
  /** For each aggregate that any handler has had, a function that says how often it has counted the command. */
  counts = [];
  /** For each handler, its node, and that node's options. */
  running = [];
  plan;
  world;

  constructor(plan) {
    this.plan = plan;
  }

  async play() {
    const { plan } = this;
    const specs = plan.handlers.map(({ store }, at) => this.specOf(at, this.newAggregate(store)));
    const handlers = { T0: (_command, ctx) => ctx.forward('a') };
    const gateway = { endpoint: 'gateway', aggregate: this.newAggregate(plan.gatewayStore), handlers };
    const world = (this.world = await defaultWorld([...specs, gateway, SHOP], { config: configOf(false), routers: 1 }));
    this.running = specs.map((spec, at) => ({ spec, node: world.nodes[at] }));
    for (const copy of plan.copies) {
      if (copy === plan.copies.at(-1)) await this.repair();
      await this.send(copy);
      if (copy.discards) this.discarded += (await discardAll(world)).discarded;
      if (copy.isCrowded) await this.crowd();
      if (copy.deploy) await this.deploy(copy.deploy);
      await skip(world, copy.waitMs);
    }
    await this.settle();
  }

  newAggregate(kind) {
    if (kind === 'none') return undefined;
    const [name, { stored, aggregate }] = [`n${this.counts.length}`, ownStore()];
    this.counts.push(() => (kind === 'own' ? stored.get('k')?.state : this.world.inspect.state(name, 'k')) ?? 0);
    return { name, ...(kind === 'own' && aggregate) };
  }

  specOf(at, aggregate) {
    const { handlers, brokenAt } = this.plan;
    const handler = (command, ctx) => {
      if (at === brokenAt) failIfBroken(this.mode);
      if (aggregate) Count(command, ctx);
      for (const number of range(handlers[at].credits)) ctx.send('Credit', 'shop', `${at}.${number}`);
      handlers.forEach(({ parent, edge }, child) => parent === at && PASS_ON[edge](ctx, child));
    };
    return { endpoint: ENDPOINTS[at], aggregate, handlers: forEveryType(handler), retry: { attempts: 1 } };
  }

  /** A node that crashes is away for longer than SQS drops repeats, and may come back with another aggregate. */
  async send({ crash, isDelayed }) {
    const { world } = this;
    const victim = crash && this.running[crash.at];
    const held =
      victim &&
      world.hold({
        process: victim.node,
        service: 'sqs',
        where: ({ operation }) => operation.toLowerCase().includes(crash.before),
      });
    await world.send('T0', 'k', {}, { id: 'x', afterMs: isDelayed ? DELAY_MS : undefined });
    await this.settle(() => held?.calls.length > 0 && victim.node.crash());
    if (!victim) return;
    victim.node.crash();
    await skip(world, 6 * MINUTE_MS);
    // Only its own nodes can read a store of the user's own, so one is replaced only after they have stopped gracefully.
    await this.restart(crash.at, victim.spec.aggregate?.load ? undefined : crash.store);
    await this.settle();
  }

  /** Lets every delay on the way pass. `onStep` is called whenever the handlers have had time to run. */
  async settle(onStep = () => {}) {
    const delays = this.plan.handlers.filter(({ edge }) => edge === 'delay').length;
    for (let left = delays + Number(this.plan.copies.some(({ isDelayed }) => isDelayed)); ; left--) {
      await this.world.advance(2000);
      onStep();
      await this.world.advance(8000);
      if (left === 0) return;
      await skip(this.world, DELAY_MS + MINUTE_MS);
    }
  }

  async restart(at, store) {
    const spec = store ? this.specOf(at, this.newAggregate(store)) : this.running[at].spec;
    this.running[at] = { spec, node: await this.world.startNode(spec) };
    await this.world.untilPlaced();
  }

  async deploy({ at, store, togglesGateway }) {
    if (togglesGateway) return this.world.deploy(configOf((this.hasGateway = !this.hasGateway)));
    await this.running[at].node.stop();
    await this.restart(at, store);
  }

  /** Pushes the credits' ids out of the shop's latest. */
  async crowd() {
    range(200).forEach(() => enqueue(this.world, 'Other', 'shop'));
    await this.world.advance(3000);
  }

  async repair() {
    this.mode.is = 'fixed';
    await this.world.run(retry(this.world.ports, OPERATOR, {}));
    await this.settle();
  }
}
