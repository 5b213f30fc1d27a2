// An entry message is deleted whole, so a pack that could be forwarded only in part comes again from its start. Nodes drop the
// copies, but an external queue may not, and a pack that takes longer than a forwarder's function may run would never end. So a
// forwarder that leaves a pack stores how far it has come.
import { warnSparingly } from '../../platform/async/loop';
import type { Ports, Received } from '../../platform/ports';
import { read, write, type StorePorts } from '../../platform/store/items';
import { OUTLIVES_QUEUES_MS } from '../../platform/store/payloads';
import type { Deployment } from '../../protocol/deployment';
import { PACK_PROGRESS } from '../../protocol/pack';
import { PARTITIONS } from '../../protocol/partitions';

/** It also does so this often while a pack is slow, so that its crash repeats little. */
export const KEEP_PROGRESS_MS = 250;

const keyOf = ({ entryId }: Deployment, { group, sequence }: Received) => ({
  pk: PARTITIONS.pack + group,
  sk: `${entryId} ${sequence}`,
});

/** How many of a pack's messages an earlier forwarder has finished with. */
export async function readPackProgress(ports: StorePorts, deployment: Deployment, pack: Received): Promise<number> {
  if (pack.receiveCount === 1) return 0;
  return (await read(ports, PACK_PROGRESS, keyOf(deployment, pack)))?.value.forwarded ?? 0;
}

/** It never rejects, since without it the pack is only forwarded again. */
export function savePackProgress(ports: Ports, deployment: Deployment, pack: Received, forwarded: number) {
  return write(ports, PACK_PROGRESS, keyOf(deployment, pack), { forwarded }, { keepMs: OUTLIVES_QUEUES_MS }).catch(
    (error: unknown) => warnSparingly(ports, "store a pack's progress", error),
  );
}
