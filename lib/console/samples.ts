import type { Throughput } from '../admin';

/** About as many as a chart has pixels. Past that, every second one of the older half is dropped. */
const MOST_SAMPLES = 900;
/** A hidden tab does not look. A line across a longer pause than this would be made up. */
const GAP_MS = 40_000;

/** One point of the charts. Null leaves a gap in a line. */
export interface Sample {
  readonly at: number;
  readonly commandsPerSecond: number | null;
  /** The mean time from the entry queue to the handler, of the commands since the sample before. */
  readonly delayMs: number | null;
  readonly oldestMs: number | null;
}

export interface History {
  readonly samples: readonly Sample[];
  /** What the last sample was made from. */
  readonly last?: Throughput;
}

/** The history after one more look. A view that the leader has not renewed says nothing new, unless all is asleep. */
export function withSample({ samples, last }: History, now: Throughput, at: number): History {
  if (now.seenAt === last?.seenAt && !now.isAsleep) return { samples, last };
  const lastAt = samples.at(-1)?.at ?? at;
  const isAfterGap = at - lastAt > GAP_MS;
  const gap = isAfterGap ? [{ at: lastAt + 1, commandsPerSecond: null, delayMs: null, oldestMs: null }] : [];
  const delayMs = last && !isAfterGap ? meanDelay(last, now) : null;
  const all = [...samples, ...gap, { at, commandsPerSecond: now.commandsPerSecond, delayMs, oldestMs: now.oldestMs }];
  const isKept = (sample: Sample, index: number) =>
    all.length <= MOST_SAMPLES || index % 2 === 0 || index > MOST_SAMPLES / 2 || sample.commandsPerSecond === null;
  return { samples: all.filter(isKept), last: now };
}

/** A node's counts begin at its start, so a node that is new has done all of them since. */
function meanDelay(before: Throughput, now: Throughput): number | null {
  let [commands, totalMs] = [0, 0];
  for (const [id, { handled, rejected, delayMs }] of now.progress) {
    const old = before.progress.get(id) ?? { handled: 0, rejected: 0, delayMs: 0 };
    commands += handled + rejected - old.handled - old.rejected;
    totalMs += delayMs - old.delayMs;
  }
  return commands > 0 ? Math.round(totalMs / commands) : null;
}
