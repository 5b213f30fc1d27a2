import { testNode } from '../../lib/testing';
import { delayed } from '../../lib/protocol/delays';
import { signalMessage } from '../../lib/protocol/entry';
import { prepare } from '../../lib/protocol/outgoing';
import { DAY_MS } from '../../lib/protocol/timing';
import { enqueue, HOUR_MS, MINUTE_MS, routing, skip } from '../faults/kit';
import { range, sendPlain } from '../stories/kit';
import { CLOCK, timerWorld, withHandlers } from './kit';

const later = (label, when, key = 'key') => ['send', 'Ring', key, { label }, when];

describe('a command that a client delays', () => {
  it('runs under its id when it is due, and holds up none of its key', async () => {
    const world = await timerWorld();
    await world.send('Ring', 'key', { label: 'late' }, { id: 'mine', at: new Date(world.wall() + 4000) });
    await world.send('Ring', 'key', { label: 'soon' }, { afterMs: 2000 });
    await world.send('Ring', 'key', { label: 'now' });
    await world.advance(1900);
    expect(world.rung()).toEqual(['now']);
    await world.advance(2500);
    expect([world.rung(), world.calls.at(-1).id]).toEqual([['now', 'soon', 'late'], 'mine']);
  });

  it("waits by SQS's clock, however wrong the client's is", async () => {
    const world = await timerWorld();
    const client = await world.startClient('laptop', { skewMs: -HOUR_MS });
    const sentAt = world.wall();
    await world.run(client.send('Ring', 'key', {}, { afterMs: 3000 }));
    await world.advance(4000);
    expect(world.rings().map((at) => Math.floor((at - sentAt - 3000) / 250))).toEqual([0]);
  });

  it('changes state once when its sender repeats it, and the repeat fires days after the first', async () => {
    const world = await timerWorld();
    const send = (afterMs) => world.send('Ring', 'key', { label: 'once' }, { id: 'mine', afterMs });
    await send(0);
    await skip(world, 6 * MINUTE_MS);
    await send(2 * DAY_MS);
    for (const n of range(200)) enqueue(world, 'Do', 'key', { calls: [], n });
    await world.untilIdle();
    expect([world.rung(), (await world.timers()).length]).toEqual([['once'], 1]);
    await skip(world, 2 * DAY_MS);
    expect([world.rung(), world.storedItems()]).toEqual([['once'], []]);
  });

  it.each([
    ['send', { afterMs: NaN }, /afterMs is NaN/],
    ['send', { at: new Date('never') }, /at is Invalid Date/],
    ['send', { afterMs: 1, at: 1 }, /both afterMs and at/],
    ['request', { afterMs: 1 }, /not an option of request/],
    ['publish', { at: 1 }, /not an option of publish/],
  ])('is refused by %s with %j', async (call, options, error) => {
    const world = await timerWorld([]);
    await expect(world[call]('Ring', 'key', {}, options)).rejects.toThrow(error);
  });

  it('reaches an external queue with its body and attributes', async () => {
    const config = { endpoints: { old: { external: true } }, routes: [{ type: '*', to: 'old' }] };
    const world = await timerWorld([], { config });
    await world.send('Ring', 'key', undefined, { raw: '1.50', attributes: { n: 7 }, afterMs: 500 });
    await world.advance(1000);
    expect(world.queue(world.deployment.laneUrls.old[0]).peek()).toMatchObject([
      { message: { body: '1.50', attributes: { n: { type: 'Number', value: '7' }, type: { value: 'Ring' } } } },
    ]);
  });
});

describe('a command that a handler delays', () => {
  it('needs no aggregate, and keeps its order among those that are due together', async () => {
    const nodes = [{ handlers: CLOCK.handlers }, { ...CLOCK, endpoint: 'b' }];
    const world = await timerWorld(nodes, routing({ Ring: 'b' }));
    await world.perform('sender', ...range(20).map((n) => later(n, { afterMs: 2000 })));
    expect(world.rung()).toEqual([]);
    await world.advance(4000);
    expect(world.rung()).toEqual(range(20));
  });

  it('is stored once when the outbox is sent again after SQS has forgotten it', async () => {
    const world = await timerWorld([CLOCK, CLOCK]);
    await world.send('Do', 'key', { calls: [later('once', { afterMs: HOUR_MS })] });
    const entry = { operation: 'send', target: world.deployment.entryQueueUrl };
    (await world.untilCall(entry)).process.crash();
    await world.advance(500);
    await skip(world, 10 * MINUTE_MS);
    await world.untilIdle();
    expect([world.meter.total({ operation: 'put', target: 'due#' }).requests, (await world.timers()).length]).toEqual([
      2, 1,
    ]);
  });

  it('begins a new chain of sends, so that polling is not taken for a loop', async () => {
    const reports = [];
    const Ring = (_command, ctx) => ctx.send('Ring', 'key', {}, { afterMs: 1000 });
    const world = await timerWorld([withHandlers({ Ring })]);
    for (const router of world.routers) await router.stop();
    world.startRouter(1, { onReport: (report) => reports.push(report.longestChain) });
    await world.send('Ring', 'key');
    await world.advance(25_000);
    expect([world.rings().length > 15, Math.max(...reports)]).toEqual([true, 0]);
  });

  it('is among what `testNode` says was sent', async () => {
    const { sent } = await testNode(CLOCK).handle('Do', 'key', {
      calls: [later('soon', { at: Date.UTC(2020, 0) }, 'other')],
    });
    expect(sent).toMatchObject([{ type: 'Ring', key: 'other', body: { label: 'soon' }, dueAt: Date.UTC(2020, 0) }]);
  });
});

describe('a timer signal that a sender has written by hand', () => {
  const command = { id: 'id', type: 'Ring', key: 'key', raw: '{}' };

  it.each([
    ['is for another key', { key: 'other' }, /another key/],
    ['is too large to store', { raw: 'x'.repeat(500_000) }, /bytes as it is stored/],
    ['could never be sent on', { raw: '\0' }, /character that SQS refuses/],
  ])('is parked if it %s, and its key goes on', async (_what, fields, error) => {
    const world = await timerWorld();
    const set = { command: { ...command, ...fields }, when: { afterMs: 0 } };
    await sendPlain(world, signalMessage({ kind: 'timer', set }, 'key', 'by-hand'));
    await world.send('Ring', 'key', { label: 'next' });
    await world.untilIdle();
    expect([world.rung(), world.inspect.parked()]).toMatchObject([['next'], [{ error: expect.stringMatching(error) }]]);
  });
});

describe('for the first release', () => {
  const signal = delayed(prepare({ id: 'id', type: 'Ring', key: 'key', body: { label: 'kept' } }, 'command'), {
    afterMs: 9000,
  });

  it('a delayed command has no type, so its router parks it. A retry then sets the timer', async () => {
    const world = await timerWorld();
    // That router takes a signal of a kind that it does not know for an ordinary message.
    await sendPlain(world, { ...signal, attributes: {} });
    await world.untilIdle();
    expect(world.inspect.parked()).toMatchObject([{ message: { type: '' } }]);
    await world.run(world.admin.retry({ who: 'a test' }, {}));
    await world.advance(8000);
    expect([world.rung(), world.inspect.parked()]).toEqual([[], []]);
    await world.advance(1500);
    expect(world.rung()).toEqual(['kept']);
  });

  it('a tick is unreadable in its lane and in parking, and a delayed command that is due is not', async () => {
    const Ring = () => Promise.reject(new Error('it fails'));
    const world = await timerWorld([withHandlers({ Ring }, { retry: { attempts: 1 } })]);
    const inLane = [];
    world.queue(world.inspect.laneOf('a', 'key').url).onAccept = ({ message }) => inLane.push(message.body);
    await world.perform('key', ['schedule', 'bell', 'Ring', {}, { afterMs: 500 }], later('late', { afterMs: 1000 }));
    await world.advance(2000);
    const formats = (texts) => texts.map((text) => JSON.parse(text.split('\n')[0]).v);
    expect(formats(inLane)).toEqual([1, 2, 1]);
    expect(formats(world.table.scan('parked').map(({ data }) => data))).toEqual([2, 1]);
  });
});
