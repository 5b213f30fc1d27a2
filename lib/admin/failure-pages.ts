import { idOf, isLoose, parseId } from '../parking/chain';
import { pageBehind, pageParked, readParked } from '../parking/store';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { toSqsId } from '../protocol/key';
import { InvalidMessage } from '../protocol/outgoing';
import type { Parked } from '../protocol/parked';
import { blockerOf, errorGroupOf, failureOf, kindOf, readNamed, selects } from './failures';
import type { Failure, FailureGroup, Selection } from './failures';
import { cutPage, RECORDS_A_STEP, type Page, type PageRequest } from './pages';
import { retryAndCount, type RetrySummary } from './retry';
import { viewTable } from './table';

export interface TalliedGroup extends FailureGroup {
  /** For a selection's `errorGroup`. */
  readonly id: string;
  lastParkedAt: number;
}

/** The counts of one step. A group can be in several steps, whose counts add up. */
export interface Tally extends Page<TalliedGroup> {
  /** What a retry of this step's records would do, if that was asked for. */
  readonly retry?: RetrySummary;
}

export interface TallyRequest extends Pick<PageRequest, 'after'> {
  readonly forRetry?: boolean;
}

interface Listed {
  readonly stored: Stored<Parked>;
  readonly blocker: Parked;
}

/** It names the blocker too, since the next page may begin in the middle of a chain. No id has a space in it. */
const cursorOf = ({ stored, blocker }: Listed) => `${idOf(stored.value)} ${idOf(blocker)}`;

function parseAddress(id: string) {
  const address = parseId(id);
  if (!address) throw new InvalidMessage('this is no place in the list of failures; go back to its first page');
  return address;
}

/** Reads up to `count` records behind a cursor, and returns those that are selected. */
async function readStep(ports: Ports, selection: Selection, count: number, cursor?: string) {
  const [last, lastBlocker] = cursor?.split(' ').map(parseAddress) ?? [];
  const group = selection.key === undefined ? undefined : toSqsId(selection.key);
  const [{ records, next }, before] = await Promise.all([
    selection.record === undefined
      ? pageParked(ports, count, last && pageBehind(last), group)
      : { records: await readNamed(ports, selection.record), next: undefined },
    lastBlocker && readParked(ports, lastBlocker),
  ]);
  let blocker = before?.value;
  const listed = records.map((stored): Listed => ({ stored, blocker: (blocker = blockerOf(stored.value, blocker)) }));
  const isSelected = selects(selection);
  const end = listed.at(-1);
  return {
    found: listed.filter(({ stored, blocker }) => isSelected(stored.value, blocker)),
    step: { read: records.length, next: next && (end ? cursorOf(end) : cursor) },
  };
}

export async function pageFailures(ports: Ports, selection: Selection, request: PageRequest): Promise<Page<Failure>> {
  const { key: _, ...filters } = selection;
  const takesAll = Object.values(filters).every((filter) => filter === undefined);
  const { found, step } = await readStep(
    ports,
    selection,
    takesAll ? request.limit + 1 : RECORDS_A_STEP,
    request.after,
  );
  const page = cutPage(found, request.limit, cursorOf, step);
  return { ...page, rows: page.rows.map(({ stored }) => failureOf(stored.value)) };
}

/** The records that come after this one in its chain, in the order that they will run. */
export async function pageWaiting(ports: Ports, id: string, { after, limit }: PageRequest): Promise<Page<Failure>> {
  const { group, chain } = parseAddress(id);
  if (isLoose(chain)) return { rows: [], read: 0 };
  const { records, next } = await pageParked(ports, limit + 1, pageBehind(parseAddress(after ?? id)), group, chain);
  const rows = records.map(({ value }) => failureOf(value));
  const step = { read: rows.length, next: next && (rows.at(-1)?.id ?? after ?? id) };
  return cutPage(rows, limit, (row) => row.id, step);
}

export async function tallyFailures(ports: Ports, selection: Selection, request: TallyRequest): Promise<Tally> {
  const { found, step } = await readStep(ports, selection, RECORDS_A_STEP, request.after);
  const groups = new Map<string, TalliedGroup>();
  for (const { stored, blocker } of found) {
    const id = errorGroupOf(blocker);
    const group = groups.get(id) ?? {
      ...{ ...kindOf(blocker), id, example: idOf(blocker) },
      ...{ failed: 0, waiting: 0, lastParkedAt: 0 },
    };
    group[failureOf(stored.value).status]++;
    group.lastParkedAt = Math.max(group.lastParkedAt, stored.value.parkedAt);
    groups.set(id, group);
  }
  async function* records() {
    yield* found.map(({ stored }) => stored);
  }
  const retry = request.forRetry
    ? await retryAndCount(ports, await viewTable(ports), records(), { dryRun: true })
    : undefined;
  return { ...step, rows: [...groups.values()], retry };
}
