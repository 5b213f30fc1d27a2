// Plays a plan on the model. Each credit names the handler that has sent it, so the shop shows which were doubled or lost.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { idOf } from '../../lib/parking/chain';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore, skip } from '../faults/kit';
import { discardAll, failIfBroken } from '../faults/payers';
import { OPERATOR, range } from '../stories/kit';
import { ENDPOINTS, EVENTS } from './plan';

const DELAY_MS = 7 * MINUTE_MS;
export const GATEWAY_CREDIT = 'gateway';

const childrenOf = ({ handlers }, at, edge) =>
  range(handlers.length).filter((child) => handlers[child].parent === at && handlers[child].edge === edge);

/** Each handler has a twin endpoint that it can move to. The shop can subscribe too, or be forwarded to, and ignores what it gets. */
function configOf({ plan, places, hasGateway, hasBystander }) {
  const subscribersOf = (at) => childrenOf(plan, at, 'publish').flatMap((child) => places[child]);
  const publishers = range(places.length).filter((at) => subscribersOf(at).length > 0);
  const names = [...ENDPOINTS.flatMap((name) => [name, twinOf(name)]), 'gateway', 'shop'];
  const entry = hasGateway ? 'gateway' : [places[0]].flat()[0];
  return {
    name: 'trees',
    endpoints: Object.fromEntries(names.map((name) => [name, { lanes: 1 }])),
    routes: [
      ...places.map((to, at) => ({ type: `T${at}`, to: at === 0 ? entry : [to].flat()[0] })),
      ...['Credit', 'Other'].map((type) => ({ type, to: 'shop' })),
    ],
    subscriptions: Object.fromEntries([
      ...publishers.map((at) => [`E${at}`, [...(hasBystander ? ['shop'] : []), ...subscribersOf(at)]]),
      ...EVENTS.map((type) => [type, [entry]]),
    ]),
  };
}

const twinOf = (name) => (name.endsWith('2') ? name.slice(0, -1) : `${name}2`);

function passOn({ key, body }, ctx, { plan, places, hasBystander }, at) {
  const forwarded = childrenOf(plan, at, 'forward').map((child) => places[child]);
  if (forwarded.length > 0) [...forwarded, ...(hasBystander ? ['shop'] : [])].forEach(ctx.forward);
  for (const child of childrenOf(plan, at, 'send')) ctx.send(`T${child}`, key, body);
  for (const child of childrenOf(plan, at, 'delay')) ctx.send(`T${child}`, key, body, { afterMs: DELAY_MS });
  if (childrenOf(plan, at, 'publish').length > 0) ctx.publish(`E${at}`, body);
}

const TYPES = [...EVENTS, ...ENDPOINTS.flatMap((_, at) => [`T${at}`, `E${at}`])];
const forEveryType = (handler) => Object.fromEntries(TYPES.map((type) => [type, handler]));

/** The command's credits go to the key `shop`. Those of an event go to the key that its body names. */
const accountOf = ({ body }) => body.account ?? 'shop';

const SHOP = {
  endpoint: 'shop',
  aggregate: { name: 'shop' },
  handlers: {
    ...forEveryType(() => {}),
    Credit: ({ body }, ctx) => (ctx.state = [...(ctx.state ?? []), body]),
    Other() {},
  },
};

export class Story {
  mode = { is: 'broken' };
  /** Whether a handler fails the events whose bodies say that they are held there. */
  holdsEvents = true;
  hasGateway = false;
  hasBystander = false;
  /** The endpoint of each handler. */
  places = [...ENDPOINTS];
  /** How many nodes have crashed with a call on its way. */
  interrupted = 0;
  /** How many commands have been discarded. */
  discarded = 0;
  /** Each aggregate that any handler has had, with a function that says how often it has counted the command. */
  aggregates = [];
  /** For each handler, its node, and that node's options. */
  running = [];
  plan;
  world;

  constructor(plan) {
    this.plan = plan;
  }

  async play() {
    const { plan } = this;
    const specs = plan.handlers.map(({ store }, at) => this.specOf(at, this.newAggregate(store, at)));
    const pass = (command, ctx) => {
      if (plan.gatewayCredits) ctx.send('Credit', accountOf(command), GATEWAY_CREDIT);
      ctx.forward(this.places[0]);
    };
    const gateway = {
      endpoint: 'gateway',
      aggregate: this.newAggregate(plan.gatewayStore),
      handlers: forEveryType(pass),
    };
    const world = (this.world = await defaultWorld([...specs, gateway, SHOP], { config: configOf(this), routers: 1 }));
    this.running = specs.map((spec, at) => ({ spec, node: world.nodes[at] }));
    for (const copy of plan.copies) {
      if (copy === plan.copies.at(-1)) await this.repair();
      await this.send(copy);
      await this.settleDoubts();
      if (copy.discards) this.discarded += (await discardAll(world)).discarded;
      if (copy.isCrowded) await this.crowd();
      if (copy.deploy) await this.deploy(copy.deploy, true);
      await skip(world, copy.waitMs);
    }
    // The leader parks what waits for a dead node during a deploy.
    await this.repair();
  }

  newAggregate(kind, at?) {
    if (kind === 'none') return undefined;
    const [name, { stored, aggregate }] = [`n${this.aggregates.length}`, ownStore()];
    const count = () => (kind === 'own' ? stored.get('k')?.state : this.world.inspect.state(name, 'k')) ?? 0;
    this.aggregates.push({ at, kind, count });
    return { name, ...(kind === 'own' && aggregate) };
  }

  specOf(at, aggregate) {
    const { handlers, brokenAt } = this.plan;
    const handler = (command, ctx) => {
      if (at === brokenAt) failIfBroken(this.mode);
      const { failsAt, isHeldAt } = command.body;
      if (at === failsAt || (at === isHeldAt && this.holdsEvents)) throw new Error('this event fails here');
      if (aggregate) Count(command, ctx);
      for (const number of range(handlers[at].credits)) ctx.send('Credit', accountOf(command), `${at}.${number}`);
      passOn(command, ctx, this, at);
    };
    return { endpoint: this.places[at], aggregate, handlers: forEveryType(handler), retry: { attempts: 1 } };
  }

  /** A node that crashes is away for longer than SQS drops repeats, and may come back with another aggregate. */
  async send({ crash, isDelayed }) {
    const { world } = this;
    const victim = crash && this.running[crash.at];
    const held =
      victim &&
      world.hold({
        process: victim.node,
        service: 'SQS',
        where: ({ operation }) => operation.toLowerCase().includes(crash.before),
      });
    await world.send('T0', 'k', {}, { id: 'x', afterMs: isDelayed ? DELAY_MS : undefined });
    await this.settle(() => held?.calls.length > 0 && victim.node.crash());
    if (!victim) return;
    victim.node.crash();
    if (held.calls.length > 0) this.interrupted++;
    if (crash.deploy) await this.deploy(crash.deploy);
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
    const spec = store ? this.specOf(at, this.newAggregate(store, at)) : this.running[at].spec;
    this.running[at] = { spec, node: await this.world.startNode(spec) };
    await this.world.untilPlaced();
  }

  /** A handler that moves leaves its old node running, for what is parked there or forwarded again. */
  async deploy({ kind, at, store, togglesBystander, overlaps }, isIdle = false) {
    if (kind === 'aggregate') {
      await this.running[at].node.stop();
      return this.restart(at, store);
    }
    if (kind === 'gateway') this.hasGateway = !this.hasGateway;
    if (togglesBystander) this.hasBystander = !this.hasBystander;
    if (kind === 'move' && this.places[at] === ENDPOINTS[at] && this.running[at].node.alive) {
      this.places[at] = twinOf(this.places[at]);
      this.running[at].spec = { ...this.running[at].spec, endpoint: this.places[at] };
      await this.restart(at, store);
      // An event that comes while both subscribe is rightly applied by both, so that is only while nothing is on its way.
      if (overlaps && isIdle)
        await this.publish({ ...this, places: this.places.with(at, [ENDPOINTS[at], this.places[at]]) });
    }
    await this.publish(this);
  }

  async publish(layout) {
    await this.world.deploy(configOf(layout));
    await this.world.advance(8000);
  }

  /** Pushes the credits' ids out of the shop's latest. */
  async crowd() {
    range(200).forEach(() => enqueue(this.world, 'Other', 'shop'));
    await this.world.advance(3000);
  }

  async repair() {
    this.mode.is = 'fixed';
    await this.settleDoubts();
    await this.world.run(retry(this.world.ports, OPERATOR, {}));
    await this.settle();
    await this.settleDoubts();
  }

  /**
   * An operator does as the error says: a credit that the shop has had is discarded, and any other is retried. So is what has
   * come to the successor of another aggregate. Nothing else may be in doubt.
   */
  async settleDoubts() {
    const { world, plan } = this;
    const isDoubt = ({ error = '', message }) =>
      error.startsWith('PossibleCopy') &&
      (message.type === 'Credit' ? plan.gatewayCredits : /a store of your own|a command with its id/.test(error));
    for (let record; (record = world.inspect.parked().find(isDoubt));) {
      const isApplied = world.inspect.state('shop', record.message.key)?.includes(JSON.parse(record.message.raw));
      await world.run((isApplied ? discard : retry)(world.ports, OPERATOR, { record: idOf(record) }));
      await this.settle();
    }
  }
}
