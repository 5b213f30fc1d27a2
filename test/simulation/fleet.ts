import { Rejected, RetryLater, Unavailable } from '../../lib/node/errors';
import type { Command, Context } from '../../lib/node/options';
import type { Process, ProcessOptions } from '../model/process';
import type { NodeProcess, NodeSpec, RouterProcess } from '../model/world';
import { apply, enter, migrate, ownStore, unitOf, type Body } from './bank';
import { gateNode, SIDING_NODE } from './gates';
import { AUDIT, COMMANDS, EVENT, GATES, SIDING } from './plan';
import { QUERY } from './reads';
import type { Simulation } from './simulation';

const FORWARDERS = 8;
const TYPES = [...COMMANDS, EVENT];

/** The construct's is longer, which would only make runs slower. */
const REDRIVE_VISIBILITY_SECONDS = 5;

const BY_TYPE = { Transfer: { attempts: 1 }, Credit: { attempts: 3 } };
const NAMED_WAIT_MS = 700;

/** The node that a handler runs on. */
interface Host {
  readonly endpoint: string;
  readonly version: number;
  readonly process: Process;
}

/** Starts the processes, runs their handlers, and replaces the ones that end. */
export class Fleet {
  /** The parallel forwarders and the redrive function. */
  readonly functions: Process[] = [];
  /** An endpoint that gets no new node. */
  abandoned?: string;
  /** Until when what the handlers depend on is down. */
  downUntil = 0;
  /** Tags whose handlers no longer fail. */
  readonly fixed = new Set<string>();
  /** Tags whose handlers have begun to fail during the run. */
  readonly broken = new Set<string>();
  /** The version of the state that new nodes have. */
  stateVersion = 1;
  private readonly starting = new Set<string>();
  private readonly stopping = new WeakSet<Process>();
  private readonly isOld = new WeakMap<NodeProcess, () => boolean>();
  private readonly containers = new WeakSet<Process>();
  private rolled = false;
  private started = 0;

  constructor(private readonly sim: Simulation) {}

  get nodes(): NodeProcess[] {
    return this.sim.world.nodes.filter((node) => node.alive && !this.stopping.has(node));
  }

  get routers(): RouterProcess[] {
    return this.sim.world.routers.filter((router) => router.alive && !this.stopping.has(router));
  }

  get processes(): Process[] {
    const { nodes, routers, stack } = this.sim.world;
    return [...nodes, ...routers, ...this.functions, ...(stack?.environments ?? [])].filter(({ alive }) => alive);
  }

  /** Starts each missing process with this probability. */
  replenish(probability: number): void {
    const { world, random, plan } = this.sim;
    if (plan.lambda) return;
    const due = (missing: boolean) => missing && random.chance(probability);
    const { config } = world.deployment;
    for (const seat of [1, 2]) {
      if (due(!this.routers.some((router) => router.seat === seat))) world.startRouter(seat, this.clocks());
    }
    for (const [endpoint, { external }] of Object.entries(config.endpoints)) {
      if (external) continue;
      const missing = !this.starting.has(endpoint) && !this.nodes.some((node) => node.endpoint === endpoint);
      if (due(missing)) this.startNode(endpoint);
    }
    const live = (name: string) => this.functions.filter((one) => one.alive && one.name.startsWith(name)).length;
    if (due(live('redrive') === 0)) {
      this.functions.push(world.startRedrive(`redrive-${++this.started}`, REDRIVE_VISIBILITY_SECONDS));
    }
    while (due(config.forwarding === 'parallel' && live('forwarder') < FORWARDERS)) {
      this.functions.push(world.startForwarder(`forwarder-${++this.started}`, plan.visibilitySeconds));
    }
  }

  startNode(endpoint: string): void {
    const { world, plan, random } = this.sim;
    if (endpoint === this.abandoned || (plan.lambda && (!plan.lambda.hasContainers || this.sim.healed))) return;
    const lacks = plan.rolling && !this.rolled && random.chance(0.4) ? random.pick(TYPES) : undefined;
    const { stateVersion: version } = this;
    let node: NodeProcess;
    const process = this.clocks();
    this.starting.add(endpoint);
    world
      .launchNode({
        ...this.nodeOptions(endpoint, () => node, lacks),
        endpoint,
        name: `${endpoint}${++this.started}`,
        process,
      })
      // A node that cannot read its context exits, and is started again.
      .then((started) => {
        node = started;
        this.containers.add(node);
        this.sim.isolation.add(node);
        this.isOld.set(node, () => lacks !== undefined || version < this.stateVersion);
        if (this.sim.isDormant) return node.crash();
        if (this.rolled) this.finishRolling();
      }, this.sim.tolerate)
      .finally(() => this.starting.delete(endpoint));
  }

  /** `lacks` is a type that the node has no handler for. */
  nodeOptions(endpoint: string, processOf: () => Process, lacks?: string): Omit<NodeSpec, 'endpoint'> {
    const { plan, random } = this.sim;
    const { stateVersion: version } = this;
    const handler = (command: Command, ctx: Context, process: Process) =>
      this.handle({ endpoint, version, process }, command, ctx);
    const onExhausted = (command: Command, error: Error, ctx: Context) =>
      this.compensate({ endpoint, version, process: processOf() }, command, error, ctx);
    const name = endpoint === AUDIT ? AUDIT : 'account';
    const aggregates = {
      'built-in': { name, version, migrate, ttlMs: endpoint === AUDIT ? undefined : plan.ttlMs },
      own: { ...ownStore(name, () => processOf().ports), version, migrate },
      none: undefined,
    };
    return {
      ...plan.node,
      aggregate: aggregates[plan.store],
      retry: { attempts: 2, backoffMs: random.pick([20, 500]), byType: plan.compensates ? BY_TYPE : {} },
      onExhausted: plan.compensates ? onExhausted : undefined,
      middleware: plan.middleware ? [(_command, _ctx, next) => next()] : undefined,
      handlers: Object.fromEntries(TYPES.filter((type) => type !== lacks).map((type) => [type, handler])),
      queries: lacks === QUERY ? {} : { [QUERY]: (query, ctx) => this.sim.reads.answer(version, query, ctx) },
      ...(GATES.includes(endpoint) && gateNode(this.sim, endpoint)),
      ...(endpoint === SIDING && SIDING_NODE),
    };
  }

  stopContainers(): void {
    for (const node of this.nodes) if (this.containers.has(node)) this.stop(node);
  }

  /** Stops the nodes that lack a handler or the state's version, and starts no more of them. */
  finishRolling(): void {
    this.rolled = true;
    for (const node of this.nodes) if (this.isOld.get(node)?.()) this.stop(node);
  }

  /** Ends what cannot be frozen for long: Lambda polls for its functions, and kills a process that does not stop. */
  endTransient(): void {
    for (const process of this.processes) {
      if (this.functions.includes(process) || this.stopping.has(process)) process.crash();
    }
  }

  stop(process: NodeProcess | RouterProcess): void {
    this.stopping.add(process);
    this.sim.background(process.stop());
  }

  private clocks(): ProcessOptions {
    const { plan, random } = this.sim;
    if (!plan.actions.includes('skew')) return {};
    // Over days, such a rate would put a wall clock hours out, which time synchronization does not allow.
    const clockRate = plan.gapsMs.length > 0 ? 1 : random.between(0.98, 1.02);
    return { skewMs: random.between(-120_000, 120_000), clockRate };
  }

  /** Applies two in three of the commands whose handlers have failed for good, so the ledger's checks cover those too. */
  private compensate(host: Host, command: Command<Body>, error: Error, ctx: Context) {
    const { ledger, coverage, report } = this.sim;
    if (!host.process.alive) return new Promise(() => {});
    if (!/^the handler (has a bug|took over)|^come back later/.test(error.message))
      report('exact state', `onExhausted is called for ${command.body.tag} after ${error}, which is not its handler's`);
    if ([...ledger.duties.keys()].indexOf(command.body.tag) % 3 === 0) throw error;
    coverage.count('calls of onExhausted');
    return this.handle(host, command, ctx, true);
  }

  private async handle({ endpoint, version, process }: Host, given: Command<Body>, ctx: Context, isExhausted = false) {
    const { ledger, authority, isolation, coverage, plan, report } = this.sim;
    const duty = ledger.dutyOf(given, endpoint);
    // A timer's ticks all have one body, and the ledger gives each a tag of its own.
    const command = duty.isVoid ? { ...given, body: duty.body } : given;
    const { tag, ms, runsAt = endpoint } = command.body;
    this.sim.trace(() => `${process.name} calls ${command.type} ${command.key} ${tag}`);
    ledger.called(duty, endpoint);
    if (endpoint !== AUDIT) this.sim.edits.called(process, command, ctx);
    const end = authority.begin(process, endpoint, command.key, ctx);
    try {
      if (ms && !isExhausted && !this.fixed.has(tag)) await isolation.whileHandling(process, process.sleep(ms));
      coverage.count('forwards', runsAt !== endpoint);
      const unit = unitOf(version);
      if (ctx.state && ctx.state.unit !== unit)
        report('exact state', `${process.name} has version ${version}, and gets ${JSON.stringify(ctx.state)}`);
      const books = plan.store === 'none' ? undefined : { journal: ledger.journal, unit };
      if (runsAt !== endpoint) {
        if (books) enter(command, ctx, books, endpoint);
        return ctx.forward(runsAt);
      }
      const result = apply(command, ctx, books);
      this.sim.timers.handle(command, ctx, duty);
      if (!isExhausted) this.misbehave(process, command.body, duty.calls);
      duty.completions++;
      return result;
    } catch (error) {
      if (error instanceof Rejected) [duty.refused, duty.completions] = [true, duty.completions + 1];
      throw error;
    } finally {
      this.sim.reads.handled(ctx.state);
      end();
    }
  }

  /** Fails a handler's call, if it is one that should fail. */
  private misbehave(process: Process, body: Body, calls: number): void {
    const { world, plan, coverage } = this.sim;
    const { tag, flaky = 0, poison = this.broken.has(tag) && 'throw' } = body;
    if (world.now < this.downUntil) throw new Unavailable('the database is down');
    if (poison === 'crash' && !this.fixed.has(tag)) process.crash();
    if (calls <= flaky && plan.compensates) {
      coverage.count('named waits');
      throw new RetryLater('come back later', { afterMs: NAMED_WAIT_MS });
    }
    if ((poison && !this.fixed.has(tag)) || calls <= flaky) throw new Error('the handler has a bug');
  }
}
