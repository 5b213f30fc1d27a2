import { eachAtOnce } from '../platform/async/locks';
import type { Ports } from '../platform/ports';
import { readItems } from '../platform/store/items';
import { forBulkWork } from '../platform/store/pace';
import type { ScanOptions } from '../platform/store/scan';
import type { Actor, AuditRecord } from '../protocol/audit';
import { toSqsId } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import { checkName } from '../protocol/outgoing';
import { PARTITIONS } from '../protocol/partitions';
import { readAggregatesInUse } from './aggregates';
import { eraseFromAudit, openAudit } from './audit';
import { dropCachesOf, passBarrier } from './barrier';
import { eraseItemsOf, type ErasedCounts } from './erase-key';
import { erasePayloads, scanForStrays } from './erase-strays';
import { listHeldBack } from './held-back';
import { park } from './park';

const KEYS_AT_ONCE = 8;
/** Each round lets one more of the messages land that the key's handlers have sent to the key itself. */
const MOST_ROUNDS = 8;

const OUT_OF_REACH = [
  'messages that are still queued, which run when their turn comes',
  'backups, point-in-time recovery and exports of the table',
  'a store of your own, and the state in it',
  'what handlers have sent to other keys, to subscribers and to external queues',
  'logs, and the key itself',
] as const;

export interface EraseSummary extends Readonly<ErasedCounts> {
  /** Messages and outboxes that were stored apart, for their size or to be forwarded. */
  readonly payloads: number;
  /** Audit records that have lost their body or state. */
  readonly auditBodies: number;
  /** False if a parked message is left, since a node was committing it. Erase again. */
  readonly complete: boolean;
  /** The endpoints that may still have earlier commands of a key queued. Erase again once they have run those. */
  readonly queuedAt: readonly string[];
  /** What no erasure can reach, in words. */
  readonly outOfReach: readonly string[];
}

/**
 * Erases all that the context stores of these keys. It reads the whole table once, however many keys there are. A command
 * that is sent while it runs may be erased too. After a crash, running it again finishes the work.
 */
export async function eraseKeys(
  unpaced: Ports,
  actor: Actor,
  keys: readonly string[],
  options: ScanOptions = {},
): Promise<EraseSummary> {
  for (const key of keys) checkName('key', key, LIMITS.keyBytes);
  const ports = forBulkWork(unpaced);
  const groups = new Set(keys.map(toSqsId));
  const isErased = (key: unknown) => typeof key === 'string' && groups.has(toSqsId(key));
  const forEachKey = (task: (key: string) => Promise<unknown>) => eachAtOnce(new Set(keys), KEYS_AT_ONCE, task);

  const audit = openAudit(ports, actor);
  await forEachKey((key) => audit('erase', { key: toSqsId(key) }));
  const queuedAt = new Set<string>();
  await forEachKey(async (key) => (await settle(ports, actor, key)).forEach((endpoint) => queuedAt.add(endpoint)));

  // The scan may take long. It comes first, so that it picks no payload of a command that is later than the tombstones.
  const strays = await scanForStrays(ports, isErased, options);
  const aggregates = [...(await readAggregatesInUse(ports)).keys()];
  const counts = { states: 0, timers: 0, parked: 0, results: 0, rejections: 0 };
  let complete = true;
  await forEachKey(async (key) => {
    if (!(await eraseItemsOf(ports, key, aggregates, counts))) complete = false;
    await dropCachesOf(ports, key);
  });
  const isTheirs = ({ original, details }: AuditRecord) =>
    isErased(details.key) || (typeof original === 'string' ? strays.has(original) : isErased(original?.key));
  const auditBodies = await eraseFromAudit(ports, isTheirs);
  await erasePayloads(ports, strays);
  return {
    ...counts,
    payloads: strays.size,
    auditBodies,
    complete,
    queuedAt: [...queuedAt].sort(),
    outOfReach: OUT_OF_REACH,
  };
}

/**
 * Lets the commands that were sent to a key before now run or be parked, since each would bring data back if it ran later.
 * Returns the endpoints that may still have some.
 */
async function settle(ports: Ports, actor: Actor, key: string): Promise<string[]> {
  let isParked = false;
  const parkIfBackingOff = async () => {
    if (isParked || !(await listHeldBack(ports, { key })).some(({ parkable }) => parkable)) return;
    isParked = true;
    await park(ports, actor, { key });
  };
  for (let round = 1, before: string | undefined; ; round++) {
    const queuedAt = await passBarrier(ports, key, parkIfBackingOff);
    let revisions = '';
    for await (const { rev } of readItems(ports, PARTITIONS.state + toSqsId(key))) revisions += rev;
    if (queuedAt.length > 0 || revisions === before || round === MOST_ROUNDS) return queuedAt;
    before = revisions;
  }
}
