// Records a sample of packs in each place that they can be: `npx tsx test/formats/record-packs.ts`.
import { startWorld } from '../model/world';
import { burst } from '../packs/kit';
import { log } from '../stories/kit';
import { save } from './samples';
import { CONFIG, nodeOf } from './situation';

async function record() {
  const world = await startWorld({ config: CONFIG });
  const failing = (command, ctx) => (command.body.n === 3 ? Promise.reject(new Error('broken')) : log(command, ctx));
  const node = await world.startNode(nodeOf('a', failing));
  await world.untilPlaced();
  const sendTo = (key) => burst(world, 6, (client, n) => client.send('Work', key, { n }));
  await sendTo('parked in its middle');
  await world.untilIdle();
  node.crash();
  await sendTo('in its lane');
  await world.advance(500);
  for (const router of world.routers) router.crash();
  await sendTo('at the entry');
  save(world, 'packs.json');
}

void record();
