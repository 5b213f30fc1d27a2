import type { EraseSummary } from '../../admin';
import { InvalidMessage } from '../../protocol/outgoing';
import { counted } from '../numbers';
import { canAsk, confirm, progress } from '../output';
import type { Session } from '../session';
import { shorten } from '../text';
import { megabytesRead } from './state';

const NOUNS = {
  states: 'state',
  timers: 'timer',
  parked: 'parked message',
  results: 'result',
  rejections: 'rejection',
  payloads: 'stored payload',
  auditBodies: 'audited original',
} as const satisfies Partial<Record<keyof EraseSummary, string>>;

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
  const { complete, queuedAt, outOfReach } = summary;
  const erased = (Object.keys(NOUNS) as (keyof typeof NOUNS)[])
    .filter((name) => summary[name] > 0)
    .map((name) => counted(summary[name], NOUNS[name]));
  if (!complete) process.exitCode = 1;
  await session.report(summary, [
    erased.length > 0 ? `Erased ${erased.join(', ')}.` : `Nothing was stored of ${named}.`,
    ...(complete
      ? []
      : ["A parked message that a node is committing is left, or an error in the leader's view. Erase again."]),
    ...(queuedAt.length > 0
      ? [`Earlier commands may still be queued for ${queuedAt.join(', ')}. Erase again once they have run.`]
      : []),
    'It cannot reach:',
    ...outOfReach.map((what) => `  ${what}`),
  ]);
}
