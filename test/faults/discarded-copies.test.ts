import { discard } from '../../lib/admin/discard';
import { cancelTimers } from '../../lib/admin/timers';
import { LaneDelivery } from '../../lib/lanes/delivery';
import { encodeEnvelope } from '../../lib/protocol/envelope';
import { CONFIG, setStage } from '../simulation/stage';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, enqueue, HOUR_MS, MINUTE_MS, routing, skip } from './kit';

/** A stage with parallel forwarders, on which the command with `n: 1` fails. */
async function failing() {
  const stage = await setStage({ config: { ...CONFIG, forwarding: 'parallel' } });
  const { world, broken, parked, state, startNode, retryAll } = stage;
  broken.add(1);
  return {
    ...stage,
    async discardOnceParked(count = 1) {
      await world.until(() => parked().length === count);
      const summary = await world.run(discard(world.ports, OPERATOR, { key: 'k' }));
      expect(summary).toEqual({ discarded: count, mayHaveApplied: 0, tooLate: 0 });
      broken.clear();
    },
    async replaceNode() {
      await world.advance(1000);
      await world.ownerOf('a', 'k').stop();
      await startNode('a');
      await world.advance(5000);
    },
    async expectItNeverRuns() {
      await world.advance(5000);
      await retryAll();
      enqueue(world, 'Add', 'k', { n: 3 });
      await world.untilIdle();
      expect([state(), parked()]).toEqual([[3], []]);
    },
  };
}

describe('a discarded command does not run when its first copy lands afterwards', () => {
  async function delayFirstCopy({ world, laneUrl }) {
    const stale = world.startForwarder('stale', 3);
    const late = world.hold({ process: stale, operation: 'send', target: laneUrl('a') });
    enqueue(world, 'Add', 'k', { n: 1 });
    await world.until(() => late.calls.length > 0);
    stale.crash();
    // The next forwarder sends a longer run, so SQS does not take the two for copies.
    enqueue(world, 'Add', 'k', { n: 2 });
    world.startForwarder();
    return late;
  }

  it('at a node that has never had its key', async () => {
    const stage = await failing();
    const late = await delayFirstCopy(stage);
    await stage.discardOnceParked(2);
    await stage.replaceNode();
    late.release();

    await stage.expectItNeverRuns();
  });

  it('in a lane that its type has left', async () => {
    const stage = await failing();
    const late = await delayFirstCopy(stage);
    await stage.discardOnceParked(2);
    await stage.move(['Add'], 'b');
    await stage.untilRetired();
    await stage.replaceNode();
    late.release();

    await stage.expectItNeverRuns();
  });

  it.each([
    ['is under way', 0, false],
    ['has ended', 30_000, false],
    ['another change of routes has followed', 30_000, true],
  ])('in the new lane of an unordered move that %s', async (_when, afterMs, changesAgain) => {
    const stage = await failing();
    const { world, parked } = stage;
    const stale = world.startForwarder('stale', 3);
    const late = world.hold({ process: stale });
    enqueue(world, 'Add', 'k', { n: 1 });
    await world.until(() => late.calls.length > 0);
    stale.freeze();
    world.startForwarder();
    await world.until(() => parked().length === 1);
    await world.ask({ kind: 'move', types: ['Add'], to: 'b', split: true, unordered: true });
    await world.advance(1000 + afterMs);
    if (changesAgain) {
      await world.deploy({ ...CONFIG, forwarding: 'parallel', routes: [{ type: 'New', to: 'b' }, ...CONFIG.routes] });
      await world.advance(30_000);
    }
    await stage.discardOnceParked();
    late.release();
    stale.thaw();

    await stage.expectItNeverRuns();
  });

  it('when SQS has forgotten the try that went through', async () => {
    const stage = await failing();
    const { world, laneUrl } = stage;
    world.startForwarder();
    const lane = world.queue(laneUrl('a'));
    let first;
    lane.onAccept = ({ message }) => (first ??= message);
    enqueue(world, 'Add', 'k', { n: 1 });
    await stage.discardOnceParked();
    await skip(world, 6 * MINUTE_MS);
    await stage.replaceNode();
    lane.send([first]);

    await stage.expectItNeverRuns();
  });
});

it('a discarded command does not run when the router that sent it finds its table old, and routes it again', async () => {
  const stage = await failing();
  const { world, laneUrl } = stage;
  const forwarder = world.startForwarder('slow', 600);
  enqueue(world, 'Add', 'k', { n: 1 });
  await world.untilCall({ operation: 'send', target: laneUrl('a') });
  forwarder.freeze();
  await stage.discardOnceParked();
  await stage.move(['Add'], 'b');
  await stage.untilRetired();
  await world.advance(5000);
  const rerouted = jest.fn();
  world.queue(laneUrl('b')).onAccept = rerouted;
  forwarder.thaw();
  await world.until(() => rerouted.mock.calls.length);

  await stage.expectItNeverRuns();
});

describe('what an operator has dropped does not run when the node that sent it dies, and its command comes again', () => {
  const discardAll = (world) => discard(world.ports, OPERATOR, {});
  const cancelAll = (world) => cancelTimers(world.ports, OPERATOR, {});
  const send = (options?) => (_command, ctx) => ctx.send('Count', 'k', {}, options);
  const payer = { name: 'payer' };

  it.each([
    ["an outbox's command", payer, send(), discardAll],
    ["an outbox's delayed command", payer, send({ afterMs: 300 }), discardAll],
    ['a forwarded command', payer, (_command, ctx) => ctx.forward('b'), discardAll],
    ['the command of a handler with no aggregate', undefined, send(), discardAll],
    ['a cancelled command of a handler with no aggregate', undefined, send({ afterMs: HOUR_MS }), cancelAll],
  ])('%s', async (_what, aggregate, Pay, drop) => {
    let isBroken = true;
    const count = (command, ctx) => (isBroken ? JSON.parse('') : Count(command, ctx));
    const sender = { endpoint: 'a', aggregate, handlers: { Pay } };
    const shop = {
      endpoint: 'b',
      aggregate: { name: 'shop' },
      retry: { attempts: 1 },
      handlers: { Count: count, Pay: count },
    };
    const world = await defaultWorld([sender, shop], routing({ Count: 'b' }));
    async function outlastTheDelay() {
      await world.advance(15_000);
      await skip(world, HOUR_MS);
    }
    world.hold({ process: world.nodes[0], operation: 'delete' });
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.advance(2000);
    world.nodes[0].crash();
    await world.run(drop(world));
    isBroken = false;
    await skip(world, 6 * MINUTE_MS);
    await world.startNode(sender);
    await outlastTheDelay();
    expect([world.inspect.state('shop', 'k'), world.inspect.parked()]).toEqual([undefined, []]);

    enqueue(world, 'Pay', 'k', {}, 'y');
    await outlastTheDelay();
    expect(world.inspect.state('shop', 'k')).toBe(1);
  });
});

it('a send that had no route stays discarded, although its record lay behind more than a node lists', async () => {
  const Pay = (_command, ctx) => ctx.send('Count', 'k');
  const sender = { endpoint: 'a', aggregate: { name: 'payer' }, handlers: { Pay } };
  const handlers = { Count, Fail: () => JSON.parse('') };
  const shop = { endpoint: 'b', aggregate: { name: 'shop' }, retry: { attempts: 1 }, handlers };
  const routes = (...types) => [{ type: 'Pay', to: 'a' }, ...types.map((type) => ({ type, to: 'b' }))];
  const config = { ...routing().config, name: 'faults', routes: routes('Fail') };
  const world = await defaultWorld([sender, shop], { config });
  for (let left = 501; left > 0; left--) enqueue(world, 'Fail', 'earlier');
  world.hold({ process: world.nodes[0], operation: 'delete' });
  enqueue(world, 'Pay', 'k');
  await world.until(() => world.inspect.parked().length === 502, 2 * MINUTE_MS);
  world.nodes[0].crash();
  await world.deploy({ ...config, routes: routes('Fail', 'Count') });
  await skip(world, 6 * MINUTE_MS);
  // The shop's node learns that the key has no marks.
  await world.request('Count', 'k');
  await world.run(discard(world.ports, OPERATOR, { key: 'k' }));
  await world.startNode(sender);
  await world.untilIdle();
  expect(world.inspect.state('shop', 'k')).toBe(1);
});

it('a command is still marked as resent when a lane joins that copy to its first', () => {
  const run = (sequences, resent?) => ({
    body: encodeEnvelope({
      ...{ kind: 'run', generation: 1, rulesVersion: 1, source: 'entry' },
      messages: sequences.map((sequence) => ({
        id: sequence,
        type: 'Add',
        key: 'k',
        raw: '{}',
        sentAt: 0,
        sequence,
        resent,
      })),
    } as never),
  });
  const { steps } = new LaneDelivery({ messages: [run(['1']), run(['1', '2'], true)] } as never);

  expect(steps.map(({ envelope }) => envelope)).toMatchObject([
    {
      messages: [
        { id: '1', resent: true },
        { id: '2', resent: true },
      ],
    },
  ]);
});
