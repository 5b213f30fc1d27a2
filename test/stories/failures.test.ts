import { listAudit } from '../../lib/admin/audit';
import { discard } from '../../lib/admin/discard';
import { correctBody } from '../../lib/admin/correct';
import { retry } from '../../lib/admin/retry';
import { failing, isPoison, retryAll, statuses } from './failing';
import { each, expectExactState, keysOf, LOGGING, numbers, OPERATOR, range, sendEach, story } from './kit';

describe('when a command keeps failing', () => {
  it('the one behind it does not run, and only its key waits', async () => {
    const world = await story([failing(({ key, body }) => key === 'k' && body.n === 1)], {
      config: { endpoints: { a: { lanes: 1 } } },
    });
    await sendEach(world, ['k', ...keysOf(5)], 3);
    await world.untilIdle();
    expectExactState(world, [['k', 1], ...each(keysOf(5), 3)]);
    expect(world.calls.filter(({ key }) => key === 'k').map(({ body, attempt }) => [body.n, attempt])).toEqual([
      [0, 1],
      [1, 1],
      [1, 2],
      [1, 3],
    ]);
    const [failed, waiting] = world.inspect.parked();
    expect(failed).toMatchObject({
      status: 'failed',
      error: 'Error: bad command 1',
      stack: expect.stringContaining('failing.ts'),
      attempts: 3,
    });
    expect(failed.history.map(({ node }) => node)).toEqual(['a-1', 'a-1', 'a-1']);
    expect(waiting).toMatchObject({ status: 'waiting', attempts: 0 });
    expect(JSON.stringify(world.logs)).not.toContain('bad command');
  });

  it('nine good commands behind it lose no attempts', async () => {
    let broken = true;
    const world = await story([
      failing((command) => broken && isPoison(command), { retry: { attempts: 5, backoffMs: 4000 } }),
    ]);
    await sendEach(world, ['bad'], 10);
    await world.untilIdle();
    broken = false;
    await retryAll(world);
    expect(world.handled().map(({ attempt }) => attempt)).toEqual([6, ...range(9).map(() => 1)]);
    expectExactState(world, [['bad', 10]]);
  });

  it('its key stays held across a crash and a move of its lane', async () => {
    const world = await story([failing(isPoison), failing(isPoison)]);
    await sendEach(world, ['bad'], 2);
    await world.untilIdle();
    world.ownerOf('a', 'bad').crash();
    await world.untilPlaced();
    await world.advance(25_000);
    await sendEach(world, ['bad'], 1, { from: 2 });
    await world.untilIdle();
    expect(statuses(world)).toEqual(['failed', 'waiting', 'waiting']);
  });

  it('it is parked and retried whole at the full size', async () => {
    let broken = true;
    const world = await story([failing(() => broken)]);
    const body = { n: 0, bulk: '"'.repeat(524_000) };
    await world.send('Work', 'k', body);
    await world.untilIdle();
    broken = false;
    await retryAll(world);
    expect(world.handled()[0].body).toEqual(body);
    expect(world.table.scan('payload#').filter(({ expiresAt }) => !expiresAt)).toEqual([]);
    expect(world.refusals).toEqual([]);
  });

  it('SQS swallows neither of two retries within five minutes', async () => {
    const world = await story([failing(({ attempt }) => attempt <= 6)]);
    await sendEach(world, ['k'], 1);
    await world.untilIdle();
    await retryAll(world);
    expect(statuses(world)).toEqual(['failed']);
    await retryAll(world);
    expectExactState(world, [['k', 1]]);
    expect(world.now).toBeLessThan(300_000);
  });

  it('discarding it lets the others run, and keeps its body in the audit', async () => {
    const world = await story([failing(isPoison)]);
    await sendEach(world, ['bad'], 3);
    await world.untilIdle();
    expect(
      await world.run(discard(world.ports, { who: 'ops', reason: 'a test order' }, { error: 'bad command' })),
    ).toMatchObject({ discarded: 1 });
    await world.untilIdle();
    expect(world.inspect.state('log', 'bad')).toEqual([1, 2]);
    const { value } = await world.run(listAudit(world.ports).next());
    expect(value).toMatchObject({
      action: 'discard',
      who: 'ops',
      reason: 'a test order',
      original: { raw: '{"n":0}' },
    });
  });

  it('discarding it while it is being retried stops it, and those discarded behind it', async () => {
    const world = await story([failing(({ attempt }) => attempt <= 4, { retry: { attempts: 3, backoffMs: 2000 } })]);
    await sendEach(world, ['k'], 3);
    await world.untilIdle();
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.until(() => world.calls.length === 4);
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 3 });
    await world.untilIdle();
    expect(world.calls).toHaveLength(4);
  });

  it('its attempts go with it to the next node', async () => {
    const node = failing(isPoison, { retry: { attempts: 4, backoffMs: 5000 } });
    const world = await story([node, node]);
    await sendEach(world, ['bad'], 1);
    await world.until(() => world.calls.length === 2);
    await world.advance(500);
    await world.ownerOf('a', 'bad').stop();
    await world.untilIdle();
    expect(world.calls.map(({ attempt }) => attempt)).toEqual([1, 2, 3, 4]);
    expect(new Set(world.inspect.parked()[0].history.map(({ node: name }) => name)).size).toBe(2);
  });

  it('a corrected body runs in its place', async () => {
    const world = await story([failing(isPoison)]);
    const [{ id }] = await sendEach(world, ['bad'], 2);
    await world.untilIdle();
    await world.run(correctBody(world.ports, OPERATOR, { id }, '{"n":100}'));
    await retryAll(world, { id });
    expect(world.inspect.state('log', 'bad')).toEqual([100, 1]);
  });

  it('a command with no handler anywhere is parked', async () => {
    const world = await story([LOGGING]);
    await world.send('Unknown', 'k');
    await world.untilIdle();
    expect(world.inspect.parked()).toMatchObject([
      { status: 'failed', error: expect.stringMatching(/NoHandler.*Unknown/) },
    ]);
  });
});

describe('when a command crashes its node', () => {
  it.each([
    ['with state', LOGGING.aggregate],
    ['without', undefined],
  ])('it is found and parked, and bystanders are handled (%s)', async (_how, aggregate) => {
    const Work = async ({ key, body }, _ctx, process) => {
      await process.sleep(20);
      if (key === 'key-3' && body.n === 2) process.crash();
    };
    const node = { endpoint: 'a', aggregate, handlers: { Work } };
    const world = await story([]);
    await sendEach(world, keysOf(20), 5);
    while (!world.inspect.isIdle && world.nodes.length < 10) {
      const started = await world.startNode(node);
      await world.until(() => !started.alive || world.inspect.isIdle);
    }
    expect(world.inspect.parked().map(({ group, status }) => [group, status])).toEqual([
      ['key-3', 'failed'],
      ['key-3', 'waiting'],
      ['key-3', 'waiting'],
    ]);
    expect(world.inspect.parked()[0].error).toMatch(/NodeCrashed/);
    for (const key of keysOf(20))
      expect([...new Set(numbers(world.handled(key)))]).toEqual(range(key === 'key-3' ? 2 : 5));
  });
});
