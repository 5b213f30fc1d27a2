// Records a sample of the current formats: `npx tsx test/formats/record.ts`. Run it once for each new format version.
import { discard } from '../../lib/admin/discard';
import { putRedirect } from '../../lib/admin/redirects';
import { retry } from '../../lib/admin/retry';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { storeRequest } from '../../lib/routing/request-store';
import { bucketOf } from '../../lib/protocol/id-notes';
import { idHash } from '../../lib/state/id-probe';
import { enqueue } from '../faults/kit';
import { startWorld } from '../model/world';
import { log, OPERATOR, range, sendEach } from '../stories/kit';
import { save } from './samples';
import { ARCHIVED_ID, BUSY_COMMANDS, CONFIG, nodeOf } from './situation';
import { newestVersion } from './versions';

// A parked record's stack would hold the paths of whoever records it.
Error.stackTraceLimit = 0;

/** The archive has 64 buckets. The sample keeps the one that its test looks in, as if the others had expired. */
const isKept = ({ pk, sk }) =>
  !pk.startsWith(PARTITIONS.ids) || ['.', bucketOf(idHash(ARCHIVED_ID))].includes(sk.split(' ')[1]);

async function record() {
  const world = await startWorld({ config: CONFIG });
  await world.startNode(
    nodeOf('a', (command, ctx) =>
      ['held', 'dropped'].includes(command.key) ? Promise.reject(new Error('broken')) : log(command, ctx),
    ),
  );
  await world.startNode(nodeOf('b'));
  for (const n of range(BUSY_COMMANDS)) enqueue(world, 'Count', 'busy', {}, `id-${n}`);
  await world.untilIdle();
  await world.request('Work', 'dropped', { n: 0 }, { id: 'unwanted' });
  await world.run(discard(world.ports, OPERATOR, { key: 'dropped' }));
  await world.request('Work', 'settled', { n: 0 }, { id: 'first' });
  await world.send('Work', 'held', { n: 0, bulk: 'x'.repeat(9000) });
  await world.send('Work', 'held', { n: 1 });
  await world.send('Unknown', 'lost');
  await world.untilIdle();

  await world.ask({ kind: 'pause', endpoint: 'a' });
  await world.advance(2000);
  await sendEach(world, ['in a move'], 2);
  await world.advance(1000);
  await world.ask({ kind: 'move', types: ['Work'], to: 'b', split: true });
  await sendEach(world, ['in a move'], 2, { from: 2 });
  await world.advance(1000);

  for (const process of [...world.routers, ...world.nodes]) process.crash();
  world.hold({ operation: 'receive' });
  await world.advance(30_000);
  await world.send('Work', 'in a move', { n: 4 });
  await world.publish('Worked', 'an event', { n: 0 });
  await world.run(putRedirect(world.ports, OPERATOR, { from: 'a', to: 'b' }));
  await world.run(retry(world.ports, OPERATOR, { key: 'held' }));
  await world.run(storeRequest(world.ports, { kind: 'resume', endpoint: 'a' }));
  await world.advance(1000);

  save(world, `v${newestVersion()}.json`, isKept);
}

void record();
