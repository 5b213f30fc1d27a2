import type { LiveNode, Overview } from '../../../admin';
import { counted, number, percent, ranges } from '../../../text/numbers';
import { useParameter } from '../data/address';
import { Badge, Card, duration, Meter, Time, UserText } from '../parts/basics';
import { SearchBox } from '../parts/fields';
import { Empty } from '../parts/states';
import { PagedTable, type Column } from '../parts/table';
import { DrainButton } from './actions';

const PAGE_ROWS = 15;

const load = (share: number) => (
  <>
    <Meter share={share} /> <span className="share">{percent(share)}</span>
  </>
);

/** Without a leader nobody renews the view, so a heartbeat's age in it says nothing about now. */
const columnsOf = ({ leader, seenAt }: Overview): Column<LiveNode>[] => [
  {
    title: 'Node',
    kind: 'main',
    cell: ({ name, zone, conditions }) => (
      <>
        <strong>
          <UserText text={name} most={60} />
        </strong>{' '}
        <span className="muted">{zone}</span>{' '}
        {conditions.map((condition) => (
          <Badge key={condition} tone="warning">
            <UserText text={condition} />
          </Badge>
        ))}
      </>
    ),
  },
  { title: 'Endpoint', cell: ({ endpoint }) => endpoint },
  { title: 'Lanes', cell: ({ lanes }) => (ranges(lanes).length > 24 ? counted(lanes.length, 'lane') : ranges(lanes)) },
  { title: 'Cmd/s', kind: 'number', cell: (node) => number(node.commandsPerSecond) },
  { title: 'Handled', kind: 'number', cell: ({ handled }) => number(handled) },
  { title: 'CPU', kind: 'number', cell: ({ cpu }) => load(cpu) },
  { title: 'Memory', kind: 'number', cell: ({ memory }) => load(memory) },
  { title: 'Oldest', kind: 'number', cell: ({ oldestMs }) => duration(oldestMs) },
  {
    title: 'Heartbeat',
    kind: 'number',
    cell: ({ silentMs }) =>
      leader || !seenAt ? `${(silentMs / 1000).toFixed(1)} s ago` : <Time at={seenAt - silentMs} />,
  },
  { title: 'Actions', kind: 'actions', cell: (node) => <DrainButton node={node} /> },
];

export function Nodes({ overview }: { readonly overview: Overview }) {
  const { nodes, endpoints, leader } = overview;
  const search = useParameter('search')?.toLowerCase() ?? '';
  const shown = nodes
    .filter(({ name, endpoint, zone }) => `${name} ${endpoint} ${zone ?? ''}`.toLowerCase().includes(search))
    .sort((a, b) => Number(b.conditions.length > 0) - Number(a.conditions.length > 0));
  const isAsleep = endpoints.some(({ state }) => state === 'asleep');
  const canSearch = nodes.length > PAGE_ROWS || search !== '';
  return (
    <Card
      title="Nodes"
      note={`${number(nodes.length)} ${leader || nodes.length === 0 ? 'alive' : 'when a router last led'}`}
      actions={canSearch && <SearchBox label="Find a node" />}
    >
      {shown.length > 0 ? (
        <PagedTable
          rows={shown}
          columns={columnsOf(overview)}
          idOf={({ incarnation }) => incarnation}
          size={PAGE_ROWS}
        />
      ) : (
        <Empty title={nodes.length > 0 ? 'No node matches' : isAsleep ? 'The nodes are asleep' : 'No node is alive'} />
      )}
    </Card>
  );
}
