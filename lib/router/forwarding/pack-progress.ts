// An entry message is deleted whole, so a pack that could be forwarded only in part comes again from its start. Nodes drop the
// copies, but an external queue may not, and a pack that takes longer than a forwarder's function may run would never end. So a
// forwarder that leaves a pack stores how far it has come.
import { warnSparingly } from '../../platform/async/loop';
import type { Ports, Received } from '../../platform/ports';
import { read, write, type StorePorts } from '../../platform/store/items';
import { OUTLIVES_QUEUES_MS } from '../../platform/store/payloads';
import type { Deployment } from '../../protocol/deployment';
import { PACK_PROGRESS } from '../../protocol/pack';
import { PARTITIONS } from '../../protocol/partitions';
import type { Position } from '../../protocol/position';

/** It also does so this often while a pack is slow, so that its crash repeats little. */
const KEEP_PROGRESS_MS = 250;

/** A pack that has gone in this many parts and has more, as to an external queue, may take a round trip for each command. */
const SLOW_PARTS = 3;

const keyOf = ({ entryId }: Deployment, { group, sequence }: Received) => ({
  pk: PARTITIONS.pack + group,
  sk: `${entryId} ${sequence}`,
});

/** How many of a pack's messages an earlier forwarder has finished with. */
export async function readPackProgress(ports: StorePorts, deployment: Deployment, pack: Received): Promise<number> {
  if (pack.receiveCount === 1) return 0;
  return (await read(ports, PACK_PROGRESS, keyOf(deployment, pack)))?.value.forwarded ?? 0;
}

/** How far a forwarder has come in the messages of one key that it has received. */
export class ForwardingCursor {
  /** How many of the messages are forwarded whole. */
  done = 0;
  /** How many commands of the next are, if that is a pack. */
  inPack = 0;
  private partsOfPack = 0;
  private end: number;
  private savedAt: number;
  private deployment?: Deployment;

  constructor(
    private readonly ports: Ports,
    private readonly messages: readonly Received[],
  ) {
    this.end = messages.length;
    this.savedAt = ports.clock.now();
  }

  get isAtEnd(): boolean {
    return this.done >= this.end;
  }

  /** The messages that are not yet forwarded whole. */
  get rest(): readonly Received[] {
    return this.messages.slice(this.done, this.end);
  }

  get isSaveDue(): boolean {
    return this.inPack > 0 && this.ports.clock.now() - this.savedAt > KEEP_PROGRESS_MS;
  }

  /** Whether a pack has just proved slow, and other messages wait behind it. */
  get isHoldingUpOthers(): boolean {
    return this.partsOfPack === SLOW_PARTS && this.end > this.done + 1;
  }

  /** Moves past a part that has been delivered under this deployment. */
  advance(deployment: Deployment, part: readonly { readonly position: Position; readonly hasMore?: boolean }[]): void {
    const doneBefore = this.done;
    for (const { hasMore, position } of part) {
      if (!hasMore) this.done++;
      this.inPack = hasMore ? (position.index ?? 0) + 1 : 0;
    }
    this.partsOfPack = this.done === doneBefore ? this.partsOfPack + 1 : 0;
    this.deployment = deployment;
  }

  /** Gives up the messages behind the present pack, and returns how many it keeps. */
  endAfterPack(): number {
    return (this.end = this.done + 1);
  }

  /** Stores how far the present pack has come. It never rejects, since without that the pack is only forwarded again. */
  save(): Promise<unknown> | undefined {
    const { ports, deployment, inPack: forwarded } = this;
    const pack = this.messages[this.done];
    if (!deployment || !pack) return undefined;
    this.savedAt = ports.clock.now();
    return write(ports, PACK_PROGRESS, keyOf(deployment, pack), { forwarded }, { keepMs: OUTLIVES_QUEUES_MS }).catch(
      (error: unknown) => warnSparingly(ports, "store a pack's progress", error),
    );
  }
}
