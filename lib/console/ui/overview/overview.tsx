import { Link } from 'wouter';
import type { Overview } from '../../../admin';
import { number } from '../../../text/numbers';
import { get } from '../data/calls';
import { useReading, type Load } from '../data/reading';
import { useWatch } from '../data/session';
import { Card, KeyLink, Notice, Screen, Time, TONE_ICONS, UserText } from '../parts/basics';
import { Empty, Loaded } from '../parts/states';
import { Table, usePage } from '../parts/table';
import { ResumeButton } from './actions';
import { Charts } from './charts';
import { concernsOf, type Concern } from './concerns';
import { Flow } from './flow';
import { Nodes } from './nodes';

const HOT_KEYS_SHOWN = 8;

/** The first look does not wait for hundreds of lanes to be counted. */
const loadOverview: Load<Overview> = async (signal, showSoFar) => {
  const overview = await get('overview', { isQuick: showSoFar !== undefined }, signal);
  if (overview.lanes.every(({ backlog }) => backlog !== null)) return overview;
  showSoFar?.(overview);
  return get('overview', {}, signal);
};

export function OverviewScreen() {
  // Each look counts every lane, which a sleeping context should not pay for every two seconds.
  const isAsleep = useWatch().data?.isAsleep;
  const reading = useReading(['overview'], loadOverview, { everyMs: isAsleep ? 10_000 : 2000 });
  return (
    <Screen title="Overview">
      <Loaded reading={reading} what="the overview">
        {(overview) => (
          <>
            <Attention overview={overview} />
            <Flow overview={overview} />
            <Charts />
            <Nodes overview={overview} />
            <div className="columns wide-first level">
              <Decisions overview={overview} />
              <HotKeys overview={overview} />
            </div>
          </>
        )}
      </Loaded>
    </Screen>
  );
}

function Attention({ overview }: { readonly overview: Overview }) {
  const concerns = concernsOf(overview);
  const { rows, pager } = usePage(concerns, 6, 'concerns');
  if (concerns.length === 0) {
    return (
      <Notice tone="good">
        <strong>Nothing needs attention.</strong>{' '}
        {overview.mode === 'asleep'
          ? 'The context is asleep until work comes.'
          : 'A router leads, and nothing is parked or held back.'}
      </Notice>
    );
  }
  return (
    <Card title="Needs attention">
      <ul className="list">
        {rows.map((concern, index) => (
          <ConcernRow key={index} {...concern} />
        ))}
      </ul>
      {pager}
    </Card>
  );
}

function ConcernRow({ tone, what, advice, step }: Concern) {
  const Icon = TONE_ICONS[tone];
  return (
    <li className={`concern ${tone}`}>
      <Icon />
      <div className="grow">
        <strong>
          <UserText text={what} most={400} />
        </strong>{' '}
        <span className="muted">
          <UserText text={advice} most={400} />
        </span>
      </div>
      {step?.kind === 'link' && (
        <Link className="button" href={step.href}>
          {step.label}
        </Link>
      )}
      {step?.kind === 'resume' && <ResumeButton endpoint={step.endpoint} />}
    </li>
  );
}

function Decisions({ overview: { decisions } }: { readonly overview: Overview }) {
  const { rows, pager } = usePage(decisions, 8, 'decisions');
  return (
    <Card title="The leader's decisions" note="Newest first">
      {rows.length === 0 && <Empty title="No leader has decided anything yet" />}
      <ul className="list compact">
        {rows.map(({ number, at, endpoint, what, why }) => (
          <li key={number}>
            <span className="muted">
              <Time at={at} />
            </span>
            <span className="grow">
              <UserText text={endpoint ? `${endpoint}: ${what}` : what} most={300} />{' '}
              <span className="muted">
                (<UserText text={why} most={300} />)
              </span>
            </span>
          </li>
        ))}
      </ul>
      {pager}
    </Card>
  );
}

function HotKeys({ overview: { nodes } }: { readonly overview: Overview }) {
  const keys = nodes.flatMap(({ name, hotKeys }) => hotKeys.map((hot) => ({ ...hot, node: name })));
  return (
    <Card title="Hot keys" note="In the last heartbeat">
      {keys.length === 0 ? (
        <Empty title="No key has just had a command" />
      ) : (
        <Table
          rows={keys.sort((a, b) => b.commands - a.commands).slice(0, HOT_KEYS_SHOWN)}
          idOf={({ node, key }) => `${node} ${key}`}
          columns={[
            { title: 'Key', kind: 'main', cell: ({ key }) => <KeyLink name={key} /> },
            { title: 'Node', cell: ({ node }) => <UserText text={node} most={30} /> },
            { title: 'Cmd/s', kind: 'number', cell: ({ commands }) => number(commands) },
          ]}
        />
      )}
    </Card>
  );
}
