import { sortedByKey } from '../../lib/cli/sorted';
import { checkStateEntry } from '../../lib/protocol/state-text';
import { Delays, every, MINUTE_MS, skip } from '../faults/kit';
import { restore } from '../formats/samples';
import { SCANNED } from '../model/table';
import { keysOf, OPERATOR, range } from '../stories/kit';
import { collect, customers, customerWorld, Keep, withOperator } from './kit';

const byKey = (entries) => entries.toSorted((one, other) => (one.key < other.key ? -1 : 1));
const entriesOf = (keys, state = '["imported"]') => keys.map((key) => ({ key, version: 1, state }));

/** A node that notes each state that its handler is given. */
function watching() {
  const seen = [];
  const handler = (command, ctx) => (seen.push(ctx.state), Keep(command, ctx));
  return { seen, node: customers('a', { handlers: { Keep: handler } }) };
}

describe('listing', () => {
  it('gives each key that has a state, as it was sent, through short pages', async () => {
    const world = await customerWorld();
    const keys = [...keysOf(60), 'Zoë Müller', 'x'.repeat(200)];
    for (const key of keys) await world.send('Keep', key, { email: key });
    await world.keep('stateless', { rejects: true });
    await world.run(world.admin.setState(OPERATOR, 'supplier', { key: 'another', state: '1' }));
    world.weather.ragged = 1;
    const expected = keys.map((key) => ({ key, version: 1, state: JSON.stringify([key]) }));
    expect(byKey(await world.list())).toEqual(byKey(expected));
  });

  it('adds no write to a commit', async () => {
    const world = await customerWorld();
    world.network.meter.reset();
    for (const key of ['ada', 'Zoë Müller']) await world.keep(key, { email: key });
    const used = world.network.meter.total({ process: world.nodes[0].name, service: 'DynamoDB' });
    expect(used.writeUnits).toBe(2);
  });

  it('includes what the first release stored, under names that lead back to it', async () => {
    const world = withOperator(await restore('v1.json'));
    const stored = world.table.scan('state#').filter(({ blob }) => blob);
    const listed = await world.run(collect(world.admin.states('log')));
    expect(listed.length).toBeGreaterThanOrEqual(stored.length);
    expect(listed.map(({ key }) => key)).toContain('settled');
    await world.untilIdle();
    for (const { key } of listed) expect(await world.run(world.admin.state('log', key))).toBeDefined();
  });
});

describe('setting a state', () => {
  it("is neither hidden nor undone by a node's cache, and keeps the ids and the state before", async () => {
    const { seen, node } = watching();
    const world = await customerWorld([node]);
    await world.keep('ada', { email: 'old' }, { id: 'first' });
    expect(await world.set('ada', '[ "set" ]')).toMatchObject({ version: 1, isHeld: false });
    await world.keep('ada', { email: 'next' });
    await skip(world, 6 * MINUTE_MS);
    await world.keep('ada', { email: 'old' }, { id: 'first' });
    expect([seen, world.stateOf('ada')]).toEqual([
      [undefined, ['set']],
      ['set', 'next'],
    ]);
    expect(await world.audit()).toMatchObject([{ action: 'set state', original: { raw: '["old"]' } }]);
  });

  it('is refused if the state is no longer the one that was read, and can be repeated', async () => {
    const world = await customerWorld();
    const { revision } = await world.set('ada', '[]', { ifRevision: 'none' });
    expect(await world.set('ada', '[1]', { ifRevision: 'none' })).toEqual({
      refused: { code: 'state-changed', revision },
    });
    await world.keep('ada', { rejects: true });
    const once = await world.set('ada', '[2]', { ifRevision: revision });
    expect(await world.set('ada', '[2]', { ifRevision: revision })).toMatchObject({ revision: once.revision });
    await world.keep('ada', { email: 3 });
    expect(await world.set('ada', '[4]', { ifRevision: once.revision })).toMatchObject({
      refused: { code: 'state-changed' },
    });
    expect(world.stateOf('ada')).toEqual([2, 3]);
  });

  it('does not forget a command that commits between its read and its write', async () => {
    const world = await customerWorld();
    await world.keep('ada', { email: 'old' });
    const fates = [{ delayMs: 1000 }];
    world.network.interceptors.add(({ process, operation, target }) =>
      process === world.operator && operation === 'put' && target === 'state#ada' ? fates.pop() : undefined,
    );
    const set = world.admin.setState(OPERATOR, 'customer', { key: 'ada', state: '["set"]' });
    await world.until(() => fates.length === 0);
    await world.keep('ada', { email: 'between' }, { id: 'between' });
    await world.run(set);
    await skip(world, 6 * MINUTE_MS);
    await world.keep('ada', { email: 'between' }, { id: 'between' });
    expect(world.stateOf('ada')).toEqual(['set']);
    expect((await world.audit())[0].original.raw).toBe('["old","between"]');
  });

  it('repairs what a faulty migration has left after a rollback', async () => {
    const world = await customerWorld([
      customers('a', { aggregate: { name: 'customer', version: 2, migrate: () => [] } }),
    ]);
    await world.set('ada', '["old"]', { version: 1 });
    await world.keep('ada', { email: 'lost' });
    await world.nodes[0].stop();
    await world.startNode(customers());
    await world.untilPlaced();
    await world.keep('ada', { email: 'next' });
    expect(world.inspect.parked()[0].error).toMatch(/^NewerState/);

    expect(await world.set('ada', '["old"]')).toEqual({
      refused: { code: 'unclear-state-version', stored: 2, inUse: 1 },
    });
    expect(await world.set('ada', '["old"]', { version: 1 })).toMatchObject({ isHeld: true });
    await world.run(world.admin.retry(OPERATOR, { key: 'ada' }));
    await world.untilIdle();
    expect(world.stateOf('ada')).toEqual(['old', 'next']);
  });

  it.each([
    [{ state: '[1e999]' }, /is Infinity/],
    [{ state: `"${'x'.repeat(300 * 1024 - 1)}"` }, /307201 bytes long/],
    [{ state: '{a: 1}' }, /not JSON/],
    [{ version: 0 }, /whole number/],
    [{ version: '2' }, /is "2"/],
    [{ key: '' }, /key is empty/],
  ])('refuses what no node could load (%#)', (wrong, why) => {
    const largest = { key: 'ada', version: 1, state: `"${'x'.repeat(300 * 1024 - 2)}"` };
    expect(checkStateEntry(largest)).toEqual(largest);
    expect(() => checkStateEntry({ ...largest, ...wrong })).toThrow(why);
  });
});

describe('an import', () => {
  it('overwrites only when told to, can be run again, and is seen by a node with a warm cache', async () => {
    const { seen, node } = watching();
    const world = await customerWorld([node]);
    await world.keep('key-0', { email: 'live' });
    const entries = entriesOf(keysOf(3));
    expect(await world.import(entries)).toMatchObject({ imported: 2, skipped: 1, skippedKeys: ['key-0'] });
    expect(await world.import(entries)).toMatchObject({ imported: 0, unchanged: 2, skipped: 1 });
    await world.keep('key-0', { email: 'warm' });
    expect(await world.import(entries, { overwrite: true })).toMatchObject({
      overwritten: 1,
      unchanged: 2,
      skipped: 0,
    });
    await world.keep('key-0', { email: 'next' });
    expect(seen).toEqual([undefined, ['live'], ['imported']]);
  });

  it('keeps the time to live, and an expired state is neither listed nor in the way', async () => {
    const world = await customerWorld([customers('a', { aggregate: { name: 'customer', ttlMs: MINUTE_MS } })]);
    await world.keep('ada', { email: 'brief' });
    const exported = await world.list();
    const fresh = await customerWorld([]);
    await fresh.import(exported);
    await fresh.set('ada', '["brief","set"]');
    expect(await fresh.get('ada')).toMatchObject({
      expiresAt: expect.closeTo(world.ports.clock.wall() + MINUTE_MS, -3),
    });
    await skip(fresh, 2 * MINUTE_MS);
    expect([await fresh.list(), await fresh.get('ada')]).toEqual([[], undefined]);
    expect(await fresh.import(entriesOf(['ada']))).toMatchObject({ imported: 1 });
    expect(await fresh.list()).toEqual(entriesOf(['ada']));
  });

  it('overwrites a time to live that differs, and writes no state that has expired', async () => {
    const world = await customerWorld([]);
    const now = Math.ceil(world.ports.clock.wall());
    const until = (expiresAt) => entriesOf(['ada']).map((entry) => ({ ...entry, expiresAt }));
    await world.import(until(now + MINUTE_MS));
    expect(await world.import(until(now + 2 * MINUTE_MS), { overwrite: true })).toMatchObject({ overwritten: 1 });
    expect(await world.import(until(now - 1), { overwrite: true })).toMatchObject({ overwritten: 0, expired: 1 });
    expect(await world.list()).toEqual(until(now + 2 * MINUTE_MS));
  });

  it('goes on through throttles and lost replies', async () => {
    const world = await customerWorld([]);
    const entries = entriesOf(keysOf(100));
    const fates = [{ fails: 'refused' }, { fails: 'lost' }, undefined, undefined, undefined];
    world.network.interceptors.add(({ target }) =>
      target.startsWith('state#') ? world.random.pick(fates) : undefined,
    );
    expect(await world.import(entries)).toMatchObject({ imported: 100 });
    expect(byKey(await world.list())).toEqual(byKey(entries));
  });

  it('and a listing leave room for commands, even where all of them share one partition', async () => {
    const delays = new Delays();
    const world = await customerWorld([customers('a', { handlers: { Ping: delays.called } })]);
    world.table.colocate('state#', SCANNED);
    world.quotas.partitionWriteUnits = 1200;
    const stop = every(world, 100, (count) => delays.send(world, 'Ping', `live-${count}`));
    await world.import(entriesOf(keysOf(200), JSON.stringify('x'.repeat(100_000))));
    expect(await world.list()).toHaveLength(200);
    stop();
    expect(world.network.meter.total().throttled).toBe(0);
    expect(delays.percentileMs(0.99)).toBeLessThan(200);
  });
});

it('sorts more than fits in memory, through several levels of runs', async () => {
  const items = range(200).map((n) => [String((n * 77) % 200).padStart(3, '0'), `line\n${n}`]);
  expect(await collect(sortedByKey(items, 300))).toEqual(items.toSorted());
});
