import { openedIn, readEntry } from '../../lib/protocol/entry';
import { range } from '../stories/kit';

/** For each message that the entry queue accepts from now on, how many commands or events it carries. */
export function watchEntry(world) {
  const sizes = [];
  world.queue(world.deployment.entryQueueUrl).onAccept = ({ message }) => {
    const queued = { attributes: {}, ...message, sequence: '1', sentAt: 0 };
    const { length } = openedIn(readEntry(queued, world.deployment.eventsTopicArn));
    if (length > 0) sizes.push(length);
  };
  return sizes;
}

/** Makes `count` calls of the client at once, each with its number. */
export const burst = (world, count, call, from = 0) =>
  world.withClient((client) => Promise.all(range(count, from).map((n) => call(client, n))), 600_000);

export const work = (client, n) => client.send('Work', 'k', { n });
export const workWithId = (client, n) => client.send('Work', 'k', { n }, { id: `id-${n}` });
