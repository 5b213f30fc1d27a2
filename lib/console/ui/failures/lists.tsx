import { CircleCheck, SearchX } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { usePathname } from 'wouter/use-browser-location';
import type { Failure, Selection, TalliedGroup } from '../../../admin';
import { shorten } from '../../../text/lines';
import { number } from '../../../text/numbers';
import { failureLink, filterBy, linkTo, useParameter, useQueryString } from '../data/address';
import { get } from '../data/calls';
import { useListing, useTally } from '../data/steps';
import { Badge, Card, KeyLink, Screen, Time, UserText } from '../parts/basics';
import { SearchBox } from '../parts/fields';
import { Busy, Empty, Loaded } from '../parts/states';
import { ListingTable, PagedTable, type Column } from '../parts/table';
import { BulkButtons } from './bulk';
import { HeldBackGroups } from './held-back';

/** A count of more than this takes a while and is repeated seldom, so it says when it is from. */
const QUICKLY_COUNTED = 2000;

const TABS = [
  ['/failures', 'By error'],
  ['/failures/messages', 'Messages'],
  ['/failures/redirects', 'Redirects'],
] as const;

export function FailuresFrame({ actions, children }: { readonly actions?: ReactNode; readonly children: ReactNode }) {
  const [path, search] = [usePathname(), useParameter('search')];
  return (
    <Screen title="Failures" actions={actions}>
      <nav className="tabs" aria-label="Views of failures">
        {TABS.map(([href, title]) => (
          <Link key={href} href={linkTo(href, { search })} aria-current={href === path ? 'page' : undefined}>
            {title}
          </Link>
        ))}
      </nav>
      {children}
    </Screen>
  );
}

const searchBox = <SearchBox label="Search keys, errors and bodies" />;

const NoFailures = ({ isFiltered }: { readonly isFiltered: boolean }) =>
  isFiltered ? (
    <Empty icon={SearchX} title="No parked message matches" />
  ) : (
    <Empty icon={CircleCheck} title="Nothing is parked">
      A command is parked once it has used up its attempts, or has no route.
    </Empty>
  );

/** A selection in words. */
function describe({ search, key, endpoint, type, status, errorGroup }: Selection, example?: Failure): string {
  const parts = [
    errorGroup && (example?.error ? `in the group of "${shorten(example.error, 100)}"` : 'in one group'),
    type && `of the type ${type}`,
    key && `of the key ${key}`,
    endpoint && `at ${endpoint}`,
    search && `that match "${search}"`,
  ].filter(Boolean);
  return `All ${status ?? 'parked'} messages${parts.length > 0 ? ` ${parts.join(', ')}` : ''}`;
}

export function GroupsScreen() {
  const search = useParameter('search');
  const tally = useTally({ search });
  const { failed = 0, waiting = 0, read = 0, isComplete = true } = tally.data ?? {};
  const note = (
    <>
      {failed + waiting > 0 && `${number(failed)} failed, and ${number(waiting)} waiting behind them `}
      {!isComplete && <Busy>Counting. {number(read)} read so far.</Busy>}
      {isComplete &&
        read > QUICKLY_COUNTED &&
        (tally.isFetching ? (
          <Busy>Counting again</Busy>
        ) : (
          <>
            at <Time at={tally.updatedAt} />
          </>
        ))}
    </>
  );
  const actions = failed + waiting > 0 && (
    <BulkButtons selection={{ search }} about={describe({ search })} suffix=" all" />
  );
  return (
    <FailuresFrame actions={searchBox}>
      <HeldBackGroups search={search} />
      <Card title="Parked" note={note} actions={actions}>
        <Loaded reading={tally} what="the failures">
          {({ groups }) =>
            groups.length > 0 ? (
              <PagedTable rows={groups} columns={groupColumns(search)} idOf={({ id }) => id} />
            ) : (
              isComplete && <NoFailures isFiltered={search !== undefined} />
            )
          }
        </Loaded>
      </Card>
    </FailuresFrame>
  );
}

const groupColumns = (search?: string): Column<TalliedGroup>[] => [
  {
    title: 'Error',
    kind: 'main',
    cell: ({ id, error }) => (
      <Link href={linkTo('/failures/messages', { group: id, search })}>
        <UserText text={error} most={200} />
      </Link>
    ),
  },
  { title: 'Type', cell: ({ type }) => <UserText text={type || '–'} most={40} /> },
  { title: 'Endpoint', cell: ({ endpoint }) => endpoint ?? <span className="muted">No route</span> },
  { title: 'Failed', kind: 'number', cell: ({ failed }) => <strong>{number(failed)}</strong> },
  { title: 'Waiting', kind: 'number', cell: ({ waiting }) => number(waiting) },
  { title: 'Latest', cell: ({ lastParkedAt }) => <Time at={lastParkedAt} /> },
  {
    title: 'Actions',
    kind: 'actions',
    cell: ({ id, type, endpoint, error }) => (
      <BulkButtons
        selection={{ errorGroup: id, search }}
        about={`${type || 'No type'}${endpoint ? ` at ${endpoint}` : ''}${search ? `, matching "${search}"` : ''}: ${error}`}
      />
    ),
  },
];

export const StatusBadge = ({ failure: { status, retrying } }: { readonly failure: Failure }) => (
  <Badge tone={retrying ? 'info' : status === 'failed' ? 'bad' : undefined}>{retrying ? 'retrying' : status}</Badge>
);

export const MESSAGE_COLUMNS: Column<Failure>[] = [
  { title: 'Status', cell: (failure) => <StatusBadge failure={failure} /> },
  { title: 'Key', cell: ({ key }) => <KeyLink name={key} /> },
  { title: 'Type', cell: ({ type }) => <UserText text={type || '–'} most={40} /> },
  {
    title: 'Message',
    kind: 'main',
    cell: ({ id, error, commandId }) => (
      <Link href={failureLink(id)}>
        <UserText text={error ?? `Command ${commandId}`} />
      </Link>
    ),
  },
  { title: 'Endpoint', cell: ({ endpoint }) => endpoint ?? <span className="muted">No route</span> },
  { title: 'Attempts', kind: 'number', cell: ({ attempts }) => number(attempts) },
  { title: 'Parked', cell: ({ parkedAt }) => <Time at={parkedAt} /> },
];

export function MessagesScreen() {
  const query = useQueryString();
  const [search, key, endpoint, type, errorGroup, after] = ['search', 'key', 'endpoint', 'type', 'group', 'after'].map(
    (name) => query.get(name) || undefined,
  );
  const status = (['failed', 'waiting'] as const).find((one) => one === query.get('status'));
  const selection = { search, key, endpoint, type, errorGroup, status };
  const isFiltered = Object.values(selection).some(Boolean);
  const listing = useListing(['failures', selection], after, (page, signal) =>
    get('failures', { selection, ...page }, signal),
  );
  const about = describe(
    selection,
    listing.data?.rows.find((row) => row.status === 'failed'),
  );
  const actions = (
    <>
      <select aria-label="Status" value={status ?? ''} onChange={(event) => filterBy({ status: event.target.value })}>
        <option value="">Failed and waiting</option>
        <option value="failed">Only failed</option>
        <option value="waiting">Only waiting</option>
      </select>
      {Boolean(listing.data?.rows.length) && <BulkButtons selection={selection} about={about} suffix=" all" />}
    </>
  );
  const note = isFiltered ? (
    <>
      <UserText text={about} /> · <Link href="/failures/messages">Clear</Link>
    </>
  ) : (
    "By key, in each key's order"
  );
  return (
    <FailuresFrame actions={searchBox}>
      <Card title="Parked messages" note={note} actions={actions}>
        <Loaded reading={listing} what="the messages">
          {(data) => (
            <ListingTable
              listing={data}
              columns={MESSAGE_COLUMNS}
              idOf={({ id }) => id}
              empty={<NoFailures isFiltered={isFiltered} />}
            />
          )}
        </Loaded>
      </Card>
    </FailuresFrame>
  );
}
