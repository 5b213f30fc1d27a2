import { readPackingNotice } from '../../../lib/routing/packing-notice-store';
import { atLeast, figure, inTurns, printTable, type Settings } from '../harness/report';
import { Stage, until } from '../harness/stage';
import { startWorker } from '../harness/workers';
import { bank, checkStates, uniform } from '../workload';

/** More than a key remembers ids for, so that its archive is in full use. */
const COMMANDS = 200_000;
const FAN_IN = { commands: 100_000, keys: 300 };

/** The model's time is virtual, so one run is enough. */
export async function packing(): Promise<void> {
  const worker = startWorker();
  const rows = {
    'The client, one key': await worker.oneKeyOnModel(COMMANDS, false),
    'The same, with ids of its own': await worker.oneKeyOnModel(COMMANDS, true),
    '300 keys to one, on one node': await worker.fanInOnModel(FAN_IN.commands, FAN_IN.keys, 1),
    '300 keys to one, on four nodes': await worker.fanInOnModel(FAN_IN.commands, FAN_IN.keys, 4),
  };
  printTable(
    'One key, from its senders to committed state, on the model',
    ['Sent by', 'Commands/s', 'Requests a command', 'Write units a command', 'Throttled'],
    Object.entries(rows).map(([name, { rate, requests, writeUnits, throttled }]) => [
      name,
      figure(rate),
      figure(requests, 3),
      figure(writeUnits, 3),
      figure(throttled),
    ]),
  );
  const [fresh, withIds, ...fanIns] = Object.values(rows).map(({ rate }) => rate);
  atLeast('One key, from the client: commands a second', 10_000, Math.min(fresh, withIds));
  atLeast('300 keys that send to one: commands a second', 5000, Math.min(...fanIns));

  const backlogs = {
    'The client': await worker.besideBacklogOnModel(COMMANDS, 'client'),
    'Plain messages, all queued': await worker.besideBacklogOnModel(COMMANDS, 'plain'),
  };
  printTable(
    `${figure(COMMANDS)} commands of one key beside 200 a second of others, on the model`,
    ['The key is sent by', 'Its commands/s', "The others' longest delay"],
    Object.entries(backlogs).map(([name, { rate, longestMs }]) => [name, figure(rate), `${figure(longestMs)} ms`]),
  );
}

const SENDERS = [
  { name: 'The client', sender: 'client', commands: 50_000 },
  { name: 'The client', sender: 'client', commands: 500 },
  { name: 'A plain sender, awaiting each send', sender: 'plain', commands: 500 },
] as const;

export async function packingOnEmulators({ runs }: Settings): Promise<void> {
  const stage = new Stage();
  const [router, node, sending] = [startWorker(), startWorker(), startWorker()];
  const measure = async ({ sender, commands }: (typeof SENDERS)[number]) => {
    const sent = uniform(commands, 1);
    await stage.open(bank());
    await stage.cast([
      [router, { role: 'router' }],
      [node, { role: 'node' }],
    ]);
    await Promise.all([router.go(), node.go()]);
    await stage.untilPlaced();
    await until('senders may pack', () => readPackingNotice(stage.ports));
    const startedAt = performance.now();
    await sending.sendOneKey(stage.address, sent, sender);
    await stage.untilEmpty();
    const rate = (commands * 1000) / (performance.now() - startedAt);
    await Promise.all([router.leave(), node.leave()]);
    await checkStates(stage.ports, sent);
    return { rate };
  };
  await measure(SENDERS[0]);
  const results = await inTurns(runs, SENDERS, measure);
  printTable(
    'One key, from its sender to committed state, on the emulators',
    ['Sent by', 'Commands', 'Commands/s'],
    SENDERS.map(({ name, commands }, at) => [name, figure(commands), figure(results[at].rate)]),
  );
  atLeast('One key on the emulators: rate, against a plain sender', 20, results[0].rate / results[2].rate, '×');
}
