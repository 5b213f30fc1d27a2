// Two faults meet at one command: it is hidden or late, and a store, a node or an operator gets in its way.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { putRedirect } from '../../lib/admin/redirects';
import { correctBody } from '../../lib/admin/correct';
import { retry } from '../../lib/admin/retry';
import { importStates } from '../../lib/admin/state-import';
import { Unavailable } from '../../lib/node/errors';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { Conflict } from '../../lib/state/aggregate';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, HOUR_MS, MINUTE_MS, ownStore, skip } from './kit';
import { callsOf, configOf, counter, credit, isDelete, start } from './small-contexts';

const Fail = () => JSON.parse('');
const Pay = (command, ctx) => (Count(command, ctx), credit(command, ctx));
const shop = counter('b', 'shop');
const withShop = configOf('ab', { Count: 'b', '*': 'a' });
const credited = (world) => world.inspect.state('shop', 'k') ?? 0;
const errors = (world) => world.inspect.parked().map(({ error }) => error?.split(':')[0]);
async function operate(world, action) {
  const summary = await world.run(action(world.ports, OPERATOR, {}));
  await world.advance(20_000);
  return summary;
}

describe('a command that a dead node has left hidden while its generation retires', () => {
  // With four lanes, this key leaves the first.
  const KEY = 'k0';
  const withLanes = (lanes) => ({ ...withShop, endpoints: { a: { lanes }, b: { lanes: 1 } } });
  const note = ({ type }, ctx) => void (ctx.state = [...(ctx.state ?? []), type]);

  /** As in overtaken.test.ts: the node has put the command back, and dies with the routers. `show` ends the time that it is hidden. */
  async function hiddenByDeadNode(aggregate, { commits = false } = {}) {
    let isDown = !commits;
    async function First(command, ctx, process) {
      if (isDown) throw new Unavailable('the bank is down');
      await process.sleep(1000);
      note(command, ctx);
      credit(command, ctx);
    }
    const node = { endpoint: 'a', aggregate, handlers: { First, Second: note } };
    const world = await start([node, shop], withLanes(1));
    const commit = world.hold({ process: world.nodes[0], operation: 'put', target: PARTITIONS.state });
    const lane = world.queue(world.deployment.laneUrls.a[0]);
    let handle;
    world.network.observers.add(({ operation, target }, messages) => {
      if (operation === 'receive' && target === lane.url) handle ??= messages[0]?.handle;
    });
    enqueue(world, 'First', KEY);
    await world.advance(2000);
    expect([commit.calls.length, lane.setVisibility([{ handle, seconds: 900 }])]).toEqual([+commits, [undefined]]);
    for (const process of [world.nodes[0], ...world.routers]) process.crash();
    isDown = false;
    await world.advance(2500);
    world.startRouter(1);
    await world.startNode(node);
    await world.startNode(node);
    async function changeLanes(lanes, meanwhile = () => {}) {
      await world.deploy(withLanes(lanes));
      await world.until(() => world.inspect.table.generations.length === 2);
      meanwhile();
      await world.until(() => world.inspect.table.generations.length === 1, 5 * MINUTE_MS);
      expect(world.inspect.laneOf('a', KEY).index > 0).toBe(lanes > 1);
    }
    const show = () => expect(lane.setVisibility([{ handle, seconds: 0 }])).toEqual([undefined]);
    return { world, changeLanes, show, commit };
  }

  it.each([
    ['three seconds after', 3000],
    ['just as', 0],
  ])('is applied or parked if it shows %s the leader retires that', async (_when, afterMs) => {
    const { world, changeLanes, show } = await hiddenByDeadNode({ name: 'n' });
    await changeLanes(4, () => enqueue(world, 'Second', KEY));
    await world.advance(afterMs);
    show();
    await world.untilIdle();
    await operate(world, retry);
    const state = world.inspect.state('n', KEY).toSorted();
    expect([state, credited(world), errors(world)]).toEqual([['First', 'Second'], 1, []]);
  });

  it.each([0, 1])(
    "is applied or parked if its key is back in that lane, and %i load of the user's store fails",
    async (failures) => {
      const { stored, aggregate } = ownStore();
      let failing = 0;
      const load = (key) => (failing > 0 ? (failing--, Fail()) : aggregate.load(key));
      const { world, changeLanes, show } = await hiddenByDeadNode({ ...aggregate, name: 'n', load });
      await changeLanes(4);
      await world.advance(3000);
      enqueue(world, 'Second', KEY);
      await world.until(() => stored.has(KEY));
      await changeLanes(1);
      await world.advance(10_000);
      failing = failures;
      show();
      await world.untilIdle();
      expect(failing).toBe(0);
      await operate(world, retry);
      expect([stored.get(KEY).state.toSorted(), credited(world), errors(world)]).toEqual([['First', 'Second'], 1, []]);
    },
  );

  it.each([
    ['retry', retry],
    ['discard', discard],
  ])('has its send applied after a %s, if its commit lands once it is parked as a stray', async (_name, action) => {
    const { world, changeLanes, show, commit } = await hiddenByDeadNode({ name: 'n' }, { commits: true });
    await changeLanes(4);
    await world.advance(3000);
    show();
    await world.untilIdle();
    expect(errors(world)).toEqual(['Stray']);
    commit.release();
    await world.advance(1000);
    expect(world.inspect.state('n', KEY)).toEqual(['First']);
    await operate(world, action);
    expect([world.inspect.state('n', KEY), credited(world), errors(world)]).toEqual([['First'], 1, []]);
  });
});

it.each([
  ['survives', false],
  ['dies', true],
])('an unroutable command that is corrected during its retry is applied (the forwarder %s)', async (_name, dies) => {
  const node = { aggregate: { name: 'n' }, handlers: { Pay: Count, Other() {} } };
  const config = (types) => configOf('a', { Other: 'a', ...types }, { forwarding: 'parallel' });
  const world = await start([node], config({}));
  const first = world.startForwarder('first');
  enqueue(world, 'Pay', 'k');
  await world.until(() => world.inspect.parked().length);
  await world.untilIdle();
  first.crash();
  await world.deploy(config({ Pay: 'a' }));
  await world.advance(21_000);

  // The correction comes between the redrive function's read of the record and its write.
  const write = world.hold({ where: ({ process, operation }) => process.name === 'redrive' && operation === 'put' });
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.until(() => write.calls.length);
  await world.run(correctBody(world.ports, OPERATOR, {}, '{"amount":125}'));
  write.release();
  await world.advance(200);
  enqueue(world, 'Other', 'k');
  expect([world.inspect.parked()[0].status, world.queue(world.deployment.entryQueueUrl).depth]).toEqual(['failed', 1]);

  // No signal has gone out, which would share the next command's batch. Lambda deletes nothing of that if the function dies.
  const deletes = world.hold({ where: (call) => isDelete(call) && call.process.name === 'second-poller' });
  const second = world.startForwarder('second');
  await world.until(() => deletes.calls.length);
  if (dies) second.crash();
  else deletes.release();
  await world.advance(1000);
  expect(callsOf(world, 'Other')).toEqual(['a']);
  world.startForwarder('third');
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.advance(MINUTE_MS);
  expect([world.inspect.state('n', 'k') ?? 0, errors(world)]).toEqual([1, []]);
});

it.each(['n', 'm'])(
  'a command whose node dies as it parks it changes state once, after a redirect to the aggregate %s',
  async (name) => {
    const broken = { aggregate: { name: 'n' }, handlers: { Pay: Fail } };
    const heir = { endpoint: 'c', aggregate: { name }, handlers: { Pay } };
    const world = await start([broken, shop, heir], configOf('abc', { Count: 'b', '*': 'a' }));
    enqueue(world, 'Pay', 'k');
    (await world.untilCall({ operation: 'put', target: PARTITIONS.parked })).process.crash();
    await world.advance(10_000);
    await world.run(putRedirect(world.ports, OPERATOR, { from: 'a', to: 'c' }));
    await operate(world, retry);
    expect([world.inspect.state(name, 'k'), errors(world)]).toEqual([1, []]);
    await world.startNode({ ...broken, endpoint: 'a', handlers: { Pay } });
    await world.untilIdle();
    const applied = [...new Set(['n', name])].reduce((sum, one) => sum + (world.inspect.state(one, 'k') ?? 0), 0);
    expect([applied, credited(world)]).toEqual([1, 1]);
  },
);

describe("what a command has committed to the user's store is sent after its discard", () => {
  it.each([
    ['an error', () => new Error('the reply is lost')],
    ['a conflict', () => new Conflict()],
  ])('if the save has gone through and ended in %s, and the store is then down', async (_name, errorOf) => {
    const { stored, aggregate } = ownStore();
    let isDown = false;
    const load = (key) => (isDown ? Fail() : aggregate.load(key));
    // A database's client that repeats a write whose reply is lost finds the version changed, by its own first try.
    function save(key, commit) {
      aggregate.save(key, commit);
      if (commit.version > 1) return;
      isDown = true;
      throw errorOf();
    }
    const world = await start([{ aggregate: { name: 'n', load, save }, handlers: { Pay } }, shop], withShop);
    enqueue(world, 'Pay', 'k');
    await world.until(() => world.inspect.parked().length);
    await world.untilIdle();
    isDown = false;
    const { mayHaveApplied } = await operate(world, discard);
    expect([stored.get('k').state, credited(world), mayHaveApplied, errors(world)]).toEqual([1, 1, 1, []]);
  });

  it.each([0, 1])("if a dead node's write parks it after the next node's commit, and %i load fails", async (count) => {
    const { stored, aggregate } = ownStore();
    let failing = 0;
    const load = (key) => (failing > 0 ? (failing--, Fail()) : aggregate.load(key));
    const payer = { endpoint: 'a', aggregate: { ...aggregate, name: 'n', load }, handlers: { Pay } };
    const world = await start([{ ...payer, handlers: { Pay: Fail } }, shop], withShop);
    const parking = world.hold({ process: world.nodes[0], operation: 'put', target: PARTITIONS.parked });
    enqueue(world, 'Pay', 'k');
    await world.until(() => parking.calls.length);
    world.nodes[0].crash();
    const second = await world.startNode(payer);
    world.intercept({ process: second, operation: 'send' }, { fails: 'refused' });
    await world.until(() => stored.has('k'));
    second.crash();
    parking.release();
    await world.advance(1000);
    expect(await operate(world, discard)).toMatchObject({ discarded: 1 });
    failing = count;
    await world.startNode(payer);
    await world.untilIdle();
    expect([failing, stored.get('k').state, credited(world), errors(world)]).toEqual([0, 1, 1, []]);
  });
});

describe('a command that sends at once, after a delay and by a timer has each applied once', () => {
  const handlers = {
    Pay(command, ctx) {
      Pay(command, ctx);
      ctx.send('Count', 'delayed', {}, { afterMs: 2000 });
      ctx.schedule('t', 'Tick', {}, { afterMs: 2000 });
    },
    Tick: (_command, ctx) => ctx.send('Count', 'ticked'),
  };
  const payer = { endpoint: 'a', aggregate: { name: 'n' }, handlers };
  const counts = (world) => ['k', 'delayed', 'ticked'].map((key) => world.inspect.state('shop', key));

  it('if an import overwrites its state between the commit and the sends, and its sender repeats it', async () => {
    const world = await start([payer, shop], withShop);
    enqueue(world, 'Pay', 'k', {}, 'x');
    (await world.untilCall({ operation: 'put', target: PARTITIONS.state })).process.crash();
    await world.run(
      importStates(world.ports, OPERATOR, 'n', [{ key: 'k', version: 1, state: '7' }], { overwrite: true }),
    );
    await world.startNode(payer);
    await world.advance(20_000);
    await skip(world, 23 * HOUR_MS);
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.advance(10_000);
    expect([world.inspect.state('n', 'k'), counts(world), errors(world)]).toEqual([7, [1, 1, 1], []]);
  });

  it('if its key is erased, and its sender repeats it with a delay', async () => {
    const world = await start([payer, shop], withShop);
    await world.send('Pay', 'payer', {}, { id: 'x' });
    await world.advance(10_000);
    await world.run(eraseKeys(world.ports, OPERATOR, ['payer']));
    await skip(world, 23 * HOUR_MS);
    await world.send('Pay', 'payer', {}, { id: 'x', afterMs: 2 * HOUR_MS });
    await world.advance(2000);
    await skip(world, 2 * HOUR_MS);
    await world.advance(30_000);
    expect([world.inspect.state('n', 'payer'), counts(world), errors(world)]).toEqual([undefined, [1, 1, 1], []]);
  });

  it.each(range(10))(
    "if the leader's call %i for the timers lands after its death and a change of lanes",
    async (at) => {
      const world = await start([payer, shop], withShop);
      const leader = world.leader();
      let seen = 0;
      const isForTimers = ({ operation, target }) => /^(timer|due)/.test(target) && /put|deleteItem/.test(operation);
      const late = world.hold({ process: leader, where: (call) => isForTimers(call) && seen++ === at });
      enqueue(world, 'Pay', 'k');
      await world.until(() => late.calls.length, 10_000);
      leader.crash();
      await world.deploy({ ...withShop, endpoints: { a: { lanes: 4 }, b: { lanes: 4 } } });
      await world.advance(30_000);
      late.release();
      await world.advance(30_000);
      expect([world.inspect.state('n', 'k'), counts(world), errors(world)]).toEqual([1, [1, 1, 1], []]);
    },
  );
});

it.each([false, true])(
  'packed commands count once if their forwarder dies, and their type moves (unordered: %s)',
  async (unordered) => {
    const payer = { aggregate: { name: 'n' }, handlers: { Pay } };
    const config = configOf('abc', { Count: 'b', Pay: 'a' }, { forwarding: 'parallel' });
    const world = await start([payer, shop, { ...payer, endpoint: 'c' }], config);
    const burst = () => world.withClient((client) => Promise.all(range(40).map(() => client.send('Pay', 'k'))));
    await burst();
    await burst();
    expect(world.queue(world.deployment.entryQueueUrl).depth).toBeLessThan(10);
    const deletes = world.hold({ where: (call) => isDelete(call) && call.process.name === 'dying-poller' });
    const dying = world.startForwarder('dying');
    await world.until(() => deletes.calls.length);
    dying.crash();
    world.startForwarder('next');
    await world.ask({ kind: 'move', types: ['Pay'], to: 'c', unordered });
    await burst();
    await world.untilIdle();
    expect([world.inspect.state('n', 'k'), credited(world), errors(world)]).toEqual([120, 120, []]);
  },
);
