import type { NodeBeat } from '../protocol/heartbeat';
import type { RoutingTable } from '../protocol/routing-table';
import { hasCurrentProtocol, PROTOCOL } from '../protocol/version';
import type { Plan } from '../routing/steering';

/**
 * Puts the current protocol in force once every live node has it. `nodes` must be all of them. The older release cannot
 * read the table from then on, so this also waits until the deploy that has brought it can no longer be rolled back.
 */
export function planProtocol(table: RoutingTable, nodes: readonly NodeBeat[], wall: number): Plan {
  const { deployment } = table;
  const mayRollBack = !hasCurrentProtocol(deployment) || wall < (deployment.rollbackUntil ?? -Infinity);
  // With no node at all, the ones that are about to start may still be of the older release.
  const usersNodes = nodes.filter((node) => !node.caretaker);
  if (hasCurrentProtocol(table) || mayRollBack || usersNodes.length === 0 || !usersNodes.every(hasCurrentProtocol)) {
    return { table, decisions: [] };
  }
  const why = 'every live node has it; a node of an older release gets no lane from now on';
  return {
    table: { ...table, protocol: PROTOCOL },
    decisions: [{ kind: 'leader', what: `protocol ${PROTOCOL} is in force`, why }],
  };
}

/** A context that no older release was ever deployed to has no old node to wait for, and nothing to roll back to. */
export function withFirstProtocol(table: RoutingTable): RoutingTable {
  const { deployment } = table;
  const isNew = hasCurrentProtocol(deployment) && deployment.rollbackUntil === undefined;
  return isNew ? { ...table, protocol: PROTOCOL } : table;
}

/** Whether a node can read the table, and so work a lane. */
export function canRead(node: NodeBeat, table: RoutingTable): boolean {
  return (node.protocol ?? 1) >= (table.protocol ?? 1);
}
