import { idOf } from '../parking/chain';
import { discardRecords, type DiscardSummary } from '../parking/discard';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import { EarlierCommits } from '../router/earlier-commits';
import { openAudit } from './audit';
import { selectParked, type Selection } from './failures';
import { skipTick } from './timers';

/** Deletes the selected records, keeping their bodies in the audit, and lets what waited behind them run. */
export function discard(
  ports: Ports,
  actor: Actor,
  selection: Selection,
  onProgress?: (count: number) => void,
): Promise<DiscardSummary> {
  const audit = openAudit(ports, actor);
  return discardRecords(ports, selectParked(ports, selection), {
    beforeDelete: (record, message) => audit('discard', { id: idOf(record), error: record.error }, message),
    beginKey(ingress) {
      const commits = new EarlierCommits(ports, ingress);
      return async (record) => {
        await skipTick(ports, record, ingress);
        return commits.finish(record);
      };
    },
    onProgress,
  });
}
