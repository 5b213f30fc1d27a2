import type { Ports } from '../../platform/ports';
import { backoff } from '../../protocol/backoff';
import { OutageDetector } from './outage';

const FIRST_PROBE_MS = 200;
const MOST_PROBE_MS = 5000;
/**
 * Only some keys may be unreachable, and the others must not wait for them. So each command is tried once at the first pace.
 * Those that have failed take turns, faster if need be for all to have one in ROUND_MS, up to the second pace.
 */
const UNTRIED_EVERY_MS = 50;
const TRIED_EVERY_MS = 200;
const ROUND_MS = 120_000;
/** When an outage ends, those that waited go on at this pace, so that they leave room for the keys that did not. */
const RELEASED_AT_ONCE = 50;
const RELEASE_EVERY_MS = 50;

/** Called when it may run. */
type Admit = () => void;

interface Line {
  readonly waiting: Set<Admit>;
  probes: number;
  cancel?: () => void;
}

interface Outage {
  /** Those that have never failed make the better probes, since the others may be bad commands. */
  readonly untried: Line;
  readonly tried: Line;
}

const newLine = (): Line => ({ waiting: new Set(), probes: 0 });

/** Holds back the commands of a type while it is down, and lets one through now and then as a probe. */
export class Breaker {
  readonly detector = new OutageDetector();
  /**
   * By type, the name of its latest error, to show for the commands that are held back without having run. The message may
   * quote a body, and in another key's records it would be out of reach when its own key is erased.
   */
  readonly lastErrorNames = new Map<string, string>();
  private readonly outages = new Map<string, Outage>();

  constructor(private readonly ports: Ports) {}

  /** A command's place in line, or undefined if it may run now. It must `leave` if it stops waiting. */
  admit(type: string, untried: boolean): { admitted: Promise<void>; leave(): void } | undefined {
    const outage = this.outages.get(type);
    if (!outage) return undefined;
    const line = untried ? outage.untried : outage.tried;
    let admit: Admit = () => {};
    const admitted = new Promise<void>((resolve) => line.waiting.add((admit = resolve)));
    this.scheduleProbe(line, untried);
    return { admitted, leave: () => line.waiting.delete(admit) };
  }

  /** An outage is over once the last command that waited for it has been parked, or has gone to `onExhausted`. */
  parked(type: string, group: string): void {
    this.detector.parked(type, group);
    const outage = this.outages.get(type);
    if (!outage || outage.tried.waiting.size + outage.untried.waiting.size > 0) return;
    this.detector.rejected(type);
    this.update();
  }

  /** To be called after telling the detector anything. */
  update(): void {
    for (const type of this.detector.downTypes) {
      if (this.outages.has(type)) continue;
      this.ports.log.warn('backing off, since what a handler depends on seems down', { type });
      this.outages.set(type, { untried: newLine(), tried: newLine() });
    }
    for (const [type, outage] of this.outages) {
      if (this.detector.isDown(type)) continue;
      this.outages.delete(type);
      cancelProbes(outage);
      this.release(outage);
    }
  }

  stop(): void {
    for (const outage of this.outages.values()) cancelProbes(outage);
  }

  private release(outage: Outage): void {
    let released = 0;
    for (const line of [outage.untried.waiting, outage.tried.waiting]) {
      for (const admit of line) {
        if (released++ === RELEASED_AT_ONCE)
          return void this.ports.clock.after(RELEASE_EVERY_MS, () => this.release(outage));
        line.delete(admit);
        admit();
      }
    }
  }

  private scheduleProbe(line: Line, untried: boolean): void {
    if (line.cancel) return;
    const mostMs = Math.min(MOST_PROBE_MS, Math.max(TRIED_EVERY_MS, ROUND_MS / line.waiting.size));
    const ms = untried ? UNTRIED_EVERY_MS : backoff(++line.probes, FIRST_PROBE_MS, mostMs);
    line.cancel = this.ports.clock.after(ms, () => {
      line.cancel = undefined;
      // Of the untried, the newest is the least likely to belong to a burst of bad commands.
      const [probe] = untried ? [...line.waiting].slice(-1) : line.waiting;
      if (!probe) return;
      line.waiting.delete(probe);
      probe();
      if (line.waiting.size > 0) this.scheduleProbe(line, untried);
    });
  }
}

function cancelProbes({ untried, tried }: Outage): void {
  untried.cancel?.();
  tried.cancel?.();
}
