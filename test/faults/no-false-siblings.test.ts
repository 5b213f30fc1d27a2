// Another aggregate, or another type, has the id of a message that is no copy.
import { correctBody } from '../../lib/admin/correct';
import { OPERATOR } from '../stories/kit';
import { enqueue, MINUTE_MS, skip } from './kit';
import { configOf, counter, deploy, errorsOf, forwarder, retryAll, settle, start, stateOf } from './small-contexts';

const strict = {
  endpoint: 'c',
  aggregate: { name: 'mail' },
  handlers: { Pay: ({ body }, ctx) => void (ctx.state = body.to.length) },
};

async function correctAndRetry(world) {
  await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
  await world.advance(2000);
  const { refused } = await world.run(correctBody(world.ports, OPERATOR, { key: 'k' }, '{"to":"me"}'));
  expect(refused).toBeUndefined();
  await retryAll(world);
  await settle(world);
  expect([stateOf(world, 'billing'), stateOf(world, 'mail'), errorsOf(world)]).toEqual([1, 2, []]);
}

it('a failed branch of a fork can be corrected after the other has been applied to its own aggregate', async () => {
  const nodes = [forwarder('a', 'bc'), counter('b', 'billing', 'Pay'), strict];
  const world = await start(nodes, configOf('abc', { Pay: 'a' }));
  enqueue(world, 'Pay', 'k');
  await correctAndRetry(world);
});

it.each([0, 6])(
  'two types of event with one id, %i minutes apart, are each applied to one aggregate',
  async (minutes) => {
    const config = configOf('bc', { Other: 'b' }, { subscriptions: { Paid: ['b'], Shipped: ['c'] } });
    const world = await start([counter('b', 'shop', 'Paid'), counter('c', 'shop', 'Shipped')], config);
    await world.publish('Paid', 'k', {}, { id: 'order-1' });
    await settle(world);
    await skip(world, minutes * MINUTE_MS);
    await world.publish('Shipped', 'k', {}, { id: 'order-1' });
    await settle(world);
    expect([stateOf(world, 'shop'), errorsOf(world)]).toEqual([2, []]);
  },
);

it('a late fork is applied by both its endpoints, of which one has earlier taken the type over from the other', async () => {
  const nodes = [forwarder('a', 'bc'), counter('b', 'billing', 'Pay'), counter('c', 'mail', 'Pay')];
  const world = await start(nodes, configOf('abc', { Pay: 'b' }));
  await deploy(world, configOf('abc', { Pay: 'c' }), configOf('abc', { Pay: 'a' }));
  for (const endpoint of 'ac') await world.ask({ kind: 'pause', endpoint });
  await world.advance(3000);
  enqueue(world, 'Pay', 'k');
  await world.advance(3000);
  await skip(world, 6 * MINUTE_MS);
  for (const endpoint of 'ac') {
    await world.ask({ kind: 'resume', endpoint });
    await world.advance(8000);
  }
  await settle(world);
  expect([stateOf(world, 'billing'), stateOf(world, 'mail'), errorsOf(world)]).toEqual([1, 1, []]);
});
