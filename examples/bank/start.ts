// `npm start`: the bank on the embedded AWS, through a dead node, a dead leader, a redirect and a move.
import { mkdtempSync, rmSync } from 'node:fs';
import { devNull, tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { Child, LANEWAY, startLocalStack, until } from './story/processes';
import { chapter, say, show, status, Story } from './story/story';
import { Teller } from './story/teller';

/** Points this process, and so its children, at a new local stack and at nothing else. */
async function goLocal() {
  const folder = mkdtempSync(join(tmpdir(), 'laneway-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const envFile = join(folder, 'local.env');
  // Routers get processes of their own, so that one can be killed.
  const args = ['--config', join(__dirname, 'laneway.json'), '--routers', '0', '--write-env', envFile];
  const { env, stack, consoleUrl } = await startLocalStack(args);
  for (const name of Object.keys(process.env)) if (/^(AWS|LANEWAY)_/.test(name)) delete process.env[name];
  Object.assign(process.env, env, {
    AWS_CONFIG_FILE: devNull,
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  });
  return { envFile, stack, consoleUrl };
}

async function main(): Promise<void> {
  console.log('Starting the embedded AWS, two routers and three nodes. Nothing here touches real AWS.');
  const { envFile, stack, consoleUrl } = await goLocal();
  console.log(`Watch it in the console: ${consoleUrl}`);
  const routers = new Map<string, Child>();
  const startRouter = (name: string) => routers.set(name, new Child(LANEWAY, ['router', '--seat', name.slice(-1)]));
  startRouter('router-1');
  startRouter('router-2');
  const story = new Story(await Teller.open());
  story.startNode('accounts', 'ash');
  story.startNode('accounts', 'birch');
  story.startNode('reports', 'cedar');
  await story.untilPlaced('ash', 'birch', 'cedar');
  await until('a standby', async () => (await status()).routers.length === 2);
  await show('status');

  await story.sendCommands();
  const node = await story.killNode();
  story.startNode('ledger', 'dogwood');
  const router = await story.killLeader(routers);
  await story.untilPlaced('dogwood');
  await story.redirect();
  await story.move();
  await story.moveBack();
  chapter('Every check passed.');
  if (!process.stdout.isTTY) return;

  story.startNode('accounts', node);
  startRouter(router);
  chapter(`The bank stays up, with ${node} and ${router} started again, until Ctrl-C. In another terminal, here:`);
  say(
    `set -a; . ${envFile}; set +a`,
    `alias laneway='node ${relative('.', LANEWAY)}'`,
    `laneway send Deposit acct-1 '{"amount": 500}' --wait`,
    'laneway status --watch',
  );
  chapter(`The console is at ${consoleUrl}`);
  process.exitCode = 0;
  throw new Error(`the local stack ended (${await stack.exited}): ${stack.stderr}`);
}

// Exiting ends every child.
process.exitCode = 130;
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit());
main().then(
  () => process.exit(0),
  (error: Error) => {
    console.error(`\nFailed: ${error.message}`);
    process.exit(1);
  },
);
