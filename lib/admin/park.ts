import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import { toSqsId } from '../protocol/key';
import { isRefused } from '../protocol/refusal';
import { TIMING } from '../protocol/timing';
import { ask } from './ask';
import { listHeldBack, type HeldBack, type HeldBackSelection } from './held-back';
import type { Outcome } from './refusals';
import { readNapping } from './sleep';

/** Long enough for nodes to read the order and park, and for the leader to hear of it and store its view. */
const WATCH_MS = 6000;
const LOOK_EVERY_MS = 250;

export type ParkSelection = Omit<HeldBackSelection, 'error'>;

export interface ParkSummary {
  /** The selected keys that were backing off or held back in an outage when the order was given. */
  readonly keys: number;
  /** Those that are so a few seconds later: keys put back in their lanes, and keys of commands sent since the order. */
  readonly remaining: number;
  /** What is selected, and waits for something that parking cannot end. */
  readonly notParkable: readonly HeldBack[];
  /** The selected endpoints that sleep through an outage. Their keys are not counted, and are parked when they wake. */
  readonly napping: readonly string[];
  /** For how long the order goes on parking the commands that were sent before it. */
  readonly inForceMs: number;
}

const parkableKeys = (groups: readonly HeldBack[]) =>
  groups.reduce((sum, { keys, parkable }) => sum + (parkable ? keys : 0), 0);

/** Orders nodes to park the selected commands that wait to be tried, and watches for a few seconds how that goes. */
export async function park(ports: Ports, actor: Actor, selection: ParkSelection): Promise<Outcome<ParkSummary>> {
  const { clock } = ports;
  const { endpoint, type, key } = selection;
  const look = () => listHeldBack(ports, { endpoint, type, key });
  let groups = await look();
  const keys = parkableKeys(groups);
  const group = key === undefined ? undefined : toSqsId(key);
  const granted = await ask(ports, actor, { kind: 'park', endpoint, type, group });
  if (isRefused(granted)) return granted;
  for (const deadline = clock.now() + WATCH_MS; parkableKeys(groups) > 0 && clock.now() < deadline;) {
    await sleep(clock, LOOK_EVERY_MS);
    groups = await look();
  }
  const notParkable = groups.filter(({ parkable }) => !parkable);
  const napping = await readNapping(ports, endpoint);
  return { keys, remaining: parkableKeys(groups), notParkable, napping, inForceMs: TIMING.parkOrderMs };
}
