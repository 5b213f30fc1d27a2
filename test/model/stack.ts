import { runNodeShift } from '../../lib/hosting/lambda/node-shift';
import { deployContext, deployFunction, removeFunction } from '../../lib/hosting/lambda/rollout';
import type { Invocation } from '../../lib/hosting/lambda/shift';
import { redriver } from '../../lib/parking/redrive';
import type { Functions, Received } from '../../lib/platform/ports';
import type { Deployment } from '../../lib/protocol/deployment';
import type { FunctionSeats } from '../../lib/protocol/scale';
import { scheduledSeats, shiftEvent, type ShiftEvent } from '../../lib/protocol/seat';
import { TIMING } from '../../lib/protocol/timing';
import { parallelForwarder, routerShifts, type RouterHost } from '../../lib/router';
import { Lambda } from './lambda';
import { EventSourceMapping, hurrying, type BatchHandler } from './mapping';
import type { Process, ProcessOptions } from './process';
import type { NodeProcess, NodeSpec, World } from './world';

const SHIFT_MS = 900_000;
const BATCH_TIMEOUT_MS = 20_000;
const MAPPING_ID = 'entry-mapping';
/** A schedule's tick can be some seconds late. */
const TICK_LATE_MS = 2000;

/** The construct's defaults. test/cdk checks that they are. */
export const STACK_DEFAULTS = { routerMb: 256, forwarderMb: 256, nodeMb: 512, maxForwarders: 250, reservedRouters: 11 };

export interface StackOptions extends Partial<typeof STACK_DEFAULTS>, Pick<RouterHost, 'onReport' | 'onSleepReport'> {
  /** Whether functions have only their share of a core. @default true */
  readonly chargesCpu?: boolean;
  /** @default from 10 s to a minute */
  readonly switchMs?: readonly [number, number];
  /** The entry queue's. @default 30 */
  readonly visibilitySeconds?: number;
  /** For each process that a function starts. */
  processOptions?(): ProcessOptions;
}

export interface LambdaNodesSpec {
  readonly endpoint: string;
  readonly minCount?: number;
  readonly maxCount?: number;
  /** The options of each node that it starts. */
  node(process: Process): Omit<NodeSpec, 'endpoint'>;
  onStarted?(node: NodeProcess): void;
}

/** What the construct deploys, on the model of Lambda: the functions, their schedules and mappings, and the deploy hook. */
export class Stack {
  readonly lambda: Lambda;
  /** The processes of the forwarder and the redrive function. */
  readonly environments: Process[] = [];
  private readonly options: StackOptions & typeof STACK_DEFAULTS;
  private readonly hook: Functions;
  private readonly groups = new Map<string, FunctionSeats>();
  private builds = 0;
  private redeploys = Promise.resolve();

  constructor(
    private readonly world: World,
    options: StackOptions = {},
  ) {
    this.options = { ...STACK_DEFAULTS, ...options };
    this.lambda = new Lambda(world);
    this.hook = this.lambda.portOf(world.spawn('hook', { sheltered: true }));
  }

  get mapping(): EventSourceMapping | undefined {
    return this.lambda.mappings.get(MAPPING_ID);
  }

  /** The context's part of a deploy. The first also deploys the routers. */
  async deploy(deployment: Deployment): Promise<void> {
    const { lambda, world, options } = this;
    const hasMapping = deployment.config.forwarding !== 'leader';
    if (hasMapping && !this.mapping) {
      const forward = (process: Process) => parallelForwarder(process.ports, lambda.portOf(process));
      lambda.mappings.set(
        MAPPING_ID,
        this.consume('forwarder', deployment.entryQueueUrl, options.maxForwarders, forward),
      );
    }
    await deployContext(world.ports, this.hook, { ...deployment, mappingId: hasMapping ? MAPPING_ID : undefined });
    if (!hasMapping) {
      this.mapping?.remove();
      lambda.mappings.delete(MAPPING_ID);
    }
    if (this.groups.has('router')) return;
    this.consume('redrive', deployment.retryQueueUrl, 2, ({ ports }) => redriver(ports));
    await this.deployRouters();
  }

  /** Deploys a new build of the routers. */
  deployRouters(): Promise<void> {
    const { lambda, world, options } = this;
    const { routerMb: memoryMb, onReport, onSleepReport } = options;
    const group = {
      crew: 'router',
      name: 'router',
      functionName: 'router',
      seats: world.deployment.config.routers,
      fixedSeats: 0,
    };
    return this.deployShifts(group, memoryMb, options.reservedRouters || undefined, () => {
      // The client for Lambda outlasts an invocation, and each invocation is a process of its own here.
      let port: Functions;
      const functions: Functions = {
        invoke: (name, event) => port.invoke(name, event),
        mappingState: (id) => port.mappingState(id),
        switchMapping: (id, state) => port.switchMapping(id, state),
      };
      const serve = routerShifts({ functions, memoryMb, onReport, onSleepReport });
      return (process, invocation) => {
        port = lambda.portOf(process);
        world.routers.push(
          Object.assign(process, {
            seat: invocation.event.seat,
            stop: () => this.redeploy('router', () => this.deployRouters()),
          }),
        );
        return serve(process.ports, invocation);
      };
    });
  }

  /** As `LambdaNodes` does, the first time or with a new build. */
  deployNodes(spec: LambdaNodesSpec): Promise<void> {
    const { world } = this;
    const { endpoint, minCount: fixedSeats = 0, maxCount: seats = world.deployment.laneUrls[endpoint]!.length } = spec;
    const group = { crew: endpoint, name: endpoint, endpoint, functionName: `nodes-${endpoint}`, seats, fixedSeats };
    return this.deployShifts(
      group,
      this.options.nodeMb,
      undefined,
      () => (process, invocation) =>
        runNodeShift(process.ports, invocation, async (onTable) => {
          const vitals = () => ({ cpu: process.cpu?.sample() ?? 0, memory: 0, loopDelayMs: 0 });
          const node = await world.runNodeIn(process, { vitals, ...spec.node(process), endpoint }, onTable);
          const added = world.addNode(process, endpoint, node, () =>
            this.redeploy(group.crew, () => this.deployNodes(spec)),
          );
          spec.onStarted?.(added);
          return node;
        }),
    );
  }

  async removeNodes(endpoint: string): Promise<void> {
    this.groups.delete(endpoint);
    await this.redeploys;
    await removeFunction(this.world.ports, endpoint, 'removed');
  }

  /** The way to stop a shift is to deploy a new build. CloudFormation runs one deploy at a time. */
  private redeploy(crew: string, deploy: () => Promise<void>): Promise<void> {
    return (this.redeploys = this.redeploys.then(() => (this.groups.has(crew) ? deploy() : undefined)));
  }

  private spawn(name: string, memoryMb: number): Process {
    const { chargesCpu = true, processOptions } = this.options;
    return this.world.spawn(name, { ...processOptions?.(), memoryMb: chargesCpu ? memoryMb : undefined });
  }

  private consume(name: string, url: string, maxConcurrency: number, handlerIn: (process: Process) => BatchHandler) {
    const { forwarderMb, visibilitySeconds = 30, switchMs = [10_000, 60_000] } = this.options;
    const memoryMb = name === 'forwarder' ? forwarderMb : STACK_DEFAULTS.routerMb;
    const target = this.lambda.define<Received[], Received[]>(name, {
      memoryMb,
      timeoutMs: Math.min(BATCH_TIMEOUT_MS, visibilitySeconds * 1000),
      init: () => {
        let handle: BatchHandler;
        let process: Process | undefined;
        return (batch) => {
          if (!process?.alive) {
            process = this.spawn(`${name}-${this.environments.length + 1}`, memoryMb);
            this.environments.push(process);
            handle = hurrying(process.ports, url, handlerIn(process));
          }
          const running = process;
          return { process, done: new Promise((resolve) => running.resume(() => resolve(handle(batch)))) };
        };
      },
    });
    return new EventSourceMapping(this.world, target, { url, visibilitySeconds, maxConcurrency, switchMs });
  }

  private async deployShifts(
    group: FunctionSeats,
    memoryMb: number,
    reserved: number | undefined,
    init: () => (process: Process, invocation: Invocation) => Promise<void>,
  ): Promise<void> {
    const { lambda, world } = this;
    const isNew = !lambda.functions.has(group.functionName);
    const target = lambda.define<ShiftEvent, void>(group.functionName, {
      ...{ memoryMb, reserved, timeoutMs: SHIFT_MS },
      init: () => {
        const serve = init();
        return (event, remainingMs) => {
          const process = this.spawn(event.name, memoryMb);
          const done = serve(process, { event, remainingMs });
          // The handler closes its connections, so nothing of an invocation outlasts it.
          const close = () => world.time.after(0, () => process.crash());
          done.then(close, close);
          return { process, done };
        };
      },
    });
    const tick = () => {
      const current = this.groups.get(group.crew);
      for (let seat = 1; current && seat <= scheduledSeats(current); seat++)
        world.time.after(world.random.next() * TICK_LATE_MS, () => target.enqueue(shiftEvent(current, seat)));
      world.time.after(TIMING.tickMs, tick);
    };
    if (isNew) world.time.after(world.random.next() * TIMING.tickMs, tick);
    this.groups.set(group.crew, group);
    await deployFunction(world.ports, this.hook, group, `build-${++this.builds}`);
  }
}
