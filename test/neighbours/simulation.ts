// One seed: three contexts and their sources under faults, then calm, and then the reckoning.
import { retry } from '../../lib/admin/retry';
import { readEntry } from '../../lib/protocol/entry';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { Random } from '../model/random';
import { CALM } from '../model/weather';
import { OPERATOR } from '../stories/kit';
import { CONTEXTS, nodesOf, startContexts } from './contexts';
import { Ledger } from './ledger';
import { Sources } from './sources';
import { Spans } from './spans';
import { Traffic } from './traffic';

const STEPS = 50;
const MINUTE_MS = 60_000;
const ROUGH = ['throttle', 'lostReply', 'repeat', 'late', 'slow', 'entryFailure', 'falseEmpty'];
/** The calls after which a process that dies leaves the most half done. */
const TELLING_CALLS = [
  { operation: 'put', target: 'state#' },
  { operation: 'publish', where: ({ target }) => target.endsWith('.fifo') },
  { operation: 'send' },
];

/** Returns what went wrong, and what the run has met of the things that it is meant to cover. */
export async function simulate(seed) {
  const spans = new Spans();
  try {
    const random = new Random(seed);
    const sim = new Simulation(random, await startContexts(random), spans);
    await sim.run();
    return { problems: sim.ledger.problems, met: sim.met };
  } finally {
    spans.close();
  }
}

class Simulation {
  readonly met = new Set();
  readonly ledger;
  readonly sources;
  /** By context, whether the endpoint that takes orders has one. */
  readonly hasAggregate;
  private isFixed = false;
  private isCalm = false;
  private readonly starting = new Set();

  constructor(
    readonly random,
    readonly worlds,
    readonly spans,
  ) {
    this.ledger = new Ledger(worlds);
    this.sources = new Sources(this);
    this.hasAggregate = Object.fromEntries(CONTEXTS.map((context) => [context, random.chance(0.6)]));
  }

  meet(what) {
    this.met.add(what);
  }

  async run() {
    const { random, worlds, ledger } = this;
    const all = Object.values(worlds);
    const clients = {};
    this.replaceDead();
    for (const context of CONTEXTS) clients[context] = await worlds[context].startClient('caller');
    await worlds.hub.untilPlaced();
    const traffic = new Traffic(this, clients);
    for (const world of all) {
      this.watchPacks(world);
      for (const name of ROUGH) world.weather[name] = random.chance(0.5) ? random.between(0, 0.06) : 0;
      Object.assign(world.weather, { ragged: random.next() / 2, mailTwice: 0.3, mailLate: 0.1 });
    }

    const waitAt = random.int(10, 2 * STEPS);
    for (let step = 0; step < STEPS; step++) {
      traffic.step();
      if (random.chance(0.2)) this.strike();
      await worlds.hub.advance(random.between(0, 600));
      if (step === waitAt) await this.waitLong(traffic);
      if (random.chance(0.3)) this.replaceDead();
    }

    this.isCalm = true;
    for (const world of all) Object.assign(world.weather, CALM);
    await this.settle(traffic);
    ledger.checkUnroutable();
    this.isFixed = true;
    for (const world of all) await world.run(retry(world.ports, OPERATOR, {}));
    await this.settle(traffic);
    ledger.checkStates();
  }

  /** Kills a node, a router or a source's function: now, or between one of its calls and the reply. */
  private strike() {
    const { random } = this;
    const world = this.worlds[random.pick([...CONTEXTS, 'hub'])];
    const kinds = { node: world.nodes, router: world.routers, source: [...this.sources.feeders.values()] };
    const crash = (process) => {
      const kind = Object.keys(kinds).find((one) => kinds[one].includes(process));
      if (!kind || this.isCalm) return;
      process.crash();
      this.meet(`${kind} crashes`);
    };
    if (random.chance(0.4)) return crash(random.pick(random.pick(Object.values(kinds)).filter(({ alive }) => alive)));
    const { operation, target = '', where = () => true } = random.pick(TELLING_CALLS);
    const observer = (call) => {
      if (call.operation !== operation || !call.target.startsWith(target) || !where(call)) return;
      world.network.observers.delete(observer);
      crash(call.process);
    };
    world.network.observers.add(observer);
  }

  /** Outlasts the deduplication of SQS and SNS with work half done, and then has senders repeat themselves. */
  private async waitLong(traffic) {
    const processes = Object.values(this.worlds).flatMap(({ routers, nodes }) => [...routers, ...nodes]);
    for (const process of processes) process[this.random.chance(0.5) ? 'crash' : 'freeze']();
    await this.worlds.hub.advance(this.random.pick([6, 90]) * MINUTE_MS);
    for (const process of processes) process.thaw();
    for (let count = 0; count < 40; count++) traffic.repeatOne();
    this.meet('long waits');
  }

  private replaceDead() {
    this.sources.replaceDead();
    for (const [context, world] of Object.entries(this.worlds)) {
      for (const seat of [1, 2])
        if (!world.routers.some((router) => router.alive && router.seat === seat)) world.startRouter(seat);
      for (const [endpoint, options] of Object.entries(nodesOf(context, this.hasAggregate[context]))) {
        const name = `${context} ${endpoint}`;
        if (this.starting.has(name) || world.nodes.some((node) => node.alive && node.endpoint === endpoint)) continue;
        this.starting.add(name);
        const spec = { ...options, endpoint, retry: { attempts: 3, backoffMs: 100 }, middleware: [this.watchCall] };
        // One that cannot start in this weather is started again later.
        const started = () => this.starting.delete(name);
        world.launchNode(spec).then(started, started);
      }
    }
  }

  /** Stands around every handler: checks its trace, and fails it as its message asks. */
  private readonly watchCall = (command, _ctx, next) => {
    const { type, attempt, body } = command;
    this.ledger.checkTrace(command, this.spans.enterHandlerOf(body.name));
    this.meet(`${type} handled`);
    if (attempt > 1) this.meet('second attempts');
    if (body.fate === 'broken' && this.isFixed) this.meet('retries by an operator');
    if (body.fate === 'broken' ? !this.isFixed : body.fate === 'flaky' && attempt === 1) throw new Error(body.fate);
    return next();
  };

  private watchPacks(world) {
    const { entryQueueUrl, eventsTopicArn } = world.deployment;
    world.queue(entryQueueUrl).onAccept = ({ message }) => {
      const entry = readEntry({ attributes: {}, ...message, sequence: '1', sentAt: 0 }, eventsTopicArn);
      const heard = entry.kind === 'pack' ? entry.opened.filter(({ message }) => message.type !== 'Unheard') : [];
      if (heard.length > 1) this.meet(heard[0].message.event ? 'packs of events' : 'packs of commands');
    };
  }

  /** Waits until nothing is under way and no timer is stored. */
  private async settle(traffic) {
    const { hub } = this.worlds;
    const isIdle = () =>
      traffic.underWay === 0 &&
      this.sources.isIdle &&
      Object.values(this.worlds).every(({ inspect, table }) => inspect.isIdle && !hasTimers(table));
    const deadline = hub.now + 10 * MINUTE_MS;
    for (let quiet = 0; quiet < 3; quiet = isIdle() ? quiet + 1 : 0) {
      if (hub.now > deadline) return void this.ledger.problems.push('stuck: the queues do not empty');
      this.replaceDead();
      await hub.advance(1000);
    }
  }
}

const hasTimers = (table) => table.scan(PARTITIONS.due).length > 0;
