// Copies of what a redirect has run elsewhere, of followed events, and of a timer's sends.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { setState } from '../../lib/admin/state';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { startWorld } from '../model/world';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, MINUTE_MS, ownStore, skip } from './kit';
import { callsOf, configOf, counter, credit, isDelete, settle, start } from './small-contexts';

const Pay = (command, ctx) => (Count(command, ctx), credit(command, ctx));

describe('a sender repeats a command that was redirected', () => {
  it.each([
    ['the same aggregate', 'accounts', 'afterwards'],
    ['another aggregate', 'ledger', 'while it is parked'],
    ['another aggregate', 'ledger', 'afterwards'],
  ])('to %s (%s), %s', async (_name, name, when) => {
    let isFixed = false;
    const flaky = (command, ctx) => (isFixed ? Pay(command, ctx) : JSON.parse(''));
    const world = await start(
      [
        { endpoint: 'a', aggregate: { name: 'accounts' }, handlers: { Pay: flaky } },
        { endpoint: 'b', aggregate: { name }, handlers: { Pay } },
        counter('c', 'shop'),
      ],
      configOf('abc', { Pay: 'a', Count: 'c' }),
    );
    const repeat = async () => {
      await skip(world, 6 * MINUTE_MS);
      await world.send('Pay', 'k', {}, { id: 'pay-1' });
      await settle(world);
    };
    await world.send('Pay', 'k', {}, { id: 'pay-1' });
    await world.until(() => world.inspect.parked().length === 1, 10 * MINUTE_MS);
    if (when !== 'afterwards') await repeat();
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
    await world.run(retry(world.ports, OPERATOR, {}));
    await settle(world);
    expect([callsOf(world, 'Pay').at(-1), world.inspect.parked()]).toEqual(['b', []]);
    isFixed = true;
    if (when === 'afterwards') await repeat();
    const applied = [...new Set(['accounts', name])].reduce(
      (sum, one) => sum + (world.inspect.state(one, 'k') ?? 0),
      0,
    );
    expect({ applied, credited: world.inspect.state('shop', 'k') }).toEqual({ applied: 1, credited: 1 });
  });
});

describe('two followed contexts run the same code', () => {
  async function follow(node) {
    const named = (name) => ({ config: { name } });
    const eu = await defaultWorld([node], named('eu'));
    const us = await defaultWorld([node], { ...named('us'), time: eu.time, account: '222222222222' });
    const hub = await startWorld({
      config: { name: 'hub', endpoints: { b: {} }, routes: [], subscriptions: { Paid: ['b'] } },
      ...{ time: eu.time, account: '333333333333', follows: [eu, us] },
    });
    await hub.startNode(counter('b', 'shop', 'Paid'));
    await hub.untilPlaced();
    return { eu, us, hub };
  }
  const handlers = { Pay: (_command, ctx) => ctx.publish('Paid', {}) };

  it.each([{ name: 'a' }, undefined])('and publish for one key and id (aggregate: %j)', async (aggregate) => {
    const { eu, us, hub } = await follow({ aggregate, handlers });
    for (const world of [eu, us]) await world.send('Pay', 'k', {}, { id: 'pay-1' });
    await hub.advance(5000);
    expect(hub.inspect.state('shop', 'k')).toBe(2);
  });

  it('and their clients publish long ids that differ at the end', async () => {
    const { eu, us, hub } = await follow({ handlers });
    for (const world of [eu, us])
      for (const end of '12') await world.publish('Paid', 'k', {}, { id: 'x'.repeat(127) + end });
    await hub.advance(5000);
    expect(hub.inspect.state('shop', 'k')).toBe(4);
  });
});

describe('a node dies at its nth commit in a chain of timers, and an operator sets the state', () => {
  it.each(
    [1, 2, 3, 4].flatMap((n) => [
      [n, false],
      [n, true],
    ]),
  )('commit %i, own store: %s', async (n, isOwn) => {
    const store = ownStore();
    let [saves, world] = [0, undefined];
    const save = (key, commit) => {
      store.aggregate.save(key, commit);
      if (++saves === n) return (world.nodes[0].crash(), new Promise(() => {}));
    };
    const node = {
      endpoint: 'a',
      aggregate: isOwn ? { ...store.aggregate, save, name: 'n' } : { name: 'n', ttlMs: 60 * MINUTE_MS },
      handlers: {
        Start: (_command, ctx) => ((ctx.state = 0), ctx.schedule('t', 'Tick', {}, { everyMs: 3000 })),
        Tick(_command, ctx) {
          if (++ctx.state === 3) ctx.cancel('t');
          ctx.send('Count', 'k', {}, { afterMs: 1000 });
          ctx.send('Count', 'k');
          ctx.forward('b');
        },
      },
    };
    const shop = { ...counter('b', 'shop'), handlers: { Count, Tick: Count } };
    world = await start([node, shop], configOf('ab', { Count: 'b', '*': 'a' }));
    await world.send('Start', 'k');
    if (isOwn) await world.until(() => saves >= n);
    else {
      const commit = { process: world.nodes[0], operation: 'put', target: PARTITIONS.state };
      for (let seen = 0; seen < n; seen++) await world.untilCall(commit);
      world.nodes[0].crash();
      await world.run(setState(world.ports, OPERATOR, 'n', { key: 'k', state: '0' }));
    }
    expect(world.nodes[0].alive).toBe(false);
    await world.startNode(node);
    await world.advance(MINUTE_MS);
    const ticks = isOwn || n === 4 ? 3 : n + 2;
    expect([world.inspect.state('shop', 'k'), world.inspect.parked()]).toEqual([3 * ticks, []]);
  });
});

describe('a redirect has a gateway run a parked command, and that forwards it', () => {
  const cases = ['Pay', 'Send', 'Pass', 'Delay'].flatMap((first) =>
    ['b', undefined].flatMap((name) => [0, 6].flatMap((minutes) => ['c', 'a'].map((to) => [first, name, minutes, to]))),
  );
  it.each(cases)('from %s, aggregate %s, after %i minutes, to %s', async (first, name, minutes, to) => {
    let isFixed = false;
    const flaky = (command, ctx) => (isFixed ? Count(command, ctx) : JSON.parse(''));
    const type = first === 'Pass' ? 'Pass' : 'Pay';
    const handlers = {
      Send: (_command, ctx) => ctx.send('Pay', 'k'),
      Pass: (_command, ctx) => ctx.forward('a'),
    };
    const world = await start(
      [
        { endpoint: 'f', handlers },
        { endpoint: 'a', aggregate: { name: 'a' }, handlers: { [type]: flaky } },
        { endpoint: 'b', aggregate: name && { name }, handlers: { [type]: (_command, ctx) => ctx.forward(to) } },
        counter('c', 'c', type),
      ],
      configOf('abcf', { Pay: 'a', '*': 'f' }),
    );
    await (first === 'Delay' ? world.send('Pay', 'k', {}, { afterMs: 1000 }) : world.send(first, 'k'));
    await world.until(() => world.inspect.parked().length === 1, 10 * MINUTE_MS);
    if (minutes > 0) await skip(world, minutes * MINUTE_MS);
    isFixed = true;
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
    await world.run(retry(world.ports, OPERATOR, {}));
    await settle(world);
    expect(callsOf(world, type)).toContain('b');
    expect({ applied: world.inspect.state(to, 'k'), parked: world.inspect.parked() }).toEqual({
      applied: 1,
      parked: [],
    });
  });
});

describe("a dead node's outbox goes out again, after its first copy was parked", () => {
  const handlers = {
    Send: (_command, ctx) => ctx.send('Pay', 'k'),
    Publish: (_command, ctx) => ctx.publish('Paid', {}),
    Forward: (_command, ctx) => ctx.forward('a'),
  };
  const front = { endpoint: 'f', aggregate: { name: 'front' }, handlers };
  const ways = ['discarded', 'redirected to accounts', 'redirected to ledger'];
  it.each(Object.keys(handlers).flatMap((first) => ways.map((way) => [first, way])))('%s, %s', async (first, way) => {
    let isFixed = false;
    const flaky = (command, ctx) => (isFixed ? Count(command, ctx) : JSON.parse(''));
    const type = { Send: 'Pay', Publish: 'Paid', Forward: 'Forward' }[first];
    const name = way.endsWith('accounts') ? 'accounts' : 'ledger';
    const world = await start(
      [
        front,
        { endpoint: 'a', aggregate: { name: 'accounts' }, handlers: { [type]: flaky } },
        counter('b', name, type),
      ],
      configOf('abf', { Pay: 'a', Send: 'f', Publish: 'f', Forward: 'f' }, { subscriptions: { Paid: ['a'] } }),
    );
    const deletes = world.hold({ process: world.nodes[0], where: isDelete });
    await world.send(first, 'k');
    await world.until(() => deletes.calls.length > 0);
    world.nodes[0].crash();
    await world.until(() => world.inspect.parked().length === 1, 10 * MINUTE_MS);
    if (way !== 'discarded') await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
    await world.run((way === 'discarded' ? discard : retry)(world.ports, OPERATOR, {}));
    await world.until(() => world.inspect.parked().length === 0);
    const states = () => [...new Set(['accounts', name])].map((one) => world.inspect.state(one, 'k') ?? 0);
    const applied = () => states().reduce((sum, count) => sum + count);
    const right = way === 'discarded' ? 0 : 1;
    expect(applied()).toBe(right);
    isFixed = true;
    await skip(world, 6 * MINUTE_MS);
    expect(world.queue(world.deployment.laneUrls.f[0]).depth).toBe(1);
    await world.startNode(front);
    await settle(world);
    expect(callsOf(world, first).filter((endpoint) => endpoint === 'f')).toHaveLength(1);
    expect({ applied: applied(), parked: world.inspect.parked() }).toEqual({ applied: right, parked: [] });
  });
});
