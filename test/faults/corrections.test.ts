// An operator corrects the body of a command that has other copies.
import { correctBody } from '../../lib/admin/correct';
import { discard } from '../../lib/admin/discard';
import { idOf } from '../../lib/parking/chain';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR } from '../stories/kit';
import { enqueue, HOUR_MS, MINUTE_MS, skip } from './kit';
import {
  configOf,
  counter,
  deploy,
  errorsOf,
  forwarder,
  isDelete,
  retryAll,
  settle,
  start,
  untilFailed,
} from './small-contexts';

const correct = (world, selection, key) =>
  world.run(correctBody(world.ports, OPERATOR, selection, JSON.stringify({ to: key })));
const creditsOf = (world) => [...['right', 'wrong'].map((key) => world.inspect.state('shop', key)), ...errorsOf(world)];
const types = { Order: 'a', Pay: 'b', Count: 'z' };

/** A relay with no aggregate credits the key that the body names, once it has been fixed. */
function relay() {
  const Pay = ({ body }, ctx) => (node.isFixed ? ctx.send('Count', body.to) : JSON.parse(''));
  const node = { isFixed: false, options: { endpoint: 'b', handlers: { Pay } } };
  return node;
}

describe.each([
  ['sent', 'Order', (_command, ctx) => ctx.send('Pay', 'k', { to: 'wrong' })],
  ['forwarded', 'Pay', (_command, ctx) => ctx.forward('b')],
])('a node has %s it and died, and the next does so again', (_how, type, handler) => {
  it.each(['before', 'after'])(
    'only the new body counts, where the second copy comes %s the correction',
    async (when) => {
      const [front, back] = [{ endpoint: 'a', aggregate: { name: 'front' }, handlers: { [type]: handler } }, relay()];
      const world = await start(
        [front, back.options, counter('z', 'shop')],
        configOf('abz', { ...types, [type]: 'a' }),
      );
      world.hold({ process: world.nodes[0], where: isDelete });
      enqueue(world, type, 'k', { to: 'wrong' });
      await world.advance(500);
      world.nodes[0].crash();
      await untilFailed(world);
      const sendAgain = async () => {
        await skip(world, 6 * MINUTE_MS);
        await world.startNode(front);
        await world.advance(MINUTE_MS);
      };
      if (when === 'before') await sendAgain();
      back.isFixed = true;
      await correct(world, { status: 'failed' }, 'right');
      await retryAll(world);
      await world.advance(5000);
      if (when === 'after') await sendAgain();
      expect(creditsOf(world)).toEqual([1, undefined]);
    },
  );
});

it.each([0, 1])(
  "a correction of either of a sender's two waiting copies is what an aggregate applies (%i)",
  async (index) => {
    const handlers = { Order: () => JSON.parse(''), Pay: ({ body }, ctx) => ctx.send('Count', body.to) };
    const nodes = [{ endpoint: 'a', aggregate: { name: 'front' }, handlers }, counter('z', 'shop')];
    const world = await start(nodes, configOf('az', { ...types, Pay: 'a' }));
    await world.send('Order', 'k');
    await untilFailed(world);
    for (let copy = 0; copy < 2; copy++) {
      await world.send('Pay', 'k', { to: 'wrong', timestamp: copy }, { id: 'x' });
      await settle(world);
      await skip(world, 6 * MINUTE_MS);
    }
    const copies = world.inspect.parked().filter(({ message }) => message.id === 'x');
    await correct(world, { id: idOf(copies[index]) }, 'right');
    await world.run(discard(world.ports, OPERATOR, { status: 'failed' }));
    await settle(world);
    expect(creditsOf(world)).toEqual([1, undefined]);
  },
);

it("a forward that had no lane is corrected twice, and its correction's mark does not drop it", async () => {
  const back = Object.assign(relay(), { isFixed: true });
  const front = { endpoint: 'a', handlers: { Pay: (_command, ctx) => ctx.forward('b') } };
  const routes = { Pay: 'a', Count: 'z' };
  const world = await start([front, counter('z', 'shop')], configOf('abz', routes));
  const forward = world.hold({ process: world.nodes[0], operation: 'send' });
  enqueue(world, 'Pay', 'k', { to: 'wrong' });
  await world.until(() => forward.calls.length);
  await deploy(world, configOf('az', routes));
  forward.release();
  await untilFailed(world);
  await deploy(world, configOf('abz', routes));
  await world.startNode(back.options);
  await skip(world, 6 * MINUTE_MS);
  for (const key of ['wrong again', 'right']) await correct(world, {}, key);
  await retryAll(world);
  await settle(world);
  expect(creditsOf(world)).toEqual([1, undefined]);
});

describe('a command has failed at a handler with no aggregate', () => {
  const startWith = (back) => start([back.options, counter('z', 'shop')], configOf('bz', { Pay: 'b', Count: 'z' }));
  async function fixAndRetry(world, back) {
    back.isFixed = true;
    await retryAll(world);
    await settle(world);
  }

  it("a dead node's late write does not bring back the old body", async () => {
    const back = relay();
    const world = await startWith(back);
    const late = world.hold({ process: world.nodes[0], operation: 'put', target: PARTITIONS.parked });
    enqueue(world, 'Pay', 'k', { to: 'wrong' });
    await world.until(() => late.calls.length);
    world.nodes[0].crash();
    await world.startNode(back.options);
    await untilFailed(world);
    await correct(world, {}, 'right');
    await fixAndRetry(world, back);
    late.release();
    await world.until(() => world.inspect.parked().length);
    await fixAndRetry(world, back);
    expect(creditsOf(world)).toEqual([1, undefined]);
  });

  it("a correction that is cut short and made again reaches its sender's repeat", async () => {
    const back = relay();
    const world = await startWith(back);
    for (let copy = 0; copy < 2; copy++) {
      await world.send('Pay', 'k', { to: 'wrong' }, { id: 'x' });
      await untilFailed(world);
      await skip(world, 6 * MINUTE_MS);
    }
    const stop = world.intercept({ operation: 'put', target: PARTITIONS.note }, { fails: 'refused' });
    await expect(correct(world, { status: 'failed' }, 'right')).rejects.toThrow();
    stop();
    await correct(world, { status: 'failed' }, 'right');
    await fixAndRetry(world, back);
    expect(creditsOf(world)).toEqual([1, undefined]);
  });

  it("a correction reaches its sender's repeat of two days later", async () => {
    const back = relay();
    const world = await startWith(back);
    for (const waitMs of [49 * HOUR_MS, 0]) {
      await world.send('Pay', 'k', { to: 'wrong' }, { id: 'x' });
      await untilFailed(world);
      await skip(world, waitMs);
    }
    await correct(world, { status: 'failed' }, 'right');
    await fixAndRetry(world, back);
    expect(creditsOf(world)).toEqual([1, undefined]);
  });

  it("a large corrected command outlasts the routers' daily round of the records", async () => {
    const back = relay();
    const world = await startWith(back);
    await world.send('Pay', 'k', { to: 'wrong' });
    await untilFailed(world);
    await world.run(correctBody(world.ports, OPERATOR, {}, JSON.stringify({ to: 'right', bulk: 'x'.repeat(200_000) })));
    await skip(world, 49 * HOUR_MS);
    await world.advance(3 * MINUTE_MS);
    await fixAndRetry(world, back);
    expect(creditsOf(world)).toEqual([1, undefined]);
  });
});

describe('which records are its copies', () => {
  const bodiesOf = (world) =>
    world.inspect.parked().map(({ chain, message }) => `${chain} ${JSON.parse(message.raw).to}`);
  const broken = (endpoint) => ({ endpoint, handlers: { Pay: () => JSON.parse(''), Note: () => JSON.parse('') } });

  it.each([
    ['branches that have met are', [forwarder('b', 'd'), forwarder('c', 'd'), broken('d')], ['d right', 'd right']],
    ['another branch is not', [broken('b'), broken('c')], ['b right', 'c wrong']],
  ])('%s', async (_name, nodes, bodies) => {
    const world = await start(
      [forwarder('a', 'bc'), ...nodes],
      configOf(`a${nodes.map((one) => one.endpoint).join('')}`, { Pay: 'a' }),
    );
    await world.send('Pay', 'k', { to: 'wrong' });
    await world.until(() => world.inspect.parked().length === 2, 5 * MINUTE_MS);
    await correct(world, { id: idOf(world.inspect.parked()[0]) }, 'right');
    expect(bodiesOf(world)).toEqual(bodies);
  });

  it.each([
    ['b', ['a wrong', 'b right']],
    ['bc', ['a wrong', 'b right', 'c wrong']],
  ])('a second copy at the handler that has forwarded it to %s keeps its body', async (targets, bodies) => {
    const world = await start([forwarder('a', targets), broken('b'), broken('c')], configOf('abc', { Pay: 'a' }));
    world.hold({ process: world.nodes[0], where: isDelete });
    enqueue(world, 'Pay', 'k', { to: 'wrong' });
    await world.advance(500);
    world.nodes[0].crash();
    await world.startNode(broken('a'));
    await world.until(() => world.inspect.parked().length === bodies.length, 5 * MINUTE_MS);
    await correct(world, { endpoint: 'b' }, 'right');
    expect(bodiesOf(world)).toEqual(bodies);
  });

  it.each([
    ["a repeat's send is, although its body has a timestamp", undefined, 6 * MINUTE_MS, 'z right'],
    ['the send of a new command under a forgotten id is not', { name: 'front' }, 49 * HOUR_MS, 'z wrong'],
  ])('%s', async (_name, aggregate, laterMs, second) => {
    let calls = 0;
    const Order = (_command, ctx) => ctx.send('Pay', 'k', { to: 'wrong', at: aggregate ? 0 : calls++ });
    const front = { endpoint: 'a', aggregate, handlers: { Order, Other() {} } };
    const world = await start([front, broken('z')], configOf('az', { Pay: 'z', '*': 'a' }));
    await world.send('Order', 'k', {}, { id: 'x' });
    await untilFailed(world);
    for (let count = 0; count < 300; count++) enqueue(world, 'Other', 'k');
    await settle(world);
    await skip(world, laterMs);
    await world.send('Order', 'k', {}, { id: 'x' });
    await settle(world);
    await correct(world, { status: 'failed' }, 'right');
    expect(bodiesOf(world)).toEqual(['z right', second]);
  });

  it("a send that a deploy has shifted is, and the other handler's that has taken its place is not", async () => {
    const front = {
      endpoint: 'f',
      aggregate: { name: 'front' },
      handlers: { Order: (_command, ctx) => ctx.send('Pay', 'k') },
    };
    const noting = (endpoint, to, next?) => ({
      endpoint,
      handlers: { Pay: (_command, ctx) => (ctx.send('Note', 'k', { to }), next && ctx.forward(next)) },
    });
    const config = (Pay) => configOf('fabz', { Order: 'f', Pay, Note: 'z' });
    const world = await start([front, noting('a', 'fee', 'b'), noting('b', 'wrong'), broken('z')], config('b'));
    world.hold({ process: world.nodes[0], where: isDelete });
    enqueue(world, 'Order', 'k');
    await world.advance(500);
    world.nodes[0].crash();
    await untilFailed(world);
    await deploy(world, config('a'));
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(front);
    await world.advance(MINUTE_MS);
    await correct(world, { status: 'failed' }, 'right');
    expect(bodiesOf(world)).toEqual(['z right', 'z fee', 'z right']);
  });
});
