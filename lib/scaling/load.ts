import type { NodeBeat } from '../protocol/heartbeat';

/** Each figure is an average over about this long, which evens out the jitter of single heartbeats. */
const AVERAGE_MS = 2000;

/** How hard a node has lately been working. */
export interface Load {
  /** The largest share in use of its CPU, its handler slots and its room for ready keys. None in an outage. */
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

/** One key runs on one node however many there are, and an outage stops them all alike. */
function sharedUseOf({ cpu, busy = 0, readyKeys = 0, hotKeys, outage }: NodeBeat, commands: number): number {
  if (outage.length > 0) return 0;
  const [, hottest = 0] = hotKeys[0] ?? [];
  // Slow handlers show in how many keys are in hand. A hot key is one, and another may be passing through.
  const hotShare = Math.min(1, commands >= TELLING_COMMANDS ? hottest / commands : 2 / readyKeys);
  return Math.max(hotShare > HOT_SHARE ? cpu * (1 - hotShare) : cpu, readyKeys > 1 ? busy : 0);
}

const ran = ({ progress }: NodeBeat) => progress.handled + progress.rejected;

/** Takes in a heartbeat that came `elapsedMs` after `last`. */
export function nextLoad(load: Load | undefined, beat: NodeBeat, last: NodeBeat, elapsedMs: number): Load {
  const commands = ran(beat) - ran(last);
  const sample: Load = {
    use: beat.outage.length > 0 ? 0 : Math.max(beat.cpu, beat.busy ?? 0),
    sharedUse: sharedUseOf(beat, commands),
    perSecond: (1000 * commands) / Math.max(1, elapsedMs),
    delayMs: commands > 0 ? (beat.progress.delayMs - last.progress.delayMs) / commands : beat.oldestMs,
  };
  if (!load) return { ...sample, perSecond: Math.min(sample.perSecond, commands) };
  const weight = 1 - Math.exp(-elapsedMs / AVERAGE_MS);
  const blend = (field: keyof Load) => load[field] + (sample[field] - load[field]) * weight;
  return { use: blend('use'), sharedUse: blend('sharedUse'), perSecond: blend('perSecond'), delayMs: blend('delayMs') };
}
