import { CONTEXTS, outcomesOfEvent, outcomesOfOrder } from './contexts';

/** SQS cannot carry the last two as they are. */
const KEYS = ['busy', 'k1', 'k2', 'with space', 'ключ'];

/** What callers, outside publishers and AWS's services send. */
export class Traffic {
  /** How many calls of a client have yet to succeed. */
  underWay = 0;
  private readonly repeats = [];
  private serial = 0;

  constructor(
    private readonly sim,
    private readonly clients,
  ) {}

  step() {
    const { random } = this.sim;
    if (this.repeats.length > 0 && random.chance(0.25)) return this.repeatOne();
    const kind = random.pick(['order', 'order', 'event', 'event', 'outside', 'source', 'source']);
    // Under one id, the same goes to several contexts: as different messages, of which none may pass for a copy.
    const contexts = CONTEXTS.filter(() => random.chance(0.6));
    const isBurst = random.chance(0.12);
    const key = isBurst ? 'busy' : random.pick(KEYS);
    for (let left = isBurst ? random.int(8, 20) : 1; left > 0; left--) {
      const id = `id-${++this.serial}`;
      if (kind === 'source') this.repeats.push(this.sim.sources.deliver(key, this.bodyFor(`source ${id}`, isBurst)));
      else for (const context of contexts) this[kind](context, key, id, this.bodyFor(`${context} ${id}`, isBurst));
    }
  }

  repeatOne() {
    this.sim.random.pick(this.repeats)?.();
    this.sim.meet('repeats');
  }

  private bodyFor(name, isBurst) {
    const { random } = this.sim;
    const fate = random.chance(0.1) && !isBurst ? random.pick(['flaky', 'flaky', 'broken']) : undefined;
    return { name, fate, hasTimers: !isBurst && random.chance(0.4) };
  }

  private order(context, key, id, body) {
    this.sim.ledger.expect(key, outcomesOfOrder(context, body, this.sim.hasAggregate[context]));
    this.call(body.name, () => this.clients[context].send('Order', key, body, { id }), context);
  }

  /** Nobody subscribes to the second event. */
  private event(context, key, id, body) {
    const type = key === 'busy' ? 'Viewed' : 'Ordered';
    this.sim.ledger.expect(key, outcomesOfEvent(body.name, type));
    this.call(body.name, () => this.clients[context].publish(type, key, body, { id }), context);
    if (this.sim.random.chance(0.3))
      this.call(body.name, () => this.clients[context].publish('Unheard', key, body), context);
  }

  /** A plain SNS client. Only the topic tells that this is an event, and its id must be its own among all topics. */
  private outside(context, key, id, body) {
    const { worlds, spans, ledger, random } = this.sim;
    const [world, type, group] = [worlds[context], random.pick(['Ordered', 'Unheard']), key.replace(/\W/g, 'x')];
    if (type === 'Ordered') ledger.expect(group, outcomesOfEvent(body.name));
    const attributes = { ...spans.attributesFor(body.name), type: { type: 'String', value: type } };
    const message = { body: JSON.stringify(body), group, deduplicationId: `${context}-${id}`, attributes };
    const publish = async () => {
      const [failure] = await world.ports.topics.publish(world.deployment.eventsTopicArn, [message]);
      if (failure) throw new Error('the entry has failed');
    };
    this.call(body.name, publish, context);
  }

  /** Calls until it succeeds, as a careful caller does, and keeps the call to be repeated. */
  private call(name, send, context) {
    const insist = async () => {
      this.underWay++;
      const hasFailed = () =>
        this.sim.spans.asCallerOf(name, send).then(
          () => false,
          () => true,
        );
      while (await hasFailed()) await this.clients[context].process.sleep(500);
      this.underWay--;
    };
    this.repeats.push(() => void insist());
    void insist();
  }
}
