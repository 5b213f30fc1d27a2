import { retry } from '../../lib/admin/retry';
import { OPERATOR, range } from '../stories/kit';
import { Count, HOUR_MS, MINUTE_MS, skip } from './kit';
import {
  configWith,
  credited,
  crowd,
  Fill,
  pay,
  payer,
  start,
  switchable,
  discardAll,
  failIfBroken,
  untilParked,
} from './payers';

describe('a repeat of a command that is passed on', () => {
  it.each([
    ['an aggregate', 'm'],
    ['no aggregate', undefined],
  ])('a repeat that an aggregate recognises after 25 hours credits once, past a handler with %s', async (_w, name) => {
    const world = await start([payer('a', ['b'], 'n'), payer('b', ['credit'], name)]);
    await pay(world);
    await crowd(world, 'Other', 'shop');
    await pay(world, 25 * HOUR_MS);

    expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([1, 1]);
  });

  it.each([
    ['an aggregate', 'm'],
    ['no aggregate', undefined],
  ])(
    'a repeat that one aggregate has forgotten is judged by those it is forwarded to, past a handler with %s',
    async (_with, name) => {
      const world = await start([payer('a', ['b'], 'n'), payer('b', ['credit'], name)]);
      await pay(world);
      await crowd(world, 'Fill', 'k');
      await pay(world, 25 * HOUR_MS);

      expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([2, 1]);
    },
  );

  it.each([
    ['an aggregate', 'm'],
    ['no aggregate', undefined],
  ])(
    'a repeat within the hour credits a busy receiver once, past a handler with %s',
    async (_with, name) => {
      const world = await start([payer('a', ['b'], 'n'), payer('b', ['credit'], name)]);
      await pay(world);
      for (let round = 0; round < 22; round++) {
        await world.withClient((client) => Promise.all(range(5000).map(() => client.send('Other', 'shop'))), HOUR_MS);
        await world.untilIdle(HOUR_MS);
      }
      await pay(world, 6 * MINUTE_MS);

      expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([1, 1]);
    },
    120_000,
  );

  const diamond = () => [
    ...[payer('a', ['b', 'c'], 'n'), payer('b', ['d']), payer('c', ['d'])],
    ...[payer('d', ['e'], 'm'), payer('e', ['credit'])],
  ];

  it('two branches that meet at an aggregate, which runs and forwards once, credit once', async () => {
    const world = await start(diamond());
    await pay(world);

    expect([world.inspect.state('m', 'k'), credited(world)]).toEqual([1, 1]);
  });

  it('two copies in one pack run once at a handler with no aggregate, past two aggregates', async () => {
    const Pay = jest.fn();
    const world = await start([payer('a', ['b'], 'n'), payer('b', ['c'], 'm'), { endpoint: 'c', handlers: { Pay } }]);
    await world.advance(10_000);
    const fills = (client) => range(20).map(() => client.send('Fill', 'k'));
    await world.withClient(async (client) => {
      await Promise.all(fills(client));
      await Promise.all([...fills(client), ...range(2).map(() => client.send('Pay', 'k', {}, { id: 'x' }))]);
    });
    await world.untilIdle();

    expect(Pay).toHaveBeenCalledTimes(1);
  });

  it("a sender's repeat of a packed command whose two branches meet at an aggregate credits no more", async () => {
    const world = await start(diamond());
    await world.advance(10_000);
    const burst = (types) =>
      world.withClient((client) =>
        Promise.all(types.map((type) => client.send(type, 'k', {}, type === 'Pay' ? { id: 'x' } : {}))),
      );
    await burst(range(20).map(() => 'Fill'));
    await burst([...range(10).map(() => 'Fill'), 'Pay', 'Fill']);
    await world.untilIdle();
    const before = credited(world);
    await pay(world, 6 * MINUTE_MS);

    expect([world.inspect.state('m', 'k'), credited(world)]).toEqual([1, before]);
  });

  it.each([false, true])(
    'an aggregate runs a repeat that comes by a shorter path once (it and its forwarder first forwarded one event: %s)',
    async (hasEvent) => {
      const Seen = (_command, ctx) => ctx.forward('c');
      const withSeen = (node, handler) => ({ ...node, handlers: { ...node.handlers, Seen: handler } });
      const nodes = [
        withSeen(payer('a', ['b'], 'n'), Seen),
        withSeen(payer('b', ['c'], 'm'), Seen),
        withSeen(payer('c', []), Fill),
      ];
      const subscriptions = { Seen: ['a', 'b'] };
      const world = await start(nodes, [], { subscriptions });
      if (hasEvent) await world.publish('Seen', 'k');
      await world.advance(5000);
      await pay(world);
      await world.deploy(configWith([{ type: 'Pay', to: 'b' }], { subscriptions }));
      await world.advance(20_000);
      await pay(world, 6 * MINUTE_MS);

      expect(world.inspect.state('m', 'k')).toBe(1);
    },
  );

  it.each([
    [11, 'forwarded'],
    [11, 'sent'],
    [11, 'delayed'],
    [11, 'published'],
    [17, 'forwarded'],
  ])('a discarded command runs when it is sent again after %i minutes, although it was %s late', async (after, how) => {
    const ways = {
      forwarded: (ctx) => ctx.forward('b'),
      sent: (ctx) => ctx.send('Pay', 'k'),
      delayed: (ctx) => ctx.send('Pay', 'k', {}, { afterMs: 1000 }),
      published: (ctx) => ctx.publish('Pay'),
    };
    const Front = (_command, ctx) => ways[how](ctx);
    const mode = { is: 'broken' };
    const type = how === 'forwarded' ? 'Pay' : 'Front';
    const routes = how === 'forwarded' ? [] : [{ type: 'Pay', to: 'b' }];
    const world = await start([switchable('b', mode)], routes, { subscriptions: { Pay: ['b'] } });
    await world.send(type, 'k', {}, { id: 'x' });
    await world.advance(2000);
    await skip(world, 10 * MINUTE_MS);
    await world.startNode({ endpoint: 'a', handlers: { [type]: Front } });
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    await world.advance(2000);
    expect(await discardAll(world)).toMatchObject({ discarded: 1 });
    mode.is = 'fixed';
    await skip(world, (after - 10.5) * MINUTE_MS);
    await world.send(type, 'k', {}, { id: 'x' });
    await world.advance(MINUTE_MS);
    await skip(world, 10 * MINUTE_MS);

    expect([world.inspect.state('n', 'k'), world.inspect.parked()]).toEqual([1, []]);
  });

  it.each([undefined, 'front'])(
    'a discarded send runs when the first command is sent again (front aggregate: %s)',
    async (name) => {
      const mode = { is: 'broken' };
      const Front = (_command, ctx) => ctx.forward('b');
      const world = await start(
        [
          { endpoint: 'a', aggregate: name && { name }, handlers: { Front } },
          { endpoint: 'b', handlers: { Front: (_command, ctx) => ctx.send('Pay', 'k') } },
          switchable('c', mode),
        ],
        [{ type: 'Pay', to: 'c' }],
      );
      await world.send('Front', 'k', {}, { id: 'x' });
      await untilParked(world);
      await discardAll(world);
      mode.is = 'fixed';
      await skip(world, 20 * MINUTE_MS);
      await world.send('Front', 'k', {}, { id: 'x' });
      await world.untilIdle();

      expect(world.inspect.state('n', 'k')).toBe(1);
    },
  );

  it.each([false, true])(
    'a discarded delayed command runs when it is sent again (through forwarders: %s)',
    async (far) => {
      const mode = { is: 'broken' };
      const world = await start(
        far ? [payer('a', ['b'], 'f'), payer('b', ['c']), switchable('c', mode)] : [switchable('a', mode)],
      );
      await world.send('Pay', 'k', {}, { id: 'x', afterMs: HOUR_MS });
      await world.advance(2000);
      await skip(world, HOUR_MS);
      await untilParked(world);
      await discardAll(world);
      mode.is = 'fixed';
      await pay(world, MINUTE_MS);

      expect(world.inspect.state('n', 'k')).toBe(1);
    },
  );

  it('a daily timer credits once a day for 50 days', async () => {
    let ticks = 0;
    const handlers = {
      Pay: (_command, ctx) => ctx.schedule('daily', 'Tick', {}, { everyMs: 24 * HOUR_MS }),
      Tick(command, ctx) {
        ticks = Count(command, ctx);
        ctx.forward('b');
      },
    };
    const b = { endpoint: 'b', handlers: { Tick: (_command, ctx) => ctx.send('Count', 'shop') } };
    const world = await start([{ endpoint: 'a', aggregate: { name: 'n' }, handlers }, b]);
    await pay(world);
    for (let day = 0; day < 50; day++) await skip(world, 24 * HOUR_MS);
    await world.advance(MINUTE_MS);

    expect([ticks, credited(world), world.inspect.parked()]).toEqual([50, 50, []]);
  }, 60_000);

  it.each([1, 2])(
    '%i repeats that the first aggregate recognises credit once, after the second is renamed',
    async (repeats) => {
      const world = await start([payer('a', ['b'], 'n'), payer('b', ['c'], 'm'), payer('c', ['credit'])]);
      await pay(world);
      await crowd(world, 'Other', 'shop');
      await world.nodes[2].stop();
      await world.startNode(payer('b', ['c'], 'renamed'));
      await pay(world, 25 * HOUR_MS);
      if (repeats > 1) await pay(world, 6 * MINUTE_MS);

      expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([1, 1]);
    },
  );

  it('a discarded command runs when it is sent again while its key is held at the forwarder', async () => {
    const [mode, front] = [{ is: 'broken' }, { is: 'broken' }];
    const a = payer('a', ['b'], 'f');
    const world = await start([
      { ...a, handlers: { ...a.handlers, Bad: () => failIfBroken(front) } },
      switchable('b', mode),
    ]);
    await world.request('Pay', 'k', {}, { id: 'x' });
    await discardAll(world);
    mode.is = 'fixed';
    await world.request('Bad', 'k');
    await pay(world, 6 * MINUTE_MS);
    front.is = 'fixed';
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(MINUTE_MS);

    expect([world.inspect.state('n', 'k'), world.inspect.parked()]).toEqual([1, []]);
  });

  it('a repeat that was parked behind another command credits once when it is forwarded again', async () => {
    const front = { is: 'broken' };
    const a = payer('a', ['credit', 'b'], 'n');
    const world = await start([
      { ...a, handlers: { ...a.handlers, Bad: () => failIfBroken(front) } },
      payer('b', ['credit']),
    ]);
    await pay(world);
    await crowd(world, 'Other', 'shop');
    await crowd(world, 'Fill', 'k');
    await world.request('Bad', 'k');
    await pay(world, 23 * HOUR_MS);
    await skip(world, 72 * HOUR_MS);
    front.is = 'fixed';
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(MINUTE_MS);

    expect([world.inspect.state('n', 'k'), credited(world), world.inspect.parked()]).toEqual([1, 2, []]);
  });

  it('a repeat that an aggregate recognises after 25 hours credits once, if the first copy had come by a shorter path', async () => {
    const world = await start([payer('a', ['b'], 'n'), payer('b', ['credit'])], [{ type: 'Pay', to: 'b' }]);
    await pay(world);
    await crowd(world, 'Other', 'shop');
    await world.deploy(configWith());
    await world.advance(20_000);
    await pay(world, 20 * HOUR_MS);
    await pay(world, 6 * HOUR_MS);

    expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([1, 1]);
  });
});
