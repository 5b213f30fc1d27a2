import { readCompressed, writeCompressed } from '../platform/store/compressed';
import { read, single, write, type StorePorts } from '../platform/store/items';
import { CLUSTER_VIEW, WATCH, type ClusterView } from '../protocol/cluster-view';
import { PARTITIONS } from '../protocol/partitions';
import { DAY_MS } from '../protocol/timing';

const VIEW_KEY = single(PARTITIONS.snapshot);
const WATCH_KEY = single(PARTITIONS.watch);

/** A leader stores its view at least this often. */
export const VIEW_MS = 30_000;

/** How long the leader stores its view every second after a call of `askToWatch`. */
export const WATCH_MS = 20_000;

export async function readClusterView(ports: StorePorts): Promise<ClusterView | undefined> {
  return (await readCompressed(ports, CLUSTER_VIEW, VIEW_KEY))?.value;
}

export async function writeClusterView(ports: StorePorts, view: ClusterView): Promise<void> {
  await writeCompressed(ports, CLUSTER_VIEW, VIEW_KEY, view);
}

export async function askToWatch(ports: StorePorts): Promise<void> {
  await write(ports, WATCH, WATCH_KEY, { at: ports.clock.wall() }, { keepMs: DAY_MS });
}

/** Its revision changes with each call of `askToWatch`. */
export const readWatch = (ports: StorePorts) => read(ports, WATCH, WATCH_KEY);
