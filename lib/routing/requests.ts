import type { NodeBeat } from '../protocol/heartbeat';
import { LIMITS } from '../protocol/limits';
import { isRefused, refuse, type Refused, type RequestRefusal } from '../protocol/refusal';
import type { AdminRequest } from '../protocol/requests';
import { currentGeneration, type Overrides, type RoutingTable } from '../protocol/routing-table';
import { placeKeys, regenerate } from './generations';
import { withSleepingNodes } from './groups';
import { applyMove } from './moves';
import { spreadsOf } from './overrides';
import { addParkOrder } from './park-orders';
import { shortlist } from './refusals';

/** Stands for a stored request that this release cannot read. */
export interface UnreadableRequest {
  readonly kind: 'unreadable';
}

/** What the leader knows, besides the table, when it applies a request. */
export interface Moment {
  readonly nodes: readonly NodeBeat[];
  readonly wall: number;
}

type Applied = RoutingTable | Refused<RequestRefusal>;

/** The table after a request. Asking twice changes no more than asking once. */
export function applyRequest(table: RoutingTable, request: AdminRequest | UnreadableRequest, moment: Moment): Applied {
  const { lanes, external } = currentGeneration(table).rules;
  const endpoint = 'endpoint' in request ? request.endpoint : undefined;
  if (endpoint !== undefined && !Object.hasOwn(lanes, endpoint)) {
    if (Object.hasOwn(external, endpoint)) return refuse({ code: 'external-endpoint', endpoint });
    return refuse({ code: 'unknown-endpoint', endpoint, known: shortlist(endpoint, Object.keys(lanes)) });
  }
  const next = change(table, request, moment);
  if (!isRefused(next) && next.generations.length > Math.max(LIMITS.liveGenerations, table.generations.length)) {
    return refuse({ code: 'too-many-changes', draining: table.generations.length - 1 });
  }
  return next;
}

function change(table: RoutingTable, request: AdminRequest | UnreadableRequest, { nodes, wall }: Moment): Applied {
  const { pins, spreads } = table.overrides;
  switch (request.kind) {
    case 'move':
      return applyMove(table, request, withSleepingNodes(table, nodes));
    case 'pin':
    case 'unpin': {
      const { key, endpoint } = request;
      const others = pins.filter((pin) => pin.key !== key || pin.endpoint !== (endpoint ?? pin.endpoint));
      if (request.kind === 'unpin') return regenerate({ ...table, overrides: { ...table.overrides, pins: others } });
      const { kind, ...pin } = request;
      const known = pins.some((old) => old.key === key && old.endpoint === endpoint && old.node === pin.node);
      return known ? table : place(table, pin.endpoint, { pins: [...others, pin] });
    }
    case 'spread': {
      const { endpoint } = request;
      const keys = [...new Set(request.keys)];
      if (keys.length < 2) return refuse({ code: 'too-few-keys' });
      const known = spreads.some((old) => old.endpoint === endpoint && keys.every((key) => old.keys.includes(key)));
      return known ? table : place(table, endpoint, { spreads: [...spreads, { endpoint, keys }] });
    }
    case 'unspread': {
      const rest = spreads
        .map((old) => (old.endpoint === request.endpoint ? { ...old, keys: without(old.keys, request.keys) } : old))
        .filter(({ keys }) => keys.length > 1);
      return regenerate({ ...table, overrides: { ...table.overrides, spreads: rest } });
    }
    case 'drain':
    case 'undrain':
      return setDrained(table, request.node, request.kind === 'drain', nodes);
    case 'pause':
      return { ...table, paused: [...new Set([...table.paused, request.endpoint])] };
    case 'resume':
      return { ...table, paused: without(table.paused, [request.endpoint]) };
    case 'park':
      return addParkOrder(table, request, wall);
    case 'reload':
      // What a node has cached of a key holds only under one version of the rules.
      return { ...table, rulesVersion: table.version + 1 };
    case 'unreadable':
      return refuse({ code: 'unknown-request' });
  }
}

function without(all: readonly string[], some: readonly string[]): string[] {
  return all.filter((one) => !some.includes(one));
}

/** Marks the live nodes of one name as drained, or clears the mark. An endpoint's last node cannot be drained. */
function setDrained(table: RoutingTable, name: string, drained: boolean, nodes: readonly NodeBeat[]): Applied {
  const named = nodes.filter((node) => node.name === name);
  if (named.length === 0) {
    const names = nodes.map((node) => node.name);
    return refuse({ code: 'unknown-node', node: name, known: shortlist(name, names) });
  }
  const spare = nodes.filter(
    (node) => node.name !== name && node.phase === 'running' && !table.drained.includes(node.id),
  );
  const alone = named.find(({ endpoint }) => !spare.some((node) => node.endpoint === endpoint));
  if (drained && alone) return refuse({ code: 'last-node', node: name, endpoint: alone.endpoint });
  const ids = named.map((node) => node.id);
  return { ...table, drained: [...without(table.drained, ids), ...(drained ? ids : [])] };
}

/** The table with more pins or spreads, provided that the endpoint's lanes can honour all of them. */
function place(before: RoutingTable, endpoint: string, changed: Partial<Overrides>): Applied {
  const table = { ...before, overrides: { ...before.overrides, ...changed } };
  const spreads = spreadsOf(table.deployment.config, table.overrides);
  if (table.overrides.pins.length + spreads.flatMap(({ keys }) => keys).length > LIMITS.placedKeys) {
    return refuse({ code: 'too-many-placed-keys', limit: LIMITS.placedKeys });
  }
  for (const { keys } of spreads.filter((spread) => spread.endpoint === endpoint)) {
    const pinned = table.overrides.pins.filter((pin) => pin.endpoint === endpoint && keys.includes(pin.key));
    const clash = pinned.filter((pin) => pinned.some((other) => other !== pin && other.node === pin.node));
    if (clash.length > 0) return refuse({ code: 'spread-and-pinned', keys: clash.map((pin) => pin.key) });
  }
  const crowded = without(placeKeys(table, endpoint).crowded, placeKeys(before, endpoint).crowded);
  if (crowded.length > 0) return refuse({ code: 'no-free-lane', endpoint, keys: crowded });
  return regenerate(table);
}
