import type { NodeBeat } from '../protocol/heartbeat';

/** Each figure is an average over about this long, which evens out the jitter of single heartbeats. */
const AVERAGE_MS = 2000;

/** How hard a node has lately been working. */
export interface Load {
  /** The largest share in use of its CPU, its handler slots and its room for ready keys. */
  readonly use: number;
  /** The part of that which more nodes could share. */
  readonly sharedUse: number;
  readonly perSecond: number;
  /** From the entry queue to a handler. */
  readonly delayMs: number;
}

/** A key that has more than this share of a node's work is hot. */
const HOT_SHARE = 0.5;
/** Fewer commands than this between two heartbeats say too little about whose they are. */
const TELLING_COMMANDS = 8;

/** Commands that take longer than this from the entry queue to a handler are late. */
export const LONG_DELAY_MS = 500;
/** A use at which nodes are neither added nor removed. */
const NEUTRAL_USE = 0.5;

/** One key runs on one node however many there are. */
function sharedUseOf({ cpu, busy = 0, readyKeys = 0, hotKeys }: NodeBeat, commands: number): number {
  const [, hottest = 0] = hotKeys[0] ?? [];
  // Slow handlers show in how many keys are in hand. A hot key is one, and another may be passing through.
  const hotShare = Math.min(1, commands >= TELLING_COMMANDS ? hottest / commands : 2 / readyKeys);
  return Math.max(hotShare > HOT_SHARE ? cpu * (1 - hotShare) : cpu, readyKeys > 1 ? busy : 0);
}

/**
 * The most use that is believed of a node. In an outage, calls that fail slowly can fill it, and more nodes would only
 * make more of them. Its other types may still be working, though. Those keep their nodes, and get more if they are late.
 */
function mostUseOf({ outage }: NodeBeat, commands: number, delayMs: number): number {
  if (outage.length === 0) return Infinity;
  if (commands === 0) return 0;
  return delayMs > LONG_DELAY_MS ? Infinity : NEUTRAL_USE;
}

const ran = ({ progress }: NodeBeat) => progress.handled + progress.rejected;

/** Takes in a heartbeat that came `elapsedMs` after `last`. */
export function nextLoad(load: Load | undefined, beat: NodeBeat, last: NodeBeat, elapsedMs: number): Load {
  const commands = ran(beat) - ran(last);
  const delayMs = commands > 0 ? (beat.progress.delayMs - last.progress.delayMs) / commands : beat.oldestMs;
  const mostUse = mostUseOf(beat, commands, delayMs);
  const sample: Load = {
    use: Math.min(mostUse, Math.max(beat.cpu, beat.busy ?? 0)),
    sharedUse: Math.min(mostUse, sharedUseOf(beat, commands)),
    perSecond: (1000 * commands) / Math.max(1, elapsedMs),
    delayMs,
  };
  if (!load) return { ...sample, perSecond: Math.min(sample.perSecond, commands) };
  const weight = 1 - Math.exp(-elapsedMs / AVERAGE_MS);
  const blend = (field: keyof Load) => load[field] + (sample[field] - load[field]) * weight;
  return { use: blend('use'), sharedUse: blend('sharedUse'), perSecond: blend('perSecond'), delayMs: blend('delayMs') };
}
