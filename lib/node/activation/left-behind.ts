// A node that is taken for stopped can still commit to the old aggregate after its state has been copied to a new one. That the old one has
// had a command then does not mean that any state in use shows it. To drop the command would lose it, so it is parked.
import type { KeyOwner } from '../../lanes/key-owner';
import { storesSince } from '../../routing/aggregates';
import { readImports, supersededBy } from '../../state/moved-books';
import type { UnitOfWork } from '../execution/unit-of-work';
import { storeOf, type Settings } from '../options';
import type { Task } from '../retry/retrier';
import type { OtherBooks } from './other-books';

/** The names of the other aggregates that have had a command. */
interface Holders {
  /** This very message, which was never acknowledged. */
  readonly ofMessage: readonly string[];
  readonly ofCopy: readonly string[];
}

/** Those of the holders that do not count, with what to tell an operator. Throws Interrupted and AttemptError. */
export async function leftBehind(
  { owner, settings, books }: { readonly owner: KeyOwner; readonly settings: Settings; readonly books: OtherBooks },
  { base: { book } }: UnitOfWork,
  { message }: Task,
  { ofMessage, ofCopy }: Holders,
): Promise<{ readonly names: readonly string[]; readonly doubt: string } | undefined> {
  if (ofMessage.length + ofCopy.length === 0) return undefined;
  const { exportedFrom, setIds } = book;
  const { name: mine, isOwn } = storeOf(settings);
  const imports = await owner.retryWhileOwned('load state', () => readImports(owner.ports));
  const heirs = [isOwn ? undefined : mine, exportedFrom].flatMap((name) => name ?? []);
  const superseded = supersededBy(imports, owner.table.stores, heirs);
  // Without bookkeeping nothing says where a state is from, or how new it is. What was acknowledged had been committed before the old nodes
  // stopped, so only a message that was not is in doubt then.
  const mayBeCopied = isOwn || imports.some(({ into }) => into === mine);
  const former = mayBeCopied ? storesSince(owner.table, owner.endpoint, -Infinity).map(({ name }) => name) : [];
  const isSetAlone = setIds !== undefined && exportedFrom === undefined;
  const isMoved = (name: string) => name === exportedFrom || superseded.has(name);
  const names = [
    ...ofMessage.filter((name) => isMoved(name) || former.includes(name)),
    ...ofCopy.filter((name) => isMoved(name) && !isSetAlone),
  ];
  if (names[0] === undefined) return undefined;
  // An export has the ids of all that its state shows. Its source has stood still, so those may be far beyond an ordinary search here.
  const { found, expiredIds } = await books.searchWhole(book, message);
  if (found) return undefined;
  const isSure = exportedFrom !== undefined && names.includes(exportedFrom) && !expiredIds;
  const doubt = isSure
    ? `the aggregate "${exportedFrom}" has had it since the export, so it was never applied to the state that is here`
    : `the aggregate "${names[0]}" has had it, but a state that was copied from there may lack it`;
  return { names, doubt };
}
