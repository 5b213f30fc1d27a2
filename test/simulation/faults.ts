import { PARTITIONS } from '../../lib/protocol/partitions';
import type { Call } from '../model/network';
import { SERVICES, type Process } from '../model/process';
import { OWN_PARTITION } from './bank';
import type { FAULTS } from './plan';
import type { Simulation } from './simulation';

/** Calls around which a fault hurts most, by operation and a part of the target. */
const MOMENTS = [
  ['send', '/lane-'],
  ['send', '/lane-'],
  ['delete', '/entry'],
  ['delete', '/lane-'],
  ['receive', '/entry'],
  ['receive', '/lane-'],
  ['send', '/entry'],
  ['put', PARTITIONS.table],
  ['put', PARTITIONS.lease],
  ['put', PARTITIONS.state],
  ['put', PARTITIONS.ids],
  ['put', PARTITIONS.parked],
  ['put', PARTITIONS.release],
  ['deleteItem', PARTITIONS.parked],
  ['query', PARTITIONS.parked],
  ['get', PARTITIONS.table],
] as const;

/** Longer than any lease. */
const SKEW_GAP_MS = 4000;

/** What goes wrong with processes and networks. Each fault ends by itself, or at `heal`. */
export class Faults implements Record<(typeof FAULTS)[number], () => void> {
  private readonly cures = new Set<() => void>();
  private readonly skewedAt = new WeakMap<Process, number>();

  constructor(private readonly sim: Simulation) {}

  heal(): void {
    this.cureAll();
    this.sim.fleet.finishRolling();
    this.sim.fleet.downUntil = 0;
  }

  crash(process = this.victim()): void {
    this.sim.trace(() => `FAULT ${process?.name} crashes`);
    if (process) this.sim.serverless?.killed(process);
    process?.crash();
  }

  freeze(process = this.victim()): void {
    if (process && !process.frozen) this.forAWhile(`${process.name} is frozen`, this.suspend(process));
  }

  /** Lets a long time pass with every process frozen or dead, which costs next to nothing to simulate. */
  async blackout(ms: number): Promise<void> {
    const { world, random, fleet } = this.sim;
    this.sim.trace(() => `FAULT nothing runs for ${ms} ms`);
    this.cureAll();
    fleet.endTransient();
    for (const process of fleet.processes) if (random.chance(0.5)) this.crash(process);
    const thaws = fleet.processes.map((process) => this.suspend(process));
    await world.advance(ms);
    for (const thaw of thaws) world.time.after(random.next() ** 3 * 5000, this.until(thaw));
  }

  skew(): void {
    const { world, random } = this.sim;
    const process = this.victim();
    if (!process || world.now - (this.skewedAt.get(process) ?? -Infinity) <= SKEW_GAP_MS) return;
    const ms = random.pick([-1, 1]) * random.pick([500, 5000, 600_000]);
    this.sim.trace(() => `FAULT the clock of ${process.name} jumps by ${ms} ms`);
    this.skewedAt.set(process, world.now);
    process.skew(ms);
  }

  partition(): void {
    const { random } = this.sim;
    const process = this.victim();
    const [service, how] = [random.pick([...SERVICES, undefined]), random.pick(['refuse', 'blackhole'] as const)];
    if (!process) return;
    process.partition(service, how);
    this.forAWhile(`${process.name} is cut off from ${service ?? 'everything'} (${how})`, () => process.reconnect());
  }

  outage(): void {
    const { world, random } = this.sim;
    const [service, how] = [random.pick(SERVICES), random.pick(['refuse', 'refuse', 'blackhole'] as const)];
    if (random.chance(0.5)) this.forAWhile(`${service} is down (${how})`, world.outage(service, how));
  }

  /** SNS goes down just as a node publishes an event, so that the key waits for its outbox. */
  stallOutbox(): void {
    const { world, random, fleet, coverage } = this.sim;
    const interceptor = ({ process, target }: Call) => {
      if (target !== world.deployment.eventsTopicArn || !fleet.nodes.some((node) => node === process)) return undefined;
      disarm();
      coverage.count('stalled outboxes');
      this.forAWhile('SNS is down (refuse)', world.outage('SNS', 'refuse'), random.int(5000, 8000));
      return undefined;
    };
    const disarm = this.until(() => world.network.interceptors.delete(interceptor));
    world.network.interceptors.add(interceptor);
  }

  /** Crashes or freezes a process between a call's taking effect and its reply. */
  ambush(): void {
    const strike = this.sim.random.chance(0.5) ? 'crash' : 'freeze';
    this.lieInWait(this.moment(), (process) => this[strike](process));
  }

  /** An endpoint loses all its nodes just as one of them has committed, or has sent its outbox. */
  desert(): void {
    const { random, fleet } = this.sim;
    const [operation, target] = random.pick([
      ['send', /entry/],
      ['send', /entry/],
      ['publish', /events/],
      ['put', /^(state|own)#/],
    ] as const);
    const nodeOf = (process: Process) => fleet.nodes.find((node) => node === process);
    this.lieInWait(
      (call) => call.operation === operation && target.test(call.target) && nodeOf(call.process) !== undefined,
      (process) => this.abandon(nodeOf(process)!.endpoint),
    );
  }

  /** A node dies while its commit is on a long way, and the command fails for whoever runs it next. */
  straggle(): void {
    const { world, random, fleet } = this.sim;
    if (random.chance(0.5)) return;
    const isCommit = ({ operation, target }: Call) =>
      operation === 'put' && [PARTITIONS.state, OWN_PARTITION].some((prefix) => target.startsWith(prefix));
    const interceptor = (call: Call) => {
      const last = isCommit(call) && world.calls.findLast(({ node }) => node === call.process.name);
      if (!last) return undefined;
      disarm();
      fleet.broken.add(last.body.tag);
      world.time.after(0, () => this.crash(call.process));
      return { delayMs: random.between(4000, 14_000) };
    };
    const disarm = this.until(() => world.network.interceptors.delete(interceptor));
    world.network.interceptors.add(interceptor);
  }

  /** Keeps one call on its way for seconds, while its caller waits or after it has given up. */
  delay(): void {
    const { world, random } = this.sim;
    const isMoment = this.moment();
    const fate = { delayMs: random.between(0, 7000), fails: random.chance(0.3) ? ('late' as const) : undefined };
    this.until(world.intercept({ where: (call) => !call.process.sheltered && isMoment(call) }, fate, 1));
  }

  /** An endpoint loses all its nodes, and gets none until that is undone. */
  abandon(endpoint: string): void {
    const { fleet } = this.sim;
    fleet.abandoned = endpoint;
    this.sim.trace(() => `FAULT ${endpoint} gets no more nodes`);
    for (const node of fleet.nodes) if (node.endpoint === endpoint) this.crash(node);
  }

  /** What the handlers depend on is down. */
  down(): void {
    const { world, random, fleet } = this.sim;
    fleet.downUntil = world.now + random.between(100, 3000);
  }

  private cureAll(): void {
    for (const cure of [...this.cures]) cure();
  }

  /**
   * Freezes a process, and returns the function that thaws it. No lease survives a monotonic clock that stalls together
   * with a wall clock that jumps back, so the two are kept apart.
   */
  private suspend(process: Process): () => void {
    const { world, random, authority } = this.sim;
    const stallClock = world.now - (this.skewedAt.get(process) ?? -Infinity) > SKEW_GAP_MS && random.chance(0.5);
    if (stallClock) this.skewedAt.set(process, Infinity);
    if (stallClock) this.sim.trace(() => `FAULT the monotonic clock of ${process.name} stalls`);
    authority.froze(process);
    process.freeze({ stallClock });
    return () => {
      process.thaw();
      if (stallClock) this.skewedAt.set(process, world.now);
    };
  }

  /** Strikes the next process whose call fits, once that call has taken effect. */
  private lieInWait(isMoment: (call: Call) => boolean, strike: (process: Process) => void): void {
    const { world, fleet } = this.sim;
    const observer = (call: Call, result: unknown) => {
      if (!isMoment(call) || (result as unknown[])?.length === 0 || !fleet.processes.includes(call.process)) return;
      disarm();
      strike(call.process);
    };
    const disarm = this.until(() => world.network.observers.delete(observer));
    world.network.observers.add(observer);
  }

  private victim(): Process | undefined {
    const { world, random, fleet } = this.sim;
    if (random.chance(0.25)) return world.leader();
    const working = fleet.nodes.filter(({ name }) => world.calls.slice(-5).some(({ node }) => node === name));
    const node = random.pick(working.length > 0 ? working : fleet.nodes);
    if (!node || random.chance(0.4)) return random.pick(fleet.processes);
    // Its lanes stay with it unless another node can take them.
    if (random.chance(0.7) && fleet.nodes.filter(({ endpoint }) => endpoint === node.endpoint).length < 2) {
      fleet.startNode(node.endpoint);
    }
    return node;
  }

  private moment(): (call: Call) => boolean {
    const [operation, target] = this.sim.random.pick(MOMENTS);
    return (call) => call.operation === operation && call.target.includes(target);
  }

  private forAWhile(what: string, end: () => void, lengthMs?: number): void {
    const { world, random } = this.sim;
    const ms = lengthMs ?? Math.round(random.chance(0.5) ? random.between(100, 3500) : random.between(3500, 12_000));
    this.sim.trace(() => `FAULT ${what} for ${ms} ms`);
    world.time.after(ms, this.until(end));
  }

  /** Returns a function that ends a fault, once. */
  private until(end: () => void): () => void {
    const cure = () => void (this.cures.delete(cure) && end());
    this.cures.add(cure);
    return cure;
  }
}
