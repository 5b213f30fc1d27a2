// Erases the items that a key leads to. Each step can be repeated, and none loses the way to what a later one erases.
import { discardRecords } from '../parking/discard';
import { listParked, readChain } from '../parking/store';
import { eachAtOnce } from '../platform/async/locks';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import { readItems } from '../platform/store/items';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { CHECKPOINT } from '../protocol/checkpoint';
import { toSqsId } from '../protocol/key';
import { PARTITIONS } from '../protocol/partitions';
import { expireIdPages } from '../state/id-pages';
import type { LoadedAggregate } from '../state/repository';
import { rewriteAggregates } from '../state/rewrite';
import { readBookkeepings } from '../state/store';
import { MOST_ERASED_IDS, tombstoneOf, withErased, type ErasedCommand } from '../state/tombstone';
import { widestSearch } from '../state/id-lookup';
import { readTimersOf, unfiredMessageOf } from '../timers/store';
import { trimmedOutboxes, type ErasureScope } from './erase-strays';
import { eraseTimers } from './erase-timers';

const DELETES_AT_ONCE = 16;
/** A record that a node is committing cannot be discarded. The node removes it within moments, or loses its lane. */
const DISCARD_TRIES = 20;
const DISCARD_EVERY_MS = 500;

/** How many of each have been erased. */
export interface ErasedCounts {
  states: number;
  timers: number;
  parked: number;
  results: number;
  rejections: number;
}

/** `aggregates` are those that nodes have, whether or not the key has a state in them. Returns false if a record is left. */
export async function eraseItemsOf(
  ports: Ports,
  key: string,
  scope: ErasureScope,
  aggregates: readonly string[],
  counts: ErasedCounts,
): Promise<boolean> {
  const group = toSqsId(key);
  const add = (name: keyof ErasedCounts) => (count: number) => void (counts[name] += count);
  // The tombstones come first: they end the timers, and keep a parked command that is retried meanwhile from running.
  const { slots, commands } = await readTimers(ports, group);
  await writeTombstones(ports, group, commands, scope, aggregates).then(add('states'));
  await eraseTimers(ports, group, slots).then(add('timers'));
  const isUnparked = await discardAll(ports, group, add('parked'));
  await deleteAll(ports, PARTITIONS.result + group).then(add('results'));
  await deleteAll(ports, PARTITIONS.rejected, `${group} `).then(add('rejections'));
  await eraseErrorsInCheckpoints(ports, group);
  await expireIdPages(ports, group);
  return isUnparked;
}

/** Erases a key's timers ahead of the rest, and leaves its state for the commands that have yet to run. Returns how many. */
export async function stopTimers(ports: Ports, group: string, aggregates: readonly string[]): Promise<number> {
  // An erased record no longer has its command's id, so the aggregates take note of the ids first.
  const { slots, commands } = await readTimers(ports, group);
  const note = async ({ state, book }: LoadedAggregate) => ({
    state,
    book: withErased(book, await withEarlierCopies(ports, group, book, commands)),
  });
  if (commands.length > 0) await rewriteAggregates(ports, group, aggregates, note);
  return eraseTimers(ports, group, slots);
}

/** Returns how many aggregates had a state. */
async function writeTombstones(
  ports: Ports,
  group: string,
  delayed: readonly ErasedCommand[],
  scope: ErasureScope,
  aggregates: readonly string[],
): Promise<number> {
  const commands = [...delayed];
  for await (const { value } of listParked(ports, group)) addLatest(commands, value.message);
  // A key whose very first command is parked has no item yet, and needs one to remember that command by.
  return rewriteAggregates(ports, group, commands.length > 0 ? aggregates : [], async ({ book }) => {
    const outbox = scope.mayOweSends(group) ? trimmedOutboxes(book, scope) : {};
    const tombstone = tombstoneOf(book, await withEarlierCopies(ports, group, book, commands));
    return { state: undefined, book: { ...tombstone, outbox } };
  });
}

async function withEarlierCopies(
  ports: Ports,
  group: string,
  book: Bookkeeping,
  commands: readonly ErasedCommand[],
): Promise<ErasedCommand[]> {
  const search = widestSearch(ports);
  // A redirect may have had a command applied to another of the key's aggregates.
  const others = commands.length > 0 ? [...(await readBookkeepings(ports, group)).values()] : [];
  const searched: ErasedCommand[] = [];
  // One at a time, so that each finds the pages that those before it have read.
  for (const command of commands) {
    let earlier = (await search(group, book, command)).found;
    for (const other of others) {
      const found = earlier ?? (await search(group, other, command)).found;
      if (found?.ending !== 'forwarded') earlier = found;
    }
    searched.push({ ...command, earlier });
  }
  return searched;
}

/** The slots of all a key's timers, and the latest of its delayed commands. */
async function readTimers(ports: Ports, group: string) {
  const slots = new Set<string>();
  const commands: ErasedCommand[] = [];
  for await (const timer of readTimersOf(ports, group)) {
    slots.add(timer.slot);
    if (timer.value.status !== 'cancelled') addLatest(commands, unfiredMessageOf(timer));
  }
  return { slots, commands };
}

/** Keeps the latest commands, without their bodies. A tick goes by its token, and needs no id. */
function addLatest(commands: ErasedCommand[], message: ErasedCommand['message']): void {
  if (!message.tick) commands.push({ message: { ...message, raw: '', attributes: undefined } });
  if (commands.length > MOST_ERASED_IDS) commands.shift();
}

/** As `discard` does, with its marks against late copies, and with no copy for the audit. Returns whether all are gone. */
async function discardAll(ports: Ports, group: string, onDiscarded: (count: number) => void): Promise<boolean> {
  const hooks = { beforeDelete: async () => {}, beginKey: () => async () => undefined, dropsSends: true };
  for (let tries = 0; (await readChain(ports, group, '', 1)).length > 0; tries++) {
    if (tries === DISCARD_TRIES) return false;
    if (tries > 0) await sleep(ports.clock, DISCARD_EVERY_MS);
    onDiscarded((await discardRecords(ports, listParked(ports, group), hooks)).discarded);
  }
  return true;
}

async function deleteAll(ports: Ports, pk: string, prefix?: string): Promise<number> {
  let count = 0;
  await eachAtOnce(readItems(ports, pk, { prefix }), DELETES_AT_ONCE, async ({ sk }) => {
    await ports.store.delete({ pk, sk });
    count++;
  });
  return count;
}

/** An error can quote a body. The rest of a checkpoint is positions, by which nodes know a late copy. */
async function eraseErrorsInCheckpoints(ports: Ports, group: string): Promise<void> {
  for await (const item of readItems(ports, PARTITIONS.note + group)) {
    const { failing, heldBack, ...rest } = CHECKPOINT.decode(item.data);
    if (failing ?? heldBack)
      await ports.store.put({ ...item, rev: ports.newId(), data: CHECKPOINT.encode(rest) }, item.rev);
  }
}
