// State moves to another aggregate, with its bookkeeping or without.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { discard } from '../../lib/admin/discard';
import { cancelTimers } from '../../lib/admin/timers';
import { checkStateFile, formatStateLine } from '../../lib/cli/input/state-file';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { collect, withOperator } from '../state/kit';
import { OPERATOR, range } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, HOUR_MS, ownStore, skip } from './kit';
import {
  callsOf,
  configOf,
  counter,
  decide,
  deploy,
  forwarder,
  idle,
  isDelete,
  isSend,
  outcomeOf,
  retryAll,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const config = (Pay = 'a') => configOf('abcd', { Pay, Count: 'b', Tick: Pay, Other: 'd' });
const heir = (endpoint) => counter(endpoint, 'new', 'Pay');
const sender = (send) => ({ endpoint: 'b', aggregate: { name: 'b' }, handlers: { Count: (_c, ctx) => send(ctx) } });

/** The endpoint `a` has a store of its own, and fails a command that says so. */
async function withOwnStore(others = [], first = config()) {
  const { stored, aggregate } = ownStore();
  const Pay = (command, ctx) => (command.body.fails ? JSON.parse('') : Count(command, ctx));
  const old = { endpoint: 'a', aggregate: { name: 'old', ...aggregate }, handlers: { Pay }, retry: { attempts: 1 } };
  const world = withOperator(await start([old, ...others], first));
  return Object.assign(world, {
    stored,
    old,
    importRow(name = 'new', options = {}) {
      const { state, bookkeeping } = stored.get('k');
      const entry = { key: 'k', version: 1, state: `${state}`, bookkeeping };
      return world.run(world.admin.importStates(OPERATOR, name, [entry], options));
    },
  });
}

const reroute = (world) => deploy(world, config('c'));

async function replace(world, node = heir('a')) {
  await world.run(world.nodes[0].stop());
  await world.startNode(node);
  await world.advance(8000);
}

describe("a send has been applied in a store of the user's own, and goes out again", () => {
  async function sendTwice(change, { send = (ctx) => ctx.send('Pay', 'k'), first = config() } = {}) {
    const world = await withOwnStore([sender(send), heir('c'), forwarder('d', 'a')], first);
    world.hold({ process: world.nodes[1], where: isDelete });
    await world.send('Count', 'k');
    await world.until(() => world.stored.has('k'));
    world.nodes[1].crash();
    await world.advance(2000);
    await change(world);
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(sender(send));
    await world.advance(10_000);
    return world;
  }

  it.each([
    ['its type has been rerouted', 'c', reroute],
    ['its endpoint has also dropped that store', 'c', (w) => reroute(w).then(() => replace(w, idle('a', 'Other')))],
    ['its endpoint has another aggregate', 'a', replace],
  ])('it is parked once %s, and a new command is not', async (_name, endpoint, change) => {
    const world = await sendTwice(change);
    await decide(world, { [endpoint]: 'applied' });
    await world.send('Count', 'k');
    await settle(world);
    expect(outcomeOf(world, 'new')).toEqual([1, []]);
  });

  it("it is parked also where a redirect has left the old endpoint's mark in the new aggregate", async () => {
    const world = await sendTwice(async (w) => {
      await w.send('Pay', 'k', { fails: true });
      await untilFailed(w);
      await reroute(w);
      await w.run(changeRedirects(w.ports, () => [{ from: 'a', to: 'c' }]));
      await retryAll(w);
      await w.until(() => stateOf(w, 'new'));
    });
    await decide(world, { c: 'applied' });
    expect(outcomeOf(world, 'new')).toEqual([1, []]);
  });

  it('it is parked also where a state alone has replaced a rehearsed import', async () => {
    const world = await sendTwice(async (w) => {
      const { bookkeeping } = w.stored.get('k');
      const rehearsal = JSON.stringify({ ...JSON.parse(bookkeeping), ids: '', marks: {} });
      for (const entry of [{ state: '0', bookkeeping: rehearsal }, { state: '1' }])
        await w.run(w.admin.importStates(OPERATOR, 'new', [{ key: 'k', version: 1, ...entry }], { overwrite: true }));
      await reroute(w);
    });
    await decide(world, { c: 'applied' });
    expect(outcomeOf(world, 'new')).toEqual([1, []]);
  });

  it('it is parked also where it had come there through a gateway', async () => {
    const world = await sendTwice(reroute, { first: config('d') });
    await decide(world, { c: 'applied' });
    expect(outcomeOf(world, 'new')).toEqual([undefined, []]);
  });

  it('an event is parked at the subscriber that it has been moved to, unordered', async () => {
    const first = configOf('abcd', { Count: 'b' }, { subscriptions: { Pay: ['a'] } });
    const move = (w) => w.ask({ kind: 'move', types: ['Pay'], to: 'c', split: true, unordered: true });
    const world = await sendTwice(move, { send: (ctx) => ctx.publish('Pay'), first });
    await decide(world, { c: 'applied' });
    expect(outcomeOf(world, 'new')).toEqual([undefined, []]);
  });

  it.each([
    ['at its endpoint', replace],
    ['at another', reroute],
  ])('an import with the bookkeeping lets its successor %s know it', async (_name, change) => {
    const world = await sendTwice(async (w) => {
      expect([await w.importRow(), await w.importRow()]).toMatchObject([{ imported: 1 }, { unchanged: 1 }]);
      await change(w);
    });
    expect(outcomeOf(world, 'new')).toEqual([1, []]);
  });
});

it("each command is parked that a dead node had committed to a store of the user's own, which is then replaced", async () => {
  const world = await withOwnStore();
  world.hold({ process: world.nodes[0], where: isDelete });
  for (const id of 'xy') enqueue(world, 'Pay', 'k', {}, id);
  await world.until(() => world.stored.get('k')?.state === 2);
  world.nodes[0].crash();
  await world.startNode(heir('a'));
  await world.advance(15_000);
  for (let left = 2; left > 0; left--) await decide(world, { a: 'applied' }, { dropSends: true });
  expect(outcomeOf(world, 'new')).toEqual([undefined, []]);
});

it('what is sent long after the old nodes have stopped is not in doubt', async () => {
  const world = await withOwnStore([sender((ctx) => ctx.send('Pay', 'k'))]);
  for (const node of world.nodes) await world.run(node.stop());
  await world.advance(2 * MINUTE_MS);
  await world.send('Count', 'k');
  await world.advance(10_000);
  await world.startNode(heir('a'));
  await world.startNode(sender((ctx) => ctx.send('Pay', 'k')));
  await settle(world);
  expect(outcomeOf(world, 'new')).toEqual([1, []]);
});

it('an import can be rehearsed, but never replaces the ids of commands that have run since', async () => {
  const world = await withOwnStore([heir('c')]);
  await world.request('Pay', 'k');
  await world.importRow();
  await world.request('Pay', 'k', {}, { id: 'x' });
  expect(await world.importRow('new', { overwrite: true })).toMatchObject({ overwritten: 1 });
  await reroute(world);
  await skip(world, 6 * MINUTE_MS);
  for (const id of ['x', 'y']) await world.request('Pay', 'k', {}, { id });
  expect(await world.importRow('new', { overwrite: true })).toMatchObject({ skipped: 1 });
  expect(outcomeOf(world, 'new')).toEqual([3, []]);
});

it('nor does it after a rollback, when the old store has had a later command', async () => {
  const world = await withOwnStore();
  await world.request('Pay', 'k');
  await world.importRow();
  await replace(world);
  await world.request('Pay', 'k');
  await world.run(world.nodes[1].stop());
  await world.startNode(world.old);
  await world.request('Pay', 'k');
  expect(await world.importRow('new', { overwrite: true })).toMatchObject({ skipped: 1 });
});

const copyRows = async (world, from = 'old', to = 'new') => {
  const entries = await world.run(collect(world.admin.statesWithBookkeeping(from)));
  await world.run(world.admin.importStates(OPERATOR, to, entries));
};

it.each([
  ['k', 2],
  ['another key', 1],
])("a dead node's commit for k lands after an export of %s, and is parked for a retry", async (key, count) => {
  const world = withOperator(await start([counter('a', 'old', 'Pay')], config()));
  await world.request('Pay', key);
  await copyRows(world);
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k');
  await world.until(() => stateOf(world, 'old') === count);
  world.nodes[0].crash();
  await world.startNode(heir('a'));
  await world.advance(15_000);
  await decide(world, { a: 'new' });
  expect(outcomeOf(world, 'new')).toEqual([count, []]);
});

it('such a commit is parked for a key that has only been seeded, and a retry applies it also after a state set', async () => {
  const world = withOperator(await start([counter('a', 'old', 'Pay')], config()));
  await world.run(world.admin.importStates(OPERATOR, 'old', [{ key: 'k', version: 1, state: '10' }]));
  await copyRows(world);
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k');
  await world.until(() => stateOf(world, 'old') === 11);
  world.nodes[0].crash();
  await world.startNode(heir('a'));
  await world.advance(15_000);
  await world.run(world.admin.setState(OPERATOR, 'new', { key: 'k', state: '100' }));
  await decide(world, { a: 'new' });
  expect(outcomeOf(world, 'new')).toEqual([101, []]);
});

it('a state that is imported alone, after a rehearsal with bookkeeping, may show what the old aggregate has had since', async () => {
  const world = withOperator(await start([counter('a', 'old', 'Pay')], config()));
  await world.request('Pay', 'k');
  await copyRows(world);
  await world.request('Pay', 'k', {}, { id: 'x' });
  await world.run(
    world.admin.importStates(OPERATOR, 'new', [{ key: 'k', version: 1, state: '2' }], { overwrite: true }),
  );
  await replace(world);
  await skip(world, 6 * MINUTE_MS);
  await world.request('Pay', 'k', {}, { id: 'x' });
  expect(outcomeOf(world, 'new')).toEqual([2, []]);
});

it("an export into a store of the user's own shares no page with its source, and has no time to live", async () => {
  const { stored, aggregate } = ownStore();
  const old = { endpoint: 'a', aggregate: { name: 'old', ttlMs: HOUR_MS }, handlers: { Pay: Count, Tick: Count } };
  const successor = { ...heir('c'), aggregate };
  const world = withOperator(await start([old, successor], config()));
  const request = async (type, prefix) => {
    for (const number of range(50)) await world.request(type, 'k', {}, { id: prefix + number });
  };
  await request('Pay', 'early');
  const [{ bookkeeping }] = await world.run(collect(world.admin.statesWithBookkeeping('old')));
  stored.set('k', { state: 50, version: 1, bookkeeping });
  await deploy(world, configOf('abcd', { Pay: 'c', Tick: 'a' }));
  await request('Pay', 'pay');
  await request('Tick', 'tick');
  await world.run(world.nodes[1].stop());
  await world.startNode(successor);
  await skip(world, 2 * HOUR_MS);
  await request('Pay', 'pay');
  await world.request('Pay', 'k');
  expect(stored.get('k').state).toBe(101);
});

it('a repeat that comes through the old aggregate is no second pass through the new one', async () => {
  let next = 'd';
  const old = { ...counter('a', 'old'), handlers: { Pay: (_command, ctx) => ctx.forward(next) } };
  const successor = { ...heir('c'), handlers: { Pay: (command, ctx) => (Count(command, ctx), ctx.forward('d')) } };
  const world = withOperator(await start([old, successor, idle('d', 'Pay')], config()));
  await world.request('Pay', 'k');
  await copyRows(world);
  next = 'c';
  for (const to of 'ca') {
    await deploy(world, config(to));
    await skip(world, 6 * MINUTE_MS);
    await world.request('Pay', 'k', {}, { id: 'x' });
  }
  expect(outcomeOf(world, 'new')).toEqual([1, []]);
});

it('a state that expires between its export and its import takes its timers with it', async () => {
  const Pay = (command, ctx) => (Count(command, ctx), ctx.schedule('interest', 'Tick', {}, { afterMs: 2 * HOUR_MS }));
  const node = (name) => ({ endpoint: 'a', aggregate: { name, ttlMs: HOUR_MS }, handlers: { Pay, Tick: Count } });
  const world = withOperator(await start([node('old')], config()));
  await world.request('Pay', 'k');
  const entries = await world.run(collect(world.admin.statesWithBookkeeping('old')));
  await skip(world, 90 * MINUTE_MS);
  await world.run(world.admin.importStates(OPERATOR, 'new', entries));
  await replace(world, node('new'));
  await skip(world, 40 * MINUTE_MS);
  await world.advance(30_000);
  expect(stateOf(world, 'new')).toBeUndefined();
});

it('an erasure between a rehearsal and the import does not keep the key out', async () => {
  const world = withOperator(await start([counter('a', 'old', 'Pay')], config()));
  await world.request('Pay', 'k');
  await copyRows(world);
  await world.erase('k');
  await world.request('Pay', 'k');
  await copyRows(world);
  expect(stateOf(world, 'new')).toBe(1);
});

describe('an aggregate that forwards is renamed with its bookkeeping', () => {
  const passOn = (endpoint, name, to) => ({
    endpoint,
    aggregate: { name },
    handlers: { Pay: (command, ctx) => Count(command, ctx) === 1 && ctx.forward(to) },
  });

  it('a repeat does not change the next forwarder again', async () => {
    const nodes = [passOn('a', 'old', 'b'), passOn('b', 'ledger', 'd'), idle('d', 'Pay')];
    const world = withOperator(await start(nodes, config()));
    await world.request('Pay', 'k', {}, { id: 'x' });
    await copyRows(world);
    await replace(world, passOn('a', 'new', 'b'));
    await skip(world, 6 * MINUTE_MS);
    await world.request('Pay', 'k', {}, { id: 'x' });
    expect([stateOf(world, 'new'), ...outcomeOf(world, 'ledger')]).toEqual([1, 1, []]);
  });

  it('a command that comes back to it, and is forwarded again, does not count a third time for a repeat', async () => {
    const Pay = (command, ctx) => ctx.forward(Count(command, ctx) === 1 ? 'b' : 'd');
    const node = (name) => ({ ...counter('a', name), handlers: { Pay } });
    const world = withOperator(await start([node('old'), idle('d', 'Pay')], config()));
    await world.send('Pay', 'k', {}, { id: 'x' });
    await world.until(() => stateOf(world, 'old'));
    await world.advance(1000);
    await copyRows(world);
    await replace(world, node('new'));
    await world.startNode(forwarder('b', 'a'));
    await skip(world, 6 * MINUTE_MS);
    await world.request('Pay', 'k', {}, { id: 'x' });
    expect(outcomeOf(world, 'new')).toEqual([2, []]);
  });

  it('twice, and a command that then comes back to it runs again', async () => {
    const world = withOperator(await start([passOn('a', 'old', 'd')], config()));
    await world.send('Pay', 'k');
    await world.until(() => stateOf(world, 'old'));
    await world.advance(1000);
    await copyRows(world, 'old', 'between');
    await copyRows(world, 'between', 'new');
    await replace(world, passOn('a', 'new', 'd'));
    await world.startNode(forwarder('d', 'a'));
    await settle(world);
    expect(outcomeOf(world, 'new')).toEqual([2, []]);
  });
});

it('an imported aggregate takes over the type of a third, and drops the repeat of what that has applied', async () => {
  const nodes = [counter('a', 'old', 'Pay'), counter('d', 'other', 'Other'), counter('c', 'new', 'Other')];
  const world = withOperator(await start(nodes, config()));
  await world.request('Pay', 'k');
  await copyRows(world);
  await world.request('Other', 'k', {}, { id: 'x' });
  await deploy(world, configOf('abcd', { Other: 'c' }));
  await skip(world, 6 * MINUTE_MS);
  await world.request('Other', 'k', {}, { id: 'x' });
  expect(outcomeOf(world, 'new')).toEqual([1, []]);
});

describe('a timer that has been moved with its bookkeeping', () => {
  async function moved(when, ttlMs?) {
    const Pay = (_command, ctx) => ((ctx.state ??= 0), ctx.schedule('interest', 'Tick', {}, when));
    const node = (name) => ({ endpoint: 'a', aggregate: { name, ttlMs }, handlers: { Pay, Tick: Count } });
    const world = withOperator(await start([node('old')], config()));
    await world.request('Pay', 'k');
    await world.advance(2000);
    await copyRows(world);
    await replace(world, node('new'));
    return world;
  }
  const cancel = (world) => world.run(cancelTimers(world.ports, OPERATOR, { key: 'k' }));

  it.each([0, 1])('can be cancelled after %i ticks in the new aggregate', async (ticks) => {
    const world = await moved({ everyMs: MINUTE_MS });
    await world.advance(ticks * MINUTE_MS);
    expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0 });
    await world.advance(2 * MINUTE_MS);
    expect(outcomeOf(world, 'new')).toEqual([ticks, []]);
  });

  it('ticks in the new aggregate although a dead node has committed that tick to the old one after the export', async () => {
    const Pay = (_command, ctx) => ctx.schedule('interest', 'Tick', {}, { everyMs: MINUTE_MS });
    const node = (name) => ({ endpoint: 'a', aggregate: { name }, handlers: { Pay, Tick: Count } });
    const world = withOperator(await start([node('old')], config()));
    await world.request('Pay', 'k');
    await world.advance(2000);
    await copyRows(world);
    world.hold({ process: world.nodes[0], where: isDelete });
    await world.until(() => stateOf(world, 'old'), 2 * MINUTE_MS);
    world.nodes[0].crash();
    await world.startNode(node('new'));
    await world.advance(90_000);
    expect(outcomeOf(world, 'new')).toEqual([2, []]);
  });

  it('can be cancelled once the old row has expired', async () => {
    const world = await moved({ afterMs: 80 * MINUTE_MS }, HOUR_MS);
    await skip(world, 40 * MINUTE_MS);
    await world.request('Tick', 'k');
    await skip(world, 30 * MINUTE_MS);
    expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0 });
    await skip(world, 20 * MINUTE_MS);
    expect(outcomeOf(world, 'new')).toEqual([1, []]);
  });

  it('is not surely cancelled while the signal of its replacement waits in an outbox', async () => {
    const world = await moved({ afterMs: HOUR_MS });
    const sends = world.hold({ process: world.nodes[1], where: isSend });
    await world.send('Pay', 'k');
    await world.until(() => sends.calls.length > 0);
    world.nodes[1].crash();
    expect(await cancel(world)).toEqual({ cancelled: 1, tooLate: 0, mayHaveApplied: 1 });
  });
});

it('two aggregates that have been given one bookkeeping each keep their own ids', async () => {
  const world = await withOwnStore([heir('c'), counter('d', 'other', 'Other')]);
  const request = async (type, prefix) => {
    for (const number of range(50)) await world.request(type, 'k', {}, { id: prefix + number });
  };
  await request('Pay', 'early');
  for (const name of ['new', 'other']) await world.importRow(name);
  await reroute(world);
  await request('Pay', 'pay');
  await request('Other', 'other');
  await world.run(world.nodes[1].stop());
  await world.startNode(heir('c'));
  await skip(world, 6 * MINUTE_MS);
  for (const prefix of ['early', 'pay']) await request('Pay', prefix);
  expect(outcomeOf(world, 'new')).toEqual([100, []]);
});

describe('an export with its bookkeeping', () => {
  const folder = mkdtempSync(join(tmpdir(), 'laneway-moved-'));
  afterAll(() => rmSync(folder, { recursive: true }));

  async function entriesIn(lines) {
    writeFileSync(join(folder, 'states'), lines.join('\n'));
    return (await checkStateFile(join(folder, 'states'), undefined)).items;
  }

  function Pay(command, ctx) {
    Count(command, ctx);
    if (command.body.closes) [ctx.state] = [undefined, ctx.send('Count', 'k')];
    else ctx.schedule('interest', 'Tick', {}, { afterMs: HOUR_MS });
  }
  const node = (name) => ({
    endpoint: 'a',
    aggregate: { name, version: 2, migrate: () => -1 },
    handlers: { Pay, Tick: Count },
  });
  const exported = async (world) =>
    (await world.run(collect(world.admin.statesWithBookkeeping('old')))).map((entry) => formatStateLine(entry));

  it('takes ids, timers and unsent sends through a rename, also of a key with no state', async () => {
    const world = withOperator(await start([node('old'), counter('b', 'shop')], config()));
    await world.request('Pay', 'k', {}, { id: 'x' });
    await world.advance(1000);
    const sends = world.hold({ process: world.nodes[0], where: isSend });
    await world.send('Pay', 'closed', { closes: true });
    await world.until(() => sends.calls.length > 0);
    world.nodes[0].crash();
    const entries = await collect(await entriesIn(await exported(world)));
    expect(await world.run(world.admin.importStates(OPERATOR, 'new', entries))).toMatchObject({ imported: 2 });
    await world.startNode(node('new'));
    await world.advance(15_000);
    await skip(world, 25 * HOUR_MS);
    await world.request('Pay', 'k', {}, { id: 'x' });
    await settle(world);
    const states = [stateOf(world, 'new'), world.inspect.state('new', 'closed')];
    expect([...states, ...outcomeOf(world)]).toEqual([2, undefined, 1, []]);
  });

  it('gives a line its version, and a line that does not fit it is refused', async () => {
    const world = withOperator(await start([node('old')], config()));
    await world.request('Pay', 'k');
    const line = JSON.parse((await exported(world))[0]);
    const read = async (...changes) =>
      collect(await entriesIn(changes.map((one) => JSON.stringify({ ...line, ...one }))));
    expect(await read({ version: undefined })).toMatchObject([{ version: 2 }]);
    expect(await read({ version: 57 }).catch(({ problems }) => problems)).toEqual([
      expect.stringMatching(/"version" is 57, and its bookkeeping has 2/),
    ]);
    expect(await read({ bookkeeping: '{}' }).catch(({ problems }) => problems)).toEqual([
      expect.stringMatching(/"bookkeeping" is not what a node has saved/),
    ]);
    expect(await read({ bookkeeping: undefined, state: undefined }).catch(({ problems }) => problems)).toEqual([
      expect.stringMatching(/"state" is missing/),
    ]);
    expect(await read({}, { bookkeeping: undefined }).catch(({ problems }) => problems)).toEqual([
      expect.stringMatching(/it has the key of line 1/),
    ]);
  });
});

it('a repeat that only the source still looks back to is not said to be missing from the moved state', async () => {
  const node = (name) => ({ endpoint: 'a', aggregate: { name }, handlers: { Pay: Count, Other() {} } });
  const world = withOperator(await start([node('old')], configOf('a', { Pay: 'a', Other: 'a' })));
  const sendOthers = (count) => (range(count).forEach(() => enqueue(world, 'Other', 'k')), settle(world));
  await world.send('Pay', 'k', {}, { id: 'x' });
  await sendOthers(100);
  await skip(world, 20 * HOUR_MS);
  await world.run(world.nodes[0].stop());
  const rows = await world.run(collect(world.admin.statesWithBookkeeping('old')));
  await world.run(world.admin.importStates(OPERATOR, 'new', rows));
  await world.startNode(node('new'));
  await sendOthers(300);
  await skip(world, 6 * HOUR_MS);
  await world.send('Pay', 'k', {}, { id: 'x' });
  await settle(world);
  expect(outcomeOf(world, 'new')).toEqual([1, []]);
});

describe("a node dies between its commit to the user's store and its send, and the next has another store", () => {
  const Pay = (command, ctx) => (Count(command, ctx), ctx.send('Count', 'k'));
  const node = (aggregate) => ({ endpoint: 'a', aggregate, handlers: { Pay } });

  async function discarded(next) {
    const old = node({ name: 'old', ...ownStore().aggregate });
    const world = await start([old, counter('b', 'shop')], configOf('ab', { Pay: 'a', Count: 'b' }));
    const sends = world.hold({ process: world.nodes[0], where: isSend });
    await world.send('Pay', 'k');
    await world.until(() => sends.calls.length > 0);
    world.nodes[0].crash();
    await world.startNode(node({ name: 'new', ...next }));
    await untilFailed(world);
    await world.run(discard(world.ports, OPERATOR, {}));
    await world.advance(10_000);
    expect(outcomeOf(world)).toEqual([undefined, [expect.stringMatching(/^Discarded: .*"old".*--drop-sends/)]]);
    return { world, old };
  }

  it.each([
    ["Laneway's", () => ({})],
    ["the user's", () => ownStore().aggregate],
  ])('of %s: a discard keeps the send for a node that can read it', async (_whose, next) => {
    const { world, old } = await discarded(next());
    await world.run(world.nodes.at(-1).stop());
    await world.startNode(old);
    await retryAll(world);
    await settle(world);
    expect([outcomeOf(world), callsOf(world, 'Pay').length]).toEqual([[1, []], 1]);
  });

  it('an operator can give the send up', async () => {
    const { world } = await discarded({});
    await world.run(discard(world.ports, OPERATOR, {}, { dropSends: true }));
    await settle(world);
    expect(outcomeOf(world)).toEqual([undefined, []]);
  });
});

it("a record that a store of the user's own has applied goes once it is redirected to that store's bookkeeping", async () => {
  const world = await withOwnStore();
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k');
  await world.until(() => world.stored.has('k'));
  world.nodes[0].crash();
  await world.importRow();
  await world.startNode(heir('c'));
  await reroute(world);
  await untilFailed(world);
  await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'c' }]));
  await retryAll(world);
  await world.advance(10_000);
  expect(outcomeOf(world, 'new')).toEqual([1, []]);
});
