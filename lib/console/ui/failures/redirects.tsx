import { CornerDownRight } from 'lucide-react';
import type { RedirectView } from '../../../admin';
import type { Redirect } from '../../../protocol/parked';
import { number } from '../../../text/numbers';
import { post } from '../data/calls';
import { useRead } from '../data/reading';
import { Badge, Card, UserText } from '../parts/basics';
import { ChangeButton, ChangeDialog } from '../parts/change';
import { Input, Select, type Values } from '../parts/fields';
import { Busy, Empty, Loaded } from '../parts/states';
import { PagedTable, type Column } from '../parts/table';
import { RetryButton } from './bulk';
import { FailuresFrame } from './lists';

const idOf = ({ from, type = '' }: Redirect) => `${from} ${type}`;

export function RedirectsScreen() {
  // Counting reads every parked message, so the list does not wait for it.
  const [redirects, counts] = [useRead('redirects', {}), useRead('redirectCounts', {})];
  const counted = new Map(counts.data?.map((view) => [idOf(view), view]));
  const add = (
    <ChangeButton look="primary" dialog={<RedirectDialog />}>
      Add a redirect
    </ChangeButton>
  );
  return (
    <FailuresFrame>
      <Card title="Redirects" note="Where retries run, in place of the endpoint that parked them" actions={add}>
        <Loaded reading={redirects} what="the redirects">
          {(rows) =>
            rows.length > 0 ? (
              <PagedTable rows={rows} idOf={idOf} columns={columns((row) => counted.get(idOf(row)), counts.error)} />
            ) : (
              <Empty icon={CornerDownRight} title="There are no redirects">
                Add one after a handler has moved, so that its old failures are retried at the new endpoint.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </FailuresFrame>
  );
}

const columns = (viewOf: (row: Redirect) => RedirectView | undefined, error: Error | null): Column<Redirect>[] => [
  { title: 'From', cell: ({ from }) => <UserText text={from} /> },
  { title: 'To', cell: ({ to }) => <strong>{to}</strong> },
  {
    title: 'Type',
    kind: 'main',
    cell: (row) => (
      <>
        <UserText text={row.type ?? 'All types'} /> {viewOf(row)?.removable && <Badge>Nothing left to serve</Badge>}
      </>
    ),
  },
  {
    title: 'Parked',
    kind: 'number',
    cell(row) {
      const view = viewOf(row);
      return view ? number(view.parked) : error ? 'Not counted' : <Busy>Counting</Busy>;
    },
  },
  {
    title: 'Actions',
    kind: 'actions',
    cell: ({ from, type }) => (
      <>
        <RetryButton selection={{ endpoint: from, type }} about={`${type ?? 'Everything'} that ${from} has parked`} />
        <ChangeButton look="danger" dialog={<RemoveDialog from={from} type={type} />}>
          Remove
        </ChangeButton>
      </>
    ),
  },
];

export function RedirectDialog({ from, to, type }: Partial<Redirect>) {
  const context = useRead('context', {}, { everyMs: false });
  const run = async (reason: string, value: Values) => {
    const redirect = { from: value('from').trim(), to: value('to'), type: value('type').trim() || undefined };
    await post('addRedirect', { ...redirect, reason });
    return `Retries from ${redirect.from} now go to ${redirect.to}.`;
  };
  return (
    <ChangeDialog title="Add a redirect" action="Add" reason="optional" isReady={Boolean(context.data)} run={run}>
      <p>Nothing runs until you retry. The source may be an endpoint that is gone.</p>
      <Loaded reading={context} what="the endpoints">
        {({ endpoints }) => (
          <div className="fields">
            <Input label="From" name="from" defaultValue={from} suggestions={endpoints} required />
            <Select label="To" name="to" defaultValue={to} options={endpoints} none="Choose…" required />
            <Input label="Type" name="type" defaultValue={type} placeholder="All types" />
          </div>
        )}
      </Loaded>
    </ChangeDialog>
  );
}

function RemoveDialog({ from, type }: Omit<Redirect, 'to'>) {
  const run = (reason: string) => post('removeRedirect', { from, type, reason }).then(() => 'The redirect is removed.');
  return (
    <ChangeDialog title="Remove the redirect" action="Remove" reason="required" isDestructive run={run}>
      <p>
        <UserText
          text={`Retries of ${type ?? 'all types'} that ${from} has parked will run at ${from} again.`}
          most={600}
        />
      </p>
    </ChangeDialog>
  );
}
