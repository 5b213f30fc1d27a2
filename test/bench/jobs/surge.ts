import assert from 'node:assert/strict';
import { warmWriteUnits } from '../../../lib/protocol/warm-table';
import { enqueue } from '../../faults/kit';
import { AWS_QUOTAS } from '../../model/quotas';
import { deployed, MINUTE, stream } from '../../serverless/kit';

const WINDOW_MS = 10_000;
const KEYS = 20_000;
const GOAL_MS = 1000;
const LONGEST_MS = 4 * MINUTE;
/** Enough to keep the endpoint awake, and far too little for the nodes that the surge has brought. */
const AFTERWARDS_PER_SECOND = 5;

export interface Surge {
  readonly perSecond: number;
  readonly lanes: number;
}

const percentile = (values: number[], share: number) =>
  Float64Array.from(values).sort()[Math.floor(share * values.length)] ?? Infinity;

/** From asleep, stateful commands come at a steady rate until it has kept up for half a minute. Each function has its share of a core. */
export async function surge({ perSecond, lanes }: Surge) {
  /** By the window in which they were sent, each command's delay from the entry queue to its handler. */
  const windows: number[][] = [];
  const sentOfKey = new Uint32Array(KEYS);
  let began = Infinity;
  const a = ({ body: { at, n } }, ctx) => {
    assert.equal(n, (ctx.state?.n ?? 0) + 1, 'a command was lost, repeated or overtaken');
    ctx.state = { n, note: 'x'.repeat(180) };
    (windows[Math.floor((at - began) / WINDOW_MS)] ??= []).push(world.now - at);
  };
  const world = await deployed({
    lanes,
    recordCalls: false,
    nodes: { a: { aggregate: { name: 'account' }, handlers: { a } } },
    quotas: { tableWriteUnits: warmWriteUnits({ endpoints: { a: { lanes } } }) ?? AWS_QUOTAS.tableWriteUnits },
  });
  await world.untilAsleep();
  await world.advance(30 * MINUTE);
  const send = () => {
    const key = world.random.int(0, KEYS - 1);
    enqueue(world, 'a', `account-${key}`, { at: world.now, n: ++sentOfKey[key] });
  };

  began = world.now;
  const stopSurge = stream(world, perSecond, send);
  const timeline = [];
  const p99Of = (index: number) => percentile(windows[index] ?? [], 0.99);
  // The latest window's slowest commands have yet to run, so it is not judged.
  const hasKeptUp = () =>
    [2, 3, 4].every(
      (back) =>
        windows[timeline.length - back]?.length > (0.95 * perSecond * WINDOW_MS) / 1000 &&
        p99Of(timeline.length - back) < GOAL_MS,
    );
  while (!hasKeptUp() && world.now - began < LONGEST_MS) {
    await world.advance(WINDOW_MS);
    timeline.push({ nodes: world.nodesOf('a').length, forwarders: world.running('forwarder') });
  }
  stopSurge();
  const endedAt = world.now;
  const stopTrickle = stream(world, AFTERWARDS_PER_SECOND, send);
  await world.until(() => world.nodesOf('a').length <= 2 && world.stack.mapping.state === 'off', 30 * MINUTE);
  const scaledInMs = world.now - endedAt;
  stopTrickle();
  await world.untilAsleep(5 * MINUTE);
  for (const [key, n] of sentOfKey.entries()) assert.equal(world.inspect.state('account', `account-${key}`)?.n ?? 0, n);

  // The last window's commands met the end of the surge.
  const judged = timeline.slice(0, -1);
  const caughtUp = judged.findLastIndex((_, index) => p99Of(index) >= GOAL_MS) + 1;
  return {
    /** From when on each window's 99th percentile is under the goal. */
    caughtUpMs: caughtUp < judged.length ? caughtUp * WINDOW_MS : Infinity,
    p99Ms: percentile(windows.slice(caughtUp, judged.length).flat(), 0.99),
    worstMs: windows.flat().reduce((longest, ms) => Math.max(longest, ms)),
    nodes: Math.max(...timeline.map(({ nodes }) => nodes)),
    forwarders: Math.max(...timeline.map(({ forwarders }) => forwarders)),
    scaledInMs,
  };
}
