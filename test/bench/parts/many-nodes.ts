import { atMost, figure, printTable } from '../harness/report';
import { startWorker } from '../harness/workers';

const DEATHS = 10;
const CASES = [
  { nodes: 200, latencyMs: 55, singleMessage: 0 },
  { nodes: 500, latencyMs: 60, singleMessage: 1 },
];

export async function manyNodes(): Promise<void> {
  const worker = startWorker();
  const rows = [];
  for (const { nodes, latencyMs, singleMessage } of CASES) {
    const measured = await worker.manyNodesOnModel(nodes, latencyMs, singleMessage, DEATHS);
    const { fastestMs, slowestMs, receives, throttled, wronglyDead } = measured;
    rows.push([
      figure(nodes),
      figure(latencyMs),
      singleMessage ? '1' : 'up to 10',
      figure(receives),
      figure(fastestMs),
      figure(slowestMs),
    ]);
    atMost(`${nodes} nodes: failover`, 7000, slowestMs, 'ms');
    atMost(`${nodes} nodes: live ones taken for dead`, 0, wronglyDead);
    atMost(`${nodes} nodes: throttled calls`, 0, throttled);
  }
  printTable(
    `${DEATHS} failovers among many nodes, on the model`,
    ['Nodes and lanes', 'Each call, ms', 'Messages a receive', "The leader's receives/s", 'Fastest, ms', 'Slowest, ms'],
    rows,
  );
}
