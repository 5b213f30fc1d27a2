// A sender repeats a command that a redirect has had run elsewhere, and its source's bookkeeping could not be given the id.
import { discard } from '../../lib/admin/discard';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, ownStore, skip } from './kit';
import {
  configOf,
  counter,
  credit,
  deploy,
  errorsOf,
  isSend,
  retryAll,
  settle,
  start,
  untilFailed,
} from './small-contexts';

const Pay = (command, ctx) => (Count(command, ctx), credit(command, ctx));
const passTo = (to) => (_command, ctx) => ctx.forward(to);
const inLaneway = (name) => ({ aggregate: { name } });

/** `a` parks a payment, and is mended once that has been redirected to `b`. Each run of `Pay` credits the shop. */
async function redirected({
  source,
  destination,
  atB = Pay,
  c = {},
  dies = false,
  whileParked = async (_world) => {},
}) {
  let isFixed = false;
  const flaky = (command, ctx) => (isFixed ? Pay(command, ctx) : JSON.parse(''));
  const a = { endpoint: 'a', aggregate: source.aggregate, handlers: { Pay: flaky, Fail: () => JSON.parse('') } };
  const b = { endpoint: 'b', aggregate: destination?.aggregate, handlers: { Pay: atB } };
  const nodes = [a, b, { endpoint: 'c', aggregate: { name: 'third' }, handlers: { Pay }, ...c }, counter('s', 'shop')];
  const world = await start(nodes, configOf('abcs', { Pay: 'a', Fail: 'a', Count: 's' }));
  await world.send('Pay', 'k', {}, { id: 'pay-1' });
  await untilFailed(world);
  await whileParked(world);
  isFixed = true;
  await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
  await retryAll(world);
  if (dies) await world.untilCall({ process: world.nodes[1], where: isSend }).then(() => world.nodes[1].crash());
  await world.advance(10_000);
  await world.run(changeRedirects(world.ports, () => []));

  return { world, a, outcome: () => [world.inspect.state('shop', 'k'), errorsOf(world)] };
}

const CASES = {
  'from a store of the user’s own': () => ({ source: ownStore(), destination: inLaneway('ledger') }),
  'between two stores of the user’s own': () => ({ source: ownStore(), destination: ownStore() }),
  'to an aggregate that forwards': () => ({
    source: inLaneway('accounts'),
    destination: inLaneway('gate'),
    atB: passTo('c'),
  }),
  'to a gateway with no aggregate': () => ({ source: inLaneway('accounts'), atB: passTo('c') }),
  'from a store of the user’s own to such a gateway': () => ({ source: ownStore(), atB: passTo('c') }),
  'to a gateway that forwards it back': () => ({ source: ownStore(), atB: passTo('a') }),
};

describe.each(Object.keys(CASES))('after a redirect %s', (name) => {
  it('a repeat is not applied and is told so, and a new command is', async () => {
    const { world, outcome } = await redirected(CASES[name]());
    await skip(world, 6 * MINUTE_MS);
    expect(await world.request('Pay', 'k', {}, { id: 'pay-1' })).toMatchObject({ status: 'applied' });
    await settle(world);
    expect(outcome()).toEqual([1, []]);
    await world.send('Pay', 'k', {}, { id: 'pay-2' });
    await settle(world);
    expect(outcome()).toEqual([2, []]);
  });

  it('nor is it by a new node, 23 hours later', async () => {
    const { world, a, outcome } = await redirected(CASES[name]());
    await world.nodes[0].stop();
    await skip(world, 23 * HOUR_MS);
    await world.startNode(a);
    await world.untilPlaced();
    await world.send('Pay', 'k', {}, { id: 'pay-1' });
    await settle(world);
    expect(outcome()).toEqual([1, []]);
  });
});

it('a repeat that is forwarded again does not run the handler of an aggregate that has forwarded the first copy on', async () => {
  const c = { handlers: { Pay: (command, ctx) => (Count(command, ctx), ctx.forward('s')) } };
  const { world } = await redirected({ source: inLaneway('accounts'), atB: passTo('c'), c });
  await skip(world, 6 * MINUTE_MS);
  await world.send('Pay', 'k', {}, { id: 'pay-1' });
  await world.advance(10_000);
  expect(['accounts', 'third'].map((name) => world.inspect.state(name, 'k'))).toEqual([undefined, 1]);
});

it.each([
  ['applied it', () => ({ source: ownStore(), destination: inLaneway('ledger') })],
  ['forwarded it', () => ({ source: inLaneway('accounts'), destination: inLaneway('gate'), atB: passTo('c') })],
])('a discard tells the source where the destination had %s and died', async (_what, options) => {
  const { world, outcome } = await redirected({ ...options(), dies: true });
  await world.run(discard(world.ports, OPERATOR, {}));
  await skip(world, 6 * MINUTE_MS);
  expect(outcome()).toEqual([1, []]);
  await world.send('Pay', 'k', {}, { id: 'pay-1' });
  await world.advance(5000);
  expect(outcome()).toEqual([1, []]);
});

describe('a source with no aggregate has had a command redirected, and its repeat', () => {
  const source = { aggregate: undefined };
  const changes = {
    async 'comes once the source has one'(world, a) {
      await world.run(world.nodes[0].stop());
      await world.startNode({ ...a, aggregate: { name: 'accounts' } });
    },
    'is routed to a third endpoint': (world) => deploy(world, configOf('abcs', { Pay: 'c', Count: 's' })),
  };

  it.each(Object.keys(changes))('%s', async (change) => {
    const { world, a } = await redirected({ source, destination: inLaneway('ledger') });
    await changes[change](world, a);
    await skip(world, 6 * MINUTE_MS);
    await world.send('Pay', 'k', {}, { id: 'pay-1' });
    await settle(world);
    const states = ['ledger', 'accounts', 'third'].map((name) => world.inspect.state(name, 'k'));
    expect([states, errorsOf(world)]).toEqual([[1, undefined, undefined], []]);
  });
});

describe('a source with a store of the user’s own has had a command redirected, and its repeat', () => {
  const stores = () => ({
    source: { aggregate: { name: 'accounts', ...ownStore().aggregate } },
    destination: inLaneway('ledger'),
  });

  it('waits in a backlog for longer than the window', async () => {
    const { world, a, outcome } = await redirected(stores());
    await world.run(world.nodes[0].stop());
    await skip(world, 6 * MINUTE_MS);
    // The next node has its list of held keys by the time that it has worked these off.
    for (const n of range(100)) enqueue(world, 'Pay', `other-${n}`);
    await world.send('Pay', 'k', {}, { id: 'pay-1' });
    await world.advance(2000);
    await skip(world, 26 * HOUR_MS);
    await world.startNode(a);
    await settle(world);
    expect([world.handled('k').filter(({ type }) => type === 'Pay').length, outcome()]).toEqual([1, [101, []]]);
  });

  it('goes to an endpoint that an unordered move has given the type', async () => {
    const options = stores();
    const whileParked = async (world) => {
      await world.ask({ kind: 'move', types: ['Pay'], to: 'c', unordered: true, split: true });
      await world.advance(40_000);
    };
    const { world, outcome } = await redirected({ ...options, c: options.source, whileParked });
    await skip(world, 6 * MINUTE_MS);
    expect(await world.request('Pay', 'k', {}, { id: 'pay-1' })).toMatchObject({ status: 'applied' });
    expect(outcome()).toEqual([1, []]);
  });

  it('is told that it was applied, although another command holds the key', async () => {
    const whileParked = (world) => world.send('Fail', 'k').then(() => world.advance(1000));
    const { world } = await redirected({ ...stores(), whileParked });
    await untilFailed(world);
    await skip(world, 6 * MINUTE_MS);
    expect(await world.request('Pay', 'k', {}, { id: 'pay-1' })).toMatchObject({ status: 'applied' });
  });
});

it('a repeat that overtakes what a gateway forwards back does not seem to have passed through the source', async () => {
  let isBroken = false;
  const atA = (command, ctx) => (isBroken ? JSON.parse('') : (Count(command, ctx), ctx.forward('c')));
  const a = { endpoint: 'a', aggregate: { name: 'accounts' }, handlers: { Pay: atA, Other() {} } };
  const nodes = [a, { endpoint: 'b', handlers: { Pay: passTo('a') } }, counter('c', 'third', 'Pay')];
  const world = await start(nodes, configOf('abc', { Pay: 'a', Other: 'a' }));
  // This gives the aggregate its name.
  await world.request('Pay', 'k');
  isBroken = true;
  await world.send('Pay', 'k', {}, { id: 'pay-1' });
  await untilFailed(world);
  isBroken = false;
  await world.ask({ kind: 'pause', endpoint: 'a' });
  await skip(world, 6 * MINUTE_MS);
  await world.send('Pay', 'k', {}, { id: 'pay-1' });
  // So that the repeat and the forward come in different deliveries.
  for (let left = 15; left > 0; left--) await world.send('Other', 'k').then(() => world.advance(500));
  await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
  await retryAll(world);
  await world.advance(10_000);
  await world.ask({ kind: 'resume', endpoint: 'a' });
  await settle(world);
  expect(['accounts', 'third'].map((name) => world.inspect.state(name, 'k'))).toEqual([2, 2]);
});

it('a warm key reads its redirected runs once', async () => {
  const { world } = await redirected({ source: ownStore(), destination: inLaneway('ledger') });
  await world.request('Pay', 'k');
  world.meter.reset();
  for (let left = 5; left > 0; left--) await world.send('Pay', 'k').then(() => settle(world));
  expect([world.inspect.state('shop', 'k'), world.meter.total({ target: 'note#' }).requests]).toEqual([7, 0]);
});
