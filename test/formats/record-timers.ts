// Records a sample of timers in each of their stages: `npx tsx test/formats/record-timers.ts`.
import { cancelTimers } from '../../lib/admin/timers';
import { Ingress } from '../../lib/messaging/ingress';
import { fireDue } from '../../lib/timers/firer';
import { HOUR_MS, MINUTE_MS } from '../faults/kit';
import { startWorld } from '../model/world';
import { OPERATOR } from '../stories/kit';
import { save } from './samples';
import { CONFIG, nodeOf } from './situation';

// A parked record's stack would hold the paths of whoever records it.
Error.stackTraceLimit = 0;

async function record() {
  const world = await startWorld({ config: CONFIG });
  const { ports } = world;
  await world.startNode(nodeOf('a', () => Promise.reject(new Error('broken'))));
  const timers = {
    stored: { afterMs: HOUR_MS / 2 },
    repeating: { cron: '30 * * * *', timeZone: 'Europe/Paris' },
    cancelled: { everyMs: HOUR_MS / 2 },
    held: { afterMs: 0 },
    'in its lane': { afterMs: 10_000 },
    fired: { afterMs: MINUTE_MS },
  };
  for (const [key, when] of Object.entries(timers)) await world.send('Stay', key, { when });
  await world.send('Work', 'delayed', { n: 0 }, { afterMs: HOUR_MS / 2 });
  await world.until(() => world.inspect.parked().length > 0);
  await world.untilIdle();
  await world.nodes[0].stop();
  await world.run(cancelTimers(ports, OPERATOR, { key: 'cancelled' }));
  await world.advance(15_000);

  for (const router of world.routers) router.crash();
  world.hold({ operation: 'receive' });
  await world.advance(MINUTE_MS);
  await world.run(fireDue(ports, new Ingress(ports, world.deployment), ports.clock.wall()));
  await world.send('Work', 'being set', { n: 0 }, { afterMs: 1000 });
  save(world, 'timers.json');
}

void record();
