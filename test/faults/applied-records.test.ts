// A parked command has been applied after all, when an operator corrects it or its sender asks about it.
import { correctBody } from '../../lib/admin/correct';
import { retry } from '../../lib/admin/retry';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, ownStore, skip } from './kit';
import { configOf, isDelete, retryAll, settle, start, untilFailed } from './small-contexts';

const Fail = () => JSON.parse('');
const Deposit = ({ body }, ctx) => void (ctx.state = (ctx.state ?? 0) + body.amount);
const correct = (world) => world.run(correctBody(world.ports, OPERATOR, { key: 'k' }, '{"amount":125}'));

describe('a correction is refused', () => {
  const config = configOf('a', { Deposit: 'a' });

  it('if a node has claimed the record, and is committing it', async () => {
    let isBroken = true;
    const Deposit = ({ body }, ctx) => void (isBroken ? JSON.parse('') : (ctx.state = (ctx.state ?? 0) + body.amount));
    const world = await start([{ aggregate: { name: 'n' }, handlers: { Deposit } }], config);
    enqueue(world, 'Deposit', 'k', { amount: 12_500 });
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    await world.advance(2000);
    isBroken = false;
    const commit = world.hold({ process: world.nodes[0], operation: 'put', target: PARTITIONS.state });
    void retry(world.ports, OPERATOR, {});
    await world.until(() => commit.calls.length);
    expect(await correct(world)).toEqual({ refused: { code: 'changed-meanwhile' } });
    commit.release();
    await retryAll(world);
    await settle(world);
    expect([world.inspect.state('n', 'k'), world.inspect.parked()]).toEqual([12_500, []]);
  });

  it('if its node had committed it and died, and the leader has parked it', async () => {
    const node = {
      endpoint: 'a',
      aggregate: { name: 'n' },
      handlers: { Deposit: ({ body }, ctx) => void (ctx.state = (ctx.state ?? 0) + body.amount) },
    };
    const world = await start([node, { ...node, endpoint: 'b' }], configOf('ab', { Deposit: 'a' }));
    enqueue(world, 'Deposit', 'k', { amount: 12_500 });
    await world.untilCall({ process: world.nodes[0], operation: 'put', target: PARTITIONS.state });
    world.nodes[0].crash();
    await world.deploy(configOf('b', { Deposit: 'b' }));
    await world.until(() => world.inspect.parked().length, 10 * MINUTE_MS);
    await world.advance(2000);
    expect(await correct(world)).toEqual({ refused: { code: 'already-applied' } });
    await world.deploy(configOf('ab', { Deposit: 'a' }));
    await world.startNode(node);
    await world.advance(20_000);
    await retryAll(world);
    await settle(world);
    expect([world.inspect.state('n', 'k'), world.inspect.parked()]).toEqual([12_500, []]);
  });
});

it('a sent command is not "parked" once the next command has shown it to be applied', async () => {
  const { stored, aggregate } = ownStore();
  let [isDown, willFail] = [false, true];
  const failIfDown = () => {
    if (isDown) throw new Error('the connection is lost');
  };
  const flaky = {
    load: (key) => (failIfDown(), aggregate.load(key)),
    save(key, commit) {
      aggregate.save(key, commit);
      [isDown, willFail] = [willFail, false];
      failIfDown();
    },
  };
  const world = await start([{ aggregate: flaky, handlers: { Count } }], configOf('a', { Count: 'a' }));
  const client = await world.startClient('asker');
  await world.send('Count', 'k', {}, { id: 'x' });
  await world.until(() => world.inspect.parked().length, 4 * MINUTE_MS);
  expect(await world.run(client.request('Count', 'k', {}, { id: 'x' }))).toMatchObject({ status: 'parked' });
  expect(await world.run(correctBody(world.ports, OPERATOR, { key: 'k' }, '{}'))).toMatchObject({
    mayHaveApplied: true,
  });
  isDown = false;
  // The first node has noted that the record is not applied, and does not look again.
  world.nodes[0].crash();
  await world.startNode({ endpoint: 'a', aggregate: flaky, handlers: { Count } });
  await world.advance(10_000);
  await world.send('Count', 'k', {}, { id: 'y' });
  await settle(world);
  expect([stored.get('k').state, world.inspect.parked()]).toEqual([2, []]);
  expect(await world.run(client.result('k', 'x'))).toMatchObject({ status: 'applied' });
});

describe('a correction that cannot count says so', () => {
  it("for a repeat that was parked while the user's store was down", async () => {
    const { stored, aggregate } = ownStore();
    let isDown = false;
    const node = {
      endpoint: 'a',
      aggregate: { ...aggregate, load: (key) => (isDown ? Fail() : aggregate.load(key)) },
      handlers: { Deposit },
    };
    const world = await start([node], configOf('a', { Deposit: 'a' }));
    enqueue(world, 'Deposit', 'k', { amount: 12_500 }, 'x');
    await settle(world);
    await world.nodes[0].stop();
    await world.startNode(node);
    await skip(world, 6 * MINUTE_MS);
    isDown = true;
    enqueue(world, 'Deposit', 'k', { amount: 12_500 }, 'x');
    await untilFailed(world);
    isDown = false;
    const answer = await correct(world);
    await retryAll(world);
    await settle(world);
    expect([stored.get('k').state, world.inspect.parked()]).toEqual([12_500, []]);
    expect(answer).toMatchObject({ mayHaveApplied: true });
  });

  it('for a handler with no aggregate whose send has been applied', async () => {
    let isBroken = false;
    const gateway = {
      endpoint: 'a',
      handlers: { Pay: ({ body }, ctx) => (isBroken ? Fail() : ctx.send('Deposit', 'payee', body)) },
    };
    const world = await start(
      [gateway, { endpoint: 'b', aggregate: { name: 'n' }, handlers: { Deposit } }],
      configOf('ab', { Pay: 'a', Deposit: 'b' }),
    );
    world.hold({ process: world.nodes[0], where: isDelete });
    enqueue(world, 'Pay', 'k', { amount: 12_500 }, 'x');
    await world.advance(3000);
    world.nodes[0].crash();
    isBroken = true;
    await world.startNode(gateway);
    await untilFailed(world);
    isBroken = false;
    const answer = await correct(world);
    await retryAll(world);
    await settle(world);
    expect([world.inspect.state('n', 'payee'), world.inspect.parked()]).toEqual([12_500, []]);
    expect(answer).toMatchObject({ mayHaveApplied: true });
  });
});
