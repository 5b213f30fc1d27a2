import { TIMING } from '../../../lib/protocol/timing';
import { atLeast, atMost, figure, printTable } from '../harness/report';
import { startWorker, type Worker } from '../harness/workers';

const CASES = [
  { forwarding: 'leader', count: 300, perSecond: 0.2 },
  { forwarding: 'leader', count: 5000, perSecond: 100 },
  { forwarding: 'parallel', count: 300, perSecond: 0.2 },
  { forwarding: 'parallel', count: 5000, perSecond: 100 },
  { forwarding: 'leader', count: 2000, perSecond: 100, failover: true },
];
/** A standby takes over once it has seen the lease unchanged for its length. */
const FAILOVER_MS = TIMING.leaderLeaseMs + TIMING.leaseReadMs;
const PENDING = [10, 1_000_000];
const BURST = 100_000;

function inWorker<T>(job: (worker: Worker) => Promise<T>): Promise<T> {
  const worker = startWorker();
  return job(worker).finally(worker.end);
}

async function lateness(): Promise<void> {
  const rows = [];
  for (const { forwarding, ...load } of CASES) {
    const { leastMs, medianMs, p99Ms, mostMs } = await inWorker((worker) => worker.timerLateness(forwarding, load));
    const name = `${forwarding}, ${load.perSecond} a second${load.failover ? ', the leader killed' : ''}`;
    rows.push([name, ...[leastMs, medianMs, p99Ms, mostMs].map((ms) => figure(ms))]);
    atLeast(`Timers (${name}): least lateness`, 0, leastMs, ' ms');
    atMost(`Timers (${name}): 99th percentile`, 250 + (load.failover ? FAILOVER_MS : 0), p99Ms, ' ms');
  }
  printTable(
    "From a timer's due time to its handler, on the model",
    ['Forwarding, and timers set', 'Least ms', 'Median ms', '99th percentile ms', 'Most ms'],
    rows,
  );
}

async function pending(): Promise<void> {
  const costs = [];
  for (const count of PENDING) costs.push(await inWorker((worker) => worker.pendingTimers(count)));
  printTable(
    'An idle leader with pending timers, on the model',
    ['Timers', 'Requests a minute', 'Read units a minute', "The router's heap, MB"],
    costs.map(({ requests, readUnits, routerMb }, at) => [
      figure(PENDING[at]),
      figure(requests),
      figure(readUnits),
      figure(routerMb, 1),
    ]),
  );
  const [few, many] = costs;
  atMost('A million timers: more idle requests than ten', 0, many.requests - few.requests);
  atMost('A million timers: more heap than ten', 1, many.routerMb - few.routerMb, ' MB');
}

async function burst(): Promise<void> {
  const { seconds, throttled, othersP99Ms } = await inWorker((worker) => worker.timerBurst(BURST));
  printTable(
    `${figure(BURST)} timers that are due within one second, on the model`,
    ['Seconds until all have run', 'Throttled calls', "Other keys' delay, 99th percentile ms"],
    [[figure(seconds), figure(throttled), figure(othersP99Ms)]],
  );
  atMost('A burst of timers: throttled calls', 0, throttled);
  atMost('Beside a burst of timers: 99th percentile', 1000, othersP99Ms, ' ms');
}

async function oneKey(): Promise<void> {
  const { stored, fired } = await inWorker((worker) => worker.timersOfOneKey(300));
  printTable(
    "One key's delayed commands, on the model",
    ['Stored a second', 'Run a second'],
    [[figure(stored), figure(fired)]],
  );
}

export async function timers(): Promise<void> {
  for (const measure of [lateness, pending, burst, oneKey]) await measure();
}
