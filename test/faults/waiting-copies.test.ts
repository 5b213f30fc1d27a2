// A handler's second copy lands in good time, and then waits in the lane of an endpoint that is down, while the first is discarded.
import { discard } from '../../lib/admin/discard';
import { OPERATOR, range } from '../stories/kit';
import { enqueue, MINUTE_MS, skip } from './kit';
import { configOf, isDelete, outcomeOf, settle, start, untilFailed } from './small-contexts';

it.each([
  [1, 0],
  [20, 0],
  [1, 120],
])('it stays discarded after %i minutes, when a node comes %i minutes later', async (untilDiscard, untilNode) => {
  let isBroken = true;
  const Order = ({ key }, ctx) => [1, 2, 3].forEach((n) => ctx.send('Add', key, { n }));
  const Add = ({ key, body }, ctx) => {
    if (isBroken && key === 'k' && body.n === 2) throw new Error('broken');
    ctx.state = [...(ctx.state ?? []), body.n];
  };
  const a = { endpoint: 'a', aggregate: { name: 'order' }, handlers: { Order } };
  const b = { endpoint: 'b', aggregate: { name: 'shop' }, handlers: { Add } };
  const world = await start([a, b], configOf('ab', { Order: 'a', Add: 'b' }));
  const [sender, receiver] = world.nodes;
  // From its second command on the sender packs, and its successor does not yet, so SQS lets that one's copies in.
  await world.advance(10_000);
  await world.send('Order', 'earlier');
  await world.advance(1000);
  world.hold({ process: sender, where: isDelete });
  await world.send('Order', 'k');
  await world.until(() => world.inspect.state('shop', 'k'));
  await world.advance(200);
  sender.crash();
  await untilFailed(world);
  await world.advance(1000);
  await receiver.stop();
  // The next node has its list of held keys by the time that it has worked these off.
  for (const n of range(100)) enqueue(world, 'Add', `other-${n}`, { n });
  await world.advance(2000);
  await world.startNode(a);
  await world.advance(20_000);

  await skip(world, untilDiscard * MINUTE_MS);
  expect(await world.run(discard(world.ports, OPERATOR, { key: 'k' }))).toMatchObject({
    discarded: 2,
    mayHaveApplied: 0,
  });
  await skip(world, untilNode * MINUTE_MS);
  isBroken = false;
  await world.startNode(b);
  await settle(world);
  expect(outcomeOf(world)).toEqual([[1], []]);
});
