/**
 * What the processes of a release can do together. Users upgrade the stack first and their nodes afterwards, so the
 * routing table has the version that is in force, and the leader raises it only once every live node has reached it.
 * A new context begins with the current one. From then on the table is stored in a format of the same number, which older nodes cannot read. Reading the table is
 * a node's lease, so an older node that starts later takes no message, and logs that it must be upgraded.
 *
 * 1. The first release, whose records do not name their protocol.
 * 2. Command ids are sealed into pages, what a handler sends is numbered for each receiver apart, senders make inquiries,
 *    and endpoints that share an aggregate take turns.
 */
export const PROTOCOL = 2;

/** Whether a node, a routing table, a deployment or a message is of the current protocol. */
export function hasCurrentProtocol({ protocol = 1 }: { readonly protocol?: number }): boolean {
  return protocol >= PROTOCOL;
}
