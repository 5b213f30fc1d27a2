import { retry } from '../../lib/admin/retry';
import { OPERATOR } from '../stories/kit';
import { Count, HOUR_MS, MINUTE_MS, skip } from './kit';
import {
  configWith,
  credited,
  crowd,
  pay,
  payer,
  request,
  resultOf,
  start,
  store,
  switchable,
  discardAll,
  failIfBroken,
  untilParked,
} from './payers';

/** Its successor cannot read its ids, and so runs a repeat. */
const rejectingInOwnStore = () => ({ ...switchable('a', { is: 'rejecting' }), aggregate: store('own', 'n') });

describe('an answer that an earlier copy has left', () => {
  it.each([undefined, 'x'])('a retried request with the id %s is not "parked" again a day later', async (chosen) => {
    const mode = { is: 'broken' };
    const world = await start([switchable('a', mode)]);
    const { id, status } = await world.request('Pay', 'k', {}, { id: chosen });
    expect(status).toBe('parked');
    mode.is = 'fixed';
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(10_000);
    expect((await resultOf(world, id)).status).toBe('handled');
    await skip(world, 26 * HOUR_MS);

    expect([world.inspect.state('n', 'k'), world.inspect.parked()]).toEqual([1, []]);
    expect((await resultOf(world, id)).status).toBe('unknown');
  });

  it.each([
    ['a plain route', [], 'a'],
    ['a route by content', [{ type: 'Pay', when: { region: ['eu'] }, to: 'b' }], 'b'],
    ['a forwarder with no aggregate', [], 'b'],
  ])('the result is not "discarded" once a repeat has been applied, behind %s', async (_how, routes, endpoint) => {
    const mode = { is: 'broken' };
    const front = endpoint === 'a' ? [] : [payer('a', ['b'])];
    const world = await start([...front, switchable(endpoint, mode)], routes);
    await world.request('Pay', 'k', { region: 'eu' }, { id: 'x' });
    await discardAll(world);
    mode.is = 'fixed';
    await skip(world, 6 * MINUTE_MS);
    await world.send('Pay', 'k', { region: 'eu' }, { id: 'x' });
    await world.untilIdle();

    expect([world.inspect.state('n', 'k'), await resultOf(world, 'x')]).toEqual([1, { id: 'x', status: 'applied' }]);
  });

  it('a command that has no route any more is not "discarded" once a repeat has been applied', async () => {
    const mode = { is: 'broken' };
    const world = await start([switchable('a', mode)]);
    await request(world);
    await discardAll(world);
    mode.is = 'fixed';
    await pay(world, 6 * MINUTE_MS);
    await world.deploy({ ...configWith(), routes: [{ type: 'Fill', to: 'a' }] });
    await world.advance(20_000);

    expect(world.inspect.state('n', 'k')).toBe(1);
    expect(await resultOf(world, 'x')).toEqual({ id: 'x', status: 'applied' });
  });

  it('the result is not a certain "discarded" while the node that has applied a repeat is away', async () => {
    const mode = { is: 'broken' };
    const world = await start([switchable('a', mode)]);
    await request(world);
    await discardAll(world);
    mode.is = 'fixed';
    await pay(world, 6 * MINUTE_MS);
    await world.nodes[1].stop();

    expect(world.inspect.state('n', 'k')).toBe(1);
    expect(await resultOf(world, 'x')).toEqual({ id: 'x', status: 'discarded', mayHaveApplied: true });
  });

  it('a request that runs is not told "rejected" because a repeat had asked about the earlier one', async () => {
    const mode = { is: 'rejecting' };
    const world = await start([switchable('a', mode)]);
    await world.send('Pay', 'k', {}, { id: 'x' });
    await crowd(world, 'Fill', 'k');
    await skip(world, 20 * HOUR_MS);
    expect((await request(world)).status).toBe('rejected');
    mode.is = 'fixed';
    await skip(world, 6 * HOUR_MS);
    const { status } = await request(world);
    await world.untilIdle();

    expect([world.inspect.state('n', 'k'), status]).toEqual([1, 'handled']);
  });

  it('a request that runs is not told "rejected" because the earlier one was retried late', async () => {
    const mode = { is: 'broken' };
    const world = await start([switchable('a', mode)]);
    await request(world);
    await crowd(world, 'Fill', 'k');
    await skip(world, 25 * HOUR_MS);
    mode.is = 'rejecting';
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(MINUTE_MS);
    mode.is = 'fixed';
    const { status } = await request(world);
    await world.untilIdle();

    expect([world.inspect.state('n', 'k'), status]).toEqual([1, 'handled']);
  });

  it('a request that runs is not told "rejected" after a deploy has replaced its store', async () => {
    const world = await start([rejectingInOwnStore()]);
    await request(world);
    await world.nodes[1].stop();
    await world.startNode(switchable('a', { is: 'fixed' }, 'm'));
    await skip(world, 6 * MINUTE_MS);
    const { status } = await request(world);
    await world.untilIdle();

    expect([world.inspect.state('m', 'k'), status]).toEqual([1, 'handled']);
  });

  it.each([
    ['small', 10],
    ['stored in parts', 400_000],
  ])('a repeat that is recognised gets the value, which is %s, also with no node', async (_how, length) => {
    const value = 'v'.repeat(length);
    let stored;
    const aggregate = { load: () => stored, save: (_key, commit) => void (stored = commit) };
    const world = await start([{ endpoint: 'a', aggregate, handlers: { Pay: () => value } }]);
    const getsValue = async () => {
      const answer = await request(world);
      await skip(world, 6 * MINUTE_MS);
      return answer.status === 'handled' && answer.value === value;
    };
    expect([await getsValue(), await getsValue(), await getsValue()]).toEqual([true, true, true]);
    await world.nodes[1].stop();

    expect([await getsValue(), stored.version]).toEqual([true, 1]);
  });

  it.each([
    ['an aggregate', () => [payer('b', ['credit'], 'm')]],
    ['no aggregate', () => [payer('b', ['credit'])]],
    ['no aggregate, and on to an aggregate', () => [payer('b', ['c']), payer('c', ['credit'], 'm')]],
  ])(
    'the result is not a certain "discarded" once an aggregate has run a repeat and forwarded it to %s',
    async (_to, next) => {
      const mode = { is: 'broken' };
      function Pay(command, ctx) {
        failIfBroken(mode);
        Count(command, ctx);
        ctx.forward('b');
      }
      const world = await start([{ endpoint: 'a', aggregate: { name: 'n' }, handlers: { Pay } }, ...next()]);
      await request(world);
      await discardAll(world);
      mode.is = 'fixed';
      await pay(world, 6 * MINUTE_MS);

      expect([world.inspect.state('n', 'k'), credited(world)]).toEqual([1, 1]);
      const { status, mayHaveApplied } = await resultOf(world, 'x');
      expect(mayHaveApplied ? 'applied' : status).toBe('applied');
    },
  );

  it.each(['rejecting', 'fixed'])(
    'a request that runs anew and is parked is told so (the first found it %s)',
    async (is) => {
      const mode = { is };
      const world = await start([switchable('a', mode)]);
      await world.send('Pay', 'k', {}, { id: 'x' });
      await crowd(world, 'Fill', 'k');
      await skip(world, 20 * HOUR_MS);
      await request(world);
      mode.is = 'broken';
      await skip(world, 6 * HOUR_MS);
      const { status } = await request(world);
      const other = await world.startClient('other');
      const later = await world.run(other.result('k', 'x'));

      expect([world.inspect.parked().length, status, later.status]).toEqual([1, 'parked', 'parked']);
    },
  );

  it('a request that runs is not told "rejected" because an inquiry has lengthened the five minutes', async () => {
    const world = await start([rejectingInOwnStore()]);
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.untilIdle();
    await skip(world, 4 * MINUTE_MS);
    expect((await request(world)).status).toBe('rejected');
    await world.nodes[1].stop();
    await world.startNode(switchable('a', { is: 'fixed' }, 'm'));
    await skip(world, 2 * MINUTE_MS);
    const { status } = await request(world);
    await world.untilIdle();

    expect([world.inspect.state('m', 'k'), status]).toEqual([1, 'handled']);
  });

  it('a request that repeats an applied send is not told "discarded", behind a forwarder', async () => {
    const mode = { is: 'broken' };
    const world = await start([payer('a', ['b']), switchable('b', mode)]);
    await world.send('Pay', 'k', {}, { id: 'x', afterMs: 1000 });
    await untilParked(world);
    await discardAll(world);
    mode.is = 'fixed';
    await pay(world);
    const answer = await request(world);
    await world.untilIdle();

    expect(world.inspect.state('n', 'k')).toBe(1);
    expect(answer).toEqual({ id: 'x', status: 'applied' });
  });

  it('the result is not a certain "discarded" once a repeat that had waited for a node has been applied', async () => {
    const world = await start([switchable('a', { is: 'broken' })]);
    await request(world);
    await world.nodes[1].stop();
    await skip(world, 6 * MINUTE_MS);
    await world.send('Pay', 'k', {}, { id: 'x' });
    await crowd(world, 'Fill', 'k');
    await skip(world, 20 * HOUR_MS);
    await discardAll(world);
    await world.startNode(switchable('a', { is: 'fixed' }));
    await world.untilIdle();
    await skip(world, 6 * HOUR_MS);

    expect(world.inspect.state('n', 'k')).toBe(1);
    expect(await resultOf(world, 'x')).toEqual({ id: 'x', status: 'applied' });
  });
});
