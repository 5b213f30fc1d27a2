import { Rejected } from '../../lib/node/errors';
import { LIMITS } from '../../lib/protocol/limits';
import { DAY_MS } from '../../lib/protocol/timing';
import { failedKeys, HOUR_MS, MINUTE_MS, ownStore, routing, skip } from '../faults/kit';
import { OPERATOR, range } from '../stories/kit';
import { cancel, CLOCK, set, timerWorld, withHandlers } from './kit';

const ONE_ATTEMPT = { retry: { attempts: 1 } };

/** A node whose `Ring` fails while `broken.is`. */
function failingRing(broken) {
  const Ring = (command, ctx) => {
    if (broken.is) throw new Error('it fails');
    CLOCK.handlers.Ring(command, ctx);
  };
  return withHandlers({ Ring }, ONE_ATTEMPT);
}

async function retryAll(world) {
  await world.run(world.admin.retry(OPERATOR, {}));
  await world.untilIdle();
}

describe('a named timer', () => {
  it('runs its command once, on time, and leaves nothing stored', async () => {
    const seen = [];
    const world = await timerWorld([withHandlers({ Ring: (command) => void seen.push(command) })]);
    const at = world.wall() + 5000;
    await world.perform('key', set('bell', { at, attributes: { tenant: 'acme' } }));
    expect(await world.timers()).toMatchObject([{ key: 'key', name: 'bell', type: 'Ring', dueAt: at }]);
    await world.advance(30_000);
    expect(seen).toMatchObject([
      { key: 'key', timer: { name: 'bell', dueAt: at }, cause: { type: 'Do' }, attributes: { tenant: 'acme' } },
    ]);
    expect(world.rings()[0] - at).toBeGreaterThanOrEqual(0);
    expect(world.rings()[0] - at).toBeLessThan(250);
    expect(world.storedItems()).toEqual([]);
  });

  it('is replaced when it is set again, by the same handler or a later one', async () => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { afterMs: 1000 }, 'first'), set('bell', { afterMs: 2000 }, 'second'));
    await world.perform('key', set('bell', { afterMs: 4000 }, 'third'));
    expect(await world.timers()).toHaveLength(1);
    await world.advance(6000);
    expect(world.rung()).toEqual(['third']);
  });

  it('fires with the others that are due together, in the order that they were set', async () => {
    const world = await timerWorld();
    const [at, names] = [world.wall() + 3000, range(40).map((n) => `bell ${n}`)];
    await world.perform('key', ...names.slice(0, 20).map((name) => set(name, { at })));
    await world.perform('key', ...names.slice(20).map((name) => set(name, { at })));
    await world.advance(8000);
    expect(world.rung()).toEqual(names);
  });

  it.each(['constructor', '__proto__', 'ünï code'])('may be called %s', async (name) => {
    const world = await timerWorld();
    await world.perform('a key with spaces', set(name, { afterMs: 500 }));
    await world.advance(1000);
    expect(world.rung('a key with spaces')).toEqual([name]);
  });

  it('is neither set nor cancelled by a handler that throws or rejects', async () => {
    const Refuse = (_command, ctx) => {
      ctx.cancel('kept');
      ctx.schedule('rejected', 'Ring', {}, { afterMs: 0 });
      throw new Rejected('no');
    };
    const world = await timerWorld([withHandlers({ Refuse }, ONE_ATTEMPT)]);
    await world.perform('key', set('kept', { afterMs: 3000 }));
    await world.send('Refuse', 'key');
    await world.send('Do', 'key', { calls: [cancel('kept'), set('failed', { afterMs: 0 })], thenThrow: true });
    await world.untilIdle();
    await world.run(world.admin.discard(OPERATOR, {}));
    await world.advance(5000);
    expect(world.rung()).toEqual(['kept']);
  });

  it('fires when it is overdue as it is set, and when its own handler sets it for now', async () => {
    const Ring = (_command, ctx) => {
      ctx.state = (ctx.state ?? 0) + 1;
      if (ctx.state < 3) ctx.schedule('bell', 'Ring', {}, { afterMs: 0 });
    };
    const world = await timerWorld([withHandlers({ Ring })]);
    await world.perform('key', set('bell', { at: 0 }));
    await world.advance(1000);
    expect(world.rung()).toBe(3);
  });

  it('fires after more than 50 days, and not before', async () => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { afterMs: 52 * DAY_MS }));
    await skip(world, 51 * DAY_MS);
    expect(world.rung()).toEqual([]);
    await skip(world, DAY_MS);
    expect(world.rung()).toEqual(['bell']);
  });

  it("works with a store of the user's own", async () => {
    const { stored, aggregate } = ownStore();
    const world = await timerWorld([{ ...CLOCK, aggregate }]);
    await world.perform('key', set('kept', { afterMs: 2000 }), set('cancelled', { afterMs: 2000 }));
    await world.perform('key', cancel('cancelled'));
    expect(await world.timers({ key: 'key' })).toMatchObject([{ name: 'kept' }]);
    await world.advance(3000);
    expect(stored.get('key').state).toEqual(['kept']);
  });

  it('costs a run of commands that each set it again one stored timer', async () => {
    const world = await timerWorld();
    await world.ask({ kind: 'pause', endpoint: 'a' });
    await world.advance(2000);
    for (const n of range(10)) await world.send('Do', 'key', { calls: [set('idle', { afterMs: 2000 }, n)] });
    await world.ask({ kind: 'resume', endpoint: 'a' });
    await world.until(() => world.rung().length > 0);
    expect([world.rung(), world.meter.total({ operation: 'put', target: 'due#' }).requests]).toEqual([[9], 1]);
  });

  it('is one of at most 100, of which any can be replaced, also by its own handler under a new name', async () => {
    const Ring = (_command, ctx) => ctx.schedule('successor', 'Ring', {}, { afterMs: HOUR_MS });
    const world = await timerWorld([withHandlers({ Ring }, ONE_ATTEMPT)]);
    await world.perform('key', ...range(LIMITS.namedTimers).map((n) => set(`bell ${n}`, { afterMs: HOUR_MS })));
    await world.perform('key', set('bell 0', { afterMs: 0 }));
    await world.advance(1000);
    expect(await world.timers({ name: 'successor' })).toHaveLength(1);
    await world.perform('key', set('one more', { afterMs: 0 }));
    expect(world.inspect.parked()[0].error).toMatch(/has 100 named timers.*cancel one/);
  });
});

describe('a timer that is cancelled or replaced', () => {
  const Slow = (_command, _ctx, process) => process.sleep(3000);

  it.each([
    ['cancelled', cancel('bell'), []],
    ['replaced', set('bell', { afterMs: 1000 }, 'new'), ['new']],
  ])('never runs when it is %s while its command is queued', async (_how, call, rung) => {
    const world = await timerWorld([withHandlers({ Slow })]);
    await world.perform('key', set('bell', { afterMs: 1000 }));
    await world.send('Slow', 'key');
    await world.perform('key', call);
    await world.advance(3000);
    expect([world.rung(), world.rings().length]).toEqual([rung, rung.length]);
  });

  it('never runs when its command is parked', async () => {
    const world = await timerWorld([{ ...CLOCK, ...ONE_ATTEMPT }]);
    await world.perform('key', set('bell', { afterMs: 1000 }));
    await world.send('Do', 'key', { calls: [], thenThrow: true });
    await world.perform('key', cancel('bell'));
    await world.advance(2000);
    expect(world.inspect.parked().map(({ message }) => message.type)).toEqual(['Do', 'Do', 'Ring']);
    await world.run(world.admin.discard(OPERATOR, { status: 'failed' }));
    await world.untilIdle();
    expect([world.inspect.parked(), world.rings()]).toEqual([[], []]);
  });

  it('stays cancelled when the node dies before it can unset the stored timer', async () => {
    const world = await timerWorld([CLOCK, CLOCK]);
    await world.perform('key', set('bell', { afterMs: 2000 }));
    await world.send('Do', 'key', { calls: [cancel('bell')] });
    (await world.untilCall({ operation: 'put', target: 'state#' })).process.crash();
    await world.advance(20_000);
    expect([world.rings(), world.storedItems()]).toEqual([[], []]);
  });

  it('goes by what an endpoint that shares the aggregate has done, whatever is cached', async () => {
    const nodes = [withHandlers({ Slow }), { ...CLOCK, endpoint: 'b' }];
    const world = await timerWorld(nodes, routing({ Do: 'b' }));
    await world.send('Ring', 'key', { label: 'cached' });
    await world.untilIdle();
    await world.perform('key', set('kept', { afterMs: 1000 }), set('cancelled', { afterMs: 3000 }));
    await world.advance(2000);
    const inLane = world.hold({ operation: 'send', target: world.inspect.laneOf('a', 'key').url });
    await world.until(() => inLane.calls.length > 0);
    // The router is busy with the key, so the cancelling command goes to its lane by hand.
    const item = world.table.get({ pk: 'state#key', sk: 'clock' });
    world.table.put({
      ...item,
      rev: 'cancelled',
      data: JSON.stringify({ ...JSON.parse(item.data), timers: undefined }),
    });
    inLane.release();
    await world.untilIdle();
    expect([world.rung(), world.rings().length]).toEqual([['cached', 'kept'], 2]);
  });
});

describe('a timer and faults', () => {
  it('fires late, and once, when it falls due while no router and no node runs', async () => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { afterMs: 5000 }));
    for (const process of [...world.routers, ...world.nodes]) await process.stop();
    await world.advance(HOUR_MS);
    world.startRouter(1);
    await world.startNode({ endpoint: 'a', ...CLOCK });
    await world.advance(15_000);
    expect(world.rung()).toEqual(['bell']);
  });

  it.each(['DynamoDB', 'SQS'])('fires once %s is back', async (service) => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { afterMs: 2000 }));
    const end = world.outage(service);
    await world.advance(20_000);
    end();
    await world.advance(15_000);
    expect(world.rung()).toEqual(['bell']);
  });

  it('is set by the next node when its own dies right after the commit', async () => {
    const world = await timerWorld([CLOCK, CLOCK]);
    await world.send('Do', 'key', { calls: [set('bell', { afterMs: 1000 })] });
    (await world.untilCall({ operation: 'put', target: 'state#' })).process.crash();
    await world.advance(15_000);
    expect(world.rung()).toEqual(['bell']);
  });

  it.each([
    ['it has read the index', { operation: 'query', target: 'due#' }],
    ['it has sent the signal', { operation: 'send', where: ({ target }) => target.includes('entry') }],
    ['it has claimed the timer', { operation: 'put', target: 'timer#' }],
    ['it has deleted the timer', { operation: 'deleteItem', target: 'timer#' }],
  ])('runs once when a leader freezes after %s, and goes on ten minutes later', async (_when, call) => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { afterMs: 1000 }));
    await world.advance(500);
    const leader = world.leader();
    await world.untilCall({ ...call, process: leader });
    leader.freeze();
    await world.until(() => world.rung().length > 0, 15_000);
    await skip(world, 10 * MINUTE_MS);
    expect([world.rung(), world.rings().length, world.storedItems()]).toEqual([['bell'], 1, []]);
  });

  it('is retried and parked as any command is', async () => {
    const broken = { is: true };
    const world = await timerWorld([{ ...failingRing(broken), retry: { attempts: 3, backoffMs: 100 } }]);
    await world.perform('key', set('bell', { afterMs: 500 }));
    await world.until(() => failedKeys(world).length > 0);
    expect(world.rings()).toHaveLength(3);
    broken.is = false;
    await retryAll(world);
    expect(world.rung()).toEqual(['bell']);
  });

  it('follows its type to another endpoint', async () => {
    const world = await timerWorld([CLOCK, { ...CLOCK, endpoint: 'b' }], routing());
    await world.perform('key', set('bell', { afterMs: 10_000 }));
    await world.ask({ kind: 'move', types: ['Do', 'Ring'], to: 'b' });
    await world.advance(12_000);
    expect([world.rung(), world.calls.at(-1).endpoint]).toEqual([['bell'], 'b']);
  });

  it.each([{ name: 'another' }, undefined])('is parked at an endpoint whose aggregate is %j', async (aggregate) => {
    const world = await timerWorld([CLOCK, { ...CLOCK, aggregate, endpoint: 'b' }], routing({ Ring: 'b' }));
    await world.perform('key', set('bell', { afterMs: 500 }));
    await world.advance(2000);
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(/"clock", which b does not have/) }]);
    await world.run(world.admin.addRedirect(OPERATOR, { from: 'b', to: 'a' }));
    await retryAll(world);
    expect(world.rung()).toEqual(['bell']);
  });

  it('goes on as an ordinary command when its handler forwards it', async () => {
    const nodes = [withHandlers({ Ring: (_command, ctx) => ctx.forward('b') }), { ...CLOCK, endpoint: 'b' }];
    const world = await timerWorld(nodes, routing());
    await world.perform('key', set('bell', { afterMs: 500 }));
    await world.advance(2000);
    expect(world.rung()).toEqual(['bell']);
  });
});

describe('a repeating timer', () => {
  it('keeps its rhythm until it is cancelled', async () => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { everyMs: 1000 }));
    const [{ dueAt }] = await world.timers();
    await world.until(() => world.rung().length === 20);
    await world.perform('key', cancel('bell'));
    await world.advance(3000);
    expect(world.rings().map((at) => Math.floor((at - dueAt) / 250))).toEqual(range(20).map((n) => 4 * n));
    expect(world.storedItems()).toEqual([]);
  });

  it('goes on after a rejection, and ends when its own handler cancels it', async () => {
    let calls = 0;
    const Ring = (_command, ctx) => {
      if (++calls < 3) throw new Rejected('not yet');
      ctx.cancel('bell');
    };
    const world = await timerWorld([withHandlers({ Ring })]);
    await world.perform('key', set('bell', { cron: '* * * * * *' }));
    await world.advance(6000);
    expect([calls, world.storedItems()]).toEqual([3, []]);
  });

  it('makes one tick of those that it misses in an outage', async () => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { everyMs: MINUTE_MS }));
    const [{ dueAt }] = await world.timers();
    await skip(world, HOUR_MS);
    expect([world.rung(), await world.timers()]).toMatchObject([['bell'], [{ dueAt: dueAt + HOUR_MS }]]);
  });

  it.each([
    ['retried', retryAll, 2],
    ['discarded', (world) => world.run(world.admin.discard(OPERATOR, {})), 1],
  ])('parks one tick while its key is held, and goes on once that is %s', async (_how, release, rung) => {
    const broken = { is: true };
    const world = await timerWorld([failingRing(broken)]);
    await world.perform('key', set('bell', { everyMs: 5000 }));
    await world.advance(16_000);
    expect(world.inspect.parked()).toHaveLength(1);
    broken.is = false;
    await release(world);
    await world.advance(6000);
    expect(world.rung()).toHaveLength(rung);
  });
});
