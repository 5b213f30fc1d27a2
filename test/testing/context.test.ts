import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { message, Rejected, RetryLater, Unavailable } from 'laneway/node';
import { testContext } from 'laneway/testing';
import * as z from 'zod';
import { DAY_MS } from '../../lib/protocol/timing';
import { VirtualTime } from '../../lib/testing/virtual-time';
import { Count, HOUR_MS, ownStore } from '../faults/kit';
import { keysOf, log, range } from '../stories/kit';

const START = Date.UTC(2030, 0, 1);

const config = {
  name: 'test',
  endpoints: { a: {}, b: {}, printer: { external: true } },
  routes: [
    { type: 'Print', to: 'printer' },
    { type: 'Work', when: { large: [true] }, to: 'b' },
    { type: 'Work', to: 'a' },
    { type: 'Other', to: 'a' },
  ],
  subscriptions: { Worked: ['b', 'printer'] },
};

const nodeA = (handlers, more = {}) => ({ endpoint: 'a', aggregate: { name: 'a' }, handlers, ...more });
const start = (...nodes) => testContext({ config, nodes, startAt: START });

describe('a test context', () => {
  it('routes by type and content, copies events, forwards, and takes no virtual time for it', async () => {
    const Work = ({ body }, ctx) => (body.pass ? ctx.forward('b') : ctx.publish('Worked', body));
    const b = { endpoint: 'b', aggregate: { name: 'b' }, handlers: { Work: log, Worked: log } };
    const context = await start(nodeA({ Work }), b);
    await context.send('Work', 'k', { n: 1, large: true });
    expect(await context.state('b', 'k')).toBeUndefined();
    for (const body of [{ n: 2 }, { n: 3, pass: true }]) await context.request('Work', 'k', body);
    await context.publish('Worked', 'k', { n: 4 });
    await context.settle();
    expect(await context.state('b', 'k')).toEqual([1, 2, 3, 4]);
    expect(context.published({ key: 'k' })).toMatchObject([{ cause: { type: 'Work' } }, { body: { n: 4 } }]);
    expect(context.delivered('printer').map(({ body }) => body.n)).toEqual([2, 4]);
    expect([context.now(), context.logs]).toEqual([START, []]);
  });

  it('keeps the order of many keys, and of one long one, at one instant', async () => {
    const context = await start(nodeA({ Work: log }));
    const keys = keysOf(30);
    await Promise.all(
      [...range(300).map((n) => ['long', n]), ...range(3).flatMap((n) => keys.map((key) => [key, n]))].map(([key, n]) =>
        context.send('Work', key, { n }),
      ),
    );
    await context.advance(0);
    expect(await context.state('a', 'long')).toEqual(range(300));
    for (const key of keys) expect(await context.state('a', key)).toEqual([0, 1, 2]);
  });

  it('answers requests as a client does, also side by side and repeated', async () => {
    const context = await start(nodeA({ Work: Count, Other: () => Promise.reject(new Rejected('no')) }));
    const ask = (type, id) => context.request(type, 'ключ', {}, { id });
    const answers = await Promise.all([ask('Work', 'x'), ask('Other', 'y'), ask('Work', 'z'), ask('Unknown', 'u')]);
    expect(answers).toMatchObject([{ value: 1 }, { reason: 'no' }, { value: 2 }, { status: 'parked' }]);
    await context.advance(HOUR_MS);
    expect([await ask('Work', 'x'), await context.result('ключ', 'z')]).toMatchObject([{ value: 1 }, { value: 2 }]);
    expect(await context.rejections()).toMatchObject([{ id: 'y', reason: 'no' }]);
    expect(await context.failures()).toMatchObject([{ endpoint: null, error: expect.stringMatching(/^Unroutable/) }]);
  });

  it('keeps what goes to an endpoint that has no node, and lets a request to it time out', async () => {
    const context = await start();
    expect(await context.request('Work', 'k', { n: 1 }, { timeoutMs: 5000 })).toMatchObject({ status: 'unknown' });
    expect([context.delivered('a'), context.now()]).toMatchObject([[{ type: 'Work', key: 'k' }], START + 5000]);
  });

  it('sets state, which a node that has the key cached sees at once, and migrates', async () => {
    const Work = jest.fn(Count);
    const context = await start(nodeA({ Work }, { aggregate: { name: 'a', version: 2, migrate: (old) => old * 100 } }));
    await context.request('Work', 'k');
    await Promise.all([context.setState('a', 'k', 7), context.setState('a', 'old', 7, { version: 1 })]);
    expect([await context.request('Work', 'k'), await context.request('Work', 'old')]).toMatchObject([
      { value: 8 },
      { value: 701 },
    ]);
    expect([Work.mock.calls.length, context.now()]).toEqual([3, START]);
  });

  it("uses a slow store of the user's own, also one that an earlier context has used", async () => {
    const { load, save } = ownStore().aggregate;
    const slowly =
      (call) =>
      (...args) =>
        sleep(2).then(() => call(...args));
    const node = nodeA({ Work: Count }, { aggregate: { load: slowly(load), save: slowly(save) } });
    for (const count of [1, 2]) {
      const context = await start(node);
      await context.request('Work', 'k');
      expect([await context.state('custom', 'k'), context.now()]).toEqual([count, START]);
    }
  });

  it('lets endpoints that share an aggregate each apply their commands once', async () => {
    const Work = async (command, ctx) => (await sleep(1), Count(command, ctx));
    const context = await start(nodeA({ Work }), nodeA({ Work }, { endpoint: 'b' }));
    for (const n of range(20)) await context.send('Work', 'k', { large: n % 2 === 0 });
    await context.settle();
    expect(await context.state('a', 'k')).toBe(20);
  });

  it('says so if handlers never come to rest', async () => {
    const time = new VirtualTime(START);
    const again = () => time.clock.after(0, again);
    again();
    await expect(time.run(0)).rejects.toThrow(/never comes to rest/);
  });

  it('refuses what is wrong, and names the way out', async () => {
    await expect(start(nodeA({}, { endpoint: 'aa' }))).rejects.toThrow(/did you mean "a"/);
    await expect(start(nodeA({}, { endpoint: 'printer' }))).rejects.toThrow(/external queue/);
    await expect(start(nodeA({}), nodeA({}))).rejects.toThrow(/two nodes of a/);
    await expect(start(nodeA({}, { retries: 1 }))).rejects.toThrow(/"retries" is not a setting/);
    await expect(testContext({ config, node: [] })).rejects.toThrow(/did you mean "nodes"/);
    await expect(testContext({ config, nodes: [], startAt: 'noon' })).rejects.toThrow(/startAt is noon/);
    const messages = { Work: message(z.object({ n: z.number() })) };
    const context = await testContext({ config, nodes: [nodeA({})], messages });
    await expect(context.send('Work', 'k', { n: '1' })).rejects.toThrow(/body\.n/);
    await expect(context.request('Work', 'k', { n: '1' })).rejects.toThrow(/body\.n/);
    await expect(context.state('aa', 'k')).rejects.toThrow(/did you mean "a"/);
    await expect(context.advance('1h')).rejects.toThrow(/cannot advance by 1h/);
    await expect(context.advanceTo(0)).rejects.toThrow(/has passed/);
    await expect(context.discard({ kye: 'k' })).rejects.toThrow(/"kye" is not an option/);
    expect(() => context.delivered('a')).toThrow(/neither an external endpoint/);
  });
});

describe('a command that fails in a test context', () => {
  function failing(error, more) {
    const service = { isBroken: true, calls: 0 };
    const Work = (command, ctx) => {
      service.calls++;
      if (service.isBroken) throw error;
      log(command, ctx);
    };
    return { service, node: nodeA({ Work, Other: log }, more) };
  }

  it.each([
    [1000, new Error('no')],
    [90_000, new RetryLater('not yet', { afterMs: 90_000 })],
  ])('is tried again after exactly its wait of %d ms', async (waitMs, error) => {
    const { service, node } = failing(error);
    const context = await start(node);
    await context.send('Work', 'k');
    await context.advance(waitMs - 1);
    expect(service.calls).toBe(1);
    await context.advance(1);
    expect(service.calls).toBe(2);
  });

  it('with a very short named wait runs out of attempts', async () => {
    const context = await start(failing(new RetryLater('not yet', { afterMs: 5 })).node);
    expect(await context.request('Work', 'k')).toMatchObject({ status: 'parked' });
  });

  it.each([
    ['retry', [0, 1]],
    ['discard', [1]],
  ])('is parked and holds its key, until a %s', async (repair, state) => {
    const { service, node } = failing(new Error('no'));
    const context = await start(node);
    await context.send('Work', 'k', { n: 0 });
    await context.send('Other', 'k', { n: 1 });
    await context.settle();
    expect(context.now() - START).toBe(15_000);
    expect(await context.failures()).toMatchObject([{ error: 'Error: no', attempts: 5 }, { status: 'waiting' }]);
    await context.advance(30 * DAY_MS);
    service.isBroken = false;
    await context[repair]({ status: 'failed' });
    expect([await context.state('a', 'k'), await context.failures()]).toEqual([state, []]);
  });

  it('in an outage does not keep settle waiting, and runs once that is over', async () => {
    const { service, node } = failing(new Unavailable('down'));
    const context = await start(node);
    await context.send('Work', 'k', { n: 0 });
    await context.settle();
    expect([service.calls, context.now()]).toEqual([1, START]);
    await context.advance(60_000);
    service.isBroken = false;
    await context.advance(10_000);
    expect([await context.state('a', 'k'), await context.failures()]).toEqual([[0], []]);
  });

  describe('in an outage of many days', () => {
    it('is seldom tried, holds up no other key, and runs once and in order when that is over', async () => {
      const { service, node } = failing(new Unavailable('down'));
      const attemptedAt = [];
      const Other = ({ attempt }) => {
        attemptedAt.push(context.now() - START);
        if (attempt === 1) throw new RetryLater('not yet', { afterMs: 90_000 });
      };
      const context = await start({ ...node, handlers: { ...node.handlers, Other } });
      for (const key of ['k', 'l']) await context.send('Work', key, { n: 0 });
      await context.send('Work', 'k', { n: 1 }, { afterMs: 5 * DAY_MS });
      await context.send('Other', 'm', {}, { afterMs: 10 * DAY_MS });
      await context.advance(30 * DAY_MS);
      expect(attemptedAt).toEqual([10 * DAY_MS, 10 * DAY_MS + 90_000]);
      expect(service.calls).toBeLessThan(1000);
      service.isBroken = false;
      await context.advance(10_000);
      const states = [await context.state('a', 'k'), await context.state('a', 'l')];
      expect([...states, await context.failures()]).toEqual([[0, 1], [0], []]);
    });

    it('runs within the skip in which that ends', async () => {
      const Work = (command, ctx) => {
        if (context.now() < START + 3 * DAY_MS - 20_000) throw new Unavailable('down');
        log(command, ctx);
      };
      const context = await start(nodeA({ Work }));
      await context.send('Work', 'k', { n: 0 });
      await context.advance(3 * DAY_MS);
      expect(await context.state('a', 'k')).toEqual([0]);
    });
  });

  it('in an outage that its node has guessed goes to onExhausted after an hour of a long skip', async () => {
    const onExhausted = (_command, _error, ctx) => void (ctx.state = context.now() - START - HOUR_MS);
    const context = await start(failing(new Error('connect ECONNREFUSED'), { onExhausted }).node);
    await context.send('Work', 'k');
    await context.advance(30 * DAY_MS);
    expect(Math.floor((await context.state('a', 'k')) / 10_000)).toBe(0);
  });

  it('for want of a handler is parked', async () => {
    const context = await start(nodeA({}));
    expect(await context.request('Work', 'k')).toMatchObject({
      status: 'parked',
      reason: expect.stringMatching(/^NoHandler/),
    });
  });
});

describe('timers in a test context', () => {
  const Work = ({ body: { name, when } }, ctx) =>
    when ? ctx.schedule(name, 'Other', { name }, when) : ctx.cancel(name);
  const Other = ({ body, sentAt }, ctx) => void (ctx.state = [...(ctx.state ?? []), [body.name, sentAt - START]]);

  it('fire at their exact times and in order, unless they are cancelled, and settle does not wait for them', async () => {
    const context = await start(nodeA({ Work, Other }));
    for (const name of ['kept', 'cancelled']) await context.request('Work', 'k', { name, when: { afterMs: 900_000 } });
    await context.send('Work', 'k', { name: 'cancelled' });
    await context.send('Other', 'k', { name: 'delayed' }, { afterMs: 7 });
    await context.settle();
    expect(await context.timers({ key: 'k' })).toMatchObject([
      { name: null },
      { name: 'kept', dueAt: START + 900_000 },
    ]);
    await context.advance(899_999);
    expect(await context.state('a', 'k')).toEqual([['delayed', 7]]);
    await context.advance(1);
    expect(await context.state('a', 'k')).toEqual([
      ['delayed', 7],
      ['kept', 900_000],
    ]);
    expect([context.sent({ type: 'Other' }).length, await context.timers()]).toEqual([2, []]);
  });

  it('that repeat go on after onExhausted has dealt with a tick', async () => {
    const handlers = { Work, Other: () => Promise.reject(new Error('no')) };
    const onExhausted = ({ timer }, _error, ctx) => void (ctx.state = [...(ctx.state ?? []), timer.dueAt - START]);
    const context = await start(nodeA(handlers, { retry: { attempts: 2 }, onExhausted }));
    await context.send('Work', 'k', { name: 'hourly', when: { everyMs: HOUR_MS } });
    await context.advance(2.5 * HOUR_MS);
    expect(await context.state('a', 'k')).toEqual([HOUR_MS, 2 * HOUR_MS]);
  });

  it('that repeat fire each time in a long skip, which stops for nothing else', async () => {
    const stops = [];
    const nodes = [nodeA({ Work, Other })];
    const context = await testContext({
      config,
      nodes,
      startAt: START,
      onTimeChange: (now) => stops.push(now - START),
    });
    await context.send('Work', 'k', { name: 'nightly', when: { cron: '0 2 * * *', timeZone: 'Europe/Paris' } });
    await context.advance(30 * DAY_MS);
    const nights = range(30).map((day) => day * DAY_MS + HOUR_MS);
    expect(await context.state('a', 'k')).toEqual(nights.map((ms) => ['nightly', ms]));
    expect(stops).toEqual([0, ...nights, 30 * DAY_MS]);
  });
});

describe('real work in a test context', () => {
  it('is waited for, with virtual time standing still', async () => {
    const slowly = z.object({}).refine(() => sleep(5, true));
    const Work = async (_command, ctx) => (ctx.state = await sleep(20).then(() => readFile(__filename, 'utf8')));
    const messages = { Work: message(slowly) };
    const context = await testContext({ config, messages, nodes: [nodeA({ Work }, { messages })], startAt: START });
    await context.request('Work', 'k');
    expect(context.now()).toBe(START);
    expect(await context.state('a', 'k')).toMatch(/^import/);
  });

  it('may wait for the handler of another key', async () => {
    let open;
    const gate = new Promise((resolve) => (open = resolve));
    const context = await start(nodeA({ Work: () => gate, Other: () => open('open') }));
    const waiting = context.request('Work', 'k');
    await sleep(5);
    await context.send('Other', 'other');
    expect(await waiting).toMatchObject({ value: 'open' });
  });

  it.each([
    ['heeds its signal', (_command, { signal }) => sleep(60_000, 0, { signal }), /took over 20 ms/, 2],
    ['never returns', () => new Promise(() => {}), /has not returned/, 1],
  ])('times out in real time, if it %s', async (_what, Work, error, attempts) => {
    const context = await start(nodeA({ Work }, { handlerTimeoutMs: 20, retry: { attempts: 2 } }));
    await context.send('Work', 'k');
    await context.settle();
    expect(await context.failures()).toMatchObject([{ error: expect.stringMatching(error), attempts }]);
  });
});

describe("with jest's fake timers on, a test context", () => {
  beforeEach(() => jest.useFakeTimers({ now: START }));
  afterEach(() => jest.useRealTimers());

  it('starts at their time, runs, sets none of them, and can have Date follow', async () => {
    const Work = () => readFile(__filename).then(() => Date.now());
    const context = await testContext({ config, nodes: [nodeA({ Work })], onTimeChange: jest.setSystemTime });
    await context.advanceTo(new Date(START + HOUR_MS));
    expect(await context.request('Work', 'k')).toMatchObject({ value: START + HOUR_MS });
    expect(jest.getTimerCount()).toBe(0);
  });
});
