import { AWS_LIMITS } from '../../protocol/limits';
import type { Clock, EntryOutcome } from '../ports';

interface Waiting<T> {
  readonly entry: T;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/** Merges single entries into AWS's batch calls. Batches go out side by side, so they keep no order. */
export class Batcher<T> {
  private batch: Waiting<T>[] = [];
  private bytes = 0;
  private dueAt = Infinity;
  private cancel?: () => void;

  constructor(
    private readonly clock: Clock,
    private readonly call: (entries: T[]) => Promise<EntryOutcome[]>,
    private readonly maxBytes = Infinity,
    private readonly maxEntries: number = AWS_LIMITS.batchEntries,
  ) {}

  /** Resolves once AWS has acknowledged this entry. It waits at most `lingerMs` for others to fill its batch. */
  add(entry: T, lingerMs = 0, bytes = 0): Promise<void> {
    if (this.bytes + bytes > this.maxBytes) this.flush();
    return new Promise((resolve, reject) => {
      this.batch.push({ entry, resolve, reject });
      this.bytes += bytes;
      if (this.batch.length === this.maxEntries) return this.flush();
      const dueAt = this.clock.now() + lingerMs;
      if (dueAt >= this.dueAt) return;
      this.cancel?.();
      this.dueAt = dueAt;
      this.cancel = this.clock.after(lingerMs, () => this.flush());
    });
  }

  /** Sends what is waiting now. */
  flush(): void {
    const { batch } = this;
    this.cancel?.();
    this.batch = [];
    this.bytes = 0;
    this.dueAt = Infinity;
    if (batch.length === 0) return;
    this.call(batch.map(({ entry }) => entry)).then(
      (outcomes) =>
        batch.forEach(({ resolve, reject }, index) => (outcomes[index] ? reject(outcomes[index]) : resolve())),
      (error) => batch.forEach(({ reject }) => reject(error)),
    );
  }
}
