import { once } from 'node:events';
import { createServer } from 'node:http';
import { startNode, Rejected, Unavailable } from 'laneway/node';
import { explainKey } from '../../lib/admin/explain';
import { parkLoose } from '../../lib/parking/store';
import { eachAtOnce } from '../../lib/platform/async/locks';
import { LANEWAY, startLocal, until } from '../support/local';

const config = {
  name: 'shop',
  endpoints: { orders: { lanes: 4 }, archive: { lanes: 1 } },
  routes: [{ type: 'Add', to: 'orders' }],
};
const HOSTILE = '\x1b]0;owned\x07\x9b2J\u202e';

function Add({ body, raw }, ctx) {
  if (body.fail) throw new Error(body.fail);
  if (body.down) throw new Unavailable(body.down);
  if (body.reject) throw new Rejected(body.reject);
  return (ctx.state = [...(ctx.state ?? []), raw]).length;
}

let local;
let nodes = [];
const explain = (key) => explainKey(local.ports, key);
const stateOf = async (key) => (await explain(key)).state.list;
const untilParked = (key, count) =>
  until(`${count} parked`, async () => (await explain(key)).endpoints.orders.parked === count);
const sendLines = (...commands) =>
  local.run(['send', '--file', '-'], {
    input: commands.map((command) => JSON.stringify({ type: 'Add', ...command })).join('\n'),
  });
const nodeOf = async (key) => (await explain(key)).endpoints.orders.node;

beforeAll(async () => {
  local = await startLocal(config);
  const options = {
    ...local.options,
    log: local.ports.log,
    endpoint: 'orders',
    handlers: { Add },
    queries: { Add: ({ body }, ctx) => ctx.state[body.index] },
    retry: { attempts: 1 },
  };
  nodes = await Promise.all(
    ['ash', 'birch'].map((name) => startNode({ ...options, name, aggregate: { name: 'list' } })),
  );
  await local.untilPlaced('ash', 'birch');
});
afterAll(async () => {
  await Promise.all(nodes.map((node) => node.stop()));
  await local.stop();
});

it('status shows the routers, and each lane on one node', async () => {
  const { stdout } = await local.run(['--json', '--context', local.env.LANEWAY_CONTEXT, 'status'], {
    env: { LANEWAY_CONTEXT: 'other' },
  });
  const status = JSON.parse(stdout);
  expect(status).toMatchObject({
    leader: 'router-1',
    routers: [
      { name: 'router-1', role: 'leader' },
      { name: 'router-2', role: 'standby' },
    ],
    nodes: [
      { name: 'ash', endpoint: 'orders' },
      { name: 'birch', endpoint: 'orders' },
    ],
  });
  expect(status.nodes.flatMap(({ lanes }) => lanes).sort()).toEqual([0, 1, 2, 3]);
});

it('query prints the answer, changes nothing, and exits with 1 if the query fails', async () => {
  await local.json('send', 'Add', 'asked', '7', '--wait');
  expect(await local.run(['query', 'Add', 'asked', '{"index":0}'])).toMatchObject({ code: 0, stdout: '"7"\n' });
  expect(await stateOf('asked')).toEqual(['7']);
  const failed = await local.run(['query', 'Add', 'never sent to', '--json']);
  expect([failed.code, JSON.parse(failed.stdout).status]).toEqual([1, 'failed']);
});

describe('send', () => {
  it('with --wait prints the result, names the context on stderr, and sends the body untouched', async () => {
    const body = '{"n": 12345678901234567890, "face": "😀"}';
    const { code, stdout, stderr } = await local.run(['send', 'Add', 'ключ', body, '--id', 'one', '--wait', '--json']);
    expect([code, JSON.parse(stdout)]).toEqual([0, { id: 'one', status: 'handled', value: 1 }]);
    expect(stderr).toBe('Context laneway-local-shop (shop) in us-east-1\n');
    expect(await local.json('explain', 'ключ')).toMatchObject({
      endpoints: {
        orders: { lane: expect.any(Number), node: expect.stringMatching(/ash|birch/), parked: 0 },
        archive: { lane: 0, node: null },
      },
      state: { list: [body] },
    });
  });

  it('with --wait fails for a rejected command, which failures --rejected then lists', async () => {
    expect(await local.run(['send', 'Add', 'r', '{"reject":"closed"}', '--wait'])).toMatchObject({
      code: 1,
      stdout: 'Rejected: closed\n',
    });
    await until(
      'the rejection',
      async () => (await local.json('failures', '--rejected', '--key', 'r'))[0]?.reason === 'closed',
    );
  });

  it("sends nothing of a file with a bad line, and each key's commands of a good one in order", async () => {
    const bad = await sendLines({ key: 'f0', body: 'never' }, { type: 'add ', key: 'f0' });
    expect(bad).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('line 2: no route takes the type "add "; spell it "Add"'),
    });
    const commands = Array.from({ length: 60 }, (_, body) => ({ key: `f${body % 3}`, body }));
    expect(await sendLines(...commands)).toMatchObject({ code: 0, stdout: 'Sent 60 commands.\n' });
    await local.json('send', 'Add', 'f0', '60', '--wait');
    expect(await stateOf('f0')).toEqual(Array.from({ length: 21 }, (_, index) => String(index * 3)));
  });

  it('stops where SQS refuses, so that nothing overtakes, and says how far it came', async () => {
    const offered = [];
    const sqs = createServer(async (request, response) => {
      const [{ Id, MessageBody }] = JSON.parse(Buffer.concat(await request.toArray()).toString()).Entries;
      const refused = offered.push(JSON.parse(MessageBody).n) === 3;
      response
        .writeHead(refused ? 403 : 200)
        .end(JSON.stringify(refused ? { __type: 'AccessDenied' } : { Successful: [{ Id }] }));
    });
    await once(sqs.listen(0, '127.0.0.1'), 'listening');
    // Each is too large to share a pack.
    const bulk = 'x'.repeat(100_000);
    const input = [1, 2, 3, 4, 5].map((n) => JSON.stringify({ type: 'Add', key: 'k', body: { n, bulk } })).join('\n');
    const env = { AWS_ENDPOINT_URL_SQS: `http://127.0.0.1:${sqs.address().port}` };
    const { code, stderr } = await local.run(['send', '--file', '-'], { input, env });
    sqs.close();
    expect([code, offered]).toEqual([1, [1, 2, 3]]);
    expect(stderr).toMatch(/2 of 5 commands went, among them all before line 3.*permission denied/);
  });
});

describe('a failed command with one behind it', () => {
  const park = async (key, fail = 'broken') => {
    await sendLines({ key, body: { fail } }, { key, body: 2 });
    await untilParked(key, 2);
  };

  it('is listed, and runs first once its body is corrected, which the audit records', async () => {
    await park('fix');
    const list = await local.json('failures', '--endpoint', 'orders', '--key', 'fix');
    expect(list).toMatchObject([
      { endpoint: 'orders', type: 'Add', key: 'fix', status: 'failed', error: 'Error: broken' },
      { status: 'waiting', error: null },
    ]);
    expect(await local.json('failures', list[0].id)).toMatchObject({
      raw: '{"fail":"broken"}',
      history: [{ error: 'Error: broken' }],
    });
    expect(await local.json('retry', '--key', 'fix', '--dry-run')).toMatchObject({
      failed: 1,
      waiting: 1,
      destinations: { orders: 2 },
    });
    expect((await local.run(['retry', '--key', 'fix', '--body', '1'])).stderr).toContain(
      'several parked messages match',
    );

    await local.json('retry', '--id', list[0].id, '--body', '1', '--reason', 'a typo');
    await untilParked('fix', 0);
    expect(await stateOf('fix')).toEqual(['1', '2']);
    expect(await local.json('audit', '--limit', '2')).toContainEqual(
      expect.objectContaining({
        action: 'correct',
        reason: 'a typo',
        original: expect.objectContaining({ raw: '{"fail":"broken"}' }),
      }),
    );
  });

  it('is discarded only with --yes where nobody can be asked, and the other then runs', async () => {
    await park('drop');
    const args = ['discard', '--key', 'drop', '--status', 'failed'];
    expect(await local.run(args)).toMatchObject({ code: 1, stderr: expect.stringContaining('add --yes') });
    expect(await local.json(...args, '--yes')).toEqual({ discarded: 1 });
    await untilParked('drop', 0);
    expect(await stateOf('drop')).toEqual(['2']);
  });

  it('cannot control the terminal through its key or its error', async () => {
    await park(HOSTILE, HOSTILE);
    const [{ id, key }] = await local.json('failures', '--key', HOSTILE);
    expect(key).toBe(HOSTILE);
    const views = [
      ['failures'],
      ['failures', id],
      ['failures', '--group'],
      ['failures', '--json'],
      ['explain', HOSTILE],
    ];
    for (const { stdout } of await Promise.all(views.map((args) => local.run(args)))) {
      expect(stdout).toContain('owned');
      expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    }
  });
});

it('a key that is held back shows as text in every view, stays out of the list that scripts read, and can be parked', async () => {
  const key = `down${HOSTILE}`;
  await sendLines({ key, body: { down: HOSTILE } });
  await until('a held-back key', async () => (await local.json('status')).heldBack.some(({ error }) => error));
  const views = [['status'], ['explain', key], ['failures', '--key', key], ['failures', '--held-back']];
  for (const { stdout } of await Promise.all(views.map((args) => local.run(args)))) {
    expect(stdout).toMatch(/Held back at orders since .*\n[^]*Unavailable: .*owned/);
    expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  const listed = await local.run(['failures', '--key', key, '--json']);
  expect([JSON.parse(listed.stdout), listed.stderr]).toEqual([[], expect.stringContaining('--held-back')]);

  expect((await local.run(['park'])).stderr).toContain('say which');
  expect(await local.json('park', '--key', key)).toMatchObject({ keys: 1 });
  await untilParked(key, 1);
  await local.json('retry', '--key', key, '--body', '{}');
  await untilParked(key, 0);
});

it('failures lists many pages as one JSON value, and ends quietly when its reader goes', async () => {
  const groups = Array.from({ length: 250 }, (_, index) => `many-${index}`);
  await eachAtOnce(groups, 8, (group) => {
    const message = { id: group, type: 'Lost', key: group, raw: 'x'.repeat(6000), sentAt: 0, sequence: '1' };
    return parkLoose(
      local.ports,
      { group, chain: '-', source: 'e', generation: 1, message },
      { node: 'test', error: 'no route' },
    );
  });
  expect((await local.json('failures', '--type', 'Lost')).map(({ key }) => key)).toEqual(groups.sort());
  const unread = local.start(LANEWAY, ['failures']);
  unread.process.stdout.destroy();
  expect([await unread.exited, unread.stderr]).toEqual([0, '']);
});

describe('placement', () => {
  it('pins and spreads keys, shows that in routes, and undoes it', async () => {
    await local.json('spread', 'p', 'q', '--endpoint', 'orders');
    await local.json('pin', 'p', '--endpoint', 'orders', '--node', 'birch');
    await until(
      'p on birch and q on ash',
      async () => (await nodeOf('p')) === 'birch' && (await nodeOf('q')) === 'ash',
    );
    expect(await local.json('routes')).toMatchObject({
      pins: [{ key: 'p' }],
      config: { endpoints: { orders: { spread: [['p', 'q']] } } },
    });
    await Promise.all([local.json('unpin', 'p'), local.json('unspread', 'p', 'q', '--endpoint', 'orders')]);
    expect(await local.json('routes')).toMatchObject({ pins: [], spreads: [], config: null });
  });

  it('drains a node and gives it lanes again, while tail shows the decisions and heartbeats', async () => {
    const tail = local.start(LANEWAY, ['tail', '--json']);
    await local.json('drain', 'ash', '--wait');
    expect(nodes[0].health().lanes).toEqual([]);
    await local.json('undrain', 'ash');
    await local.untilPlaced('ash', 'birch');
    await until(
      'the drain in tail',
      () => tail.stdout.includes('its node is drained') && tail.stdout.includes('heartbeat"'),
    );
    expect(await tail.end('SIGINT')).toBe(0);
    const events = tail.stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(events.filter(({ what }) => what === 'applied drain node=ash')).toHaveLength(1);
  });

  it("keeps a paused endpoint's commands queued until it is resumed, as status --watch shows", async () => {
    expect((await local.run(['pause', 'ordrs'])).stderr).toContain('did you mean "orders"?');
    await local.json('pause', 'orders');
    const watch = local.start(LANEWAY, ['status', '--watch']);
    expect((await local.run(['send', 'Add', 'held', '1', '--timeout', '1'])).stdout).toContain('no result yet');
    await until('the backlog in status', () => /orders +2 +4 +[1-9]\d* +paused/.test(watch.stdout));
    expect(await watch.end('SIGTERM')).toBe(0);
    await local.json('resume', 'orders');
    expect(await local.json('send', 'Add', 'held', '2', '--wait')).toMatchObject({ value: 2 });
  });
});

it('send delays a command, and timers lists and cancels it', async () => {
  const lines = [
    { key: 'later', at: '2099-01-01T01:00+01:00' },
    { key: 'later', body: 'ran', afterMs: 100 },
  ];
  const [sent] = await Promise.all([local.json('send', 'Add', 'later', '--after', '2h'), sendLines(...lines)]);
  await until('one to run', async () => (await stateOf('later')) && (await explain('later')).timers.length === 2);
  const [listed, { stdout }] = await Promise.all([
    local.json('timers', '--key', 'later'),
    local.run(['explain', 'later']),
  ]);
  expect(listed).toMatchObject([
    { key: 'later', name: null, type: 'Add', id: sent.id },
    { dueAt: Date.UTC(2099, 0, 1) },
  ]);
  expect(stdout).toMatch(/2099-01-01T00:00:00Z +\(delayed command\) +Add/);
  expect(await local.json('timers', 'cancel', '--id', sent.id, '--yes')).toEqual({ cancelled: 1, tooLate: 0 });
  expect([await stateOf('later'), (await explain('later')).timers]).toEqual([['"ran"'], [listed[1]]]);
});
