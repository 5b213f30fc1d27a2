import type { Ingress } from '../messaging/ingress';
import type { Ports } from '../platform/ports';
import type { RoutingTable } from '../protocol/routing-table';

/** Whoever works a key's lane. Its methods throw once the key is no longer its own. */
export interface HoldOwner {
  readonly ports: Ports;
  readonly ingress: Ingress;
  readonly endpoint: string;
  readonly group: string;
  readonly table: RoutingTable;
  /** Resolves once it is sure that the lane is its own. */
  ready(): Promise<void>;
  retryWhileOwned<T>(doing: string, call: () => Promise<T>): Promise<T>;
}
