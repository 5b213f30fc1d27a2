// The second half of a guided move. All that it needs is in its address, so it can be reloaded or handed over.
import { Check } from 'lucide-react';
import { Link } from 'wouter';
import { counted, number } from '../../../text/numbers';
import type { InputOf, ResultOf } from '../../api';
import { linkTo, useQueryString } from '../data/address';
import { useRead } from '../data/reading';
import { RetryButton } from '../failures/bulk';
import { RedirectDialog } from '../failures/redirects';
import { ResumeButton } from '../overview/actions';
import { Badge, Card, Notice, Screen, UserText } from '../parts/basics';
import { ChangeButton } from '../parts/change';
import { Busy, Empty, Loaded } from '../parts/states';
import { Table, type Column } from '../parts/table';
import { ConfigToKeep } from './config-to-keep';

type Step = InputOf<'moveLeftovers'>['steps'][number];
type Leftover = ResultOf<'moveLeftovers'>[number];

interface Moved {
  /** They all have one destination. */
  readonly steps: readonly Step[];
  /** @default the latest */
  readonly generation?: number;
  readonly unordered?: boolean;
  readonly split?: boolean;
}

export function movingLink({ steps, generation, unordered, split }: Moved): string {
  const [type, from] = [steps.map((step) => step.type), steps.map((step) => step.from)];
  return linkTo('/routes/moving', { type, from, to: steps[0]?.to, generation, unordered, split });
}

const STAGES = ['Choose', 'Check and move', 'Drain', 'Leftover failures', 'Keep the config'];

export function Stages({ at }: { readonly at: number }) {
  return (
    <ol className="stages" aria-label="The stages of a move">
      {STAGES.map((stage, index) => (
        <li key={stage} className={index < at ? 'done' : ''} aria-current={index === at ? 'step' : undefined}>
          <span className="mark">{index < at ? <Check /> : index + 1}</span> {stage}
        </li>
      ))}
    </ol>
  );
}

export function MovingScreen() {
  const query = useQueryString();
  const [types, sources, to] = [query.getAll('type'), query.getAll('from'), query.get('to') ?? ''];
  const steps = types.map((type, index) => ({ type, from: sources[index] ?? '', to }));
  const routes = useRead('routes', {});
  const [unordered, split] = [query.has('unordered'), query.has('split')];
  return (
    <Screen title={`Moving ${types.join(', ')} to ${to}`} within={['Routes', '/routes']}>
      <Loaded reading={routes} what="the routes">
        {(view) => (
          <Progress
            {...{ steps, to, unordered, split, view }}
            generation={Number(query.get('generation')) || view.generation}
          />
        )}
      </Loaded>
    </Screen>
  );
}

function Progress(props: Required<Moved> & { readonly to: string; readonly view: ResultOf<'routes'> }) {
  const { steps, to, generation, unordered, split, view } = props;
  const sources = [...new Set(steps.map(({ from }) => from))];
  const from = sources.length === 1 ? sources[0] : undefined;
  const again = useRead('planMove', { types: steps.map(({ type }) => type), to, from, checkNodes: false });
  const progress = useRead('moveProgress', { generation }, { everyMs: 1000 });
  const leftovers = useRead('moveLeftovers', { steps: [...steps], unordered });
  // If asking for the same move would change something, a rollback or a later move has undone this one. That cannot be while it
  // is the latest change: a rollback may only have restored a config that itself sends some of a type elsewhere.
  const isLatest = Number(useQueryString().get('generation')) >= view.generation;
  if (!isLatest && again.data?.steps.length && !again.isFetching) {
    return (
      <div className="card">
        <Empty title="This move is no longer in force">
          <Link href="/routes">See where the types go now</Link>
        </Empty>
      </div>
    );
  }
  const isDrained = progress.data === null;
  const isClear = leftovers.data?.every(({ parked }) => parked === 0);
  return (
    <>
      <Stages at={!isDrained ? 2 : !isClear ? 3 : view.config ? 4 : 5} />
      <Card title="Draining" note={`New commands go to ${to}`}>
        <Loaded reading={progress} what="the progress">
          {(data) => <Draining progress={data} />}
        </Loaded>
      </Card>
      <Card title="Leftover failures" note="What the source had parked">
        <Loaded reading={leftovers} what="the count of parked messages">
          {(rows) => <Table rows={rows} columns={leftoverColumns(isDrained)} idOf={({ type }) => type} />}
        </Loaded>
      </Card>
      <div className="columns wide-first">
        <Card title="The config to keep">
          <ConfigToKeep view={view} />
        </Card>
        <Card title="Rollback">
          <div className="padded stack">
            <p>
              A rollback is a move back, with the same checks. The source must still have its handlers, and this move
              need not have drained.
            </p>
            <div className="row">
              {sources.map((source) => {
                const type = steps.filter((step) => step.from === source).map((step) => step.type);
                return (
                  <Link
                    key={source}
                    className="button"
                    href={linkTo('/routes/move', { type, from: to, to: source, unordered, split })}
                  >
                    Roll back to {source}
                  </Link>
                );
              })}
            </div>
          </div>
        </Card>
      </div>
    </>
  );
}

function Draining({ progress }: { readonly progress: ResultOf<'moveProgress'> }) {
  const heldBack = useRead('heldBack', {}).data?.groups ?? [];
  if (!progress) {
    return (
      <Notice tone="good">
        <strong>The source has drained.</strong> Nothing from before the move is left in its lanes.
      </Notice>
    );
  }
  return (
    <>
      {!progress.hasLeader && (
        <Notice tone="bad">No router leads, and only a leader can declare the source drained.</Notice>
      )}
      <ul className="list">
        {progress.sources.map(({ endpoint, backlog, paused }) => (
          <li key={endpoint}>
            <span className="grow">
              <Busy>
                {endpoint} has {counted(backlog, 'message')} queued
                {backlog === 0 && !paused && '. The leader is making sure that it stays so'}.
              </Busy>{' '}
              {heldBack.some((group) => group.endpoint === endpoint) && (
                <Link href="/failures">It holds back keys, and drains only once those have run or are parked. </Link>
              )}
              {paused && <Badge tone="warning">paused, so it cannot drain</Badge>}
            </span>
            {paused && <ResumeButton endpoint={endpoint} />}
          </li>
        ))}
      </ul>
    </>
  );
}

function adviceFor({ from, to, parked, holdsKeys, needsRedirect }: Leftover, isDrained: boolean): string {
  const holding = holdsKeys ? `They hold their keys at ${to} too. ` : '';
  if (needsRedirect) return `${holding}Until they are redirected, ${from} still needs its handler.`;
  if (parked > 0) return `${holding}A retry runs them at ${to}.`;
  return isDrained ? `The handler can be deleted from ${from}.` : 'Keep the old handler until the source has drained.';
}

const leftoverColumns = (isDrained: boolean): Column<Leftover>[] => [
  {
    title: 'Type',
    cell: ({ type }) => (
      <strong>
        <UserText text={type} most={60} />
      </strong>
    ),
  },
  {
    title: 'Parked',
    kind: 'number',
    cell: ({ from, type, parked }) =>
      parked > 0 ? <Link href={linkTo('/failures/messages', { endpoint: from, type })}>{number(parked)}</Link> : '0',
  },
  { title: 'What to do', kind: 'main', cell: (leftover) => adviceFor(leftover, isDrained) },
  {
    title: 'Actions',
    kind: 'actions',
    cell: ({ from, to, type, parked, needsRedirect }) =>
      needsRedirect ? (
        <ChangeButton look="primary" dialog={<RedirectDialog {...{ from, to, type }} />}>
          Redirect
        </ChangeButton>
      ) : (
        parked > 0 && <RetryButton selection={{ endpoint: from, type }} about={`${type} that ${from} has parked`} />
      ),
  },
];
