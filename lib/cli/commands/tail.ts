import type { Activity } from '../../admin';
import { clockTime, counted, number, percent } from '../../text/numbers';
import { watch } from '../live';
import { note, print } from '../output';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { decisionLine, screenWidth, wrap } from '../text';

interface Options {
  readonly endpoint?: string;
  readonly decisions?: boolean;
}

const LOOK_EVERY_MS = 400;
const UNDER_THE_TEXT = ' '.repeat(10);

export async function tail(session: Session, { endpoint, decisions }: Options): Promise<void> {
  const feed = orFail(await session.admin.activity({ endpoint, decisionsOnly: decisions }));
  let lastWarning: string | undefined;
  const warn = (text: string) => {
    if (text !== lastWarning) note(...wrap(`${clockTime(Date.now())}  ${text}`));
    lastWarning = text;
  };
  const look = async () => {
    const update = await feed.poll();
    if (update.status === 'no-leader') warn('no router leads');
    if (update.status === 'asleep') warn('the context is asleep, and wakes when work comes');
    if (update.status !== 'updated') return;
    lastWarning = undefined;
    await print(update.events.flatMap((event) => (session.json ? JSON.stringify(event) : eventLines(event))));
  };
  await watch(session, LOOK_EVERY_MS, look, warn);
}

function eventLines(event: Activity): string[] {
  const width = screenWidth();
  if (event.event === 'decision') return wrap(decisionLine(event), width, UNDER_THE_TEXT);
  const { at, name, endpoint, conditions, lanes, commandsPerSecond, cpu, memory } = event;
  const needed = [`${clockTime(at)}  ♥ ${endpoint}/${name}`, ...conditions].join('  ');
  const figures = [
    `${number(commandsPerSecond)}/s`,
    counted(lanes.length, 'lane'),
    `cpu ${percent(cpu)}`,
    `memory ${percent(memory)}`,
  ];
  // A narrow terminal gets fewer figures, so that a heartbeat stays one line.
  while (figures.length > 0 && [needed, ...figures].join('  ').length > width) figures.pop();
  return wrap([needed, ...figures].join('  '), width, UNDER_THE_TEXT);
}
