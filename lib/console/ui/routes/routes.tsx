import { Link } from 'wouter';
import type { RoutesView } from '../../../admin';
import { pendingDeployLines } from '../../../admin/words';
import { linkTo, useParameter } from '../data/address';
import { useRead } from '../data/reading';
import { Badge, Card, KeyLink, Notice, Screen, UserText } from '../parts/basics';
import { SearchBox } from '../parts/fields';
import { Empty, Loaded } from '../parts/states';
import { PagedTable, type Column } from '../parts/table';
import { ConfigToKeep } from './config-to-keep';
import { movingLink } from './moving';
import { TraceCard } from './trace';

export function RoutesScreen() {
  const reading = useRead('routes', {});
  const move = (
    <Link className="button primary" href="/routes/move">
      Move a handler
    </Link>
  );
  return (
    <Screen title="Routes" actions={move}>
      <Loaded reading={reading} what="the routes">
        {(view) => (
          <>
            {pendingDeployLines(view.pendingDeploy).map((line) => (
              <Notice key={line} tone="warning">
                {line}
              </Notice>
            ))}
            {view.draining.length > 0 && (
              <Notice tone="info">Draining after a change: {view.draining.join(', ')}.</Notice>
            )}
            {view.paused.length > 0 && <Notice tone="warning">Paused: {view.paused.join(', ')}.</Notice>}
            <div className="columns wide-first">
              <div className="stack">
                <Rules view={view} />
                <Placements view={view} />
                {(view.config ?? view.underPrefixes[0]) && (
                  <Card title="The config to keep">
                    <ConfigToKeep view={view} />
                  </Card>
                )}
              </div>
              <TraceCard view={view} />
            </div>
          </>
        )}
      </Loaded>
    </Screen>
  );
}

interface Rule {
  /** A subscription has none, since every one that matches applies. */
  readonly number?: number;
  readonly type: string;
  readonly when?: object;
  readonly to: readonly string[];
  readonly movedFrom?: string;
  /** Where the move took it, if that is clear. */
  readonly movedTo?: string;
}

/** Types that were moved together are rolled back together, so a follow-up takes all that have gone the same way. */
function followUpLink(rules: readonly Rule[], from: string, to: string): string {
  const types = rules.filter((rule) => rule.movedFrom === from && rule.movedTo === to).map(({ type }) => type);
  return movingLink({ steps: [...new Set(types)].map((type) => ({ type, from, to })) });
}

const ruleColumns = (rules: readonly Rule[]): Column<Rule>[] => [
  { title: 'Order', cell: ({ number }) => (number ? <span className="muted">{number}</span> : <Badge>event</Badge>) },
  {
    title: 'Type',
    kind: 'main',
    cell: ({ type, when }) => (
      <>
        <strong>
          <UserText text={type} />
        </strong>{' '}
        {when && (
          <code className="muted">
            when <UserText text={JSON.stringify(when)} most={300} />
          </code>
        )}
      </>
    ),
  },
  {
    title: 'Goes to',
    cell: ({ to, movedFrom }) => (
      <>
        {to.join(', ') || '–'} {movedFrom && <Badge tone="warning">override: from {movedFrom}</Badge>}
      </>
    ),
  },
  {
    title: 'Actions',
    kind: 'actions',
    cell: ({ type, movedFrom, movedTo }) => (
      <>
        {movedFrom && movedTo && (
          <Link className="button" href={followUpLink(rules, movedFrom, movedTo)}>
            Follow up
          </Link>
        )}
        {!type.endsWith('*') && (
          <Link className="button" aria-label={`Move ${type}`} href={linkTo('/routes/move', { type })}>
            Move
          </Link>
        )}
      </>
    ),
  },
];

function Rules({ view }: { readonly view: RoutesView }) {
  const search = useParameter('search')?.toLowerCase() ?? '';
  const rules: Rule[] = [
    ...view.routes.map((route, index) => ({ ...route, number: index + 1, to: [route.to], movedTo: route.to })),
    ...view.subscriptions.map(({ type, to, movedFrom }) => ({
      ...{ type, to, movedFrom: movedFrom?.join(', ') },
      movedTo: to.length === 1 && movedFrom?.length === 1 ? to[0] : undefined,
    })),
  ];
  const shown = rules.filter(({ type, to }) => [type, ...to].join('\n').toLowerCase().includes(search));
  return (
    <Card title="Routing table" note="The first route that matches wins" actions={<SearchBox label="Find a type" />}>
      {shown.length > 0 ? (
        <PagedTable rows={shown} columns={ruleColumns(rules)} />
      ) : (
        <Empty title={search ? 'No route matches' : 'There are no routes'} />
      )}
    </Card>
  );
}

function Placements({ view: { pins, spreads } }: { readonly view: RoutesView }) {
  const rows = [
    ...pins.map(({ key, endpoint, node }) => ({ endpoint, keys: [key], rule: `Pinned to ${node}`, override: true })),
    ...spreads.map((spread) => ({ ...spread, rule: 'Kept apart' })),
  ];
  const columns: Column<(typeof rows)[number]>[] = [
    {
      title: 'Keys',
      kind: 'main',
      cell: ({ keys }) => (
        <span className="details">
          {keys.map((key) => (
            <KeyLink key={key} name={key} />
          ))}
        </span>
      ),
    },
    { title: 'Endpoint', cell: ({ endpoint }) => endpoint },
    {
      title: 'Placement',
      cell: ({ rule, override }) => (
        <>
          <UserText text={rule} most={60} /> {override && <Badge tone="warning">override</Badge>}
        </>
      ),
    },
  ];
  return (
    rows.length > 0 && (
      <Card title="Placed keys">
        <PagedTable rows={rows} columns={columns} size={10} parameter="placed" />
      </Card>
    )
  );
}
