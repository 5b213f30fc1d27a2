import type { EndpointStatus, NodeStatus, Status } from '../../admin';
import { contextWarnings, endpointRemark } from '../../admin/words';
import { shorten } from '../../text/lines';
import { clockTime, counted, number, percent, ranges } from '../../text/numbers';
import { heldBackLines } from '../held-back';
import { onScreen, watch } from '../live';
import { note, print } from '../output';
import type { Session } from '../session';
import { paragraphs, screenWidth, table, wrap } from '../text';

const REFRESH_MS = 1000;
const HOT_KEYS_SHOWN = 5;
const HELD_BACK_SHOWN = 3;
const STACK_LINES_SHOWN = 3;

export async function status(session: Session, options: { readonly watch?: boolean }): Promise<void> {
  const { admin, context, region } = session;
  const read = async () => ({ context, region, ...(await admin.status()) });
  if (!options.watch) {
    const current = await read();
    return session.report(current, statusLines(current));
  }
  if (session.json || !process.stdout.isTTY) {
    const lines = (current: View) => (session.json ? [JSON.stringify(current)] : [...statusLines(current), '']);
    return watch(session, REFRESH_MS, async () => print(lines(await read())), note);
  }
  await onScreen((show) => {
    let last: View | undefined;
    const draw = (fault?: string) =>
      show(() => paragraphs(fault ? wrap(`Out of date: ${fault}`) : [], last ? statusLines(last) : []));
    return watch(
      session,
      REFRESH_MS,
      async () => {
        last = await read();
        draw();
      },
      draw,
    );
  });
}

type View = Status & { readonly context: string; readonly region: string };

export function statusLines(view: View, width = screenWidth()): string[] {
  const { nodes, endpoints, parked, seenAt, mode } = view;
  const noNodes = endpoints.some(({ state }) => state === 'asleep') ? [] : ['No node is alive.'];
  const routers = view.routers.map(({ name, role }) => `${name} (${role})`).join(', ');
  const heading = [
    `${view.name}: ${view.context} in ${view.region}${seenAt && mode !== 'asleep' ? `, as seen at ${clockTime(seenAt)}` : ''}`,
    `Routers: ${routers || whyNoRouters(view)}`,
    `Entry queue: ${number(view.entryBacklog)}   Parked: ${number(parked.count)}${parked.more ? '+' : ''}${mode ? `   Mode: ${mode}` : ''}`,
  ];
  const warnings = [
    ...contextWarnings(view),
    ...nodes.flatMap(({ name, conditions }) => (conditions.length > 0 ? `${name}: ${conditions.join('; ')}` : [])),
  ];
  const wrapped = (lines: string[]) => lines.flatMap((line) => wrap(line, width));
  return paragraphs(
    wrapped(heading),
    endpointLines(endpoints, width),
    nodes.length > 0 ? nodeLines(nodes, width) : noNodes,
    wrapped(warnings),
    wrapped(heldBackSummary(view)),
    hotKeyLines(nodes, width),
  );
}

function whyNoRouters({ mode, waking }: Status): string {
  if (mode !== 'asleep') return 'NONE LEADS. Nothing is placed, and the nodes below may be gone.';
  return waking ? "waking. If that takes over a minute, read the routers' log." : 'asleep until work comes.';
}

function heldBackSummary({ heldBack }: Status): string[] {
  const more = heldBack.length - HELD_BACK_SHOWN;
  return paragraphs(
    ...heldBack.slice(0, HELD_BACK_SHOWN).map((group) => heldBackLines(group, STACK_LINES_SHOWN)),
    more > 0 ? [`\`laneway failures --held-back\` shows ${counted(more, 'more group')}.`] : [],
  );
}

function endpointLines(endpoints: readonly EndpointStatus[], width: number): string[] {
  return table(
    endpoints,
    [
      { title: 'ENDPOINT', cell: ({ name }) => name },
      { title: 'NODES', cell: ({ nodes }) => number(nodes), align: 'right', spare: 1 },
      { title: 'LANES', cell: ({ lanes }) => number(lanes), align: 'right', spare: 2 },
      { title: 'BACKLOG', cell: ({ backlog }) => number(backlog), align: 'right' },
      { title: '', cell: endpointRemark },
    ],
    width,
  );
}

function nodeLines(nodes: readonly NodeStatus[], width: number): string[] {
  const lanesOf = ({ lanes }: NodeStatus) =>
    ranges(lanes).length > 24 ? counted(lanes.length, 'lane') : ranges(lanes);
  return table(
    nodes,
    [
      { title: 'NODE', cell: ({ name }) => shorten(name, Math.max(16, width / 3)) },
      { title: 'ENDPOINT', cell: ({ endpoint }) => endpoint, spare: 1 },
      { title: 'ZONE', cell: ({ zone }) => zone ?? '', spare: 7 },
      { title: 'LANES', cell: lanesOf },
      { title: 'CMD/S', cell: (node) => number(node.commandsPerSecond), align: 'right' },
      { title: 'HANDLED', cell: ({ handled }) => number(handled), align: 'right', spare: 5 },
      { title: 'CPU', cell: ({ cpu }) => percent(cpu), align: 'right', spare: 2 },
      { title: 'MEMORY', cell: ({ memory }) => percent(memory), align: 'right', spare: 3 },
      { title: 'LOOP DELAY', cell: (node) => `${number(node.loopDelayMs)} ms`, align: 'right', spare: 6 },
      { title: 'OLDEST', cell: ({ oldestMs }) => `${(oldestMs / 1000).toFixed(1)} s`, align: 'right', spare: 4 },
    ],
    width,
  );
}

function hotKeyLines(nodes: readonly NodeStatus[], width: number): string[] {
  const keys = nodes.flatMap(({ name, hotKeys }) => hotKeys.map((hot) => ({ ...hot, node: name })));
  return table(
    keys.sort((a, b) => b.commands - a.commands).slice(0, HOT_KEYS_SHOWN),
    [
      { title: 'HOTTEST KEYS', cell: ({ key }) => shorten(key, Math.min(60, width / 2)) },
      { title: 'NODE', cell: ({ node }) => node, spare: 1 },
      { title: 'CMD/S', cell: ({ commands }) => number(commands), align: 'right' },
    ],
    width,
  );
}
