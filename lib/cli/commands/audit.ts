import type { AuditEntry } from '../../admin';
import { shorten } from '../../text/lines';
import { printList, take } from '../lists';
import type { Session } from '../session';
import { timestamp, type Column } from '../text';

const describe = (details: object) =>
  Object.entries(details)
    .map(([name, value]) => `${name}=${String(value)}`)
    .join(' ');

const COLUMNS: Column<AuditEntry>[] = [
  { title: 'AT', cell: ({ at }) => timestamp(at) },
  { title: 'WHO', cell: ({ who }) => who },
  { title: 'ACTION', cell: ({ action }) => action },
  { title: 'DETAILS', cell: ({ details }) => shorten(describe(details), 80) || 'all' },
  { title: 'REASON', cell: ({ reason }) => shorten(reason ?? '', 80) },
  { title: 'ORIGINAL BODY', cell: ({ original }) => shorten(original?.raw ?? '', 60) },
];

export function audit(session: Session, { limit }: { readonly limit: number }): Promise<void> {
  return printList(session, take(session.admin.audit(), limit), COLUMNS, 'audit record');
}
