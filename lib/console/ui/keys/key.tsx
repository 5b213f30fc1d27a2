import { Database } from 'lucide-react';
import { Link, Redirect } from 'wouter';
import type { KeyAtEndpoint, RoutesView, Timer } from '../../../admin';
import { placeRemarks, waitingLine } from '../../../admin/words';
import { counted, number } from '../../../text/numbers';
import type { ResultOf } from '../../api';
import { failureLink, keyLink, linkTo } from '../data/address';
import { useRead } from '../data/reading';
import { RetryButton } from '../failures/bulk';
import { HeldBackRow } from '../failures/held-back';
import { Badge, Card, duration, Notice, Screen, Time, UserText } from '../parts/basics';
import { ChangeButton } from '../parts/change';
import { Empty, Loaded } from '../parts/states';
import { PagedTable, type Column } from '../parts/table';
import { sizeOf, TextBlock } from '../parts/text-block';
import { CancelTimerDialog, EraseDialog, PinDialog, StateDialog, UnpinDialog } from './dialogs';
import { SendDialog } from './send';

type KeyView = ResultOf<'key'>;
type Place = KeyAtEndpoint & { readonly endpoint: string };

export function KeyScreen({ name }: { readonly name: string }) {
  const reading = useRead('key', { key: name }, { everyMs: 2000 });
  // A command that is sent to a hash would reach its handler with the hash as its key.
  if (reading.data?.hashOf) return <Redirect to={keyLink(reading.data.hashOf)} replace />;
  const actions = (
    <>
      <ChangeButton look="primary" dialog={<SendDialog toKey={name} />}>
        Send a command
      </ChangeButton>
      <ChangeButton look="danger" dialog={<EraseDialog name={name} />}>
        Erase
      </ChangeButton>
    </>
  );
  return (
    <Screen title={name} within={['Keys', '/keys']} actions={actions}>
      <Loaded reading={reading} what="the key">
        {(view) => {
          const places = Object.entries(view.endpoints).map(([endpoint, place]) => ({ ...place, endpoint }));
          return (
            <>
              {view.isHash && (
                <Notice tone="info">
                  This looks like the hash of a key that SQS cannot carry, such as one with a space. Nothing that is
                  stored names the key yet. To send it a command or to pin it, look up the key itself.
                </Notice>
              )}
              <Holds view={view} places={places} />
              <Places view={view} places={places} />
              <div className="columns">
                <States view={view} />
                <Timers view={view} />
              </div>
            </>
          );
        }}
      </Loaded>
    </Screen>
  );
}

interface Props {
  readonly view: KeyView;
  readonly places: readonly Place[];
}

function Holds({ view: { key, unroutable }, places }: Props) {
  const loose = places.reduce((sum, place) => sum + place.loose, unroutable);
  const looseNotice = loose > 0 && (
    <Notice tone="warning">
      It has <Link href={linkTo('/failures/messages', { key })}>{counted(loose, 'parked message')}</Link> with no route
      or no place in its order. Such messages hold nothing.
    </Notice>
  );
  if (places.every(({ heldBy, heldBack }) => !heldBy && !heldBack)) {
    const paused = places.filter((place) => place.paused).map(({ endpoint }) => endpoint);
    return (
      <>
        <Notice tone={paused.length > 0 ? 'warning' : 'good'}>
          <strong>No failure holds this key.</strong>{' '}
          {paused.length > 0 && `Its commands for ${paused.join(', ')} wait until that is resumed.`}
        </Notice>
        {looseNotice}
      </>
    );
  }
  return (
    <>
      <Card title="What holds it">
        <ul className="list">
          {places.map((place) => (
            <Holder key={place.endpoint} {...place} />
          ))}
          {places.map(
            ({ endpoint, heldBack }) =>
              heldBack && <HeldBackRow key={`held ${endpoint}`} group={heldBack} ofKey={key} />,
          )}
        </ul>
      </Card>
      {looseNotice}
    </>
  );
}

function Holder({ endpoint, heldBy, heldTypes }: Place) {
  if (!heldBy) return null;
  const { id, type, key, status, error } = heldBy;
  const what = [
    `Held at ${endpoint}${heldTypes ? `, for ${heldTypes.join(', ')},` : ''} by ${status === 'failed' ? 'a failed ' : ''}${type}`,
    heldBy.endpoint === endpoint ? '' : ` that ${heldBy.endpoint} parked before a move`,
  ].join('');
  const why = status === 'failed' ? (error ?? '') : waitingLine(heldBy);
  return (
    <li>
      <Badge tone={status === 'failed' ? 'bad' : 'info'}>parked</Badge>
      <div className="grow">
        <strong>
          <UserText text={what} most={400} />.
        </strong>{' '}
        <UserText text={why} most={400} />
      </div>
      <Link className="button" href={failureLink(id)}>
        See the failure
      </Link>
      {status === 'failed' && <RetryButton selection={{ record: id }} about={`${type} for ${key}`} />}
    </li>
  );
}

function typesAt(routes: RoutesView | undefined, endpoint: string): string {
  const commands = routes?.routes.filter(({ to }) => to === endpoint) ?? [];
  const events = routes?.subscriptions.filter(({ to }) => to.includes(endpoint)) ?? [];
  return [...new Set([...commands, ...events].map(({ type }) => type))].join(', ');
}

function Places({ view: { key, mostCounted }, places }: Props) {
  const { data: routes } = useRead('routes', {}, { everyMs: 10_000 });
  const columns: Column<Place>[] = [
    { title: 'Endpoint', cell: ({ endpoint }) => <strong>{endpoint}</strong> },
    { title: 'Lane', kind: 'number', cell: ({ lane }) => lane ?? '–' },
    {
      title: 'Node',
      cell: (place) => (
        <>
          <UserText text={place.node ?? '–'} most={40} />{' '}
          {placeRemarks(place) && (
            <Badge tone="info">
              <UserText text={placeRemarks(place)} most={80} />
            </Badge>
          )}
        </>
      ),
    },
    {
      title: 'Routed here',
      kind: 'main',
      cell: ({ endpoint }) => (
        <span className="muted">
          {routes && <UserText text={typesAt(routes, endpoint) || 'No type is routed here'} />}
        </span>
      ),
    },
    {
      title: 'Parked',
      kind: 'number',
      cell: ({ endpoint, parked }) =>
        parked === 0 ? (
          '0'
        ) : (
          <Link href={linkTo('/failures/messages', { key, endpoint })}>
            {number(parked)}
            {parked >= mostCounted && '+'}
          </Link>
        ),
    },
    {
      title: 'Actions',
      kind: 'actions',
      cell({ endpoint, lane, pinnedTo }) {
        const [action, Dialog] = pinnedTo ? ['Unpin', UnpinDialog] : ['Pin', PinDialog];
        return (
          lane !== null && (
            <ChangeButton label={`${action} in ${endpoint}`} dialog={<Dialog name={key} endpoint={endpoint} />}>
              {action}
            </ChangeButton>
          )
        );
      },
    },
  ];
  return (
    <Card title="Where it runs">
      <PagedTable rows={places} columns={columns} idOf={({ endpoint }) => endpoint} size={10} />
    </Card>
  );
}

function States({ view: { key, states } }: Pick<Props, 'view'>) {
  if (states.length === 0) {
    return (
      <Card title="State" actions={<ChangeButton dialog={<StateDialog name={key} />}>Set a state</ChangeButton>}>
        <Empty icon={Database} title="It has no state in Laneway's store" />
      </Card>
    );
  }
  return (
    <div className="stack">
      {states.map((state) => (
        <Card
          key={state.aggregate}
          title={`State of ${state.aggregate}`}
          note={
            <>
              Version {state.version} · {sizeOf(state.state)}
              {state.expiresAt && (
                <>
                  {' '}
                  · expires <Time at={state.expiresAt} />
                </>
              )}
            </>
          }
          actions={<ChangeButton dialog={<StateDialog name={key} current={state} />}>Edit</ChangeButton>}
        >
          <TextBlock text={state.state} label="the state" />
        </Card>
      ))}
    </div>
  );
}

const repeatOf = ({ repeat }: Timer) =>
  repeat && ('cron' in repeat ? `${repeat.cron} (${repeat.timeZone})` : `every ${duration(repeat.everyMs)}`);

const TIMER_COLUMNS: Column<Timer>[] = [
  { title: 'Due', cell: ({ dueAt }) => <Time at={dueAt} /> },
  { title: 'Type', cell: ({ type }) => <UserText text={type} most={30} /> },
  {
    title: 'Name',
    kind: 'main',
    cell: (timer) => (
      <>
        <UserText text={timer.name ?? 'A delayed command'} /> <span className="muted">{repeatOf(timer)}</span>
      </>
    ),
  },
  {
    title: 'Actions',
    kind: 'actions',
    cell: (timer) => <ChangeButton dialog={<CancelTimerDialog timer={timer} />}>Cancel</ChangeButton>,
  },
];

function Timers({ view: { timers, hasMoreTimers } }: Pick<Props, 'view'>) {
  return (
    <Card title="Timers" note={hasMoreTimers && `The earliest ${timers.length}`}>
      {timers.length > 0 ? (
        <PagedTable rows={timers} columns={TIMER_COLUMNS} size={10} parameter="timers" />
      ) : (
        <Empty title="It has no timer or delayed command" />
      )}
    </Card>
  );
}
