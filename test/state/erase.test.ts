import { openAdmin } from '../../lib/admin';
import { Unavailable } from '../../lib/node/errors';
import { DAY_MS } from '../../lib/protocol/timing';
import { enqueue, MINUTE_MS, skip } from '../faults/kit';
import { deployed } from '../serverless/kit';
import { OPERATOR } from '../stories/kit';
import { customers, customerWorld, itemsWith, Keep, withOperator } from './kit';

const email = 'ada@example.org';
const partitionsWith = (world, text) => [...new Set(itemsWith(world, text).map(({ pk }) => pk.split('#')[0]))].sort();

/** Leaves the address wherever a context can keep one, and holds the key. */
async function spread(world, key, address) {
  const body = (more = {}) => ({ email: address, ...more });
  const padded = (bytes, more = {}) => ({ padding: 'x'.repeat(bytes), ...body(more) });
  await world.request('Keep', key, body({ reminds: 10 * MINUTE_MS }), { id: 'first' });
  await world.request('Keep', key, body({ rejects: true }));
  await world.keep(key, padded(9000, { forwardTo: 'b' }));
  await world.keep(key, body({ tells: `${key}'s friend`, told: padded(400_000, { rejects: false, tells: 'nobody' }) }));
  await world.keep(key, padded(1_048_400));
  await world.send('Keep', key, body(), { afterMs: 10 * MINUTE_MS, id: 'delayed' });
  await world.set(key, JSON.stringify([address, 'x'.repeat(9000)]));
  await world.set(key, JSON.stringify([address]));
  await world.keep(key, padded(9000, { fails: true }));
  await world.run(world.admin.discard(OPERATOR, { key }));
  await world.keep(`${key}'s shop`, { tells: key, told: body({ fails: true }) });
  await world.keep(key, padded(400_000), { id: 'parked' });
  await world.send('Keep', key, body(), { id: 'waiting' });
  await world.untilIdle();
}

const after = (ms, handler) => (command, ctx, process) => process.sleep(ms).then(() => handler(command, ctx));
const twoEndpoints = (options = {}) => customerWorld([customers('a'), customers('b')], options);

describe('erasing a key', () => {
  it.each(['ada', 'Ada Lovelace'])(
    "leaves none of the data of %j in any table, and all of another key's",
    async (key) => {
      const world = await twoEndpoints();
      await spread(world, key, email);
      await spread(world, 'bob', 'bob@example.org');
      await world.advance(3000);
      const others = itemsWith(world, 'bob@example.org');
      const everywhere = ['audit', 'parked', 'payload', 'rejected', 'result', 'state', 'timer'];
      expect(partitionsWith(world, email)).toEqual(everywhere);

      const counts = { states: 1, timers: 2, parked: 3, rejections: 1, auditBodies: 3 };
      expect(await world.erase(key)).toMatchObject({ ...counts, complete: true, queuedAt: [] });
      expect(itemsWith(world, email)).toEqual([]);
      expect(itemsWith(world, 'bob@example.org')).toEqual(others);
      const audit = await world.audit();
      expect(audit[0]).toMatchObject({ action: 'erase', who: OPERATOR.who });
      expect(audit.filter(({ action }) => action === 'discard').map(({ details }) => details.erased)).toEqual([
        undefined,
        true,
      ]);

      await world.keep(key, { email: 'new' });
      expect(world.stateOf(key)).toEqual(['new']);
    },
  );

  it('is not undone by a repeat of a command that was applied, parked or delayed, nor by a timer', async () => {
    const world = await twoEndpoints();
    await spread(world, 'ada', email);
    await world.erase('ada');
    await skip(world, 11 * MINUTE_MS);
    for (const id of ['first', 'parked', 'waiting', 'delayed']) await world.keep('ada', { email }, { id });
    expect(itemsWith(world, email)).toEqual([]);
  });

  it('is not undone by a commit that was on its way, nor by the same message coming again', async () => {
    const world = await customerWorld();
    const [node] = world.nodes;
    let land;
    const heldBy = new Promise((resolve) => (land = resolve));
    world.network.interceptors.add(({ process, target, operation }) =>
      process === node && operation === 'put' && target === 'state#ada' ? { heldBy } : undefined,
    );
    enqueue(world, 'Keep', 'ada', { email });
    await world.until(() => world.handled('ada').length > 0);
    await world.advance(100);
    node.freeze();
    await world.startNode(customers());
    await world.until(() => world.stateOf('ada'));
    await world.erase('ada');
    land();
    node.thaw();
    await world.advance(5000);
    expect(itemsWith(world, email)).toEqual([]);
  });

  it("does not let a timer's signal that comes again store its body", async () => {
    const world = await customerWorld();
    let signal;
    world.queue(world.deployment.entryQueueUrl).onAccept = ({ message }) => {
      if (message.body.includes('"kind":"timer"')) signal ??= message;
    };
    await world.keep('ada', { email, reminds: MINUTE_MS });
    await world.erase('ada');
    world.queue(world.deployment.entryQueueUrl).send([{ ...signal, deduplicationId: 'late' }]);
    await world.untilIdle();
    expect(itemsWith(world, email)).toEqual([]);
    await skip(world, MINUTE_MS);
    expect([world.calls.length, world.table.scan('due#')]).toEqual([1, []]);
  });

  it('remembers a first command that was parked before the key had any state', async () => {
    const world = await customerWorld();
    await world.keep('ada', { email, fails: true }, { id: 'only' });
    await world.erase('ada');
    await skip(world, 6 * MINUTE_MS);
    expect(await world.request('Keep', 'ada', { email }, { id: 'only' })).toMatchObject({ status: 'rejected' });
    expect(itemsWith(world, email)).toEqual([]);
  });

  it('first lets the commands run that are queued, and those that they send to the key', async () => {
    const world = await customerWorld([customers('a', { handlers: { Keep: after(700, Keep) } })]);
    enqueue(world, 'Keep', 'ada', { tells: 'ada', told: { tells: 'ada', told: { email } } });
    expect(await world.erase('ada')).toMatchObject({ states: 1, queuedAt: [] });
    await world.untilIdle();
    expect(itemsWith(world, email)).toEqual([]);
  });

  it('first lets a command run that endpoints with no aggregate are forwarding', async () => {
    const forwarder = (endpoint, to) => ({
      endpoint,
      handlers: { Keep: after(1000, (_command, ctx) => ctx.forward(to)) },
    });
    const nodes = [forwarder('a', 'b'), forwarder('b', 'c'), customers('c', { handlers: { Keep: after(1000, Keep) } })];
    const world = await customerWorld(nodes, {
      config: { endpoints: { a: { lanes: 1 }, b: { lanes: 1 }, c: { lanes: 1 } } },
    });
    enqueue(world, 'Keep', 'ada', { email });
    expect(await world.erase('ada')).toMatchObject({ states: 1, queuedAt: [] });
    await world.untilIdle();
    expect(itemsWith(world, email)).toEqual([]);
  });

  it('is not undone by a delayed command that would fall due while the table is read', async () => {
    const world = await customerWorld([customers('a', { handlers: { Keep: after(3000, Keep) } })]);
    await world.send('Keep', 'ada', { email }, { afterMs: 4000 });
    world.network.interceptors.add(({ process, operation }) =>
      process === world.operator && operation === 'scan' ? { heldBy: process.sleep(5000) } : undefined,
    );
    expect(await world.erase('ada')).toMatchObject({ timers: 1, queuedAt: [] });
    await world.advance(5000);
    expect(itemsWith(world, email)).toEqual([]);
  });

  it.each([0, 9000])(
    'loses no command of %i bytes that the key has committed and not yet sent to another',
    async (bytes) => {
      const world = await customerWorld();
      const [node] = world.nodes;
      world.network.observers.add(({ process, operation, target }) => {
        if (process === node && operation === 'put' && target === 'state#ada') node.crash();
      });
      enqueue(world, 'Keep', 'ada', { tells: 'bob', told: { email: 'payment', padding: 'x'.repeat(bytes) } });
      await world.advance(8000);
      expect(await world.erase('ada')).toMatchObject({ queuedAt: ['a'] });
      await world.startNode(customers());
      await world.until(() => world.stateOf('bob'), MINUTE_MS);
      expect(await world.erase('ada')).toMatchObject({ queuedAt: [] });
      expect(itemsWith(world, 'payment').map(({ pk }) => pk)).toEqual(['state#bob']);
    },
  );

  it('leaves its error in no record of the keys that an outage held back with it', async () => {
    const down = ({ body }) => Promise.reject(new Unavailable(`no mail for ${body.email}`));
    const world = await customerWorld([customers('a', { handlers: { Keep: down } })]);
    enqueue(world, 'Keep', 'ada', { email });
    await world.advance(3000);
    for (let n = 0; n < 40; n++) enqueue(world, 'Keep', `other-${n}`);
    await world.advance(300);
    await world.run(world.admin.park(OPERATOR, {}));
    await world.erase('ada');
    expect(world.inspect.parked().some(({ error }) => error.startsWith('HeldBack'))).toBe(true);
    expect(itemsWith(world, email)).toEqual([]);
  });

  it('says that commands may be queued while the key goes on sending to itself', async () => {
    const again = ({ key, body }, ctx) => ctx.send('Keep', key, (ctx.state = body));
    const world = await customerWorld([customers('a', { handlers: { Keep: after(500, again) } })]);
    enqueue(world, 'Keep', 'ada', { email });
    expect((await world.erase('ada')).queuedAt).toContain('a');
  });

  it("returns only once the leader's view has lost the error of a command that has just been parked", async () => {
    const world = await customerWorld([customers('a', { retry: { attempts: 3 } })]);
    await world.send('Keep', 'ada', { email, fails: true });
    await world.until(() => world.inspect.parked().length > 0);
    expect(partitionsWith(world, email)).toContain('snapshot');
    expect(await world.erase('ada')).toMatchObject({ parked: 1, complete: true });
    expect(itemsWith(world, email)).toEqual([]);
  });

  it('parks and erases a command that is backing off', async () => {
    const world = await customerWorld([customers('a', { retry: { attempts: 5, backoffMs: 30_000 } })]);
    await world.send('Keep', 'ada', { email, fails: true });
    await world.advance(5000);
    expect(partitionsWith(world, email)).toEqual(['note', 'snapshot']);
    expect(await world.erase('ada')).toMatchObject({ parked: 1, queuedAt: [] });
    expect(itemsWith(world, email)).toEqual([]);
  });

  it('says where commands are still queued, and a stored one does not block its key', async () => {
    const world = await customerWorld();
    await world.ask({ kind: 'pause', endpoint: 'a' });
    await world.advance(2000);
    await world.send('Keep', 'ada', { padding: 'x'.repeat(1_048_400), email });
    await world.advance(1000);
    expect(await world.erase('ada')).toMatchObject({ payloads: 1, queuedAt: ['a'] });
    await world.ask({ kind: 'resume', endpoint: 'a' });
    await world.keep('ada', { email: 'new' });
    expect([world.stateOf('ada'), itemsWith(world, email)]).toEqual([['new'], []]);
  });

  it('says that commands may be queued where no router forwards them', async () => {
    const world = await customerWorld([], { routers: 0 });
    await world.set('ada', JSON.stringify([email]));
    await world.send('Keep', 'ada', { email });
    expect(await world.erase('ada')).toMatchObject({ states: 1, queuedAt: ['a', 'b'] });
  });

  it('drops a parked record that a late write brings back without its body', async () => {
    const world = await customerWorld();
    await world.keep('ada', { email, fails: true });
    await world.keep('ada', { padding: 'x'.repeat(9000), email });
    const late = world.table.scan('parked').at(-1);
    await world.erase('ada');
    world.table.put(late);
    await world.keep('ada', { email: 'new' });
    await skip(world, MINUTE_MS);
    await world.until(() => world.stateOf('ada'), 3 * MINUTE_MS);
    expect([world.stateOf('ada'), world.inspect.parked()]).toEqual([['new'], []]);
  });

  it('finishes when it is run again, wherever it has crashed', async () => {
    const world = await twoEndpoints();
    await spread(world, 'ada', email);
    // Each process crashes at its first write that takes some of the data, or a chunk of a payload.
    let [current, summary, crashes] = [undefined, undefined, 0];
    const countLeft = () => itemsWith(world, email).length + world.table.scan('payload#').length;
    let left = countLeft();
    world.network.observers.add(({ process, operation }) => {
      if (process !== current || !['put', 'deleteItem'].includes(operation)) return;
      const before = left;
      if ((left = countLeft()) < before) process.crash();
    });
    for (; !summary; crashes++) {
      current = world.spawn(`eraser-${crashes}`);
      void openAdmin(current.ports)
        .erase(OPERATOR, ['ada'])
        .then((done) => (summary = done));
      await world.until(() => summary || !current.alive);
    }
    expect(crashes).toBeGreaterThan(10);
    expect([itemsWith(world, email), world.inspect.parked('ada')]).toEqual([[], []]);
    expect(await world.audit()).not.toEqual([]);
  });

  it('leaves no row of the key but its audit record, once no copy of a command can come', async () => {
    const world = await customerWorld();
    for (let n = 0; n < 70; n++) await world.request('Keep', 'erased-key', { email });
    expect(partitionsWith(world, 'erased-key')).toEqual(['ids', 'result', 'state']);
    await world.erase('erased-key');
    const lasting = world.table.scan().filter(({ pk, expiresAt }) => pk.endsWith('#erased-key') && !expiresAt);
    expect([partitionsWith(world, 'erased-key'), lasting]).toEqual([['audit', 'ids', 'state'], []]);
  });

  it('works while the context sleeps, which then sleeps again', async () => {
    const node = { aggregate: { name: 'customer' }, handlers: { a: Keep } };
    const world = withOperator(await deployed({ nodes: { a: node }, lanes: 2 }));
    await world.request('a', 'ada', { email, reminds: DAY_MS });
    await world.untilAsleep();
    await world.set('bob', '["bob"]');
    await world.advance(5000);
    expect(world.isAsleep()).toBe(true);

    enqueue(world, 'a', 'ada', { email });
    expect(await world.erase('ada', 'bob')).toMatchObject({ states: 2, timers: 1, queuedAt: [] });
    await world.untilAsleep();
    expect([world.handled('ada').length, itemsWith(world, email)]).toEqual([2, []]);
  });
});

describe('the audit', () => {
  it.each([
    [undefined, ['audit', 'payload']],
    [2, []],
  ])('with a retention of %s days has a discarded body in %j after three', async (auditRetentionDays, left) => {
    const world = await customerWorld([customers()], { config: { auditRetentionDays } });
    await world.keep('ada', { padding: 'x'.repeat(9000), email, fails: true });
    await world.run(world.admin.discard(OPERATOR, { key: 'ada' }));
    world.hold({ operation: 'receive' });
    await skip(world, 2 * DAY_MS - MINUTE_MS);
    expect((await world.audit())[0].original.raw).toContain(email);
    await skip(world, 2 * MINUTE_MS);
    expect(await world.audit()).toHaveLength(left.length / 2);
    await skip(world, DAY_MS);
    expect(partitionsWith(world, email)).toEqual(left);
  });
});
