// The move of the control items to their own table, at the level of the store. test/stories has whole upgrades.
import { ServiceError } from '../../lib/platform/ports';
import { joinTables } from '../../lib/platform/store/control';
import { readItems } from '../../lib/platform/store/items';
import { range } from '../stories/kit';
import { Cloud } from './cloud';
import { oldStore } from './old-release';
import { tablePort } from './service-ports';

const [TABLE, LEASE, SEAT] = ['table', 'lease', 'seat#crew'].map((pk) => ({ pk, sk: '-' }));
const itemOf = (key, rev, fields = {}) => ({ ...key, rev, data: JSON.stringify({ v: 1, ...fields }) });
const NEW_TABLE = itemOf(TABLE, 'new', { v: 2 });

/** A context as release 0.1 left it. */
function setUp(options = {}) {
  const cloud = new Cloud(options);
  for (const key of [TABLE, LEASE, SEAT]) cloud.table.put(itemOf(key, 'old', { history: [] }));
  const spawn = () => cloud.spawn('new').ports.store;
  return { cloud, spawn, store: spawn(), old: oldStore(cloud, cloud.spawn('old')), run: (call) => cloud.run(call) };
}

describe('while the routing table is in its first format', () => {
  it('old and new code contend for the same lease, and the control table stays empty', async () => {
    const { cloud, store, old, run } = setUp();
    expect(await run(store.put(itemOf(TABLE, 'stamped'), 'old'))).toBe(true);
    expect(await run(store.put(itemOf(LEASE, 'ours'), 'old'))).toBe(true);
    expect(await run(old.put(itemOf(LEASE, 'theirs'), 'old'))).toBe(false);
    expect(await run(old.put(itemOf(LEASE, 'theirs'), 'ours'))).toBe(true);
    expect(await run(store.get(LEASE))).toEqual(itemOf(LEASE, 'theirs'));
    expect(cloud.controlTable.scan()).toEqual([]);
  });

  it('a new operator works on a stack that has no control table, and an old leader finds its request', async () => {
    const { cloud, old, run } = setUp();
    const missing = () => Promise.reject(new ServiceError('DynamoDB', 'ResourceNotFoundException', false, ''));
    const store = joinTables(tablePort(cloud, cloud.spawn('operator'), cloud.table), { get: missing, put: missing });
    expect(await run(store.get(TABLE))).toMatchObject({ rev: 'old' });
    await run(store.put(itemOf({ pk: 'request', sk: '1' }, 'asked')));
    expect((await run(old.query('request'))).items).toMatchObject([{ rev: 'asked' }]);
  });
});

describe('once the routing table is stored in its second format', () => {
  it('each item moves at its next write, and old code can neither read nor replace it', async () => {
    const { cloud, store, old, run } = setUp();
    await run(store.put(NEW_TABLE, 'old'));
    for (const key of [LEASE, SEAT]) await run(store.put(itemOf(key, 'new'), 'old'));

    expect(cloud.controlTable.scan()).toEqual([NEW_TABLE, itemOf(LEASE, 'new'), itemOf(SEAT, 'new')]);
    for (const key of [TABLE, LEASE, SEAT]) {
      await expect(run(old.get(key))).rejects.toThrow('cannot read');
      for (const rev of [null, 'old', 'new']) expect(await run(old.put(itemOf(key, 'late'), rev))).toBe(false);
    }
  });

  it('a process that starts later makes one call for each read and write', async () => {
    const { cloud, store, spawn, run } = setUp();
    await run(store.put(NEW_TABLE, 'old'));
    const later = spawn();
    cloud.meter.reset();
    expect(await run(later.get(TABLE))).toEqual(NEW_TABLE);
    expect(await run(later.put({ ...NEW_TABLE, rev: 'newer' }, 'new'))).toBe(true);
    expect(cloud.meter.total().requests).toBe(2);
  });

  it('a move whose writer crashed halfway is read as it was meant, and the next writer finishes it', async () => {
    const { cloud, spawn, run } = setUp();
    const writer = cloud.spawn('writer');
    void writer.ports.store.put(NEW_TABLE, 'old');
    await cloud.untilCall({ operation: 'put' });
    writer.crash();

    const next = spawn();
    expect(await run(next.get(TABLE))).toEqual(NEW_TABLE);
    expect(cloud.controlTable.scan()).toEqual([]);
    expect(await run(next.put({ ...NEW_TABLE, rev: 'stale' }, 'old'))).toBe(false);
    expect(await run(next.put({ ...NEW_TABLE, rev: 'newer' }, 'new'))).toBe(true);
    expect(cloud.controlTable.scan()).toMatchObject([{ rev: 'newer' }]);
  });

  it('an item that moves is never deleted, since a late copy could bring it back', async () => {
    await expect(setUp().store.delete(SEAT)).rejects.toThrow('cannot be deleted');
  });
});

describe('requests', () => {
  const requestOf = (n) => itemOf({ pk: 'request', sk: String(n).padStart(2, '0') }, 'asked');

  it.each([false, true])('are read from both tables as one list (descending: %s)', async (descending) => {
    const { cloud, store, run } = setUp({ weather: { ragged: 0.5 } });
    const requests = range(40).map(requestOf);
    for (const request of requests) cloud.random.pick([cloud.table, cloud.controlTable]).put(request);
    const found = [];
    const readAll = async () => {
      for await (const item of readItems({ store }, 'request', { limit: 5, descending })) found.push(item);
    };
    await run(readAll());
    expect(found).toEqual(descending ? requests.toReversed() : requests);
  });

  it('are stored and found while the main table is throttled', async () => {
    const { cloud, store, run } = setUp({ quotas: { tableReadUnits: 1, tableWriteUnits: 1 } });
    const state = { pk: 'state#hot', sk: '-', rev: '1', data: 'x'.repeat(100_000) };
    await run(store.put(state));
    await run(store.get(state));
    await run(store.put(requestOf(1)));
    expect((await run(store.query('request'))).items).toEqual([requestOf(1)]);
    expect(cloud.meter.total().throttled).toBeGreaterThan(0);
  });
});

describe('when old and new processes race for the items during the move, and calls are lost, late and repeated', () => {
  const weather = { throttle: 0.05, lostReply: 0.05, late: 0.05, repeat: 0.05, slow: 0.1 };

  /** Each write adds its revision to the history that it read. Returns each history that anyone saw or stored. */
  async function race(seed) {
    const { cloud, spawn } = setUp({ seed, weather, latencyMs: [1, 200] });
    const seen = new Map([TABLE, LEASE, SEAT].map((key) => [key, []]));
    const stale = [];
    let running = true;
    async function contend(store, isOld) {
      while (running) {
        const key = cloud.random.pick([...seen.keys()]);
        const known = Math.max(0, ...seen.get(key).map((history) => history.length));
        const item = await store.get(key).catch(() => undefined);
        if (!item) continue;
        const { v, history } = JSON.parse(item.data);
        seen.get(key).push(history);
        if (history.length < known) stale.push(item);
        const rev = `rev-${cloud.nextNumber()}`;
        const raises = !isOld && key === TABLE && cloud.now > 3000;
        const next = { v: raises ? 2 : v, history: [...history, rev] };
        if (await store.put(itemOf(key, rev, next), item.rev).catch(() => false)) seen.get(key).push(next.history);
      }
    }
    for (const n of range(2)) void contend(oldStore(cloud, cloud.spawn(`old-${n}`)), true);
    for (let started = 0; started < 8; started++) {
      void contend(spawn(), false);
      await cloud.advance(2500);
    }
    running = false;
    await cloud.advance(30_000);
    return { cloud, seen, stale };
  }

  it('each item has one history, and no read goes back in it', async () => {
    let moved = 0;
    for (const seed of range(100, 1)) {
      const { cloud, seen, stale } = await race(seed);
      moved += cloud.controlTable.scan().length;
      const forks = [];
      for (const [key, histories] of seen) {
        const last = JSON.parse((await cloud.run(cloud.spawn('test', { sheltered: true }).ports.store.get(key))).data);
        forks.push(...histories.filter((history) => history.some((rev, at) => rev !== last.history[at])));
      }
      expect({ seed, stale, forks }).toEqual({ seed, stale: [], forks: [] });
    }
    expect(moved).toBeGreaterThan(250);
  });
});
