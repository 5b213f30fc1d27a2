import { SentIds } from '../../lib/node/execution/sent-ids';
import { latenessMs } from '../../lib/protocol/lateness';
import { DAY_MS, HOUR_MS } from '../../lib/protocol/timing';
import { PROTOCOL } from '../../lib/protocol/version';
import { testContext } from '../../lib/testing';

const AGGREGATE = { name: 'n', idWindowMs: DAY_MS };

/** How late the last command of a chain is, each of whose 5,000 steps has a delay and then waits for `waitMs` more. */
function latenessOfChain(memory, waitMs, lateAtFirstMs = 0) {
  let now = lateAtFirstMs;
  let message = { id: 'x', type: 'Poll', key: 'k', raw: '{}', sequence: '1', sentAt: 0, protocol: PROTOCOL };
  for (let step = 0; step < 5000; step++) {
    const ids = new SentIds(message, 'a', memory);
    const { causeSentAt, delayedMs = 0, excusedMs } = ids.causeTimes(now);
    const times = { causeSentAt, delayedMs: delayedMs + HOUR_MS, excusedMs, sentAt: now + HOUR_MS };
    message = Object.assign({}, message, { id: ids.next('send').id, cause: { id: 'x' }, ...times });
    now = message.sentAt + waitMs;
  }
  return latenessMs(message, now);
}

describe('a chain of delayed commands that does not end', () => {
  it.each([
    ['an aggregate', AGGREGATE, 20 * HOUR_MS],
    ['no aggregate', undefined, 0.4 * HOUR_MS],
  ])('with %s is only as late as its last step', (_with, memory, waitMs) => {
    expect(latenessOfChain(memory, waitMs) / HOUR_MS).toBeCloseTo(waitMs / HOUR_MS, 1);
  });

  it('with no aggregate stays as late as it began, since it may be a second copy of the whole chain', () => {
    expect(latenessOfChain(undefined, 1000, 60 * DAY_MS) / DAY_MS).toBeCloseTo(60, 2);
  });
});

it.each([
  ['delayed commands', undefined, (ctx) => ctx.send('Poll', 'k', {}, { afterMs: 60 * DAY_MS })],
  ["an aggregate's delayed commands", { name: 'n' }, (ctx) => ctx.send('Poll', 'k', {}, { afterMs: 60 * DAY_MS })],
  ['a named timer', { name: 'n' }, (ctx) => ctx.schedule('poll', 'Poll', {}, { afterMs: 60 * DAY_MS })],
  [
    'a repeating timer',
    { name: 'n' },
    (ctx, timer) => timer || ctx.schedule('poll', 'Poll', {}, { everyMs: 60 * DAY_MS }),
  ],
])('what is sent every 60 days by %s is applied', async (_by, aggregate, again) => {
  function Poll({ timer }, ctx) {
    ctx.send('Count', 'shop');
    again(ctx, timer);
  }
  const Count = jest.fn();
  const routes = [
    { type: 'Count', to: 'b' },
    { type: 'Poll', to: 'a' },
  ];
  const context = await testContext({
    config: { name: 'late', endpoints: { a: {}, b: {} }, routes },
    nodes: [
      { endpoint: 'a', aggregate, handlers: { Poll } },
      { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } },
    ],
  });
  await context.send('Poll', 'k');
  await context.advance(181 * DAY_MS);
  expect(Count).toHaveBeenCalledTimes(4);
});
