import { atMost, figure, printTable } from '../harness/report';
import { startWorker } from '../harness/workers';

const SURGES = [
  { perSecond: 2000, lanes: 16 },
  { perSecond: 10_000, lanes: 64 },
];

export async function surge(): Promise<void> {
  const worker = startWorker({ flags: ['--max-old-space-size=6000', '--max-semi-space-size=64'] });
  const rows: string[][] = [];
  for (const load of SURGES) {
    const { caughtUpMs, p99Ms, worstMs, nodes, forwarders, scaledInMs } = await worker.surge(load);
    const seconds = (ms: number) => `${figure(ms / 1000)} s`;
    rows.push([
      ...[load.perSecond, load.lanes].map((count) => figure(count)),
      ...[seconds(caughtUpMs), `${figure(p99Ms)} ms`, seconds(worstMs)],
      ...[figure(nodes), figure(forwarders), seconds(scaledInMs)],
    ]);
    atMost(`From asleep to ${figure(load.perSecond)} a second: until p99 is under 1 s`, 180, caughtUpMs / 1000, ' s');
  }
  printTable(
    'From asleep to a steady rate of stateful commands',
    [
      'Commands/s',
      'Lanes',
      'p99 under 1 s from',
      'p99 then',
      'Longest delay before',
      'Nodes',
      'Forwarders',
      'Back to two nodes and no mapping',
    ],
    rows,
  );
}
