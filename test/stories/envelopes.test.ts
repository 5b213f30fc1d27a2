import { metaAttribute } from '../../lib/protocol/entry';
import { nothing, sendPlain, story } from './kit';

it('an envelope of a topic that is not followed is parked and names raw delivery, unless Laneway has published it', async () => {
  const world = await story([{ handlers: { Paid: nothing } }], {
    config: { routes: [], subscriptions: { Paid: ['a'] } },
  });
  const envelope = (MessageAttributes) =>
    JSON.stringify({ Type: 'Notification', TopicArn: 'arn:other.fifo', Message: '{"type":"Paid"}', MessageAttributes });
  await sendPlain(world, { group: 'theirs', body: envelope({}) });
  await sendPlain(world, {
    group: 'ours',
    body: envelope({ laneway: { Type: 'String', Value: metaAttribute({}).laneway.value } }),
  });
  await world.untilIdle();
  expect(world.calls.map(({ key }) => key)).toEqual(['ours']);
  expect(world.inspect.parked()).toMatchObject([{ error: expect.stringContaining('raw delivery') }]);
});
