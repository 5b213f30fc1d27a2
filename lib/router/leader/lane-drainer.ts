import { decodeStep } from '../../lanes/decode';
import type { LaneDelivery } from '../../lanes/delivery';
import { KeyFence, type AppliedMessages } from '../../lanes/key-fence';
import type { KeyOwner } from '../../lanes/key-owner';
import { KeyProgress } from '../../lanes/key-progress';
import type { KeyWorker } from '../../lanes/lane-set';
import { LaneWorker } from '../../lanes/lane-worker';
import { writeQueryResult } from '../../messaging/results';
import { whyNoHandler, type Failure } from '../../parking/chain';
import { KeyHold } from '../../parking/key-hold';
import { answerFromParking } from '../../parking/store';
import type { Ports } from '../../platform/ports';
import type { Deployment } from '../../protocol/deployment';
import { own } from '../../protocol/json';
import type { Arrival } from '../../protocol/message';
import { EarlierCommits } from '../earlier-commits';

const PREFETCH = 256;
const CACHE_BYTES = 4 * 1024 * 1024;
const STOP_MS = 20_000;
const HANDOVER_CHECK_MS = 250;

/**
 * The drainer keeps no state, and leaves it to a node to find that what it has parked was applied. A stray is the exception:
 * it holds nothing, so its key goes on, and its outbox could be gone by the time that an operator retries it.
 */
const straysOnly = (owner: KeyOwner): AppliedMessages => ({
  lastApplied: async () => undefined,
  wasStrayApplied: (arrival) =>
    owner.retryWhileOwned('look for a stray in the state', () =>
      new EarlierCommits(owner.ports, owner.ingress, owner.table).finishStray(owner.group, arrival),
    ),
});

/**
 * Stands in for the nodes of an endpoint that has none, so that its lanes can drain. It joins the cluster as a node
 * would, honours the fence, and parks every command.
 */
export function startLaneDrainer(ports: Ports, deployment: Deployment, endpoint: string, name: string): LaneDrainer {
  const progress = { handled: 0, rejected: 0, parked: 0, delayMs: 0 };
  const worker = new LaneWorker(ports, deployment, {
    name,
    endpoint,
    prefetch: PREFETCH,
    cacheBytes: CACHE_BYTES,
    activate: (owner) => new KeyDrainer(owner, () => progress.parked++),
    report: () => ({
      ...{ caretaker: true, capacity: 1, types: [], lacks: [], outage: [], hotKeys: [], progress: { ...progress } },
      ...{ cpu: 0, memory: 0, loopDelayMs: 0, strained: false },
    }),
  });
  return { stop: () => worker.stop(STOP_MS) };
}

export interface LaneDrainer {
  stop(): Promise<void>;
}

class KeyDrainer implements KeyWorker {
  readonly bytes = 500;
  private readonly progress: KeyProgress;

  constructor(
    readonly owner: KeyOwner,
    private readonly onParked: () => void,
  ) {
    this.progress = new KeyProgress(owner);
  }

  async work(delivery: LaneDelivery): Promise<void> {
    const { owner, progress, onParked } = this;
    await progress.begin(delivery);
    const listener = {
      searchFor: () => ({}),
      wasApplied: async () => false,
      bookOf: async () => undefined,
      onParked,
    };
    const hold = new KeyHold(owner, owner.worker.heldKeys, progress, listener);
    const fence = new KeyFence(owner, progress, hold, straysOnly(owner));
    if (progress.isRedelivery) hold.doubt();
    for (const step of delivery.steps) {
      const admitted = await fence.admit(await decodeStep(owner, step));
      if (admitted.kind === 'wake') await this.failChain(hold, admitted.chain);
      if (admitted.kind === 'inquiry') {
        await owner.retryWhileOwned('answer an inquiry', () => answerFromParking(owner.ports, admitted.about));
      }
      if (admitted.kind === 'query') {
        const result = {
          status: 'failed',
          reason: `NoHandler: ${owner.endpoint} has no live node; start one`,
        } as const;
        await owner.retryWhileOwned('answer a query', () => writeQueryResult(owner.ports, admitted.query, result));
      }
      if (admitted.kind === 'commands') {
        const { unsettled, free } = await hold.split(admitted.arrivals);
        const failure = unsettled[0] && free > 0 ? await this.failure(unsettled[0]) : undefined;
        // The node that had a redelivered command may have committed it, and the drainer has no state to look at.
        await hold.park(unsettled, failure, progress.isRedelivery);
        await this.failChain(hold, owner.endpoint);
      }
      delivery.acknowledge(step);
    }
    progress.finish();
  }

  /** Fails the first record of a chain if it is due to run here, so that an operator sees why it does not. */
  private async failChain(hold: KeyHold, chain: string): Promise<void> {
    for await (const [first] of hold.dueCommands(chain, true)) {
      if (first) await hold.fail(first, await this.failure(first), first.record.value.mayHaveCommitted === true);
    }
  }

  /** If a real node has come that handles the type, this waits for the leader to give it the lane, and throws Interrupted. */
  private async failure({ message: { type } }: Arrival): Promise<Failure> {
    const { owner } = this;
    const { ports, endpoint, name } = owner.worker;
    while (own(owner.table.abilities, endpoint)?.includes(type))
      await owner.sleep({ reason: 'ability', type }, HANDOVER_CHECK_MS);
    const error = `NoHandler: ${whyNoHandler(endpoint, type)}`;
    return { failures: 1, history: [{ at: ports.clock.wall(), node: name, endpoint, error }] };
  }
}
