// An aggregate's side of its named timers. Its bookkeeping has a token for each name, and that alone says whether a tick
// may run. The stored timers follow the bookkeeping by signals in the outbox, so they can lag behind it without harm.
import type { Bookkeeping } from '../protocol/bookkeeping';
import { timerSignal } from '../protocol/delays';
import type { Effect } from '../protocol/effects';
import { digest, own } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import type { Message, Tick } from '../protocol/message';
import { InvalidMessage } from '../protocol/outgoing';
import { sortablePosition, type Position } from '../protocol/position';
import { dueAtOf, slotOf, timedCommandOf, type TimedCommand } from '../protocol/timers';
import { nextDueAt } from './schedule';

export type TickCommand = TimedCommand & { readonly tick: Tick };

/** By name, a timer's next tick, or undefined where the timer has ended. */
export type TimerChanges = Map<string, TickCommand | undefined>;

/**
 * The slot of the `count`th timer that a command sets. Timers that are due together fire in the order they were set. The subscribers
 * of an event share its position, and only the ends of their ids differ.
 */
export function slotFor(dueAt: number, setBy: Position, count: number, id: string): string {
  return slotOf(dueAt, `${sortablePosition(setBy)}-${String(count).padStart(6, '0')}-${digest(id).slice(0, 8)}`);
}

/** Whether the aggregate still waits for this very tick. */
export function isAwaited({ timers = {} }: Bookkeeping, { name, token }: Tick): boolean {
  return own(timers, name) === token;
}

/** What a tick does to its own timer, unless its handler sets or cancels that. The other arguments are for the tick that follows. */
export function afterTick(
  message: Message,
  setBy: Pick<Tick, 'endpoint' | 'aggregate' | 'isOwn'>,
  { id, branch, unshiftedStem }: Pick<Message, 'id' | 'branch' | 'unshiftedStem'>,
  now: number,
): TimerChanges {
  if (!message.tick) return new Map();
  const { instead, ...tick } = message.tick;
  const dueAt = tick.repeat && instead !== 'cancel' ? nextDueAt(tick.repeat, dueAtOf(tick.token), now) : undefined;
  if (dueAt === undefined) return new Map([[tick.name, undefined]]);
  const token = slotFor(dueAt, message, 0, id);
  // The next tick comes of this one's commit alone, so it is not late, however long this one has waited.
  const times = { causeSentAt: message.sentAt, delayedMs: undefined, excusedMs: Math.round(now - message.sentAt) };
  const next = {
    ...timedCommandOf(message),
    id,
    branch,
    laterId: undefined,
    unshiftedStem,
    ...times,
    tick: { ...tick, token, ...setBy },
  };
  return new Map([[tick.name, next]]);
}

export function withTimers(book: Bookkeeping, changes: TimerChanges): Bookkeeping {
  if (changes.size === 0) return book;
  const tokens = new Map(Object.entries(book.timers ?? {}));
  for (const [name, next] of changes) {
    if (next) tokens.set(name, next.tick.token);
    else tokens.delete(name);
  }
  return { ...book, timers: tokens.size > 0 ? Object.fromEntries(tokens) : undefined };
}

/** Throws InvalidMessage if the aggregate has as many timers as it may, and none of that name. */
export function checkRoomFor(name: string, { timers = {} }: Bookkeeping): void {
  if (own(timers, name) || Object.keys(timers).length < LIMITS.namedTimers) return;
  throw new InvalidMessage(
    `the key has ${LIMITS.namedTimers} named timers, which is the most; cancel one, or use ctx.send with afterMs or at`,
  );
}

/**
 * The signals that bring the stored timers from `before` in line with a commit. A timer that a run of commands has set
 * again and again costs one. `fired` has the tokens of the ticks that ran, whose stored timers are gone already.
 */
export function timerEffects(
  key: string,
  { timers: before = {} }: Bookkeeping,
  changes: TimerChanges,
  fired: readonly (string | undefined)[],
): Effect[] {
  return [...changes].flatMap(([name, command]) => {
    const old = own(before, name);
    const unset = fired.includes(old) ? undefined : old;
    const set = command && { command, when: command.tick.token };
    return set || unset ? { kind: 'send' as const, message: timerSignal(key, { set, unset }) } : [];
  });
}
