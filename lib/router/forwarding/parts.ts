import { AWS_LIMITS } from '../../protocol/limits';
import type { RoutingTable } from '../../protocol/routing-table';
import { targetsFor, type Target } from '../../routing/fence';
import type { DecodedEntry } from './entries';

/**
 * A key's consecutive messages that go to the same places. Its parts go one after another, also to different lanes. If a later
 * one got through and an earlier one did not, a move could route the earlier one to a lane that had already passed its position.
 */
export interface Part {
  readonly entries: readonly DecodedEntry[];
  readonly targets: readonly Target[] | undefined;
}

/**
 * The most that goes into one lane message, which leaves ample room for its header within SQS's limit. A node can commit all of it
 * at once, with the ids of its commands beside the state.
 */
const RUN = { bytes: 256 * 1024, messages: 1000 };

export function nextPart(table: RoutingTable, entries: readonly DecodedEntry[]): Part {
  const route = (entry?: DecodedEntry) =>
    entry?.routed ? targetsFor(table, entry.routed) : entry?.problem ? undefined : [];
  const [first] = entries;
  const targets = route(first);
  const joins = (entry?: DecodedEntry) => entry?.message && !entry.recalled;
  let count = 1;
  if (targets && joins(first) && entries.length > 1) {
    const places = JSON.stringify(targets);
    // An external queue takes a request for each message, and all of a part is sent again if one of them fails.
    const most = targets.some(({ lane }) => lane === undefined) ? AWS_LIMITS.batchEntries : RUN.messages;
    for (let bytes = first?.message?.raw.length ?? 0; count < most && joins(entries[count]); count++) {
      bytes += entries[count]?.message?.raw.length ?? 0;
      if (bytes > RUN.bytes || JSON.stringify(route(entries[count])) !== places) break;
    }
  }
  return { entries: entries.slice(0, count), targets };
}
