// A commit, or a backlog that was hidden, comes after an operator or another node has dealt with its command.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { correctBody } from '../../lib/admin/correct';
import { retry } from '../../lib/admin/retry';
import { setState } from '../../lib/admin/state';
import { Unavailable } from '../../lib/node/errors';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, ownStore, skip } from './kit';
import { callsOf, configOf, counter, credit, isDelete, start } from './small-contexts';

const shop = counter('b', 'shop');
const credited = (world) => world.inspect.state('shop', 'k') ?? 0;
const errors = (world) => world.inspect.parked().map(({ error }) => error?.split(':')[0]);
const Pay = (command, ctx) => (Count(command, ctx), credit(command, ctx));
const Fail = () => JSON.parse('');
const commitOf = (process) => ({ process, operation: 'put', target: PARTITIONS.state });

async function operate(world, action) {
  const summary = await world.run(action(world.ports, OPERATOR, {}));
  await world.advance(1000);
  await world.untilIdle();
  return summary;
}

describe('a dead node has left a command hidden while its generation retires', () => {
  // With four lanes, this key leaves the first.
  const KEY = 'k0';
  const withLanes = (lanes) =>
    configOf('ab', { Count: 'b', '*': 'a' }, { endpoints: { a: { lanes }, b: { lanes: 1 } } });

  /** As in overtaken.test.ts: the node has put `First` back, and dies with the routers. `behind` commands are queued after it. */
  async function hide(node, { behind = 0, beforeCrash = () => {} }) {
    const world = await start([node, shop], withLanes(1));
    const lane = world.queue(world.deployment.laneUrls.a[0]);
    let handle;
    world.network.observers.add(({ operation, target }, messages) => {
      if (operation === 'receive' && target === lane.url) handle ??= messages[0]?.handle;
    });
    enqueue(world, 'First', KEY, { n: 0 });
    await world.advance(1000);
    for (const n of range(behind, 1)) {
      enqueue(world, 'Next', KEY, { n });
      await world.advance(200);
    }
    expect([lane.depth, lane.setVisibility([{ handle, seconds: 900 }])]).toEqual([1 + behind, [undefined]]);
    beforeCrash();
    for (const process of [world.nodes[0], ...world.routers]) process.crash();
    await world.advance(2500);
    world.startRouter(1);
    await world.startNode({ endpoint: 'a', ...node });
    async function changeLanes(lanes, meanwhile = () => {}) {
      await world.deploy(withLanes(lanes));
      await world.until(() => world.inspect.table.generations.length === 2);
      meanwhile();
      await world.until(() => world.inspect.table.generations.length === 1, 5 * MINUTE_MS);
      await world.advance(3000);
      expect(world.inspect.laneOf('a', KEY).index > 0).toBe(lanes > 1);
    }
    async function show() {
      expect(lane.setVisibility([{ handle, seconds: 0 }])).toEqual([undefined]);
      await world.untilIdle();
    }
    return { world, changeLanes, show };
  }

  it.each([
    [9, [4], 'during'],
    [14, [4], 'after'],
    [14, [4], 'during'],
    [14, [4, 1], 'during'],
  ])(
    'the %i behind it are applied or parked, if lanes go to %j and one more comes %s that',
    async (behind, laneCounts, when) => {
      let isDown = true;
      const Next = ({ body }, ctx) => void (ctx.state = [...(ctx.state ?? []), body.n]);
      function First(command, ctx) {
        if (isDown) throw new Unavailable('the bank is down');
        Next(command, ctx);
      }
      const node = { aggregate: { name: 'n' }, handlers: { First, Next } };
      const { world, changeLanes, show } = await hide(node, { behind, beforeCrash: () => (isDown = false) });
      // During the change it waits at the fence, which has its node store a checkpoint.
      const overtake = () => enqueue(world, 'Next', KEY, { n: 99 });
      await changeLanes(laneCounts[0], when === 'during' ? overtake : undefined);
      if (when === 'after') overtake();
      await world.advance(1000);
      expect(world.inspect.state('n', KEY)).toEqual([99]);
      for (const lanes of laneCounts.slice(1)) await changeLanes(lanes);
      await show();
      await operate(world, retry);
      const applied = world.inspect.state('n', KEY).toSorted((one, other) => one - other);
      expect({ applied, parked: errors(world) }).toEqual({ applied: [...range(behind + 1), 99], parked: [] });
    },
  );

  it.each(['before', 'after'])(
    "its send goes with its save to the user's store, which lands %s the stray is discarded",
    async (when) => {
      const { stored, aggregate } = ownStore();
      let land;
      function save(key, commit) {
        if (land) return aggregate.save(key, commit);
        land = () => Promise.resolve().then(() => aggregate.save(key, commit));
        return new Promise(() => {});
      }
      const node = { aggregate: { ...aggregate, name: 'n', save }, handlers: { First: Pay } };
      const { world, changeLanes, show } = await hide(node, {});
      await changeLanes(4);
      await show();
      expect(errors(world)).toEqual(['Stray']);
      if (when === 'before') await land();
      expect(await operate(world, discard)).toMatchObject({ discarded: 1, awaitingNode: 1 });
      expect(errors(world)).toEqual([]);
      if (when === 'after') await land().catch(() => {});
      await world.advance(2 * MINUTE_MS);
      // It may take effect or not, but not by half.
      expect({ credited: credited(world) }).toEqual({ credited: stored.get(KEY)?.state ?? 0 });
    },
  );
});

it.each(['lives', 'dies'])(
  'a retry that overtakes a slow discard has its send applied, if its node %s after the commit',
  async (fate) => {
    let isBroken = true;
    const node = { aggregate: { name: 'n' }, handlers: { Pay: (c, ctx) => (isBroken ? Fail() : Pay(c, ctx)) } };
    const world = await start([node, node, shop], configOf('ab', { Count: 'b', Pay: 'a' }));
    enqueue(world, 'Pay', 'k');
    await world.until(() => errors(world).length);
    await world.untilIdle();
    isBroken = false;
    // The discard has claimed the record, and the write of its mark is slow.
    const operator = world.spawn('operator');
    const mark = world.hold({ process: operator, operation: 'put', target: PARTITIONS.note });
    const discarding = discard(operator.ports, OPERATOR, {});
    await world.until(() => mark.calls.length);
    const [owner, heldAt] = [world.ownerOf('a', 'k'), world.now];
    void retry(world.ports, OPERATOR, {});
    await world.untilCall(commitOf(owner));
    if (fate === 'dies') owner.crash();
    expect(world.now - heldAt).toBeLessThan(1000);
    mark.release();
    expect(await world.run(discarding)).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
    await world.advance(3 * MINUTE_MS);
    const outcome = { paid: world.inspect.state('n', 'k'), credited: credited(world), parked: errors(world) };
    expect(outcome).toEqual({ paid: 1, credited: 1, parked: [] });
  },
);

describe("a send's first copy is unroutable, and is discarded once a node has died with the second", () => {
  const payer = { endpoint: 'c', aggregate: { name: 'n' }, handlers: { Pay } };
  const sender = { endpoint: 'a', handlers: { Order: (_command, ctx) => ctx.send('Pay', 'k') } };
  const config = (names, types = {}) => configOf(names, { Order: 'a', Count: 'b', ...types });
  const paid = (world) => world.inspect.state('n', 'k') ?? 0;

  /** The sender's node dies before it acknowledges, and its successor is about to send again, six minutes later. */
  async function beforeSecondCopy() {
    const world = await start([sender, shop, payer], config('abc'));
    world.intercept({ process: world.nodes[0], where: isDelete }, { fails: 'refused' });
    enqueue(world, 'Order', 'k');
    await world.until(() => errors(world).length);
    world.nodes[0].crash();
    await world.deploy(config('abc', { Pay: 'c' }));
    await world.advance(15_000);
    await skip(world, 6 * MINUTE_MS);
    expect(errors(world)).toEqual(['Unroutable']);
    void world.launchNode(sender);
    return { world, doomed: world.nodes[2] };
  }

  it.each(['a node', "the leader's drainer"])('what that has committed is sent, if %s gets it next', async (who) => {
    const { world, doomed } = await beforeSecondCopy();
    await world.untilCall(commitOf(doomed));
    doomed.crash();
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
    if (who === 'a node') await world.startNode(payer);
    else await world.deploy(config('ab'));
    await world.untilIdle(5 * MINUTE_MS);
    await world.advance(MINUTE_MS);
    // The drainer reads no state, so it lists the command again, and that discard makes the send.
    await world.run(discard(world.ports, OPERATOR, {}));
    await world.advance(10_000);
    const outcome = { paid: paid(world), credited: credited(world), parked: errors(world) };
    expect(outcome).toEqual({ paid: 1, credited: 1, parked: [] });
  });

  it('its send goes with a commit that lands after the next node has dropped it', async () => {
    const { world, doomed } = await beforeSecondCopy();
    const commit = world.hold(commitOf(doomed));
    await world.until(() => commit.calls.length);
    doomed.crash();
    const crashedAt = world.now;
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1 });
    await world.startNode(payer);
    await world.untilIdle();
    expect(world.now - crashedAt).toBeLessThan(15_000);
    commit.release();
    await world.advance(2 * MINUTE_MS);
    expect({ credited: credited(world), parked: errors(world) }).toEqual({ credited: paid(world), parked: [] });
  });
});

it.each(['c', 'd'])(
  'an aggregate counts both passes of a command that comes back to it by design, after a retry at %s',
  async (retriedAt) => {
    let isBroken = true;
    // The aggregate has the command checked, and passes it on when it comes back.
    function Order(command, ctx) {
      Pay(command, ctx);
      ctx.forward(ctx.state === 1 ? 'c' : 'e');
    }
    const checker = (endpoint) => ({
      endpoint,
      handlers: { Order: (_c, ctx) => (isBroken ? Fail() : ctx.forward('a')) },
    });
    const nodes = [{ aggregate: { name: 'n' }, handlers: { Order } }, shop, checker('c'), checker('d')];
    const world = await start([...nodes, counter('e', 'last', 'Order')], configOf('abcde', { Order: 'a', Count: 'b' }));
    enqueue(world, 'Order', 'k');
    await world.until(() => errors(world).length);
    await world.untilIdle();
    isBroken = false;
    if (retriedAt === 'd') await world.run(changeRedirects(world.ports, () => [{ from: 'c', to: 'd' }]));
    await operate(world, retry);
    // Nothing tells this from another gateway that leads back to the aggregate, so the operator says that it is a further step.
    if (retriedAt === 'd') {
      expect([world.inspect.state('n', 'k'), ...world.inspect.parked().map(({ error }) => error)]).toEqual([
        1,
        expect.stringMatching(/^BroughtBack/),
      ]);
      await operate(world, retry);
    }
    expect(callsOf(world, 'Order').slice(-3)).toEqual([retriedAt, 'a', 'e']);
    const { inspect } = world;
    const outcome = { passes: inspect.state('n', 'k'), credited: credited(world), last: inspect.state('last', 'k') };
    expect(outcome).toEqual({ passes: 2, credited: 2, last: 1 });
  },
);

describe('a pack of commands that each send, delay and schedule', () => {
  const COUNT = 40;
  function Work(command, ctx) {
    if (command.body.isBad) Fail();
    Pay(command, ctx);
    ctx.send('Count', 'delayed', {}, { afterMs: 500 });
    ctx.schedule(`t${command.body.n}`, 'Tick', {}, { afterMs: 500 });
  }
  const handlers = { Work, Tick: (_command, ctx) => ctx.send('Count', 'ticked') };
  const config = (lanes) =>
    configOf('', { Count: 'b', '*': 'a' }, { endpoints: { a: { lanes }, b: { lanes: 1 }, c: { lanes: 1 } } });
  const counts = (world) => ['k', 'delayed', 'ticked'].map((key) => world.inspect.state('shop', key));
  const sendAll = (world, bad = -1) =>
    world.withClient((client) =>
      Promise.all(range(COUNT).map((n) => client.send('Work', 'k0', { n, isBad: n === bad }, { id: `id-${n}` }))),
    );
  const stores = { 'built-in': () => ({ name: 'n' }), own: () => ({ ...ownStore().aggregate, name: 'n' }) };
  const changes = {
    'lanes change': (world) => world.deploy(config(4)),
    'its types move': (world) => world.ask({ kind: 'move', types: ['Work', 'Tick'], to: 'c' }),
  };
  const cases = Object.keys(stores).flatMap((store) => Object.keys(changes).map((change) => [store, change]));

  it.each(cases)(
    'counts once in the %s store, if its node and leader die, %s, and it is repeated',
    async (store, change) => {
      const node = { aggregate: stores[store](), handlers };
      const world = await start([node, node, { ...node, endpoint: 'c' }, shop], config(1));
      const [owner, leader] = [world.ownerOf('a', 'k0'), world.leader()];
      world.intercept(
        { process: leader, where: isDelete, target: world.deployment.entryQueueUrl },
        { fails: 'refused' },
      );
      const sends = world.hold({ process: owner, operation: 'send', target: world.deployment.entryQueueUrl });
      await sendAll(world);
      await world.until(() => sends.calls.length);
      for (const process of [owner, leader]) process.crash();
      await changes[change](world);
      await world.advance(40_000);
      await skip(world, 6 * MINUTE_MS);
      sends.release();
      await sendAll(world);
      await world.advance(30_000);
      expect([counts(world), errors(world)]).toEqual([[COUNT, COUNT, COUNT], []]);
    },
  );

  it('counts once if one is corrected, its retry commits as its node dies, and the state is then set', async () => {
    const node = { aggregate: { name: 'n' }, handlers };
    const world = await start([node, node, shop], config(1));
    await sendAll(world, 20);
    await world.until(() => errors(world).length);
    await world.advance(10_000);
    await world.run(correctBody(world.ports, OPERATOR, { status: 'failed' }, '{"n":20}'));
    const owner = world.ownerOf('a', 'k0');
    void retry(world.ports, OPERATOR, {});
    await world.untilCall(commitOf(owner));
    owner.crash();
    await world.run(setState(world.ports, OPERATOR, 'n', { key: 'k0', state: '100' }));
    await world.advance(40_000);
    expect([counts(world), errors(world)]).toEqual([[COUNT, COUNT, COUNT], []]);
  });

  it('is not applied again after an erasure, by a frozen leader or by its sender', async () => {
    const world = await start([{ aggregate: { name: 'n' }, handlers }, shop], config(1));
    const leader = world.leader();
    const late = world.hold({ process: leader, operation: 'send', target: world.deployment.laneUrls.a[0] });
    await sendAll(world);
    await world.until(() => late.calls.length);
    leader.freeze();
    await world.advance(30_000);
    await world.run(eraseKeys(world.ports, OPERATOR, ['k0']));
    await skip(world, 6 * MINUTE_MS);
    late.release();
    await sendAll(world);
    await world.advance(20_000);
    expect([world.inspect.state('n', 'k0'), counts(world)]).toEqual([undefined, [COUNT, COUNT, COUNT]]);
  });
});
