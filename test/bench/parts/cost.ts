import { defaults } from '../harness/lambda';
import { atMost, figure, median, printTable, type Settings } from '../harness/report';
import { startWorker, type Worker } from '../harness/workers';
import type { Traffic } from '../jobs/cost';

const MONTH_SECONDS = 730 * 3600;
const HOUR_SECONDS = 3600;
const COMMANDS = 20_000;
const WAITING_KEYS = 5000;
const FEW_WAITING_KEYS = 50;

/** Dollars for one, in us-east-1, before any free tier. */
const PRICES = {
  gbSeconds: ['Lambda, GB-seconds', 0.0000133334],
  invocations: ['Lambda, invocations', 0.2 / 1e6],
  publishes: ['SNS, publishes', 0.5 / 1e6],
  deliveries: ["SQS, SNS's deliveries to inboxes", 0.4 / 1e6],
  standardRequests: ['SQS, reading the inboxes', 0.4 / 1e6],
  fifoRequests: ['SQS, FIFO requests', 0.5 / 1e6],
  sends: ["SQS, the sender's own", 0.5 / 1e6],
  readUnits: ['DynamoDB, read units', 0.125 / 1e6],
  writeUnits: ['DynamoDB, write units', 0.625 / 1e6],
  logBytes: ['CloudWatch, bytes of log', 0.5 / 2 ** 30],
} as const;
const MONTHLY_PRICES = { metrics: 0.3, alarms: 0.1, dashboards: 3 };

type Usage = Record<keyof typeof PRICES, number>;
const ITEMS = Object.keys(PRICES) as (keyof Usage)[];
const usageBy = (amount: (item: keyof Usage) => number) =>
  Object.fromEntries(ITEMS.map((item) => [item, amount(item)])) as Usage;
const priceOf = (usage: Usage) => ITEMS.reduce((sum, item) => sum + usage[item] * PRICES[item][1], 0);
const dollars = (amount: number) => `$${figure(amount, 2)}`;

/** The settings that keep a context on at all times. */
const ALWAYS_ON = { config: { sleepAfterSeconds: false, forwarding: 'leader' }, count: 2 } as const;

const MONTHS = {
  idle: { title: 'Idle', goal: 1, traffic: { seconds: 4 * HOUR_SECONDS } },
  oneAnHour: { title: 'One an hour', goal: 1.5, traffic: { seconds: 4 * HOUR_SECONDS, everySeconds: HOUR_SECONDS } },
  oneAMinute: { title: 'One a minute', goal: 15, traffic: { seconds: HOUR_SECONDS, everySeconds: 60 } },
};

async function monthOf(worker: Worker, traffic: Traffic) {
  const usage = await worker.usageOf({ stateful: true, ...traffic });
  return { ...usageBy((item) => (usage[item] * MONTH_SECONDS) / traffic.seconds), metrics: usage.metrics };
}

async function measureSleep(worker: Worker) {
  const months = {} as Record<keyof typeof MONTHS, Awaited<ReturnType<typeof monthOf>>>;
  for (const [name, { traffic }] of Object.entries(MONTHS)) months[name] = await monthOf(worker, traffic);
  return { months, wakes: { warm: await worker.wakeTimes('warm'), cold: await worker.wakeTimes('cold') } };
}

async function printSleep(worker: Worker, { months, wakes }: Awaited<ReturnType<typeof measureSleep>>) {
  const columns = [...Object.values(months), await monthOf(worker, { ...ALWAYS_ON, seconds: HOUR_SECONDS })];
  const { alarms, dashboards } = await defaults();
  const row = (name: string, price: (month: (typeof columns)[number]) => number) => [
    name,
    ...columns.map(price).map(dollars),
  ];
  printTable(
    'A month of one endpoint, with its Lambda nodes',
    ['Item', ...Object.values(MONTHS).map(({ title }) => title), 'Idle, always on'],
    [
      ...ITEMS.map((item) => row(PRICES[item][0], (month) => month[item] * PRICES[item][1])),
      row('Total', priceOf),
      // A metric is billed for the hours in which it is sent.
      row('Apart: CloudWatch metrics', ({ metrics }) => metrics * MONTHLY_PRICES.metrics),
      row(
        `Apart: ${alarms} alarms and the dashboard`,
        () => alarms * MONTHLY_PRICES.alarms + dashboards * MONTHLY_PRICES.dashboards,
      ),
    ],
  );
  for (const [name, { title, goal }] of Object.entries(MONTHS))
    atMost(`${title}: dollars a month`, goal, priceOf(months[name]));
  const rows = { ...wakes, 'cold, for a timer': await worker.wakeTimes('cold', 600_000) };
  printTable(
    'The first command after sleep, to its handler',
    ['Functions', 'Median', 'Slowest'],
    Object.entries(rows).map(([name, times]) => [
      name,
      `${figure(median(times))} ms`,
      `${figure(Math.max(...times))} ms`,
    ]),
  );
  atMost('Waking with warm functions', 1000, median(wakes.warm), ' ms');
  atMost('Waking with cold functions', 3000, median(wakes.cold), ' ms');
  atMost('A timer from sleep, at its latest', 3000, Math.max(...rows['cold, for a timer']), ' ms');
}

async function printOutage(worker: Worker): Promise<void> {
  const hourOf = async (traffic: Partial<Traffic>) =>
    priceOf(await worker.usageOf({ seconds: HOUR_SECONDS, ...traffic }));
  const hours = [
    await hourOf(ALWAYS_ON),
    await hourOf({ ...ALWAYS_ON, waitingKeys: WAITING_KEYS }),
    await hourOf({ waitingKeys: FEW_WAITING_KEYS }),
  ];
  printTable(
    "An hour's requests and Lambda time",
    [
      'Always on, idle',
      `The same in an outage, with ${figure(WAITING_KEYS)} keys waiting`,
      `Defaults, with ${FEW_WAITING_KEYS} waiting`,
    ],
    [hours.map((price) => `$${figure(price, 3)}`)],
  );
  atMost("An hour's outage: cost against an idle hour", 3, hours[1] / hours[0], '×');
}

const SMALL_STATE = { stateful: true, stateBytes: 200 };
const LOADS: (Partial<Traffic> & { perSecond: number; title?: string; goal?: number })[] = [
  { perSecond: 10 },
  { perSecond: 200 },
  { perSecond: 2000 },
  { perSecond: 200, stateful: true, title: ', with 2 KB state' },
  // These run until each key has had enough commands to seal some of its ids into pages.
  { perSecond: 200, ...SMALL_STATE, seconds: 400, title: ', with 200 bytes', goal: 2.25 },
  { perSecond: 5000, ...SMALL_STATE, seconds: 16, title: ', with 200 bytes', goal: 1.25 },
];

async function printCommands(worker: Worker): Promise<void> {
  const rows: string[][] = [];
  for (const forwarding of ['leader', 'parallel'] as const) {
    const settings = { config: { ...ALWAYS_ON.config, forwarding }, count: 3 };
    const idle = await worker.usageOf({ ...settings, seconds: 600 });
    for (const { title = '', goal, ...load } of LOADS) {
      // The mapping would still be adding forwarders when the fastest of these runs ends.
      if (goal && forwarding === 'parallel') continue;
      const { seconds = Math.min(600, COMMANDS / load.perSecond) } = load;
      const usage = { ...(await worker.usageOf({ ...settings, seconds, ...load })), sends: 0 };
      const each = usageBy(
        (item) => Math.max(0, usage[item] - (idle[item] * seconds) / 600) / (load.perSecond * seconds),
      );
      rows.push([
        forwarding,
        `${figure(load.perSecond)}${title}`,
        ...[each.fifoRequests, each.readUnits, each.writeUnits, each.gbSeconds * 1000].map((n) => figure(n, 2)),
        dollars(priceOf(each) * 1e6),
        usage.delaysMs.map((ms) => figure(ms)).join(', '),
      ]);
      if (goal)
        atMost(`A million commands at ${figure(load.perSecond)} a second${title}: dollars`, goal, priceOf(each) * 1e6);
    }
  }
  printTable(
    'What each command adds',
    [
      'Forwarding',
      'Commands/s',
      'SQS requests',
      'Read units',
      'Write units',
      'Lambda GB-ms',
      'A million',
      'Median and p99 ms',
    ],
    rows,
  );
}

export async function cost({ json }: Settings): Promise<void> {
  const worker = startWorker();
  const sleep = await measureSleep(worker);
  if (json) {
    const each = <T>(all: Record<string, T>, value: (one: T) => number) =>
      Object.fromEntries(Object.entries(all).map(([name, one]) => [name, value(one)]));
    const monthlyDollars = each(sleep.months, (month) => Number(priceOf(month).toFixed(2)));
    return console.log(
      JSON.stringify({ monthlyDollars, wakeMs: each(sleep.wakes, (times) => Math.round(median(times))) }),
    );
  }
  await printSleep(worker, sleep);
  await printOutage(worker);
}

export const steadyCost = () => printCommands(startWorker());
