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
  // The last event is held one step before the failure, so it comes to the place of the discard only afterwards.
  const faults = failure && {
    [failure.type]: { failsAt: failure.at },
    [EVENTS.at(-1)]: { isHeldAt: plan.handlers[failure.at].parent },
  };
  await publishAll('events', (type) => ({ account: type, ...faults?.[type] }));
  await story.settle();
  await story.settleDoubts();
  if (!failure) return;
  await discardFailure(story);
  story.holdsEvents = false;
  await story.repair();
  // Several clients keep no order, so the event that fails may have waited behind the one that was held.
  if (world.inspect.parked().length > 0) await discardFailure(story).then(() => story.settle());
}

function discardFailure({ world, places, plan }) {
  return world.run(discard(world.ports, OPERATOR, { endpoint: places[plan.events.failure.at], status: 'failed' }));
}
