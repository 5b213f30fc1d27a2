import { eachAtOnce } from '../platform/async/locks';
import type { Ports } from '../platform/ports';
import { forBulkWork } from '../platform/store/pace';
import type { ScanOptions } from '../platform/store/scan';
import type { Actor, AuditRecord } from '../protocol/audit';
import { toSqsId } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import { checkName } from '../protocol/outgoing';
import { countStatelessEndpoints, readAggregatesInUse } from './aggregates';
import { eraseFromAudit, openAudit } from './audit';
import { dropCachesOf } from './barrier';
import { eraseItemsOf, type ErasedCounts } from './erase-key';
import { awaitViewWithout, settle } from './erase-settle';
import { erasePayloads, scanForStrays } from './erase-strays';

const KEYS_AT_ONCE = 8;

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
  /** False if a parked message is left that a node was committing, or an error in the leader's view. Erase again. */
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
  const aggregates = [...(await readAggregatesInUse(ports)).keys()];
  const statelessEndpoints = await countStatelessEndpoints(ports);
  const counts = { states: 0, timers: 0, parked: 0, results: 0, rejections: 0 };
  const [queuedAt, unsettled] = [new Set<string>(), new Set<string>()];
  await forEachKey(async (key) => {
    const late = await settle(ports, actor, key, { aggregates, statelessEndpoints, counts });
    for (const endpoint of late) queuedAt.add(endpoint);
    if (late.length > 0) unsettled.add(toSqsId(key));
  });
  const scope = { isErased, mayOweSends: (key: string) => unsettled.has(toSqsId(key)) };

  // The scan may take long. It comes first, so that it picks no payload of a command that is later than the tombstones.
  const strays = await scanForStrays(ports, scope, options, counts);
  let complete = true;
  await forEachKey(async (key) => {
    if (!(await eraseItemsOf(ports, key, scope, aggregates, counts))) complete = false;
    await dropCachesOf(ports, key);
  });
  const isTheirs = ({ original, details }: AuditRecord) =>
    isErased(details.key) || (typeof original === 'string' ? strays.has(original) : isErased(original?.key));
  const auditBodies = await eraseFromAudit(ports, isTheirs);
  await erasePayloads(ports, strays);
  if (!(await awaitViewWithout(ports, (group) => groups.has(group) && !unsettled.has(group)))) complete = false;
  return {
    ...counts,
    payloads: strays.size,
    auditBodies,
    complete,
    queuedAt: [...queuedAt].sort(),
    outOfReach: OUT_OF_REACH,
  };
}
