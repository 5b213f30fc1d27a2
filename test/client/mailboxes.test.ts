import { retry } from '../../lib/admin/retry';
import { readOwnResult, writeResult } from '../../lib/messaging/results';
import { DEPLOYMENT } from '../../lib/protocol/deployment';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { DEPLOYMENT_KEY } from '../../lib/routing/deployment-store';
import { Count, defaultWorld, HOUR_MS, skip } from '../faults/kit';
import { customerWorld, itemsWith } from '../state/kit';
import { keysOf, OPERATOR, range, sendPlain, text } from '../stories/kit';

const counting = (handlers = {}, more = {}) =>
  defaultWorld([{ aggregate: { name: 'count' }, retry: { attempts: 1 }, handlers: { Count, ...handlers }, ...more }]);
const askAll = (world, keys, options = (_index) => ({})) =>
  world.withClient((client) => Promise.all(keys.map((key, index) => client.request('Count', key, {}, options(index)))));
const calls = (world, operation) => world.meter.total({ target: 'result#', operation }).requests;

async function resultsFromAnotherClient(world, keys, answers) {
  const other = await world.startClient('other');
  return world.run(Promise.all(answers.map(({ id }, index) => other.result(keys[index], id, { type: 'Work' }))));
}

describe('many callers of one client', () => {
  it.each([
    ['300 keys', keysOf(300)],
    ['more keys than a mailbox has slots', keysOf(1200)],
  ])('on %s share their writes and looks, and any client finds each result by its id', async (_, keys) => {
    const world = await counting();
    const answers = await askAll(world, keys);

    expect(answers).toMatchObject(keys.map(() => ({ status: 'handled', value: 1 })));
    expect(calls(world, 'put')).toBeLessThan(keys.length / 5);
    expect(calls(world, /get|query/)).toBeLessThan(keys.length / 5);
    expect(await resultsFromAnotherClient(world, keys, answers)).toEqual(answers);
  });

  it('on one key take no more writes than there are commits', async () => {
    const world = await counting();
    const answers = await askAll(world, Array(100).fill('k'));

    expect(answers.map(({ value }) => value)).toEqual(range(100, 1));
    expect(calls(world, 'put')).toBeLessThanOrEqual(world.meter.total({ target: 'state#', operation: 'put' }).requests);
  });

  it('with ids of their own share their looks, and each result has an item that older clients read', async () => {
    const [world, keys] = [await counting(), keysOf(300)];
    const answers = await askAll(world, keys, (index) => ({ id: `id ${index}` }));

    expect(calls(world, /get|query/)).toBeLessThan(keys.length / 5);
    for (const [index, { id, ...result }] of answers.entries())
      expect(await world.run(readOwnResult(world.ports, { key: keys[index], id }))).toEqual({
        ...result,
        confirmed: { until: expect.any(Number), copy: expect.any(String) },
      });
  });

  it('are answered promptly by nodes that know no mailboxes', async () => {
    const [world, keys] = [await defaultWorld([]), keysOf(200)];
    const client = await world.startClient('client');
    const answers = Promise.all(keys.map((key, n) => client.request('Count', key, {}, { id: `${n}` })));
    await world.advance(200);
    const results = keys.map((key, n) => writeResult(world.ports, { key, id: `${n}` }, { status: 'handled' }, HOUR_MS));
    await world.run(Promise.all(results));

    expect(await world.run(answers, 500)).toMatchObject(keys.map(() => ({ status: 'handled' })));
  });

  it('take few reads however long they all wait', async () => {
    const world = await defaultWorld([]);
    const answers = askAll(world, keysOf(500), () => ({ timeoutMs: 10_000 }));
    const reads = [];
    world.time.after(9000, () => reads.push(calls(world, /get|query/)));

    expect(await answers).toMatchObject(range(500).map(() => ({ status: 'unknown' })));
    expect(reads[0]).toBeLessThan(250);
  });

  it('do not read the answered ones again and again while one of them waits long', async () => {
    const world = await counting({ Slow: (_command, _ctx, process) => process.sleep(25_000) });
    const client = await world.startClient('client');
    void client.request('Slow', 'slow');
    for (let left = 300; left > 0; left--) await world.run(client.request('Count', 'k'));

    expect(world.meter.total({ target: 'result#' }).readUnits).toBeLessThan(300 * 5);
  });
});

describe("a result under the client's own id", () => {
  it('has a UUID for its id, and is not found under another key or a guessed id', async () => {
    const world = await counting();
    const { id } = await world.request('Count', 'k');
    const guessed = { id: `${id.slice(0, -12)}000000000000` };

    expect(id).toMatch(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
    expect(await resultsFromAnotherClient(world, ['other', 'k'], [{ id }, guessed])).toMatchObject([
      { status: 'unknown' },
      { status: 'unknown' },
    ]);
  });

  it.each([0, HOUR_MS])('answers a repeat after %d ms, in an item that older clients read', async (ms) => {
    const world = await counting();
    const first = await world.request('Count', 'k');
    await skip(world, ms);

    expect(await world.request('Count', 'k', {}, { id: first.id })).toEqual({ ...first, value: 1 });
    await world.untilIdle();
    if (ms > 0) expect(await world.run(readOwnResult(world.ports, { key: 'k', ...first }))).toMatchObject({ value: 1 });
  });

  it('is gone after the window', async () => {
    const world = await counting({}, { idWindowHours: 1 });
    const answer = await world.request('Count', 'k');
    await skip(world, HOUR_MS);

    expect(await resultsFromAnotherClient(world, ['k'], [answer])).toMatchObject([{ status: 'unknown' }]);
  });

  it('can be large', async () => {
    const value = 'x'.repeat(200_000);
    const world = await counting({ Large: () => value });
    const answer = await world.request('Large', 'k');

    expect(answer).toMatchObject({ status: 'handled', value });
    expect(await resultsFromAnotherClient(world, ['k'], [answer])).toEqual([answer]);
  });

  it('says `parked` promptly, and is replaced in the same item after a retry', async () => {
    let isBroken = true;
    const world = await counting({ Count: () => (isBroken ? Promise.reject(new Error('a bug')) : 7) });
    const answer = (await world.startClient('client')).request('Count', 'k');
    await world.until(() => world.inspect.parked().length > 0);
    const { id, status } = await world.run(answer, 300);
    isBroken = false;
    await world.run(retry(world.ports, OPERATOR, { key: 'k' }));
    await world.untilIdle();

    expect(status).toBe('parked');
    expect(await world.run(readOwnResult(world.ports, { key: 'k', id }))).toEqual({
      status: 'handled',
      value: 7,
      confirmed: { until: expect.any(Number) },
    });
  });

  it("is erased with its key, and leaves other keys' results in the same item", async () => {
    const [world, keys] = [await customerWorld(undefined, { latencyMs: [8, 8] }), keysOf(10)];
    const ask = (client) => keys.map((key) => client.request('Keep', key, { email: `${key}@example.com` }));
    const [, ...others] = await world.withClient((client) => Promise.all(ask(client)));
    expect(world.table.scan(PARTITIONS.mailbox).length).toBeLessThan(5);

    expect(await world.erase(keys[0])).toMatchObject({ results: 1 });
    expect(itemsWith(world, `${keys[0]}@`)).toEqual([]);
    expect(await resultsFromAnotherClient(world, keys.slice(1), others)).toEqual(others);
  });

  it('is in no mailbox while the stack is too old to let senders read one', async () => {
    const world = await counting();
    const item = world.table.get(DEPLOYMENT_KEY);
    world.table.put({ ...item, data: DEPLOYMENT.encode({ ...DEPLOYMENT.decode(item.data), mailboxes: undefined }) });

    expect(await askAll(world, keysOf(10))).toMatchObject(range(10).map(() => ({ status: 'handled' })));
    expect([world.inspect.letters(), calls(world, 'query')]).toEqual([[], 0]);
  });

  it('opens as it was first stored', async () => {
    const world = await counting();
    const id = '01234567-89ab-8005-8cde-f0f0f0f0f0f0';
    const data = `{"v":1,"letters":[{"key":"k","id":"${id}","result":{"status":"handled","value":3}}]}`;
    world.table.put({ pk: 'result# mailbox#0123456789abcde', sk: '007 a', rev: 'a', data, expiresAt: 2 ** 32 });

    expect(await resultsFromAnotherClient(world, ['k'], [{ id }])).toEqual([{ id, status: 'handled', value: 3 }]);
  });
});

it('a plain SQS and DynamoDB client gets a result as docs/sending.md says', async () => {
  const world = await counting();
  const attributes = { type: text('Count'), laneway: text('{"v":1,"reply":true}') };
  await sendPlain(world, { group: 'k', deduplicationId: 'the-id', body: '{}', attributes });
  await world.untilIdle();

  expect(JSON.parse(world.table.get({ pk: 'result#k', sk: 'the-id' }).data)).toMatchObject({
    status: 'handled',
    value: 1,
  });
});
