import { Loop, warnSparingly } from '../platform/async/loop';
import { within } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import { CONTROL_MESSAGE, type ControlMessage } from '../protocol/heartbeat';
import { TIMING } from '../protocol/timing';

const GOODBYE_MS = 2000;

export async function announce({ topics }: Ports, topicArn: string, message: ControlMessage): Promise<void> {
  const [failure] = await topics.publish(topicArn, [{ body: CONTROL_MESSAGE.encode(message) }]);
  if (failure) throw failure;
}

/** Publishes a heartbeat every second. A slow publish does not delay the next one. */
export class HeartbeatSender {
  /** When the latest heartbeat that SNS has accepted was made. */
  publishedAt = -Infinity;
  private readonly loop: Loop;
  private sequence = 0;

  constructor(
    private readonly ports: Ports,
    private readonly topicArn: string,
    private readonly beat: (sequence: number) => ControlMessage,
    /** For how much longer no heartbeat is needed. */
    sparedMs = () => 0,
  ) {
    const step = () => void (sparedMs() > 0 || this.send());
    this.loop = new Loop(ports, 'send a heartbeat', step, () => Math.max(sparedMs(), 0) || TIMING.heartbeatMs);
  }

  runNow(): void {
    this.loop.runNow();
  }

  /** Sends one last heartbeat. */
  async stop(): Promise<void> {
    await this.loop.stop();
    await within(this.ports.clock, GOODBYE_MS, this.send());
  }

  private send(): Promise<void> {
    const madeAt = this.ports.clock.now();
    return announce(this.ports, this.topicArn, this.beat(++this.sequence)).then(
      () => void (this.publishedAt = Math.max(this.publishedAt, madeAt)),
      (error: unknown) => warnSparingly(this.ports, 'send a heartbeat', error),
    );
  }
}
