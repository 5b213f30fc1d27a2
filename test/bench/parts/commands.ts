import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { writePackingNotice } from '../../../lib/routing/packing-notice-store';
import { LANEWAY, timeLaneway, timeNode } from '../harness/cli';
import { Fleet } from '../harness/fleet';
import { atMost, figure, inTurns, printTable, type Settings } from '../harness/report';
import { Stage } from '../harness/stage';
import { ROOT, scratch, startWorker } from '../harness/workers';
import { bank, bodyOf, checkQueues, uniform, type Deposit } from '../workload';

const STARTS_A_RUN = 3;

export async function startUp({ runs }: Settings): Promise<void> {
  const stage = await new Stage().open(bank());
  await new Fleet(stage).start(3);
  const subjects = {
    'node -e 0': () => timeNode(['-e', '0']),
    'laneway --help': () => timeNode([LANEWAY, '--help']),
    'laneway status': () => timeLaneway(stage.address, ['status']),
  };
  const results = await inTurns(runs * STARTS_A_RUN, Object.values(subjects), async (run) => ({
    ms: (await run()).ms,
  }));
  const [bare, help, status] = results.map(({ ms }) => ms);
  printTable(
    'Starting the command',
    ['Command', 'ms'],
    Object.keys(subjects).map((name, at) => [`\`${name}\``, figure(results[at].ms)]),
  );
  atMost('`laneway --help`, beyond `node -e 0`', 100, help - bare, ' ms');
  atMost('`laneway status`, beyond `node -e 0`', 400, status - bare, ' ms');
}

const SENDS = [
  { commands: 100, keys: 100 },
  { commands: 20_000, keys: 5000 },
  { commands: 200, keys: 1 },
  { commands: 20_000, keys: 1 },
];

export async function sending({ runs }: Settings): Promise<void> {
  const stage = new Stage();
  const worker = startWorker();
  const ways = {
    async '`send --file`'(sent: Deposit[]) {
      const file = scratch('commands.jsonl');
      writeFileSync(
        file,
        sent.map((one) => JSON.stringify({ type: 'Deposit', key: one.key, body: bodyOf(one) })).join('\n'),
      );
      return timeLaneway(stage.address, ['send', '--file', file]);
    },
    'The client': (sent: Deposit[]) => worker.sendWithClient(stage.address, sent),
  };
  const subjects = Object.keys(ways).flatMap((way) => SENDS.map((size) => ({ way, ...size })));
  const results = await inTurns(runs, subjects, async ({ way, commands, keys }, run) => {
    const sent = uniform(commands, keys, run);
    await stage.open(bank());
    // No router runs here, so this stands in for the leader's leave to pack.
    await writePackingNotice(stage.ports, { remembered: {} }, null);
    await stage.emulator.takeRequests();
    const { ms } = await ways[way](sent);
    const { operator = 0, sender = 0 } = await stage.emulator.takeRequests();
    await checkQueues(stage.ports, [stage.entryUrl], sent);
    return { ms, requests: operator + sender };
  });
  printTable(
    'Sending',
    ['With', 'Commands', 'Keys', 'Seconds', 'Commands/s', 'Requests'],
    subjects.map(({ way, commands, keys }, at) => {
      const { ms, requests } = results[at];
      return [
        way,
        figure(commands),
        figure(keys),
        figure(ms / 1000, 2),
        figure((commands * 1000) / ms),
        figure(requests),
      ];
    }),
  );
}

const STACKS = [
  { endpoints: 1, lanes: 16, routes: 1 },
  { endpoints: 20, lanes: 16, routes: 2000 },
];

export async function synthesis({ runs }: Settings): Promise<void> {
  const results = await inTurns(runs, STACKS, async ({ endpoints, lanes, routes }) => {
    const config = bank(lanes, {
      endpoints: Object.fromEntries(Array.from({ length: endpoints }, (_, at) => [`endpoint-${at}`, { lanes }])),
      routes: Array.from({ length: routes }, (_, at) => ({ type: `Type${at}`, to: `endpoint-${at % endpoints}` })),
    });
    const worker = startWorker();
    const { ms, resources } = await worker.synth(ROOT, scratch('synth'), config).finally(worker.end);
    assert.ok(resources.filter(({ Type }) => Type === 'AWS::SQS::Queue').length > endpoints * lanes);
    return { ms, resources: resources.length };
  });
  printTable(
    'Synth, with loading the CDK',
    ['Endpoints', 'Routes', 'Resources', 'Seconds'],
    results.map(({ ms, resources }, at) => [
      ...[STACKS[at].endpoints, STACKS[at].routes, resources].map((count) => figure(count)),
      figure(ms / 1000, 2),
    ]),
  );
}
