import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseConfig } from '../../lib/config/parse';
import { signalMessage } from '../../lib/protocol/entry';
import { provision } from '../model/provision';
import { World } from '../model/world';
import { range } from '../stories/kit';
import { BUSY_COMMANDS, CONFIG, nodeOf } from './situation';

/** Writes what a world has stored and queued. A sample is never written over. */
export function save(world, file, isKept = (_item) => true) {
  const [items, controlItems] = [world.table, world.controlTable].map((table) =>
    table
      .scan()
      .filter(isKept)
      .map((item) => ({ ...item, blob: item.blob && Buffer.from(item.blob).toString('base64') })),
  );
  const queued = [...world.queues.values()].flatMap((queue) =>
    queue.fifo ? queue.peek().map(({ message }) => ({ url: queue.url, ...message })) : [],
  );
  const lines = (values) => values.map((value) => JSON.stringify(value)).join(',\n');
  writeFileSync(
    join(__dirname, file),
    `{"items":[\n${lines(items)}\n],"controlItems":[\n${lines(controlItems)}\n],"queued":[\n${lines(queued)}\n]}\n`,
    { flag: 'wx' },
  );
}

/** A running world with what a sample holds. */
export async function restore(file) {
  const { items, controlItems = [], queued } = JSON.parse(readFileSync(join(__dirname, file), 'utf8'));
  const world = new World({ seed: 2 });
  world.deployment = provision(world, parseConfig(CONFIG));
  const decoded = (item) => ({ ...item, blob: item.blob && Buffer.from(item.blob, 'base64') });
  for (const item of items) world.table.put(decoded(item));
  for (const item of controlItems) world.controlTable.put(decoded(item));
  // A real queue would go on from the sequence numbers that the sample has seen.
  const entry = world.queue(world.deployment.entryQueueUrl);
  for (const n of range(BUSY_COMMANDS + 200)) {
    entry.send([signalMessage({ kind: 'nudge' }, 'nudge', String(n))]);
    entry.receive(0, 1, ([{ handle }]) => entry.delete([handle]));
  }
  for (const { url, ...message } of queued) world.queue(url).send([message]);
  world.startRouter(1);
  world.startRedrive();
  for (const endpoint of ['a', 'b']) await world.startNode(nodeOf(endpoint));
  return world;
}
