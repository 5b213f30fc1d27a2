import { readClusterView } from '../cluster/view-store';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import { nameOf } from '../protocol/heartbeat';
import { own } from '../protocol/json';
import { isRefused } from '../protocol/refusal';
import { ownerOf, type Pin, type Spread } from '../protocol/routing-table';
import { seatName } from '../protocol/seat';
import { nodeGroups, seatIn } from '../routing/groups';
import { ask, type Granted } from './ask';
import type { Outcome } from './refusals';
import { viewTable } from './table';

const LOOK_EVERY_MS = 250;

export interface Pinned extends Granted {
  /** The endpoint's nodes that are alive, or that Lambda starts when they are needed. Until the pin's node is among them, the key is placed as usual. */
  readonly liveNodes: readonly string[];
}

export interface Unpinned extends Granted {
  readonly wasPinned: boolean;
}

export interface Unspread extends Granted {
  /** The keys that the config spreads too, which only a deploy can undo. */
  readonly spreadByConfig: readonly string[];
}

export async function pinKey(ports: Ports, actor: Actor, { endpoint, key, node }: Pin): Promise<Outcome<Pinned>> {
  const granted = await ask(ports, actor, { kind: 'pin', endpoint, key, node });
  if (isRefused(granted)) return granted;
  const [view, table] = await Promise.all([readClusterView(ports), viewTable(ports)]);
  const alive = (view?.nodes ?? []).filter((one) => one.endpoint === endpoint).map(({ name }) => name);
  const inLambda = nodeGroups(table, endpoint)
    .filter(({ seats }) => seats > 0)
    .map((group) => seatName(group, seatIn(group, node) ?? 1));
  return { ...granted, liveNodes: [...new Set([...alive, ...inLambda])] };
}

export async function unpinKey(ports: Ports, actor: Actor, key: string, endpoint?: string): Promise<Outcome<Unpinned>> {
  const { pins } = (await viewTable(ports)).overrides;
  const wasPinned = pins.some((pin) => pin.key === key && pin.endpoint === (endpoint ?? pin.endpoint));
  const granted = await ask(ports, actor, { kind: 'unpin', endpoint, key });
  return isRefused(granted) ? granted : { ...granted, wasPinned };
}

export async function unspreadKeys(ports: Ports, actor: Actor, { endpoint, keys }: Spread): Promise<Outcome<Unspread>> {
  const groups = own((await viewTable(ports)).deployment.config.endpoints, endpoint)?.spread ?? [];
  const spreadByConfig = keys.filter((key) => groups.some((group) => group.includes(key)));
  const granted = await ask(ports, actor, { kind: 'unspread', endpoint, keys });
  return isRefused(granted) ? granted : { ...granted, spreadByConfig };
}

export async function waitForDrain(ports: Ports, node: string, onProgress: (lanesLeft: number) => void): Promise<void> {
  for (;;) {
    const lanes = (await viewTable(ports)).lanes.filter((lane) => nameOf(ownerOf(lane) ?? '') === node);
    if (lanes.length === 0) return;
    onProgress(lanes.length);
    await sleep(ports.clock, LOOK_EVERY_MS);
  }
}
