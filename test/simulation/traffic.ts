import type { Answer } from '../../lib/client/answers';
import type { Client } from '../../lib/client/client';
import type { Body } from './bank';
import type { Duty } from './ledger';
import { EVENT, GATES, idWindowMsOf, PRINT, RELAY } from './plan';
import type { Simulation } from './simulation';

/** Too large for a lane message, once the router has added its header. */
const HUGE_BYTES = 1_048_400;

/** So many credits do not fit beside the state, so their outbox is stored apart. */
const WIDE_FAN = 40;

/** A repeat may be on its way for this long, and must still arrive within the window. */
const REPEAT_MARGIN_MS = 600_000;

/** With no fault in force, a request is answered well within this, even behind slow commands. */
const PATIENT_MS = 100_000;

const TYPES = ['Add', 'Add', 'Add', 'Transfer', EVENT];

interface Sent {
  readonly type: string;
  readonly key: string;
  readonly id: string;
  readonly body: Body;
  readonly firstSentAt: number;
  firstAskedAt?: number;
}

/** Sends commands and events through a client that the weather reaches too, and floods straight into the entry queue. */
export class Traffic {
  private tags = 0;
  private rushes = 0;
  private readonly sent: Sent[] = [];
  private readonly eventIds = new Set<string>();

  constructor(
    private readonly sim: Simulation,
    private readonly client: Client,
  ) {}

  burst(): void {
    const { random, plan } = this.sim;
    const hot = random.pick(plan.keys);
    for (let left = random.pick([1, 1, 2, 3, 6]); left > 0; left--) {
      this.sendOne(random.chance(0.7) ? hot : random.pick(plan.keys));
    }
    if (plan.external && random.chance(0.5)) this.sendOne(hot, PRINT);
    if (random.chance(0.08)) this.volley(hot);
    if (plan.gates) this.relay(hot);
    if (random.chance(0.15))
      for (let left = random.pick([1, 2, 6]); left > 0; left--) this.sim.background(this.call(hot));
    if (plan.timers && random.chance(0.4)) this.sim.timers.act(this.client);
    // As a sender does that never learnt of its success.
    const earlier = plan.mood === 'rough' && random.chance(0.2) && random.pick(this.repeatable());
    if (earlier) this.sim.background(this.transmit(earlier, 0.5));
  }

  /** Races need one key's messages under way just as things change. */
  rush(): void {
    const { random, plan } = this.sim;
    if (this.rushes++ >= plan.rushes) return;
    const [key, type] = [random.pick(plan.keys), random.pick(TYPES)];
    this.spaced(10, random.pick([30, 80, 200]), () => this.sendOne(key, type));
  }

  /** One key's state changes ten times a second, so an endpoint with a slower command for it must be given a turn. */
  stream(): void {
    const { plan } = this.sim;
    const key = plan.keys[0]!;
    const slow = { tag: `m${++this.tags}`, ms: 300, to: [key], amount: 1 };
    this.spaced(plan.durationMs / 100, 100, () => this.enqueue(key));
    this.sim.background(this.transmit(this.compose('Transfer', key, slow), 0));
  }

  /** A steady stream, for more keys than one could be the cause of a node's being busy. */
  trickle(ms: number, gapMs: number): void {
    this.spaced(ms / gapMs, gapMs, (index) => this.enqueue(`w${index % 8}`));
  }

  /** Many commands for one key, which push its earlier ids into pages, or into the archive. */
  flood(count: number): void {
    const key = this.sim.random.pick(this.sim.plan.keys);
    this.sim.trace(() => `client floods ${key} with ${count} commands`);
    for (let left = count; left > 0; left--) {
      const message = this.enqueue(key);
      if (left % Math.ceil(count / 4) === 0) this.sent.push(message);
    }
  }

  /** Many payers each transfer to one key. */
  fanIn(): void {
    const { random, plan, coverage } = this.sim;
    const to = [random.pick(plan.keys)];
    coverage.count('fan-ins');
    this.spaced(random.int(5, 25), random.pick([5, 50, 200]), (payer) => {
      const body = { ...this.bodyFor('Transfer'), to, amount: 1 };
      this.sim.background(this.transmit(this.compose('Transfer', `payer${payer}`, body), 0));
    });
  }

  /** Once the faults have ended, a request under an id that was used before is always told what became of it. */
  askAgain(): void {
    const { random, plan, ledger, fleet, report } = this.sim;
    // With no aggregate nothing remembers a `send`, and docs/sending.md says that its repeat stays `unknown`.
    if (plan.store === 'none') return;
    // An erase deletes the key's results, and with them the record of a discard.
    const isForgotten = (duty: Duty) => duty.erased && !ledger.hasSucceeded(duty);
    const commands = this.repeatable().filter(
      (one) => isAnswered(one) && ledger.hasAccepted(one) && !isForgotten(ledger.dutyOf(one)),
    );
    const discarded = commands.filter((one) => ledger.dutyOf(one).discarded);
    for (const message of new Set([random.pick(discarded), random.pick(commands), random.pick(commands)])) {
      if (!message) continue;
      fleet.fixed.add(message.body.tag);
      const check = ({ status }: Answer) =>
        status === 'unknown' && report('true answers', `a repeated request for ${message.id} gets no answer`);
      this.sim.background(this.request(message, PATIENT_MS).then(check));
    }
  }

  /** One of several callers who wait at once. Most leave the id to the client, and may repeat it once they know it. */
  private async call(hot: string): Promise<void> {
    const { world, random, plan, answers, coverage } = this.sim;
    const key = random.chance(0.5) ? hot : random.pick(plan.keys);
    const [type, body, askedAt] = ['Add', this.bodyFor('Add'), world.now];
    if (random.chance(0.3)) return this.transmit(this.compose(type, key, body), 1);
    const answer = await this.client.request(type, key, body, { timeoutMs: random.pick([0, 500, 3000, 8000]) });
    const message = { type, key, id: answer.id, body, firstSentAt: askedAt, firstAskedAt: askedAt };
    coverage.count("requests under the client's own ids");
    this.sent.push(message);
    answers.sent(message);
    answers.answered(type, answer, askedAt);
    answers.answeredAgain(type, key, answer, await this.client.result(key, answer.id), askedAt);
  }

  /** Enough at once for packs with several routes in them. Ids that the client makes up are packed for any endpoint. */
  private volley(key: string): void {
    const { random, plan, answers } = this.sim;
    const types = random.pick([['Add'], [EVENT], [...TYPES, ...(plan.external ? [PRINT] : [])]]);
    for (let left = random.int(4, 14); left > 0; left--) {
      const type = random.pick(types);
      const sending = this.client[type === EVENT ? 'publish' : 'send'](type, key, this.bodyFor(type));
      this.sim.background(sending.then(({ id }) => answers.sent({ type, id })));
    }
  }

  /** Sends a Relay or repeats one, and often replaces a gate's node. */
  private relay(key: string): void {
    const { random, fleet } = this.sim;
    const earlier = random.chance(0.6) && random.pick(this.repeatable().filter(({ type }) => type === RELAY));
    const message = earlier || this.compose(RELAY, key, { tag: `m${++this.tags}`, to: [key] });
    this.sim.background(this.transmit(message, 0));
    const node = random.chance(0.5) && random.pick(fleet.nodes.filter(({ endpoint }) => GATES.includes(endpoint)));
    if (!node) return;
    fleet.startNode(node.endpoint);
    fleet.stop(node);
  }

  /** A sender's repeat is promised to be recognised only within the window. */
  private repeatable(): Sent[] {
    const { world, plan } = this.sim;
    return this.sent.filter(({ firstSentAt }) => world.now - firstSentAt < idWindowMsOf(plan) - REPEAT_MARGIN_MS);
  }

  private spaced(count: number, gapMs: number, send: (index: number) => unknown): void {
    const { world } = this.sim;
    for (let index = 0; index < count; index++) {
      this.sim.background(new Promise((resolve) => world.time.after(index * gapMs, () => resolve(send(index)))));
    }
  }

  private sendOne(key: string, type = this.sim.random.pick(TYPES)): void {
    this.sim.background(this.transmit(this.compose(type, key, this.bodyFor(type)), 0.1));
    this.sim.reads.follow(this.client, key);
  }

  /** An event sometimes takes the id of its key's last command, and both must arrive. */
  private compose(type: string, key: string, body: Body): Sent {
    const { world, random, coverage } = this.sim;
    const twin = type === EVENT && random.chance(0.2) && this.sent.findLast((one) => one.key === key);
    const id = twin && !this.eventIds.has(twin.id) ? twin.id : body.tag;
    if (type === EVENT) this.eventIds.add(id);
    coverage.count("events with a command's id", id !== body.tag);
    const message = { type, key, id, body, firstSentAt: world.now };
    this.sent.push(message);
    return message;
  }

  private async transmit(message: Sent, shareOfRequests: number): Promise<void> {
    const { random, answers } = this.sim;
    const { type, key, id, body } = message;
    if (isAnswered(message) && random.chance(shareOfRequests)) {
      const { status } = await this.request(message, random.pick([0, 500, 3000, 8000]));
      if (status !== 'unknown' || random.chance(0.5)) return;
      // `result` does not say which request it asks about, so it may answer for any that has been made.
      answers.answered(type, await this.client.result(key, id, { timeoutMs: 2000 }), message.firstAskedAt!);
    } else {
      await this.client[type === EVENT ? 'publish' : 'send'](type, key, body, { id });
      answers.sent(message);
    }
  }

  private async request(message: Sent, timeoutMs: number): Promise<Answer> {
    const { world, answers } = this.sim;
    const { type, key, id, body } = message;
    const askedAt = world.now;
    message.firstAskedAt ??= askedAt;
    const answer = await this.client.request(type, key, body, { id, timeoutMs });
    answers.sent(message);
    answers.answered(type, answer, askedAt);
    return answer;
  }

  /** As a plain SQS client does, at little cost to the simulation. */
  private enqueue(key: string): Sent {
    const { world } = this.sim;
    const body = { tag: `m${++this.tags}` };
    const attributes = { type: { type: 'String', value: 'Add' } };
    const message = { group: key, deduplicationId: body.tag, body: JSON.stringify(body), attributes };
    world.queue(world.deployment.entryQueueUrl).send([message]);
    return { type: 'Add', key, id: body.tag, body, firstSentAt: world.now };
  }

  private bodyFor(type: string): Body {
    const { random, plan, coverage, timers } = this.sim;
    const { odds } = plan;
    const huge = type === 'Add' && random.chance(odds.large / 8);
    const payees = type === 'Transfer' && random.chance(odds.fanOut) ? random.pick([3, 8, WIDE_FAN]) : 1;
    coverage.count('fan-outs', payees > 1);
    const tag = `m${++this.tags}`;
    const body: Body = {
      tag,
      timer: type === 'Add' ? timers.orderFor(tag) : undefined,
      ms: random.chance(odds.slow) ? Math.ceil(random.next() ** 3 * 6000) : undefined,
      flaky: random.chance(odds.flaky) ? random.int(1, 2) : undefined,
      poison: random.chance(odds.poison) ? 'throw' : random.chance(odds.crash) ? 'crash' : undefined,
      ...(type === 'Add' && { announce: random.chance(0.25) }),
      ...(type === 'Add' && random.chance(odds.forward) && { runsAt: random.pick(plan.workers) }),
      ...(type === 'Transfer' && {
        to: Array.from({ length: payees }, () => random.pick(plan.keys)),
        amount: random.int(1, Math.ceil(80 / payees ** 2)),
      }),
    };
    const paddingBytes = huge ? HUGE_BYTES - JSON.stringify(body).length : random.chance(odds.large) ? 9000 : 0;
    return paddingBytes > 0 ? { ...body, padding: 'x'.repeat(paddingBytes) } : body;
  }
}

/** Nobody answers an event, or a command for an external queue. A gate may have no aggregate to answer from. */
const isAnswered = ({ type }: Sent) => ![EVENT, PRINT, RELAY].includes(type);
