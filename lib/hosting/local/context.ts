import { readClusterView } from '../../cluster/view-store';
import { sleep } from '../../platform/async/time';
import type { Connection } from '../../platform/aws/connect';
import type { Deployment } from '../../protocol/deployment';
import { parallelForwarder, runRouter, type Router } from '../../router';
import { readStoredDeployment } from '../../routing/deployment-store';
import { publishDeployment } from '../../routing/publish';
import { readTable } from '../../routing/table-store';
import { runMapping } from './mapping';
import { runRedrive } from './redrive';

const LEADER_MS = 30_000;

/** Runs in this process what Lambda runs for one context: its routers, its redrive function and any forwarder. */
export class LocalContext {
  private readonly routers: Router[] = [];
  private redrive?: ReturnType<typeof runRedrive>;
  private mapping?: Promise<ReturnType<typeof runMapping>>;

  constructor(private readonly ports: Connection) {}

  /** Does what a deploy does. If any router runs here, it resolves once the leader has put the deployment in force. */
  async deploy(deployment: Deployment, routers: number): Promise<void> {
    const { ports } = this;
    await publishDeployment(ports, deployment);
    this.redrive ??= runRedrive(ports);
    if (deployment.config.forwarding === 'parallel') {
      this.mapping ??= this.forwardOnceTableExists(deployment);
    } else {
      void this.mapping?.then((mapping) => mapping.stop());
      this.mapping = undefined;
    }
    await Promise.all(this.routers.splice(routers).map((router) => router.stop()));
    while (this.routers.length < routers) this.routers.push(runRouter(ports, { seat: this.routers.length + 1 }));
    await Promise.all(this.routers.map(({ started }) => started));
    if (routers > 0) await this.untilInForce();
  }

  /** The leader's view must have every router in it, so that the first `status` lists them all. */
  private async untilInForce(): Promise<void> {
    const { ports } = this;
    const { rev } = await readStoredDeployment(ports);
    for (const deadline = ports.clock.now() + LEADER_MS; ports.clock.now() < deadline; await sleep(ports.clock, 20)) {
      const [table, view] = await Promise.all([readTable(ports), readClusterView(ports)]);
      if (table?.value.deploymentRev === rev && (view?.routers.length ?? 0) >= this.routers.length) return;
    }
    throw new Error('no router has put the config in force; the warnings above say why');
  }

  /** A batch taken before there is a table would fail, and stay hidden for its whole timeout. */
  private async forwardOnceTableExists({ entryQueueUrl }: Deployment) {
    const { ports } = this;
    while (!(await readTable(ports).catch(() => undefined))) await sleep(ports.clock, 100);
    return runMapping(ports, entryQueueUrl, parallelForwarder(ports));
  }
}
