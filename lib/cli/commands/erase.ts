import { erasureLines } from '../../admin/words';
import { InvalidMessage } from '../../protocol/outgoing';
import { shorten } from '../../text/lines';
import { canAsk, confirm, progress } from '../output';
import type { Session } from '../session';
import { megabytesRead } from './state';

export async function erase(
  session: Session,
  keys: string[],
  flags: { readonly yes?: boolean; readonly rate?: number },
) {
  if (!flags.yes && !canAsk()) throw new Error('erasing asks first, and there is no terminal to ask in; add --yes');
  const actor = await session.beginChange();
  const named = `${keys.length > 1 ? 'the keys' : 'the key'} ${shorten(keys.map((key) => `"${key}"`).join(', '), 300)}`;
  if (!flags.yes && !(await confirm(`Erase all that is stored of ${named}? It cannot be undone.`)))
    throw new Error('nothing was erased');
  const options = { readUnitsPerSecond: flags.rate, onPage: (readUnits: number) => progress(megabytesRead(readUnits)) };
  const summary = await session.admin.erase(actor, keys, options).catch((cause: unknown) => {
    if (cause instanceof InvalidMessage) throw cause;
    throw new Error(`the erasure is not finished; run it again. The cause: ${session.explain(cause)}`, { cause });
  });
  if (!summary.complete) process.exitCode = 1;
  await session.report(summary, erasureLines(summary, named));
}
