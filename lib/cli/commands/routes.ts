import type { RoutesView } from '../../admin';
import { CONFIG_ADVICE, configLines, pendingDeployLines, underPrefixAdvice } from '../../admin/words';
import type { Session } from '../session';
import { paragraphs, table } from '../text';

export async function routes(session: Session): Promise<void> {
  const view = await session.admin.routes();
  const mark = (from: string | readonly string[] | undefined) => (from ? `override: moved from ${String(from)}` : '');
  const commands = table(view.routes, [
    { title: 'COMMAND', cell: ({ type }) => type },
    { title: 'WHEN', cell: ({ when }) => (when ? JSON.stringify(when) : '') },
    { title: 'TO', cell: ({ to }) => to },
    { title: '', cell: ({ movedFrom }) => mark(movedFrom) },
  ]);
  const events = table(view.subscriptions, [
    { title: 'EVENT', cell: ({ type }) => type },
    { title: 'TO', cell: ({ to }) => to.join(', ') || '-' },
    { title: '', cell: ({ movedFrom }) => mark(movedFrom) },
  ]);
  await session.report(
    view,
    paragraphs(
      pendingDeployLines(view.pendingDeploy),
      commands.length > 0 ? commands : ['There are no routes.'],
      events,
      remarks(view),
      view.config ? [CONFIG_ADVICE, ...configLines(view.config)] : [],
    ),
  );
}

function remarks({ pins, spreads, paused, draining, underPrefixes }: RoutesView): string[] {
  return [
    ...pins.map(({ key, endpoint, node }) => `Pinned in ${endpoint}: ${key} to ${node} (override)`),
    ...spreads.map(
      ({ endpoint, keys, override }) => `Spread in ${endpoint}: ${keys.join(', ')}${override ? ' (override)' : ''}`,
    ),
    ...paused.map((endpoint) => `Paused: ${endpoint}`),
    ...draining.map((endpoint) => `Draining after a change: ${endpoint}`),
    ...underPrefixes.map(underPrefixAdvice),
  ];
}
