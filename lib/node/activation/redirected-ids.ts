// A redirect has a parked command run at an endpoint whose aggregate may be another than that of the endpoint that parked it. It
// changes no route, so other copies of the command go to the first. Where that one's aggregate is in Laneway's own store, it is
// therefore told of the command's id.
import type { KeyOwner } from '../../lanes/key-owner';
import { LIMITS } from '../../protocol/limits';
import type { Arrival } from '../../protocol/message';
import type { Remembered } from '../../state/id-copies';
import { withRemembered } from '../../state/id-entries';
import { repositoryFor } from '../../state/repository';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';
import { otherAggregateAt } from './other-aggregates';

const REFUSAL_FAILS = { refusalFails: true };

/** A parked command, and how it or its earlier copy has ended. */
type Ended = Arrival & { readonly remembered?: Pick<Remembered, 'ending' | 'claims'> };

/**
 * Gives the endpoint that has parked these commands their ids, which must come before their records go. They are of one chain. A
 * forwarded command is left out, since it may be on its way there. Throws Interrupted and AttemptError.
 */
export async function tellFirstEndpoint(owner: KeyOwner, node: NodeServices, ended: readonly Ended[]): Promise<void> {
  const [first] = ended;
  const name = first && otherAggregateAt(owner, node, first.endpoint);
  const commands = ended.flatMap(({ message, remembered }) =>
    remembered && remembered.ending !== 'forwarded'
      ? { message, remembered: { ...remembered, forwardedTo: [], sent: [] } }
      : [],
  );
  if (!first || name === undefined || commands.length === 0) return;
  const repository = repositoryFor(owner.ports, { name });
  const { key } = first.message;
  // Its own nodes may keep more ids out of the archive than this one does.
  const history = new IdHistory(owner, node.idPages, { ...node.settings, idWindow: LIMITS.idWindow });
  for (;;) {
    const base = await owner.retryWhileOwned('load state', () => repository.load(key), REFUSAL_FAILS);
    const change = { state: base.state, book: withRemembered(base.book, commands), executed: [] };
    if (change.book.ids === base.book.ids) return;
    const trimmed = await history.trim(base.book, change.book, repository.keepMs(change));
    const save = () => repository.save(key, base, { ...change, book: trimmed.book });
    if (await owner.retryWhileOwned('save state', save, REFUSAL_FAILS)) return trimmed.onCommitted?.();
  }
}
