// A signal, a commit or a forward comes after what was meant to follow it.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { retry } from '../../lib/admin/retry';
import { setState } from '../../lib/admin/state';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, ownStore, skip } from './kit';
import { callsOf, configOf, counter, credit, isDelete, start } from './small-contexts';

describe('an unroutable command that is retried before its route is deployed, and again after', () => {
  const node = { aggregate: { name: 'n' }, handlers: { Pay: Count, Other() {} } };
  const config = (types, more?) => configOf('a', { Other: 'a', ...types }, more);
  const record = (world) => world.inspect.parked()[0];
  const retryAll = async (world) => {
    expect(await world.run(retry(world.ports, OPERATOR, {}))).toMatchObject({ failed: 1 });
    await world.until(() => record(world).status === 'retrying');
  };
  const outcome = (world) => ({ applied: world.inspect.state('n', 'k') ?? 0, parked: world.inspect.parked().length });

  it.each([
    ['alone', false],
    ['with a later command of its key', true],
  ])('is applied, if a parallel forwarder dies with the first retry in its batch (%s)', async (_name, hasLater) => {
    const parallel = { forwarding: 'parallel' };
    const world = await start([node], config({}, parallel));
    const first = world.startForwarder('first');
    enqueue(world, 'Pay', 'k');
    await world.until(() => record(world));
    await world.untilIdle();
    // The retry's signal and the next command come in one batch.
    first.crash();
    await world.advance(21_000);
    const { round } = record(world);
    const receives = world.hold({ operation: 'receive', target: world.deployment.entryQueueUrl });
    await retryAll(world);
    await world.advance(100);
    if (hasLater) enqueue(world, 'Other', 'k');
    const dying = world.startForwarder('dying');
    // Lambda's poller deletes for the function, and deletes nothing of a batch in which that has died.
    const deletes = world.hold({ where: (call) => isDelete(call) && call.process.name === 'dying-poller' });
    receives.release();
    await world.until(() => deletes.calls.length);
    dying.crash();
    await world.advance(1000);
    expect([record(world).round, callsOf(world, 'Other').length]).toEqual([round + 1, Number(hasLater)]);

    world.startForwarder('next');
    await world.deploy(config({ Pay: 'a' }, parallel));
    await world.advance(5000);
    await retryAll(world);
    await world.untilIdle();
    expect(outcome(world)).toEqual({ applied: 1, parked: 0 });
  });

  it.each([
    ['it dies', false],
    ['it thaws', true],
  ])('is applied, if a leader freezes with the first retry in hand (%s)', async (_name, thaws) => {
    const world = await start([node], config({}));
    enqueue(world, 'Pay', 'k');
    await world.until(() => record(world));
    await world.untilIdle();
    const { round } = record(world);
    const frozen = world.leader();
    await retryAll(world);
    await world.untilCall({ process: frozen, operation: 'get', target: PARTITIONS.parked });
    frozen.freeze();
    await world.until(() => record(world).round > round);
    await world.deploy(config({ Pay: 'a' }));
    enqueue(world, 'Other', 'k');
    await world.advance(30_000);
    // The second retry's signal is a second on its way.
    const signal = world.hold({ operation: 'send', target: world.deployment.entryQueueUrl });
    await retryAll(world);
    if (thaws) frozen.thaw();
    else frozen.crash();
    await world.advance(1000);
    signal.release();
    await world.untilIdle();
    expect([callsOf(world, 'Other').length, outcome(world)]).toEqual([1, { applied: 1, parked: 0 }]);
  });
});

it.each([
  ['much later', 10 * MINUTE_MS],
  ['two seconds later', 32_000],
])('a tick whose commit lands late has its send applied (its state was to expire: %s)', async (_name, ttlMs) => {
  const handlers = {
    Start(_command, ctx) {
      ctx.state = 0;
      ctx.schedule('t', 'Tick', {}, { afterMs: 30_000 });
    },
    Tick: (command, ctx) => (Count(command, ctx), credit(command, ctx)),
  };
  const node = { aggregate: { name: 'n', ttlMs }, handlers };
  const world = await start([node, node, counter('b', 'shop')], configOf('ab', { Count: 'b', '*': 'a' }));
  await world.request('Start', 'k');
  const owner = world.ownerOf('a', 'k');
  const commit = world.hold({ process: owner, operation: 'put', target: PARTITIONS.state });
  await world.until(() => commit.calls.length);
  owner.crash();
  await world.untilIdle();
  commit.release();
  await world.advance(20_000);
  expect(world.inspect.parked()).toEqual([]);
  // The tick may take effect or not, but not by half.
  expect(world.inspect.state('shop', 'k') ?? 0).toBe(world.inspect.state('n', 'k') ?? 0);
});

describe.each([
  ['sent straight to it', 'b'],
  ['forwarded to it', 'a'],
])('a forward that an aggregate has committed is applied after a discard of its command (%s)', (_name, entry) => {
  const gateway = { endpoint: 'a', handlers: { Pay: (_command, ctx) => ctx.forward('b') } };
  const Pay = (command, ctx) => (Count(command, ctx), ctx.forward('c'));
  async function commitAndDie(aggregate, stateOf) {
    const payer = { endpoint: 'b', aggregate, handlers: { Pay } };
    const world = await start([payer, gateway, counter('c', 'shop', 'Pay')], configOf('abc', { Pay: entry }));
    world.intercept({ process: world.nodes[0], operation: 'send' }, { fails: 'refused' });
    await world.send('Pay', 'k');
    await world.until(() => stateOf(world));
    world.nodes[0].crash();
    return { world, payer };
  }
  async function discardOnceParked(world, beforehand) {
    await world.until(() => world.inspect.parked().length, 10 * MINUTE_MS);
    await world.untilIdle();
    expect(world.inspect.state('shop', 'k')).toBeUndefined();
    // The operator comes ten minutes later.
    await skip(world, 10 * MINUTE_MS);
    await beforehand();
    await world.advance(3000);
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
    await world.advance(30_000);
  }

  it("with a store of the user's own that was down", async () => {
    const { stored, aggregate } = ownStore();
    let isDown = false;
    const load = (key) => (isDown ? JSON.parse('') : aggregate.load(key));
    const { world, payer } = await commitAndDie({ ...aggregate, name: 'n', load }, () => stored.has('k'));
    isDown = true;
    await world.startNode(payer);
    await discardOnceParked(world, () => (isDown = false));
    expect([stored.get('k').state, world.inspect.state('shop', 'k'), world.inspect.parked()]).toEqual([1, 1, []]);
  });

  it.each([false, true])(
    'with the built-in store, parked by the leader (the next endpoint is paused: %s)',
    async (pauses) => {
      const { world } = await commitAndDie({ name: 'n' }, ({ inspect }) => inspect.state('n', 'k'));
      await world.deploy(configOf('ac', { Pay: 'a' }));
      await discardOnceParked(world, () => pauses && world.ask({ kind: 'pause', endpoint: 'c' }));
      if (pauses) await world.ask({ kind: 'resume', endpoint: 'c' });
      await world.untilIdle();
      const { inspect } = world;
      expect([inspect.state('n', 'k'), inspect.state('shop', 'k'), inspect.parked()]).toEqual([1, 1, []]);
    },
  );
});

describe('a command that sends, publishes, forwards, delays and schedules', () => {
  const handlers = {
    Pay(command, ctx) {
      Count(command, ctx);
      ctx.send('Count', 'sent');
      ctx.send('Count', 'delayed', {}, { afterMs: 300 });
      ctx.publish('Paid', {}, { key: 'published' });
      ctx.schedule('t', 'Tick', {}, { afterMs: 300 });
      ctx.forward('b');
    },
    Tick: (_command, ctx) => ctx.send('Count', 'ticked'),
  };
  const payer = { aggregate: { name: 'n' }, handlers };
  const shop = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Count, Paid: Count, Pay: Count } };
  const config = configOf('ab', { Pay: 'a', Tick: 'a', Count: 'b' }, { subscriptions: { Paid: ['b'] } });
  const counts = (world) =>
    ['k', 'sent', 'delayed', 'published', 'ticked'].map((key) => world.inspect.state('shop', key));
  const isWork = ({ operation, target, service }) =>
    service === 'SQS'
      ? operation !== 'receive' && target.endsWith('.fifo')
      : target.endsWith('.fifo') || (operation !== 'query' && /^(state|timer|due|payload)/.test(target));
  const cases = [...range(7).map((at) => ['node', at]), ...range(10).map((at) => ['leader', 2 * at])];

  it.each(cases)('has each applied once if its %s freezes at call %i, which lands after a repeat', async (who, at) => {
    const world = await start([payer, payer, shop], config);
    const process = who === 'node' ? world.ownerOf('a', 'k') : world.leader();
    let seen = 0;
    const late = world.hold({ process, where: (call) => isWork(call) && seen++ === at });
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.until(() => late.calls.length, 5000);
    process.freeze();
    await world.advance(20_000);
    await skip(world, 6 * MINUTE_MS);
    enqueue(world, 'Pay', 'k', {}, 'x');
    late.release();
    await world.advance(30_000);
    expect([world.inspect.state('n', 'k'), counts(world), world.inspect.parked()]).toEqual([1, [1, 1, 1, 1, 1], []]);
  });

  async function committedByDeadNode() {
    const world = await start([payer, shop], config);
    enqueue(world, 'Pay', 'k', {}, 'x');
    (await world.untilCall({ operation: 'put', target: PARTITIONS.state })).process.crash();
    return world;
  }

  it('has each applied once if its state is set between the commit and the sends', async () => {
    const world = await committedByDeadNode();
    await world.run(setState(world.ports, OPERATOR, 'n', { key: 'k', state: '7' }));
    await world.startNode({ ...payer, endpoint: 'a' });
    await world.advance(30_000);
    expect([world.inspect.state('n', 'k'), counts(world)]).toEqual([7, [1, 1, 1, 1, 1]]);
  });

  it('has the others applied once if one receiver is erased between the commit and the sends', async () => {
    const world = await committedByDeadNode();
    await world.run(eraseKeys(world.ports, OPERATOR, ['sent']));
    await world.startNode({ ...payer, endpoint: 'a' });
    await world.advance(30_000);
    expect(counts(world)).toEqual([1, undefined, 1, 1, 1]);
  });
});
