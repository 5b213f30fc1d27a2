import type { Explanation, KeyAtEndpoint } from '../../admin';
import { placeRemarks, waitingLine } from '../../admin/words';
import { counted, number } from '../../text/numbers';
import { heldBackLines } from '../held-back';
import { jsonLines } from '../output';
import type { Session } from '../session';
import { commandLine, paragraphs, table } from '../text';
import { TIMER_COLUMNS } from './timers';

export async function explain(session: Session, key: string): Promise<void> {
  if (key === '') throw new Error('the key is empty; give it some text');
  const explanation = await session.admin.explain(key);
  await session.report(explanation, explanationLines(explanation));
}

export function explanationLines(explanation: Explanation): string[] {
  const places = Object.entries(explanation.endpoints);
  const states = Object.entries(explanation.state).flatMap(([aggregate, state]) => {
    const [first, ...rest] = jsonLines(state);
    return [`State of ${aggregate}: ${first}`, ...rest];
  });
  return paragraphs(
    table(places, [
      { title: 'ENDPOINT', cell: ([name]) => name },
      { title: 'LANE', cell: ([, { lane }]) => String(lane ?? '-'), align: 'right' },
      { title: 'NODE', cell: ([, { node }]) => node ?? '-' },
      { title: 'PARKED', cell: ([, { parked }]) => number(parked), align: 'right' },
      { title: '', cell: ([, place]) => placeRemarks(place) },
    ]),
    places.flatMap(([name, place]) => holdLines(name, place)),
    ...places.map(([, { heldBack }]) => (heldBack ? heldBackLines(heldBack) : [])),
    looseLines(explanation),
    timerLines(explanation),
    states.length > 0 ? states : ["This key has no state in Laneway's store."],
  );
}

function holdLines(endpoint: string, { heldBy, heldTypes, parked, loose }: KeyAtEndpoint): string[] {
  if (!heldBy) return [];
  const { type, id, status, error } = heldBy;
  const isHere = heldBy.endpoint === endpoint;
  const waiting = parked - loose - Number(isHere);
  const holder = [
    `Held at ${endpoint}${heldTypes ? `, for ${heldTypes.join(', ')},` : ''} by ${status === 'failed' ? 'a failed ' : ''}${type}`,
    isHere ? '' : ` that ${heldBy.endpoint} parked before a move`,
    waiting > 0 ? `, with ${number(waiting)} behind it` : '',
  ].join('');
  if (status !== 'failed') return [`${holder}. ${waitingLine(heldBy)}`];
  return [
    `${holder}: ${error}`,
    `  Look closer: ${commandLine('failures', id)}`,
    `  Let it go on: ${commandLine('retry', '--id', id)}, or discard`,
  ];
}

function timerLines({ key, timers, hasMoreTimers }: Explanation): string[] {
  const columns = TIMER_COLUMNS.filter(({ title }) => title !== 'KEY');
  const more = hasMoreTimers ? [`There are more: ${commandLine('timers', '--key', key)}`] : [];
  return [...table(timers, columns), ...more];
}

/** Parked messages that hold nothing. */
function looseLines({ endpoints, unroutable }: Explanation): string[] {
  const lines = [
    ...Object.entries(endpoints).flatMap(([name, { loose }]) =>
      loose > 0 ? `${name} has ${counted(loose, 'stray or undeliverable message')} of this key.` : [],
    ),
    ...(unroutable > 0 ? [`${counted(unroutable, 'message')} of this key had no route.`] : []),
  ];
  const isFree = Object.values(endpoints).every(({ heldBy, heldBack }) => !heldBy && !heldBack);
  return lines.length > 0 ? [...lines, `Such messages hold nothing${isFree ? ', and the key is free' : ''}.`] : [];
}
