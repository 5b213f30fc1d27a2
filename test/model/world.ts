import {
  openClient,
  type Client,
  type CommandOptions,
  type RequestOptions,
  type SendOptions,
} from '../../lib/client/client';
import { parseConfig } from '../../lib/config/parse';
import { runNode, type Node, type NodeHost } from '../../lib/node/node';
import type { Command, Context, RunOptions } from '../../lib/node/options';
import type { Vitals } from '../../lib/node/vitals';
import { redriver } from '../../lib/parking/redrive';
import type { Ports } from '../../lib/platform/ports';
import { write } from '../../lib/platform/store/items';
import type { LanewayConfig } from '../../lib/protocol/config';
import { DEPLOYMENT, type Deployment } from '../../lib/protocol/deployment';
import { nameOf } from '../../lib/protocol/heartbeat';
import type { AdminRequest } from '../../lib/protocol/requests';
import { PROTOCOL } from '../../lib/protocol/version';
import { parallelForwarder, runRouter, type RouterOptions } from '../../lib/router';
import { DEPLOYMENT_KEY } from '../../lib/routing/deployment-store';
import { publishDeployment } from '../../lib/routing/publish';
import { storeRequest } from '../../lib/routing/request-store';
import { Cloud, type CloudOptions } from './cloud';
import { Inspector } from './inspector';
import { runMapping } from './mapping';
import type { Process, ProcessOptions } from './process';
import { provision } from './provision';
import type { QueueOptions } from './queue';
import { Stack, type StackOptions } from './stack';

export interface WorldOptions extends CloudOptions {
  readonly config: LanewayConfig;
  /** How many seats have a router from the start. @default all */
  readonly routers?: number;
  readonly queues?: QueueOptions;
  /** The contexts whose events it gets. They must share its `time`, and each have another `account`. @default none */
  readonly follows?: readonly World[];
  /** It comes from release 0.1, and so has protocol 1 until a node has joined and all are new. @default it is new */
  readonly isUpgraded?: boolean;
  /** Runs the routers, the forwarder and the redrive function in Lambda, where they sleep and scale. @default they never stop */
  readonly stack?: StackOptions;
  /** Whether to keep `world.calls`, which grows with the run. @default true */
  readonly recordCalls?: boolean;
}

export type RouterProcess = Process & { readonly seat: number; stop(): Promise<void> };
export type NodeProcess = Process & Pick<Node, 'health' | 'stop'> & { readonly endpoint: string };

/** A node's options. Its handlers get the process too, to sleep in or crash. */
export interface NodeSpec extends Omit<RunOptions, 'handlers'> {
  readonly handlers: Record<string, (command: Command, ctx: Context, process: Process) => unknown>;
  readonly process?: ProcessOptions;
  readonly vitals?: () => Vitals;
}

/** One call of a handler. */
export interface HandlerCall extends Pick<Command, 'id' | 'type' | 'key' | 'body' | 'attempt'> {
  readonly node: string;
  readonly endpoint: string;
  readonly startedAt: number;
  endedAt?: number;
  /** Undefined while it runs, and for ever if its node crashed. */
  outcome?: 'returned' | 'threw';
}

const MAPPING_VISIBILITY_SECONDS = 30;

/** A deployed context with its routers and redrive function running, and a leader elected. */
export async function startWorld(options: WorldOptions): Promise<World> {
  const world = new World(options);
  await world.deploy(options.config);
  if (options.isUpgraded) {
    const deployment = { ...world.deployment, protocol: PROTOCOL, rollbackUntil: 0 };
    await world.run(write(world.ports, DEPLOYMENT, DEPLOYMENT_KEY, deployment));
  }
  if (world.stack) return world;
  const { routers = world.deployment.config.routers } = options;
  for (let seat = 1; seat <= routers; seat++) world.startRouter(seat);
  world.startRedrive();
  if (routers > 0) await world.until(() => world.inspect.table);
  return world;
}

/** Laneway's production code on the model. Each method that returns a promise lets time pass until it is done. */
export class World extends Cloud {
  deployment!: Deployment;
  /** Reads what is stored, at no cost and in no time. */
  readonly inspect = new Inspector(this);
  /** The test's own ports, which no fault touches. Use them inside `run`. */
  readonly ports: Ports = this.spawn('test', { sheltered: true }).ports;
  /** Every call of a handler, in the order that they began. */
  readonly calls: HandlerCall[] = [];
  readonly routers: RouterProcess[] = [];
  readonly nodes: NodeProcess[] = [];
  readonly redrivePollers: Process[] = [];
  readonly stack?: Stack;
  private ownClient?: Promise<Client>;

  constructor(private readonly options: Omit<WorldOptions, 'config'> = {}) {
    super(options);
    this.stack = options.stack && new Stack(this, options.stack);
  }

  /** As `cdk deploy` does, the first time or again. Removed lanes keep their queues. */
  async deploy(config: LanewayConfig): Promise<void> {
    this.deployment = provision(this, parseConfig(config), this.options.queues);
    const followed = this.options.follows?.map((other) => other.topic(other.deployment.eventsTopicArn));
    for (const topic of followed ?? []) topic.subscribe(this.queue(this.deployment.entryQueueUrl), { raw: false });
    if (followed) this.deployment = { ...this.deployment, followedTopicArns: followed.map(({ arn }) => arn) };
    await this.run(this.stack?.deploy(this.deployment) ?? publishDeployment(this.ports, this.deployment));
  }

  startRouter(seat: number, options: Omit<RouterOptions, 'seat'> & ProcessOptions = {}): RouterProcess {
    const process = this.spawn(`router-${seat}`, options);
    const router = runRouter(process.ports, { seat, onReport: options.onReport });
    // A router that cannot start exits.
    router.started.catch(() => process.crash());
    const started = Object.assign(process, { seat, stop: () => this.stop(process, router) });
    this.routers.push(started);
    return started;
  }

  /** One execution environment of the parallel forwarder. */
  startForwarder(name = 'forwarder', visibilitySeconds = MAPPING_VISIBILITY_SECONDS): Process {
    const process = this.spawn(name);
    const handler = parallelForwarder(process.ports);
    runMapping(this, process, { url: this.deployment.entryQueueUrl, visibilitySeconds, handler });
    return process;
  }

  startRedrive(name = 'redrive', visibilitySeconds = MAPPING_VISIBILITY_SECONDS): Process {
    const process = this.spawn(name);
    const url = this.deployment.retryQueueUrl;
    this.redrivePollers.push(runMapping(this, process, { url, visibilitySeconds, handler: redriver(process.ports) }));
    return process;
  }

  /** Resolves once the node runs. `untilPlaced` waits for it to have its lanes. */
  startNode(spec: NodeSpec): Promise<NodeProcess> {
    return this.run(this.launchNode(spec));
  }

  /** The same, without letting time pass. */
  async launchNode(spec: NodeSpec): Promise<NodeProcess> {
    const { endpoint, name = `${endpoint}-${this.nodes.length + 1}` } = spec;
    const process = this.spawn(name, spec.process);
    const node = await this.runNodeIn(process, spec);
    return this.addNode(process, endpoint, node, () => this.stop(process, node));
  }

  /** Runs a node that is named after its process, and records its handlers' calls. */
  runNodeIn(
    process: Process,
    { process: _, vitals, ...options }: NodeSpec,
    onTable?: NodeHost['onTable'],
  ): Promise<Node> {
    const handlers = Object.entries(options.handlers).map(([type, handler]) => [
      type,
      (command: Command, ctx: Context) =>
        this.record(process, options.endpoint, command, () => handler(command, ctx, process)),
    ]);
    return runNode(
      process.ports,
      { ...options, name: process.name, handlers: Object.fromEntries(handlers) },
      { vitals, onTable },
    );
  }

  addNode(process: Process, endpoint: string, { health }: Node, stop: () => Promise<void>): NodeProcess {
    const added = Object.assign(process, { endpoint, health, stop });
    this.nodes.push(added);
    return added;
  }

  /** A client in a process of its own. Use it inside `run`. */
  async startClient(name: string, options?: ProcessOptions): Promise<Client & { process: Process }> {
    const process = this.spawn(name, options);
    return { ...(await this.run(openClient(process.ports))), process };
  }

  /** Runs `use` with the test's own client. */
  withClient<T>(use: (client: Client) => Promise<T>, withinMs?: number): Promise<T> {
    return this.run((this.ownClient ??= openClient(this.ports)).then(use), withinMs);
  }

  send(type: string, key: string, body?: unknown, options?: CommandOptions) {
    return this.withClient((client) => client.send(type, key, body, options));
  }

  publish(type: string, key: string, body?: unknown, options?: SendOptions) {
    return this.withClient((client) => client.publish(type, key, body, options));
  }

  request(type: string, key: string, body?: unknown, options?: RequestOptions) {
    return this.withClient((client) => client.request(type, key, body, options));
  }

  /** Has the leader apply a move, pin, spread, drain or pause. Rejects with its reason if it refuses. */
  async ask(request: AdminRequest): Promise<void> {
    const id = await this.run(storeRequest(this.ports, request));
    const outcome = () => this.inspect.table?.outcomes.find((one) => one.id === id);
    await this.until(outcome);
    if (outcome()?.refusal) throw new Error(outcome()?.refusal);
  }

  /** The live router that the lease names. */
  leader(): RouterProcess | undefined {
    const { lease } = this.inspect;
    return this.routers.findLast(
      ({ alive, name }) => alive && lease && !lease.released && name === nameOf(lease.holder),
    );
  }

  /** The node that the table gives a key's lane to, even if it has crashed. */
  ownerOf(endpoint: string, key: string): NodeProcess | undefined {
    const { owner = '', next } = this.inspect.laneOf(endpoint, key);
    return this.nodes.findLast(({ name }) => !next && name === nameOf(owner));
  }

  /** The calls that returned, for one key or for all. */
  handled(key?: string): HandlerCall[] {
    return this.calls.filter((call) => call.outcome === 'returned' && call.key === (key ?? call.key));
  }

  /** Waits until live nodes work all the lanes of their endpoints, and no lane has moved for two heartbeats. */
  async untilPlaced(withinMs?: number): Promise<void> {
    let still = { table: this.inspect.table, since: this.now };
    const isPlaced = () => {
      const { table } = this.inspect;
      if (table !== still.table) still = { table, since: this.now };
      if (!table || this.now - still.since < 2000) return false;
      const live = this.nodes.filter((node) => node.alive);
      return table.lanes.every(({ endpoint, index, next }) => {
        const nodes = live.filter((node) => node.endpoint === endpoint && !table.paused.includes(endpoint));
        return nodes.length === 0 || (!next && nodes.some((node) => node.health().lanes.includes(index)));
      });
    };
    await this.until(isPlaced, withinMs);
  }

  /** Waits until no command or event is queued or under way. Parked ones may remain. Resolves with the time it took. */
  untilIdle(withinMs?: number): Promise<number> {
    return this.until(() => this.inspect.isIdle, withinMs);
  }

  /** As SIGTERM would. */
  private async stop(process: Process, running: { stop(): Promise<void> }): Promise<void> {
    let stopped = false;
    process.resume(() => void running.stop().then(() => (stopped = true)));
    await this.until(() => stopped || !process.alive);
    process.crash();
  }

  private async record(process: Process, endpoint: string, command: Command, handle: () => unknown) {
    // A process that a handler has crashed must not finish the work that was queued in the same instant.
    if (!process.alive) return new Promise(() => {});
    const { id, type, key, body, attempt } = command;
    const call: HandlerCall = { id, type, key, body, attempt, node: process.name, endpoint, startedAt: this.now };
    if (this.options.recordCalls ?? true) this.calls.push(call);
    const end = (outcome: HandlerCall['outcome']) =>
      process.alive && Object.assign(call, { outcome, endedAt: this.now });
    try {
      const value = await handle();
      end('returned');
      return value;
    } catch (error) {
      end('threw');
      throw error;
    }
  }
}
