// Real processes on the embedded AWS, for jest and for scripts. They run dist/, which `npm test` builds first.
import './offline';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child, laneway, LANEWAY, startLocalStack, until, type RunOptions } from '../../examples/bank/story/processes';
import { readStatus } from '../../lib/admin/status';
import { connect } from '../../lib/platform/aws/connect';
import type { LanewayConfig } from '../../lib/protocol/config';

export { Child, LANEWAY, until };

/** Runs the command to its end, however that is. */
export async function runLaneway(args: readonly string[], options?: RunOptions) {
  const child = new Child(LANEWAY, args, options);
  const code = await child.exited;
  return { code, stdout: child.stdout, stderr: child.stderr };
}

export type Local = Awaited<ReturnType<typeof startLocal>>;

/** Starts `laneway local`. To kill routers, ask for none and use `startRouter`. Call `stop` at the end. */
export async function startLocal(config: LanewayConfig, { routers }: { routers?: number } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'laneway-'));
  const file = join(folder, 'laneway.json');
  writeFileSync(file, JSON.stringify(config));
  const seats = routers === undefined ? [] : ['--routers', String(routers)];
  const { stack, env, externalQueues, consoleUrl } = await startLocalStack(['--config', file, ...seats]);
  const credentials = { accessKeyId: 'local', secretAccessKey: 'local' };
  /** For `createClient`, `startNode` and the SDK's clients in this process. */
  const options = {
    context: env.LANEWAY_CONTEXT,
    aws: { endpoint: env.AWS_ENDPOINT_URL_SQS, region: env.AWS_REGION, credentials },
  };
  const ports = connect(options, { info() {}, warn() {} });
  const children = [stack];
  const within = (more: RunOptions = {}) => ({ ...more, env: { ...env, ...more.env } });

  /** Runs a script (.ts through tsx) with the stack's environment: a node, say. */
  const start = (script: string, args: readonly string[] = [], more?: RunOptions) => {
    const child = new Child(script, args, within(more));
    children.push(child);
    return child;
  };

  return {
    ...{ stack, env, externalQueues, consoleUrl, options, ports, folder, start },
    startRouter: (seat: number) => start(LANEWAY, ['router', '--seat', String(seat)]),
    run: (args: readonly string[], more?: RunOptions) => runLaneway(args, within(more)),
    /** What a command prints for --json. Throws if it fails. */
    json: async (...args: string[]) => JSON.parse(await laneway([...args, '--json'], within())),
    /** What `laneway status` knows, without starting a process. */
    status: () => readStatus(ports),

    /** Waits until exactly these nodes are alive, each has lanes, and none of their endpoints' lanes is unowned. */
    untilPlaced: (...names: string[]) =>
      until(`lanes on ${names.join(', ')}`, async () => {
        const { nodes, endpoints } = await readStatus(ports);
        const placed = nodes.every(({ name, lanes }) => names.includes(name) && lanes.length > 0);
        return placed && nodes.length === names.length && endpoints.every((one) => !one.nodes || !one.unownedLanes);
      }),

    async stop() {
      ports.close();
      await Promise.all(children.map((child) => child.end()));
      rmSync(folder, { recursive: true });
    },
  };
}
