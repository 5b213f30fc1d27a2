import { Moon } from 'lucide-react';
import type { EndpointStatus, LaneStatus, LiveNode, Overview } from '../../../admin';
import { endpointRemark } from '../../../admin/words';
import { counted, number, percent } from '../../../text/numbers';
import { Badge, Card, Meter, Time, UserText } from '../parts/basics';
import { usePage } from '../parts/table';
import { PauseButton, ResumeButton } from './actions';

const NODES_DRAWN = 8;
/** With more lanes than this, each is too small for its count. */
const LANES_LABELLED = 32;
const HUES = 8;
const SHORT = new Intl.NumberFormat('en', { notation: 'compact' });

/** The way that a command takes, from left to right. */
export function Flow({ overview }: { readonly overview: Overview }) {
  const { entryBacklog, routers, mode, seenAt, externalEndpoints } = overview;
  const { rows, pager } = usePage(overview.endpoints, 8, 'endpoints');
  const note = seenAt && mode !== 'asleep' && (
    <>
      As the leader saw it at <Time at={seenAt} />
    </>
  );
  return (
    <Card title="Flow" note={note} actions={mode && <Badge tone="info">Mode: {mode}</Badge>}>
      <div className="flow">
        <div className="stage">
          <h3>Entry queue</h3>
          <span className="figure">{number(entryBacklog)}</span>
          <span className="muted">waiting</span>
        </div>
        <div className="stage">
          <h3>Routers</h3>
          {routers.map(({ name, role }) => (
            <span key={name} className="router">
              {name} <Badge tone={role === 'leader' ? 'good' : undefined}>{role}</Badge>
            </span>
          ))}
          {routers.length === 0 && (mode === 'asleep' ? <Asleep /> : <Badge tone="bad">None leads</Badge>)}
        </div>
        <div className="endpoints">
          {rows.map((endpoint) => (
            <Endpoint
              key={endpoint.name}
              endpoint={endpoint}
              lanes={overview.lanes.filter((lane) => lane.endpoint === endpoint.name)}
              nodes={overview.nodes.filter((node) => node.endpoint === endpoint.name)}
            />
          ))}
          {externalEndpoints.length > 0 && (
            <div className="endpoint muted">External queues: {externalEndpoints.join(', ')}</div>
          )}
        </div>
      </div>
      {pager}
    </Card>
  );
}

const queued = (backlog: number | null) => (backlog === null ? 'counting…' : `${number(backlog)} queued`);

const Asleep = () => (
  <span className="busy">
    <Moon /> Asleep until work comes
  </span>
);

function Endpoint({ endpoint, lanes, nodes }: { endpoint: EndpointStatus; lanes: LaneStatus[]; nodes: LiveNode[] }) {
  const { name, paused, removed, backlog, state, wakeAt } = endpoint;
  const remark = endpointRemark(endpoint);
  // Hues that are used twice would tell nothing, so many nodes share one.
  const hues = new Map(nodes.map((node, index) => [node.name, `hue-${nodes.length > HUES ? 0 : index}`]));
  const isCalm = !paused && wakeAt === undefined && (state !== 'awake' || (nodes.length === 0 && backlog === 0));
  return (
    <div className="endpoint" role="group" aria-label={`Endpoint ${name}`}>
      <div className="endpoint-name">
        <h3>{name}</h3> {remark && <Badge tone={isCalm ? undefined : 'warning'}>{remark}</Badge>}
        <div className="muted">
          {counted(lanes.length, 'lane')} · {queued(lanes.some((lane) => lane.backlog === null) ? null : backlog)}
        </div>
      </div>
      <div className={`lanes ${lanes.length > LANES_LABELLED ? 'small' : ''}`}>
        {lanes.map(({ index, node, nextNode, backlog }, at) => {
          const owner = `${node ?? 'no owner'}${nextNode ? `, going to ${nextNode}` : ''}`;
          const label = `Lane ${index}: ${owner}, ${queued(backlog)}`;
          const look = `lane ${hues.get(node ?? '') ?? 'unowned'} ${backlog ? 'filled' : ''}`;
          return (
            <span key={at} className={look} role="img" aria-label={label} title={label}>
              {lanes.length <= LANES_LABELLED && (backlog === null ? '·' : SHORT.format(backlog))}
            </span>
          );
        })}
      </div>
      <div className="node-chips">
        {nodes.slice(0, NODES_DRAWN).map(({ incarnation, name, heartbeats, cpu, commandsPerSecond }) => (
          <span key={incarnation} className={`node-chip ${hues.get(name)}`} title={`CPU ${percent(cpu)}`}>
            {/* A new key starts the animation again, so the dot beats only when a heartbeat has come. */}
            <span key={heartbeats} className="heartbeat" />
            <UserText text={name} most={20} />
            <span className="muted">{number(commandsPerSecond)}/s</span>
            <Meter share={cpu} />
          </span>
        ))}
        {nodes.length > NODES_DRAWN && <span className="muted">and {number(nodes.length - NODES_DRAWN)} more</span>}
        {nodes.length === 0 &&
          (state === 'asleep' && !wakeAt ? <Asleep /> : <span className="muted">No live node</span>)}
      </div>
      {!removed && (paused ? <ResumeButton endpoint={name} /> : <PauseButton endpoint={name} />)}
    </div>
  );
}
