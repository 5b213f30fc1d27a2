import assert from 'node:assert/strict';
import { warmWriteUnits } from '../../../lib/scaling/warm-table';
import { AWS_QUOTAS } from '../../model/quotas';
import { deployed, MINUTE, stream } from '../../serverless/kit';
import { enqueue } from '../../faults/kit';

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
export async function surge({ perSecond, lanes }: Surge, stack = {}) {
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
    ...{ lanes, stack, recordCalls: false },
    nodes: { a: { aggregate: { name: 'account' }, handlers: { a } } },
    quotas: { tableWriteUnits: warmWriteUnits(lanes) ?? AWS_QUOTAS.tableWriteUnits },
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
  const hasKeptUp = () => [2, 3, 4].every((back) => windows[timeline.length - back]?.length > (0.95 * perSecond * WINDOW_MS) / 1000 && p99Of(timeline.length - back) < GOAL_MS);
  while (!hasKeptUp() && world.now - began < LONGEST_MS) {
    await world.advance(WINDOW_MS);
    const cpu = world.leader()?.cpu?.sample();
    timeline.push({ nodes: world.nodesOf('a').length, forwarders: world.running('forwarder'), leaderCpu: cpu });
    console.error(timeline.length, JSON.stringify(timeline.at(-1)), p99Of(timeline.length - 2), windows.map((w) => w.length).join(), world.meter.total({}).throttled, world.meter.total({target:'rules'}).requests, world.logs.filter((l) => l.at > world.now - WINDOW_MS && (l.level === 'warn' && !/Receipt/.test(l.fields?.error) || /scale|dead|leader/.test(l.fields?.kind))).slice(0,8).map((l) => l.process + l.message + JSON.stringify(l.fields)));
  }
  stopSurge();
  const endedAt = world.now;
  const stopTrickle = stream(world, AFTERWARDS_PER_SECOND, send);
  await world.until(() => world.nodesOf('a').length <= 2 && world.stack.mapping.state === 'off', 30 * MINUTE);
  const scaledInMs = world.now - endedAt;
  stopTrickle();
  await world.untilAsleep(5 * MINUTE);
  for (const [key, n] of sentOfKey.entries()) assert.equal(world.inspect.state('account', `account-${key}`)?.n ?? 0, n);

  const p99s = timeline.map((_, index) => p99Of(index));
  const caughtUp = p99s.findLastIndex((ms) => ms >= GOAL_MS) + 1;
  return {
    timeline: timeline.map((sample, index) => ({ ...sample, p99Ms: p99s[index] })),
    /** From when on each window's 99th percentile is under the goal. */
    caughtUpMs: caughtUp < p99s.length ? caughtUp * WINDOW_MS : Infinity,
    p99Ms: percentile(windows.slice(caughtUp, timeline.length).flat(), 0.99),
    mostNodes: Math.max(...timeline.map(({ nodes }) => nodes)),
    scaledInMs,
    decisions: world.logs.filter(({ message, fields }) => message === 'decided' && /scale|dead|leader/.test(fields.kind) ).map(({ at, fields }) => `${Math.round((at - began) / 1000)} ${fields.what}: ${fields.why}`),
    warnings: world.logs.filter(({ level }) => level === 'warn').map(({ at, process, message, fields }) => `${Math.round((at - began) / 1000)} ${process} ${message} ${fields?.error}`).slice(0, 20),
  };
}
