import { join } from 'node:path';
import { RemovalPolicy } from 'aws-cdk-lib';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Code } from 'aws-cdk-lib/aws-lambda';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { buildSync } from 'esbuild';
import { LambdaNodes, Laneway } from 'laneway/cdk';
import { newApp, newStack, scratch } from '../cdk/synth';

const nodes = join(scratch, 'nodes');
const entryPoints = { index: join(__dirname, 'nodes.ts') };
buildSync({ entryPoints, outdir: nodes, bundle: true, platform: 'node', logLevel: 'error' });

const code = () => ({ code: Code.fromAsset(nodes), handler: 'index.handler' });
const addRole = (stack, name) => new Role(stack, name, { assumedBy: new AccountRootPrincipal() });

/** Synthesizes the stack that never sleeps, and returns the folder of its cloud assembly. */
export function synthesize({ forwarding = 'leader', lanes = 2, orphan = false, memorySize = 256 } = {}) {
  const app = newApp();
  const stack = newStack({}, app);
  const encryptionKey = new Key(stack, 'Key');
  const laneway = new Laneway(stack, 'Story', {
    config: {
      name: 'story',
      forwarding,
      sleepAfterSeconds: false,
      endpoints: {
        main: { lanes },
        spare: { lanes: 2 },
        legacy: { external: true },
        ...(orphan && { orphan: { lanes: 1 } }),
      },
      routes: [
        ...['Add', 'Roam', 'Announce', 'Refuse', 'Echo', 'Link', 'Pass', 'Fragile', 'Later', 'Scatter'].map((type) => ({
          type,
          to: 'main',
        })),
        { type: 'Print', to: 'legacy' },
        ...(orphan ? [{ type: 'Forgotten', to: 'orphan' }] : []),
      ],
      subscriptions: { Announced: ['spare'] },
    },
    externalQueues: { legacy: new Queue(stack, 'Legacy', { fifo: true }) },
    encryptionKey,
    removalPolicy: RemovalPolicy.DESTROY,
    routerMemorySize: memorySize,
  });
  laneway.subscribe(new Queue(stack, 'Audit', { fifo: true }), { types: ['Announced'] });
  for (const [endpoint, count] of Object.entries({ main: 2, spare: 1 })) {
    new LambdaNodes(stack, endpoint, {
      laneway,
      endpoint,
      count,
      memorySize,
      environment: { ENDPOINT: endpoint },
      ...code(),
    });
  }
  for (const grant of ['Send', 'ReadState', 'Read', 'Erase', 'Operate', 'Publish']) {
    laneway[`grant${grant}`](addRole(stack, grant));
  }
  return app.synth().directory;
}

/** The same for a stack with the defaults, but for its haste to sleep. `main` runs in Lambda, and `spare` in containers. */
export function synthesizeSleeper() {
  const app = newApp();
  const stack = newStack({}, app);
  const laneway = new Laneway(stack, 'Story', {
    config: {
      name: 'sleeper',
      sleepAfterSeconds: 1,
      endpoints: { main: { lanes: 2 }, spare: { lanes: 1 } },
      routes: [{ type: 'Roam', to: 'spare' }, ...['Add', 'Fragile'].map((type) => ({ type, to: 'main' }))],
    },
    removalPolicy: RemovalPolicy.DESTROY,
  });
  const environment = { ENDPOINT: 'main', CONCURRENCY: '2' };
  new LambdaNodes(stack, 'main', { laneway, endpoint: 'main', environment, ...code() });
  laneway.grantNode(addRole(stack, 'spare'), 'spare');
  for (const grant of ['Send', 'Read', 'Operate']) laneway[`grant${grant}`](addRole(stack, grant));
  return app.synth().directory;
}
