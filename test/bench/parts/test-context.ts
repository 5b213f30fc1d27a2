import assert from 'node:assert/strict';
import { RetryLater, Unavailable } from '../../../lib/node/errors';
import { DAY_MS } from '../../../lib/protocol/timing';
import { testContext } from '../../../lib/testing';
import { atMost, figure, inTurns, printTable, type Settings } from '../harness/report';

const HOUR_MS = 3_600_000;
const config = { name: 'bench', endpoints: { a: {} }, routes: [{ type: '*', to: 'a' }] };

const CASES = [
  { name: '30 days, with one timer at their end', when: { afterMs: 30 * DAY_MS }, ms: 30 * DAY_MS, calls: 1 },
  { name: '30 days, with a daily cron', when: { cron: '0 2 * * *' }, ms: 30 * DAY_MS, calls: 30 },
  { name: '30 days, with an hourly timer', when: { everyMs: HOUR_MS }, ms: 30 * DAY_MS, calls: 720 },
  { name: 'An hour, in which a command waits to be tried again', ms: HOUR_MS, calls: 1 },
  { name: '30 days, in which a command waits for an outage to end', isDown: true, ms: 30 * DAY_MS },
];

async function skip({ when, isDown, ms, calls }): Promise<{ realMs: number }> {
  const startedAt = performance.now();
  const Count = (_command, ctx) => void (ctx.state = (ctx.state ?? 0) + 1);
  const Begin = (command, ctx) => {
    if (when) return ctx.schedule('timer', 'Count', {}, when);
    if (isDown) throw new Unavailable('down');
    if (command.attempt === 1) throw new RetryLater('not yet', { afterMs: ms });
    Count(command, ctx);
  };
  const nodes = [{ endpoint: 'a', aggregate: { name: 'count' }, handlers: { Begin, Count } }];
  const context = await testContext({ config, nodes });
  await context.send('Begin', 'k');
  await context.advance(ms);
  assert.equal(await context.state('count', 'k'), calls);
  return { realMs: performance.now() - startedAt };
}

export async function skipping({ runs }: Settings): Promise<void> {
  const results = await inTurns(runs, CASES, skip);
  printTable(
    'Starting a test context, and skipping time in it',
    ['Skipped', 'Real ms'],
    CASES.map(({ name }, index) => [name, figure(results[index].realMs)]),
  );
  atMost('A test skips 30 days with a daily cron', 1000, results[1].realMs, ' ms');
}
