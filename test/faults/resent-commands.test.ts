import { retry } from '../../lib/admin/retry';
import { Rejected } from '../../lib/node/errors';
import { OPERATOR } from '../stories/kit';
import { HOUR_MS, MINUTE_MS, skip } from './kit';
import {
  credited,
  discardAll,
  failIfBroken,
  payer,
  rejectedThenResharded,
  request,
  resultOf,
  start,
  store,
  switchable,
  untilParked,
} from './payers';

const send = async (world, more = {}) => {
  await world.withClient((client) => client.send('Pay', 'k', {}, { id: 'x', ...more }));
  await world.advance(10_000);
};

/** Returns the id of the discarded command, an hour after its handler has been fixed. */
async function discardWhatOrderSends(world, mode) {
  await world.send('Order', 'o');
  await untilParked(world);
  const { id } = world.inspect.parked()[0].message;
  await discardAll(world);
  mode.is = 'fixed';
  await skip(world, HOUR_MS);
  return id;
}

function gate(mode, kind = 'none') {
  function Pay(_command, ctx) {
    if (mode.is === 'closed') throw new Rejected('closed');
    failIfBroken(mode);
    ctx.forward('b');
  }
  return { endpoint: 'a', aggregate: store(kind, 'f'), handlers: { Pay } };
}

describe('behind a forwarder with no aggregate', () => {
  it('a handled request stays handled when a repeat by send is parked there, and rejected at its retry', async () => {
    const mode = { is: 'open' };
    const world = await start([gate(mode), payer('b', ['credit'], 'n')]);
    await request(world);
    mode.is = 'broken';
    await skip(world, 6 * MINUTE_MS);
    await send(world);
    await world.advance(3 * MINUTE_MS);
    mode.is = 'closed';
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(20_000);
    expect([(await resultOf(world, 'x')).status, credited(world)]).toEqual(['handled', 1]);
  });
});

it.each(['none', 'built-in'])(
  'a delayed command that is discarded as it fires can be sent again (%s)',
  async (kind) => {
    const mode = { is: 'broken' };
    const world = await start([gate({ is: 'open' }, kind), switchable('b', mode)]);
    await send(world, { afterMs: 10 * MINUTE_MS });
    await world.until(() => world.inspect.parked().length, 20 * MINUTE_MS);
    await world.advance(2000);
    await discardAll(world);
    mode.is = 'fixed';
    expect([(await request(world)).status, world.inspect.state('n', 'k')]).toEqual(['handled', 1]);
  },
);

it.each(['none', 'built-in'])('each tick that is forwarded credits once (%s)', async (kind) => {
  const handlers = {
    Start: (_c, ctx) => ctx.schedule('t', 'Pay', {}, { everyMs: MINUTE_MS }),
    Pay: (_c, ctx) => ctx.forward('b'),
  };
  const world = await start([
    { endpoint: 'a', aggregate: { name: 'f' }, handlers },
    payer('b', ['credit'], kind === 'none' ? undefined : 'n'),
  ]);
  await world.send('Start', 'k');
  await world.advance(3.5 * MINUTE_MS);
  expect(credited(world)).toBe(3);
});

it('a request is not rejected if the aggregate that it is forwarded to has applied a send of it', async () => {
  const world = await rejectedThenResharded();
  await send(world);
  await skip(world, 6 * MINUTE_MS);
  expect([(await request(world)).status, world.inspect.state('n', 'k')]).toEqual(['applied', 1]);
});

it.each([false, true])(
  "a request is not rejected once the successor of a store of the user's own has applied it (forwarded: %s)",
  async (isForwarded) => {
    const at = isForwarded ? 'b' : 'a';
    const first = { ...switchable(at, { is: 'rejecting' }), aggregate: store('own', 'm') };
    const world = await start([first, ...(isForwarded ? [gate({})] : [])]);
    await request(world);
    await world.nodes[1].stop();
    await world.startNode(switchable(at, { is: 'fixed' }));
    await skip(world, 6 * MINUTE_MS);
    await send(world);
    await skip(world, 6 * MINUTE_MS);
    expect([(await request(world)).status, world.inspect.state('n', 'k')]).toEqual(['applied', 1]);
  },
);

it('a rejected command of another type under the same id is not answered as handled', async () => {
  function Refund() {
    throw new Rejected('too late');
  }
  const world = await start(
    [switchable('a', { is: 'fixed' }), { endpoint: 'b', handlers: { Refund } }],
    [{ type: 'Refund', to: 'b' }],
  );
  await request(world);
  await skip(world, 6 * MINUTE_MS);
  expect(await world.request('Refund', 'k', {}, { id: 'x' })).toMatchObject({ status: 'rejected' });
});

it.each([false, true])(
  "a handler's discarded send runs when a client sends it under its id (forwarded: %s)",
  async (isForwarded) => {
    const mode = { is: 'broken' };
    const front = { endpoint: 'c', aggregate: { name: 'c' }, handlers: { Order: (_c, ctx) => ctx.send('Pay', 'k') } };
    const rest = isForwarded ? [gate({}), switchable('b', mode)] : [switchable('a', mode)];
    const world = await start([front, ...rest], [{ type: 'Order', to: 'c' }]);
    const id = await discardWhatOrderSends(world, mode);
    const { status } = await world.request('Pay', 'k', {}, { id });
    expect([status, world.inspect.state('n', 'k')]).toEqual(['handled', 1]);
  },
);

it.each(['none', 'built-in'])(
  'a send under the id of a discarded one, from a handler (%s), is run or parked',
  async (kind) => {
    const mode = { is: 'broken' };
    const front = {
      endpoint: 'c',
      aggregate: store(kind, 'c'),
      handlers: { Order: (_c, ctx) => ctx.send('Pay', 'k') },
    };
    const world = await start([front, switchable('a', mode)], [{ type: 'Order', to: 'c' }]);
    const id = await discardWhatOrderSends(world, mode);
    await send(world, { id });
    await world.untilIdle();
    expect([world.inspect.state('n', 'k'), world.inspect.parked().length]).toEqual([1, 0]);
  },
);
