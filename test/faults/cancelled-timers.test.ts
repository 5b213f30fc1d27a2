// An operator cancels, discards or erases timers, while a node or a router dies or the key has traffic.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { correctBody } from '../../lib/admin/correct';
import { cancelTimers, listTimers } from '../../lib/admin/timers';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { readBookkeepings } from '../../lib/state/store';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, ownStore, skip } from './kit';
import { configOf, counter, deploy, isDelete, retryAll, start, stateOf } from './small-contexts';

const DAY_MS = 24 * HOUR_MS;
const shop = counter('b', 'shop');
const config = configOf('ab', { Count: 'b', '*': 'a' });
const cancel = (world, ports = world.ports) => world.run(cancelTimers(ports, OPERATOR, { key: 'k' }));
const surelyCancelled = ({ cancelled, mayHaveApplied = 0 }) => cancelled - mayHaveApplied;
const outcomeOf = (world) => ({ count: stateOf(world, 'shop') ?? 0, parked: world.inspect.parked().length });
async function timersOf(world) {
  const list = async () => {
    const types = [];
    for await (const { type } of listTimers(world.ports, { key: 'k' })) types.push(type);
    return types;
  };
  return world.run(list());
}

/** The first node handles an order, and dies before it has acknowledged that. */
async function orderAndCrash(world) {
  world.intercept({ process: world.nodes[0], where: isDelete }, { fails: 'refused' });
  enqueue(world, 'Order', 'order');
  await world.advance(2000);
  world.nodes[0].crash();
}

describe('a handler with no aggregate delays a send, and its node dies before it acknowledges', () => {
  async function delay(afterMs, receiver = shop) {
    const sender = { endpoint: 'a', handlers: { Order: (_c, ctx) => ctx.send('Count', 'k', {}, { afterMs }) } };
    const world = await start([sender, receiver], config);
    await orderAndCrash(world);
    expect(await timersOf(world)).toEqual(['Count']);
    async function runAgain() {
      await skip(world, 6 * MINUTE_MS);
      await world.startNode(sender);
      await world.advance(40_000);
      expect(world.calls.filter(({ type }) => type === 'Order')).toHaveLength(2);
    }
    const untilDue = async () => (await skip(world, afterMs), world.advance(40_000));
    return { world, runAgain, untilDue };
  }

  it.each([60])('a cancelled send that was delayed by %i days is not applied', async (days) => {
    const { world, runAgain, untilDue } = await delay(days * DAY_MS);
    expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0 });
    await runAgain();
    await untilDue();
    expect(outcomeOf(world)).toEqual({ count: 0, parked: 0 });
  });

  it('a cancelled send is not listed as a timer again', async () => {
    const { world, runAgain } = await delay(HOUR_MS);
    await cancel(world);
    await runAgain();
    expect(await timersOf(world)).toEqual([]);
  });

  it('a cancel that fails halfway, and is run again, keeps the send from being applied', async () => {
    const { world, runAgain, untilDue } = await delay(HOUR_MS);
    const operator = world.spawn('operator');
    world.intercept({ process: operator, operation: 'put', target: PARTITIONS.note }, { fails: 'refused' });
    await expect(cancel(world, operator.ports)).rejects.toThrow();
    expect(await timersOf(world)).toEqual(['Count']);
    expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0 });
    expect(await timersOf(world)).toEqual([]);
    await runAgain();
    await untilDue();
    expect(outcomeOf(world)).toEqual({ count: 0, parked: 0 });
  });

  it('a cancel that fails halfway, and is not run again, is finished when the send is due', async () => {
    const { world, runAgain, untilDue } = await delay(MINUTE_MS);
    const operator = world.spawn('operator');
    world.intercept({ process: operator, operation: 'put', target: PARTITIONS.note }, { fails: 'refused' });
    await expect(cancel(world, operator.ports)).rejects.toThrow();
    await untilDue();
    expect(await timersOf(world)).toEqual([]);
    await runAgain();
    await untilDue();
    expect(outcomeOf(world)).toEqual({ count: 0, parked: 0 });
  });

  it('a cancel of the second copy says that the first may have been applied', async () => {
    const { world, runAgain, untilDue } = await delay(2 * MINUTE_MS);
    await untilDue();
    await runAgain();
    expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0, mayHaveApplied: 1 });
    expect(outcomeOf(world)).toEqual({ count: 1, parked: 0 });
  });

  it("an erased send that was delayed by an hour is not applied to a store of the user's own", async () => {
    const { stored, aggregate } = ownStore();
    const receiver = { ...shop, aggregate: { ...aggregate, name: 'shop' } };
    const { world, runAgain, untilDue } = await delay(HOUR_MS, receiver);
    await world.advance(20_000);
    expect(await world.run(eraseKeys(world.ports, OPERATOR, ['k']))).toMatchObject({ timers: 1, complete: true });
    await runAgain();
    await untilDue();
    expect(stored.get('k')?.state).toBeUndefined();
  });

  it.each([60])('an erased send that was delayed by %i days is not applied', async (days) => {
    const { world, runAgain, untilDue } = await delay(days * DAY_MS);
    await world.advance(20_000);
    expect(await world.run(eraseKeys(world.ports, OPERATOR, ['k']))).toMatchObject({ timers: 1, complete: true });
    await runAgain();
    await untilDue();
    expect(outcomeOf(world)).toEqual({ count: 0, parked: 0 });
  });
});

it('a command that comes during an erasure keeps its timer if it keeps its state', async () => {
  function Place(_command, ctx) {
    ctx.state = 'placed';
    ctx.schedule('pay', 'Expire', {}, { afterMs: MINUTE_MS });
  }
  const handlers = { Place, Expire: (_c, ctx) => void (ctx.state = 'expired'), Old: Count };
  const world = await start([{ aggregate: { name: 'n' }, handlers }, shop], config);
  enqueue(world, 'Old', 'k');
  await world.advance(2000);
  const operator = world.spawn('operator');
  const erasing = eraseKeys(operator.ports, OPERATOR, ['k']);
  await world.untilCall({ process: operator, operation: 'put', target: PARTITIONS.state });
  operator.freeze();
  await world.advance(100);
  expect(stateOf(world, 'n')).toBeUndefined();
  enqueue(world, 'Place', 'k');
  await world.advance(1000);
  operator.thaw();
  expect(await world.run(erasing)).toMatchObject({ complete: true, queuedAt: [] });
  await world.advance(3 * MINUTE_MS);
  expect(stateOf(world, 'n')).toBe('expired');
});

it.each(['built-in', 'own'])(
  'a repeating timer that a dead node had set again, in the %s store, is listed once it is stored, and can then be cancelled',
  async (store) => {
    const aggregate = { ...(store === 'own' ? ownStore().aggregate : {}), name: 'n' };
    const handlers = {
      Set: (_c, ctx) => ctx.schedule('bill', 'Tick', {}, { everyMs: MINUTE_MS }),
      Tick: (_c, ctx) => ctx.send('Count', 'k'),
    };
    const node = { endpoint: 'a', aggregate, handlers };
    const world = await start([node, shop], config);
    enqueue(world, 'Set', 'k');
    await world.advance(2000);
    const sends = world.hold({ process: world.nodes[0], operation: 'send', target: world.deployment.entryQueueUrl });
    enqueue(world, 'Set', 'k');
    await world.until(() => sends.calls.length);
    world.nodes[0].crash();
    await cancel(world);
    await world.startNode(node);
    await world.advance(10_000);
    expect(await timersOf(world)).toEqual(['Tick']);
    expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0 });
    await world.advance(3.5 * MINUTE_MS);
    expect(outcomeOf(world)).toEqual({ count: 0, parked: 0 });
  },
);

it('a repeating timer whose cancel fails halfway ends when it is due', async () => {
  const handlers = { Set: (_c, ctx) => ctx.schedule('bill', 'Tick', {}, { everyMs: 10_000 }), Tick: Count };
  const world = await start([{ aggregate: { name: 'n' }, handlers }, shop], config);
  enqueue(world, 'Set', 'k');
  await world.advance(2000);
  const operator = world.spawn('operator');
  world.intercept({ process: operator, operation: 'send' }, { fails: 'refused' });
  await expect(cancel(world, operator.ports)).rejects.toThrow();
  await world.advance(30_000);
  const books = await world.run(readBookkeepings(world.ports, 'k'));
  expect([stateOf(world, 'n'), books.get('n').timers, await timersOf(world)]).toEqual([undefined, undefined, []]);
});

it("a delayed command that has been applied is not listed or cancelled after a dead router's write lands late", async () => {
  const world = await start([shop], config);
  const leader = world.leader();
  const write = world.hold({ process: leader, operation: 'put', target: PARTITIONS.timer });
  await world.withClient((client) => client.send('Count', 'k', {}, { afterMs: 1000 }));
  await world.until(() => write.calls.length);
  leader.crash();
  await world.until(() => stateOf(world, 'shop') === 1);
  await world.advance(1000);
  expect(await timersOf(world)).toEqual([]);
  write.release();
  await world.advance(MINUTE_MS);
  await skip(world, HOUR_MS);
  const outcome = { listed: await timersOf(world), cancelled: surelyCancelled(await cancel(world)) };
  expect({ count: stateOf(world, 'shop'), ...outcome }).toEqual({ count: 1, listed: [], cancelled: 0 });
});

it.each([
  ['first', [1000, HOUR_MS]],
  ['second', [HOUR_MS, 1000]],
])(
  'a cancel is not certain of a send whose %s copy had a shorter delay, and has been applied',
  async (_which, delays) => {
    const Order = (_c, ctx) => ctx.send('Count', 'k', {}, { afterMs: delays.shift() });
    const sender = { endpoint: 'a', handlers: { Order } };
    const world = await start([sender, shop], config);
    await orderAndCrash(world);
    await world.advance(2000);
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(sender);
    await world.advance(40_000);
    expect([delays, stateOf(world, 'shop')]).toEqual([[], 1]);
    expect(surelyCancelled(await cancel(world))).toBe(0);
  },
);

it('a cancel is not certain of a send whose first copy has been applied, after its handler has gained an aggregate', async () => {
  const Order = (_c, ctx) => ctx.send('Count', 'k', {}, { afterMs: 2 * MINUTE_MS });
  const sender = { endpoint: 'a', handlers: { Order } };
  const world = await start([sender, shop], config);
  await orderAndCrash(world);
  await skip(world, 6 * MINUTE_MS);
  await world.advance(20_000);
  await world.startNode({ ...sender, aggregate: { name: 'n' } });
  await world.advance(40_000);
  expect([world.calls.filter(({ type }) => type === 'Order').length, stateOf(world, 'shop')]).toEqual([2, 1]);
  expect(surelyCancelled(await cancel(world))).toBe(0);
});

it("a cancel is not certain of a repeating timer that has fired, after a dead router's write lands late", async () => {
  const handlers = { Set: (_c, ctx) => ctx.schedule('bill', 'Count', {}, { everyMs: 20_000 }) };
  const world = await start([{ aggregate: { name: 'shop' }, handlers }, shop], config);
  const leader = world.leader();
  const write = world.hold({ process: leader, operation: 'put', target: PARTITIONS.timer });
  enqueue(world, 'Set', 'k');
  await world.until(() => write.calls.length);
  // The tick will wait in its lane.
  for (const process of [leader, world.nodes[1]]) process.crash();
  await world.advance(25_000);
  expect(await timersOf(world)).toEqual([]);
  write.release();
  await world.advance(1000);
  expect(surelyCancelled(await cancel(world))).toBe(0);
});

it.each(['is replaced'])(
  'a repeating timer goes on after its unroutable tick is discarded, if the endpoint that set it %s',
  async (fate) => {
    const handlers = { Set: (_c, ctx) => ctx.schedule('bill', 'Tick', {}, { everyMs: MINUTE_MS }), Tick: Count };
    const node = { aggregate: { name: 'n' }, handlers };
    const world = await start([node, { ...node, endpoint: 'c' }], configOf('ac', { Set: 'a', Tick: 'a' }));
    enqueue(world, 'Set', 'k');
    await world.advance(2000);
    // The deploy moves the aggregate's types, and forgets the tick's.
    const names = fate === 'stays' ? 'ac' : 'c';
    await deploy(world, configOf(names, { Set: 'c' }));
    await world.until(() => world.inspect.parked().length, 2 * MINUTE_MS);
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1 });
    await world.advance(5000);
    await deploy(world, configOf(names, { Set: 'c', Tick: 'c' }));
    await world.advance(3 * MINUTE_MS);
    expect([stateOf(world, 'n'), world.inspect.parked()]).toEqual([3, []]);
  },
);

it("a repeating timer's discarded tick is parked again while no endpoint has its aggregate, and a second discard ends it", async () => {
  const handlers = { Set: (_c, ctx) => ctx.schedule('bill', 'Tick', {}, { everyMs: MINUTE_MS }) };
  const world = await start([{ aggregate: { name: 'n' }, handlers }, shop], configOf('ab', { Set: 'a' }));
  enqueue(world, 'Set', 'k');
  await world.advance(2000);
  await deploy(world, configOf('b', {}));
  await world.until(() => world.inspect.parked().length, 2 * MINUTE_MS);
  for (const left of [1, 0]) {
    await world.run(discard(world.ports, OPERATOR, {}));
    await world.advance(5000);
    expect(world.inspect.parked()).toHaveLength(left);
  }
});

it("a cancel of a client's repeat says that the first copy may have been applied", async () => {
  const world = await start([counter('b', 'shop')], configOf('b', { Count: 'b' }));
  const send = () => world.withClient((client) => client.send('Count', 'k', {}, { id: 'x', afterMs: 2 * MINUTE_MS }));
  await send();
  await world.advance(2000);
  await skip(world, 6 * MINUTE_MS);
  await world.advance(30_000);
  expect(stateOf(world, 'shop')).toBe(1);
  await send();
  await world.advance(2000);
  const summary = await world.run(cancelTimers(world.ports, OPERATOR, { key: 'k' }));
  expect(summary).toEqual({ cancelled: 1, tooLate: 0, mayHaveApplied: 1 });
});

it('so it does while the first copy is parked', async () => {
  const world = await start([{ ...shop, handlers: { Count: () => JSON.parse('') } }], config);
  const send = () => world.send('Count', 'k', {}, { id: 'x', afterMs: MINUTE_MS });
  await send();
  await world.until(() => outcomeOf(world).parked, 5 * MINUTE_MS);
  await skip(world, 6 * MINUTE_MS);
  await send();
  await world.advance(2000);
  expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0, mayHaveApplied: 1 });
});

it('the corrected body of one tick is not applied by the ticks that follow', async () => {
  let isBroken = true;
  const handlers = {
    Start: (_c, ctx) => ctx.schedule('fee', 'Fee', { cents: 1 }, { everyMs: 5000 }),
    Fee: ({ body }, ctx) => void (isBroken ? JSON.parse('') : (ctx.state = [...(ctx.state ?? []), body.cents])),
  };
  const world = await start([{ aggregate: { name: 'n' }, handlers }], configOf('a', { '*': 'a' }));
  enqueue(world, 'Start', 'k');
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  await world.advance(1000);
  isBroken = false;
  await world.run(correctBody(world.ports, OPERATOR, { status: 'failed' }, '{"cents":500}'));
  await retryAll(world);
  await world.until(() => stateOf(world, 'n')?.length === 3, 5 * MINUTE_MS);
  expect(stateOf(world, 'n')).toEqual([500, 1, 1]);
});

it('a cancel is too late for a timer that its handler replaces meanwhile, although the signal is slow', async () => {
  const handlers = { Set: (_c, ctx) => ctx.schedule('fee', 'Fee', {}, { everyMs: MINUTE_MS }) };
  const world = await start([{ aggregate: { name: 'n' }, handlers }], configOf('a', { '*': 'a' }));
  enqueue(world, 'Set', 'k');
  await world.advance(2000);
  const operator = world.spawn('operator');
  const audit = world.hold({ process: operator, operation: 'put', target: PARTITIONS.audit });
  const cancelling = cancelTimers(operator.ports, OPERATOR, { key: 'k' });
  await world.until(() => audit.calls.length);
  const signal = world.hold({ process: world.nodes[0], operation: 'send', target: world.deployment.entryQueueUrl });
  enqueue(world, 'Set', 'k');
  await world.until(() => signal.calls.length);
  audit.release();
  expect(await world.run(cancelling)).toEqual({ cancelled: 0, tooLate: 1 });
});
