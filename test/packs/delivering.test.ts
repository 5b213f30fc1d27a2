import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { Count, defaultWorld } from '../faults/kit';
import { expectExactState, log, LOGGING, numbers, OPERATOR, range, story } from '../stories/kit';
import { burst, watchEntry, work } from './kit';

const EXTERNAL = {
  endpoints: { a: { lanes: 4 }, out: { external: true } },
  routes: [
    { type: 'Print', to: 'out' },
    { type: '*', to: 'a' },
  ],
};
const externalQueue = (world) => world.queue(world.deployment.laneUrls.out[0]);
const print = (client, n) => client.send('Print', 'k', { n }, { attributes: { page: n } });

describe('a command that fails in the middle of a pack', () => {
  async function parkedAt(failing) {
    const broken = new Set([failing]);
    const Work = (command, ctx) => {
      if (broken.has(command.body.n)) throw new Error('broken');
      log(command, ctx);
    };
    const world = await story([{ ...LOGGING, handlers: { Work }, retry: { attempts: 1 } }]);
    await burst(world, 30, work);
    await world.untilIdle();
    return { world, broken };
  }

  it('is parked with the rest behind it, after those before it have committed, and a retry runs them all', async () => {
    const { world, broken } = await parkedAt(12);
    expectExactState(world, [['k', 12]]);
    const parked = world.inspect.parked();
    expect(parked.map(({ status }) => status)).toEqual(['failed', ...Array(17).fill('waiting')]);
    expect(new Set(parked.map(({ message }) => message.sequence)).size).toBe(1);
    broken.clear();
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.untilIdle();
    expectExactState(world, [['k', 30]]);
  });

  it('can be discarded alone', async () => {
    const { world } = await parkedAt(12);
    await world.run(discard(world.ports, OPERATOR, { status: 'failed' }));
    await world.untilIdle();
    expect(world.inspect.state('log', 'k')).toEqual(range(30).filter((n) => n !== 12));
  });
});

describe('the commands of a pack', () => {
  it('each take their own route, and one with none is parked alone', async () => {
    const routes = [
      { type: 'Work', when: { n: [{ numeric: ['<', 10] }] }, to: 'b' },
      { type: 'Work', to: 'a' },
    ];
    const world = await story([LOGGING, { ...LOGGING, aggregate: { name: 'other' }, endpoint: 'b' }], {
      config: { routes },
    });
    const sizes = watchEntry(world);
    await burst(world, 40, (client, n) => client.send(n === 21 ? 'Lost' : 'Work', 'k', { n: n % 2 ? n + 10 : n / 4 }));
    await world.untilIdle();
    expect(Math.max(...sizes)).toBeGreaterThan(35);
    expect(world.inspect.state('other', 'k')).toEqual(range(20).map((n) => n / 2));
    expect(world.inspect.state('log', 'k')).toEqual(range(20).flatMap((n) => (n === 10 ? [] : 2 * n + 11)));
    expect(world.inspect.parked()).toMatchObject([{ message: { type: 'Lost' } }]);
  });

  it('keep their order through a move that comes while they run', async () => {
    const Work = (command, ctx, process) => process.sleep(10).then(() => log(command, ctx));
    const world = await story(['a', 'b'].map((endpoint) => ({ ...LOGGING, handlers: { Work }, endpoint })));
    await burst(world, 400, work);
    await world.deploy({ ...world.deployment.config, routes: [{ type: '*', to: 'b' }] });
    await world.until(() => world.inspect.table.generations.length > 1);
    expect(world.calls.length).toBeLessThan(400);
    await burst(world, 400, work, 400);
    await world.untilIdle();
    expectExactState(world, [['k', 800]]);
    expect([world.calls[0].endpoint, world.calls.at(-1).endpoint]).toEqual(['a', 'b']);
  });

  it('are not all run again when a node with no aggregate dies among them', async () => {
    const node = { handlers: { Work: (_command, _ctx, process) => process.sleep(20) } };
    const world = await story([node, node]);
    await burst(world, 500, work);
    await world.until(() => world.calls.length === 400);
    world.ownerOf('a', 'k').crash();
    await world.untilIdle();
    expect([...new Set(numbers(world.handled()))]).toEqual(range(500));
    expect(world.calls.length).toBeLessThan(560);
  });

  it('reach an external queue singly and unchanged', async () => {
    const world = await story([LOGGING], { config: EXTERNAL });
    const sizes = watchEntry(world);
    await burst(world, 50, print);
    await world.until(() => externalQueue(world).depth === 50);
    expect(sizes.length).toBeLessThan(5);
    expect(externalQueue(world).peek()).toMatchObject(
      range(50).map((n) => ({ message: { body: `{"n":${n}}`, group: 'k', attributes: { page: { value: `${n}` } } } })),
    );
  });

  it('are not forwarded again and again while a later one cannot be', async () => {
    const world = await story([LOGGING], { config: EXTERNAL });
    const { url } = externalQueue(world);
    const { ports } = world.leader();
    const { send } = ports.queues;
    let isDown = true;
    ports.queues.send = (to, messages) =>
      isDown && to === url ? Promise.reject(new Error('down')) : send(to, messages);
    await burst(world, 30, (client, n) => (n === 25 ? print(client, n) : work(client, n < 25 ? n : n - 1)));
    await world.advance(2000);
    world.meter.reset();
    await world.advance(10_000);
    expect(world.meter.total({ operation: 'send', target: /lane-a/ }).requests).toBe(0);
    isDown = false;
    await world.untilIdle();
    expectExactState(world, [['k', 29]]);
    expect(externalQueue(world).depth).toBe(1);
  });

  it("all get through Lambda's forwarder where they take longer than it may run", async () => {
    const world = await story([LOGGING], { config: { ...EXTERNAL, forwarding: 'parallel' }, latencyMs: 50 });
    await burst(world, 1000, print);
    const forwarder = world.startForwarder();
    const { entryQueueUrl } = world.deployment;
    await world.untilCall({ process: forwarder, operation: 'get', target: 'pack#' });
    expect(externalQueue(world).depth).toBeLessThan(200);
    await world.until(() => world.queue(entryQueueUrl).depth === 0, 1_000_000);
    expect(world.meter.total({ operation: 'send', target: externalQueue(world).url }).requests).toBe(1000);
  });
});

describe("a handler's send that was packed, parked and discarded", () => {
  it.each([
    ['the same node', false],
    ['a new node', true],
  ])('is dropped by %s when its outbox goes out again at once', async (_, isReplaced) => {
    let isBroken = true;
    const Credit = (command, ctx) => {
      if (isBroken && command.body.n === 4) throw new Error('broken');
      Count(command, ctx);
    };
    const Pay = (_command, ctx) => range(5).forEach((n) => ctx.send('Credit', 'shop', { n }));
    const till = { aggregate: { name: 'till' }, handlers: { Credit }, retry: { attempts: 1 } };
    const payer = { endpoint: 'b', aggregate: { name: 'payer' }, handlers: { Pay } };
    const routes = [
      { type: 'Pay', to: 'b' },
      { type: '*', to: 'a' },
    ];
    const world = await defaultWorld([till, payer], { config: { endpoints: { a: {}, b: {} }, routes } });
    const sizes = watchEntry(world);
    await world.send('Pay', 'alice');
    const held = world.hold({ operation: 'delete', process: world.nodes[1] });
    await world.until(() => held.calls[0]);
    world.nodes[1].crash();
    await world.until(() => world.inspect.parked().length === 1);
    await world.run(discard(world.ports, OPERATOR, {}));
    isBroken = false;
    if (isReplaced) {
      await world.ownerOf('a', 'shop').stop();
      await world.startNode({ endpoint: 'a', ...till });
    }
    // Its packs are cut differently now, so SQS takes them for new ones.
    const successor = await world.startNode(payer);
    const { store } = successor.ports;
    const { get } = store;
    store.get = (key) => (key.pk === 'packing' ? Promise.resolve(undefined) : get(key));
    await world.untilIdle();
    expect(sizes.at(-1)).toBe(1);
    expect([world.inspect.state('till', 'shop'), world.inspect.parked()]).toEqual([4, []]);
  });
});
