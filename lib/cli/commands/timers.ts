import type { Timer, TimerSelection } from '../../admin';
import { doubtfulCancelsLine } from '../../admin/words';
import { inPages } from '../../platform/async/pages';
import { shorten } from '../../text/lines';
import { counted, number } from '../../text/numbers';
import { printList, take } from '../lists';
import { canAsk, confirm, progress } from '../output';
import type { Session } from '../session';
import { timestamp, type Column } from '../text';
import { requireChoice } from './failures';

interface Options extends TimerSelection {
  readonly limit?: number;
  readonly all?: boolean;
  readonly yes?: boolean;
}

const NO_MATCH = 'No pending timer matches. If its command is parked, `laneway discard` keeps it from running.';

function repeats({ repeat }: Timer): string {
  if (!repeat) return '';
  return 'cron' in repeat ? `${repeat.cron} (${repeat.timeZone})` : `every ${number(repeat.everyMs)} ms`;
}

export const TIMER_COLUMNS: Column<Timer>[] = [
  { title: 'DUE', cell: ({ dueAt }) => timestamp(dueAt) },
  { title: 'KEY', cell: ({ key }) => shorten(key, 40) },
  { title: 'TIMER', cell: ({ name }) => name ?? '(delayed command)' },
  { title: 'TYPE', cell: ({ type }) => type },
  { title: 'REPEATS', cell: repeats },
  { title: 'ID', cell: ({ name, id }) => (name === null ? id : '') },
];

const selectionOf = ({ key, name, type, id }: Options): TimerSelection => ({ key, name, type, id });

export function listTimers(session: Session, options: Options): Promise<void> {
  return printList(session, take(session.admin.timers(selectionOf(options)), options.limit), TIMER_COLUMNS, 'timer');
}

export async function cancelTimers(session: Session, options: Options): Promise<void> {
  const selection = selectionOf(options);
  requireChoice(selection, options.all, '--key, --name, --type, --id');
  if (!options.yes && !canAsk())
    throw new Error('cancelling asks first, and there is no terminal to ask in; add --yes');
  const actor = await session.beginChange();
  if (!options.yes) await askFirst(session, selection);
  const summary = await session.admin.cancelTimers(actor, selection, (count) => progress(`${number(count)} cancelled`));
  const { cancelled, tooLate, mayHaveApplied } = summary;
  const lines = [
    cancelled > 0 && `Cancelled ${counted(cancelled, 'timer')}. \`laneway audit\` has the bodies.`,
    mayHaveApplied && doubtfulCancelsLine(mayHaveApplied),
    tooLate > 0 &&
      `${counted(tooLate, 'timer')} fired first, or a handler changed it. If it is still listed, run this again.`,
  ].filter((line) => typeof line === 'string');
  if (tooLate > 0) process.exitCode = 1;
  await session.report(summary, lines.length > 0 ? lines : [NO_MATCH]);
}

async function askFirst(session: Session, selection: TimerSelection): Promise<void> {
  let count = 0;
  for await (const page of inPages(session.admin.timers(selection), 100))
    progress(`${number((count += page.length))} counted`);
  if (count > 0 && !(await confirm(`Cancel ${counted(count, 'timer')}? They will never run.`)))
    throw new Error('nothing was cancelled');
}
