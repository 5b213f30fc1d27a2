// An operator cancels a named timer whose token is in a store of the user's own, so that only a node knows whether it still counts.
import { cancelTimers } from '../../lib/admin/timers';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { readTimersOf, storeTimer } from '../../lib/timers/store';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, ownStore } from './kit';
import { configOf, counter, settle, start, untilFailed } from './small-contexts';

const CERTAIN = { cancelled: 1, tooLate: 0 };
const IN_DOUBT = { cancelled: 1, tooLate: 0, mayHaveApplied: 1 };
const TOO_LATE = { cancelled: 0, tooLate: 1 };

/** Each key has a timer that is stored, and due in `afterMs`. */
async function withTimers({ keys = ['k'], afterMs = 2 * MINUTE_MS } = {}) {
  const { stored, aggregate } = ownStore();
  const store = { losesReplies: false };
  function save(key, commit) {
    aggregate.save(key, commit);
    if (store.losesReplies) throw new Error('the connection was reset');
  }
  const load = (key) => (store.losesReplies && stored.get(key).version > 1 ? JSON.parse('') : aggregate.load(key));
  const handlers = {
    Set: (_c, ctx) => ctx.schedule('fee', 'Fee', {}, { afterMs }),
    Fee: Count,
    Hang: () => new Promise(() => {}),
  };
  const node = { endpoint: 'a', aggregate: { name: 'n', load, save }, handlers };
  const world = await start([node, counter('b', 'shop')], configOf('ab', { Count: 'b', '*': 'a' }));
  for (const key of keys) enqueue(world, 'Set', key);
  await settle(world);
  const operator = world.spawn('operator');
  const begin = (selection = {}) => cancelTimers(operator.ports, OPERATOR, selection);
  const cancel = (selection = {}) => world.run(begin(selection));
  async function timed() {
    const from = world.now;
    return { summary: await cancel(), ms: world.now - from };
  }
  const fees = async () => (await world.advance(3 * MINUTE_MS), stored.get('k').state ?? 0);
  return { world, node, store, operator, begin, cancel, timed, fees };
}

/** Has a handler replace the timer, and holds the signal that says so on its way to the entry queue. */
async function replace(world) {
  const signal = world.hold({ process: world.nodes[0], operation: 'send', target: world.deployment.entryQueueUrl });
  enqueue(world, 'Set', 'k');
  await world.until(() => signal.calls.length);
  return signal;
}

describe('a handler has just replaced the timer', () => {
  it("the cancel is too late if the node's signal is slow, and a second one takes the replacement", async () => {
    const { world, begin, cancel, fees } = await withTimers();
    const signal = await replace(world);
    const cancelling = begin();
    await world.advance(1000);
    signal.release();
    expect(await world.run(cancelling)).toEqual(TOO_LATE);
    expect([await cancel(), await fees()]).toEqual([CERTAIN, 0]);
  });

  it('the cancel is too late if the router is slow', async () => {
    const { world, begin, fees } = await withTimers();
    const unset = world.hold({ process: world.leader(), operation: 'deleteItem', target: PARTITIONS.due });
    enqueue(world, 'Set', 'k');
    await world.until(() => unset.calls.length);
    const cancelling = begin();
    await world.advance(1000);
    unset.release();
    expect([await world.run(cancelling), await fees()]).toEqual([TOO_LATE, 1]);
  });

  it('the cancel is too late if the node dies, and another sends its outbox', async () => {
    const { world, node, begin, fees } = await withTimers();
    await replace(world);
    world.nodes[0].crash();
    const cancelling = begin();
    await world.startNode(node);
    expect([await world.run(cancelling), await fees()]).toEqual([TOO_LATE, 1]);
  });

  it.each([0, MINUTE_MS])('the cancel is in doubt if the only node has been dead for %i ms', async (ms) => {
    const { world, node, cancel, fees } = await withTimers();
    await replace(world);
    world.nodes[0].crash();
    await world.advance(ms);
    expect(await cancel()).toEqual(IN_DOUBT);
    await world.startNode(node);
    expect(await fees()).toBe(1);
  });

  it('the cancel is in doubt if the command is parked with its signal still to be sent', async () => {
    const { world, store, cancel } = await withTimers({ afterMs: HOUR_MS });
    store.losesReplies = true;
    enqueue(world, 'Set', 'k');
    await untilFailed(world);
    await settle(world);
    expect(await cancel()).toEqual(IN_DOUBT);
  });
});

it('a cancel of a replaced timer that a late write has stored again is in doubt, unless it takes the replacement too', async () => {
  async function withBoth() {
    const context = await withTimers();
    const { world } = context;
    const { value: old } = await world.run(readTimersOf(world.ports, 'k').next());
    enqueue(world, 'Set', 'k');
    await settle(world);
    await world.run(storeTimer(world.ports, old, old.value.command, world.ports.clock.wall()));
    return { ...context, id: old.value.command.id };
  }
  const one = await withBoth();
  expect([await one.cancel({ key: 'k', id: one.id }), await one.fees()]).toEqual([IN_DOUBT, 1]);
  const both = await withBoth();
  expect([await both.cancel({ key: 'k', name: 'fee' }), await both.fees()]).toEqual([{ cancelled: 2, tooLate: 0 }, 0]);
});

describe('nothing has replaced the timer', () => {
  it('the cancel is certain and quick, although an endpoint with another aggregate is down', async () => {
    const { world, timed, fees } = await withTimers();
    world.nodes[1].crash();
    enqueue(world, 'Count', 'k');
    const { summary, ms } = await timed();
    expect([summary, await fees()]).toEqual([CERTAIN, 0]);
    expect(ms).toBeLessThan(1000);
  });

  it('the cancel holds, and is in doubt, if the nodes cannot be asked', async () => {
    const { world, operator, cancel, fees } = await withTimers();
    world.intercept({ process: operator, operation: 'put', target: PARTITIONS.result }, { fails: 'refused' });
    expect([await cancel(), await fees()]).toEqual([IN_DOUBT, 0]);
  });
});

describe('a cancel of the timers of 300 keys', () => {
  const many = () => withTimers({ keys: range(300).map((n) => `k${n}`), afterMs: HOUR_MS });

  it('asks about many keys at once', async () => {
    const { summary, ms } = await (await many()).timed();
    expect(summary).toEqual({ cancelled: 300, tooLate: 0 });
    expect(ms).toBeLessThan(8000);
  });

  it('doubts only the key that is stuck', async () => {
    const { world, timed } = await many();
    enqueue(world, 'Hang', 'k0');
    const { summary, ms } = await timed();
    expect(summary).toEqual({ cancelled: 300, tooLate: 0, mayHaveApplied: 1 });
    expect(ms).toBeLessThan(25_000);
  });

  it('waits once, and not for each key, where no node can answer', async () => {
    const { world, timed } = await many();
    world.hold({ process: world.nodes[0], operation: 'put', target: PARTITIONS.result });
    const { summary, ms } = await timed();
    expect(summary).toEqual({ cancelled: 300, tooLate: 0, mayHaveApplied: 300 });
    expect(ms).toBeLessThan(25_000);
  });
});
