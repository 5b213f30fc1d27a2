import { Command, InvalidArgumentError, Option } from 'commander';
import { version } from '../../package.json';
import { safe } from '../text/lines';
import type * as Commands from './commands';
import { DURATION_SHAPE, parseDuration, parseTime, TIME_SHAPE } from './input/times';
import { SAFE_REPEAT_LIMIT } from './repeats';

// Only names and help are here. A command's code, and the SDK with it, loads when the command runs.

function wholeNumber(least: number, most = Number.MAX_SAFE_INTEGER) {
  const range = most === Number.MAX_SAFE_INTEGER ? `of ${least} or more` : `from ${least} to ${most}`;
  return (text: string) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number ${range}.`);
  };
}

function parsedBy(parse: (text: string) => number | undefined, shape: string) {
  return (text: string) => {
    const value = parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${shape}.`);
    return value;
  };
}

/** For an option where a second value would silently replace the first, and so pick other messages than were meant. */
function once(text: string, previous: string | undefined): string {
  if (previous !== undefined) throw new InvalidArgumentError('It is given twice; run the command once for each.');
  return text;
}

export const program = new Command('laneway')
  .description('Sends commands to a Laneway context, shows what it is doing, and operates it.')
  .version(version)
  .option('--context <name>', "the stack's Context output (default: $LANEWAY_CONTEXT)")
  .option('--json', 'print one JSON value and nothing else')
  .configureHelp({
    showGlobalOptions: true,
    subcommandTerm: (sub) => `${sub.name()} ${sub.usage().replace('[options]', '').trim()}`,
  })
  .configureOutput({ outputError: (text, write) => write(`${safe(text.trim().replace(/\n\(/, ' ('))}\n`) });

/** A command on a context. Its function gets the session, then the arguments, then the options. */
function define(
  usage: string,
  description: string,
  name: keyof typeof Commands,
  parent = program,
  isDefault = false,
): Command {
  const command = parent.command(usage, { isDefault }).description(description);
  return command.action(async () => {
    const [{ withSession }, commands] = await Promise.all([import('./session.js'), import('./commands/index.js')]);
    const run = commands[name] as (...args: unknown[]) => Promise<void>;
    const options = command.optsWithGlobals();
    await withSession(options, (session) => run(session, ...(command.processedArgs as unknown[]), options));
  });
}

function defineChange(...definition: Parameters<typeof define>): Command {
  return define(...definition).option('--reason <text>', 'why, for the audit record');
}

function selecting(command: Command): Command {
  return command
    .option('--id <id>', 'one record, by the id that `failures` shows or the id of its command', once)
    .option('--key <key>', 'those of this key', once)
    .option('--type <type>', 'those of this type', once)
    .option('--endpoint <name>', 'those parked at this endpoint', once)
    .option('--error <text>', 'those whose error contains this text', once)
    .option('--search <text>', 'those with this text in their key, type, id, error or body, in either case', once)
    .addOption(new Option('--status <status>', 'only the failed, or only the waiting').choices(['failed', 'waiting']));
}

function selectingTimers(command: Command): Command {
  return command
    .option('--key <key>', 'those of this key', once)
    .option('--name <name>', 'those with this name', once)
    .option('--type <type>', 'those of this type', once)
    .option('--id <id>', 'the one whose command has this id', once);
}

function scanning(command: Command): Command {
  return command.option('--rate <units>', 'DynamoDB read units a second (default: 1000)', wholeNumber(1));
}

program.commandsGroup('Run:');
program
  .command('local')
  .description('run contexts on an embedded AWS, in memory, until signalled')
  .requiredOption('--config <file...>', "each context's config, as JSON; edits are applied as it runs")
  .option('--follow <follower=context...>', 'who follows whose events (default: each follows all the others)')
  .option('--write-env <file>', 'once ready, write the KEY=value lines there too')
  .option('--routers <count>', "how many routers to run; 0 is allowed (default: the config's seats, 2)", wholeNumber(0))
  .option('--port <port>', 'the loopback port (default: a free one)', wholeNumber(0, 65_535))
  .action(async (_, command: Command) => (await import('./commands/local.js')).local(command.optsWithGlobals()));
program
  .command('router')
  .description('run a router as a process, until signalled')
  .requiredOption('--seat <number>', 'from 1, which has the highest priority', wholeNumber(1))
  .action(async (_, command: Command) => (await import('./commands/router.js')).router(command.optsWithGlobals()));
define('send [type] [key] [json]', 'send one command, or a file of them', 'send')
  .addOption(
    new Option('--file <file>', 'JSON Lines of { type, key, body, id?, afterMs?, at? }; - is stdin')
      .argParser(once)
      .conflicts(['id', 'wait', 'raw']),
  )
  .option('--id <id>', `the command's id; sending again under it is safe ${SAFE_REPEAT_LIMIT} (default: a random one)`)
  .option('--raw', 'the body need not be JSON')
  .addOption(
    new Option('--after <duration>', 'run it this much later, such as 90s or 15m')
      .argParser(parsedBy(parseDuration, DURATION_SHAPE))
      .conflicts(['at', 'file', 'wait', 'timeout']),
  )
  .addOption(
    new Option('--at <time>', 'run it then, such as 2030-01-31T09:00:00Z')
      .argParser(parsedBy(parseTime, TIME_SHAPE))
      .conflicts(['file', 'wait', 'timeout']),
  )
  .option('--wait', "wait for the handler's result")
  .addOption(
    new Option('--timeout <seconds>', 'how long to wait (default: 30)')
      .argParser(wholeNumber(0))
      .implies({ wait: true }),
  );
define('query <type> <key> [json]', "ask a key's node a query, and print the answer", 'query')
  .option('--raw', 'the body need not be JSON')
  .option('--timeout <seconds>', 'how long to wait (default: 30)', wholeNumber(1));

program.commandsGroup('Look:');
program
  .command('console')
  .description('serve the web console on loopback, until signalled')
  .option('--port <port>', 'the loopback port (default: a free one)', wholeNumber(0, 65_535))
  .option('--read-only', 'refuse every change')
  .action(async (_, command: Command) => (await import('./commands/console.js')).webConsole(command.optsWithGlobals()));
define('status', 'routers, nodes, lanes, load and backlog', 'status').option('--watch', 'keep it up to date');
define('explain <key>', "a key's lanes, nodes, state and timers, and what holds it", 'explain');
const timers = program.command('timers').description('list or cancel timers and delayed commands');
selectingTimers(define('list', 'show those that are pending, the earliest first', 'listTimers', timers, true)).option(
  '--limit <count>',
  'list no more than this many',
  wholeNumber(1),
);
selectingTimers(defineChange('cancel', 'keep pending ones from running', 'cancelTimers', timers))
  .option('--all', 'every one')
  .option('-y, --yes', 'do not ask first');
define('routes', "the routing table, with operators' overrides marked", 'routes');
define('tail', "heartbeats and the leader's decisions, as they happen", 'tail')
  .option('--endpoint <name>', 'only those of this endpoint')
  .option('--decisions', 'leave out heartbeats');
define('audit', 'who changed what, when and why', 'audit').option(
  '--limit <count>',
  'how many of the latest records',
  wholeNumber(1),
  50,
);

program.commandsGroup('State:');
const state = program.command('state').description("list, read, repair, export and import aggregates' state");
scanning(define('list <aggregate>', 'the keys that have a state', 'listStates', state)).option(
  '--limit <count>',
  'stop once this many are found',
  wholeNumber(1),
);
define('get <aggregate> <key>', "show one key's state", 'getState', state);
defineChange('set <aggregate> <key> [json]', "replace one key's state", 'setState', state)
  .option('--file <file>', 'the state, as JSON; - is stdin', once)
  .option(
    '--state-version <number>',
    "the version of its shape (default: the stored one, if it is the nodes' too)",
    wholeNumber(1),
  )
  .option(
    '--if-revision <revision>',
    'only if it still has the revision that `get` showed, or with "none", no state',
    once,
  );
scanning(
  define('export <aggregate>', 'print every state, as JSON Lines of { key, version, state }', 'exportStates', state),
).option('--bookkeeping', "also each key's command ids and timers, to move them to another aggregate of this context");
defineChange('import <aggregate> [file]', 'store the states of an export; - is stdin', 'importStates', state)
  .option('--file <file>', 'another way to name the file', once)
  .option('--overwrite', 'also replace the states that differ')
  .option('--rate <units>', 'DynamoDB write units a second (default: 1000)', wholeNumber(1));
scanning(defineChange('erase <keys...>', 'erase all that is stored of a key, in every aggregate', 'erase')).option(
  '-y, --yes',
  'do not ask first',
);

program.commandsGroup('Fix failures:');
selecting(define('failures [id]', 'list what is parked or held back, or show one parked message in detail', 'failures'))
  .option('--group', 'count them by error')
  .addOption(
    new Option('--rejected', 'list what handlers have rejected instead').conflicts(['group', 'status', 'search']),
  )
  .addOption(
    new Option('--held-back', 'list only the keys that wait, and are not parked').conflicts([
      'group',
      'rejected',
      'id',
      'status',
      'search',
    ]),
  )
  .option('--limit <count>', 'list no more than this many', wholeNumber(1));
defineChange('park', 'stop trying commands that are backing off or held back in an outage, and park them', 'park')
  .option('--key <key>', 'those of this key', once)
  .option('--type <type>', 'those of this type', once)
  .option('--endpoint <name>', 'those at this endpoint', once)
  .option('--all', 'all of them');
selecting(defineChange('retry', 'run parked messages again', 'retry'))
  .option('--all', 'every parked message')
  .option('--dry-run', 'say what would run where, and change nothing')
  .option('--body <json>', 'a corrected body, for one command')
  .option('--raw', 'the corrected body need not be JSON');
selecting(defineChange('discard', 'delete parked messages, and let what waits behind them run', 'discard'))
  .option('--all', 'every parked message')
  .option('--drop-sends', 'give up what they may have committed to a store of your own, and not yet sent')
  .option('-y, --yes', 'do not ask first');
const redirect = program.command('redirect').description("send an endpoint's retries to another");
defineChange('add <from> <to>', 'retries of what FROM parked go to TO', 'addRedirect', redirect).option(
  '--type <type>',
  'only those of this type',
  once,
);
define('list', 'show redirects, and which can be removed', 'listRedirects', redirect);
defineChange('remove <from>', 'remove a redirect', 'removeRedirect', redirect).option(
  '--type <type>',
  'the one for this type',
  once,
);

program.commandsGroup('Move and place:');
defineChange('move <types...>', 'move types to another endpoint, keeping each key in order', 'move')
  .requiredOption('--to <endpoint>', 'the destination', once)
  .option('--from <endpoint>', 'the source, where a type has several', once)
  .option('--wait', 'return once the source is drained')
  .option('--dry-run', 'say what would move, and change nothing')
  .option('--unordered', "do not wait for the source's backlog, so commands may overtake it")
  .option('--split', "allow an aggregate's commands and events to be on two endpoints");
defineChange('pin <key>', 'keep a key on a named node', 'pin')
  .requiredOption('--endpoint <name>', 'the endpoint')
  .requiredOption('--node <name>', 'the node');
defineChange('unpin <key>', 'undo a pin', 'unpin').option('--endpoint <name>', 'only there (default: everywhere)');
defineChange('spread <keys...>', 'keep keys on different nodes', 'spread').requiredOption(
  '--endpoint <name>',
  'the endpoint',
);
defineChange('unspread <keys...>', 'undo a spread', 'unspread').requiredOption('--endpoint <name>', 'the endpoint');
defineChange('drain <node>', "move a node's lanes to the others", 'drain').option('--wait', 'return once it has none');
defineChange('undrain <node>', 'let a drained node have lanes again', 'undrain');
defineChange('pause <endpoint>', "leave an endpoint's commands waiting in their lanes", 'pause');
defineChange('resume <endpoint>', 'undo a pause', 'resume');
program.commandsGroup('Help:').helpCommand('help [command]', "show a command's options");
