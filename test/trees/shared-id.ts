// Events of several types go through a story's tree with one id and one key, as when a client names them after a transaction.
import { discard } from '../../lib/admin/discard';
import { OPERATOR, range } from '../stories/kit';
import { EVENTS } from './plan';

/** The credits of each event go to the shop's key that is named as its type. */
export async function publishUnderOneId(story) {
  const { world, plan } = story;
  const { isOneClient, failure } = plan.events;
  const clients = [];
  for (const number of range(isOneClient ? 1 : EVENTS.length))
    clients.push(await world.startClient(`client-${number}`));
  const publishAll = (key, bodyOf) =>
    world.run(
      Promise.all(EVENTS.map((type, n) => clients[n % clients.length].publish(type, key, bodyOf(type), { id: 'tx' }))),
    );

  // A client packs only once an earlier burst has had it read what may be packed.
  if (isOneClient) {
    await publishAll('earlier', () => ({ account: 'earlier' }));
    await world.advance(500);
  }
  await publishAll('events', (type) => ({ account: type, failsAt: type === failure?.type ? failure.at : undefined }));
  await story.settle();
  await story.settleDoubts();
  if (!failure) return;
  await world.run(discard(world.ports, OPERATOR, { status: 'failed' }));
  await story.settle();
  await story.settleDoubts();
}
