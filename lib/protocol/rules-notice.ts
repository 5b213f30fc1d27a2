import * as z from 'zod/mini';
import { Format, type Shape } from './format';
import type { RoutingTable } from './routing-table';

const schema = z.object({
  /** The term of the leader that wrote it. A notice counts only while that term's lease holds. */
  leaderTerm: z.number(),
  /** Names the rules that are in force: see `rulesIdOf`. It is left out while the notice is withdrawn. */
  rulesId: z.optional(z.string()),
});

/** A small item that tells parallel forwarders whether their copy of the routing table still has the current rules. */
export type RulesNotice = Shape<typeof schema>;
export const RULES_NOTICE = new Format<RulesNotice>({ name: 'the rules notice', schema });

/** Changes whenever anything that forwarding depends on does, and not when a lane changes owner. */
export function rulesIdOf({ rulesVersion, deploymentRev, protocol = 1, scale }: RoutingTable): string {
  const rests = Object.entries(scale?.resting ?? {}).map(
    ([endpoint, { sinceVersion }]) => `${endpoint}:${sinceVersion}`,
  );
  return [rulesVersion, deploymentRev, protocol, ...(scale ? [scale.mode, ...rests] : [])].join(' ');
}
