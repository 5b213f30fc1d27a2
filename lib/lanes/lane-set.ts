import { LRUCache } from 'lru-cache';
import { KeyedQueue } from '../platform/async/locks';
import { warnSparingly } from '../platform/async/loop';
import { Pending } from '../platform/async/pending';
import { within } from '../platform/async/time';
import type { Delivery } from '../platform/sqs/held';
import { ownerOf, type RoutingTable } from '../protocol/routing-table';
import { TIMING } from '../protocol/timing';
import { LaneDelivery } from './delivery';
import { Interrupted } from './interrupted';
import { KeyOwner, type WorkerServices } from './key-owner';
import { OpenLane } from './open-lane';
import { LEASE_LAPSED } from './table-view';

/** Works one key in one lane, a delivery at a time. It is kept between deliveries for as long as there is room. */
export interface KeyWorker {
  readonly owner: KeyOwner;
  /** The memory that it holds between deliveries. */
  readonly bytes: number;
  /** Acknowledges each step that is done. What is left when it throws goes back to the lane. */
  work(delivery: LaneDelivery): Promise<void>;
}

export interface LaneSetOptions {
  /** The bound on the memory of idle key workers. */
  readonly cacheBytes: number;
  activate(owner: KeyOwner): KeyWorker;
}

/** In a move a node can have a key in two lanes, one waiting for the other's marker, so each lane has its own worker. */
const workerName = (lane: OpenLane, group: string) => `${lane.entry.id} ${group}`;

/** The lanes that a worker has, kept in step with the table. It hands their deliveries to each key's worker. */
export class LaneSet {
  readonly open = new Map<number, OpenLane>();
  /** Closed or lost, with polls or deliveries still under way. */
  private readonly closing = new Set<OpenLane>();
  /** Lanes that want to poll and have no room, in the order that they will get it. */
  private readonly starved = new Set<OpenLane>();
  private readonly turns = new KeyedQueue();
  private readonly settling = new Pending();
  private readonly idleWorkers: LRUCache<string, KeyWorker>;
  private opened = 0;
  private rulesVersion = 0;
  private stopping = false;

  constructor(
    private readonly services: WorkerServices,
    private readonly options: LaneSetOptions,
    private readonly onAllEmpty: () => void,
  ) {
    this.idleWorkers = new LRUCache({ maxSize: options.cacheBytes, sizeCalculation: ({ bytes }) => bytes });
  }

  get all(): OpenLane[] {
    return [...this.open.values(), ...this.closing];
  }

  /** Whether the last look at a resting endpoint's lanes has found them all empty. */
  get areSeenEmpty(): boolean {
    return this.open.size > 0 && [...this.open.values()].every((lane) => lane.emptyAtRest !== undefined);
  }

  /** Returns whether the leader waits to hear that a lane is released. */
  follow(table: RoutingTable): boolean {
    const { endpoint, heldKeys } = this.services;
    const mine = new Map(
      table.lanes.filter((lane) => ownerOf(lane) === this.services.id).map((lane) => [lane.id, lane]),
    );
    const working = !this.stopping && !table.paused.includes(endpoint);
    for (const [id, lane] of this.open) {
      const entry = mine.get(id);
      if (entry?.assignedAtVersion !== lane.entry.assignedAtVersion) lane.lose('the lane has a new owner');
      else if (entry.assignment.state === 'releasing' || !working) lane.close();
    }
    this.sweep();

    const wanted = [...mine.values()].filter((entry) => working && entry.assignment.state === 'owned');
    const gained = wanted.filter(({ id }) => !this.open.has(id));
    if (gained.length > 0 || (wanted.length > 0 && table.rulesVersion !== this.rulesVersion)) heldKeys.reload(table);
    else if (wanted.length > 0) heldKeys.reloadIfDue(table);
    this.rulesVersion = table.rulesVersion;
    const host = {
      ...this.services,
      hasRoom: this.hasRoom,
      onDelivery: this.onDelivery,
      onSeenEmpty: this.onSeenEmpty,
    };
    for (const entry of gained) this.open.set(entry.id, new OpenLane(host, entry, ++this.opened));
    for (const entry of wanted) this.open.get(entry.id)?.update(table, entry);
    return [...mine.values()].some((entry) => entry.assignment.state === 'releasing');
  }

  /** The node's lease has run out. An open lane may turn out to be its own still, but a closed one has gone. */
  lapse(): void {
    for (const lane of this.open.values()) lane.guardCalls();
    for (const lane of this.closing) lane.lose(LEASE_LAPSED);
  }

  /** Lets lanes that lacked room poll again. */
  feed(): void {
    if (this.starved.size === 0) return;
    for (const lane of [...this.starved]) {
      if (!this.services.workload.hasRoom(0)) return;
      this.starved.delete(lane);
      lane.consumer.poll();
    }
  }

  /** Starts nothing more. Resolves once all that is in hand is finished or given back, and the polls have ended. */
  async stop(deadlineMs: number): Promise<void> {
    const { clock } = this.services.ports;
    this.stopping = true;
    for (const lane of this.open.values()) lane.close();
    this.sweep();
    const lanes = this.all;
    const giveUp = () => lanes.forEach((lane) => lane.abandon('the node is stopping'));
    const cancel = clock.after(deadlineMs, giveUp);
    const finished = this.turns.idle().then(() => this.settling.done());
    await Promise.all([
      within(clock, deadlineMs + 1000, finished),
      ...lanes.map((lane) => lane.consumer.end(deadlineMs)),
    ]);
    cancel();
    giveUp();
  }

  private sweep(): void {
    for (const [id, lane] of this.open) {
      if (lane.state === 'open') continue;
      this.open.delete(id);
      this.starved.delete(lane);
      this.closing.add(lane);
    }
    for (const lane of this.closing) {
      // Only their being hidden keeps the next owner from the keys that still run here.
      if (!lane.consumer.held.areHidden()) lane.lose('the node cannot keep its messages hidden');
      if (lane.consumer.isDone && lane.inHand.size === 0) this.closing.delete(lane);
    }
  }

  private readonly hasRoom = (lane: OpenLane, polls: number): boolean => {
    const room = this.services.workload.hasRoom(polls);
    if (!room && polls === 0) this.starved.add(lane);
    return room;
  };

  private readonly onSeenEmpty = (): void => {
    if (this.areSeenEmpty) this.onAllEmpty();
  };

  private readonly onDelivery = (lane: OpenLane, received: Delivery): void => {
    const { workload, ports } = this.services;
    let delivery: LaneDelivery;
    try {
      delivery = new LaneDelivery(received);
    } catch (error) {
      // The messages come back by themselves, until a node of a newer release has the lane.
      warnSparingly(ports, 'read a lane message', error);
      return lane.consumer.held.forget(received);
    }
    lane.inHand.set(received, delivery);
    lane.saw(delivery.generation, ports.clock.now());
    void this.turns.run(workerName(lane, received.group), async () => {
      if (!workload.hasRoomForFollowers(delivery)) {
        this.settling.add(lane.consumer.held.shorten(received, delivery.dropFollowers()));
      }
      // A second delivery of a key takes no room while it waits for the first, or it could keep out the marker that
      // both wait for.
      workload.add(delivery);
      const seconds = await this.work(lane, delivery);
      lane.saw(delivery.generation, ports.clock.now() + seconds * 1000);
      workload.noteHidden(delivery, seconds);
      lane.inHand.delete(received);
      this.settle(lane, delivery, seconds);
      workload.remove(delivery);
    });
  };

  /** Returns after how many seconds whatever was not acknowledged should come again. */
  private async work(lane: OpenLane, delivery: LaneDelivery): Promise<number> {
    const { group } = delivery.held;
    const name = workerName(lane, group);
    const worker = this.idleWorkers.get(name) ?? this.options.activate(new KeyOwner(this.services, lane, group));
    // The cache weighs an entry only when it is added, and the worker's size is about to change.
    this.idleWorkers.delete(name);
    worker.owner.begin(lane, delivery);
    try {
      await worker.work(delivery);
      return 0;
    } catch (error) {
      if (error instanceof Interrupted) return error.seconds;
      // This is a fault of Laneway's own, or a record that it cannot read. Neither is the command's failure.
      warnSparingly(this.services.ports, "work a key's messages", error);
      return TIMING.visibilitySeconds;
    } finally {
      worker.owner.end();
      this.idleWorkers.set(name, worker);
    }
  }

  private settle(lane: OpenLane, { held: received, acknowledged, isUnawaited }: LaneDelivery, seconds: number): void {
    const { held } = lane.consumer;
    // An aborted handler may still run. Leaving its messages hidden gives it the visibility timeout to end in.
    const leastSeconds = lane.hasReached('lost') ? TIMING.visibilitySeconds : 0;
    const mayLinger = isUnawaited && lane.state === 'open';
    this.settling.add(held.settle(received, acknowledged, Math.max(leastSeconds, seconds), mayLinger));
  }
}
