// Lambda's event source mappings. A poller is AWS's and outlives the function: it deletes what an invocation does not
// report as failed, and nothing if the invocation throws, dies or times out.
import { ServiceError, type MappingState, type Ports, type Queues, type Received } from '../../lib/platform/ports';
import type { Cloud } from './cloud';
import type { LambdaFunction } from './lambda';
import type { Process } from './process';

export type BatchHandler = (messages: Received[]) => Promise<Received[]>;

async function deleteDone(queues: Queues, url: string, batch: Received[], failures: Received[] = batch): Promise<void> {
  const failed = new Set(failures.map(({ handle }) => handle));
  const done = batch.map(({ handle }) => handle).filter((handle) => !failed.has(handle));
  if (done.length > 0) await queues.delete(url, done);
}

/** Adds what lib/hosting/lambda/batch.ts does about failed messages, which a function that has died cannot. */
export function hurrying({ queues }: Ports, url: string, handler: BatchHandler): BatchHandler {
  return async (batch) => {
    const failed = await handler(batch).catch(() => batch);
    const changes = failed.map(({ handle, receiveCount }) => ({ handle, seconds: Math.min(receiveCount, 20) }));
    if (changes.length > 0) queues.setVisibility(url, changes).catch(() => {});
    return failed;
  };
}

/** One poller, with one execution environment that is always warm. It ends when that does. Returns the poller. */
export function runMapping(
  cloud: Cloud,
  environment: Process,
  { url, visibilitySeconds, handler }: { url: string; visibilitySeconds: number; handler: BatchHandler },
): Process {
  const poller = cloud.spawn(`${environment.name}-poller`, { sheltered: true });
  const { queues } = poller.ports;
  const handle = hurrying(environment.ports, url, handler);
  const invoke = (batch: Received[]) =>
    new Promise<Received[] | undefined>((resolve) => {
      const cancelTimeout = cloud.time.after(visibilitySeconds * 1000, () => resolve(undefined));
      environment.resume(() => void handle(batch).then(resolve).finally(cancelTimeout));
    });
  void (async () => {
    while (environment.alive) {
      const batch = await queues.receive(url, { waitSeconds: 20, visibilitySeconds });
      if (batch.length > 0) await deleteDone(queues, url, batch, await invoke(batch));
    }
  })();
  return poller;
}

/** AWS's figures: five pollers at rest, and up to 300 more a minute. */
const RESTING_POLLERS = 5;
const ADD_EVERY_MS = 200;
const REMOVE_EVERY_MS = 1000;
/** From the queue to the function is reported to take 28 ms at the median, and 645 ms at the 99th percentile. */
const DELIVERY = { medianMs: 28, spread: Math.log(645 / 28) / 2.326, longestMs: 2000 };
const THROTTLED_RETRY_MS = 1000;

export interface MappingOptions {
  readonly url: string;
  readonly visibilitySeconds: number;
  readonly maxConcurrency: number;
  /** The shortest and the longest that a switch takes. AWS gives no bound. */
  readonly switchMs: readonly [number, number];
}

/** A whole mapping, which ramps up with the backlog, and is slow to switch on and off. */
export class EventSourceMapping {
  state: MappingState = 'on';
  switches = 0;
  private isPolling = true;
  private isRemoved = false;
  private pollers = 0;
  private addedAt = -Infinity;
  private removedAt = -Infinity;
  private readonly poller: Process;

  constructor(
    private readonly cloud: Cloud,
    private readonly target: LambdaFunction<Received[], Received[]>,
    private readonly options: MappingOptions,
  ) {
    this.poller = cloud.spawn('mapping', { sheltered: true });
    this.startPollers();
  }

  /** It goes on as it was until the switch is complete. */
  switchTo(state: 'on' | 'off'): void {
    if (this.state === 'switching') throw new ServiceError('Lambda', 'ResourceInUseException', false, 'it is in use');
    this.state = 'switching';
    this.switches++;
    this.cloud.time.after(this.cloud.random.between(...this.options.switchMs), () => {
      [this.state, this.isPolling] = [state, state === 'on' && !this.isRemoved];
      this.startPollers();
    });
  }

  /** The polls and batches that are under way are finished. */
  remove(): void {
    [this.isPolling, this.isRemoved] = [false, true];
  }

  private startPollers(): void {
    while (this.isPolling && this.pollers < RESTING_POLLERS) void this.poll();
  }

  private async poll(): Promise<void> {
    const { cloud, poller } = this;
    const { url, visibilitySeconds, maxConcurrency } = this.options;
    this.pollers++;
    while (this.isPolling) {
      const batch = await poller.ports.queues.receive(url, { waitSeconds: 20, visibilitySeconds });
      const hasBacklog = batch.length === 10;
      if (hasBacklog && this.pollers < maxConcurrency && cloud.now - this.addedAt >= ADD_EVERY_MS) {
        this.addedAt = cloud.now;
        void this.poll();
      }
      if (batch.length > 0) await deleteDone(poller.ports.queues, url, batch, await this.deliver(batch));
      const isSpare = batch.length === 0 || cloud.now - Math.max(this.addedAt, this.removedAt) >= REMOVE_EVERY_MS;
      if (!isSpare || hasBacklog || this.pollers <= RESTING_POLLERS) continue;
      this.removedAt = cloud.now;
      break;
    }
    this.pollers--;
  }

  /** A batch that is throttled is tried again for as long as its messages are hidden. */
  private async deliver(batch: Received[]): Promise<Received[] | undefined> {
    const { cloud, poller } = this;
    const hiddenUntil = cloud.now + this.options.visibilitySeconds * 1000;
    const normal = Math.sqrt(-2 * Math.log(1 - cloud.random.next())) * Math.cos(2 * Math.PI * cloud.random.next());
    await poller.sleep(Math.min(DELIVERY.longestMs, DELIVERY.medianMs * Math.exp(DELIVERY.spread * normal)));
    for (; cloud.now < hiddenUntil; await poller.sleep(THROTTLED_RETRY_MS)) {
      const invocation = this.target.invoke(batch);
      if (invocation) return invocation;
    }
    return undefined;
  }
}
