// A stored timer is two items. Its record is in its key's partition and holds the command. Its entry in the index says
// only when to look at that record, so reading the index costs the same whatever the commands' sizes.
import type { ItemKey } from '../platform/ports';
import { read, readFirstItems, readItems, write, type Stored, type StorePorts } from '../platform/store/items';
import { OUTLIVES_QUEUES_MS } from '../platform/store/payloads';
import { laneOf } from '../protocol/key';
import { LATE_MS } from '../protocol/lateness';
import type { Message } from '../protocol/message';
import { PARTITIONS } from '../protocol/partitions';
import { dueAtOf, TIMER, TIMER_INDEX_ENTRY, type TimedCommand, type TimerRecord } from '../protocol/timers';

/** Each takes 1,000 writes a second, and costs a query whenever the index is read. Stored entries depend on the number. */
export const SHARDS = Array.from({ length: 8 }, (_, shard) => PARTITIONS.due + shard);

const LISTED_AT_ONCE = 50;

/** Where a timer is stored. */
export interface TimerAddress {
  readonly group: string;
  readonly slot: string;
}

export interface IndexEntry extends TimerAddress {
  readonly dueAt: number;
  readonly setAt: number;
}

export interface StoredTimer extends TimerAddress, Stored<TimerRecord> {}

const recordKey = ({ group, slot }: TimerAddress): ItemKey => ({ pk: PARTITIONS.timer + group, sk: slot });

/** All of a key's timers are in one shard, which keeps them in order. */
const entryKey = ({ group, slot }: TimerAddress): ItemKey => ({
  pk: PARTITIONS.due + laneOf(group, SHARDS.length),
  sk: `${slot} ${group}`,
});

/** The record goes first, since an entry that is fired before it has a record is gone for good. */
export async function storeTimer(
  ports: StorePorts,
  at: TimerAddress,
  command: TimedCommand,
  setAt: number,
  status: TimerRecord['status'] = 'pending',
) {
  // A signal that comes again must not bring back a timer that an operator has cancelled.
  await write(ports, TIMER, recordKey(at), { command, status }, { ifRev: null });
  await write(ports, TIMER_INDEX_ENTRY, entryKey(at), { group: at.group, setAt });
}

export async function readTimer(ports: StorePorts, { group, slot }: TimerAddress): Promise<StoredTimer | undefined> {
  const stored = await read(ports, TIMER, recordKey({ group, slot }));
  return stored && { ...stored, group, slot };
}

/** Puts a timer out of an operator's reach, just before its command is routed. Returns false if it has changed. */
export async function claimTimer(ports: StorePorts, timer: StoredTimer): Promise<boolean> {
  if (timer.value.status === 'firing') return true;
  const claimed = { ...timer.value, status: 'firing' as const };
  return !!(await write(ports, TIMER, recordKey(timer), claimed, { ifRev: timer.rev }));
}

/** Keeps a timer from firing. Returns undefined if it has changed. The record stays for as long as its signal could come again. */
export async function beginCancel(ports: StorePorts, timer: StoredTimer): Promise<StoredTimer | undefined> {
  const conditions = { ifRev: timer.rev, keepMs: OUTLIVES_QUEUES_MS };
  const stored = await write<TimerRecord>(
    ports,
    TIMER,
    recordKey(timer),
    { ...timer.value, status: 'cancelling' },
    conditions,
  );
  return stored && { ...timer, ...stored };
}

export async function storeAsCancelled(ports: StorePorts, timer: StoredTimer): Promise<void> {
  const command = { ...timer.value.command, raw: '', attributes: undefined };
  const conditions = { ifRev: timer.rev, keepMs: OUTLIVES_QUEUES_MS };
  await write(ports, TIMER, recordKey(timer), { command, status: 'cancelled' }, conditions);
  await deleteEntry(ports, timer);
}

/** A timer leaves the index as it fires. If its record is still there long afterwards, a late write has most likely brought it back. */
export async function hasFired(ports: StorePorts, timer: StoredTimer): Promise<boolean> {
  return ports.clock.wall() - dueAtOf(timer.slot) > LATE_MS && !(await ports.store.get(entryKey(timer)));
}

export const deleteRecord = ({ store }: StorePorts, at: TimerAddress) => store.delete(recordKey(at));
export const deleteEntry = ({ store }: StorePorts, at: TimerAddress) => store.delete(entryKey(at));

/** The record goes last, so that a caller which fails halfway can find the timer again by its key. */
export async function deleteTimer(ports: StorePorts, at: TimerAddress): Promise<void> {
  await deleteEntry(ports, at);
  await deleteRecord(ports, at);
}

/** It leaves an empty record, as a cancelled one does, so that its signal cannot store it again. */
export async function eraseTimer(ports: StorePorts, timer: StoredTimer): Promise<void> {
  const erased = { command: { id: '', type: '', key: timer.group, raw: '' }, status: 'cancelled' } as const;
  if (timer.value.command.id !== '')
    await write(ports, TIMER, recordKey(timer), erased, { keepMs: OUTLIVES_QUEUES_MS });
  await deleteEntry(ports, timer);
}

/** A stored command as a message, for what does not go by its position. */
export const unfiredMessageOf = ({ slot, value: { command } }: StoredTimer): Message => ({
  ...command,
  sentAt: command.causeSentAt ?? dueAtOf(slot),
  sequence: '0',
});

/** A key's timers, the earliest first. */
export async function* readTimersOf(ports: StorePorts, group: string): AsyncGenerator<StoredTimer> {
  for await (const { sk: slot, data, rev } of readItems(ports, PARTITIONS.timer + group))
    yield { group, slot, rev, value: TIMER.decode(data) };
}

/** The earliest entries of one shard, or those that follow `after`. Fewer than `count` means that there are no more. */
export async function readShard(ports: StorePorts, shard: string, count: number, after?: TimerAddress) {
  const items = await readFirstItems(ports, shard, count, { after: after && entryKey(after).sk });
  return items.map(({ sk, data }): IndexEntry => {
    const { group, setAt } = TIMER_INDEX_ENTRY.decode(data);
    return { group, setAt, slot: sk.slice(0, sk.indexOf(' ')), dueAt: dueAtOf(sk) };
  });
}

/** Every timer that is in the index, the earliest first, in bounded memory. */
export async function* readAllTimers(ports: StorePorts): AsyncGenerator<StoredTimer> {
  const advance = async (rest: AsyncGenerator<StoredTimer>) => {
    const next = await rest.next();
    return next.done ? [] : [{ timer: next.value, rest }];
  };
  const heads = (await Promise.all(SHARDS.map((shard) => advance(readTimersIn(ports, shard))))).flat();
  for (;;) {
    const earliest = heads.sort((a, b) => (a.timer.slot < b.timer.slot ? -1 : 1)).shift();
    if (!earliest) return;
    yield earliest.timer;
    heads.push(...(await advance(earliest.rest)));
  }
}

async function* readTimersIn(ports: StorePorts, shard: string): AsyncGenerator<StoredTimer> {
  let entries: IndexEntry[] = [];
  do {
    entries = await readShard(ports, shard, LISTED_AT_ONCE, entries.at(-1));
    for (const timer of await Promise.all(entries.map((entry) => readTimer(ports, entry)))) if (timer) yield timer;
  } while (entries.length === LISTED_AT_ONCE);
}

/** When the next timer is due, if there is one. It takes one read unit for each shard, however many timers there are. */
export async function earliestDueAt(ports: StorePorts): Promise<number | undefined> {
  const heads = (await Promise.all(SHARDS.map((shard) => readShard(ports, shard, 1)))).flat();
  return heads.length > 0 ? Math.min(...heads.map(({ dueAt }) => dueAt)) : undefined;
}
