import { checkRoomForNode } from '../cluster/node-limit';
import { nextStrain, type Strain } from '../cluster/strain';
import { suggest } from '../config/suggest';
import { LaneWorker } from '../lanes/lane-worker';
import { Loop } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import type { Messages, Unchecked } from '../protocol/declarations';
import type { Deployment } from '../protocol/deployment';
import { aggregateAbility } from '../protocol/heartbeat';
import type { ParkOrder } from '../protocol/held-back';
import { own } from '../protocol/json';
import { laneEndpoints, type RoutingTable } from '../protocol/routing-table';
import { readDeployment } from '../routing/deployment-store';
import { readTable } from '../routing/table-store';
import { IdPages } from '../state/id-pages';
import { repositoryFor } from '../state/repository';
import { Activation } from './activation/activation';
import { Calls } from './execution/calls';
import { MissingAbilities } from './execution/missing-abilities';
import { settingsOf, type RunOptions, type Settings } from './options';
import { Breaker } from './retry/breaker';
import { Quarantine } from './retry/quarantine';
import { wakeForOrders } from './retry/retrier';
import { Turns } from './retry/turns';
import type { NodeServices } from './services';
import { Stats } from './stats';
import type { Vitals } from './vitals';

export interface Health {
  /** False once the node has stalled or is stopping. An outage of what handlers depend on leaves it true. */
  readonly ok: boolean;
  readonly reason?: string;
  /** The indexes of the lanes that it works. */
  readonly lanes: readonly number[];
  /** Types that it holds back, because what their handlers depend on seems down. */
  readonly outage: readonly string[];
}

export interface Node {
  readonly name: string;
  health(): Health;
  /** Releases the lanes, lets running handlers finish within the deadline, and says goodbye. It never rejects. */
  stop(): Promise<void>;
}

/** What a node gets from, and tells, whatever runs it. */
export interface NodeHost {
  readonly vitals?: () => Vitals;
  /** Told of each read of the routing table. */
  readonly onTable?: (table: RoutingTable) => void;
}

const NO_VITALS = (): Vitals => ({ cpu: 0, memory: 0, loopDelayMs: 0 });

/** Runs a node over any ports. */
export async function runNode<M extends Messages = Messages, State = Unchecked>(
  ports: Ports,
  options: RunOptions<M, State>,
  host: NodeHost = {},
): Promise<Node> {
  const settings = settingsOf(options as RunOptions);
  return keepRunning(ports, async (onReplaced) => {
    const [deployment] = await Promise.all([readDeployment(ports), checkRoomForNode(ports, settings.name)]);
    await checkEndpoint(ports, deployment, options.endpoint);
    return assembleNode(ports, deployment, settings, { ...host, onReplaced });
  });
}

const REJOIN_EVERY_MS = 1000;

/**
 * Starts a node, and starts it afresh whenever its context has been made anew, as by a restart of `laneway local`. All
 * that it has cached, from the table's version to its aggregates' state, is then of a context that is gone.
 */
async function keepRunning(ports: Ports, start: (onReplaced: () => void) => Promise<Node>): Promise<Node> {
  let rejoining: Loop | undefined;
  let isStopped = false;
  async function rejoin() {
    await node.stop();
    if (!isStopped) node = await start(onReplaced);
    void rejoining?.stop();
    rejoining = undefined;
  }
  function onReplaced() {
    if (isStopped || rejoining) return;
    ports.log.warn('the context has been made anew, so this node starts again');
    rejoining = new Loop(ports, 'start the node again', rejoin, REJOIN_EVERY_MS);
  }
  let node = await start(onReplaced);
  return {
    name: node.name,
    health: () => node.health(),
    stop() {
      isStopped = true;
      return rejoining ? rejoining.stop().then(() => node.stop()) : node.stop();
    },
  };
}

async function checkEndpoint(ports: Ports, { config }: Deployment, endpoint: string): Promise<void> {
  const configured = own(config.endpoints, endpoint);
  if (configured?.external)
    throw new Error(`${endpoint} is an external queue, so it has no nodes; choose another endpoint`);
  if (configured) return;
  // An endpoint that a deploy has removed keeps its lanes until they are drained.
  const table = await readTable(ports);
  if (table && laneEndpoints(table.value).includes(endpoint)) return;
  throw new Error(
    `"${endpoint}" is not an endpoint of ${config.name}; ${suggest(endpoint, Object.keys(config.endpoints))}`,
  );
}

function isSharedIn({ abilities }: RoutingTable, { endpoint, aggregateName }: Settings): boolean {
  if (aggregateName === undefined) return false;
  const ability = aggregateAbility(aggregateName);
  return Object.entries(abilities).some(([other, known]) => other !== endpoint && known.includes(ability));
}

const rounded = (share: number) => Math.round(share * 1000) / 1000;

function assembleNode(
  ports: Ports,
  deployment: Deployment,
  settings: Settings,
  host: NodeHost & { readonly onReplaced: () => void },
): Node {
  const { vitals = NO_VITALS, onReplaced } = host;
  const { name, endpoint, zone, capacity, aggregate, stateVersion, types, prefetch, cacheBytes } = settings;
  const calls = new Calls(ports.clock, settings);
  const services: NodeServices = {
    settings,
    repository: aggregate && repositoryFor(ports, aggregate),
    sharing: { isShared: false },
    idPages: new IdPages(ports, cacheBytes),
    turns: new Turns(settings, () => worker.reportNow()),
    calls,
    abilities: new MissingAbilities(ports.clock, settings),
    breaker: new Breaker(ports),
    quarantine: new Quarantine(ports.clock, calls.slots, settings.handlerTimeoutMs),
    stats: new Stats(ports),
  };
  const { abilities, breaker, stats } = services;
  // This is no error, since nodes with different handlers may share their settings.
  for (const type of Object.keys(settings.retry?.byType ?? {}).filter((one) => !types.includes(one)))
    ports.log.warn(`retry.byType names "${type}", which has no handler on this node; ${suggest(type, types)}`);
  let strain: Strain = { strained: false };
  let knownOrders: readonly ParkOrder[] = [];

  const worker: LaneWorker = new LaneWorker(ports, deployment, {
    ...{ name, endpoint, prefetch, cacheBytes, onReplaced },
    activate: (owner) => new Activation(owner, services),
    whyStalled: () => (calls.areStuck ? 'its handlers are stuck' : undefined),
    onTable(table, workload) {
      host.onTable?.(table);
      services.sharing.isShared ||= isSharedIn(table, settings);
      const { parkOrders = [] } = table;
      const fresh = parkOrders.filter(({ at }) => !knownOrders.some((known) => known.at === at));
      knownOrders = parkOrders;
      if (fresh.length > 0) wakeForOrders(fresh, endpoint, workload);
    },
    report(busyHandlers, readyKeys) {
      const { cpu, memory, loopDelayMs } = vitals();
      strain = nextStrain(strain, Math.max(cpu, memory, busyHandlers / settings.concurrency), ports.clock.now());
      return {
        ...{ zone, capacity, types, stateVersion, aggregate: settings.aggregateName },
        idWindowMs: aggregate && settings.idWindowMs,
        hasOwnStore: settings.hasOwnStore || undefined,
        ...{ cpu: rounded(cpu), memory: rounded(memory), loopDelayMs: Math.round(loopDelayMs) },
        busy: rounded(Math.min(1, Math.max(busyHandlers / settings.concurrency, readyKeys / prefetch))),
        strained: strain.strained,
        outage: breaker.detector.downTypes,
        lacks: abilities.report(),
        contended: services.turns.report(),
        progress: { ...stats.progress },
        hotKeys: stats.takeHotKeys(),
        entryBacklog: stats.takeEntryBacklog(),
        longestChain: stats.takeLongestChain(),
      };
    },
  });

  return {
    name,
    health() {
      const reason = worker.phase === 'running' ? worker.whyStalled() : 'it is stopping';
      return { ok: reason === undefined, reason, lanes: worker.laneIndexes, outage: breaker.detector.downTypes };
    },
    stop: () => worker.stop(settings.stopDeadlineMs).then(() => breaker.stop()),
  };
}
