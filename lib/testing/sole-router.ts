import { stepTowards } from '../cluster/lane-assignment';
import { Ingress } from '../messaging/ingress';
import { redriver } from '../parking/redrive';
import { Loop } from '../platform/async/loop';
import type { Ports, Received } from '../platform/ports';
import { workGroups } from '../platform/sqs/groups';
import type { Deployment } from '../protocol/deployment';
import { abilitiesOf, type NodeBeat } from '../protocol/heartbeat';
import { storesOf } from '../routing/aggregates';
import type { RoutingTable } from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import { PROTOCOL } from '../protocol/version';
import { Forwarder } from '../router/forwarding/forwarder';
import { Waker } from '../router/forwarding/waker';
import { applyDeployment } from '../routing/generations';
import { readTable, writeTable } from '../routing/table-store';
import { fireDue } from '../timers/firer';
import { earliestDueAt } from '../timers/store';

/**
 * The router's work where no process can fail: the real forwarder, firing of timers and redrive function, with no election and no watch on
 * heartbeats. Each node gets its endpoint's lane once, and keeps it.
 */
export class SoleRouter {
  private table: RoutingTable;
  private readonly firing: Loop;
  private nextDueAt = Infinity;

  constructor(
    private readonly ports: Ports,
    deployment: Deployment,
  ) {
    this.table = { ...applyDeployment(undefined, deployment, ''), protocol: PROTOCOL };
    const ingress = new Ingress(ports, deployment);
    const fire = async () => {
      if (this.nextDueAt > ports.clock.wall()) return;
      this.nextDueAt = Infinity;
      await fireDue(ports, ingress, ports.clock.wall());
      this.expectTimer((await earliestDueAt(ports)) ?? Infinity);
    };
    this.firing = new Loop(ports, 'fire timers', fire, () => this.nextDueAt - ports.clock.wall());
  }

  async start(nodes: readonly NodeBeat[]): Promise<void> {
    const { ports, table } = this;
    const evidence = { ownerIsDead: false, coolingForMs: 0 };
    const ownerAt = (endpoint: string) => nodes.find((node) => node.endpoint === endpoint)?.id;
    await this.write({
      lanes: table.lanes.map((lane) => stepTowards(lane, ownerAt(lane.endpoint), table.version + 1, evidence)),
      stores: storesOf(nodes, ports.clock.wall()),
      abilities: Object.fromEntries(nodes.map((node) => [node.endpoint, abilitiesOf(node)])),
    });
    const source = { table: () => this.table, confirm: () => this.table };
    const forwarder = new Forwarder(ports, 'router', source, new Waker(ports, {}), () => 0);
    const forward = (batch: Received[]) => workGroups(batch, (group, members) => forwarder.forward(group, members));
    void this.consume(table.deployment.entryQueueUrl, forward);
    void this.consume(table.deployment.retryQueueUrl, redriver(ports));
  }

  /** To be called when a timer has entered the index. */
  expectTimer(dueAt: number): void {
    this.nextDueAt = Math.min(this.nextDueAt, dueAt);
    this.firing.runNow();
  }

  /** Nodes forget what they have cached when the rules' version changes. */
  dropCaches(): Promise<void> {
    return this.write({ rulesVersion: this.table.version + 1 });
  }

  private async write(changes: Partial<RoutingTable>): Promise<void> {
    this.table = { ...this.table, ...changes, version: this.table.version + 1 };
    // Of two calls that overlap, the second fails its condition and must write again.
    while (!(await writeTable(this.ports, this.table, (await readTable(this.ports))?.rev ?? null)));
  }

  /** As Lambda's event source mapping does. `work` returns the messages that are to come again. */
  private async consume(url: string, work: (batch: Received[]) => Promise<Received[]>): Promise<never> {
    const { queues } = this.ports;
    for (;;) {
      const batch = await queues.receive(url, { waitSeconds: 20, visibilitySeconds: TIMING.waitingVisibilitySeconds });
      const failed = await work(batch);
      const handles = batch.filter((message) => !failed.includes(message)).map(({ handle }) => handle);
      await queues.delete(url, handles);
    }
  }
}
