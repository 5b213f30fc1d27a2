import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { NonRetryableError } from '../../lib/node/errors';
import { idOf } from '../../lib/parking/chain';
import { DAY_MS } from '../../lib/protocol/timing';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, ownStore, routing, skip } from './kit';

const STORES = [
  ['no aggregate', () => undefined],
  ["a store of the user's own", () => ownStore().aggregate],
  ["Laneway's own store", () => ({ name: 'n' })],
] as const;

const credit = (_command, ctx) => ctx.send('Count', 'shop');
const { config } = routing({ Count: 'b', Relay: 'c' });

/** The shop's row expires, and its ids with it, so its credits are counted by its calls. */
async function start(...nodes) {
  const credits = jest.fn(Count);
  const shop = { endpoint: 'b', aggregate: { name: 'shop', ttlMs: HOUR_MS }, handlers: { Count: credits, Fill() {} } };
  const world = await defaultWorld([...nodes, shop], { config });
  const parked = () => world.inspect.parked().map(({ message, error }) => `${message.type} ${error?.split(':')[0]}`);
  async function operate(action, selection = {}) {
    const summary = await world.run(action(world.ports, OPERATOR, selection));
    await world.advance(10_000);
    return summary;
  }
  return { world, operate, outcome: () => [credits.mock.calls.length, ...parked()] };
}

/** A handler that throws while `isBroken`. */
function breakable(handler) {
  const control = {
    isBroken: true,
    handler: (command, ctx) => (control.isBroken ? JSON.parse('') : handler(command, ctx)),
  };
  return control;
}

/** Has the first node die as it makes this call, for a command that the leader then parks. */
async function parkAtDeath(world, operation, begin: () => unknown = () => enqueue(world, 'Pay', 'k')) {
  const stalled = world.hold({ process: world.nodes[0], operation });
  await begin();
  await world.until(() => stalled.calls.length);
  world.nodes[0].crash();
  await world.deploy({ name: 'faults', ...config, ...routing({ Count: 'b', Relay: 'c', Pay: 'c' }).config });
  await world.until(() => world.inspect.parked()[0]?.error?.startsWith('NoHandler'), 10 * MINUTE_MS);
}

describe('a command whose node died, and that is retried after its receiver has forgotten its sends,', () => {
  async function retriedLate(aggregate, operation, Pay = credit, daysBetweenRounds = [48]) {
    const source = { endpoint: 'a', aggregate, handlers: { Pay } };
    const story = await start(source);
    await parkAtDeath(story.world, operation);
    for (const days of daysBetweenRounds) await skip(story.world, days * DAY_MS);
    await story.world.startNode(source);
    await story.operate(retry);
    return story;
  }

  it.each(STORES.slice(0, 2))('has them parked as possible copies, to be discarded, with %s', async (_with, store) => {
    const { operate, outcome } = await retriedLate(store(), 'delete');
    expect(outcome()).toEqual([1, 'Count PossibleCopy']);
    await operate(discard);
    expect(outcome()).toEqual([1]);
  });

  it('has them applied by a second retry, also through a further aggregate, if they had never gone out', async () => {
    const { world, operate, outcome } = await retriedLate(undefined, 'send', (_command, ctx) => ctx.send('Relay', 'k'));
    await world.startNode({ endpoint: 'c', aggregate: { name: 'relay' }, handlers: { Relay: credit } });
    await world.untilIdle();
    expect(outcome()).toEqual([0, 'Relay PossibleCopy']);
    await operate(retry);
    expect(outcome()).toEqual([1]);
  });

  const largeCredit = (_command, ctx) => ctx.send('Count', 'shop', { padding: 'x'.repeat(9000) });

  it("still has its large outbox, although the routers cannot read the store of the user's own", async () => {
    const { operate, outcome } = await retriedLate(ownStore().aggregate, 'send', largeCredit, [2, 50, 50]);
    expect(outcome()).toEqual([0, 'Count PossibleCopy']);
    await operate(retry);
    expect(outcome()).toEqual([1]);
  });

  it('still has it if a hundred saves had failed before the one that went through', async () => {
    const { aggregate } = ownStore();
    let failures = 100;
    function save(key, commit) {
      if (failures-- > 0) throw new Error('the store is busy');
      aggregate.save(key, commit);
    }
    const source = { endpoint: 'a', aggregate: { ...aggregate, save }, handlers: { Pay: largeCredit } };
    const { world, operate, outcome } = await start({ ...source, retry: { attempts: 101, backoffMs: 0 } });
    await parkAtDeath(world, 'send');
    for (const days of [2, 50]) await skip(world, days * DAY_MS);
    const outboxes = world.table.scan('payload#').length;
    await world.startNode(source);
    await operate(retry);
    expect([outboxes, ...outcome()]).toEqual([101, 0, 'Count PossibleCopy']);
  });

  it('stays parked, and says so, if no router has run in time to keep that outbox', async () => {
    const { operate, outcome } = await retriedLate(ownStore().aggregate, 'send', largeCredit);
    expect(outcome()).toEqual([0, 'Pay OutboxExpired']);
    await operate(discard);
    expect(outcome()).toEqual([0]);
  });

  it('does not count twice if it was an earlier retry that sent them', async () => {
    const pay = breakable(credit);
    const source = { endpoint: 'a', handlers: { Pay: pay.handler } };
    const { world, operate, outcome } = await start(source);
    enqueue(world, 'Pay', 'k');
    await world.until(() => world.inspect.parked().length, MINUTE_MS);
    pay.isBroken = false;
    await parkAtDeath(world, 'deleteItem', () => world.run(retry(world.ports, OPERATOR, {})));
    await skip(world, 48 * DAY_MS);
    await world.startNode(source);
    await operate(retry);
    expect(outcome()).toEqual([1, 'Count PossibleCopy']);
  });
});

describe("a handler's second copy that meets handlers with no aggregate is not applied again", () => {
  const Relay = ({ body: { left } }, ctx) => ctx.send(left > 0 ? 'Relay' : 'Count', 'shop', { left: left - 1 });

  it('after four of them have each stalled for 12 days', async () => {
    let isStalling = false;
    const stalled = new Set();
    async function stall(command, ctx, process) {
      if (!isStalling || stalled.has(command.id)) return Relay(command, ctx);
      stalled.add(command.id);
      process.crash();
    }
    const relay = { endpoint: 'c', handlers: { Relay: stall } };
    const { world, outcome } = await start(relay);
    enqueue(world, 'Relay', 'k', { left: 3 }, 'x');
    await world.untilIdle();
    await skip(world, 6 * MINUTE_MS);
    isStalling = true;
    enqueue(world, 'Relay', 'k', { left: 3 }, 'x');
    for (const count of range(4, 1)) {
      await world.until(() => stalled.size === count, MINUTE_MS);
      await skip(world, 12 * DAY_MS);
      await world.startNode(relay);
    }
    await world.untilIdle();
    expect(outcome()).toEqual([1, 'Count PossibleCopy']);
  });

  it.each([
    ['at once', {}],
    ['with a delay, which rounds its lateness off', { afterMs: 1000 }],
  ])(
    'after one has thrown for it, and it has been parked for 48 days, if its cause was sent %s',
    async (_how, delay) => {
      const source = { endpoint: 'a', handlers: { Pay: (_command, ctx) => ctx.send('Relay', 'k', { left: 0 }) } };
      const relay = Object.assign(breakable(Relay), { isBroken: false });
      const { world, operate, outcome } = await start(source, { endpoint: 'c', handlers: { Relay: relay.handler } });
      world.hold({ process: world.nodes[0], operation: 'delete' });
      await world.send('Pay', 'k', {}, delay);
      await world.until(() => outcome()[0]);
      world.nodes[0].crash();
      await world.advance(1000);
      relay.isBroken = true;
      await skip(world, 6 * MINUTE_MS);
      await world.startNode(source);
      await world.until(() => world.inspect.parked().length, MINUTE_MS);
      await skip(world, 48 * DAY_MS);
      relay.isBroken = false;
      await operate(retry);
      expect(outcome()).toEqual([1, 'Count PossibleCopy']);
    },
  );
});

it("a sender's repeat that was unroutable does not count again once the archive of a store of the user's own has expired", async () => {
  const { aggregate, stored } = ownStore();
  const source = { endpoint: 'a', aggregate, handlers: { Pay: Count, Fill() {} } };
  const { world, operate, outcome } = await start(source);
  enqueue(world, 'Pay', 'k', {}, 'x');
  range(4500).forEach(() => enqueue(world, 'Fill', 'k'));
  await world.untilIdle();
  await world.deploy({ name: 'faults', ...config, routes: [{ type: 'Count', to: 'b' }] });
  await skip(world, 6 * MINUTE_MS);
  for (const id of ['x', 'new']) enqueue(world, 'Pay', 'k', {}, id);
  await world.until(() => world.inspect.parked().length === 2);
  await world.deploy({ name: 'faults', ...config });
  await world.nodes[0].stop();
  await skip(world, 48 * DAY_MS);
  await world.startNode(source);
  await operate(retry);
  expect([stored.get('k').state, outcome()]).toEqual([1, [0, 'Pay PossibleCopy', 'Pay undefined']]);
  expect(await operate(discard, { id: idOf(world.inspect.parked()[0]) })).toMatchObject({ mayHaveApplied: 1 });
  const answer = await world.withClient((client) => client.result('k', 'x'));
  expect(answer).toMatchObject({ status: 'discarded', mayHaveApplied: true });
  await operate(retry);
  expect([stored.get('k').state, outcome()]).toEqual([2, [0]]);
});

it.each([
  ['was forwarded', true],
  ['was parked too, and has been retried since', false],
])(
  "a parked repeat does not count again once the archive of a store of the user's own has expired, if its first copy %s",
  async (_what, forwards) => {
    const { aggregate, stored } = ownStore();
    const broken = new Set(forwards ? ['second'] : ['first', 'second']);
    const handlers = {
      Pay: (command, ctx) => Count(command, ctx) && forwards && ctx.forward('c'),
      Fill({ id }) {
        if (broken.has(id)) throw new NonRetryableError('Broken', 'it is broken');
      },
    };
    const source = { endpoint: 'a', aggregate, handlers };
    const { world, operate, outcome } = await start(source, { endpoint: 'c', handlers: { Pay() {} } });
    enqueue(world, 'Fill', 'k', {}, 'first');
    enqueue(world, 'Pay', 'k', {}, 'x');
    for (const id of [...range(4500).map(String), 'second']) enqueue(world, 'Fill', 'k', {}, id);
    await world.untilIdle(HOUR_MS);
    await skip(world, 6 * MINUTE_MS);
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.untilIdle();
    if (broken.delete('first')) await operate(retry);
    await world.untilIdle(HOUR_MS);
    await world.nodes[0].stop();
    await skip(world, 48 * DAY_MS);
    await world.startNode(source);
    broken.clear();
    await operate(retry);
    expect([stored.get('k').state, outcome()]).toEqual([1, [0, 'Pay PossibleCopy']]);
  },
  180_000,
);

it('a repeat that one aggregate forwards again is recognised by the next, also beyond its own window', async () => {
  const forwarder = { endpoint: 'a', aggregate: { name: 'n' }, handlers: { Pay: (_command, ctx) => ctx.forward('c') } };
  const { world } = await start(forwarder, {
    endpoint: 'c',
    aggregate: { name: 'm' },
    handlers: { Pay: Count, Relay() {} },
  });
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.untilIdle();
  range(300).forEach(() => enqueue(world, 'Relay', 'k'));
  await world.untilIdle();
  await skip(world, 2 * DAY_MS);
  enqueue(world, 'Pay', 'k', {}, 'x');
  await world.untilIdle();
  expect([world.inspect.state('m', 'k'), world.inspect.parked()]).toEqual([1, []]);
});

it.each(STORES.slice(1))(
  'the discard of a repeat says that its first copy was run and forwarded, with %s',
  async (_with, store) => {
    const handlers = { Pay: (_command, ctx) => ctx.forward('c'), Fill: breakable(Count).handler };
    const { world, operate } = await start(
      { endpoint: 'a', aggregate: store(), handlers },
      { endpoint: 'c', handlers: { Pay() {} } },
    );
    enqueue(world, 'Pay', 'k', {}, 'x');
    enqueue(world, 'Fill', 'k');
    await world.until(() => world.inspect.parked().length, MINUTE_MS);
    await skip(world, 6 * MINUTE_MS);
    expect(await world.request('Pay', 'k', {}, { id: 'x' })).toMatchObject({ status: 'parked' });
    expect(await operate(discard)).toMatchObject({ discarded: 2, mayHaveApplied: 1 });
    const answer = await world.withClient((client) => client.result('k', 'x'));
    expect(answer).toMatchObject({ status: 'discarded', mayHaveApplied: true });
  },
);

describe('a send that was discarded stays so', () => {
  it('when its outbox goes out again after 35 days', async () => {
    const relay = breakable(credit);
    const source = {
      endpoint: 'a',
      aggregate: ownStore().aggregate,
      handlers: { Pay: (_command, ctx) => ctx.send('Relay', 'k') },
    };
    const { world, operate, outcome } = await start(source, {
      endpoint: 'c',
      aggregate: { name: 'relay' },
      handlers: { Relay: relay.handler },
    });
    await parkAtDeath(world, 'delete');
    await world.until(() => world.inspect.parked().length === 2, MINUTE_MS);
    expect(await operate(discard, { type: 'Relay' })).toMatchObject({ discarded: 1, mayHaveApplied: 0 });
    relay.isBroken = false;
    await skip(world, 35 * DAY_MS);
    await world.startNode(source);
    await operate(retry);
    expect(outcome()).toEqual([0]);
  });

  it.each([
    ['late', 6 * MINUTE_MS],
    ['at once, in a pack that SQS cannot see into', 0],
  ])('when it had no route, and its copy comes %s', async (_when, afterMs) => {
    const Pay = (command, ctx) => range(60).forEach(() => credit(command, ctx));
    const source = { endpoint: 'a', aggregate: { name: 'n' }, handlers: { Pay } };
    const relay = { endpoint: 'c', handlers: { Relay: (_command, ctx) => ctx.send('Fill', 'shop') } };
    const { world, operate, outcome } = await start(source, relay);
    async function route(types) {
      const routes = Object.entries({ Pay: 'a', Fill: 'b', Relay: 'c', ...types }).map(([type, to]) => ({ type, to }));
      await world.deploy({ name: 'faults', ...config, routes });
      await world.advance(30_000);
    }
    await route({});
    world.hold({ process: world.nodes[0], operation: 'delete' });
    enqueue(world, 'Pay', 'k');
    await world.until(() => world.inspect.parked().length === 60);
    world.nodes[0].crash();
    await route({ Count: 'b' });
    // The shop's node gets to know the key before the discard.
    enqueue(world, 'Relay', 'k');
    await skip(world, afterMs);
    await world.advance(30_000);
    expect(await operate(discard)).toMatchObject({ discarded: 60 });
    await world.startNode(source);
    await world.untilIdle();
    expect(outcome()).toEqual([0]);
  });
});

describe('nothing is taken for a possible copy', () => {
  it.each(STORES)(
    'when commands that threw, or waited behind that, are retried after 60 days, with %s',
    async (_with, store) => {
      const pay = breakable(credit);
      const source = { endpoint: 'a', aggregate: store(), handlers: { Pay: pay.handler } };
      const relay = { endpoint: 'c', handlers: { Relay: (_command, ctx) => ctx.send('Pay', 'k') } };
      const { world, operate, outcome } = await start(source, relay);
      for (const type of ['Pay', 'Relay']) enqueue(world, type, 'k');
      // The key changes node between two attempts.
      await world.advance(2000);
      await world.startNode(source);
      await world.nodes[0].stop();
      await world.until(() => world.inspect.parked().length === 2, MINUTE_MS);
      await skip(world, 60 * DAY_MS);
      pay.isBroken = false;
      await operate(retry);
      expect(outcome()).toEqual([2]);
    },
  );

  it("when commands of a busy key in a store of the user's own are retried after its archive has expired", async () => {
    const pay = breakable(credit);
    const source = { endpoint: 'a', aggregate: ownStore().aggregate, handlers: { Pay: pay.handler, Fill() {} } };
    const { world, operate, outcome } = await start(source);
    for (const type of [...range(4500).fill('Fill'), 'Pay', 'Pay']) enqueue(world, type, 'k');
    await world.until(() => world.inspect.parked().length === 2, 5 * MINUTE_MS);
    await world.advance(1000);
    await world.nodes[0].stop();
    await skip(world, 60 * DAY_MS);
    pay.isBroken = false;
    await world.startNode(source);
    await operate(retry);
    expect(outcome()).toEqual([2]);
  });

  it('when an unroutable command is retried after 60 days', async () => {
    const { world, operate, outcome } = await start({ endpoint: 'a', handlers: { Pay: credit } });
    await world.deploy({ name: 'faults', ...config, routes: [{ type: 'Count', to: 'b' }] });
    await world.advance(20_000);
    enqueue(world, 'Pay', 'k');
    await world.until(() => world.inspect.parked().length);
    await world.deploy({ name: 'faults', ...config });
    await skip(world, 60 * DAY_MS);
    await operate(retry);
    expect(outcome()).toEqual([1]);
  });
});
