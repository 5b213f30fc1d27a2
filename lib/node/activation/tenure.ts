import { KeyFence } from '../../lanes/key-fence';
import type { KeyOwner } from '../../lanes/key-owner';
import type { KeyProgress } from '../../lanes/key-progress';
import { KeyHold } from '../../parking/key-hold';
import type { NodeServices } from '../services';
import { CachedAggregate } from './cached-aggregate';
import { KeyQueries } from './queries';
import { Repeats } from './repeats';

/** What is known of a key only while its lane stays with this node, under the same routing rules. */
export interface Tenure {
  readonly name: string;
  readonly fence: KeyFence;
  readonly hold: KeyHold;
  readonly aggregate: CachedAggregate;
  readonly repeats: Repeats;
  readonly queries: KeyQueries;
}

export function beginTenure(owner: KeyOwner, progress: KeyProgress, node: NodeServices): Tenure {
  const custody = () => fence.crossings + hold.reads;
  const aggregate: CachedAggregate = new CachedAggregate(owner, progress, node, custody, () => hold.discards.areKnown);
  const hold = new KeyHold(owner, owner.worker.heldKeys, progress, {
    searchFor: (arrival) => aggregate.searchFor(arrival),
    wasApplied: (arrival) =>
      aggregate.wasApplied(arrival, async (remembered) => {
        await aggregate.redirected.tell([{ ...arrival, remembered }]);
        await repeats.afterProof(arrival.message, remembered.ending);
      }),
    bookOf: (key) => aggregate.bookOf(key),
    onParked({ message }) {
      node.stats.progress.parked++;
      node.breaker.parked(message.type, owner.group);
    },
  });
  const fence = new KeyFence(owner, progress, hold, aggregate);
  // The node that had these messages before may have parked one of them just now.
  if (progress.isRedelivery) hold.doubt();
  const repeats: Repeats = new Repeats(owner, aggregate, node.settings);
  const queries = new KeyQueries(owner, progress, hold, aggregate, node);
  return { name: owner.tenure, fence, hold, aggregate, repeats, queries };
}
