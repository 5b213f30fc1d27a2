// What `explain`, `retry`, `discard` and `timers cancel` say must be true, also beside moves and faults.
import { explanationLines } from '../../lib/cli/commands/explain';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR, range } from '../stories/kit';
import { cancel, CLOCK, set, timerWorld, withHandlers } from '../timers/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, ownStore, routing, skip } from './kit';

const Fail = () => JSON.parse('');
const explain = (world, key = 'k') => world.run(world.admin.explain(key));
const operate = (world, action, selection = {}) => world.run(world.admin[action](OPERATOR, selection));
const routed = (types) => ({ name: 'faults', ...routing(types).config });
const isStored = (world) => world.table.scan(PARTITIONS.due).length > 0;

async function untilParked(world, count) {
  await world.until(() => world.inspect.parked().length === count, 5 * MINUTE_MS);
  await world.advance(2000);
}

describe('timers cancel', () => {
  describe('of a delayed send whose handler runs again for the same message', () => {
    const Plan = (_command, ctx) => ctx.send('Count', 'shop', {}, { afterMs: HOUR_MS });
    const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };

    it.each([
      ['unchanged, after 1 minute', undefined, 1],
      ['unchanged, after 6 minutes', undefined, 6],
      ['with a new aggregate, after 1 minute', { name: 'plan' }, 1],
      ['with a new aggregate, after 6 minutes', { name: 'plan' }, 6],
    ])('%s, does not bring it back', async (_how, aggregate, minutes) => {
      const world = await timerWorld([{ handlers: { Plan } }, shop], routing({ Count: 'b' }));
      world.hold({ process: world.nodes[0], operation: 'delete' });
      await world.send('Plan', 'k');
      await world.until(() => isStored(world));
      world.nodes[0].crash();
      expect(await operate(world, 'cancelTimers')).toEqual({ cancelled: 1, tooLate: 0 });
      await skip(world, minutes * MINUTE_MS);
      await world.startNode({ endpoint: 'a', aggregate, handlers: { Plan } });
      await world.untilIdle();
      expect(world.calls.filter(({ type }) => type === 'Plan')).toHaveLength(2);
      const listed = (await world.timers()).length;
      await skip(world, HOUR_MS);
      await world.advance(MINUTE_MS);
      expect({ listed, ran: world.handled('shop').length }).toEqual({ listed: 0, ran: 0 });
    });
  });

  it('ends a repeating timer for good when an outbox has stored its fired tick again', async () => {
    let isDown = true;
    const clock = withHandlers({ Ring: (command, ctx) => (isDown ? Fail() : Count(command, ctx)) });
    const world = await timerWorld([clock]);
    world.hold({ process: world.nodes[0], operation: 'delete' });
    await world.send('Do', 'k', { calls: [set('bell', { everyMs: MINUTE_MS })] });
    await world.until(() => isStored(world));
    world.nodes[0].crash();
    await skip(world, 6 * MINUTE_MS);
    expect(await world.timers()).toEqual([]);
    // The leader's next signal takes two seconds to reach the entry queue.
    const signals = { process: world.leader(), operation: 'send', target: world.deployment.entryQueueUrl };
    world.intercept(signals, { delayMs: 2000 }, 1);
    await world.startNode({ endpoint: 'a', ...clock });
    await world.until(() => isStored(world));
    const { cancelled } = await operate(world, 'cancelTimers', { key: 'k', name: 'bell' });
    isDown = false;
    await world.advance(3 * MINUTE_MS);
    const rings = world.inspect.state('clock', 'k') ?? 0;
    expect({ cancelled, rings }).toEqual(cancelled > 0 ? { cancelled, rings: 0 } : { cancelled: 0, rings });
  });

  it('counts a timer that its handler has put off meanwhile as too late, and takes it the next time', async () => {
    const world = await timerWorld();
    await world.perform('k', set('idle', { afterMs: HOUR_MS }));
    const audit = world.hold({ operation: 'put', target: 'audit' });
    const cancelling = world.admin.cancelTimers(OPERATOR, { key: 'k', name: 'idle' });
    await world.until(() => audit.calls.length);
    await world.perform('k', set('idle', { afterMs: HOUR_MS }));
    audit.release();
    expect(await world.run(cancelling)).toEqual({ cancelled: 0, tooLate: 1 });
    expect(await operate(world, 'cancelTimers')).toEqual({ cancelled: 1, tooLate: 0 });
    expect(world.rings()).toEqual([]);
  });

  it('does not say that a timer fired first when another operator has cancelled it', async () => {
    const world = await timerWorld();
    await world.perform('k', set('bell', { afterMs: HOUR_MS }));
    const both = await world.run(Promise.all(range(2).map(() => world.admin.cancelTimers(OPERATOR, { key: 'k' }))));
    await skip(world, 2 * HOUR_MS);
    expect({ tooLate: both[0].tooLate + both[1].tooLate, rings: world.rings() }).toEqual({ tooLate: 0, rings: [] });
  });

  it('counts a timer as cancelled when the SDK repeats the write', async () => {
    const world = await timerWorld();
    await world.perform('k', set('bell', { everyMs: MINUTE_MS }));
    world.intercept({ operation: 'put', target: PARTITIONS.timer }, { repeatAfterMs: 3000 }, 1);
    expect(await operate(world, 'cancelTimers')).toEqual({ cancelled: 1, tooLate: 0 });
    await world.advance(2 * MINUTE_MS);
    expect(world.rings()).toEqual([]);
  });

  it.each(['retry', 'discard'])('of a held key holds through a %s of all that is parked', async (action) => {
    let isBroken = true;
    const world = await timerWorld([withHandlers({ Work: () => isBroken && Fail() })]);
    await world.perform('k', set('bell', { everyMs: 5 * MINUTE_MS }));
    await world.send('Work', 'k');
    await untilParked(world, 1);
    expect(await operate(world, 'cancelTimers')).toEqual({ cancelled: 1, tooLate: 0 });
    await world.advance(3000);
    isBroken = false;
    await operate(world, action);
    await world.advance(5000);
    await skip(world, 11 * MINUTE_MS);
    expect([world.rings(), await world.timers(), world.inspect.parked()]).toEqual([[], [], []]);
  });

  it("stops a client's repeat within five minutes, and not a request under the same id", async () => {
    const world = await timerWorld();
    const send = () => world.send('Ring', 'k', { label: 'late' }, { id: 'x', afterMs: 10 * MINUTE_MS });
    await send();
    await world.untilIdle();
    expect(await operate(world, 'cancelTimers')).toEqual({ cancelled: 1, tooLate: 0 });
    await skip(world, 4 * MINUTE_MS);
    await send();
    await world.untilIdle();
    await skip(world, 20 * MINUTE_MS);
    expect(await world.request('Ring', 'k', { label: 'now' }, { id: 'x' })).toMatchObject({ status: 'handled' });
    expect(world.rung('k')).toEqual(['now']);
  });
});

describe('explain', () => {
  const broken = (endpoint, type) => ({ endpoint, handlers: { [type]: Fail } });

  it('lists every type that waits, when two sources have each parked a command before a move', async () => {
    const b = { endpoint: 'b', handlers: { Work() {}, Other() {}, Free() {} } };
    const world = await timerWorld([broken('a', 'Work'), b, broken('c', 'Other')], routing({ Other: 'c', Free: 'b' }));
    for (const type of ['Work', 'Other']) await world.send(type, 'k');
    await untilParked(world, 2);
    await world.ask({ kind: 'move', types: ['Work'], to: 'b' });
    await world.ask({ kind: 'move', types: ['Other'], to: 'b' });
    await world.advance(30_000);
    const { heldTypes } = (await explain(world)).endpoints.b;
    expect(await world.request('Free', 'k')).toMatchObject({ status: 'handled' });
    expect(await world.request('Other', 'k')).toMatchObject({ status: 'parked' });
    expect(heldTypes.toSorted()).toEqual(['Other', 'Work']);
  });

  it('shows the hold of a moved prefix, after a deploy has spelt out its types', async () => {
    const world = await timerWorld(
      [broken('a', 'OrderPlace'), { endpoint: 'b', handlers: { OrderPlace() {} } }],
      routing(),
    );
    await world.send('OrderPlace', 'k');
    await untilParked(world, 1);
    for (const type of ['Order*', 'OrderPlace']) {
      await world.deploy(routed({ [type]: 'b' }));
      await world.advance(30_000);
    }
    const { heldBy } = (await explain(world)).endpoints.b;
    expect(await world.request('OrderPlace', 'k')).toMatchObject({ status: 'parked' });
    expect(world.inspect.parked().map(({ chain }) => chain)).toEqual(['a', 'b']);
    expect(heldBy).toMatchObject({ endpoint: 'a', status: 'failed' });
  });

  it('shows the hold of a type that has moved twice', async () => {
    const sound = (endpoint) => ({ endpoint, handlers: { Work() {} } });
    const world = await timerWorld([broken('a', 'Work'), sound('b'), sound('c')], routing());
    await world.send('Work', 'k');
    await untilParked(world, 1);
    for (const to of ['b', 'c']) {
      await world.ask({ kind: 'move', types: ['Work'], to });
      await world.advance(30_000);
    }
    expect((await explain(world)).endpoints).toMatchObject({ b: { heldBy: null }, c: { heldTypes: ['Work'] } });
    expect(await world.request('Work', 'k')).toMatchObject({ status: 'parked' });
  });

  it('does not list a cancelled timer that a frozen router has stored again', async () => {
    const world = await timerWorld();
    await world.send('Do', 'k', { calls: [set('payment', { afterMs: 24 * HOUR_MS })] });
    const { process } = await world.untilCall({ operation: 'put', target: PARTITIONS.state });
    await world.untilCall({ process, operation: 'send', target: world.deployment.entryQueueUrl });
    const leader = world.leader();
    const store = world.hold({ process: leader, operation: 'put', target: PARTITIONS.timer });
    await world.until(() => store.calls.length);
    leader.freeze();
    await world.send('Do', 'k', { calls: [cancel('payment')] });
    await world.advance(12_000);
    expect([world.handled('k').length, await world.timers()]).toEqual([2, []]);
    store.release();
    leader.thaw();
    await world.advance(MINUTE_MS);
    await skip(world, HOUR_MS);
    expect((await explain(world)).timers).toEqual([]);
  });

  it('does not list a timer that another endpoint of the aggregate has cancelled', async () => {
    const b = { ...CLOCK, endpoint: 'b', handlers: { Pay: (_command, ctx) => ctx.cancel('payment') } };
    const world = await timerWorld([CLOCK, CLOCK, b], routing({ Pay: 'b' }));
    await world.send('Do', 'k', { calls: [set('payment', { afterMs: 24 * HOUR_MS })] });
    (await world.untilCall({ operation: 'put', target: PARTITIONS.state })).process.crash();
    expect(await world.request('Pay', 'k')).toMatchObject({ status: 'handled' });
    await world.untilIdle();
    await skip(world, HOUR_MS);
    const { timers } = await explain(world);
    await skip(world, 24 * HOUR_MS);
    await world.advance(MINUTE_MS);
    expect({ timers, rings: world.rings() }).toEqual({ timers: [], rings: [] });
  });

  it('does not vouch for a wait that has ended while no router leads', async () => {
    let isBroken = true;
    const Work = (command, ctx) => (isBroken ? Fail() : Count(command, ctx));
    const world = await timerWorld([withHandlers({ Work })]);
    await world.send('Work', 'k');
    await world.advance(4000);
    expect((await explain(world)).endpoints.a.heldBack).toMatchObject({ reason: 'retry' });
    for (const router of world.routers) router.crash();
    isBroken = false;
    await world.advance(10 * MINUTE_MS);
    const { endpoints, state } = await explain(world);
    expect(state).toEqual({ clock: 1 });
    expect(endpoints.a.heldBack?.unconfirmed ? null : endpoints.a.heldBack).toBeNull();
  });

  it('does not say that a discarded command waits for its turn to run', async () => {
    const { stored, aggregate } = ownStore();
    let isDown = false;
    const load = (key) => (isDown ? Fail() : aggregate.load(key));
    const Pay = (command, ctx) => ctx.send('Count', 'shop', Count(command, ctx));
    const payer = { endpoint: 'a', aggregate: { ...aggregate, load }, handlers: { Pay } };
    const world = await timerWorld([payer]);
    world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
    await world.send('Pay', 'k');
    await world.until(() => stored.has('k'));
    world.nodes[0].crash();
    isDown = true;
    await world.startNode(payer);
    await untilParked(world, 1);
    await world.nodes[1].stop();
    expect(await operate(world, 'discard')).toMatchObject({ discarded: 1, awaitingNode: 1 });
    await world.advance(MINUTE_MS);
    expect(explanationLines(await explain(world)).join('\n')).not.toContain('waits for its turn to run');
  });
});

describe('retry', () => {
  it('names the endpoint that runs a command, when a redirect is added during an earlier retry', async () => {
    let isBroken = true;
    const nodes = [{ handlers: { Work: () => isBroken && Fail() } }, { endpoint: 'b', handlers: { Work() {} } }];
    const world = await timerWorld(nodes, routing());
    await world.send('Work', 'k');
    await untilParked(world, 1);
    await operate(world, 'retry');
    await world.advance(3000);
    await operate(world, 'addRedirect', { from: 'a', to: 'b' });
    const { destinations } = await operate(world, 'retry');
    await world.advance(3000);
    isBroken = false;
    await world.advance(MINUTE_MS);
    const [{ endpoint }] = world.handled('k');
    expect(Object.keys(destinations).filter((name) => name !== endpoint)).toEqual([]);
  });

  it('names the endpoint that runs a command, when a redirect is added while its endpoint is paused', async () => {
    const world = await timerWorld(
      [{ handlers: { Work: Fail } }, { endpoint: 'b', handlers: { Work() {} } }],
      routing(),
    );
    await world.send('Work', 'k');
    await untilParked(world, 1);
    await world.ask({ kind: 'pause', endpoint: 'a' });
    await world.advance(3000);
    await operate(world, 'retry');
    await world.advance(3000);
    await operate(world, 'addRedirect', { from: 'a', to: 'b' });
    expect(await operate(world, 'retry')).toMatchObject({ destinations: { b: 1 } });
    await world.advance(10_000);
    expect(world.handled('k')).toMatchObject([{ endpoint: 'b' }]);
  });
});

describe('a discard of all that is parked, at both ends of a move', () => {
  /** A failure at `a` holds these commands at `b`. The first of them is the request `x`. Nobody ever retries. */
  async function discardBehindMove(count, node) {
    const world = await timerWorld([{ handlers: { Work: Fail } }, { endpoint: 'b', ...node }], routing());
    await world.send('Work', 'k');
    await untilParked(world, 1);
    await world.ask({ kind: 'move', types: ['Work'], to: 'b' });
    await world.advance(30_000);
    expect(await world.request('Work', 'k', {}, { id: 'x' })).toMatchObject({ status: 'parked' });
    range(count - 1).forEach(() => enqueue(world, 'Work', 'k'));
    await untilParked(world, count + 1);
    const summary = await operate(world, 'discard');
    await world.advance(30_000);
    const result = await world.withClient((client) => client.result('k', 'x'));
    return { world, summary, result, ran: world.handled('k').map(({ id }) => id) };
  }
  const counting = { aggregate: { name: 'b' }, handlers: { Work: Count } };

  it.each([3, 50])('takes all %d that wait, and blames no retry', async (count) => {
    const { summary, ran } = await discardBehindMove(count, counting);
    expect({ ...summary, ran }).toEqual({ discarded: count + 1, tooLate: 0, mayHaveApplied: 0, ran: [] });
  });

  it('starts the handler of none that it counts as discarded', async () => {
    const slow = { handlers: { Work: (_command, _ctx, process) => process.sleep(1000) } };
    const { summary, result, ran } = await discardBehindMove(50, slow);
    expect(summary).toEqual({ discarded: 51, tooLate: 0, mayHaveApplied: 0 });
    expect(result).toEqual({ id: 'x', status: 'discarded' });
    expect(ran).toEqual([]);
  });

  it("leaves the sender an answer that fits the aggregate's state", async () => {
    const { world, result } = await discardBehindMove(50, counting);
    expect(result.status).toBe(world.inspect.state('b', 'k') ? 'handled' : 'discarded');
  });
});

describe('a sender whose discarded request is sent again with a delay', () => {
  it.each([
    ['is cancelled', true, 'discarded'],
    ['fires', false, 'applied'],
  ])('hears the truth when that copy %s', async (_what, cancels, status) => {
    let isBroken = true;
    const world = await timerWorld([
      withHandlers({ Work: (command, ctx) => (isBroken ? Fail() : Count(command, ctx)) }),
    ]);
    expect(await world.request('Work', 'k', {}, { id: 'x' })).toMatchObject({ status: 'parked' });
    await operate(world, 'discard');
    isBroken = false;
    await world.send('Work', 'k', {}, { id: 'x', afterMs: 10_000 });
    await world.untilIdle();
    if (cancels) await operate(world, 'cancelTimers');
    await world.advance(20_000);
    expect(await world.withClient((client) => client.result('k', 'x'))).toEqual({ id: 'x', status });
    const again = await world.request('Work', 'k', {}, { id: 'x' });
    expect([again.status, world.inspect.state('clock', 'k')]).toEqual([status, cancels ? undefined : 1]);
  });
});
