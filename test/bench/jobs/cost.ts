import { Unavailable } from '../../../lib/node/errors';
import { reportMetrics, reportSleep } from '../../../lib/platform/telemetry';
import type { LanewayConfig } from '../../../lib/protocol/config';
import { AWS_QUOTAS } from '../../model/quotas';
import { deployed, MINUTE } from '../../serverless/kit';
import { applyDeposit, asMessage, deposits, Ledger, uniform } from '../workload';
import { enqueue, FOREVER_MS } from './model-site';

const KEYS = 1000;
/** Lambda's own START, END and REPORT lines. */
const LOG_BYTES_PER_INVOCATION = 400;
const WAKES = 21;

export interface Traffic {
  readonly config?: Partial<LanewayConfig>;
  /** How many Lambda nodes always run. @default they sleep and scale */
  readonly count?: number;
  readonly seconds: number;
  /** Commands come at random moments at this rate. */
  readonly perSecond?: number;
  /** Or they come one at a time, this far apart. */
  readonly everySeconds?: number;
  readonly stateful?: boolean;
  /** How large each key's state is. @default that of the `stateful` part */
  readonly stateBytes?: number;
  /** How many keys wait, from start to end, because what their handler depends on is down. */
  readonly waitingKeys?: number;
}

/** Counts what is written to stdout, which on Lambda is the log. */
function countLog() {
  const log = { bytes: 0, metricHours: new Set<string>(), hour: () => 0 };
  process.stdout.write = (text) => {
    log.bytes += text.length;
    const metrics = JSON.parse(String(text))._aws?.CloudWatchMetrics[0].Metrics ?? [];
    for (const { Name } of metrics) log.metricHours.add(`${Name} ${log.hour()}`);
    return true;
  };
  return log;
}

/** All that a context with one endpoint of Lambda nodes uses under some traffic, on virtual time. */
export async function usageOf(traffic: Traffic) {
  const { config, count, seconds, perSecond = 0, everySeconds, stateful, stateBytes, waitingKeys = 0 } = traffic;
  const log = countLog();
  const ledger = new Ledger();
  let isDown = waitingKeys > 0;
  const delays: number[] = [];
  const Deposit = ({ key, body, sentAt }, ctx) => {
    if (isDown) throw new Unavailable('the ledger is down');
    ledger.add({ key, n: body.n });
    delays.push(world.ports.clock.wall() - sentAt);
    if (stateful) ctx.state = stateBytes ? String(body.n).padStart(stateBytes - 2) : applyDeposit(ctx.state, body);
  };
  const aggregate = stateful ? { name: 'account' } : undefined;
  const world = await deployed({
    config: { routes: [{ type: 'Deposit', to: 'accounts' }], ...config },
    nodes: { accounts: { minCount: count, maxCount: count, aggregate, handlers: { Deposit } } },
    // At a steady rate the question is what each command adds, and not how many nodes that takes.
    stack: { onReport: reportMetrics('bench'), onSleepReport: reportSleep('bench'), chargesCpu: perSecond === 0 },
    recordCalls: false,
    // DynamoDB raises a table's quota to twice a steady load. Throttled commits would merge, and so look cheaper.
    quotas: { tableWriteUnits: Math.max(AWS_QUOTAS.tableWriteUnits, 2 * perSecond) },
  });
  await world.advance(4 * MINUTE);

  const functions = () => [...world.lambda.functions.values()];
  const lambdaUsage = () => ({
    invocations: functions().reduce((sum, one) => sum + one.invocations, 0),
    gbSeconds: functions().reduce((sum, one) => sum + one.gbSeconds, 0),
  });
  const [before, began] = [lambdaUsage(), world.now];
  world.meter.reset();
  Object.assign(log, { bytes: 0, metricHours: new Set(), hour: () => Math.floor((world.now - began) / 3_600_000) });
  world.onLog = (line) => void (log.bytes += JSON.stringify(line).length);
  const commands = everySeconds ? seconds / everySeconds : perSecond * seconds;
  const sent = isDown ? deposits(waitingKeys, (index) => index) : uniform(commands, KEYS);
  const timeOf = (index: number) =>
    everySeconds ? index * everySeconds * 1000 : world.random.next() * (isDown ? 10_000 : seconds * 1000);
  const times = sent.map((_, index) => timeOf(index)).sort((a, b) => a - b);
  sent.forEach((deposit, at) => world.time.after(times[at], () => enqueue(world, [asMessage(deposit)])));
  await world.advance(seconds * 1000);

  const total = (filter) => world.meter.total(filter);
  const invocations = lambdaUsage().invocations - before.invocations;
  const usage = {
    invocations,
    gbSeconds: lambdaUsage().gbSeconds - before.gbSeconds,
    logBytes: log.bytes + invocations * LOG_BYTES_PER_INVOCATION,
    metrics: log.metricHours.size / Math.ceil(seconds / 3600),
    /** The senders' own, which the meter does not see. */
    sends: sent.length,
    fifoRequests: total({ service: 'SQS', target: /\.fifo$/ }).billedRequests,
    deliveries: total({ process: 'SNS', target: /inbox/ }).billedRequests,
    standardRequests: total({ process: /^router/, target: /inbox/ }).billedRequests,
    publishes: total({ service: 'SNS' }).billedRequests,
    readUnits: total({}).readUnits,
    writeUnits: total({}).writeUnits,
    /** From the entry queue to the handler: the median, and the 99th percentile. */
    delaysMs: [0.5, 0.99].map((share) => delays.sort((a, b) => a - b)[Math.floor(delays.length * share)]),
  };
  isDown = false;
  await world.untilIdle(FOREVER_MS);
  ledger.check(sent);
  return usage;
}

/**
 * The time from a stateful command's being accepted to its handler, each time from a sleep of some minutes. With
 * `afterMs` the command is delayed, and the time counts from when it is due.
 */
export async function wakeTimes(functions: 'warm' | 'cold', afterMs = 0): Promise<number[]> {
  const world = await deployed({ nodes: { a: { aggregate: { name: 'account' } } } });
  const times = [];
  for (let wake = 0; wake < WAKES; wake++) {
    await world.untilAsleep();
    await world.advance(world.random.between(2 * MINUTE, 5 * MINUTE));
    await world.untilAsleep();
    if (functions === 'cold') for (const one of world.lambda.functions.values()) one.cool();
    if (afterMs === 0) times.push(await world.timeCommand('a', `key-${wake}`));
    else {
      const dueAt = world.now + afterMs;
      await world.send('a', `key-${wake}`, {}, { afterMs });
      await world.advance(afterMs - 1000);
      if (functions === 'cold') for (const one of world.lambda.functions.values()) one.cool();
      await world.until(() => world.calls.length > wake);
      times.push(world.now - dueAt);
    }
  }
  return times;
}
