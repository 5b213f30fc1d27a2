// A send is shifted where a forwarder has sent alike before it. Whatever comes of it must still count once.
import { discard } from '../../lib/admin/discard';
import { OPERATOR } from '../stories/kit';
import { Count, HOUR_MS, skip } from './kit';
import {
  configOf,
  counter,
  credit,
  errorsOf,
  forwarder,
  notesOf,
  outcomeOf,
  sender,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

describe('a forwarder and the next aggregate each have a timer of one name', () => {
  const setting = (endpoint, type, options, handlers, next?) => ({
    endpoint,
    aggregate: { name: endpoint },
    handlers: {
      Open: (_command, ctx) => (ctx.schedule('due', type, {}, options), next && ctx.forward(next)),
      ...handlers,
    },
  });
  const FAR_OFF = setting('a', 'Idle', { afterMs: 86_400_000 }, { Idle() {} }, 'b');
  const repeating = (onTick) =>
    setting(
      'b',
      'Tick',
      { everyMs: 20_000 },
      {
        Tick(command, ctx) {
          onTick(ctx);
          if (Count(command, ctx) === 3) ctx.cancel('due');
        },
      },
    );

  it('both ticks count where they are forwarded to one aggregate', async () => {
    const pass = (_command, ctx) => ctx.forward('z');
    const nodes = [
      setting('a', 'First', { afterMs: 5000 }, { First: pass }, 'b'),
      setting('b', 'Second', { afterMs: 10_000 }, { Second: pass }),
      { endpoint: 'z', aggregate: { name: 'shop' }, handlers: { First: Count, Second: Count } },
    ];
    const world = await start(nodes, configOf('abz', { Open: 'a', First: 'a', Second: 'b' }));
    await world.send('Open', 'k');
    await world.advance(20_000);
    expect(outcomeOf(world)).toEqual([2, []]);
  });

  it('the second goes on repeating after its first tick is discarded', async () => {
    let isBroken = true;
    const nodes = [FAR_OFF, repeating(() => isBroken && JSON.parse(''))];
    const world = await start(nodes, configOf('ab', { Open: 'a', Idle: 'a', Tick: 'b' }));
    await world.send('Open', 'k');
    await untilFailed(world);
    isBroken = false;
    await world.run(discard(world.ports, OPERATOR, {}));
    await world.advance(100_000);
    expect(outcomeOf(world, 'b')).toEqual([3, []]);
  });

  it('what each tick of the second sends counts once past a meeting of branches', async () => {
    const diamond = [forwarder('c', 'de'), forwarder('d', 'f'), forwarder('e', 'f'), sender('f', 'Pay')];
    const nodes = [FAR_OFF, repeating((ctx) => ctx.send('Pay', 'k')), ...diamond, counter('z', 'shop')];
    const world = await start(nodes, configOf('abcdefz', { Open: 'a', Idle: 'a', Tick: 'b', Pay: 'c', Count: 'z' }));
    await world.send('Open', 'k');
    await world.advance(70_000);
    expect(outcomeOf(world)).toEqual([3, []]);
  });
});

it('a second pass counts once, where the branches back are of different lengths', async () => {
  const forkOnce = (command, ctx) => Count(command, ctx) === 1 && [...'bc'].forEach((to) => ctx.forward(to));
  const nodes = [
    { endpoint: 'g', handlers: { Pay: (command, ctx) => (credit(command, ctx), ctx.forward('a')) } },
    { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: forkOnce } },
    ...[forwarder('b', 'g'), forwarder('c', 'd'), forwarder('d', 'g'), counter('z', 'shop')],
  ];
  const world = await start(nodes, configOf('gabcdz', { Pay: 'g', Count: 'z' }));
  await world.send('Pay', 'k');
  await settle(world);
  expect([stateOf(world, 'a'), stateOf(world, 'shop'), errorsOf(world)]).toEqual([2, 2, []]);
});

it.each([{}, { afterMs: 1000 }])(
  'jobs in one place of two branches stay apart through twelve polls (%j)',
  async (options) => {
    // The first job survives from the branch that has shifted it, and the second from the other.
    const delays = [3000, 1000, 1000, 3000];
    const begin = (ctx, name, delay?) => ctx.send('Poll', 'k', { name, left: 12 }, delay);
    function Poll({ body: { name, left } }, ctx) {
      if (left > 0) ctx.send('Poll', 'k', { name, left: left - 1 }, options);
      else ctx.state = [...(ctx.state ?? []), name];
    }
    const nodes = [
      forwarder('a', 'bc'),
      { endpoint: 'b', handlers: { Pay: (_command, ctx) => (begin(ctx, 'b0'), ctx.forward('c')) } },
      {
        endpoint: 'c',
        handlers: {
          Pay: (_command, ctx) => ['c0', 'c1'].forEach((name) => begin(ctx, name, { afterMs: delays.shift() })),
        },
      },
      { endpoint: 'z', aggregate: { name: 'shop' }, handlers: { Poll } },
    ];
    const world = await start(nodes, configOf('abcz', { Pay: 'a', Poll: 'z' }));
    await world.send('Pay', 'k');
    await world.advance(40_000);
    expect(notesOf(world)).toEqual([['b0', 'c0', 'c1'], []]);
  },
);

it('a shifted send and its copy by another branch take one place among the last 128 ids', async () => {
  const nodes = [
    forwarder('a', 'bc'),
    { endpoint: 'b', handlers: { Pay: (command, ctx) => (credit(command, ctx), ctx.forward('c')) } },
    sender('c', 'Pay'),
    { endpoint: 'z', aggregate: { name: 'shop' }, handlers: { Count() {}, Once: Count } },
  ];
  const world = await start(nodes, configOf('abcz', { Pay: 'a', Count: 'z', Once: 'z' }));
  await world.send('Once', 'k', {}, { id: 'x' });
  for (let left = 63; left > 0; left--) await world.send('Pay', 'k').then(() => world.advance(200));
  await settle(world);
  await skip(world, 25 * HOUR_MS);
  await world.send('Once', 'k', {}, { id: 'x' });
  await settle(world);
  expect(outcomeOf(world)).toEqual([1, []]);
});
