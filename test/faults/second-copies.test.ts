// Second copies across timers, contexts and packs, and an operator's write that the SDK repeats.
import { discard } from '../../lib/admin/discard';
import { cancelTimers } from '../../lib/admin/timers';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { DAY_MS } from '../../lib/protocol/timing';
import { startWorld } from '../model/world';
import { withOperator } from '../state/kit';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, MINUTE_MS, routing, skip } from './kit';

const Fail = () => JSON.parse('');
const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count } };
const deletes = ({ operation }) => /delete/i.test(operation);
const untilParked = (world) => world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);

async function operate(world, action, selection = {}) {
  const summary = await world.run(action(world.ports, OPERATOR, selection));
  await world.advance(30_000);
  return summary;
}

it.each([30, 60])('a cancelled send, due in %d days, stays cancelled when its handler runs again', async (days) => {
  const Plan = (_c, ctx) => ctx.send('Count', 'shop', {}, { afterMs: days * DAY_MS });
  const front = { endpoint: 'a', handlers: { Plan } };
  const world = await defaultWorld([front, shop], routing({ Count: 'b' }));
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Plan', 'k');
  await world.until(() => world.table.scan().some(({ pk }) => pk.startsWith(PARTITIONS.due)));
  world.nodes[0].crash();
  expect(await operate(world, cancelTimers)).toEqual({ cancelled: 1, tooLate: 0 });
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(front);
  await world.advance(MINUTE_MS);
  await skip(world, days * DAY_MS);
  await world.advance(2 * MINUTE_MS);
  expect(world.inspect.state('shop', 'shop')).toBeUndefined();
});

describe('the SDK repeats the write of a state set, and a command commits between the two tries:', () => {
  async function setDuringCommand(isConditional) {
    const world = withOperator(await defaultWorld([{ aggregate: { name: 'customer' }, handlers: { Count } }]));
    await world.request('Count', 'k');
    const ifRevision = isConditional ? (await world.get('k')).revision : undefined;
    const write = { process: world.operator, operation: 'put', target: `${PARTITIONS.state}k` };
    world.intercept(write, { repeatAfterMs: 4000 }, 1);
    const setting = world.admin.setState(OPERATOR, 'customer', { key: 'k', state: '100', ifRevision });
    await world.until(() => world.stateOf('k') === 100);
    expect(await world.request('Count', 'k')).toMatchObject({ status: 'handled', value: 101 });
    return { outcome: await world.run(setting), state: world.stateOf('k') };
  }
  it('the command, which saw the new state, is kept', async () => {
    expect((await setDuringCommand(false)).state).toBe(101);
  });
  it('the set, which took effect, is not refused', async () => {
    expect((await setDuringCommand(true)).outcome).toMatchObject({ key: 'k' });
  });
});

it.each([false, true])("a follower keeps another context's event exact (it is discarded: %s)", async (discards) => {
  let isFixed = !discards;
  const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: (_c, ctx) => ctx.publish('Paid', {}) } };
  const bank = await defaultWorld([front]);
  const hub = await startWorld({
    config: { name: 'hub', endpoints: { b: {} }, routes: [], subscriptions: { Paid: ['b'] } },
    ...{ time: bank.time, account: '2'.repeat(12), follows: [bank], recordCalls: false },
  });
  await hub.startNode({ ...shop, handlers: { Paid: (...args) => (isFixed ? Count(...args) : Fail()) } });
  await hub.untilPlaced();
  bank.hold({ process: bank.nodes[0], where: deletes });
  await bank.send('Pay', 'k');
  await bank.advance(2000);
  bank.nodes[0].crash();
  if (discards) await untilParked(hub);
  if (discards) expect(await operate(hub, discard)).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
  isFixed = true;
  await skip(bank, 6 * MINUTE_MS);
  await bank.startNode(front);
  await bank.advance(MINUTE_MS);
  expect(hub.inspect.state('shop', 'k')).toBe(discards ? undefined : 1);
});

it.each([1, 6])('packed sends stay exact around a discarded one, when sent again %d minutes later', async (minutes) => {
  let isFixed = false;
  const Many = (_c, ctx) => range(50).forEach((n) => ctx.send('Count', 'shop', { n }));
  const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Many } };
  const handlers = { Count: (c, ctx) => (c.body.n === 25 && !isFixed ? Fail() : Count(c, ctx)) };
  const world = await defaultWorld([front, { ...shop, handlers }], routing({ Count: 'b' }));
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Many', 'k');
  await world.advance(2000);
  world.nodes[0].crash();
  await untilParked(world);
  await world.advance(3000);
  expect(await operate(world, discard, { status: 'failed' })).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
  isFixed = true;
  await skip(world, minutes * MINUTE_MS);
  await world.startNode(front);
  await world.advance(MINUTE_MS);
  expect(world.inspect.state('shop', 'shop')).toBe(49);
});

it('a send is discarded while its second copy waits as a timer, and stays discarded', async () => {
  let [isFixed, calls] = [false, 0];
  const Plan = (_c, ctx) => ctx.send('Count', 'shop', {}, { afterMs: calls++ === 0 ? 1000 : DAY_MS });
  const front = { endpoint: 'a', handlers: { Plan } };
  const handlers = { Count: (...args) => (isFixed ? Count(...args) : Fail()) };
  const world = await defaultWorld([front, { ...shop, handlers }], routing({ Count: 'b' }));
  world.hold({ process: world.nodes[0], where: deletes });
  await world.send('Plan', 'k');
  await world.advance(1000);
  world.nodes[0].crash();
  await skip(world, 6 * MINUTE_MS);
  await world.startNode(front);
  await untilParked(world);
  await world.advance(MINUTE_MS);
  expect(await operate(world, discard)).toMatchObject({ discarded: 1 });
  isFixed = true;
  await skip(world, DAY_MS);
  await world.advance(MINUTE_MS);
  expect(world.inspect.state('shop', 'shop')).toBeUndefined();
});
