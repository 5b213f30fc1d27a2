import { dropRedirect, putRedirect } from '../../lib/admin/redirects';
import { retry } from '../../lib/admin/retry';
import { announce } from '../../lib/cluster/heartbeat-sender';
import { idOf } from '../../lib/parking/chain';
import type { LanewayConfig } from '../../lib/protocol/config';
import { laneOf } from '../../lib/protocol/key';
import type { Parked } from '../../lib/protocol/parked';
import type { AdminRequest } from '../../lib/protocol/requests';
import { currentGeneration } from '../../lib/protocol/routing-table';
import { storeRequest } from '../../lib/routing/request-store';
import { eventEndpoints, routesFor } from '../../lib/routing/rules';
import { wakeRouter } from '../../lib/scaling/wake-router';
import { AUDIT, COMMANDS, EVENT, EXTERNAL, GATES, PRINT, RELAY, SIDING, type CHANGES, type REPAIRS } from './plan';
import type { Simulation } from './simulation';

export const ACTOR = { who: 'simulation' };

const MOVES = [COMMANDS, COMMANDS, ['Add'], ['Add'], ['Transfer'], [EVENT], [EVENT]];

/** What people and their tools do on purpose. */
export class Operator implements Record<(typeof CHANGES)[number] | (typeof REPAIRS)[number], () => void> {
  private readonly laneCounts = new Map<string, number>();
  private readonly homes = new Map<string, string>();
  /** The endpoints that a deploy has removed at some time. */
  readonly everRemoved = new Set<string>();
  private removed?: string;
  private forwarding: LanewayConfig['forwarding'];
  private deploying = false;

  constructor(private readonly sim: Simulation) {
    const { plan, random } = sim;
    const together = random.chance(0.5);
    for (const endpoint of [...plan.workers, ...(plan.audit ? [AUDIT] : [])]) {
      this.laneCounts.set(endpoint, random.int(1, endpoint === AUDIT ? 1 : 3));
    }
    if (plan.gates) for (const gate of [...GATES, SIDING]) this.laneCounts.set(gate, 1);
    for (const type of [...COMMANDS, EVENT]) this.homes.set(type, together ? 'a' : random.pick(plan.workers));
    this.forwarding = plan.parallel ? 'parallel' : plan.lambda ? 'auto' : 'leader';
  }

  get config(): LanewayConfig {
    const { audit, external, gates, lambda } = this.sim.plan;
    const endpoints = [...this.laneCounts].filter(([name]) => name !== this.removed);
    return {
      name: 'bank',
      endpoints: {
        ...Object.fromEntries(endpoints.map(([name, lanes]) => [name, { lanes }])),
        ...(external && { [EXTERNAL]: { external } }),
      },
      routes: [
        ...COMMANDS.map((type) => ({ type: this.routeOf(type), to: this.homes.get(type)! })),
        ...(external ? [{ type: PRINT, to: EXTERNAL }] : []),
        ...(gates ? [{ type: RELAY, to: GATES[0]! }] : []),
      ],
      subscriptions: { [EVENT]: [this.homes.get(EVENT)!, ...(audit ? [AUDIT] : []), ...(external ? [EXTERNAL] : [])] },
      forwarding: this.forwarding,
      sleepAfterSeconds: lambda?.sleepAfterSeconds,
    };
  }

  private routeOf(type: string): string {
    return this.sim.plan.byPrefix ? `${type.slice(0, -1)}*` : type;
  }

  /** Undoes what would keep messages waiting for ever. */
  async restore(): Promise<void> {
    const { world, plan } = this.sim;
    if (this.removed) {
      this.removed = undefined;
      await this.publish();
    }
    if (!plan.actions.includes('pause')) return;
    for (const endpoint of plan.workers) await world.run(this.store({ kind: 'resume', endpoint }));
  }

  join(endpoint = this.worker()): void {
    const { fleet } = this.sim;
    const nodes = fleet.nodes.filter((node) => node.endpoint === endpoint);
    if (nodes.length < 3 && endpoint !== this.removed) fleet.startNode(endpoint);
  }

  leave(): void {
    const node = this.sim.random.pick(this.sim.fleet.nodes);
    this.sim.trace(() => `${node?.name} is told to stop`);
    if (node) this.sim.fleet.stop(node);
  }

  /** A router's shift ends, and the next starts while it is still handing over. */
  shift(): void {
    const router = this.sim.random.pick(this.sim.fleet.routers);
    this.sim.trace(() => `${router?.name} is told to stop`);
    if (router) this.sim.fleet.stop(router);
  }

  move(types = this.sim.random.pick(MOVES)): void {
    const { world, random, plan, ledger } = this.sim;
    const { rules } = currentGeneration(world.inspect.table!);
    const now =
      types[0] === EVENT ? eventEndpoints(rules, EVENT) : routesFor(rules.routes, types[0]!).map(({ to }) => to);
    const source = now.find((endpoint) => plan.workers.includes(endpoint));
    const to = random.pick(plan.workers.filter((endpoint) => endpoint !== source));
    const unordered = plan.unordered && random.chance(0.5);
    ledger.unordered ||= unordered;
    const named =
      plan.byPrefix && types[0] !== EVENT && random.chance(0.7) ? types.map((type) => this.routeOf(type)) : types;
    this.ask({ kind: 'move', types: named, to, from: types[0] === EVENT ? source : undefined, split: true, unordered });
  }

  pin(): void {
    const { random, plan, fleet } = this.sim;
    const node = random.pick(fleet.nodes);
    if (!node) return;
    const { endpoint, name } = node;
    const key = random.pick(plan.keys);
    // A key changes its lane only where it collides with another, here one that has no traffic.
    const laneOfKey = (one: string) => laneOf(one, this.laneCounts.get(endpoint)!);
    const other = [...'abcdefghijklmnop'].find((one) => laneOfKey(one) === laneOfKey(key)) ?? key;
    const pin = { kind: 'pin', endpoint, key, node: name } as const;
    const spread = { kind: random.pick(['spread', 'spread', 'unspread'] as const), endpoint, keys: [other, key] };
    this.ask(random.pick<AdminRequest>([pin, { ...pin, key: other }, { kind: 'unpin', key }, spread]));
  }

  drain(): void {
    const { random, fleet } = this.sim;
    const node = random.pick(fleet.nodes);
    if (node) this.ask({ kind: random.pick(['drain', 'drain', 'undrain'] as const), node: node.name });
  }

  pause(): void {
    this.ask({ kind: this.sim.random.pick(['pause', 'resume', 'resume'] as const), endpoint: this.worker() });
  }

  lanes(): void {
    this.deploy(() => this.laneCounts.set(this.worker(), this.sim.random.int(1, 4)));
  }

  /** A deploy sends a type elsewhere, or removes an endpoint, or brings it back. */
  routes(): void {
    const { random, plan } = this.sim;
    this.deploy(() => {
      if (random.chance(0.3)) this.removed = this.removed ? undefined : this.worker();
      if (this.removed) this.everRemoved.add(this.removed);
      const changed = random.pick([...this.homes.keys()]);
      for (const [type, home] of this.homes) {
        if (type !== changed && home !== this.removed) continue;
        this.homes.set(type, random.pick(plan.workers.filter((endpoint) => endpoint !== this.removed)));
      }
    });
  }

  /** The mapping goes on for a while after a switch to the leader, so the forwarders are left running. */
  mode(): void {
    const { plan, random } = this.sim;
    const modes = plan.lambda ? (['auto', 'auto', 'parallel', 'leader'] as const) : (['parallel', 'leader'] as const);
    this.deploy(() => (this.forwarding = random.pick(modes.filter((mode) => mode !== this.forwarding))));
  }

  /** Another operator sometimes discards the same record while its retry runs. */
  retry(
    record = this.sim.random.pick(this.sim.world.inspect.parked().filter(({ status }) => status === 'failed')),
  ): void {
    const { world, random, plan, fleet, ledger } = this.sim;
    if (!record) return;
    if (random.chance(0.7)) fleet.fixed.add(ledger.dutyIn(record).body.tag);
    const selection = random.pick([{}, { key: record.group }, { id: idOf(record) }]);
    this.sim.trace(() => `OPERATOR retries ${JSON.stringify(selection)}`);
    this.sim.background(retry(world.ports, ACTOR, selection));
    if (plan.actions.includes('discard') && random.chance(0.5))
      this.soon(10 * plan.latencyMs[1], () => this.discard(record));
  }

  discard(record = this.sim.random.pick(this.sim.world.inspect.parked())): void {
    const { random, answers } = this.sim;
    if (!record) return;
    const selection = random.chance(0.2) ? { key: record.group } : { id: idOf(record) };
    this.sim.trace(() => `OPERATOR discards ${JSON.stringify(selection)}`);
    this.sim.background(answers.discard(record.group, selection));
  }

  /** A command has just been parked as failed, and an operator who is watching may act at once. */
  notice(record: Parked): void {
    const { random, plan } = this.sim;
    const action = random.pick((['retry', 'discard'] as const).filter((one) => plan.actions.includes(one)));
    if (action && random.chance(0.7)) this.soon(1000, () => this[action](record));
  }

  redirect(): void {
    const { world, random } = this.sim;
    const redirect = { from: this.worker(), to: this.worker(), type: random.pick([undefined, undefined, 'Add']) };
    const adds = random.chance(0.75);
    this.sim.trace(() => `OPERATOR ${adds ? 'adds' : 'removes'} the redirect ${JSON.stringify(redirect)}`);
    this.sim.background(
      adds ? putRedirect(world.ports, ACTOR, redirect) : dropRedirect(world.ports, ACTOR, redirect.from, redirect.type),
    );
  }

  private soon(withinMs: number, act: () => void): void {
    const { world, random } = this.sim;
    this.sim.background(new Promise((resolve) => world.time.after(random.next() * withinMs, () => resolve(act()))));
  }

  private worker(): string {
    return this.sim.random.pick(this.sim.plan.workers);
  }

  private ask(request: AdminRequest): void {
    this.sim.background(this.store(request));
  }

  private async store(request: AdminRequest): Promise<void> {
    const { ports, deployment } = this.sim.world;
    this.sim.trace(() => `OPERATOR asks ${JSON.stringify(request)}`);
    await storeRequest(ports, request);
    await announce(ports, deployment.controlTopicArn, { kind: 'request' }).catch(this.sim.tolerate);
    if (this.sim.serverless) await wakeRouter(ports, deployment);
  }

  /** CloudFormation runs one deploy at a time. */
  private deploy(change: () => void): void {
    if (this.deploying) return;
    this.deploying = true;
    change();
    this.sim.background(this.publish().finally(() => (this.deploying = false)));
  }

  private publish(): Promise<void> {
    this.sim.trace(() => `OPERATOR deploys ${JSON.stringify(this.config)}`);
    const deployed = this.sim.world.deploy(this.config);
    this.sim.ledger.watchQueues();
    const { serverless, world } = this.sim;
    return serverless ? deployed.then(() => world.run(serverless.deployNodes())) : deployed;
  }
}
