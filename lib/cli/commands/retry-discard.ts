import type { RetrySummary, Selection } from '../../admin';
import { OLD_BODY_LINE, discardLines } from '../../admin/words';
import { counted, number } from '../../text/numbers';
import { checkBody } from '../input/syntax';
import { canAsk, confirm, progress } from '../output';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { commandLine } from '../text';
import { requireChoice, selectionOf, warnOfUnknownEndpoint } from './failures';

interface Options extends Selection {
  readonly all?: boolean;
  readonly dryRun?: boolean;
  readonly body?: string;
  readonly raw?: boolean;
  readonly yes?: boolean;
  readonly dropSends?: boolean;
}

const NO_MATCH = 'No parked message matches. If `laneway failures` shows it as held back, run `laneway park` first.';

async function chosen(session: Session, options: Options): Promise<Selection> {
  const selection = selectionOf(options);
  requireChoice(selection, options.all, '--id, --key, --type, --endpoint, --error');
  await warnOfUnknownEndpoint(session, selection);
  // Senders choose commands' ids, so several records can have the same one.
  return selection.id === undefined ? selection : { id: orFail(await session.admin.failure(selection)).id };
}

export async function retry(session: Session, options: Options): Promise<void> {
  const { dryRun = false } = options;
  const body = options.body === undefined ? undefined : checkBody(options.body, options);
  let selection = await chosen(session, options);
  if (body !== undefined) selection = { id: orFail(await session.admin.failure(selection)).id };
  const actor = dryRun ? { who: '' } : await session.beginChange();
  const corrected =
    body === undefined || dryRun ? undefined : orFail(await session.admin.correctBody(actor, selection, body));

  const onProgress = ({ failed, waiting }: RetrySummary) => progress(`${number(failed + waiting)} listed`);
  const summary = await session.admin.retry(actor, selection, { dryRun, onProgress });
  const { failed, waiting, destinations, stranded } = summary;
  const behind = waiting > 0 ? `, and ${number(waiting)} waiting` : '';
  const lines = [
    ...(corrected?.mayHaveApplied ? [OLD_BODY_LINE] : []),
    ...(failed + waiting > 0
      ? [`${dryRun ? 'Would retry' : 'Retrying'} ${counted(failed, 'failed message')}${behind}:`]
      : []),
    ...Object.entries(destinations).map(([name, count]) => `  ${name}: ${number(count)}`),
    ...(failed === 0 && waiting > 0
      ? ['Those behind a failed message run only once that is retried or discarded.']
      : []),
    ...Object.entries(stranded).map(
      ([name, count]) =>
        `${counted(count, 'message')} left alone, since ${name} is gone; first run: ${commandLine('redirect', 'add', name)} ENDPOINT`,
    ),
  ];
  if (Object.keys(stranded).length > 0 && !dryRun) process.exitCode = 1;
  await session.report({ dryRun, ...summary }, lines.length > 0 ? lines : [NO_MATCH]);
}

export async function discard(session: Session, options: Options): Promise<void> {
  let selection = await chosen(session, options);
  if (!options.yes && !canAsk())
    throw new Error('discarding asks first, and there is no terminal to ask in; add --yes');
  const actor = await session.beginChange();
  if (!options.yes) {
    const counts = await session.admin.countFailures(selection);
    if (counts.failed + counts.waiting === 0) return session.report({ discarded: 0 }, [NO_MATCH]);
    const waiting =
      counts.waiting > 0 ? ` and ${number(counts.waiting)} waiting (--status failed spares the waiting)` : '';
    if (!(await confirm(`Discard ${counted(counts.failed, 'failed message')}${waiting}? They will never run.`))) {
      throw new Error('nothing was discarded');
    }
    // The operator agreed to what was counted, and not to what was parked while the question waited for an answer.
    selection = counts.selection;
  }
  const onProgress = (count: number) => progress(`${number(count)} discarded`);
  const summary = await session.admin.discard(actor, selection, { dropSends: options.dropSends, onProgress });
  const { mayHaveApplied, tooLate } = summary;
  const lines = discardLines(summary, { audit: '`laneway audit`', state: '`laneway explain`' });
  if (tooLate > 0) process.exitCode = 1;
  const json = { ...summary, mayHaveApplied: mayHaveApplied || undefined, tooLate: tooLate || undefined };
  await session.report(json, lines.length > 0 ? lines : [NO_MATCH]);
}
