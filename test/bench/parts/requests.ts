import type { Part } from '../contenders';
import { atMost, figure, inTurns, printTable, type Settings } from '../harness/report';
import { Stage } from '../harness/stage';
import { startWorker } from '../harness/workers';
import { bank } from '../workload';

const ALONE = 100;
const LOADS = [
  { title: 'One key, 32 callers', keys: 1, count: 3000, callers: 32 },
  { title: '300 keys, 300 callers', keys: 300, count: 3000, callers: 300 },
];

const LANEWAY: Part[] = [{ role: 'router' }, { role: 'countingNode' }];
const BARE: Part[] = [
  { role: 'relay', consumers: 1 },
  { role: 'countingLoop', consumers: 1 },
];

/** The emulators add no delay here, as in `laneway local`. */
async function prepare(parts: Part[]) {
  const stage = await new Stage().open(bank(), 0);
  const [caller, ...players] = [startWorker(), ...parts.map(() => startWorker())];
  await stage.cast(players.map((worker, at) => [worker, parts[at]] as const));
  await Promise.all([caller.openCaller(stage.address, parts === BARE), ...players.map((worker) => worker.go())]);
  if (parts === LANEWAY) await stage.untilPlaced();
  // Lets V8 compile what each process runs.
  await caller.callTogether('warm-', 300, 2000, parts === BARE ? 4 : 64);
  return { caller, emulator: stage.emulator, workers: [caller, ...players, stage.emulator] };
}

export async function requests({ runs }: Settings): Promise<void> {
  const paths = [await prepare(LANEWAY), await prepare(BARE)];
  const [ours, bare] = await inTurns(runs, paths, async ({ caller }, run) => ({
    ms: await caller.callAlone(`lone-${run}`, ALONE),
  }));
  printTable(
    'A lone request, from the call to its answer',
    ['Path', 'Median ms'],
    [
      ['Laneway', figure(ours.ms, 1)],
      ['The bare hops', figure(bare.ms, 1)],
    ],
  );
  atMost('A lone request: median beyond the bare hops', 2, ours.ms - bare.ms, ' ms');

  const [{ caller, emulator, workers }] = paths;
  const cpuOfEach = () => Promise.all(workers.map((worker) => worker.cpuUs()));
  const results = await inTurns(runs, LOADS, async ({ keys, count, callers }, run) => {
    await emulator.takeRequests();
    const before = await cpuOfEach();
    const rate = await caller.callTogether(`${keys}-${run}-`, keys, count, callers);
    const [client, router, node, emulators] = (await cpuOfEach()).map((us, at) => (us - before[at]) / count);
    return { rate, calls: (await emulator.takeRequests()).player / count, client, router, node, emulators };
  });
  // A worker writes its profile only when it is asked to end.
  await Promise.all(workers.map((worker) => worker.end()));
  printTable(
    'Requests whose callers wait. Calls to AWS and CPU are for each request, and the cap is one core for the emulators alone',
    ['Load', 'Requests/s', 'Calls', 'Client µs', 'Router µs', 'Node µs', 'Emulators µs', "The emulators' cap"],
    results.map(({ rate, calls, client, router, node, emulators }, at) => [
      LOADS[at].title,
      figure(rate),
      figure(calls, 2),
      ...[client, router, node, emulators, 1e6 / emulators].map((value) => figure(value)),
    ]),
  );
}
