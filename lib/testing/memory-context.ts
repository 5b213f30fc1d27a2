import { runNode, type Node } from '../node/node';
import type { Clock, Item, Log, Ports, Received } from '../platform/ports';
import { guardedLog } from '../platform/telemetry/guarded-log';
import type { Config } from '../protocol/config';
import { openedIn, readEntry } from '../protocol/entry';
import { CONTROL_MESSAGE, type NodeBeat } from '../protocol/heartbeat';
import type { Message } from '../protocol/message';
import { PARTITIONS } from '../protocol/partitions';
import { dueAtOf, TIMER } from '../protocol/timers';
import { TIMING } from '../protocol/timing';
import { readDeployment } from '../routing/deployment-store';
import { publishDeployment } from '../routing/publish';
import type { NodeSpec } from './context-options';
import { MemoryAws } from './memory-aws';
import { OutageNaps } from './outage-naps';
import { SoleRouter } from './sole-router';
import { VirtualTime } from './virtual-time';

export interface LogLine {
  readonly level: 'info' | 'warn';
  readonly message: string;
  readonly fields?: object;
}

/** Nodes start this long before a test's first moment, so that their next read of the routing table is due by then. */
const START_MS = TIMING.nodeLeaseMs;

/** A deployed context in this process: real nodes and a router, on queues in memory and on virtual time. */
export class MemoryContext {
  readonly time: VirtualTime;
  readonly logs: LogLine[] = [];
  /** What has come to the router. */
  readonly commands: Message[] = [];
  readonly events: Message[] = [];
  /** For the router, and for what a test does as an operator. */
  readonly ports: Ports;
  readonly clientPorts: Ports;
  private readonly aws: MemoryAws;
  private readonly nodes = new Map<string, Node>();
  private readonly naps = new Map<string, OutageNaps>();
  private readonly firstBeats: NodeBeat[] = [];
  private readonly clientWaits = new Set<() => void>();
  private router?: SoleRouter;

  constructor(config: Config, startAt: number, onTimeChange?: (now: number) => void) {
    this.time = new VirtualTime(startAt - START_MS, (now) => now >= startAt && onTimeChange?.(now));
    this.aws = new MemoryAws(config, this.time.clock, {
      onEntry: (received) => {
        for (const message of this.messageIn(received)) (message.event ? this.events : this.commands).push(message);
      },
      onLaneMessage: (endpoint) => this.naps.get(endpoint)?.wake(),
      onControlMessage: (body) => {
        for (const [endpoint, node] of this.nodes) this.naps.get(endpoint)?.hear(body, node.health().outage);
        const beat = this.router ? undefined : CONTROL_MESSAGE.decode(body);
        if (beat?.kind === 'node') this.firstBeats.push(beat);
      },
      onPut: (item) => this.stored(item),
    });
    this.ports = this.aws.ports(this.time.clock, this.logTo());
    this.clientPorts = this.aws.ports({ ...this.time.clock, after: this.clientAfter }, this.logTo());
  }

  async start(nodes: readonly NodeSpec[]): Promise<void> {
    const { aws, ports, time } = this;
    await publishDeployment(ports, aws.deployment);
    for (const options of nodes) {
      const { endpoint, name = endpoint, log } = options;
      // `runNode` says what is wrong with an endpoint that has no lane, so the lane is looked up only later.
      const lane = () => aws.laneOf(endpoint);
      const naps = new OutageNaps(time, endpoint, lane);
      this.naps.set(endpoint, naps);
      const clock = time.clockOfNode(() => lane().depth > 0 && !naps.isNapping);
      this.nodes.set(endpoint, await runNode(aws.ports(clock, this.logTo(log)), { ...options, name }));
    }
    await time.run(0);
    this.router = new SoleRouter(ports, await readDeployment(ports));
    await this.router.start(this.firstBeats);
    await time.run(START_MS);
  }

  /** Whether no node has work left, other than in an outage, which only the test can end. */
  get isSettled(): boolean {
    const isIdle = (endpoint: string, node: Node) =>
      this.aws.laneOf(endpoint).depth === 0 || node.health().outage.length > 0;
    const isRetrying = this.aws.queue(this.aws.deployment.retryQueueUrl).depth > 0;
    return !isRetrying && [...this.nodes].every(([endpoint, node]) => isIdle(endpoint, node));
  }

  /** Lets the context run, and time pass if need be, until `work` has ended. */
  async runUntil<T>(work: Promise<T>): Promise<T> {
    let hasEnded = false;
    const end = () => (hasEnded = true);
    work.then(end, end);
    await this.time.run(Infinity, () => hasEnded);
    return work;
  }

  /** What an external endpoint's queue has got. */
  deliveredTo(endpoint: string): Message[] {
    return this.aws
      .laneOf(endpoint)
      .peek()
      .flatMap((received) => this.messageIn(received));
  }

  /** To be called when state has been stored behind the nodes' backs. */
  async dropCaches(): Promise<void> {
    await this.router?.dropCaches();
  }

  private stored({ pk, sk, data }: Item): void {
    if (pk.startsWith(PARTITIONS.result)) for (const wake of [...this.clientWaits]) wake();
    if (pk.startsWith(PARTITIONS.due)) this.router?.expectTimer(dueAtOf(sk));
    // A timer's command never passes through the entry queue. The router marks its record just before routing it.
    const timer = pk.startsWith(PARTITIONS.timer) && TIMER.decode(data);
    if (timer && timer.status === 'firing' && !timer.command.tick?.instead)
      this.commands.push({ ...timer.command, sentAt: this.time.now, sequence: '0' });
  }

  private messageIn(received: Received): Message[] {
    return openedIn(readEntry(received, this.aws.deployment.eventsTopicArn)).map(({ message }) => message);
  }

  private logTo(own?: Log): Log {
    const write = (level: LogLine['level']) => (message: string, fields?: object) => {
      this.logs.push({ level, message, fields });
      if (own) guardedLog(own)[level](message, fields);
    };
    return { info: write('info'), warn: write('warn') };
  }

  /**
   * A client sends at once, without the context running. It sleeps only between looks for a result, so it is woken when
   * one is stored, and a request takes no more virtual time than its command does.
   */
  private readonly clientAfter: Clock['after'] = (ms, task) => {
    const cancel = () => {
      cancelTimer();
      return this.clientWaits.delete(wake);
    };
    const wake = () => cancel() && task();
    const cancelTimer = this.time.clock.after(ms, wake);
    this.clientWaits.add(wake);
    if (ms <= 0) void Promise.resolve().then(wake);
    return cancel;
  };
}
