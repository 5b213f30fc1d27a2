// The admin API's bounded reads, on the model, whose pages can be short.
import { openAdmin } from '../../lib/admin';
import { openAggregate } from '../../lib/admin/state';
import { withFailure } from '../../lib/parking/chain';
import { saveParked, waitingRecord } from '../../lib/parking/store';
import { nothing, story } from '../stories/kit';

const ME = { who: 'me' };
/** The first chain is longer than one step, so that a step begins in the middle of it. */
const CHAINS = [
  ['a-long', 'a', 1200, 'Error: timeout after 30 s'],
  ['a-long', 'b', 2, 'Error: Bad Address'],
  ['b-short', 'a', 3, 'Error: timeout after 31 s'],
  ['c-other', 'a', 2, 'Error: Bad Address'],
];
const routes = [
  { type: 'Work', when: { tier: ['gold'] }, to: 'b' },
  { type: 'Work', to: 'a' },
];

let world, admin, queries;
beforeAll(async () => {
  const handlers = { Work: nothing };
  world = await story([{ handlers }, { handlers, endpoint: 'b' }], {
    config: { routes, subscriptions: { Done: ['a', 'b'] } },
  });
  const { store } = world.ports;
  const query = (...args) => ++queries && store.query(...args);
  admin = openAdmin({ ...world.ports, store: { ...store, query } });
  for (const [key, chain, length, error] of CHAINS) {
    for (let n = 1; n <= length; n++) {
      const message = { id: `${key}-${n}`, type: 'Work', key, raw: `{"n":"#${n}#"}`, sentAt: 0, sequence: String(n) };
      const record = waitingRecord(world.ports, { group: key, chain, source: 's', generation: 1, message });
      const failure = { history: [{ at: 0, node: 'n', error }], failures: 1 };
      await world.run(saveParked(world.ports, n === 1 ? withFailure(record, failure) : record));
    }
  }
});
beforeEach(() => (queries = 0));

async function everyPage(read) {
  const pages = [];
  do pages.push(await world.run(read(pages.at(-1)?.next)));
  while (pages.at(-1).next !== undefined);
  return pages;
}
const everyRow = async (read) => (await everyPage(read)).flatMap(({ rows }) => rows);

async function listed(selection) {
  const failures = [];
  for await (const failure of admin.failures(selection)) failures.push(failure);
  return failures;
}

it.each([
  [{}, 1207],
  [{ key: 'a-long' }, 1202],
  [{ status: 'failed' }, 4],
  [{ search: 'bad address' }, 4],
  [{ search: 'AFTER 30' }, 1200],
  [{ search: '#1100#' }, 1],
  [{ record: '2:a:b-short' }, 1],
])('the pages of %j are what the command lists, and each takes at most one query', async (selection, count) => {
  const pages = await everyPage((after) => admin.failurePage(selection, { after, limit: 100 }));
  expect(queries).toBeLessThanOrEqual(pages.length);
  expect(Math.max(...pages.map(({ rows }) => rows.length))).toBeLessThanOrEqual(100);
  const all = await world.run(listed(selection));
  expect(all).toHaveLength(count);
  expect(pages.flatMap(({ rows }) => rows)).toEqual(all);
});

it("a tally's steps add up to the command's groups, and a group's id selects just what was counted", async () => {
  const steps = await everyPage((after) => admin.tally({}, { after, forRetry: true }));
  expect(steps.length).toBeGreaterThan(1);
  const rows = steps.flatMap((step) => step.rows);
  const sum = (id, field) => rows.reduce((total, row) => total + (row.id === id ? row[field] : 0), 0);
  const groups = await world.run(admin.failureGroups({}));
  expect(groups.map(({ failed, waiting }) => [failed, waiting])).toEqual([
    [2, 1201],
    [1, 1],
    [1, 1],
  ]);
  expect(new Set(rows.map(({ id }) => id)).size).toBe(3);
  for (const { endpoint, error, failed, waiting } of groups) {
    const { id } = rows.find((row) => row.endpoint === endpoint && row.error === error);
    expect([sum(id, 'failed'), sum(id, 'waiting')]).toEqual([failed, waiting]);
    expect(await world.run(admin.countFailures({ errorGroup: id }))).toMatchObject({ failed, waiting });
    expect(id).not.toMatch(/timeout|Address/);
  }
  expect(steps.reduce((total, { retry }) => total + (retry.destinations.a ?? 0), 0)).toBe(1205);
});

it('what waits behind a message is the rest of its own chain, in order', async () => {
  const rows = await everyRow((after) => admin.waitingPage('1195:a:a-long', { after, limit: 2 }));
  expect(rows.map(({ commandId }) => commandId)).toEqual([1196, 1197, 1198, 1199, 1200].map((n) => `a-long-${n}`));
});

it('a record that has gone is not searched for, and a cursor that is none is refused', async () => {
  expect(await world.run(admin.failureDetail({ record: '9:a:b-short' }))).toEqual({ refused: { code: 'no-match' } });
  expect(queries).toBe(0);
  await expect(world.run(admin.failurePage({}, { after: 'x', limit: 1 }))).rejects.toThrow('go back to its first page');
});

it('explaining a key can stop counting a long chain, and still finds what holds it elsewhere', async () => {
  const { a, b } = (await world.run(admin.explain('a-long', 10))).endpoints;
  expect([a.parked, b.parked, b.heldBy.error]).toEqual([10, 2, 'Error: Bad Address']);
  expect((await world.run(admin.explain('a-long'))).endpoints.a.parked).toBe(1200);
});

it('the pages of an aggregate have each of its states once, as text', async () => {
  const keys = Array.from({ length: 7 }, (_, index) => `key ${index}`);
  for (const [aggregate, key] of [...keys.map((key) => ['order', key]), ['other', 'key 1'], ['order', 'else']]) {
    const store = openAggregate(world.ports, aggregate);
    const { base } = await world.run(store.load(key));
    await world.run(store.replace(base, { key, version: 1, state: '12345678901234567890' }));
  }
  const rows = await everyRow((after) => admin.statePage({ aggregate: 'order', search: 'KEY' }, { after, limit: 3 }));
  expect(rows.map(({ key }) => key).sort()).toEqual(keys);
  expect(rows[0].preview).toBe('12345678901234567890');
});

it('the pages of the audit come newest first', async () => {
  for (const reason of ['one', 'two', 'three']) {
    await world.run(admin.retry({ ...ME, reason }, { key: 'none' }));
    await world.advance(5);
  }
  const reasons = async (search) =>
    (await everyRow((after) => admin.auditPage(search, { after, limit: 1 }))).map(({ reason }) => reason);
  expect([await reasons(undefined), await reasons('TW')]).toEqual([['three', 'two', 'one'], ['two']]);
});

it.each([
  [{ raw: '{"type":"Work","tier":"gold"}' }, ['b'], ['taken', 'not-reached']],
  [{ type: 'Work', raw: 'not JSON' }, ['a'], ['unmatched', 'taken']],
  [{ raw: '{"detail-type":"Done"}' }, ['a', 'b'], []],
  [{ type: 'Work', raw: '{}', published: true }, [], []],
])('the trace of %j names its endpoints and the routes that were tried', async (message, endpoints, verdicts) => {
  const trace = await world.run(admin.trace(message));
  expect([trace.endpoints, trace.routes.map(({ verdict }) => verdict), trace.unroutable]).toEqual([
    endpoints,
    verdicts,
    undefined,
  ]);
});

it('a count of all that is parked ends when nobody waits for it', async () => {
  await world.run(admin.addRedirect(ME, { from: 'a', to: 'b' }));
  expect(await world.run(admin.redirects())).toMatchObject([{ parked: 1205 }]);
  queries = 0;
  await expect(world.run(admin.redirects(AbortSignal.abort()))).rejects.toThrow('aborted');
  expect(queries).toBe(0);
});
