import type { KeyOwner } from '../../lanes/key-owner';
import { own } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { withRemembered } from '../../state/id-entries';
import { repositoryFor } from '../../state/repository';
import { endingOf, type UnitOfWork } from '../execution/unit-of-work';
import type { Task } from '../retry/retrier';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';

/**
 * A redirect changes no route, so the next copy of a command that has run here goes to the endpoint that parked it. If that has
 * another aggregate in Laneway's own store, this gives it the ids. A forwarded command gets none, since it may be on its way there.
 * The tasks are of one chain. Throws Interrupted and AttemptError.
 */
export async function tellFirstEndpoint(
  owner: KeyOwner,
  { settings, idPages }: NodeServices,
  work: UnitOfWork,
  tasks: readonly Task[],
): Promise<void> {
  const [first] = tasks;
  const store = first && first.endpoint !== owner.endpoint && own(owner.table.stores ?? {}, first.endpoint);
  if (!store || store.isOwn || (store.name === settings.aggregateName && !settings.hasOwnStore)) return;
  const commands = tasks.flatMap((task) => {
    const executed = work.executed.find(({ arrival }) => arrival === task);
    if (executed?.kind === 'passed over') return [];
    const ending = executed ? endingOf(executed.kind, executed.effects) : work.earlierCopy(task)?.ending;
    return ending && ending !== 'forwarded' ? { ...task, remembered: { ending, forwardedTo: [], sent: [] } } : [];
  });
  if (commands.length === 0) return;
  const { key } = first.message;
  const repository = repositoryFor(owner.ports, { name: store.name });
  // Its own nodes may keep more ids out of the archive than this one does.
  const history = new IdHistory(owner, idPages, { ...settings, idWindow: LIMITS.idWindow });
  const call = <T>(what: string, task: () => Promise<T>) => owner.retryWhileOwned(what, task, { refusalFails: true });
  for (;;) {
    const base = await call('load state', () => repository.load(key));
    const change = { state: base.state, book: withRemembered(base.book, commands), executed: [] };
    const trimmed = await history.trim(base.book, change.book, repository.keepMs(change));
    if (await call('save state', () => repository.save(key, base, { ...change, book: trimmed.book })))
      return trimmed.onCommitted?.();
  }
}
