// `npm run smoke`: the story of `npm start`, on the deployed bank that LANEWAY_CONTEXT names.
import { randomBytes } from 'node:crypto';
import { laneway, until } from './story/processes';
import { chapter, say, show, status, Story } from './story/story';
import { explain, Teller } from './story/teller';

const run = randomBytes(3).toString('hex');

/** The story's nodes join the context and its moves change the routes, so it must be the example as it was deployed. */
async function checkContext(): Promise<void> {
  const { name, mode, leader } = await status();
  if (name !== 'bank') throw new Error(`the context is "${name}", and this story needs the bank that cdk.json deploys`);
  if (!leader && mode !== 'asleep')
    throw new Error('no router leads; if the deploy has only just finished, wait a minute');
  const { routes } = JSON.parse(await laneway(['routes', '--json'])) as { routes: { to: string }[] };
  const redirects = await laneway(['redirect', 'list', '--json']);
  if (routes.some(({ to }) => to !== 'accounts') || redirects !== '[]\n') {
    throw new Error(
      'the bank has moves or redirects, which this story would undo; see `laneway routes` and `laneway redirect list`',
    );
  }
}

/** A deployed bank brings its own nodes, which may be asleep. `laneway local` brings none. */
async function checkNodes(story: Story): Promise<void> {
  const { endpoints } = await status();
  for (const endpoint of ['accounts', 'reports']) {
    if (endpoints.some(({ name, state, nodes }) => name === endpoint && (nodes > 0 || state === 'asleep'))) continue;
    if (!process.env.LANEWAY_CONTEXT?.startsWith('laneway-local-')) throw new Error(`${endpoint} has no live node`);
    story.startNode(endpoint, `${endpoint}-${run}`);
  }
}

async function tell(story: Story): Promise<void> {
  const [first] = story.teller.accounts;
  const guest = `guest-${run}`;
  await checkNodes(story);
  story.startNode('accounts', guest);
  story.startNode('ledger', `ledger-${run}`);
  await story.untilPlaced(...story.nodes.keys());
  await show('status');
  await story.sendCommands();

  chapter(
    `A Lambda cannot be killed from outside, so the leader is spared, and ${first} goes to a node on this machine.`,
  );
  await story.change(['pin', first, '--endpoint', 'accounts', '--node', guest], ['unpin', first]);
  await until(`${guest} to have ${first}`, async () => (await explain(first)).endpoints.accounts?.node === guest);
  await story.killNode();
  await story.redirect();
  await story.move();
  await story.moveBack('--wait');
}

async function main(): Promise<void> {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  await checkContext();
  console.log(`Testing ${process.env.LANEWAY_CONTEXT}, with accounts that end in -${run}.`);
  const story = new Story(await Teller.open(`-${run}`));
  const interrupted = new Promise<never>((_, reject) => {
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => reject(new Error('interrupted')));
  });
  try {
    await Promise.race([tell(story), interrupted]);
  } finally {
    for (const args of story.end()) {
      await laneway(args).catch((error: Error) => say(`Please do this by hand: ${error.message}`));
    }
    await Promise.all([...story.nodes.values()].map((node) => node.end('SIGTERM')));
  }
  chapter('Every check passed.');
}

main().then(
  () => process.exit(0),
  (error: Error) => {
    console.error(`\nFailed: ${error.message}`);
    process.exit(1);
  },
);
