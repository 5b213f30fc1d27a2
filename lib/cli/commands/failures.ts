import type { Failure, FailureDetail, Selection } from '../../admin';
import { suggest } from '../../config/suggest';
import type { Rejection } from '../../protocol/results';
import { shorten } from '../../text/lines';
import { number } from '../../text/numbers';
import { heldBackLines } from '../held-back';
import { printList, take } from '../lists';
import { note, print } from '../output';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { paragraphs, table, timestamp, type Column } from '../text';

interface Options extends Selection {
  readonly group?: boolean;
  readonly rejected?: boolean;
  readonly heldBack?: boolean;
  readonly limit?: number;
}

const ERROR_SHOWN = 160;

export const selectionOf = ({ id, key, type, endpoint, error, search, status }: Selection): Selection => ({
  id,
  key,
  type,
  endpoint,
  error,
  search,
  status,
});

/** For a command that changes what it selects, and so must not select everything by accident. */
export function requireChoice(selection: object, all: boolean | undefined, flags: string): void {
  const given = Object.entries(selection).filter(([, value]) => value !== undefined);
  if (given.length === 0 && !all) throw new Error(`say which, with ${flags} or --all`);
  // An unset shell variable must not pick everything.
  const [empty] = given.find(([name, value]) => value === '' && name !== 'type') ?? [];
  if (empty) throw new Error(`--${empty} is empty; give it some text`);
}

export async function failures(session: Session, id: string | undefined, options: Options): Promise<void> {
  const { admin } = session;
  const { limit } = options;
  const selection = selectionOf({ ...options, id: id ?? options.id });
  if (options.rejected)
    return printList(session, take(admin.rejections(selection), limit), REJECTION_COLUMNS, 'rejection');
  if (options.heldBack && id !== undefined) throw new Error('--held-back takes no id; choose with --key');
  if (id !== undefined) return printOne(session, orFail(await admin.failureDetail(selection)));
  // An id, a search and a status belong to parked records alone.
  const heldBack =
    (selection.id ?? selection.search ?? selection.status) === undefined ? await admin.heldBack(selection) : [];
  const heldBackText = paragraphs(...heldBack.slice(0, limit).map((group) => heldBackLines(group)));
  if (options.heldBack) {
    await session.report(heldBack.slice(0, limit), heldBack.length > 0 ? heldBackText : ['Nothing is held back.']);
  } else {
    if (options.group) await printGroups(session, selection, limit);
    else await printList(session, take(admin.failures(selection), limit), FAILURE_COLUMNS, 'parked message');
    // Scripts take each item of the JSON list for a parked record, which they can retry by its id.
    if (heldBack.length > 0 && session.json) note('Keys are also held back, and not parked; --held-back lists them.');
    else if (heldBack.length > 0) await print(['', ...heldBackText]);
  }
  for (const name of await admin.napping(selection.endpoint))
    note(
      `${name} sleeps through an outage, so its waiting keys are not listed; \`laneway status\` says when it wakes.`,
    );
  await warnOfUnknownEndpoint(session, selection);
}

/** A filter may name an endpoint that is gone, so a name that the config lacks is no error. */
export async function warnOfUnknownEndpoint({ admin }: Session, { endpoint }: Selection): Promise<void> {
  if (endpoint === undefined) return;
  const known = (await admin.context()).endpoints;
  if (!known.includes(endpoint)) note(`warning: "${endpoint}" is not an endpoint now; ${suggest(endpoint, known)}`);
}

const FAILURE_COLUMNS: Column<Failure>[] = [
  { title: 'ID', cell: ({ id }) => id },
  { title: 'STATUS', cell: ({ status, retrying }) => (retrying ? 'retrying' : status) },
  { title: 'ENDPOINT', cell: ({ endpoint }) => endpoint ?? '-', spare: 1 },
  { title: 'TYPE', cell: ({ type }) => shorten(type, 40) || '-' },
  { title: 'KEY', cell: ({ key }) => shorten(key, 40) },
  { title: 'ERROR', cell: ({ error }) => shorten(error ?? '', ERROR_SHOWN) },
];

const REJECTION_COLUMNS: Column<Rejection>[] = [
  { title: 'AT', cell: ({ at }) => timestamp(at) },
  { title: 'ENDPOINT', cell: ({ endpoint }) => endpoint },
  { title: 'TYPE', cell: ({ type }) => shorten(type, 40) },
  { title: 'KEY', cell: ({ key }) => shorten(key, 40) },
  { title: 'COMMAND', cell: ({ id }) => shorten(id, 44), spare: 1 },
  { title: 'REASON', cell: ({ reason }) => shorten(reason, ERROR_SHOWN) },
];

async function printGroups(session: Session, selection: Selection, limit?: number): Promise<void> {
  const groups = (await session.admin.failureGroups(selection)).slice(0, limit);
  const lines = table(groups, [
    { title: 'FAILED', cell: ({ failed }) => number(failed), align: 'right' },
    { title: 'WAITING', cell: ({ waiting }) => number(waiting), align: 'right' },
    { title: 'ENDPOINT', cell: ({ endpoint }) => endpoint ?? '-' },
    { title: 'TYPE', cell: ({ type }) => shorten(type, 40) || '-' },
    { title: 'EXAMPLE', cell: ({ example }) => example, spare: 1 },
    { title: 'ERROR', cell: ({ error }) => shorten(error, ERROR_SHOWN) },
  ]);
  await session.report(groups, groups.length > 0 ? lines : ['No parked messages.']);
}

async function printOne(session: Session, failure: FailureDetail): Promise<void> {
  const { raw, attributes, sentAt, cause, history, stack } = failure;
  const facts = {
    Id: failure.id,
    Status: failure.retrying ? 'retrying' : failure.status,
    Endpoint: failure.endpoint,
    'Redirected to': failure.destination,
    Type: failure.type,
    Key: failure.key,
    'Command id': failure.commandId,
    'Caused by': cause && `${cause.type} ${cause.id} of ${cause.key}`,
    Sent: timestamp(sentAt),
    Parked: timestamp(failure.parkedAt),
    Attempts: number(failure.attempts),
    Error: failure.error,
  };
  const lines = paragraphs(
    Object.entries(facts).flatMap(([name, value]) => (value ? `${name.padEnd(15)}${value}` : [])),
    Object.entries(attributes).map(([name, { value }]) => `Attribute ${name}: ${value}`),
    ['Body:', ...raw.split(/\r?\n/).map((line) => `  ${line}`)],
    table(history, [
      { title: 'ATTEMPT AT', cell: ({ at }) => timestamp(at) },
      { title: 'ENDPOINT', cell: ({ endpoint }) => endpoint ?? '' },
      { title: 'NODE', cell: ({ node }) => node },
      { title: 'ERROR', cell: ({ error }) => shorten(error, ERROR_SHOWN) },
    ]),
    stack?.split('\n').map((line) => `  ${line}`) ?? [],
  );
  await session.report(failure, lines);
}
