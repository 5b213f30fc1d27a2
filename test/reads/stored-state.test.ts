import { explainKey } from '../../lib/admin/explain';
import { LIMITS } from '../../lib/protocol/limits';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { DAY_MS } from '../../lib/protocol/timing';
import { testContext, testNode } from '../../lib/testing';
import { HOUR_MS, ownStore, skip } from '../faults/kit';
import { itemsWith, withOperator } from '../state/kit';
import { configWith, log, LOGGING, nothing, range, sendEach, story } from '../stories/kit';

const Read = (_command, ctx) => ctx.state;
const Put = ({ body }, ctx) => void (ctx.state = body);
const Delete = (_command, ctx) => void (ctx.state = undefined);
const NODE = { ...LOGGING, handlers: { Work: log, Get: Read, Put, Delete, Pass: nothing }, queries: { Read } };
const contextOf = (node) => testContext({ config: configWith(), nodes: [{ endpoint: 'a', ...NODE, ...node }] });
const stateOf = (world, key) => world.withClient((client) => client.state('log', key));
const rowsOf = (world) => [PARTITIONS.state, PARTITIONS.ids].flatMap((prefix) => world.table.scan(prefix));

describe('client.state', () => {
  it('gives the last commit by one read, sends nothing, and needs no node', async () => {
    const world = await story([{ ...NODE, aggregate: { name: 'log', version: 3, migrate: nothing } }]);
    await world.request('Work', 'a key', { n: 0 });
    await world.request('Get', 'read only');
    await world.nodes[0].stop();
    world.meter.reset();
    expect(await stateOf(world, 'a key')).toEqual({ state: [0], version: 3 });
    expect(world.meter.rows({ process: 'test' })).toMatchObject([{ operation: 'get', requests: 1 }]);
    expect([await stateOf(world, 'read only'), await stateOf(world, 'unknown')]).toEqual([undefined, undefined]);
    await expect(stateOf(world, undefined)).rejects.toThrow('the key is of type undefined');
  });
});

describe('the largest state', () => {
  it.each([
    ["Laneway's store", { name: 'log' }, LIMITS.stateBytes],
    ["a store of the user's own", ownStore().aggregate, 900_000],
  ])('of %s comes back from a command and from a query', async (_, aggregate, bytes) => {
    const world = await story([{ ...NODE, aggregate }]);
    const state = 'é"'.repeat(bytes / 4 - 1);
    await world.send('Put', 'k', state);
    const answers = [await world.request('Get', 'k'), await world.withClient((client) => client.query('Read', 'k'))];
    expect(answers.map(({ status, value }) => [status, value === state])).toEqual(Array(2).fill(['handled', true]));
  });
});

describe('a migration', () => {
  it('that is faulty does no harm to state that is only read, and can be rolled back', async () => {
    const world = await story([NODE]);
    await world.request('Work', 'k', { n: 0 });
    await world.nodes[0].stop();
    const faulty = await world.startNode({
      endpoint: 'a',
      ...NODE,
      aggregate: { name: 'log', version: 2, migrate: () => [] },
    });
    for (let left = 2; left > 0; left--) expect((await world.request('Get', 'k')).value).toEqual([]);
    await world.request('Get', 'empty');
    await faulty.stop();
    await world.startNode({ endpoint: 'a', ...NODE });
    expect((await world.request('Get', 'k')).value).toEqual([0]);
    expect(await world.request('Work', 'empty', { n: 0 })).toMatchObject({ status: 'handled' });
  });

  it('runs once for a warm key, and is stored with the first change', async () => {
    const migrate = jest.fn((old) => [old]);
    const context = await contextOf({ aggregate: { name: 'log', version: 2, migrate } });
    await context.setState('log', 'k', 0, { version: 1 });
    await context.request('Get', 'k');
    expect(await context.state('log', 'k')).toBe(0);
    for (const n of [1, 2]) await context.request('Work', 'k', { n });
    expect([await context.state('log', 'k'), migrate.mock.calls.length]).toEqual([[0, 1, 2], 1]);
    expect((await context.query('Read', 'k')).value).toEqual([0, 1, 2]);
  });
});

describe('a key with no state', () => {
  it('keeps its row while a copy can still come, leaves none afterwards, and runs once beside a warm cache', async () => {
    const world = await story([NODE]);
    await world.request('Pass', 'never', {}, { id: 'first' });
    for (let left = 3; left > 0; left--) {
      await sendEach(world, ['busy'], 40, { type: 'Pass' });
      await sendEach(world, ['deleted', 'kept'], 40);
      await world.untilIdle();
    }
    await world.request('Delete', 'deleted');
    await world.request('Delete', 'revived');
    await world.request('Work', 'revived', { n: 0 });
    const lasting = rowsOf(world).filter(
      ({ expiresAt = Infinity }) => expiresAt * 1000 < world.ports.clock.wall() + 42 * DAY_MS,
    );
    expect(lasting).toEqual([]);
    await skip(world, 46 * DAY_MS);
    expect(new Set(rowsOf(world).map(({ pk }) => pk))).toEqual(new Set(['state#kept', 'ids#kept', 'state#revived']));
    await world.request('Work', 'never', { n: 0 });
    expect([world.inspect.state('log', 'never'), world.handled('never').length]).toEqual([[0], 2]);
  });

  it('keeps its row for as long as it has a timer', async () => {
    const Remind = (_command, ctx) => ctx.schedule('later', 'Pass', {}, { afterMs: 100 * DAY_MS });
    const world = await story([{ ...NODE, handlers: { Remind } }]);
    await world.request('Remind', 'k');
    expect(rowsOf(world).map(({ expiresAt }) => expiresAt)).toEqual([undefined]);
  });

  it('that gets state goes on archiving its ids once its early pages have expired', async () => {
    const world = await story([{ ...NODE, aggregate: { name: 'log', idWindow: 1 } }]);
    await sendEach(world, ['k'], 100, { type: 'Pass' });
    await world.request('Put', 'k', 1);
    await skip(world, 46 * DAY_MS);
    // The log is moved on to where an archive is due, which would otherwise take thousands of commands.
    const [item] = world.table.scan(PARTITIONS.state);
    const book = JSON.parse(item.data);
    world.table.put({
      ...item,
      rev: 'moved on',
      data: JSON.stringify({ ...book, idLog: { ...book.idLog, sealed: 5000 } }),
    });
    await sendEach(world, ['k'], 100, { type: 'Pass' });
    await world.untilIdle();
    // Those may have shared one commit, and it is the next that seals their ids.
    await world.request('Pass', 'k');
    expect(JSON.parse(world.table.scan(PARTITIONS.state)[0].data).idLog.archived).toBe(5000);
  });
});

describe("a key's latest ids last as long as its row", () => {
  const days = (count) => count * DAY_MS;
  it.each([
    ['that has a time to live, which its commits put off', { ttlMs: days(50) }, 'Work'],
    ['that has no state, and is still in use', {}, 'Pass'],
    ['that had no state when they were stored, and has since', {}, 'Pass', 'Work'],
  ])('%s', async (_which, options, type, laterType = type) => {
    const world = await story([{ ...NODE, aggregate: { name: 'log', ...options } }]);
    const ask = async (one, id) => (await world.request(one, 'k', { n: 0 }, { id })).status;
    for (const n of range(100)) await ask(type, `id-${n}`);
    for (const n of range(4)) {
      await skip(world, days(40));
      await ask(laterType, `later-${n}`);
    }
    for (const node of world.nodes) node.crash();
    await world.startNode({ endpoint: 'a', ...NODE, aggregate: { name: 'log', ...options } });
    expect([await ask(type, 'id-0'), world.handled('k').length]).toEqual(['applied', 104]);
  });
});

describe('state with a time to live', () => {
  const aggregate = { name: 'log', ttlMs: HOUR_MS };

  it('lasts from its last change, however often it is read', async () => {
    const context = await contextOf({ aggregate });
    await context.request('Work', 'k', { n: 0 });
    await context.advance(HOUR_MS - 1);
    await context.request('Work', 'k', { n: 1 }, { id: 'second' });
    await context.advance(HOUR_MS - 1);
    expect((await context.request('Get', 'k')).value).toEqual([0, 1]);
    await context.advance(1);
    expect([await context.state('log', 'k'), (await context.query('Read', 'k')).value]).toEqual([undefined, undefined]);
    await context.send('Work', 'k', { n: 1 }, { id: 'second' });
    await context.request('Work', 'k', { n: 2 });
    expect(await context.state('log', 'k')).toEqual([2]);
  });

  it('ends its timers', async () => {
    const Start = (command, ctx) => {
      Put(command, ctx);
      ctx.schedule('often', 'Tick', {}, { everyMs: 25 * 60_000 });
      ctx.schedule('late', 'Tick', {}, { afterMs: DAY_MS });
    };
    const Tick = jest.fn();
    const context = await contextOf({ aggregate, handlers: { Start, Tick, Put } });
    await context.send('Start', 'k');
    await context.advance(3 * HOUR_MS);
    await context.send('Put', 'k');
    await context.settle();
    expect([Tick.mock.calls.length, await context.timers()]).toEqual([2, []]);
  });

  it('reads as absent while its row is still there, and leaves no row in the end', async () => {
    const world = await story([{ ...NODE, aggregate }]);
    await sendEach(world, ['k'], 100);
    await world.untilIdle();
    await skip(world, 2 * HOUR_MS);
    expect(world.inspect.state('log', 'k')).toEqual(range(100));
    expect([await stateOf(world, 'k'), (await world.run(explainKey(world.ports, 'k'))).state]).toEqual([undefined, {}]);
    await skip(world, 46 * DAY_MS);
    expect(rowsOf(world)).toEqual([]);
  });

  it("is refused with a store of the user's own", () => {
    expect(() => testNode({ ...NODE, aggregate: { ...ownStore().aggregate, ttlMs: 1 } })).toThrow(
      'have the store expire',
    );
  });
});

describe('an outbox', () => {
  const EMAIL = 'someone@example.com';
  const Work = (_command, ctx) => {
    ctx.state = {};
    ctx.publish('Registered', { email: EMAIL });
    return EMAIL;
  };
  const hasEmail = (world) => world.table.scan(PARTITIONS.state)[0].data.includes(EMAIL);

  it.each(['Delete', 'Pass'])(
    'of an endpoint that the handler has left is gone from the item after a %s',
    async (type) => {
      const world = await story(
        ['a', 'b'].map((endpoint) => ({ ...LOGGING, endpoint, handlers: { Work, Delete, Pass: nothing } })),
      );
      await world.request('Work', 'k');
      expect(hasEmail(world)).toBe(true);
      await world.ask({ kind: 'move', types: ['Work', 'Delete', 'Pass'], to: 'b' });
      await world.request(type, 'k');
      expect(hasEmail(world)).toBe(false);
      expect(world.table.scan(PARTITIONS.payload).filter(({ expiresAt }) => !expiresAt)).toEqual([]);
    },
  );

  it('of the command that deletes the state is not in the item, and an erasure finds it', async () => {
    const Forget = (_command, ctx) => (Delete(_command, ctx), EMAIL);
    const world = withOperator(await story([{ ...LOGGING, handlers: { Work, Forget } }]));
    await world.request('Work', 'k');
    expect([(await world.request('Forget', 'k')).value, hasEmail(world)]).toEqual([EMAIL, false]);
    await world.erase('k');
    expect(itemsWith(world, EMAIL)).toEqual([]);
  });
});
