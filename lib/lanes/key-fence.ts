import { looseChain } from '../parking/chain';
import type { KeyHold } from '../parking/key-hold';
import { parkLoose } from '../parking/store';
import type { Stored } from '../platform/store/items';
import { backoff } from '../protocol/backoff';
import type { Watermark } from '../protocol/bookkeeping';
import { lazyBody } from '../protocol/entry';
import type { Contents, Wait } from '../protocol/envelope';
import type { FenceAck } from '../protocol/fence-ack';
import type { Arrival, Message, QueryMessage } from '../protocol/message';
import { isAfter, latest, parsePosition, positionOf, type Position } from '../protocol/position';
import { oldestGeneration } from '../protocol/routing-table';
import { addFenceAck, belongsIn, hadInItsPlace } from '../routing/fence';
import { readFenceAck, writeFenceAck } from '../routing/fence-store';
import { hadOtherSubscriptionUntil } from '../routing/subscriptions';
import type { Decoded } from './decode';
import type { KeyOwner } from './key-owner';
import type { KeyProgress } from './key-progress';

/** With many keys waiting, each looks less often, so that a node reads at most 200 times a second. */
const MS_PER_WAITER = 5;

const CAME_LATE = 'it came to its old lane after the move had ended, and may be a late copy; retry it if it never ran';
const WAS_DISPLACED =
  'its subscription has moved to an endpoint that has had the event for another one; retry it if it never ran for this one';

/** What the key's state proves. A worker that keeps no state proves nothing. */
export interface AppliedMessages {
  /** The last message that was applied in an endpoint's order. */
  lastApplied(key: string, stream: Pick<Arrival, 'source' | 'endpoint'>): Promise<Watermark | undefined>;
  /** Whether a message of a retired generation has been applied. Its outbox has gone out if so. */
  wasStrayApplied(arrival: Arrival): Promise<boolean>;
}

/** What is left to do once a step has passed the fence. */
export type Admitted =
  | { readonly kind: 'commands'; readonly arrivals: readonly Arrival[] }
  | Extract<Contents, { kind: 'wake' | 'inquiry' | 'query' }>
  | { readonly kind: 'nothing' };

const NOTHING: Admitted = { kind: 'nothing' };

type Marker = Extract<Decoded, { kind: 'marker' }>;

/**
 * A lane's side of the fence, which keeps a key in order while its lane changes. As the old lane, it records at the
 * key's marker that it has released the key. As the new lane, it waits for that record. The routers' side is in
 * lib/routing/fence.ts. What this caches is true only while the lane keeps its owner.
 */
export class KeyFence {
  /** How often the key has come from another lane or gone to one, which may have changed its state. */
  crossings = 0;
  /** This lane's own release of the key: null if there is none, and undefined until that has been read. */
  private ownAck?: Stored<FenceAck> | null;
  /** The fences passed, each with the position up to which the old lane had settled the key. */
  private passed?: Map<string, Position | undefined>;

  constructor(
    private readonly owner: KeyOwner,
    private readonly progress: KeyProgress,
    private readonly hold: KeyHold,
    private readonly state: AppliedMessages,
  ) {}

  /** Throws Interrupted. */
  async admit(step: Decoded): Promise<Admitted> {
    const { lane, endpoint } = this.owner;
    if (step.kind === 'foreign') return this.parkForeign(step.message).then(() => NOTHING);
    if (step.kind === 'marker') return this.release(step).then(() => NOTHING);
    const { source, generation, waits } = step;
    if (generation < (lane.entry.drainedFor ?? 0) && (await this.isBehindMarker(generation))) return NOTHING;
    const released = waits ? await this.pass(waits, generation) : [];

    // Its generation has retired, so no fence guards it any more, and the key may have another writer by now.
    const isLate = generation <= (lane.entry.clearedOf ?? 0);
    if (step.kind === 'wake') return isLate ? this.hold.wakeAgain(step.chain).then(() => NOTHING) : step;
    if (step.kind === 'inquiry') return step;
    if (step.kind === 'query') return isLate && !this.isStillHere(step.query, generation) ? NOTHING : step;
    const isSettledElsewhere = (message: Message) =>
      released.some(
        ({ wait, settled }) => !isAfter(message, settled) && hadInItsPlace(this.owner.table, wait, endpoint, message),
      );
    const arrivals = step.messages
      .filter((message) => !isSettledElsewhere(message))
      .map((message) => ({ message, source, generation, endpoint }));
    if (isLate) return { kind: 'commands', arrivals: await this.withoutStrays(arrivals) };
    const hasResentEvent = step.messages.some(({ resent, event }) => resent && event);
    return { kind: 'commands', arrivals: hasResentEvent ? await this.withoutDisplaced(arrivals) : arrivals };
  }

  /** For a message that was admitted, and that the state then shows as overtaken. Throws Interrupted. */
  async parkOvertaken(arrival: Arrival, why = CAME_LATE): Promise<void> {
    for (const undiscarded of await this.hold.discards.without([arrival], true)) await this.parkLate(undiscarded, why);
  }

  /** A message that comes behind a newer marker is dropped: its router cannot have confirmed it, and routes it again. */
  private async isBehindMarker(generation: number): Promise<boolean> {
    return ((await this.readOwnAck())?.value.generation ?? 0) > generation;
  }

  /** Records that this lane is done with everything of the key from before the marker's generation. */
  private async release(marker: Marker): Promise<void> {
    const { owner } = this;
    for (;;) {
      const known = await this.readOwnAck();
      if (known && known.value.generation >= marker.generation) break;
      const settled = await this.settledBefore(marker);
      const ack = addFenceAck(known?.value, marker.generation, settled, owner.table.version);
      // If the write loses a race, the result is undefined, and the winner's record is read.
      this.ownAck = await owner.retryWhileOwned('release a key', () =>
        writeFenceAck(owner.ports, owner.lane.entry.id, owner.group, ack, known?.rev ?? null),
      );
    }
    this.crossings++;
  }

  /** The last message that this endpoint has handled or parked under the generations before the marker's. */
  private async settledBefore({ key, source, generation }: Marker): Promise<Position | undefined> {
    // What ran under the marker's own generation, in another lane, says nothing of the messages before it.
    return latest(...(await this.marksOf(key, source)).filter((mark) => mark.generation < generation));
  }

  /** How far the key has come at this endpoint, by its checkpoint, its state and its chain. */
  private async marksOf(key: string, source: string): Promise<Watermark[]> {
    const applied = await this.state.lastApplied(key, { source, endpoint: this.owner.endpoint });
    const parked = await this.hold.lastRecord();
    const candidates = [
      this.progress.settled,
      applied && { ...applied, source },
      parked && { ...positionOf(parked.message), source: parked.source, generation: parked.generation },
    ];
    return candidates.flatMap((mark) => (mark?.source === source ? [mark] : []));
  }

  /** Waits until each older lane has released the key. Returns the position up to which each has settled it. */
  private async pass(waits: readonly Wait[], generation: number) {
    const passed = (this.passed ??= new Map<string, Position | undefined>());
    const released: { wait: Wait; settled: Position | undefined }[] = [];
    for (const wait of waits) {
      // A fence that fell when its generation retired says nothing of a later one in the same lane.
      const name = `${wait.join()} ${generation}`;
      if (!passed.has(name)) {
        passed.set(name, await this.awaitRelease(wait, generation));
        // The old lane may have changed the state, or parked a message.
        this.crossings++;
        this.hold.doubt();
      }
      released.push({ wait, settled: passed.get(name) });
    }
    return released;
  }

  private async awaitRelease([oldLane, oldGeneration]: Wait, generation: number): Promise<Position | undefined> {
    const { owner } = this;
    const { workload } = owner.worker;
    for (let looks = 1; ; looks++) {
      const retired = oldGeneration < oldestGeneration(owner.table);
      const ack = (await this.readAck(oldLane))?.value;
      if (retired || (ack?.generation ?? 0) >= generation) {
        await owner.lane.ready(ack?.tableVersion);
        return parsePosition(ack?.settled[generation] ?? '');
      }
      const waitMs = Math.max(backoff(looks, 10, 500), workload.countWaiting('fence') * MS_PER_WAITER);
      await owner.sleep({ reason: 'fence' }, waitMs);
    }
  }

  private async readOwnAck(): Promise<Stored<FenceAck> | null> {
    if (this.ownAck === undefined) this.ownAck = (await this.readAck(this.owner.lane.entry.id)) ?? null;
    return this.ownAck;
  }

  private readAck(lane: number): Promise<Stored<FenceAck> | undefined> {
    const { owner } = this;
    return owner.retryWhileOwned('read a release', () => readFenceAck(owner.ports, lane, owner.group));
  }

  /** Parks what turns up, after its generation has retired, in a lane that is no longer its own. */
  private async withoutStrays(arrivals: readonly Arrival[]): Promise<Arrival[]> {
    const kept: Arrival[] = [];
    for (const arrival of await this.hold.discards.without(arrivals, true)) {
      const isOvertaken = await this.isOvertaken(arrival);
      if (!isOvertaken && this.isStillHere(arrival.message, arrival.generation)) kept.push(arrival);
      else if ((isOvertaken || !this.progress.isSettled(arrival)) && !(await this.state.wasStrayApplied(arrival)))
        await this.parkLate(arrival);
    }
    return kept;
  }

  /**
   * A router can give an event to some of its subscribers, and to the rest only after one has moved to the endpoint of another. That
   * endpoint has had the event's position, and so would drop it. It is parked, since a retry gives it a new one.
   */
  private async withoutDisplaced(arrivals: readonly Arrival[]): Promise<Arrival[]> {
    const kept: Arrival[] = [];
    for (const arrival of arrivals) {
      const { message, source, endpoint } = arrival;
      const until = message.resent ? hadOtherSubscriptionUntil(this.owner.table, endpoint, message) : 0;
      const marks = until > 0 ? await this.marksOf(message.key, source) : [];
      if (!marks.some((mark) => mark.generation < until && !isAfter(message, mark))) kept.push(arrival);
      else if (!(await this.state.wasStrayApplied(arrival))) await this.parkOvertaken(arrival, WAS_DISPLACED);
    }
    return kept;
  }

  /**
   * Whether the key has gone on in another lane while this message was hidden. A node can hide one and die, and a leader
   * that has never heard that node retires the generation. How far the key has come then says nothing of the message, or of those
   * behind it that no receive has had yet.
   */
  private async isOvertaken({ message, source, generation }: Arrival): Promise<boolean> {
    const marks = await this.marksOf(message.key, source);
    return marks.some((mark) => mark.generation > generation && !isAfter(message, mark));
  }

  private isStillHere(message: Message | QueryMessage, generation: number): boolean {
    const { table, lane, group } = this.owner;
    return belongsIn(table, lane.entry, generation, { ...message, group, body: lazyBody(message.raw) });
  }

  private parkLate(arrival: Arrival, why = CAME_LATE): Promise<void> {
    const { message, source, endpoint } = arrival;
    const strayedFrom = [...(message.strayedFrom ?? []), { ...positionOf(message), source, endpoint }];
    return this.parkStray({ ...arrival, message: { ...message, strayedFrom } }, why);
  }

  private async parkForeign(message: Message | undefined): Promise<void> {
    const why = 'it was sent straight to a lane; retry it, and send to the entry queue in future';
    if (message) await this.parkStray({ message, source: `lane-${this.owner.lane.entry.id}`, generation: 0 }, why);
  }

  private parkStray({ message, source, generation }: Omit<Arrival, 'endpoint'>, why: string): Promise<void> {
    const { owner } = this;
    const at = { group: owner.group, chain: looseChain(owner.endpoint), message, source, generation };
    const failure = { node: owner.worker.name, error: `Stray: ${why}` };
    return owner.retryWhileOwned('park a message', () => parkLoose(owner.ports, at, failure));
  }
}
