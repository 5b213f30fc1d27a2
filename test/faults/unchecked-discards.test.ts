// A client asks whether a discarded command has been applied since, and the node cannot tell.
import { Count, MINUTE_MS, ownStore, skip } from './kit';
import {
  configWith,
  credited,
  discardAll,
  failIfBroken,
  payer,
  request,
  resultOf,
  start,
  switchable,
  untilParked,
} from './payers';

const IN_DOUBT = { id: 'x', status: 'discarded', mayHaveApplied: true };

async function send(world, options = {}) {
  await world.send('Pay', 'k', {}, { id: 'x', ...options });
  await world.advance(30_000);
}

async function discardThenSendAgain(world, mode) {
  expect((await request(world)).status).toBe('parked');
  await discardAll(world);
  mode.is = 'fixed';
  await skip(world, 6 * MINUTE_MS);
  await send(world);
}

async function remove(world, name) {
  const config = configWith();
  delete config.endpoints[name];
  await world.deploy(config);
  await world.advance(5 * MINUTE_MS);
}

function flakyStore() {
  const { stored, aggregate } = ownStore();
  const store = { stored, isDown: false, aggregate: { ...aggregate, load } };
  function load(key) {
    if (store.isDown) throw new Error('the database is down');
    return aggregate.load(key);
  }
  return store;
}

describe('a discarded command that is sent again and applied', () => {
  it.each([false, true])("is not certainly discarded (the user's store is down: %s)", async (isDown) => {
    const [mode, store] = [{ is: 'broken' }, flakyStore()];
    const world = await start([{ ...switchable('a', mode), aggregate: store.aggregate }]);
    await discardThenSendAgain(world, mode);
    expect(store.stored.get('k').state).toBe(1);
    store.isDown = isDown;

    expect(await resultOf(world, 'x')).toEqual(isDown ? IN_DOUBT : { id: 'x', status: 'applied' });
  });

  it('is not certainly discarded after the endpoint that its aggregate forwarded it to is removed', async () => {
    const mode = { is: 'broken' };
    const Pay = (command, ctx) => (failIfBroken(mode), Count(command, ctx), ctx.forward('b'));
    const world = await start([
      { endpoint: 'a', aggregate: { name: 'n' }, handlers: { Pay } },
      payer('b', ['credit'], 'm'),
    ]);
    await discardThenSendAgain(world, mode);
    expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([1, 1]);
    await world.nodes[2].stop();
    await remove(world, 'b');

    expect(await resultOf(world, 'x')).toEqual(IN_DOUBT);
  });
});

it("a discard of a repeat that was parked while the user's store was down is not certain", async () => {
  const store = flakyStore();
  const world = await start([{ ...payer('a', ['credit'], 'n'), aggregate: store.aggregate }]);
  await send(world);
  await world.nodes[1].stop();
  await world.startNode({ ...payer('a', ['credit'], 'n'), aggregate: store.aggregate });
  await skip(world, 6 * MINUTE_MS);
  store.isDown = true;
  await send(world);
  await untilParked(world);
  await discardAll(world);

  expect(credited(world)).toBe(1);
  expect(await resultOf(world, 'x')).toEqual(IN_DOUBT);
});

describe('a discarded request is not certainly discarded once a send of it has been applied', () => {
  it('by an aggregate that is then renamed', async () => {
    const mode = { is: 'broken' };
    const world = await start([switchable('a', mode)]);
    await discardThenSendAgain(world, mode);
    await world.nodes[1].stop();
    await world.startNode(switchable('a', mode, 'renamed'));
    await world.untilPlaced();

    expect([world.inspect.state('n', 'k'), await resultOf(world, 'x')]).toEqual([1, IN_DOUBT]);
  });

  it('at an endpoint that had the type only for a while', async () => {
    const world = await start([switchable('a', { is: 'broken' }), switchable('b', { is: 'fixed' }, 'm')]);
    await request(world);
    await discardAll(world);
    await world.deploy(configWith([{ type: 'Pay', to: 'b' }]));
    await skip(world, 6 * MINUTE_MS);
    await send(world);
    await world.deploy(configWith());
    await world.advance(20_000);

    expect([world.inspect.state('m', 'k'), await resultOf(world, 'x')]).toEqual([1, IN_DOUBT]);
  });

  it('at another endpoint that a forwarder with no aggregate has chosen', async () => {
    const mode = { is: 'broken' };
    const a = { endpoint: 'a', handlers: { Pay: (_c, ctx) => ctx.forward(mode.is === 'broken' ? 'b' : 'c') } };
    const world = await start([a, switchable('b', { is: 'broken' }, 'm'), switchable('c', { is: 'fixed' })]);
    await discardThenSendAgain(world, mode);

    expect([world.inspect.state('n', 'k'), await resultOf(world, 'x')]).toEqual([1, { id: 'x', status: 'applied' }]);
  });
});
