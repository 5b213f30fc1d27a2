import { Loop } from '../../../lib/platform/async/loop';
import { connect } from '../../../lib/platform/aws/connect';
import { CONTROL_MESSAGE, incarnation, type NodeBeat } from '../../../lib/protocol/heartbeat';
import { workerOf, type RoutingTable } from '../../../lib/protocol/routing-table';
import { TIMING } from '../../../lib/protocol/timing';
import { PROTOCOL } from '../../../lib/protocol/version';
import { readTable } from '../../../lib/routing/table-store';
import { awsAs, CONTEXT, QUIET, STAGEHAND, type Address } from '../harness/site';
import { batchesOf } from '../workload';

let loop: Loop | undefined;

function beatOf(name: string, sequence: number, table: RoutingTable | undefined): NodeBeat {
  const id = incarnation(name, 'simulated0');
  const owned = table?.lanes.filter((lane) => workerOf(lane) === id) ?? [];
  return {
    ...{ kind: 'node', id, name, sequence, endpoint: 'accounts', phase: 'running', capacity: 1, types: ['Deposit'] },
    ...{ cpu: 0.2, memory: 0.1, loopDelayMs: 1, strained: false, outage: [], lacks: [], oldestMs: 0, hotKeys: [] },
    protocol: PROTOCOL,
    tableVersion: table?.version ?? 0,
    lanes: owned.map((lane) => ({ id: lane.id, load: 100, clear: 0 })),
    progress: { handled: 10 * sequence, rejected: 0, parked: 0, delayMs: 300 * sequence },
  };
}

/** Simulates nodes as a router sees them: they send heartbeats and accept lanes, and receive nothing. */
export function startCrowd({ url, deployment }: Address, count: number): void {
  const ports = connect({ context: CONTEXT, aws: awsAs(STAGEHAND, url) }, QUIET);
  let sequence = 0;
  const beat = async () => {
    const table = (await readTable(ports))?.value;
    sequence++;
    const beats = Array.from({ length: count }, (_, at) => ({
      body: CONTROL_MESSAGE.encode(beatOf(`node-${at}`, sequence, table)),
    }));
    await Promise.all([...batchesOf(beats)].map((batch) => ports.topics.publish(deployment.controlTopicArn, batch)));
  };
  void loop?.stop();
  loop = new Loop(ports, 'send heartbeats', beat, () => TIMING.heartbeatMs);
}
