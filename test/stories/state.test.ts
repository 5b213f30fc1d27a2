import * as z from 'zod';
import { listRejections } from '../../lib/messaging/results';
import { Rejected } from '../../lib/node/errors';
import { message } from '../../lib/protocol/declarations';
import { Conflict } from '../../lib/state/aggregate';
import { each, expectExactState, keysOf, log, LOGGING, nothing, numbers, range, sendEach, story, taking } from './kit';

const ONCE = { retry: { attempts: 1 } };
const logging = (handlers, more = {}) => ({ ...LOGGING, handlers: { Work: log, ...handlers }, ...more });

describe('aggregate state', () => {
  it('is read once for a warm key, and written at most once for ten commands of a backlog', async () => {
    const world = await story([]);
    await sendEach(world, ['hot'], 1000);
    await world.startNode({ endpoint: 'a', ...LOGGING });
    await world.untilIdle();
    expectExactState(world, [['hot', 1000]]);
    expect(world.meter.total({ operation: 'put', target: 'state#' }).requests).toBeLessThanOrEqual(100);
    world.meter.reset();
    await sendEach(world, ['hot'], 20, { from: 1000 });
    await world.untilIdle();
    await world.advance(1000);
    const reads = world.meter.rows({ process: 'a-1', operation: /get|query/ });
    expect(reads.filter(({ target }) => target !== 'table')).toEqual([]);
  });

  it('is loaded again once the cache, bounded in bytes, has dropped it', async () => {
    const world = await story([{ ...LOGGING, cacheBytes: 20_000 }]);
    for (const from of range(2)) {
      await sendEach(world, keysOf(100), 1, { from });
      await world.untilIdle();
    }
    expectExactState(world, each(keysOf(100), 2));
    expect(world.meter.total({ operation: 'get', target: 'state#' }).requests).toBeGreaterThanOrEqual(
      200 - 20_000 / 700,
    );
  });

  it('does not apply a command that is sent again after SQS has forgotten its id', async () => {
    const world = await story([LOGGING]);
    await world.send('Work', 'k', { n: 0 }, { id: 'first' });
    await sendEach(world, ['k'], 127, { from: 1 });
    await world.advance(6 * 60_000);
    await world.send('Work', 'k', { n: 0 }, { id: 'first' });
    await world.untilIdle();
    expectExactState(world, [['k', 128]]);
  });

  it('shows no trace of a handler that changed it in place, sent something and threw', async () => {
    const Flaky = (command, ctx) => {
      ctx.state.push(command.body.n);
      ctx.send('Work', 'other', { n: command.attempt - 2 });
      if (command.attempt === 1) throw new Error('once');
    };
    const world = await story([logging({ Flaky })]);
    await sendEach(world, ['k'], 1);
    await sendEach(world, ['k'], 1, { from: 1, type: 'Flaky' });
    await world.untilIdle();
    expectExactState(world, [
      ['k', 2],
      ['other', 1],
    ]);
  });

  it.each([
    [{ seen: new Map() }, /ctx\.state\.seen is a Map/],
    [{ at: [new Date(0)] }, /ctx\.state\.at\[0\] is a Date/],
    [{ mean: NaN }, /ctx\.state\.mean is NaN/],
    ['x'.repeat(400_000), /ctx\.state is too large/],
  ])('fails the command that would store what cannot come back as it is (%#)', async (state, error) => {
    const world = await story([logging({ Bad: (_command, ctx) => void (ctx.state = state) })]);
    await sendEach(world, ['k'], 1);
    await sendEach(world, ['k'], 1, { type: 'Bad' });
    await world.untilIdle();
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(error), attempts: 1 }]);
    expectExactState(world, [['k', 1]]);
  });

  it('holds the largest state together with a large outbox', async () => {
    const Big = (_command, ctx) => {
      ctx.state = 'x'.repeat(300 * 1024 - 2);
      for (const n of range(3)) ctx.send('Work', 'other', { n, bulk: 'y'.repeat(500_000) });
    };
    const world = await story([logging({ Big })]);
    await world.send('Big', 'k');
    await world.untilIdle();
    expect(world.inspect.state('log', 'k')).toHaveLength(300 * 1024 - 2);
    expectExactState(world, [['other', 3]]);
    expect(world.refusals).toEqual([]);
  });

  it('is refused, with the way out, on a node that has no aggregate', async () => {
    const world = await story([{ handlers: { Work: log } }]);
    await sendEach(world, ['k'], 1);
    await world.untilIdle();
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(/add aggregate/) }]);
  });
});

describe("a store of the user's own", () => {
  function ownStore(fault = nothing) {
    const rows = new Map();
    const commits = [];
    const save = (key, commit) => {
      if ((rows.get(key)?.version ?? 0) !== commit.expectedVersion) throw new Conflict();
      fault('before', commit);
      rows.set(key, commit);
      commits.push(...commit.commands);
      fault('after', commit);
    };
    return { rows, commits, aggregate: { load: (key) => rows.get(key), save } };
  }
  const Work = (command, ctx) => (log(command, ctx), ctx.publish('Worked', command.body));

  it('is exact, with each command and its events in order, although saves fail before and after they land', async () => {
    let saves = 0;
    const store = ownStore(() => {
      if (++saves % 5 === 0) throw new Error('the connection dropped');
    });
    const world = await story([{ aggregate: store.aggregate, retry: { backoffMs: 10 }, handlers: { Work } }]);
    await sendEach(world, ['k'], 50);
    await world.untilIdle();
    expect(store.rows.get('k').state).toEqual(range(50));
    expect(store.commits.map(({ events }) => events.map(({ type, body }) => [type, body.n]))).toEqual(
      range(50).map((n) => [['Worked', n]]),
    );
  });

  it('runs a command again, at no cost in attempts, when someone else has written', async () => {
    const store = ownStore();
    const world = await story([{ ...ONCE, aggregate: store.aggregate, handlers: { Work } }]);
    await sendEach(world, ['k'], 1);
    await world.untilIdle();
    store.rows.set('k', { ...store.rows.get('k'), state: [0, 'outside'], version: 7 });
    await sendEach(world, ['k'], 1, { from: 1 });
    await world.untilIdle();
    expect(store.rows.get('k')).toMatchObject({ state: [0, 'outside', 1], version: 8 });
  });

  it.each([
    ['never answers', () => new Promise(nothing), /save took over 30000 ms/],
    ['always conflicts', () => Promise.reject(new Conflict()), /conflicted 30 times/],
  ])('has the command parked if it %s', async (_what, save, error) => {
    const world = await story([{ ...ONCE, aggregate: { load: nothing, save }, handlers: { Work } }]);
    await sendEach(world, ['k'], 1);
    await world.untilIdle();
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(error) }]);
  });

  it('parks the one command whose save always fails, and commits those before it', async () => {
    const store = ownStore((_when, { state }) => {
      if (state.includes(2)) throw new Error('constraint violated');
    });
    const world = await story([]);
    await sendEach(world, ['k'], 4);
    await world.startNode({ endpoint: 'a', ...ONCE, aggregate: store.aggregate, handlers: { Work } });
    await world.untilIdle();
    expect(store.rows.get('k').state).toEqual([0, 1]);
    expect(world.inspect.parked().map(({ status }) => status)).toEqual(['failed', 'waiting']);
  });
});

describe('events and the outbox', () => {
  const config = { routes: [{ type: 'Work', to: 'a' }], subscriptions: { Worked: ['b', 'c'] } };
  const publisher = logging({
    Work: (command, ctx) => (log(command, ctx), ctx.publish('Worked', command.body), ctx.publish('Unheard')),
  });

  it('gives each subscriber one copy in key order, with its cause, and drops an event that has none', async () => {
    const causes = [];
    const subscriber = (endpoint) => ({ endpoint, handlers: { Worked: (event) => void causes.push(event.cause) } });
    const world = await story([publisher, subscriber('b'), subscriber('c')], { config });
    const [{ id }] = await sendEach(world, ['k é'], 20);
    await world.untilIdle();
    await world.publish('Worked', 'k é', { n: 20 });
    await world.untilIdle();
    for (const name of ['b', 'c'])
      expect(numbers(world.handled('k é').filter(({ endpoint }) => endpoint === name))).toEqual(range(21));
    expect(causes[0]).toEqual({ id, type: 'Work', key: 'k é' });
    expect(world.inspect.parked()).toEqual([]);
  });

  it('lets two subscribers that share an aggregate each apply an event', async () => {
    const subscriber = (endpoint) => ({ ...LOGGING, endpoint, handlers: { Worked: log } });
    const world = await story([subscriber('b'), subscriber('c')], { config });
    await world.publish('Worked', 'k', { n: 5 });
    await world.untilIdle();
    expect(world.inspect.state('log', 'k')).toEqual([5, 5]);
  });

  it('passes trace context on to what a handler sends', async () => {
    let seen;
    const world = await story([
      {
        handlers: { First: (_command, ctx) => ctx.send('Second', 'other'), Second: (command) => void (seen = command) },
      },
    ]);
    await world.send(
      'First',
      'k',
      {},
      { traceHeader: 'Root=1-5759e988-bd862e3fe1be46a994272793', attributes: { traceparent: '00-ab-cd-01', own: 'x' } },
    );
    await world.untilIdle();
    expect(seen.traceHeader).toContain('Root=1-5759e988');
    expect(seen.attributes).toEqual({ type: 'Second', traceparent: '00-ab-cd-01' });
  });
});

describe('results', () => {
  const handlers = {
    Double: (command) => ({ twice: command.body.n * 2 }),
    Refuse: (_command, ctx) => {
      ctx.state = ['refused'];
      throw new Rejected('no funds');
    },
    Fail: () => Promise.reject(new Error('broken')),
    Slow: taking(5000),
  };

  it('say handled, rejected, parked or not yet known', async () => {
    const world = await story([logging(handlers, ONCE)]);
    expect(await world.request('Double', 'k', { n: 4 })).toMatchObject({ status: 'handled', value: { twice: 8 } });
    expect(await world.request('Refuse', 'k')).toMatchObject({ status: 'rejected', reason: 'no funds' });
    expect(await world.request('Fail', 'k')).toMatchObject({ status: 'parked', reason: 'Error: broken' });
    expect(await world.request('Double', 'k', { n: 1 })).toMatchObject({
      status: 'parked',
      reason: expect.stringMatching(/waits behind/),
    });
    const { id, status } = await world.request('Slow', 'other', {}, { timeoutMs: 1000 });
    expect(status).toBe('unknown');
    expect(await world.withClient((client) => client.result('other', id, { timeoutMs: 10_000 }))).toEqual({
      id,
      status: 'handled',
    });
  });

  it('cost nothing unless they are asked for, and expire', async () => {
    const world = await story([logging(handlers)]);
    await world.send('Double', 'k', { n: 1 });
    await world.untilIdle();
    expect(world.meter.total({ target: 'result#' }).requests).toBe(0);
    const { id } = await world.request('Double', 'k', { n: 1 });
    const later = await world.startClient('later', { skewMs: 24.1 * 3_600_000 });
    expect(await world.run(later.result('k', id))).toEqual({ id, status: 'unknown' });
  });

  it('a rejection is recorded, changes no state, is not retried and does not hold the key', async () => {
    const world = await story([logging(handlers)]);
    await world.send('Refuse', 'k', {}, { id: 'refused' });
    await sendEach(world, ['k'], 1);
    await world.untilIdle();
    expectExactState(world, [['k', 1]]);
    expect(world.calls).toHaveLength(2);
    const { value } = await world.run(listRejections(world.ports, 'k').next());
    expect(value).toMatchObject({ id: 'refused', type: 'Refuse', endpoint: 'a', reason: 'no funds' });
  });
});

describe('declared messages', () => {
  it("give the handler the schema's output, and park a body that does not fit", async () => {
    const messages = { Work: message(z.object({ n: z.number().default(0) })) };
    const world = await story([{ ...LOGGING, messages }]);
    await world.send('Work', 'k', {});
    await world.send('Work', 'k', { n: 'one' });
    await world.untilIdle();
    expectExactState(world, [['k', 1]]);
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(/InvalidBody.*body\.n/) }]);
  });
});
