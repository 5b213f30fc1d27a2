import type { NodeBeat } from '../protocol/heartbeat';

/** Each figure is an average over about this long, which evens out the jitter of single heartbeats. */
const AVERAGE_MS = 2000;

/** How hard a node has lately been working. */
export interface Load {
  /** The largest share in use of its CPU, its handler slots and its room for ready keys. */
  readonly use: number;
  /** The share of its work that is for its one busiest key. */
  readonly hotShare: number;
  readonly perSecond: number;
  /** From the entry queue to a handler. */
  readonly delayMs: number;
}

const ran = ({ progress }: NodeBeat) => progress.handled + progress.rejected;

/** Takes in a heartbeat that came `elapsedMs` after `last`. */
export function nextLoad(load: Load | undefined, beat: NodeBeat, last: NodeBeat, elapsedMs: number): Load {
  const commands = ran(beat) - ran(last);
  const [, hottest = 0] = beat.hotKeys[0] ?? [];
  const sample: Load = {
    use: Math.max(beat.cpu, beat.busy ?? 0),
    // Handlers that are too slow to finish between two heartbeats show only in the number of keys that are in hand.
    hotShare: commands > 0 ? Math.min(1, hottest / commands) : 1 / Math.max(1, beat.readyKeys ?? 1),
    perSecond: (1000 * commands) / Math.max(1, elapsedMs),
    delayMs: commands > 0 ? (beat.progress.delayMs - last.progress.delayMs) / commands : beat.oldestMs,
  };
  if (!load) return { ...sample, perSecond: Math.min(sample.perSecond, commands) };
  const weight = 1 - Math.exp(-elapsedMs / AVERAGE_MS);
  const blend = (field: keyof Load) => load[field] + (sample[field] - load[field]) * weight;
  return { use: blend('use'), hotShare: blend('hotShare'), perSecond: blend('perSecond'), delayMs: blend('delayMs') };
}
