// A redirect has a parked command run at an endpoint whose aggregate may be another than that of the endpoint that parked it. It
// changes no route, so other copies of the command go to the first. Where the aggregates are in Laneway's own store, each
// therefore learns from the other whether it has had the command's id. These functions throw Interrupted and AttemptError.
import type { KeyOwner } from '../../lanes/key-owner';
import { committersOf } from '../../parking/chain';
import { own } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import type { Arrival } from '../../protocol/message';
import { idWindowMsAt } from '../../routing/aggregates';
import { mayBeSameStore } from '../../routing/same-store';
import type { Remembered, Sighting } from '../../state/id-copies';
import { withRemembered } from '../../state/id-entries';
import { probeFor } from '../../state/id-probe';
import type { SearchResult } from '../../state/id-search';
import { repositoryFor } from '../../state/repository';
import type { Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';

/** The repository of an endpoint's aggregate, if that is in Laneway's own store and is not this node's. */
function otherRepository(owner: KeyOwner, { settings }: NodeServices, endpoint: string) {
  const store = endpoint === owner.endpoint ? undefined : own(owner.table.stores ?? {}, endpoint);
  const mine = { name: settings.aggregateName, isOwn: settings.hasOwnStore };
  if (!store || store.isOwn || mayBeSameStore(store, mine)) return undefined;
  return repositoryFor(owner.ports, { name: store.name });
}

const REFUSAL_FAILS = { refusalFails: true };

/**
 * What the endpoint that has parked a command remembers of its id, or one that it has been redirected to before, or one of the aggregates
 * in `alsoIn`.
 */
export async function findElsewhere(
  owner: KeyOwner,
  node: NodeServices,
  { record, message, endpoint }: Task,
  alsoIn: Iterable<string>,
): Promise<SearchResult> {
  if (!record || message.tick) return {};
  const places = [
    ...[...new Set([endpoint, ...committersOf(record.value)])].map((at) => ({
      at,
      repository: otherRepository(owner, node, at),
    })),
    ...[...alsoIn].map((name) => ({ at: owner.endpoint, repository: repositoryFor(owner.ports, { name }) })),
  ];
  const sightings: Sighting[] = [];
  for (const { at, repository } of places) {
    if (!repository) continue;
    const { book } = await owner.retryWhileOwned('load state', () => repository.load(message.key), REFUSAL_FAILS);
    const history = new IdHistory(owner, node.idPages, { ...node.settings, idWindowMs: idWindowMsAt(owner.table, at) });
    const { found, sightings: seen = [] } = await history.find(book, message, probeFor(message, book));
    sightings.push(...seen);
    if (found) return { found, sightings };
  }
  return { sightings };
}

/** A parked command, and how it or its earlier copy has ended. */
type Ended = Arrival & { readonly remembered?: Pick<Remembered, 'ending' | 'claims'> };

/**
 * Gives the endpoint that has parked these commands their ids, which must come before their records go. They are of one chain. A
 * forwarded command is left out, since it may be on its way there.
 */
export async function tellFirstEndpoint(owner: KeyOwner, node: NodeServices, ended: readonly Ended[]): Promise<void> {
  const [first] = ended;
  const repository = first && otherRepository(owner, node, first.endpoint);
  const commands = ended.flatMap(({ message, remembered }) =>
    remembered && remembered.ending !== 'forwarded'
      ? { message, remembered: { ...remembered, forwardedTo: [], sent: [] } }
      : [],
  );
  if (!repository || commands.length === 0) return;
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
