import { SQSClient } from '@aws-sdk/client-sqs';
import { peakMb } from '../harness/peak.mjs';
import { clientSettings, trimmed } from '../../../lib/platform/aws/call';
import { connect } from '../../../lib/platform/aws/connect';
import { PlainJsonProtocol } from '../../../lib/platform/aws/plain-json';
import { startPart, type Part } from '../contenders';
import { gated } from '../harness/gate';
import { awsAs, CONTEXT, machineMs, QUIET, type Address } from '../harness/site';

let open = () => {};
let close = () => {};
let cpuBefore: NodeJS.CpuUsage;
const arrivals: { body: string; at: number }[] = [];

const onArrival = (body: string) => void arrivals.push({ body, at: machineMs() });
export const takeArrivals = () => arrivals.splice(0);

/** Starts a contender on the emulators. It gets nothing from the entry queue until `go`. */
export async function play({ url, deployment }: Address, part: Part): Promise<void> {
  const aws = awsAs('player', url);
  const connection = connect({ context: CONTEXT, aws }, QUIET);
  const opened = new Promise<void>((resolve) => (open = resolve));
  const ports = gated(connection, deployment.entryQueueUrl, opened);
  // sqs-consumer gets the settings that Laneway gives its own clients.
  const stock = part.stockHandler && { requestHandler: { httpAgent: { keepAlive: true, maxSockets: Infinity } } };
  const sqs = new SQSClient({
    ...clientSettings(aws, 'poll'),
    maxAttempts: 3,
    ...stock,
    useQueueUrlAsEndpoint: false,
    md5: false,
    protocol: PlainJsonProtocol,
  });
  trimmed(sqs);
  const stop = await startPart({ ports, sqs, deployment, opened, onArrival }, part);
  close = () => (stop?.(), ports.cut());
}

export function go(): void {
  cpuBefore = process.cpuUsage();
  open();
}

/** Ends the run. CPU time is that of all the process's threads, since `go`. */
export function leave() {
  const { user, system } = process.cpuUsage(cpuBefore);
  close();
  return { cpuUs: user + system, residentMb: peakMb() };
}
