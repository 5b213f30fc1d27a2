import { retry } from '../../lib/admin/retry';
import { Rejected } from '../../lib/node/errors';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, HOUR_MS, MINUTE_MS, routing, skip } from './kit';
import {
  configWith,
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
} from './payers';

const isCertain = ({ status, mayHaveApplied }) => status === 'discarded' && !mayHaveApplied;
const withBad = (node, mode) => ({ ...node, handlers: { ...node.handlers, Bad: () => failIfBroken(mode) } });

describe.each(['built-in', 'own'])('with the %s store', (kind) => {
  it.each(['built-in', 'own', 'none'])(
    'a handled request stays handled when its repeat is held at a forwarder (%s) and discarded',
    async (front) => {
      const a = withBad({ ...payer('a', ['b']), aggregate: store(front, 'f') }, { is: 'broken' });
      const world = await start([a, { ...payer('b', ['credit'], 'n'), aggregate: store(kind, 'n') }]);
      expect((await request(world)).status).toBe('handled');
      await world.request('Bad', 'k');
      await skip(world, 6 * MINUTE_MS);
      const repeat = await request(world);
      await discardAll(world);
      await world.advance(20_000);

      expect([credited(world), repeat.status, (await resultOf(world, 'x')).status]).toEqual([1, 'handled', 'handled']);
    },
  );

  it.each(['built-in', 'own'])(
    'an applied command is not certainly discarded after its type has moved (to %s)',
    async (next) => {
      const world = await start([
        { ...payer('a', ['credit'], 'n'), aggregate: store(kind, 'n') },
        { ...switchable('b', { is: 'broken' }), aggregate: store(next, 'm') },
      ]);
      expect((await request(world)).status).toBe('handled');
      await world.deploy(configWith([{ type: 'Pay', to: 'b' }]));
      await skip(world, 6 * MINUTE_MS);
      await request(world);
      const report = await discardAll(world);
      const result = await resultOf(world, 'x');

      expect({ credited: credited(world), report, result, isCertain: isCertain(result) }).toMatchObject({
        credited: 1,
        isCertain: false,
      });
    },
  );

  it('an applied command is not certainly discarded after its aggregate is replaced', async () => {
    const world = await start([{ ...payer('a', ['credit'], 'n'), aggregate: store(kind, 'n') }]);
    expect((await request(world)).status).toBe('handled');
    await world.nodes[1].stop();
    await world.startNode(switchable('a', { is: 'broken' }, 'renamed'));
    await skip(world, 6 * MINUTE_MS);
    await request(world);
    await discardAll(world);

    expect([credited(world), isCertain(await resultOf(world, 'x'))]).toEqual([1, false]);
  });

  it('a repeat that is parked at the second endpoint is not called discarded', async () => {
    const first = { is: 'broken' };
    const a = {
      endpoint: 'a',
      aggregate: store(kind, 'f'),
      handlers: { Pay: (_c, ctx) => (failIfBroken(first), ctx.forward('b')) },
    };
    const world = await start([a, switchable('b', { is: 'broken' })]);
    await request(world);
    await discardAll(world);
    first.is = 'fixed';
    await skip(world, 6 * MINUTE_MS);
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.advance(MINUTE_MS);

    expect([world.inspect.parked().length, (await resultOf(world, 'x')).status]).toEqual([1, 'parked']);
  });
});

it('a request that an aggregate has rejected is not "rejected" again once a forwarder has run it elsewhere', async () => {
  const world = await rejectedThenResharded();

  expect([(await request(world)).status, world.inspect.state('n', 'k')]).toEqual(['handled', 1]);
});

describe('a repeat of a request that was handled', () => {
  async function held(kind) {
    const mode = { is: 'broken' };
    const world = await start([
      withBad(payer('a', ['b']), mode),
      { ...payer('b', ['credit'], 'n'), aggregate: store(kind, 'n') },
    ]);
    expect((await request(world)).status).toBe('handled');
    await world.request('Bad', 'k');
    await skip(world, 6 * MINUTE_MS);
    await request(world);
    return { world, mode };
  }

  it('a handled request is not a certain "discarded" after its held repeat is discarded, with no deploy', async () => {
    const { world } = await held('own');
    await discardAll(world);

    expect([credited(world), await resultOf(world, 'x')]).not.toEqual([1, { id: 'x', status: 'discarded' }]);
  });

  it('a handled request keeps its value after its held repeat is retried', async () => {
    const { world, mode } = await held('built-in');
    mode.is = 'fixed';
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(20_000);

    expect([credited(world), (await resultOf(world, 'x')).status]).toEqual([1, 'handled']);
  });

  it('a repeat that a route by content has sent to an own store is not certainly discarded', async () => {
    const world = await start(
      [switchable('a', { is: 'broken' }, 'm'), { ...payer('b', ['credit'], 'n'), aggregate: store('own', 'n') }],
      [{ type: 'Pay', when: { region: ['eu'] }, to: 'b' }],
    );
    await world.request('Pay', 'k', { region: 'eu' }, { id: 'x' });
    await skip(world, 6 * MINUTE_MS);
    await world.request('Pay', 'k', { region: 'us' }, { id: 'x' });
    const { mayHaveApplied } = await discardAll(world);

    expect([credited(world), (await resultOf(world, 'x')).status, mayHaveApplied]).toEqual([1, 'applied', 1]);
  });

  it.each([
    ['none', 'rejected'],
    ['built-in', 'handled'],
  ])(
    'a repeat that a forwarder (%s) would reject is told %s, since only an aggregate keeps it from running',
    async (kind, status) => {
      let isOpen = true;
      function Pay(_command, ctx) {
        if (!isOpen) throw new Rejected('closed');
        ctx.forward('b');
      }
      const world = await start([
        { endpoint: 'a', aggregate: store(kind, 'f'), handlers: { Pay } },
        payer('b', ['credit'], 'n'),
      ]);
      await request(world);
      isOpen = false;
      await skip(world, 6 * MINUTE_MS);

      expect([(await request(world)).status, (await resultOf(world, 'x')).status, credited(world)]).toEqual([
        status,
        status,
        1,
      ]);
    },
  );

  it.each(['none', 'built-in'])(
    'a repeat that an aggregate recognises is not told that it is parked, past a forwarder (%s)',
    async (kind) => {
      const world = await start(
        [
          { ...payer('a', ['b']), aggregate: store(kind, 'f') },
          withBad(payer('b', ['c']), { is: 'broken' }),
          payer('c', ['credit'], 'n'),
        ],
        [{ type: 'Bad', to: 'b' }],
      );
      await request(world);
      await world.request('Bad', 'k');
      await skip(world, 6 * MINUTE_MS);
      await request(world);

      expect([credited(world), (await resultOf(world, 'x')).status]).toEqual([1, 'handled']);
    },
  );
});

describe.each(['fails itself', 'waits behind a failure'])(
  "a handler's second copy that %s, with no aggregate,",
  (how) => {
    async function parkedCopy() {
      const mode = { is: 'fixed' };
      const credits = jest.fn(Count);
      const front = { endpoint: 'a', aggregate: { name: 'a' }, handlers: { Pay: (_c, ctx) => ctx.send('Relay', 'r') } };
      const Relay = (_c, ctx) => (failIfBroken(mode), ctx.send('Count', 'shop'));
      const relay = { endpoint: 'c', handlers: { Relay, Bad: () => failIfBroken(mode) } };
      const shop = { endpoint: 'b', aggregate: { name: 'shop', ttlMs: HOUR_MS }, handlers: { Count: credits } };
      const world = await defaultWorld([front, shop, relay], routing({ Count: 'b', Relay: 'c', Bad: 'c' }));
      world.hold({ process: world.nodes[0], where: ({ operation }) => /delete/i.test(operation) });
      await world.send('Pay', 'k');
      await world.until(() => credits.mock.calls.length);
      world.nodes[0].crash();
      await skip(world, 6 * MINUTE_MS);
      mode.is = 'broken';
      if (how !== 'fails itself') await world.request('Bad', 'r');
      await world.startNode(front);
      await world.until(() => world.inspect.parked().some(({ message }) => message.type === 'Relay'), 5 * MINUTE_MS);
      await world.advance(5000);
      mode.is = 'fixed';
      return { world, credits };
    }

    it('is discarded with the word that the first may have run', async () => {
      const { world } = await parkedCopy();

      expect((await discardAll(world)).mayHaveApplied).toBe(1);
    });

    it('does not credit again when it is retried after 48 days', async () => {
      const { world, credits } = await parkedCopy();
      await skip(world, 48 * 24 * HOUR_MS);
      await world.run(retry(world.ports, OPERATOR, {}));
      await world.advance(20_000);

      expect([credits.mock.calls.length, world.inspect.parked().map(({ error }) => error?.split(':')[0])]).toEqual([
        1,
        ['PossibleCopy'],
      ]);
    });
  },
);
