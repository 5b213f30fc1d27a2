import { crowdedWorld, failoverMs } from '../../faults/many-nodes';

const WATCHED_SECONDS = 5;
/**
 * A failover ends at a fixed point in the rounds of heartbeats, receives and reads, so deaths that followed at once
 * would all meet the same phase. The pauses between them are spread over the longest of those rounds.
 */
const LONGEST_PAUSE_MS = 2500;

/** Idle nodes on the model, of which some die one after another. */
export async function manyNodesOnModel(count: number, latencyMs: number, singleMessage: number, deaths: number) {
  const world = await crowdedWorld(count, { latencyMs, weather: { singleMessage } });
  world.meter.reset();
  await world.advance(WATCHED_SECONDS * 1000);
  const { requests } = world.meter.total({ process: world.leader().name, operation: 'receive', target: /inbox/ });
  const times = [];
  while (times.length < deaths) {
    await world.advance((times.length * LONGEST_PAUSE_MS) / deaths);
    times.push(await failoverMs(world));
  }
  const declaredDead = world.logs.filter(({ fields }) => fields?.kind === 'node-dead').length;
  return {
    fastestMs: Math.min(...times),
    slowestMs: Math.max(...times),
    receives: requests / WATCHED_SECONDS,
    throttled: world.meter.total().throttled,
    wronglyDead: declaredDead - deaths,
  };
}
