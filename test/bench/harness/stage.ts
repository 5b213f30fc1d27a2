import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Connection } from '../../../lib/platform/aws/connect';
import type { LanewayConfig } from '../../../lib/protocol/config';
import { workerOf, type RoutingTable } from '../../../lib/protocol/routing-table';
import { readTable } from '../../../lib/routing/table-store';
import type { Part } from '../contenders';
import { awsAs, CONTEXT, QUIET, STAGEHAND, type Address } from './site';
import { startWorker, type Worker } from './workers';

export async function until(what: string, condition: () => unknown, withinMs = 180_000): Promise<void> {
  for (const deadline = performance.now() + withinMs; !(await condition()); await sleep(20)) {
    if (performance.now() > deadline) throw new Error(`gave up waiting until ${what}`);
  }
}

/** The emulators in a process of their own, and the benchmark's own way in. */
export class Stage {
  readonly emulator = startWorker();
  address!: Address;
  ports!: Connection;

  get entryUrl(): string {
    return this.address.deployment.entryQueueUrl;
  }

  get laneUrls(): string[] {
    return Object.values(this.address.deployment.laneUrls).flat();
  }

  async open(config: LanewayConfig, latencyMs?: number): Promise<this> {
    this.ports?.close();
    this.address = await this.emulator.openContext(config, latencyMs);
    this.ports = connect({ context: CONTEXT, aws: awsAs(STAGEHAND, this.address.url) }, QUIET);
    return this;
  }

  async untilEmpty(urls = [this.entryUrl, ...this.laneUrls]): Promise<void> {
    for (const url of urls) await until(`${url} is empty`, async () => (await this.ports.queues.depth(url)) === 0);
  }

  untilTable(what: string, holds: (table: RoutingTable) => unknown): Promise<void> {
    return until(what, () => readTable(this.ports).then((stored) => stored && holds(stored.value)));
  }

  untilPlaced(): Promise<void> {
    return this.untilTable('each lane has a node', ({ lanes }) => lanes.every(workerOf));
  }

  cast(players: readonly (readonly [Worker, Part])[]): Promise<unknown> {
    return Promise.all(players.map(([worker, part]) => worker.play(this.address, part)));
  }

  /** Opens the entry queue to the workers, and measures them until `queues` are empty. */
  async race(workers: readonly Worker[], commands: number, queues?: string[]) {
    await this.emulator.takeRequests();
    const startedAt = performance.now();
    await Promise.all(workers.map((worker) => worker.go()));
    await this.untilEmpty(queues);
    const seconds = (performance.now() - startedAt) / 1000;
    const [requests, ...usages] = await Promise.all([
      this.emulator.takeRequests(),
      ...workers.map((worker) => worker.leave()),
    ]);
    return {
      rate: commands / seconds,
      requests: (requests.player ?? 0) / commands,
      cpuUs: usages.reduce((sum, { cpuUs }) => sum + cpuUs, 0) / commands,
      residentMb: usages[0].residentMb,
    };
  }
}
