import type { Config } from '../protocol/config';
import type { Mode } from '../protocol/scale';
import { TIMING } from '../protocol/timing';
import { afterRise, whileLevel, type Damper } from './damper';

/** Shares of what the leader can forward. Switching the mapping is slow, so it is asked for before it is needed. */
const SHARE = { overloadedAbove: 0.7, sufficesBelow: 0.4 };
const LONG_ENTRY_DELAY_MS = 1000;
const OVERLOADED_AFTER_MS = 2000;
const HOLD_MS = 120_000;

/** What the leader sees of the whole context's traffic. */
export interface Flow {
  readonly perSecond: number;
  /** How many commands a second the leader can forward alone. */
  readonly capacity: number;
  /** How long the messages that the leader last received had waited in the entry queue. */
  readonly entryDelayMs: number;
}

/** Whether the leader alone is too little to forward. */
export interface Overload {
  readonly isOverloaded: boolean;
  readonly damper: Damper;
  readonly pressedSince?: number;
}

export const initialOverload = (isOverloaded: boolean): Overload => ({ isOverloaded, damper: { holdMs: HOLD_MS } });

export function nextOverload(last: Overload, { perSecond, capacity, entryDelayMs }: Flow, now: number): Overload {
  const isBehind = entryDelayMs > LONG_ENTRY_DELAY_MS;
  if (last.isOverloaded) {
    const { damper, falls } = whileLevel(last.damper, !isBehind && perSecond < capacity * SHARE.sufficesBelow, now);
    return { isOverloaded: !falls, damper };
  }
  const { damper, pressedSince = now } = last;
  if (!isBehind && perSecond <= capacity * SHARE.overloadedAbove) return { isOverloaded: false, damper };
  if (now - pressedSince < OVERLOADED_AFTER_MS) return { isOverloaded: false, damper, pressedSince };
  return { isOverloaded: true, damper: afterRise(damper, HOLD_MS, now) };
}

/** Only the mapping can wake a router, so a context in which the leader must forward keeps its routers. */
export function routersMaySleep({ forwarding, sleepAfterSeconds }: Config): boolean {
  return forwarding !== 'leader' && Boolean(sleepAfterSeconds);
}

export interface Activity {
  readonly maySleep: boolean;
  /** Nothing has needed a router for `sleepAfterSeconds`, and the mapping has reported that it is on. */
  readonly isIdle: boolean;
  readonly isSteady: boolean;
  readonly isOverloaded: boolean;
}

export function modeFor({ maySleep, isIdle, isSteady, isOverloaded }: Activity): Mode {
  if (isOverloaded) return 'overloaded';
  if (isSteady || !maySleep) return 'steady';
  return isIdle ? 'asleep' : 'light';
}

export const wantsStandbys = (mode: Mode): boolean => mode === 'steady' || mode === 'overloaded';

/** A tick can come some seconds late, and the router that it starts takes some more. */
const NEXT_TICK_MS = TIMING.tickMs + 20_000;

/** Whether a router must be awake for a timer, because a later tick might not wake one in time. */
export const isDueBeforeNextTick = (dueAt: number | undefined, wall: number): boolean =>
  dueAt !== undefined && dueAt - wall < NEXT_TICK_MS;
