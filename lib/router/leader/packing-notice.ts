import { warnSparingly } from '../../platform/async/loop';
import type { Ports } from '../../platform/ports';
import type { PackingNotice } from '../../protocol/pack';
import { currentGeneration, type RoutingTable } from '../../protocol/routing-table';
import { hasCurrentProtocol } from '../../protocol/version';
import { endpointsWithAggregates } from '../../routing/aggregates';
import { readPackingNotice, writePackingNotice } from '../../routing/packing-notice-store';
import { eventEndpoints, namedTypes, routesFor } from '../../routing/rules';

export function packingNoticeOf(table: RoutingTable): PackingNotice {
  const { rules } = currentGeneration(table);
  const remembering = endpointsWithAggregates(table).filter((endpoint) => Object.hasOwn(rules.lanes, endpoint));
  const allRemember = (endpoints: readonly string[]) => endpoints.every((to) => remembering.includes(to)) || undefined;
  const entries = namedTypes(rules).map((type) => {
    const event = allRemember(eventEndpoints(rules, type));
    const routes = routesFor(rules.routes, type);
    // A type that only subscriptions name is an event, also when it is sent as a command.
    return [type, { command: routes.length > 0 ? allRemember(routes.map(({ to }) => to)) : event, event }] as const;
  });
  return { remembered: Object.fromEntries(entries) };
}

/**
 * Keeps the packing notice up to date during a leader's term. There is none until the current protocol is in force, since a node of
 * the first release would take a pack's second command for a copy of its first.
 */
export class PackingNoticeWriter {
  /** Names what the stored notice is known to have been made from. */
  private storedFor?: string;
  private writing?: Promise<void>;

  constructor(private readonly ports: Ports) {}

  /** It works in the background. Call it again to retry. */
  follow(table: RoutingTable): void {
    const madeFrom = `${table.rulesVersion} ${endpointsWithAggregates(table).join()}`;
    if (!hasCurrentProtocol(table) || this.storedFor === madeFrom) return;
    this.writing ??= this.write(packingNoticeOf(table), madeFrom)
      .catch((error: unknown) => warnSparingly(this.ports, 'write the packing notice', error))
      .finally(() => (this.writing = undefined));
  }

  /** Resolves once the write under way has ended. */
  async stop(): Promise<void> {
    await this.writing;
  }

  private async write(notice: PackingNotice, madeFrom: string): Promise<void> {
    this.storedFor = undefined;
    const stored = await readPackingNotice(this.ports);
    const isSame = JSON.stringify(stored?.value) === JSON.stringify(notice);
    if (isSame || (await writePackingNotice(this.ports, notice, stored?.rev ?? null))) this.storedFor = madeFrom;
  }
}
