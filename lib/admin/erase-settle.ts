// Brings a key to rest before it is erased, since whatever ran for it afterwards would bring data back.
import { readClusterView } from '../cluster/view-store';
import { Ingress } from '../messaging/ingress';
import { listParked } from '../parking/store';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import { readItems } from '../platform/store/items';
import type { Actor } from '../protocol/audit';
import { toSqsId } from '../protocol/key';
import { PARTITIONS } from '../protocol/partitions';
import { laneEndpoints } from '../protocol/routing-table';
import { EarlierCommits } from '../router/earlier-commits';
import { passBarrier } from './barrier';
import { stopTimers, type ErasedCounts } from './erase-key';
import { listHeldBack } from './held-back';
import { park } from './park';
import { viewTable } from './table';

/** Each round lets one more of the messages land that the key's handlers have sent to the key itself. */
const MOST_ROUNDS = 8;
/** Long enough for a node's next heartbeat, and for the leader to store its view after that. */
const VIEW_PATIENCE_MS = 6000;
const LOOK_EVERY_MS = 250;

interface Settling {
  readonly aggregates: readonly string[];
  readonly statelessEndpoints: number;
  readonly counts: ErasedCounts;
}

/**
 * Lets the commands that were sent to a key before now run or be parked, and erases its timers, which could otherwise fall due
 * while the table is being read. Returns the endpoints that may still have some of its commands.
 */
export async function settle(ports: Ports, actor: Actor, key: string, settling: Settling): Promise<string[]> {
  const { aggregates, statelessEndpoints, counts } = settling;
  const group = toSqsId(key);
  await sendOwedOutboxes(ports, group);
  let isParked = false;
  const parkIfBackingOff = async () => {
    if (isParked || !(await listHeldBack(ports, { key })).some(({ parkable }) => parkable)) return;
    isParked = true;
    await park(ports, actor, { key });
  };
  for (let round = 1, quietRounds = 0, before: string | undefined; ; round++) {
    const queuedAt = await passBarrier(ports, key, { whileWaiting: parkIfBackingOff });
    const stopped = await stopTimers(ports, group, aggregates);
    counts.timers += stopped;
    let revisions = '';
    for await (const { rev } of readItems(ports, PARTITIONS.state + group)) revisions += rev;
    quietRounds = revisions === before && stopped === 0 ? quietRounds + 1 : 0;
    before = revisions;
    // A round looks quiet while a command passes through an endpoint with no aggregate, so each of those gets one more.
    if (queuedAt.length > 0 || quietRounds > statelessEndpoints) return queuedAt;
    // The key is still busy, and its next command may be at any endpoint.
    if (round === MOST_ROUNDS + statelessEndpoints) return laneEndpoints(await viewTable(ports));
  }
}

/**
 * A command can be parked after its commit, if its node has died before sending what it sent. Its record is then the last
 * thing that would have that go out, and what it sends to other keys is theirs.
 */
async function sendOwedOutboxes(ports: Ports, group: string): Promise<void> {
  const table = await viewTable(ports);
  const commits = new EarlierCommits(ports, new Ingress(ports, table.deployment), table);
  for await (const { value } of listParked(ports, group)) await commits.prove(value);
}

/**
 * The leader's view quotes the errors of keys that back off, and lags by some seconds. Only the leader can write it, so this
 * waits for a view that no longer has the error of any of these keys. Returns false if none comes.
 */
export async function awaitViewWithout(ports: Ports, isTheirs: (group: string) => boolean): Promise<boolean> {
  const { clock } = ports;
  for (const deadline = clock.now() + VIEW_PATIENCE_MS; ; await sleep(clock, LOOK_EVERY_MS)) {
    const { heldBack = [] } = (await readClusterView(ports)) ?? {};
    if (!heldBack.some(({ error, examples }) => error && examples.some(({ group }) => isTheirs(group)))) return true;
    if (clock.now() >= deadline) return false;
  }
}
